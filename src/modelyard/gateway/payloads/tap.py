"""A request whose payloads are logged. The reply goes to the caller first, and a copy is gathered after."""

import json
from datetime import UTC, datetime
from uuid import uuid4

from modelyard.gateway.headers import CREDENTIALS, from_lines
from modelyard.gateway.inner import MOST_SPREAD, VIA, spread_of, via_value
from modelyard.gateway.payloads.sinks import Sink
from modelyard.gateway.routes import Route
from modelyard.http.exchange import Exchange, Headers
from modelyard.http.stand_in import StandIn
from modelyard.resources.route import PayloadLogger

_TYPE = b"org.kubeflow.serving.inference."
# Without these, a sink could not read the body.
_ABOUT_THE_BODY = (b"content-type", b"content-encoding", b"inference-header-content-length")
# A sink may have a logger too. This ends such a chain, or a loop, at its third link.
_SPREAD = 16


class Logger:
    """One component's. It makes binary CloudEvents with KServe's attributes."""

    def __init__(self, route: Route, component: str, spec: PayloadLogger, sink: Sink) -> None:
        self.sink = sink
        self.logs_requests, self.logs_replies = spec.mode != "response", spec.mode != "request"
        self._namespace = route.namespace
        self._named = {name.lower().encode(): name for name in spec.headers}
        for secret in (*CREDENTIALS, b"proxy-authorization", b"cookie"):
            self._named.pop(secret, None)
        attributes = {
            "specversion": "1.0",
            "source": f"/{route.namespace}/{route.name}/{component}",
            "inferenceservicename": route.name,
            "namespace": route.namespace,
            "component": component,
            "endpoint": "default",
            **({"annotations": json.dumps(spec.annotations)} if spec.annotations else {}),
        }
        self._attributes = [(f"ce-{name}".encode(), value.encode()) for name, value in attributes.items()]

    def shared_headers(self, exchange: Exchange) -> Headers | None:
        """What a request's two events have in common; None if it is not to be logged."""
        spread = spread_of(exchange) * _SPREAD
        if spread > MOST_SPREAD:
            self.sink.lose("dropped", "loggers send to each other in a loop")
            return None
        metadata: dict[str, list[str]] = {}
        for name, value in exchange.headers:
            if name in self._named:
                metadata.setdefault(self._named[name], []).append(value.rstrip().decode(errors="replace"))
        return [
            *self._attributes,
            (b"ce-id", exchange.header(b"ce-id") or str(uuid4()).encode()),
            (b"ce-metadata", json.dumps(metadata).encode()),
            (VIA, via_value(self._namespace, spread)),
        ]


class LoggedExchange(StandIn):
    __slots__ = ("_copy", "_lines", "_logger", "_shared")

    def __init__(self, caller: Exchange, logger: Logger) -> None:
        super().__init__(caller, caller.headers, caller.body)
        self._logger, self._shared = logger, logger.shared_headers(caller)
        self._copy: bytearray | None = None
        if logger.logs_requests:
            self._log(b"request", caller.headers, caller.body)

    def respond(
        self, status: int, body: bytes, content_type: bytes = b"application/json", headers: bytes = b""
    ) -> None:
        if self.closed:
            return
        self._close()
        self._caller.respond(status, body, content_type, headers)
        if status == 200 and self._logger.logs_replies:
            typed = [(b"content-type", content_type)] if content_type else []
            self._log(b"response", typed + from_lines(headers), body)

    def start(self, status: int, headers: bytes, data: bytes = b"", length: int | None = None) -> None:
        if self.closed:
            return
        self.started, self._lines = True, headers
        if status == 200 and self._logger.logs_replies:
            self._copy = bytearray()
        self._start_callers(status, headers, data, length)
        self._keep(data)

    def write(self, data: bytes) -> None:
        self._caller.write(data)
        self._keep(data)

    def end(self, data: bytes = b"") -> None:
        self._keep(data)
        copy = self._copy
        self._close()
        self._caller.end(data)
        if copy is not None:
            self._log(b"response", from_lines(self._lines), bytes(copy))

    def abort(self) -> None:
        self._close()
        self._caller.abort()

    def _close(self) -> None:
        self._forget()
        Exchange._close(self)

    def _keep(self, data: bytes) -> None:
        if self._copy is None:
            return
        if self._logger.sink.reserve(len(data)):
            self._copy += data
        else:
            self._forget()
            self._logger.sink.lose("dropped", "a reply does not fit in its queue")

    def _forget(self) -> None:
        if self._copy is not None:
            self._logger.sink.release(len(self._copy))
            self._copy = None

    def _log(self, kind: bytes, fields: Headers, body: bytes) -> None:
        if self._shared is not None:
            now = datetime.now(UTC).isoformat().replace("+00:00", "Z").encode()
            own = [(b"ce-type", _TYPE + kind), (b"ce-time", now), (b"ce-recordedtime", now)]
            about = [field for field in fields if field[0] in _ABOUT_THE_BODY]
            self._logger.sink.add([*self._shared, *own, *about], body)
