"""The controller as a whole: caches, a queue and its workers."""

import asyncio
from functools import partial

from modelyard.control.backend import Backend
from modelyard.control.caches import Caches
from modelyard.control.config_guard import ConfigGuard
from modelyard.control.dependencies import Dependencies, Key, RecordingLookup
from modelyard.control.keys.rings import Rings, shared_token
from modelyard.control.keys.service import KeyService
from modelyard.control.maas.controller import MaasController
from modelyard.control.reconciler import Reconciler
from modelyard.control.scaling.autoscaler import Autoscaler
from modelyard.control.tokens import Tokens
from modelyard.kube.client import Client
from modelyard.kube.events import Recorder
from modelyard.kube.queue import WorkQueue
from modelyard.plan.types import Environment, Lookup
from modelyard.resources import keys
from modelyard.resources.kinds import LLM_CONFIG, LLM_SERVICE
from modelyard.tasks import race

# Workers spend their time waiting for the API, so one slow service holds up no other.
_WORKERS = 8


class Controller:
    def __init__(
        self,
        client: Client,
        backend: Backend,
        environment: Environment,
        gateway_url: str,
        namespace: str = keys.SYSTEM_NAMESPACE,
    ) -> None:
        """`namespace` is where the gateways run."""
        self._environment = environment
        self._backend = backend
        self._namespace = namespace
        self._client = client
        self._events = Recorder(client, "modelyard-controller")
        self._services: WorkQueue[Key] = WorkQueue()
        self.caches = Caches(client, backend, self._events, self._services.add, namespace)
        self._reconciler = Reconciler(client, self.caches, backend, environment, gateway_url, self._events)
        configs, services = (self.caches.resources[kind] for kind in (LLM_CONFIG, LLM_SERVICE))
        self._guard = ConfigGuard(client, configs, services, self._events)
        self._autoscaler = Autoscaler(client, self.caches, backend, self._events)
        self._maas = MaasController(client, self.caches, environment, gateway_url, namespace)
        token = partial(shared_token, self.caches.token)
        self.keys = KeyService(client, namespace, Rings(self.caches.gateways.urls, token), token)
        self._tokens = Tokens(client, namespace, self.caches.token)

    @property
    def environment(self) -> Environment:
        return self._backend.informed(self._environment)

    async def watch(self) -> None:
        """Keep the caches current. This only reads, so a controller that stands by runs it too."""
        informers = self.caches.informers
        if self.environment.mode == "cluster":
            informers.append(self.caches.warnings.informer)
        watches = (informer.run() for informer in informers)
        parts = (self._maas.sources, self.keys, self._tokens)
        await race(*watches, self.caches.gateways.run(), *(part.watch() for part in parts))

    async def synced(self) -> None:
        await asyncio.gather(*(informer.synced.wait() for informer in self.caches.informers))

    def lookup(self) -> Lookup:
        """The cached objects, for a reader that needs no word of later changes."""
        return RecordingLookup(self.caches.resources, Dependencies(lambda key: None), ("", ""))

    async def lead(self) -> None:
        """Reconcile until cancelled. Every write but the key API's happens here."""
        await self.synced()
        await race(
            self._services.run(self._reconciler.reconcile, _WORKERS),
            self._tokens.lead(),
            self._autoscaler.run(),
            self._guard.run(),
            self.keys.lead(),
            self._maas.lead(),
            self._events.run(),
        )
