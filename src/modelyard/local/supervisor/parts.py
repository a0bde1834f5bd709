"""The store, the controller and the gateway as supervised processes, and the sockets that they serve."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from modelyard.access import audit
from modelyard.errors import ModelyardError
from modelyard.http.sockets import listen
from modelyard.local.supervisor.container import Container
from modelyard.local.supervisor.health import Launch, Probe
from modelyard.local.supervisor.pod import LocalPod
from modelyard.local.supervisor.ports import LOOPBACK
from modelyard.local.supervisor.processes import MODELYARD, Command, Launcher
from modelyard.local.supervisor.state import StateFolder
from modelyard.resources import keys

_LONGEST_RETRY_SECONDS = 3.0
_USUAL_GRPC_PORT = 8081
# They need most of what `up` has imported. The gateway would only carry it around.
FROM_SPARES = ("store", "controller")


@dataclass(frozen=True)
class Addresses:
    """Where to listen. Port 0 is any free one."""

    host: str
    port: int
    api_port: int
    internal_port: int
    metrics_port: int
    grpc_port: int | None = None
    # Whether the gateway serves TLS, and the files of its certificate and key, unless they are self-issued.
    tls: bool = False
    certificate: tuple[Path, Path] | None = None
    console_port: int = 0


@dataclass(frozen=True)
class Sockets:
    """Held by the supervisor, so that callers wait rather than being refused while a part restarts."""

    public: socket.socket
    api: socket.socket
    internal: socket.socket
    admin: socket.socket
    grpc: socket.socket | None
    kv_events: socket.socket
    key_api: socket.socket
    console: socket.socket
    controller_metrics: socket.socket
    # With which the public ones serve TLS.
    certificate: tuple[Path, Path] | None = None

    @property
    def url(self) -> str:
        return f"{'https' if self.certificate else 'http'}://{address_of(self.public)}"


@contextlib.contextmanager
def bind(addresses: Addresses, state: StateFolder) -> Iterator[Sockets]:
    with contextlib.ExitStack() as held:

        def take(flag: str, port: int, host: str = LOOPBACK) -> socket.socket:
            try:
                return held.enter_context(listen(_joined(host.strip("[]"), port)))
            except ModelyardError as error:
                raise ModelyardError(f"{error} ({flag})") from error

        def take_again(name: str, port: int = 0) -> socket.socket:
            """A new port would roll all replicas, which have it in their arguments, or break bookmarks."""
            try:
                listener = take(f"--{name}-port", port or state.last_port(name))
            except ModelyardError:
                listener = take(f"--{name}-port", port)
            state.remember_port(name, port_of(listener))
            return listener

        public = take("--port", addresses.port, addresses.host)
        api = take("--api-port", addresses.api_port)
        admin = take("--metrics-port", addresses.metrics_port)
        internal = take_again("internal", addresses.internal_port)
        grpc = None
        if addresses.grpc_port is not None:
            grpc = take("--grpc-port", addresses.grpc_port, addresses.host)
        elif addresses.port:
            # The public port serves gRPC too, so a yard can do without this one.
            with contextlib.suppress(ModelyardError):
                grpc = take("--grpc-port", _USUAL_GRPC_PORT, addresses.host)
        kv_events, console = take_again("kv-events"), take_again("console", addresses.console_port)
        key_api, controller_metrics = take("the key API", 0), take_again("controller-metrics")
        yield Sockets(public, api, internal, admin, grpc, kv_events, key_api, console, controller_metrics)


def port_of(listener: socket.socket) -> int:
    return int(listener.getsockname()[1])


def address_of(listener: socket.socket) -> str:
    """HOST:PORT at which this machine reaches a listener."""
    host = listener.getsockname()[0]
    return _joined({"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host), port_of(listener))


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class Part:
    def __init__(
        self,
        name: str,
        args: Sequence[str],
        launcher: Launcher,
        state: StateFolder,
        sockets: Sequence[socket.socket] = (),
        admin_port: int | None = None,
    ) -> None:
        self.name = name
        labels = {keys.MANAGED_BY: keys.MANAGER, keys.PART: name}
        annotations = {keys.ADMIN_PORT: str(admin_port)} if admin_port else {}
        spec = {"containers": [{"name": name, "image": "modelyard", "command": ["modelyard", name, *args]}]}
        self.pod = LocalPod(keys.SYSTEM_NAMESPACE, name, labels, annotations, spec)
        self.ready = asyncio.Event()
        # Called with the cause each time that the process ends.
        self.on_failure: Callable[[str], object] = lambda cause: None
        self._container = Container(self.pod, name, launcher, state.logs, _LONGEST_RETRY_SECONDS)
        self._failures = 0
        # Without PYTHONSAFEPATH, a file in the user's current folder could shadow a library.
        env = {**os.environ, "PYTHONSAFEPATH": "1", "PYTHONUNBUFFERED": "1"}
        env[audit.FILE_VARIABLE] = str(state.root / "audit.jsonl")
        descriptors = [each.fileno() for each in sockets]
        command = Command([*MODELYARD, name, *args], env, None, descriptors, name in FROM_SPARES)
        probes = {"readinessProbe": Probe({"httpGet": {"path": "/readyz"}}, admin_port)} if admin_port else {}
        self._launch = Launch(command, probes)
        self.pod.listeners.append(self._on_change)

    async def run(self) -> None:
        """Run for ever. Cancelling leaves the process for `stop`."""
        await self._container.keep_running(self._prepare)

    async def stop(self, seconds: float) -> None:
        await self._container.stop(seconds)

    async def _prepare(self) -> Launch:
        return self._launch

    def _on_change(self, pod: LocalPod) -> None:
        if pod.ready:
            self.ready.set()
        status = self._container.status
        if status.restarts > self._failures:
            self._failures = status.restarts
            ending = status.last_state["terminated"]
            last_line = ending.get("message", "").rpartition("\n")[2].removeprefix("Error: ")
            # After a signal, the last line printed has nothing to do with the end.
            explained = last_line and ending["exitCode"] < 128
            self.on_failure(last_line if explained else f"exit code {ending['exitCode']}")


def make_parts(
    launcher: Launcher, state: StateFolder, sockets: Sockets, token_audiences: Sequence[str] = ()
) -> tuple[Part, Part, Part]:
    """The store, the controller and the gateway."""
    settings_flag = ["--settings", str(state.settings)]
    store = [
        *("--state", str(state.root)),
        *("--listen-fd", str(sockets.api.fileno())),
        *("--console", str(sockets.console.fileno()), sockets.url, address_of(sockets.admin)),
        *settings_flag,
    ]
    controller = [
        *("--kubeconfig", str(state.part_kubeconfig("controller"))),
        *("--backend", "local"),
        *("--gateway-url", sockets.url),
        *("--internal-gateway", address_of(sockets.internal)),
        *("--kv-events", address_of(sockets.kv_events)),
        *("--key-api-listen", f"fd:{sockets.key_api.fileno()}"),
        *("--metrics-listen", f"fd:{sockets.controller_metrics.fileno()}"),
        *settings_flag,
    ]
    gateway = [
        *("--kubeconfig", str(state.part_kubeconfig("gateway"))),
        *(f"--token-audience={each}" for each in token_audiences),
        *("--usage-file", str(state.root / "usage.sqlite")),
        *("--listen", f"fd:{sockets.public.fileno()}"),
        *("--internal-listen", f"fd:{sockets.internal.fileno()}"),
        *("--key-api", address_of(sockets.key_api)),
        *("--admin-listen", f"fd:{sockets.admin.fileno()}"),
        *("--kv-events-listen", f"fd:{sockets.kv_events.fileno()}"),
        *settings_flag,
    ]
    served = [sockets.public, sockets.internal, sockets.admin, sockets.kv_events]
    if sockets.certificate:
        gateway += ["--tls-files", *map(str, sockets.certificate)]
    if sockets.grpc:
        gateway += ["--grpc-listen", f"fd:{sockets.grpc.fileno()}"]
        served.append(sockets.grpc)
    return (
        Part("store", store, launcher, state, [sockets.api, sockets.console]),
        Part("controller", controller, launcher, state, [sockets.key_api, sockets.controller_metrics]),
        Part("gateway", gateway, launcher, state, served, port_of(sockets.admin)),
    )
