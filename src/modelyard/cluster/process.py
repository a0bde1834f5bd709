"""The controller as a pod. Every replica watches and serves the webhook; the one that leads writes."""

import asyncio
import contextlib
import secrets
import socket
from collections.abc import Sequence

from modelyard import tasks
from modelyard.cluster.gateway_certificates import GatewayCertificates
from modelyard.cluster.webhook.app import webhook_app
from modelyard.cluster.webhook.certificate import Certificate
from modelyard.cluster.webhook.server import WebhookServer
from modelyard.control.controller import Controller
from modelyard.control.metrics import ControllerMetrics
from modelyard.http.exchange import Exchange
from modelyard.http.limits import KIB, MIB, Limits
from modelyard.http.server import Server
from modelyard.kube.client import Client
from modelyard.kube.election import lead_while_elected
from modelyard.resources.keys import CONTROLLER_LEASE

_ADMIN_LIMITS = Limits(body_bytes=KIB, buffered_bytes=8 * MIB, connections=256)
_TEXT = b"text/plain; charset=utf-8"
# Objects stored at an older version cannot be listed until a ready replica converts them. So
# readiness waits only this long for the caches.
_FIRST_SYNC_SECONDS = 20


class ControllerProcess:
    def __init__(
        self, client: Client, controller: Controller, namespace: str, tls_hosts: Sequence[str] = ()
    ) -> None:
        self._client = client
        self._controller = controller
        self._namespace = namespace
        adopt = controller.environment.settings.adopt_kserve
        self._certificate = Certificate(client, namespace, adopt=adopt)
        self._for_gateways = GatewayCertificates(client, controller.environment, tls_hosts)
        self._not_ready = "starting"
        self._metrics = ControllerMetrics(controller)

    async def run(
        self, admin: socket.socket, webhook: socket.socket, metrics: socket.socket | None = None
    ) -> None:
        if metrics:
            await self._metrics.server.start(metrics)
        await Server(self._probe, _ADMIN_LIMITS).start(admin)
        app = webhook_app(lambda: self._controller.environment, self._controller.lookup)
        server = WebhookServer(app, self._certificate.tls)

        async def live() -> None:
            # The Lease is handed on first, while the webhook goes on answering.
            await tasks.race(self._stand_for_election(), self._get_ready(), tasks.terminated())
            self._not_ready = "stopping"
            server.should_exit = True
            await asyncio.Future()

        await tasks.race(self._controller.watch(), self._certificate.watch(), live(), server.serve([webhook]))

    async def _stand_for_election(self) -> None:
        # A restarted container keeps its pod's name, and must not be taken for its former self.
        identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        await lead_while_elected(self._client, self._namespace, CONTROLLER_LEASE, identity, self._lead)

    async def _lead(self) -> None:
        lead = self._metrics.leading(self._controller.lead)
        await tasks.race(self._certificate.maintain(), self._for_gateways.maintain(), lead)

    async def _get_ready(self) -> None:
        """Once ready, a replica stays so. Leaving the Service would not help while the API is away."""
        self._not_ready = "the services are not read yet"
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._controller.synced(), _FIRST_SYNC_SECONDS)
        self._not_ready = "the API server does not trust the webhook's certificate yet"
        await self._certificate.loaded.wait()
        self._not_ready = ""
        await asyncio.Future()

    def _probe(self, exchange: Exchange) -> None:
        if exchange.path not in (b"/healthz", b"/readyz"):
            exchange.respond(404, b"this port serves /healthz and /readyz\n", _TEXT)
        elif exchange.path == b"/readyz" and self._not_ready:
            exchange.respond(503, f"{self._not_ready}\n".encode(), _TEXT)
        else:
            exchange.respond(200, b"ok\n", _TEXT)
