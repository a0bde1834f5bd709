"""Routers that tell a request's record which service it is for, and send it on with spans."""

from typing import TYPE_CHECKING

from modelyard.gateway.forwarding import Forward, Traffic
from modelyard.gateway.llm.stage import LlmStage
from modelyard.gateway.models import NamedBody
from modelyard.gateway.router import Router
from modelyard.gateway.routes import Backend, Route
from modelyard.gateway.table import Destination, Table, View
from modelyard.gateway.tracing.attempts import Attempts, TracedForward, TracedLlmForward
from modelyard.http.exchange import Exchange
from modelyard.telemetry.observer import ObservedExchange

if TYPE_CHECKING:
    from modelyard.telemetry.spans import Spans


class ObservedRouter(Router):
    def dispatch(
        self,
        exchange: Exchange,
        destination: Destination,
        path: bytes,
        lines: bytes,
        request_id: bytes,
        named: NamedBody | None = None,
    ) -> None:
        _name(exchange, destination)
        super().dispatch(exchange, destination, path, lines, request_id, named)

    def _by_address(self, exchange: Exchange, path: bytes) -> tuple[Destination, bytes] | None:
        """A caller who is refused gets no further."""
        if found := super()._by_address(exchange, path):
            _name(exchange, found[0])
        return found


def _name(exchange: Exchange, destination: Destination) -> None:
    """The first name counts. Those after it are a graph's steps."""
    origin = exchange.origin
    if isinstance(origin, ObservedExchange) and not origin.record.service:
        origin.record.service = destination.backend.service


class TracedRouter(ObservedRouter):
    def __init__(self, table: Table, view: View, traffic: Traffic, llm: LlmStage, spans: "Spans") -> None:
        super().__init__(table, view, traffic, llm)
        self._spans = spans

    def _forward(
        self, exchange: Exchange, backend: Backend, path: bytes, lines: bytes, request_id: bytes
    ) -> None:
        target = b"%b?%b" % (path, exchange.query) if exchange.query else path
        made = TracedForward(
            self._traffic, exchange, backend, False, request_id, target, lines, exchange.body
        )
        made.attempts = Attempts(self._spans, lines)
        made.begin()


class TracedLlmStage(LlmStage):
    def __init__(self, table: Table, traffic: Traffic, spans: "Spans") -> None:
        super().__init__(table, traffic)
        self._unscheduled, self._scheduled = TracedForward, TracedLlmForward
        self._spans = spans

    def forward(
        self,
        exchange: Exchange,
        route: Route,
        backend: Backend,
        request_id: bytes,
        path: bytes,
        lines: bytes,
        named: NamedBody | None,
    ) -> Forward:
        made = super().forward(exchange, route, backend, request_id, path, lines, named)
        assert isinstance(made, TracedForward | TracedLlmForward)
        made.attempts = Attempts(self._spans, lines)
        return made
