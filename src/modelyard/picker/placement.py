"""A scheduled request's steps: tokenise, wait for room, choose. It then counts as load until it ends."""

from time import monotonic
from typing import Protocol

from modelyard.fleet.apis import FIRST_TOKEN_MARKS, PREFILLER_HEADER
from modelyard.fleet.gate import llm_d_header
from modelyard.fleet.tokens import Tokenizing, wants_tokens
from modelyard.http.exchange import Headers
from modelyard.http.limits import KIB
from modelyard.picker.metrics import Metrics, Record
from modelyard.picker.pool import EndpointPool, within
from modelyard.scheduling.decisions import Decision
from modelyard.scheduling.flow import RejectedError
from modelyard.scheduling.requests import Request

# Engines put a reply's usage near its end.
_TAIL_BYTES = KIB


class Proxy(Protocol):
    """It hears one of these, once, unless the request ends first."""

    def route(self, destination: bytes, headers: Headers) -> None: ...
    def refuse(self, status: int, code: str, message: str, headers: Headers) -> None: ...
    def refuse_for_no_endpoint(self) -> None: ...


class Placement:
    # For the gate. Envoy is the only peer, so callers that don't say who they are share one turn.
    peer = b""
    _record: Record

    def __init__(
        self,
        proxy: Proxy,
        pool: EndpointPool,
        metrics: Metrics,
        request: Request,
        subset: frozenset[bytes] | None,
    ) -> None:
        self.model, self.size, self.header = request.model, 0, request.header
        self._proxy, self._pool, self._metrics = proxy, pool, metrics
        self._request, self._subset = request, subset
        self._tokenizing: Tokenizing | None = None
        self._decision: Decision | None = None
        # Set while a stream has yet to give its first token.
        self._first_token_mark: bytes | None = None

    def begin(self, api: bytes, body: bytes, named: str) -> None:
        """`named` is the model as the caller wrote it."""
        pool, now = self._pool, monotonic()
        self._api, self.size = api, len(body)
        priority = pool.priorities.get(llm_d_header(self, b"inference-objective").decode(errors="replace"), 0)
        flow = llm_d_header(self, b"inference-fairness-id")
        self._record = self._metrics.begin((named, self.model), flow, priority, now)
        pool.monitor.request_began(now)
        if wants_tokens(pool.scheduler, self._request, api) and (decoders := pool.decoders()):
            idlest = min(decoders, key=lambda each: each.in_flight).handle.pool
            self._tokenizing = Tokenizing(idlest, pool.monitor.engine, api, body, self._on_tokens)
        else:
            pool.gate.enter(self, self, now)

    def admitted(self, now: float) -> None:
        pool, request, began = self._pool, self._request, monotonic()
        pool.admitted += 1
        decision = pool.scheduler.schedule(request, within(self._subset, pool.endpoints.values()), now)
        self._metrics.scheduled(self._record, decision, monotonic() - began)
        if decision is None:
            self._record.status = 503
            self._proxy.refuse_for_no_endpoint()
            return
        self._decision = decision
        if not decision.fallbacks:
            self._forget_prompt()
        destination = b",".join(each.handle.address for each in (decision.decode, *decision.fallbacks))
        prefiller = [(PREFILLER_HEADER, decision.prefill.handle.address)] if decision.prefill else []
        self._proxy.route(destination, prefiller)

    def refused(self, error: RejectedError) -> None:
        self._record.status = 429
        self._proxy.refuse(429, "model_saturated", str(error), error.headers)

    def on_reply(self, status: int, served_by: bytes) -> Headers:
        """The headers to add to it."""
        request, decision, now = self._request, self._decision, monotonic()
        self._record.status = status
        if decision is None:
            return []
        if (server := self._pool.endpoints.get(served_by)) and server in decision.fallbacks:
            decision.finished(now)
            decision = self._decision = self._pool.scheduler.schedule(request, [server], now) or decision
        self._forget_prompt()
        if status == 200 and request.stream:
            self._first_token_mark = FIRST_TOKEN_MARKS.get(self._api, b"")
            # A sidecar opens the stream only once the prompt is computed.
            decision.prefilled(now)
        return decision.response_headers

    def on_reply_data(self, data: bytes) -> None:
        record = self._record
        record.tail = (record.tail + data)[-_TAIL_BYTES:]
        if self._first_token_mark is not None and data and self._first_token_mark in data:
            assert self._decision
            self._first_token_mark, record.first_token_at = None, monotonic()
            self._decision.first_token(record.first_token_at)
            self._pool.gate.review_soon()

    def finish(self, whole: bool) -> None:
        """Call it once, however the request ends. `whole` is whether the reply was seen to end."""
        now = monotonic()
        if self._tokenizing:
            self._tokenizing.cancel()
        if self._decision:
            self._decision.finished(now)
        self._pool.monitor.in_flight -= 1
        self._pool.gate.leave(self)
        self._metrics.end(self._record, whole, now)

    def _on_tokens(self, tokens: list[int] | None) -> None:
        self._tokenizing, self._request.tokens = None, tokens
        self._pool.gate.enter(self, self, monotonic())

    def _forget_prompt(self) -> None:
        """A stream may last for minutes."""
        self._request.prompt, self._request.tokens = b"", None
