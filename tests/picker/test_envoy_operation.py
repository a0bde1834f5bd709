"""Running the picker: restarts, elections, health, certificates, the sidecar and the older API group."""

import contextlib
import json
import socket
import ssl
from dataclasses import replace
from datetime import timedelta
from functools import partial

import grpc
import httpx2
import pytest

from benchmarks.harness.processes import free_ports
from benchmarks.picker import envoy
from modelyard import pki
from modelyard.kube.client import Client
from modelyard.kube.election import LEASE
from modelyard.picker.members import OLD_GROUP, POOL_KINDS, Discovery, Source
from modelyard.picker.policies import follow_policies
from modelyard.resources.kinds import INFERENCE_MODEL_REWRITE, INFERENCE_OBJECTIVE, POD
from modelyard.tasks import race
from tests.support.cluster_rig import CRD, connect, installed
from tests.support.mirror_engine import mirror_engine
from tests.support.picker_rig import NOT_SERVING, SERVING, complete, health, host_of, is_listening
from tests.support.simulator import expected_text, metric
from tests.support.store import manifest
from tests.support.waiting import eventually, until

pytestmark = pytest.mark.envoy

MIRROR, PREFILL, DECODE = (f"127.0.0.{number}" for number in range(2, 5))
DAY = timedelta(days=1)
# As a Service's endpoints do in a cluster, these take a picker that is not ready out of use.
WHILE_READY = {
    "common_lb_config": {"healthy_panic_threshold": {"value": 0}},
    "health_checks": [
        {
            "grpc_health_check": {"service_name": "envoy.service.ext_proc.v3.ExternalProcessor"},
            **dict.fromkeys(("interval", "no_traffic_interval"), "0.1s"),
            **dict.fromkeys(("healthy_threshold", "unhealthy_threshold"), 1),
            "timeout": "30s",
        }
    ],
}


@pytest.fixture
def mirror(rig):
    return rig.stack.enter_context(mirror_engine(MIRROR, rig.port))


def is_picked(client, mirror):
    return complete(client).is_success and mirror.requests[-1][0]["x-gateway-destination-endpoint"]


def open_stream(rig, client):
    request = client.stream("POST", "/v1/completions", json={}, headers={"x-hold": "stream"})
    lines = rig.stack.enter_context(request).iter_lines()
    assert next(lines) == "first"
    return lines


def write_certificate(folder, authority):
    pair = pki.issue(authority, ["localhost"], DAY)
    for name, content in {
        "tls.key": pair.key,
        "tls.crt": pair.certificate,
        "ca.crt": authority.certificate,
    }.items():
        (folder / name).write_bytes(content)
    return pair.certificate.decode()


def trusting(authority):
    return {"validation_context": {"trusted_ca": {"inline_string": authority.certificate.decode()}}}


def test_a_crash_and_a_restart_under_each_failure_mode(rig, mirror):
    pool, (admin, *ports) = rig.pool({MIRROR: {}}), free_ports(4)
    picker = rig.picker(pool, "--secure-serving=false", ports=ports)
    cluster = envoy.picker_cluster([("127.0.0.1", picker.port)]) | WHILE_READY
    clients = fail_open, fail_close = rig.envoy(
        [MIRROR], cluster, [envoy.picker_filter(fail_open=True)], [envoy.picker_filter()], admin_port=admin
    )
    [unaware] = rig.envoy(
        [MIRROR], envoy.picker_cluster([("127.0.0.1", picker.port)]), [envoy.picker_filter(fail_open=True)]
    )
    until(lambda: all(is_picked(each, mirror) for each in (*clients, unaware)))
    streams = [open_stream(rig, each) for each in clients]

    picker.process.kill()
    # Envoy keeps no copy of what it gave the picker, so in neither mode can it go on with a stream.
    for lines in streams:
        with pytest.raises(httpx2.RemoteProtocolError):
            next(lines)
    # Nor with a body that comes before it has learnt of the crash.
    with socket.create_connection(("127.0.0.1", unaware.base_url.port), 30) as caller:
        caller.sendall(b"POST /v1/completions HTTP/1.1\r\nhost: x\r\ncontent-length: 2\r\n\r\n{}")
        assert caller.recv(12) == b"HTTP/1.1 500"
    until(
        lambda: "/failed_active_hc" in httpx2.get(f"http://127.0.0.1:{admin}/clusters", trust_env=False).text
    )
    until(lambda: complete(fail_open).is_success)
    served = len(mirror.requests)
    for _ in range(10):
        assert complete(fail_open, "unpicked").json()["prompt"] == "unpicked"
        assert mirror.requests[-1][0]["x-gateway-destination-endpoint"] is None
        assert complete(fail_close).status_code == 500
    assert len(mirror.requests) == served + 10

    rig.picker(pool, "--secure-serving=false", ports=ports)
    until(lambda: all(is_picked(each, mirror) for each in clients))


