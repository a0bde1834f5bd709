"""A span for each call that a graph makes, and the trace's headers passed on with it."""

from dataclasses import replace
from typing import TYPE_CHECKING

from modelyard.gateway import headers
from modelyard.gateway.egress.sending import Egress
from modelyard.gateway.errors import GatewayError
from modelyard.gateway.graph.runs import Means
from modelyard.gateway.inner import InnerExchange
from modelyard.gateway.table import Destination, View, plain_host
from modelyard.http.exchange import Exchange, Headers
from modelyard.resources.urls import Url
from modelyard.telemetry.ids import TRACEPARENT, TRACESTATE, is_sampled, value_of, with_header
from modelyard.telemetry.watching import WatchedExchange

if TYPE_CHECKING:
    from modelyard.telemetry.spans import Spans


def traced_means(means: Means, spans: "Spans") -> Means:
    def dispatch(
        call: Exchange, destination: Destination, path: bytes, lines: bytes, request_id: bytes
    ) -> None:
        step = _step(spans, call, destination)
        lines = headers.as_lines(_in_trace_of(step.headers, headers.from_lines(lines)))
        try:
            means.dispatch(step, destination, path, lines, request_id)
        except GatewayError as error:
            error.send(step, request_id)

    def admit(call: Exchange, destination: Destination) -> None:
        means.admit(_step(spans, call, destination), destination)

    return replace(
        means, dispatch=dispatch, admit=admit, egress=_TracedEgress(means.egress, means.services, spans)
    )


class _TracedEgress(Egress):
    """Stands in for the one way out, of which a graph uses only `post`."""

    def __init__(self, egress: Egress, services: View, spans: "Spans") -> None:
        self._egress, self._services, self._spans = egress, services, spans

    def post(self, exchange: Exchange, url: Url) -> None:
        claims = self._services.hosts.get(plain_host(url.authority))
        self._egress.post(_step(self._spans, exchange, claims[0] if claims else None), url)


def _step(spans: "Spans", call: Exchange, destination: Destination | None) -> Exchange:
    """What to send in the call's place.

    A graph must know the call that it answers, to pass a refusal outwards. So a step that is a graph gets
    no stand-in and no span, and its own steps are children of the caller's request.
    """
    caller = call.origin.headers
    call.headers = _in_trace_of(caller, call.headers)
    parent = value_of(caller, TRACEPARENT)
    if not is_sampled(parent) or (destination and destination.route.spec.graph):
        return call
    label = call.label if isinstance(call, InnerExchange) else ""
    attributes = {"modelyard.service": destination.backend.service} if destination else {}
    span = spans.start(f"step {label}", "internal" if destination else "client", parent, attributes)
    return WatchedExchange(call, with_header(call.headers, TRACEPARENT, span.traceparent), span.end)


def _in_trace_of(source: Headers, sent: Headers) -> Headers:
    for name in (TRACEPARENT, TRACESTATE):
        sent = with_header(sent, name, value_of(source, name))
    return sent
