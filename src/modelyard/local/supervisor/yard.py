"""One run of a yard: starting its parts, keeping them and its replicas going, and stopping them in order."""

import asyncio
import dataclasses
import os
import shlex
import shutil
import signal
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from modelyard import __version__
from modelyard.control.reports import Gateways, token_informer
from modelyard.errors import ModelyardError
from modelyard.http.sockets import allow_many_connections
from modelyard.kube.client import Client
from modelyard.kube.errors import UnreachableError
from modelyard.kube.informer import Informer
from modelyard.local import credentials
from modelyard.local.gateway_certificate import self_issue
from modelyard.local.supervisor.announcer import Announcer
from modelyard.local.supervisor.forks import Forks
from modelyard.local.supervisor.gpus import Gpus, find_devices
from modelyard.local.supervisor.memory import Memory
from modelyard.local.supervisor.models import ModelCache
from modelyard.local.supervisor.open_routes import any_left_open
from modelyard.local.supervisor.parts import Addresses, Part, Sockets, address_of, bind, make_parts, port_of
from modelyard.local.supervisor.processes import Launcher
from modelyard.local.supervisor.publisher import Publisher
from modelyard.local.supervisor.replica import Machine
from modelyard.local.supervisor.room import Room
from modelyard.local.supervisor.spares import Spare
from modelyard.local.supervisor.state import StateFolder
from modelyard.local.supervisor.workloads import Workloads
from modelyard.resources import keys
from modelyard.resources.kinds import NAMESPACE, POD
from modelyard.resources.settings import Settings
from modelyard.tasks import race

Say = Callable[[str], object]
# Given a client with the user's rights, once the store answers.
Apply = Callable[[Client], Awaitable[object]]

# How long each stage of stopping may take: requests in flight, replicas, the store.
_STAGE_SECONDS = 5.0


async def run_yard(
    root: Path, addresses: Addresses, settings: Settings, apply: Apply, say: Say, spares: Sequence[Spare] = ()
) -> None:
    """Run until a signal comes. A second one cuts the orderly stop short."""
    signals = asyncio.Semaphore(0)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, a hang-up is meant to be ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, signals.release)

    allow_many_connections()
    state = StateFolder(root)
    with state.claim() as lock, bind(addresses, state) as sockets, Launcher(lock, spares) as launcher:
        state.begin_run(settings)
        credentials.prepare(state.root, port_of(sockets.api))
        if addresses.tls:
            files = addresses.certificate or self_issue(state, addresses.host, settings.domain)
            sockets = dataclasses.replace(sockets, certificate=files)
        async with Client(state.part_kubeconfig("supervisor")) as client:
            parts = make_parts(launcher, state, sockets, settings.token_audiences)
            yard = _Yard(state, sockets, parts, client, launcher, settings, say)
            try:
                await race(yard.run(apply), signals.acquire())
                say("Stopping; press Ctrl-C again to kill everything at once.")
            finally:
                await race(yard.stop(), signals.acquire())


class _Yard:
    def __init__(
        self,
        state: StateFolder,
        sockets: Sockets,
        parts: tuple[Part, Part, Part],
        client: Client,
        launcher: Launcher,
        settings: Settings,
        say: Say,
    ) -> None:
        self._state = state
        self._sockets = sockets
        self._store, self._controller, self._gateway = parts
        self._client = client
        self._say = say
        self._closed_by_default = settings.closed_by_default
        self._publisher = Publisher(client)
        self._followed = (
            Informer(client, POD, namespace=keys.SYSTEM_NAMESPACE, labels=f"{keys.PART}=gateway"),
            token_informer(client),
        )
        self._gateways = Gateways(*self._followed)
        budget = None if settings.memory_gigabytes is None else int(settings.memory_gigabytes * 10**9)
        room = Room(Memory(budget), Gpus(find_devices(os.environ)), self._gateways.pod_reports)
        forks = Forks(launcher, state.logs / keys.SYSTEM_NAMESPACE / "fork-servers")
        machine = Machine(state, client, launcher, ModelCache(state.models, settings.storage), forks, room)
        self._workloads = Workloads(machine, self._publisher, self._gateways)
        self._announcer = Announcer(client, say)
        for part in parts:
            self._publisher.add(part.pod)
            self._tell_failures(part)

    async def run(self, apply: Apply) -> None:
        await race(self._store.run(), self._controller.run(), self._gateway.run(), self._supervise(apply))

    async def stop(self) -> None:
        await asyncio.gather(self._gateway.stop(_STAGE_SECONDS), self._controller.stop(_STAGE_SECONDS))
        await self._workloads.stop(_STAGE_SECONDS)
        shutil.rmtree(self._state.pods, ignore_errors=True)
        await self._store.stop(_STAGE_SECONDS)

    async def _supervise(self, apply: Apply) -> None:
        await race(self._open_store(), self._refusal_of(self._store))
        self._tell_failures(self._store)
        self._store.pod.listeners.append(lambda _: self._publisher.resync())
        self._say(self._banner())
        await race(
            self._publisher.run(),
            self._workloads.run(),
            self._gateways.run(),
            self._announcer.run(),
            *(informer.run() for informer in self._followed),
            self._finish_starting(apply),
        )

    async def _open_store(self) -> None:
        while True:
            try:
                await self._client.get(NAMESPACE, "", keys.SYSTEM_NAMESPACE)
                while self._closed_by_default and await any_left_open(self._client):
                    await asyncio.sleep(0.1)
                return
            except UnreachableError:
                await asyncio.sleep(0.1)

    async def _refusal_of(self, part: Part) -> None:
        """Raise when a part ends: one that cannot start the first time will not do better the second."""
        causes = asyncio.Queue[str]()
        part.on_failure = causes.put_nowait
        raise ModelyardError(f"the {part.name} cannot start: {await causes.get()}")

    async def _finish_starting(self, apply: Apply) -> None:
        async with Client(self._state.kubeconfig) as client:
            await apply(client)
        await self._gateway.ready.wait()
        self._state.publish_addresses({"pid": os.getpid(), **self._urls()})
        await asyncio.Future()

    def _tell_failures(self, part: Part) -> None:
        part.on_failure = lambda cause: self._say(f"The {part.name} stopped ({cause}); restarting it.")

    def _urls(self) -> dict[str, str]:
        return {
            "url": self._sockets.url,
            "grpcAddress": address_of(self._sockets.grpc or self._sockets.public),
            "apiUrl": f"https://{address_of(self._sockets.api)}",
            "metricsUrl": f"http://{address_of(self._sockets.admin)}/metrics",
            "consoleUrl": f"http://{address_of(self._sockets.console)}",
            "controllerMetricsUrl": f"http://{address_of(self._sockets.controller_metrics)}/metrics",
            "internalUrl": f"http://{address_of(self._sockets.internal)}",
        }

    def _banner(self) -> str:
        urls = self._urls()
        return (
            f"modelyard {__version__} is up; Ctrl-C stops it.\n\n"
            f"  Gateway  {urls['url']}\n"
            f"  Console  {urls['consoleUrl']}  (sign in with `modelyard console`)\n"
            f"  gRPC     {urls['grpcAddress']}\n"
            f"  API      {urls['apiUrl']}\n"
            f"  Metrics  {urls['metricsUrl']}\n"
            f"  kubectl  export KUBECONFIG={shlex.quote(str(self._state.kubeconfig))}\n"
        )