def test_one_replica_leads_and_hands_over_while_its_streams_finish(rig, mirror):
    pool = rig.pool({MIRROR: {}})
    pickers = [rig.picker(pool, "--ha-enable-leader-election", "--drain-timeout=1m") for _ in range(2)]
    cluster = envoy.picker_cluster([("127.0.0.1", each.port) for each in pickers], tls={}) | WHILE_READY
    [client] = rig.envoy([MIRROR], cluster, [envoy.picker_filter()])
    until(lambda: all(is_listening("127.0.0.1", e.port) and e.metric("ready_endpoints") for e in pickers))
    until(partial(is_picked, client, mirror))
    standby, leader = sorted(pickers, key=lambda each: each.is_ready())
    for service in ("readiness", "", "envoy.service.ext_proc.v3.ExternalProcessor"):
        assert [health(each.health_port, service) for each in (leader, standby)] == [SERVING, NOT_SERVING]
    assert health(standby.health_port, "liveness") == SERVING
    with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
        health(leader.health_port, "another")
    assert rig.api.names(LEASE) == [f"epp-{rig.api.namespace}-{pool}.llm-d.ai"]
    lines = open_stream(rig, client)
    assert not standby.metric("request_total")

    leader.process.terminate()
    # Sooner than the Lease would expire.
    until(standby.is_ready, 12)
    assert health(leader.health_port, "readiness") == NOT_SERVING
    until(lambda: is_picked(client, mirror) and standby.metric("request_total"))
    until(lambda: not is_listening("127.0.0.1", leader.port))
    mirror.turns.release()
    assert list(lines) == ["last"]
    assert leader.process.wait(30) == 0


def test_a_renewed_certificate_is_served_while_streams_go_on(rig, mirror, tmp_path):
    old, new = pki.new_authority("old", DAY), pki.new_authority("new", DAY)
    write_certificate(tmp_path, old)
    picker = rig.picker(rig.pool({MIRROR: {}}), f"--cert-path={tmp_path}", "--enable-cert-reload=true")
    before, after = (
        rig.envoy(
            [MIRROR],
            envoy.picker_cluster([("127.0.0.1", picker.port)], trusting(each)),
            [envoy.picker_filter()],
        )[0]
        for each in (old, new)
    )
    until(picker.is_ready)
    lines = open_stream(rig, before)
    assert complete(after).status_code == 500

    renewed = write_certificate(tmp_path, new)
    until(lambda: ssl.get_server_certificate(("127.0.0.1", picker.port)) == renewed)
    assert is_picked(after, mirror)
    mirror.turns.release()
    assert list(lines) == ["last"]


def test_prefill_and_decode_with_tls_on_every_hop(rig, tmp_path):
    """With the flags that the controller gives."""
    authority, [engine_port] = pki.new_authority("pool", DAY), free_ports(1)
    write_certificate(tmp_path, authority)
    pool = rig.pool({PREFILL: {"llm-d.ai/role": "prefill"}, DECODE: {"llm-d.ai/role": "decode"}})
    files = "--ssl-certfile", tmp_path / "tls.crt", "--ssl-keyfile", tmp_path / "tls.key"
    rig.simulator(PREFILL, *files)
    rig.simulator("127.0.0.1", *files, "--inter-token-latency=10ms", port=engine_port)
    switches = ("secure-proxy", "prefiller-use-tls", "decoder-use-tls", "enable-ssrf-protection")
    rig.sidecar(
        pool, DECODE, engine_port, f"--cert-path={tmp_path}", *(f"--{each}=true" for each in switches)
    )
    picker = rig.picker(pool, f"--cert-path={tmp_path}", "--model-server-metrics-scheme=https")
    cluster = envoy.picker_cluster([("127.0.0.1", picker.port)], trusting(authority))
    [client] = rig.envoy([PREFILL, DECODE], cluster, [envoy.picker_filter()], tls=trusting(authority))
    sidecar = rig.client(f"https://{DECODE}:{rig.port}")
    rig.await_hosts(PREFILL, DECODE)
    until(lambda: is_listening("127.0.0.1", engine_port) and sidecar.get("/health").is_success)
    until(picker.is_ready)

    def fetched():
        return metric(sidecar.get("/metrics").text, "external_prefix_cache_hits_total")

    assert host_of(complete(client, "too short to split")) == DECODE
    assert fetched() == 0
    whole = complete(client, prompt := "word " * 800)
    assert (host_of(whole), whole.json()["choices"][0]["text"]) == (DECODE, expected_text(prompt, 4))
    assert 990 < fetched() <= 1000
    events = complete(client, prompt := "more " * 800, stream=True).text.split("data: ")[1:-1]
    assert "".join(json.loads(each)["choices"][0]["text"] for each in events) == expected_text(prompt, 4)
    assert 1980 < fetched() <= 2000
    assert picker.metric("disagg_decision_total", decision_type="prefill-decode") == 2
    until(lambda: not picker.metric("inflight_requests"))
    # The picker can read the engines' load too.
    long = {"model": "simulated", "prompt": "Hello", "max_tokens": 100_000, "stream": True}
    with client.stream("POST", "/v1/completions", json=long):
        until(lambda: picker.metric("average_kv_cache_utilization"))

    rig.api.delete(POD, f"{pool}-{PREFILL}")
    until(
        lambda: (
            complete(sidecar, headers={"x-prefiller-host-port": f"{PREFILL}:{rig.port}"}).status_code == 403
        )
    )
    until(lambda: picker.metric("ready_endpoints") == 1)
    assert host_of(complete(client, "last " * 800)) == DECODE


