"""Each route's graph, compiled and kept up to date, and the way into them."""

import logging
import re
from functools import cache, partial

from modelyard.errors import ModelyardError
from modelyard.gateway.graph.nodes import compile_graph
from modelyard.gateway.graph.runs import Means, Run, error_body
from modelyard.gateway.headers import from_lines
from modelyard.gateway.inner import MOST_SPREAD, VIA, spread_of, via_value
from modelyard.gateway.routes import Route
from modelyard.gateway.table import Table
from modelyard.http.exchange import Exchange, Headers
from modelyard.resources.route import Graph

log = logging.getLogger(__name__)

_EXPLAIN = b"x-modelyard-explain"
_JSON = (b"content-type", b"application/json")
# Each step gets its own of the first three. A compressed reply could not be read.
_NEVER_PROPAGATED = frozenset({b"host", b"x-request-id", VIA, b"accept-encoding"})


class _Compiled:
    def __init__(self, route: Route, graph: Graph) -> None:
        self.root = compile_graph(graph, route.namespace)
        self.noting_root = cache(partial(compile_graph, graph, route.namespace, noting=True))
        self.patterns = [re.compile(each.encode(), re.IGNORECASE) for each in graph.headers]
        self.step_seconds = graph.step_timeout_seconds
        # At least two, so that every loop ends.
        self.spread = max(2, graph.most_steps)

    def propagated(self, lines: bytes) -> Headers:
        chosen = [
            (name, value)
            for name, value in from_lines(lines)
            if name not in _NEVER_PROPAGATED and any(each.search(name) for each in self.patterns)
        ]
        return chosen if any(name == _JSON[0] for name, _ in chosen) else [*chosen, _JSON]


class GraphStage:
    def __init__(self, table: Table, means: Means) -> None:
        self._table = table
        self._means = means
        # By the uid of the route.
        self._graphs: dict[str, _Compiled] = {}
        table.listeners.append(self._on_route)

    def run(self, exchange: Exchange, route: Route, path: bytes, lines: bytes, request_id: bytes) -> None:
        """`lines` are the headers that a replica would get."""
        graph = self._graphs.get(route.uid)
        if graph is None:
            exchange.respond(500, error_body("the graph is malformed; see the gateway's log"))
            return
        if path == b"/readyz":
            exchange.respond(200, b"", b"")
            return
        spread = graph.spread * spread_of(exchange) if VIA in lines else graph.spread
        sent = graph.propagated(lines) if graph.patterns else [_JSON]
        sent += (b"x-request-id", request_id), (VIA, via_value(route.namespace, spread))
        run = Run(self._means, exchange, route.backends[route.spec.entry], request_id, path, sent)
        run.step_seconds = graph.step_seconds
        root = graph.root
        if _EXPLAIN in lines and exchange.header(_EXPLAIN) == b"true":
            run.trace, run.taken, root = [], {}, graph.noting_root()
        scope = run.begin()
        if spread > MOST_SPREAD:
            run.fail(508, "graphs call each other in a loop, or are nested too deeply")
        else:
            root.run(scope, exchange.body, None)

    def _on_route(self, uid: str) -> None:
        route = self._table.routes.get(uid)
        self._graphs.pop(uid, None)
        if route and route.spec.graph:
            try:
                self._graphs[uid] = _Compiled(route, route.spec.graph)
            except (ModelyardError, LookupError, RecursionError, re.error) as error:
                log.warning("the graph of route %s/%s is malformed: %r", route.namespace, route.name, error)
