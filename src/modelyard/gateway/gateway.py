"""The gateway's three listeners around one table, and their orderly end."""

import asyncio
import socket
import ssl

from modelyard.access.keys.ring import KeyRing
from modelyard.access.quotas.ledger import Ledger
from modelyard.access.quotas.own import OwnLedger
from modelyard.access.tenants import Tenants
from modelyard.gateway.access.desk import Desk
from modelyard.gateway.access.entrance import Entrance
from modelyard.gateway.access.guard import Guard
from modelyard.gateway.admin import Admin
from modelyard.gateway.egress.sending import Egress
from modelyard.gateway.external import ExternalStage
from modelyard.gateway.forwarding import Traffic
from modelyard.gateway.graph.runs import Means
from modelyard.gateway.graph.stage import GraphStage
from modelyard.gateway.key_api import KeyApi, KeyNews
from modelyard.gateway.listeners import make_routers, make_server
from modelyard.gateway.llm.metrics import LlmCollector
from modelyard.gateway.metering.meter import Meter
from modelyard.gateway.metering.metrics import UsageCollector
from modelyard.gateway.metering.statements import Statements
from modelyard.gateway.metrics import GatewayCollector
from modelyard.gateway.payloads.stage import PayloadStage
from modelyard.gateway.peers import Peers, Seat
from modelyard.gateway.table import Table
from modelyard.gateway.tracing.steps import traced_means
from modelyard.http.limits import KIB, MIB, Budget, Limits
from modelyard.http.server import Server
from modelyard.telemetry.observer import Observer

_ADMIN_LIMITS = Limits(body_bytes=KIB, buffered_bytes=8 * MIB, connections=256)
_ADMIN_DRAIN_SECONDS = 0.2
_FLUSH_SECONDS = 2.0


class Gateway:
    def __init__(
        self, limits: Limits, ledger: Ledger | None = None, observer: Observer | None = None
    ) -> None:
        self.table = table = Table()
        self.keys = KeyRing()
        self.meter = Meter(ledger := ledger or OwnLedger())
        self.peers = Peers(self._on_seat)
        self.key_api = KeyApi()
        traffic = Traffic(table.replicas)
        self.llm, public, internal = make_routers(table, traffic, observer)
        self.tenants = public.tenants = internal.tenants = Tenants()
        self.guard = guard = Guard(self.tenants, self.keys)
        self.entrance = public.entrance = internal.entrance = Entrance(guard, self.tenants, self.meter.admit)
        public.desk = internal.desk = Desk(guard, self.key_api)
        self.egress = egress = Egress(table.internal, internal.handle)
        held = Budget(limits.buffered_bytes)
        means = Means(
            table.internal, internal.dispatch, internal.handle, egress, traffic, limits.body_bytes, held
        )
        if observer and observer.spans:
            means = traced_means(means, observer.spans)
        public.graphs = internal.graphs = GraphStage(table, means)
        self.external = public.external = internal.external = ExternalStage(traffic, egress)
        self._payloads = PayloadStage(table, traffic, egress)
        # With its own limits, the internal listener stays open to transformers when the public is full.
        self._public = make_server(table, table.public, public, limits, observer)
        self._internal = make_server(table, table.internal, internal, limits, observer)
        listeners = {"public": (public, self._public), "internal": (internal, self._internal)}
        self.admin = Admin(
            table,
            KeyNews(self.keys),
            Statements(ledger),
            UsageCollector(ledger),
            GatewayCollector(table, listeners),
            LlmCollector(self.llm),
            self._payloads,
        )
        self._admin_server = Server(self.admin.handle, _ADMIN_LIMITS)

    async def start_admin(self, sock: socket.socket) -> None:
        self.egress.check.reserve(*sock.getsockname()[:2])
        await self._admin_server.start(sock)

    async def start_serving(
        self,
        public: socket.socket,
        internal: socket.socket,
        grpc: socket.socket | None = None,
        public_tls: ssl.SSLContext | None = None,
    ) -> None:
        """Both listeners serve gRPC. `grpc` is a second public port, where KServe's clients expect one."""
        await self.meter.ledger.open()
        await self._internal.start(internal)
        await self._public.start(public, public_tls)
        if grpc:
            await self._public.start(grpc, public_tls)

    async def start_tls(self, sock: socket.socket, tls: ssl.SSLContext, *, internal: bool) -> None:
        """A further port of one of the two listeners."""
        await (self._internal if internal else self._public).start(sock, tls)

    async def stop(self, delay_seconds: float, drain_seconds: float) -> None:
        """Go on accepting for `delay_seconds`, which load balancers need to notice, and then drain."""
        self.admin.stopping = True
        self._public.stop_keep_alive()
        self._internal.stop_keep_alive()
        await asyncio.sleep(delay_seconds)
        clock = asyncio.get_running_loop().time
        deadline = clock() + drain_seconds
        # A public request at a transformer has yet to call its predictor through the internal listener.
        await self._public.drain(drain_seconds)
        await self._internal.drain(deadline - clock())
        await self._payloads.flush(min(_FLUSH_SECONDS, deadline - clock()))
        await self.meter.ledger.close()
        self.llm.close()
        self.admin.reports.end_all()
        await self._admin_server.drain(_ADMIN_DRAIN_SECONDS)

    def _on_seat(self, seat: Seat) -> None:
        self.meter.ledger.gateways = seat.gateways
        self.table.take_seat(seat)
