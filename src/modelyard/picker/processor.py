"""One HTTP request, as Envoy tells of it: read it whole, have it placed, then pass its reply back."""

import random
from typing import Any

from modelyard.fleet.apis import STEERING_HEADERS
from modelyard.fleet.bodies import BodyError
from modelyard.fleet.gate import llm_d_header
from modelyard.http.exchange import Headers
from modelyard.http.http2 import Stream
from modelyard.http.limits import MIB
from modelyard.picker import messages
from modelyard.picker.bodies import Renaming, error_body, read_body, scheduled_api
from modelyard.picker.calls import ServerCall
from modelyard.picker.metrics import Metrics
from modelyard.picker.placement import Placement
from modelyard.picker.pool import EndpointPool, within
from modelyard.scheduling.requests import read_request

PATH = f"/{messages.SERVICE}/Process".encode()
MOST_BODY_BYTES = 64 * MIB
_NO_ENDPOINTS = [(b"x-llm-d-request-dropped-reason", b"rejected-no-endpoints")]


class Processor(ServerCall):
    def __init__(self, stream: Stream, pool: EndpointPool, metrics: Metrics, heeds_subsets: bool) -> None:
        super().__init__(stream, MOST_BODY_BYTES + MIB)
        stream.link.h2.take_shortcuts()
        self._pool, self._metrics, self._heeds_subsets = pool, metrics, heeds_subsets
        self._headers: Headers = []
        self._subset: frozenset[bytes] | None = None
        # None once the request is whole.
        self._parts: list[bytes] | None = []
        self._size = 0
        # From then until it is routed. None if the proxy told of no body.
        self._body: bytes | None = None
        self._has_trailers = self._routed = False
        self._reply_mode = messages.FULL_DUPLEX_STREAMED
        self._placement: Placement | None = None
        self._renaming: Renaming | None = None

    def header(self, name: bytes) -> bytes | None:
        return next((value for key, value in self._headers if key == name), None)

    def on_message(self, message: bytes) -> None:
        said = messages.Request.FromString(message)
        if said.HasField("response_body"):
            part = said.response_body
            self._on_reply_data(part.body, part.end_of_stream)
        elif said.HasField("response_headers"):
            self._on_reply(said)
        elif said.HasField("response_trailers"):
            if self._renaming and (rest := self._renaming.rename(b"", ends=True)):
                self.send(messages.response_body(rest, ends=False))
            self.send(messages.unchanged("response_trailers"))
            self._finish(whole=True)
        elif self._parts is None:
            self.end(400, "a part of the request came after its end")
        elif said.HasField("request_headers"):
            self._on_request(said)
        elif not self._headers:
            self.refuse(500, "wrong_proxy_mode", "request_header_mode must be SEND", [])
        elif said.HasField("request_body"):
            self._parts.append(data := said.request_body.body)
            self._size += len(data)
            if self._size > MOST_BODY_BYTES:
                self._refuse_for_size()
            elif said.request_body.end_of_stream:
                self._on_whole_request(self._parts)
        elif said.HasField("request_trailers"):
            self._has_trailers = True
            self._on_whole_request(self._parts)

    def on_over(self) -> None:
        self._finish(whole=False)

    def route(self, destination: bytes, headers: Headers) -> None:
        body, self._body, self._routed = self._body, None, True
        rest: list[bytes] = []
        if body is not None:
            rest += messages.request_body(body, ends=not self._has_trailers)
            headers = [*headers, (b"content-length", b"%d" % len(body))]
        if self._has_trailers:
            rest.append(messages.unchanged("request_trailers"))
        callers = {name for name, _ in self._headers if name in STEERING_HEADERS}
        self.stream.on_drained = self.stream.release
        self.send(messages.route_to(destination, headers, callers), *rest)

    def refuse(self, status: int, code: str, message: str, headers: Headers) -> None:
        if not self._placement:
            self._metrics.refused_unread(status)
        self.send(messages.immediate(status, headers, error_body(status, code, message)))
        self.end()

    def refuse_for_no_endpoint(self) -> None:
        pool = self._pool
        cause = "passes the proxy's subset and the scheduler's filters" if pool.endpoints else "is ready"
        self.refuse(503, "no_replica", f"no pod of the pool {pool.name} {cause}", _NO_ENDPOINTS)

    def _on_request(self, said: Any) -> None:
        self._headers = messages.headers_of(said.request_headers)
        self._subset = messages.subset_of(said.metadata) if self._heeds_subsets else None
        # An Envoy that is too old to tell its modes is taken to have the protocol's.
        request_mode = messages.FULL_DUPLEX_STREAMED
        if said.HasField("modes"):
            request_mode, self._reply_mode = said.modes.request_body, said.modes.response_body
        length = self.header(b"content-length") or b""
        if request_mode != messages.FULL_DUPLEX_STREAMED:
            self.refuse(500, "wrong_proxy_mode", "request_body_mode must be FULL_DUPLEX_STREAMED", [])
        elif self.header(b"upgrade"):
            self.refuse(501, "no_upgrade", "the picker reads a request whole, so it passes no WebSocket", [])
        elif length.isdigit() and float(length) > MOST_BODY_BYTES:
            self._refuse_for_size()
        elif said.request_headers.end_of_stream:
            self._on_whole_request([])

    def _on_whole_request(self, parts: list[bytes]) -> None:
        self._parts, self.stream.awaits_peer = None, False
        try:
            body = read_body(b"".join(parts), self.header(b"content-encoding"))
            body.drop_transfer_params()
            model = named = body.model()
        except BodyError as error:
            self.refuse(error.status, "invalid_body", str(error), [])
            return
        pool, api = self._pool, scheduled_api(self.header(b":path") or b"")
        if body.fields is not None:
            wanted = llm_d_header(self, b"model-name-rewrite").decode(errors="replace")
            model = wanted or (named and pool.rewrites.target_for(named))
        if model != named:
            body.set_model(model)
            if named and self._reply_mode == messages.FULL_DUPLEX_STREAMED:
                self._renaming = Renaming(model, named)
        self._body = body.data if parts else None
        if api and body.fields is not None:
            request = read_request(model, body.fields, self._headers, pool.is_adapter(model))
            self._placement = Placement(self, pool, self._metrics, request, self._subset)
            self._placement.begin(api, body.data, named)
        elif choices := within(self._subset, pool.decoders()):
            self.route(random.choice(choices).handle.address, [])
        else:
            self.refuse_for_no_endpoint()

    def _on_reply(self, said: Any) -> None:
        added: Headers = []
        if self._placement:
            status = messages.status_of(said.response_headers)
            added = self._placement.on_reply(status, messages.served_by(said.metadata))
        self.send(messages.response_headers(added, [b"content-length"] if self._renaming else []))
        # The proxy may answer by itself, as after a timeout, while the request still waits here.
        if said.response_headers.end_of_stream or not self._routed:
            self._finish(whole=True)

    def _on_reply_data(self, data: bytes, ends: bool) -> None:
        if self._reply_mode != messages.FULL_DUPLEX_STREAMED:
            self.send(messages.unchanged("response_body"))
        else:
            self.send(
                messages.response_body(self._renaming.rename(data, ends) if self._renaming else data, ends)
            )
        if self._placement:
            self._placement.on_reply_data(data)
        if ends:
            self._finish(whole=True)

    def _refuse_for_size(self) -> None:
        self.refuse(413, "body_too_large", f"the body is larger than {MOST_BODY_BYTES} bytes", [])

    def _finish(self, whole: bool) -> None:
        placement, self._placement = self._placement, None
        if placement:
            placement.finish(whole)
