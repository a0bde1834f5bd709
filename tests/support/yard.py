"""A running modelyard, driven as a user drives it: by its command line and over HTTP."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import httpx2

from tests.support.waiting import until

MODELYARD = [sys.executable, "-m", "modelyard"]


class Yard:
    """What scenarios may use on either backend."""

    mode: str
    url: str
    # The image for custom containers; it has Python and modelyard.
    image = "modelyard-test-image"
    namespace = "default"
    # The flags that point the command line at this yard.
    target: list[str]

    def cli(self, verb, *args, stdin=None, check=True, timeout=110):
        command = [*MODELYARD, *verb.split(), *self.target, "-n", self.namespace, *map(str, args)]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=timeout)
        assert not check or done.returncode == 0, f"{verb} {args}:\n{done.stdout}{done.stderr}"
        return done

    def apply(self, manifest, wait=True, timeout=90, check=True):
        """Apply an object, a list of them, or a file."""
        flags = ["--wait", "--timeout", f"{timeout}s"] if wait else []
        if isinstance(manifest, str | Path):
            return self.cli("apply", "-f", manifest, *flags, check=check, timeout=timeout + 20)
        objects = manifest if isinstance(manifest, list) else [manifest]
        text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        return self.cli("apply", "-f", "-", *flags, stdin=text, check=check, timeout=timeout + 20)

    def api(self, method, path, **options):
        """Call the Kubernetes API directly, which is quicker than a command when a test polls."""
        if not hasattr(self, "_api"):
            from lightkube import KubeConfig
            from lightkube.config.client_adapter import Client, ConnectionParams

            self._api = Client(KubeConfig.from_file(self.kubeconfig).get(), ConnectionParams(trust_env=False))
        try:
            return self._api.request(method, path, **options)
        except httpx2.TransportError as error:
            raise AssertionError(f"the API is away: {error!r}") from error

    def get(self, kind, name):
        reply = self.api("GET", f"{kind.path(self.namespace)}/{name}")
        return None if reply.status_code == 404 else reply.raise_for_status().json()

    def list(self, kind, namespace=None, **params):
        return self.api("GET", kind.path(namespace or self.namespace), params=params).json()["items"]

    def condition(self, kind, name, condition="Ready"):
        """A condition for the present spec; empty while the status is older."""
        obj = self.get(kind, name)
        status = obj.get("status", {})
        current = status.get("observedGeneration") == obj["metadata"]["generation"]
        return next(
            (each for each in status.get("conditions", ()) if current and each["type"] == condition), {}
        )

    def post(self, path, body=None, **options):
        options.setdefault("timeout", 30)
        return httpx2.post(self.url + path, json=body, trust_env=False, verify=False, **options)


class LocalYard(Yard):
    mode = "local"

    def __init__(self, folder, env=None, args=()):
        self.state = folder / "state"
        self.kubeconfig = self.state / "kubeconfig"
        self.target = ["--state", str(self.state)]
        self.log = folder / "up.log"
        self._env = os.environ | (env or {})
        self._args = [*map(str, args)]

    def start(self):
        ports = ["--port", "0", "--api-port", "0"]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*MODELYARD, "up", *self.target, *ports, *self._args],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=self._env,
            )
        self.__dict__.pop("_api", None)
        addresses = until(self._addresses, 60)
        self.url, self.internal_url = addresses["url"], addresses["internalUrl"]
        self.metrics_url, self.console_url = addresses["metricsUrl"], addresses["consoleUrl"]

    def _addresses(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"up ended:\n{self.log.read_text()}")
        with contextlib.suppress(FileNotFoundError):
            addresses = json.loads((self.state / "yard.json").read_text())
            return addresses if addresses["pid"] == self.process.pid else None
        return None

    def post_inside(self, url, body):
        """Call a URL as another workload would, and return the reply's JSON."""
        return httpx2.post(url, json=body, trust_env=False, verify=False).raise_for_status().json()

    @contextlib.contextmanager
    def console(self):
        """The console's URL."""
        yield self.console_url

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(40)
        finally:
            self.process.kill()


@contextlib.contextmanager
def local_yard(folder, env=None, args=()):
    yard = LocalYard(folder, env, args)
    try:
        yard.start()
        yield yard
    finally:
        yard.stop()
