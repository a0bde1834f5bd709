"""A server's handlers, wrapped so that each request gets a span and a line in the access log.

With neither switched on there is no observer, and a server is given its handlers as they are.
"""

import logging
import re
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING
from urllib.parse import quote_from_bytes

from modelyard.errors import MissingExtraError
from modelyard.http.exchange import Exchange, Headers
from modelyard.telemetry import ids
from modelyard.telemetry.options import Telemetry
from modelyard.telemetry.watching import WatchedExchange

if TYPE_CHECKING:
    from modelyard.http.http2 import Stream
    from modelyard.telemetry.spans import Span, Spans

log = logging.getLogger(__name__)
access_log = logging.getLogger("modelyard.requests")

Handler = Callable[[Exchange], None]
Acceptor = Callable[["Stream"], None]

_LONGEST_PATH = 256
_PLAIN_IN_A_PATH = "/%:@!$&'()*+,;="
# People give the key API a whole key, where it wants the key's id.
_KEY = re.compile(rb"(sk-oai-[a-z0-9]{16}_)[A-Za-z0-9]+")


class Record:
    """One request. Its query, its other headers and its body are left out, as they may hold secrets."""

    __slots__ = ("_began", "_fields", "_logged", "_span", "headers", "request_id", "service")

    def __init__(
        self, observer: "Observer", listener: str, method: bytes, path: bytes, peer: bytes, headers: Headers
    ) -> None:
        self._began, self._logged = monotonic(), observer.logs_access
        # NAMESPACE/NAME, once routing has found it.
        self.service = ""
        self.request_id = ids.kept_or_new(ids.value_of(headers, ids.REQUEST_ID))
        headers = ids.with_header(headers, ids.REQUEST_ID, self.request_id)
        self._fields = fields = {
            "request_id": self.request_id.decode(),
            "method": method.decode(),
            "path": quote_from_bytes(_KEY.sub(rb"\1...", path[:_LONGEST_PATH]), _PLAIN_IN_A_PATH),
            "client": peer.decode(),
            "listener": listener,
        }
        traceparent = ids.value_of(headers, ids.TRACEPARENT)
        fields["trace_id"] = ids.trace_id(traceparent)
        self._span: Span | None = None
        if observer.spans:
            attributes = {
                "http.request.method": fields["method"],
                "url.path": fields["path"],
                "client.address": fields["client"],
                "modelyard.request_id": fields["request_id"],
            }
            self._span = span = observer.spans.start(fields["method"], "server", traceparent, attributes)
            headers = ids.with_header(headers, ids.TRACEPARENT, span.traceparent)
            if (trace_id := ids.trace_id(span.traceparent)) != fields["trace_id"]:
                # It describes the caller's trace, which this is not.
                headers = ids.with_header(headers, ids.TRACESTATE, b"")
                fields["trace_id"] = trace_id
        # For the handler, which passes them on.
        self.headers = headers

    def end(self, status: int) -> None:
        fields = self._fields
        if span := self._span:
            if self.service:
                span.set({"modelyard.service": self.service})
            # A path that led nowhere is any text at all, and would make for endless names.
            if target := self.service or (fields["path"] if status < 400 or status == 500 else ""):
                span.rename(f"{fields['method']} {target}")
            span.end(status)
        if self._logged:
            milliseconds = round((monotonic() - self._began) * 1000, 3)
            said = fields | {"service": self.service, "status": status, "duration_ms": milliseconds}
            access_log.info(_line(said), extra=said)


def _line(said: dict[str, object]) -> str:
    named = (f"{name}={said[name]}" for name in ("service", "client", "request_id", "trace_id") if said[name])
    return f"{said['method']} {said['path']} {said['status']} {said['duration_ms']}ms {' '.join(named)}"


class ObservedExchange(WatchedExchange):
    """A caller's request. Whoever answers it, the reply has its id."""

    __slots__ = ("record",)

    def __init__(self, caller: Exchange, record: Record) -> None:
        super().__init__(caller, record.headers, record.end)
        self.record = record

    def respond(
        self, status: int, body: bytes, content_type: bytes = b"application/json", headers: bytes = b""
    ) -> None:
        super().respond(status, body, content_type, self._with_id(headers))

    def start(self, status: int, headers: bytes, data: bytes = b"", length: int | None = None) -> None:
        super().start(status, self._with_id(headers), data, length)

    def _with_id(self, lines: bytes) -> bytes:
        has_it = b"\nx-request-id:" in b"\n" + lines
        return lines if has_it else b"%bx-request-id: %b\r\n" % (lines, self.record.request_id)


class Observer:
    def __init__(self, spans: "Spans | None", *, logs_access: bool, posts_only: bool = False) -> None:
        """`posts_only` leaves out a replica's probes and scrapes."""
        self.spans = spans
        self.logs_access = logs_access
        self._posts_only = posts_only

    def handler(self, handle: Handler, listener: str = "") -> Handler:
        def observed(exchange: Exchange) -> None:
            if self._posts_only and exchange.method != b"POST":
                handle(exchange)
                return
            record = Record(self, listener, exchange.method, exchange.path, exchange.peer, exchange.headers)
            watched = ObservedExchange(exchange, record)
            try:
                handle(watched)
            except Exception:
                watched.finish(500)
                raise

        return observed

    def acceptor(self, accept: Acceptor, listener: str = "") -> Acceptor:
        def observed(stream: "Stream") -> None:
            from modelyard.telemetry.streams import WatchedStream

            peer: bytes = getattr(stream.link, "peer", b"")
            WatchedStream.watch(
                stream, Record(self, listener, b"POST", stream.header(b":path"), peer, stream.headers)
            )
            accept(stream)

        return observed


def make_observer(service: str, telemetry: Telemetry) -> Observer | None:
    """Raises MissingExtraError."""
    spans = _spans(service, telemetry)
    return Observer(spans, logs_access=telemetry.access_log) if spans or telemetry.access_log else None


def replica_observer(service: str, telemetry: Telemetry) -> Observer | None:
    """A model may bring an image or packages of its own, and serves on even if those cannot trace."""
    try:
        spans = _spans(service, telemetry)
    except Exception as error:
        log.warning("this replica makes no spans: %s", error)
        spans = None
    wanted = spans or telemetry.access_log
    return Observer(spans, logs_access=telemetry.access_log, posts_only=True) if wanted else None


def observed_engine(model: str, handle: Handler) -> Handler:
    """As the process's environment asks."""
    observer = replica_observer(model, Telemetry.of_environment())
    return observer.handler(handle) if observer else handle


def _spans(service: str, telemetry: Telemetry) -> "Spans | None":
    if not telemetry.endpoint:
        return None
    try:
        from modelyard.telemetry.spans import Spans
    except ModuleNotFoundError as error:
        raise MissingExtraError("tracing", "tracing") from error
    return Spans(service, telemetry.endpoint, telemetry.sample_ratio)
