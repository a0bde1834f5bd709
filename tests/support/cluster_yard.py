"""modelyard, installed by its chart on a one-node cluster that exists only for tests, such as kind's.

MODELYARD_TEST_KUBECONFIG  the cluster; never your usual kubeconfig, since the tests delete KServe's CRDs
MODELYARD_TEST_IMAGE       REPOSITORY:TAG, already on the node
MODELYARD_TEST_NODE_HOST   where the node's port 30080 can be reached, if not at the node's own address
MODELYARD_TEST_PAUSE_API   a shell command that freezes the API server's process
MODELYARD_TEST_RESUME_API  one that lets it go on

Test processes share the release, and each has a namespace of its own. All of it stays when they end.
"""

import base64
import contextlib
import fcntl
import io
import json
import os
import secrets
import subprocess
import tarfile
from pathlib import Path

import httpx2

from modelyard.cluster.kinds import DEPLOYMENT
from modelyard.kube.election import LEASE
from modelyard.resources import keys
from modelyard.resources.kinds import POD
from modelyard.resources.pods import is_serving
from tests.support.collector import traced_settings
from tests.support.helm import CHART, run_tool
from tests.support.waiting import until
from tests.support.yard import Yard

NODE_PORT = 30080
_VOLUME = "modelyard-test-models"
_SMALL = {"resources": {"requests": {"cpu": "10m"}}}
_UNPACK = "base64 -d | tar -x --skip-old-files -C /models && chmod -R a+rX /models"
# A container's first process takes no SIGKILL from inside, and a pod's deletion asks politely first.
_KILL = 'kill -KILL $(grep -ls "$0" /proc/[0-9]*/cgroup | cut -d / -f 3)'
_POST = """
import sys, urllib.request
request = urllib.request.Request(sys.argv[1], sys.stdin.buffer.read(), {"Content-Type": "application/json"})
print(urllib.request.urlopen(request, timeout=30).read().decode())
"""


