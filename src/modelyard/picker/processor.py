"""One HTTP request, as Envoy tells of it: read it whole, pick its endpoint, then watch its reply pass."""

import random
from time import monotonic
from typing import Any

from modelyard.fleet.apis import FIRST_TOKEN_MARKS, PREFILLER_HEADER, STEERING_HEADERS
from modelyard.fleet.bodies import BodyError
from modelyard.fleet.gate import llm_d_header
from modelyard.fleet.tokens import Tokenizing
from modelyard.http.exchange import Headers
from modelyard.http.http2 import Stream
from modelyard.http.limits import KIB, MIB
from modelyard.picker import messages
from modelyard.picker.bodies import error_body, read_body, scheduled_api
from modelyard.picker.calls import ServerCall
from modelyard.picker.metrics import Metrics, Record
from modelyard.picker.pool import EndpointPool, within
from modelyard.scheduling.decisions import Decision
from modelyard.scheduling.flow import RejectedError
from modelyard.scheduling.requests import Request, read_request

PATH = f"/{messages.SERVICE}/Process".encode()
MOST_BODY_BYTES = 64 * MIB
# Engines put a reply's usage near its end.
_TAIL_BYTES = KIB
_NO_ENDPOINTS = [(b"x-llm-d-request-dropped-reason", b"rejected-no-endpoints")]


