"""A pool for each OpenAI route, kept up to date, and the way into them."""

from urllib.parse import unquote_to_bytes

from modelyard.fleet.apis import SCHEDULED_PATHS
from modelyard.fleet.monitor import Monitors
from modelyard.gateway.forwarding import Forward, Traffic
from modelyard.gateway.llm.bodies import body_for_engine
from modelyard.gateway.llm.events import KvEvents
from modelyard.gateway.llm.forward import LlmForward
from modelyard.gateway.llm.pool import LlmPool
from modelyard.gateway.llm.turns import Turns
from modelyard.gateway.models import NamedBody
from modelyard.gateway.routes import Backend, Route
from modelyard.gateway.table import Table
from modelyard.http.exchange import Exchange
from modelyard.scheduling.requests import read_request


class LlmStage:
    def __init__(self, table: Table, traffic: Traffic) -> None:
        self.events = KvEvents()
        # By the uid of the route.
        self.pools: dict[str, LlmPool] = {}
        self._table = table
        self._traffic = traffic
        self._turns = Turns()
        self._unscheduled, self._scheduled = Forward, LlmForward
        self.monitors = Monitors()
        table.listeners.append(self._on_route)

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
        """For any request to an OpenAI route. `named` is the body, if routing has read it already."""
        if path.startswith(b"/openai/v1/"):
            path = path.removeprefix(b"/openai")
        body, named = body_for_engine(exchange, route, named)
        target = b"%b?%b" % (path, exchange.query) if exchange.query else path
        pool = self.pools[route.uid]
        if path not in SCHEDULED_PATHS:
            # An engine reads /v1/%63ompletions as the plain path, which must not be a way round the queue.
            path = unquote_to_bytes(path)
        if named is None or path not in SCHEDULED_PATHS or backend is not pool.backend:
            return self._unscheduled(self._traffic, exchange, backend, True, request_id, target, lines, body)
        model = named.bare_name(route)
        request = read_request(model, named.fields, exchange.headers, model in pool.adapters)
        return self._scheduled(
            self._traffic, self._turns, exchange, pool, request, request_id, path, target, lines, body
        )

    def close(self) -> None:
        while self.pools:
            self.pools.popitem()[1].close()
        self.events.close()

    def _on_route(self, uid: str) -> None:
        route, pool = self._table.routes.get(uid), self.pools.get(uid)
        if route is None or not route.openai or route.spec.external:
            if pool:
                self.pools.pop(uid).close()
        elif pool:
            pool.update(route)
        else:
            self.pools[uid] = LlmPool(route, self.monitors, self.events)