class ClusterYard(Yard):
    mode = "cluster"
    # Not the default, so that nothing may assume it.
    system_namespace = "modelyard-test-system"

    def __init__(self):
        self.namespace = f"test-{secrets.token_hex(3)}"
        self.kubeconfig = Path(os.environ["MODELYARD_TEST_KUBECONFIG"])
        self.image = os.environ["MODELYARD_TEST_IMAGE"]
        self.target = ["--kubeconfig", str(self.kubeconfig)]
        self.url = f"http://{os.environ.get('MODELYARD_TEST_NODE_HOST') or self._node_address()}:{NODE_PORT}"

    def kubectl(self, *args, **options):
        return run_tool("kubectl", "-n", self.namespace, *args, kubeconfig=self.kubeconfig, **options)

    def helm(self, *args, **options):
        return run_tool("helm", "-n", self.system_namespace, *args, kubeconfig=self.kubeconfig, **options)

    def install(self, *flags):
        """Install or upgrade the release. `flags` go to helm, such as `--set NAME=VALUE`."""
        assert not (flags and "PYTEST_XDIST_WORKER" in os.environ), "give this test the marker `alone`"
        values = {
            "image": self._image_values(),
            "console": {"enabled": False},
            # It changes nothing for a service that does not ask for it.
            "settings": {"integrations": {"externalRouting": True}},
            "controller": _SMALL,
            "gateway": _SMALL | {"url": self.url, "service": {"type": "NodePort", "nodePort": NODE_PORT}},
        }
        waiting = ["--wait", "--timeout", "180s"]
        self.helm("upgrade", "--install", "modelyard", CHART, "--values", "-", *waiting, *flags, stdin=values)

    def upgrade_to_tracing(self):
        """It replaces every pod of both parts, unless this process has done so since the last install."""
        settings = traced_settings(f"http://collector.{self.namespace}.svc:4318")
        self.install(*(f"--set-json=settings.{key}={json.dumps(value)}" for key, value in settings.items()))

    def _image_values(self):
        repository, _, tag = self.image.rpartition(":")
        return {"repository": repository, "tag": tag, "pullPolicy": "Never"}

    @contextlib.contextmanager
    def console(self):
        """A port-forward's URL. The chart's console runs only meanwhile, to keep upgrades quick."""
        only = ["--show-only", "templates/console.yaml", "--kube-version", "1.34.0", "--values", "-"]
        objects = self.helm(
            "template", "modelyard", CHART, *only, stdin={"image": self._image_values()}
        ).stdout
        system = ["-n", self.system_namespace]
        self.kubectl("apply", *system, "-f", "-", stdin=objects)
        try:
            until(lambda: any(map(is_serving, self.parts("console"))), 120)
            kubectl = [os.environ.get("KUBECTL", "kubectl"), *self.target, *system]
            command = [*kubectl, "port-forward", "--address=127.0.0.1", "service/modelyard-console", ":80"]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as forward:
                try:
                    # "Forwarding from ADDRESS -> PORT"
                    yield f"http://{forward.stdout.readline().split()[2]}"
                finally:
                    forward.terminate()
        except AssertionError as error:
            error.add_note(self.logs("console"))
            raise
        finally:
            self.kubectl("delete", *system, "--cascade=foreground", "-f", "-", stdin=objects)

    def uninstall(self):
        self.helm("uninstall", "modelyard", "--ignore-not-found", "--wait")

    def parts(self, part):
        """The pods of the "controller" or the "gateway", but for those on their way out."""
        pods = self.list(POD, self.system_namespace, labelSelector=f"{keys.PART}={part}")
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def logs(self, part):
        selection = ["-n", self.system_namespace, "-l", f"{keys.PART}={part}"]
        return self.kubectl("logs", *selection, "--tail=-1", "--prefix", check=False).stdout

    def model_uri(self, kind):
        return f"pvc://models/{kind}"

    def post_inside(self, url, body):
        """Call a URL as another workload would, and return the reply's JSON."""
        called = self.kubectl("exec", "-i", "toolbox", "--", "python", "-c", _POST, url, stdin=body)
        return json.loads(called.stdout)

    def leader(self):
        """Its identity, which is its pod's name, an underscore, and a mark of the process."""
        lease = self.api("GET", f"{LEASE.path(self.system_namespace)}/{keys.CONTROLLER_LEASE}").json()
        return lease["spec"].get("holderIdentity")

    def kill(self, pod):
        """End the pod's container at once, as a crash would."""
        (container,) = pod["status"]["containerStatuses"]
        identity = container["containerID"].rpartition("/")[2]
        assert len(identity) == 64
        self.kubectl("exec", "toolbox", "--", "sh", "-c", _KILL, identity)

    @contextlib.contextmanager
    def api_away(self):
        resume = os.environ["MODELYARD_TEST_RESUME_API"]
        subprocess.run(os.environ["MODELYARD_TEST_PAUSE_API"], shell=True, check=True)
        try:
            yield
        finally:
            subprocess.run(resume, shell=True, check=True)

    def start(self, models_folder):
        self.kubectl("create", "namespace", self.namespace)
        until(lambda: self.kubectl("get", "serviceaccount", "default"))
        self.kubectl("apply", "-f", "-", stdin=self._claim_and_toolbox())
        with self.kubeconfig.open() as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            self.ensure_installed()
            self.kubectl("wait", "pod/toolbox", "--for=condition=Ready", "--timeout=120s")
            self.kubectl("exec", "-i", "toolbox", "--", "sh", "-c", _UNPACK, stdin=_archive(models_folder))

    def ensure_installed(self):
        if self.list(DEPLOYMENT, self.system_namespace):
            return
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        metadata = {"name": self.system_namespace, "labels": labels}
        self.kubectl(
            "apply", "-f", "-", stdin={"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
        )
        self.install()
        until(self._answers, 60)

    def _answers(self):
        with contextlib.suppress(httpx2.TransportError):
            return self.post("/no/such/service").status_code == 404
        return False

    def _node_address(self):
        (node,) = self.api("GET", "/api/v1/nodes").json()["items"]
        return next(each["address"] for each in node["status"]["addresses"] if each["type"] == "InternalIP")

    def _claim_and_toolbox(self):
        storage, shared = {"storage": "1Gi"}, {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        folder = {"path": f"/var/lib/{_VOLUME}", "type": "DirectoryOrCreate"}
        toolbox = {
            "name": "toolbox",
            "image": self.image,
            "imagePullPolicy": "Never",
            "command": ["sleep", "infinity"],
            # The node makes the folder for root.
            "securityContext": {"runAsUser": 0},
            "volumeMounts": [{"name": "models", "mountPath": "/models"}],
        }
        volumes = [{"name": "models", "persistentVolumeClaim": {"claimName": "models"}}]
        pod = {"containers": [toolbox], "volumes": volumes, "hostPID": True}
        claim = shared | {"volumeName": self.namespace, "resources": {"requests": storage}}
        specs = [
            ("PersistentVolume", self.namespace, shared | {"capacity": storage, "hostPath": folder}),
            ("PersistentVolumeClaim", "models", claim),
            ("Pod", "toolbox", pod | {"terminationGracePeriodSeconds": 0}),
        ]
        items = [
            {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
            for kind, name, spec in specs
        ]
        return {"apiVersion": "v1", "kind": "List", "items": items}


def _archive(folder):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add(folder, arcname=".")
    return base64.b64encode(packed.getvalue()).decode()


def cluster_yard(models_folder):
    yard = ClusterYard()
    try:
        yard.start(models_folder)
    except AssertionError as error:
        error.add_note(yard.logs("controller") + yard.logs("gateway"))
        raise
    return yard
