"""The real commands behind a real Envoy, on a real API server that holds the pools and their pods.

A pool's pods share a port, so each has a loopback address of its own. The commands have only `RULES`.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

import grpc
import httpx2
import yaml
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.harness.processes import free_ports
from benchmarks.picker import envoy
from modelyard.resources.kinds import INFERENCE_POOL, POD, ROLE, ROLE_BINDING, SERVICE_ACCOUNT
from tests.support.cluster_rig import crds_installed, read_crds
from tests.support.grpc_calls import OPTIONS
from tests.support.paths import SHARED_DATA
from tests.support.store import connect, in_new_namespace, manifest
from tests.support.waiting import until

_INFERENCE_GROUPS = ["inference.networking.k8s.io", "inference.networking.x-k8s.io", "llm-d.ai"]
RULES = [
    {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]},
    {
        "apiGroups": _INFERENCE_GROUPS,
        "resources": ["inferencepools", "inferenceobjectives", "inferencemodelrewrites"],
        "verbs": ["list", "watch"],
    },
    {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "create", "update"]},
]
SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"


def is_listening(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def health(port, service):
    with grpc.insecure_channel(f"127.0.0.1:{port}", OPTIONS) as channel:
        question = b"\n%c%b" % (len(service), service.encode())
        return channel.unary_unary("/grpc.health.v1.Health/Check")(question, timeout=30)


def sample_sum(page, name, /, **labels):
    samples = (each for family in text_string_to_metric_families(page) for each in family.samples)
    return sum(e.value for e in samples if e.name == name and labels.items() <= e.labels.items())


@dataclass
class Picker:
    process: subprocess.Popen
    port: int
    health_port: int
    metrics_port: int

    def is_ready(self):
        assert self.process.poll() is None, "the picker has ended"
        return is_listening("127.0.0.1", self.port) and health(self.health_port, "readiness") == SERVING

    def page(self):
        return httpx2.get(f"http://127.0.0.1:{self.metrics_port}/metrics", trust_env=False, verify=False).text

    def metric(self, name, **labels):
        return sample_sum(self.page(), f"llm_d_epp_{name}", **labels)


class Rig:
    def __init__(self, api, folder, stack):
        self.api, self.folder, self.stack = api, folder, stack
        # Of every pool.
        [self.port] = free_ports(1)
        self.kubeconfig = folder / "kubeconfig"

    @contextlib.contextmanager
    def scope(self):
        """What is started within it ends with it."""
        outer = self.stack
        try:
            with contextlib.ExitStack() as self.stack:
                yield self
        finally:
            self.stack = outer

    def create(self, kind, name, **content):
        return self.api.call("POST", self.api.path(kind), manifest(kind, name, **content), 201)

    def pool(self, pods, ports=None):
        """`pods` gives each address's further labels. Returns the pool's name."""
        name = f"pool-{uuid.uuid4().hex[:6]}"
        spec = {
            "selector": {"matchLabels": {"pool": name}},
            "targetPorts": [{"number": each} for each in ports or [self.port]],
            "endpointPickerRef": {"name": "picker", "port": {"number": 9002}},
        }
        self.create(INFERENCE_POOL, name, spec=spec)
        for host, labels in pods.items():
            self.add_pod(name, host, labels)
        return name

    def add_pod(self, pool, host, labels=None, **metadata):
        metadata["labels"] = {"pool": pool, **(labels or {})}
        spec = {"containers": [{"name": "main", "image": "engine"}]}
        self.create(POD, f"{pool}-{host}", metadata=metadata, spec=spec)
        self.set_ready(pool, host, True)

    def set_ready(self, pool, host, ready):
        status = {"podIP": host, "conditions": [{"type": "Ready", "status": str(ready)}]}
        self.api.patch(POD, f"{pool}-{host}/status", "merge", {"status": status})

    def spawn(self, *command):
        process = self.stack.enter_context(subprocess.Popen(list(map(str, command))))
        self.stack.callback(process.kill)
        return process

    def modelyard(self, *words):
        return self.spawn(sys.executable, "-m", "modelyard", *words)

    def simulator(self, host, *flags, port=None):
        pace = () if any("latency" in str(each) for each in flags) else ("--time-scale", 0)
        return self.modelyard("simulate", "--host", host, "--port", port or self.port, *pace, *flags)

    def picker(self, pool, *flags, config=None, ports=None):
        """It may not be ready yet."""
        ports = ports or free_ports(3)
        process = self.modelyard(
            *("picker", "--kubeconfig", self.kubeconfig, "--host=127.0.0.1", "--drain-timeout=0"),
            *(f"--pool-name={pool}", f"--pool-namespace={self.api.namespace}", f"--grpc-port={ports[0]}"),
            *(f"--grpc-health-port={ports[1]}", f"--metrics-port={ports[2]}", *flags),
            *([f"--config-text={json.dumps(config)}"] if config else []),
        )
        return Picker(process, *ports)

    def sidecar(self, pool, host, engine_port, *flags):
        return self.modelyard(
            *("sidecar", "--kubeconfig", self.kubeconfig, f"--host={host}", f"--port={self.port}"),
            *(f"--inference-pool={self.api.namespace}/{pool}", f"--vllm-port={engine_port}", *flags),
        )

    def envoy(self, hosts, picker_cluster, *filter_lists, route=None, tls=None, admin_port=0):
        """A client for each list of filters, which gets a listener of its own."""
        ports = free_ports(len(filter_lists))
        listeners = [
            envoy.listener(port, each, route) for port, each in zip(ports, filter_lists, strict=True)
        ]
        clusters = [envoy.pool_cluster([(host, self.port) for host in hosts], tls), picker_cluster]
        process = self.spawn(
            *envoy.envoy_command(os.environ["ENVOY"], self.folder, listeners, clusters, admin_port)
        )
        until(lambda: process.poll() is not None or all(is_listening("127.0.0.1", each) for each in ports))
        assert process.poll() is None, "Envoy has ended"
        return [self.client(f"http://127.0.0.1:{port}") for port in ports]

    def front(self, hosts, picker, route=None):
        """A client of the usual Envoy, once the picker is ready."""
        cluster = envoy.picker_cluster([("127.0.0.1", picker.port)], tls={})
        [client] = self.envoy(hosts, cluster, [envoy.picker_filter()], route=route)
        until(picker.is_ready)
        return client

    def client(self, url, verify=False):
        limits = httpx2.Limits(max_connections=None)
        client = httpx2.Client(base_url=url, timeout=60, trust_env=False, verify=verify, limits=limits)
        return self.stack.enter_context(client)

    def await_hosts(self, *hosts):
        until(lambda: all(is_listening(host, self.port) for host in hosts))

    def grant_rules(self, admin_kubeconfig):
        for name in ("default", "picker"):
            self.api.create(manifest(SERVICE_ACCOUNT, name), code=(201, 409))
        self.create(ROLE, "picker", rules=RULES)
        role = {"apiGroup": ROLE.group, "kind": "Role", "name": "picker"}
        account = {"kind": "ServiceAccount", "name": "picker", "namespace": self.api.namespace}
        self.create(ROLE_BINDING, "picker", roleRef=role, subjects=[account])
        token = self.api.call("POST", self.api.path(SERVICE_ACCOUNT, "picker/token"), {"spec": {}}, 201)
        config = yaml.safe_load(admin_kubeconfig.read_text())
        for user in config["users"]:
            user["user"] = {"token": token["status"]["token"]}
        self.kubeconfig.write_text(json.dumps(config))


@contextlib.contextmanager
def running_rig(folder):
    assert os.access(os.environ.get("ENVOY", ""), os.X_OK), "set ENVOY to what scripts/install-envoy prints"
    admin = Path(os.environ["APISERVER_KUBECONFIG"])
    crds = read_crds(*(SHARED_DATA / "crds/inference").glob("*.yaml"))
    with crds_installed(crds), connect(admin) as http, contextlib.ExitStack() as stack:
        rig = Rig(in_new_namespace(http), folder, stack)
        rig.grant_rules(admin)
        yield rig


def complete(client, prompt="Hello", headers=None, **fields):
    body = {"model": "simulated", "prompt": prompt, "max_tokens": 4, **fields}
    return client.post("/v1/completions", json=body, headers=headers)


def host_of(reply):
    assert reply.status_code == 200, (reply.status_code, reply.text)
    return reply.headers["x-served-by"].partition(":")[0]