class Processor(ServerCall):
    # For the gate. Envoy is the only peer, so callers that don't say who they are share one turn.
    peer = b""

    def __init__(self, stream: Stream, pool: EndpointPool, metrics: Metrics, heeds_subsets: bool) -> None:
        super().__init__(stream, MOST_BODY_BYTES + MIB)
        self.size = 0
        self.model = ""
        self._pool, self._metrics, self._heeds_subsets = pool, metrics, heeds_subsets
        self._headers: Headers = []
        self._subset: frozenset[bytes] | None = None
        # None once the request is whole.
        self._parts: list[bytes] | None = []
        self._body = b""
        self._has_body = self._echoes = True
        self._has_trailers = False
        self._request: Request | None = None
        self._record: Record | None = None
        self._tokenizing: Tokenizing | None = None
        self._decision: Decision | None = None
        self._api = b""
        # Set while a stream has yet to give its first token.
        self._first_token_mark: bytes | None = None

    def header(self, name: bytes) -> bytes | None:
        return next((value for key, value in self._headers if key == name), None)

    def on_message(self, message: bytes) -> None:
        said = messages.Request.FromString(message)
        if said.HasField("response_body"):
            self._on_reply_data(said.response_body.body, said.response_body.end_of_stream)
        elif said.HasField("response_headers"):
            self._on_reply(said)
        elif said.HasField("response_trailers"):
            self.send(messages.unchanged("response_trailers"))
            self._finish()
        elif self._parts is None:
            self.end(400, "a part of the request came after its end")
        elif said.HasField("request_headers"):
            self._on_request(said)
        elif not self._headers:
            self._refuse(500, "wrong_proxy_mode", "the proxy must send the picker each request's headers")
        elif said.HasField("request_body"):
            self._parts.append(data := said.request_body.body)
            self.size += len(data)
            if self.size > MOST_BODY_BYTES:
                self._refuse(413, "body_too_large", f"the body is larger than {MOST_BODY_BYTES} bytes")
            elif said.request_body.end_of_stream:
                self._on_whole_request()
        elif said.HasField("request_trailers"):
            self._has_trailers = True
            self._on_whole_request()

    def on_over(self) -> None:
        self._finish()

    def admitted(self, now: float) -> None:
        assert self._request
        pool, began = self._pool, monotonic()
        decision = pool.scheduler.schedule(self._request, within(self._subset, pool.endpoints.values()), now)
        self._metrics.scheduled(decision, monotonic() - began)
        if decision is None:
            self._refuse_for_no_endpoint()
            return
        self._decision = decision
        destination = b",".join(each.handle.address for each in (decision.decode, *decision.fallbacks))
        prefiller = [(PREFILLER_HEADER, decision.prefill.handle.address)] if decision.prefill else []
        if not decision.fallbacks:
            # A stream may last for minutes.
            self._request.prompt, self._request.tokens = b"", None
        self._route(destination, prefiller)

    def refused(self, error: RejectedError) -> None:
        self._refuse(429, "model_saturated", str(error), error.headers)

    def _on_request(self, said: Any) -> None:
        self._headers = messages.headers_of(said.request_headers)
        self._subset = messages.subset_of(said.metadata) if self._heeds_subsets else None
        # An Envoy that is too old to tell its modes is taken to have the protocol's.
        if said.HasField("modes"):
            self._echoes = said.modes.response_body == messages.FULL_DUPLEX_STREAMED
            if said.modes.request_body != messages.FULL_DUPLEX_STREAMED:
                self._refuse(500, "wrong_proxy_mode", "request_body_mode must be FULL_DUPLEX_STREAMED")
                return
        if said.request_headers.end_of_stream:
            self._has_body = False
            self._on_whole_request()

    def _on_whole_request(self) -> None:
        data, self._parts, self.stream.awaits_peer = b"".join(self._parts or ()), None, False
        pool, api = self._pool, scheduled_api(self.header(b":path") or b"")
        try:
            body = read_body(data, self.header(b"content-encoding"))
            body.drop_transfer_params()
            named = body.model()
        except BodyError as error:
            self._refuse(error.status, "invalid_body", str(error))
            return
        self.model = named
        if body.fields is not None:
            wanted = llm_d_header(self, b"model-name-rewrite").decode(errors="replace")
            self.model = wanted or (named and pool.rewrites.target_for(named))
            if self.model != named:
                body.set_model(self.model)
        self._body = body.data
        if api and body.fields is not None:
            self._api = api
            self._begin(
                read_request(self.model, body.fields, self._headers, pool.is_adapter(self.model)), named
            )
        elif choices := within(self._subset, pool.decoders()):
            self._route(random.choice(choices).handle.address, [])
        else:
            self._refuse_for_no_endpoint()

    def _begin(self, request: Request, named: str) -> None:
        pool, now = self._pool, monotonic()
        objective = llm_d_header(self, b"inference-objective").decode(errors="replace")
        self._request = request
        self._record = self._metrics.begin(named, self.model, pool.priorities.get(objective, 0), now)
        pool.monitor.request_began(now)
        wants_tokens = pool.scheduler.precise is not None and not (request.tokens or request.salt)
        if wants_tokens and self._api.endswith(b"/completions") and (decoders := pool.decoders()):
            idlest = min(decoders, key=lambda each: each.in_flight).handle.pool
            self._tokenizing = Tokenizing(idlest, pool.monitor.engine, self._api, self._body, self._on_tokens)
        else:
            pool.gate.enter(self, self, now)

    def _on_tokens(self, tokens: list[int] | None) -> None:
        assert self._request
        self._tokenizing, self._request.tokens = None, tokens
        self._pool.gate.enter(self, self, monotonic())

    def _route(self, destination: bytes, headers: Headers) -> None:
        body, self._body = self._body, b""
        rest: list[bytes] = []
        if self._has_body:
            rest += messages.request_body(body, ends=not self._has_trailers)
            headers = [*headers, (b"content-length", b"%d" % len(body))]
        if self._has_trailers:
            rest.append(messages.unchanged("request_trailers"))
        callers = {name for name, _ in self._headers if name in STEERING_HEADERS}
        self.stream.on_drained = self.stream.release
        self.send(messages.route_to(destination, headers, callers), *rest)

    def _on_reply(self, said: Any) -> None:
        now, request, decision = monotonic(), self._request, self._decision
        status = dict(messages.headers_of(said.response_headers)).get(b":status", b"")
        if self._record and status.isdigit():
            self._record.status = int(status)
        if request and decision:
            served = messages.served_by(said.metadata)
            if fallback := [each for each in decision.fallbacks if each.handle.address == served]:
                decision.finished(now)
                decision = self._decision = self._pool.scheduler.schedule(request, fallback, now) or decision
            request.prompt, request.tokens = b"", None
            if status == b"200" and request.stream:
                self._first_token_mark = FIRST_TOKEN_MARKS.get(self._api, b"")
                # A sidecar opens the stream only once the prompt is computed.
                decision.prefilled(now)
        self.send(messages.response_headers(decision.response_headers if decision else []))
        if said.response_headers.end_of_stream:
            self._finish()

    def _on_reply_data(self, data: bytes, ends: bool) -> None:
        self.send(messages.response_body(data, ends) if self._echoes else messages.unchanged("response_body"))
        if record := self._record:
            record.tail = (record.tail + data)[-_TAIL_BYTES:]
            if self._first_token_mark is not None and data and self._first_token_mark in data:
                assert self._decision
                self._first_token_mark, record.first_token_at = None, monotonic()
                self._decision.first_token(record.first_token_at)
                self._pool.gate.review_soon()
        if ends:
            self._finish()

    def _refuse_for_no_endpoint(self) -> None:
        cause = (
            "passes the proxy's subset and the scheduler's filters" if self._pool.endpoints else "is ready"
        )
        self._refuse(503, "no_replica", f"no pod of the pool {self._pool.name} {cause}", _NO_ENDPOINTS)

    def _refuse(self, status: int, code: str, message: str, headers: Headers | None = None) -> None:
        if self._record:
            self._record.status = status
        else:
            self._metrics.refused_unread(status)
        self.send(messages.immediate(status, headers or [], error_body(status, code, message)))
        self.end()

    def _finish(self) -> None:
        record, self._record, now = self._record, None, monotonic()
        if record is None:
            return
        if self._tokenizing:
            self._tokenizing.cancel()
        if self._decision:
            self._decision.finished(now)
        self._pool.monitor.in_flight -= 1
        self._pool.gate.leave(self)
        self._metrics.end(record, now)