def neighbouring_mirrors(rig):
    """Two on consecutive ports, as a data-parallel engine's ranks are."""
    [port] = free_ports(1)
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        if abs(port - rig.port) > 1:
            mirrors = [stack.enter_context(mirror_engine("127.0.0.1", port + rank)) for rank in range(2)]
            rig.stack.enter_context(stack.pop_all())
            return mirrors
    return None


def test_each_port_of_a_data_parallel_sidecar_has_its_engine_and_checks_its_prefiller(rig, mirror):
    ports, engines = [rig.port, rig.port + 1], until(partial(neighbouring_mirrors, rig))
    prefiller = rig.stack.enter_context(mirror_engine(PREFILL, ports[1]))
    pool = rig.pool({PREFILL: {}, DECODE: {}}, ports)
    rig.sidecar(pool, DECODE, engines[0].server_port, "--data-parallel-size=2", "--secure-proxy=false")
    until(lambda: is_listening(DECODE, ports[1]))
    for port in ports:
        sidecar = rig.client(f"http://{DECODE}:{port}")
        until(lambda: sidecar.get("/health").is_success)  # noqa: B023
        assert complete(sidecar, str(port), {"x-prefiller-host-port": f"{PREFILL}:{ports[1]}"}).is_success
        # A pod that is not in the pool, and a port that is not.
        for foreign in (f"{MIRROR}:{rig.port}", f"{PREFILL}:{rig.port + 2}"):
            assert complete(sidecar, headers={"x-prefiller-host-port": foreign}).status_code == 403
    prompts = [[body["prompt"] for body in each.bodies()] for each in (*engines, prefiller, mirror)]
    first, second = map(str, ports)
    assert prompts == [[first], [second], [first, second], []]


def schemaless_crd(kind):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": kind.group,
        "scope": "Namespaced",
        "names": {"kind": kind.name, "plural": kind.plural},
        "versions": [{"name": kind.version, "served": True, "storage": True, "schema": schema}],
    }
    return manifest(CRD, kind.qualified_plural, spec=spec)


async def test_the_older_api_group_is_read(rig):
    objective, rewrite = (
        replace(each, group=OLD_GROUP) for each in (INFERENCE_OBJECTIVE, INFERENCE_MODEL_REWRITE)
    )
    crds = [schemaless_crd(each) for each in (POOL_KINDS[OLD_GROUP], objective, rewrite)]
    source, members, policies = Source(rig.api.namespace, "old", OLD_GROUP), [], []
    async with connect() as admin, installed(admin, crds), Client(rig.kubeconfig) as client:
        rig.create(POOL_KINDS[OLD_GROUP], "old", spec={"selector": {"pool": "old"}, "targetPortNumber": 8000})
        rig.add_pod("old", DECODE)
        rig.add_pod("another", PREFILL)
        ours = {"poolRef": {"name": "old"}}
        rig.create(objective, "urgent", spec=ours | {"priority": 5})
        rig.create(objective, "anothers", spec={"poolRef": {"name": "another"}, "priority": 1})
        rig.create(rewrite, "all", spec=ours | {"rules": [{"targets": [{"modelRewrite": "v2"}]}]})
        discovery = Discovery(client, source, members.append)
        informers = follow_policies(client, source, lambda *both: policies.append(both))
        synced = eventually(lambda: discovery.synced and all(each.synced.is_set() for each in informers))
        await race(synced, discovery.run(), *(each.run() for each in informers))
    priorities, rewrites = policies[-1]
    assert list(members[-1]) == [f"{DECODE}:8000".encode()]
    assert (priorities, rewrites.target_for("v1")) == ({"urgent": 5}, "v2")
