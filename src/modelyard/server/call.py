"""One request on its way through the model."""

import logging
from collections.abc import Callable
from time import perf_counter
from typing import Protocol

import msgspec

from modelyard.server.codec import Codec, Reply
from modelyard.server.errors import RequestError, summary
from modelyard.server.metrics import Metrics
from modelyard.server.model import Model
from modelyard.server.tensors import InferRequest, Tensor, layout, row_count
from modelyard.telemetry.ids import log_fields

log = logging.getLogger(__name__)


class Caller(Protocol):
    on_close: Callable[[], object] | None

    @property
    def closed(self) -> bool: ...

    @property
    def headers(self) -> list[tuple[bytes, bytes]]: ...

    def respond(
        self, status: int, body: bytes, content_type: bytes = ..., headers: bytes = ..., /
    ) -> None: ...


def error_body(message: str) -> bytes:
    return msgspec.json.encode({"error": message})


class Call:
    """`read`, `succeed` and `fail` may run in the worker thread; `deliver` runs on the event loop."""

    __slots__ = (
        "_body",
        "_codec",
        "_reply",
        "_seconds",
        "_status",
        "arrived",
        "caller",
        "key",
        "request",
        "rows",
        "size",
    )

    request: InferRequest
    _reply: bytes | Reply

    def __init__(self, caller: Caller, codec: Codec, body: bytes) -> None:
        self.caller = caller
        self.size = len(body)
        self.rows = 0
        # Calls with equal keys can be merged. None until the body is read.
        self.key: object = None
        self._codec = codec
        self._body = body
        self._seconds: list[float] = []
        self.arrived = 0.0

    def read(self, model: Model) -> bool:
        """Decode and check the request. False means that it failed."""
        started = perf_counter()
        try:
            request = self._codec.decode(self._body)
            features = request.features = model.prepare(request.features)
        except Exception as error:
            self.fail(error)
            return False
        self.request, self._body = request, b""
        self.rows = row_count(features)
        self.key = (layout(features), request.outputs) if self.rows else object()
        self._seconds.append(perf_counter() - started)
        return True

    def succeed(self, outputs: list[Tensor], predict_seconds: float) -> None:
        started = perf_counter()
        try:
            self._status, self._reply = 200, self._codec.encode(self.request, outputs)
        except Exception as error:
            self.fail(error)
        self._seconds += predict_seconds, perf_counter() - started

    def explain(self, explanation: object) -> None:
        self._status, self._reply = 200, msgspec.json.encode(explanation)
        self._seconds.clear()

    def fail(self, error: BaseException) -> None:
        if isinstance(error, RequestError):
            self._status, self._reply = error.status, error_body(str(error))
        else:
            log.error(
                "the model failed", exc_info=error, extra=log_fields(getattr(self.caller, "headers", []))
            )
            self._status, self._reply = 500, error_body(f"the model failed: {summary(error)}")

    def deliver(self, metrics: Metrics) -> None:
        reply = self._reply
        if isinstance(reply, bytes):
            self.caller.respond(self._status, reply)
        else:
            self.caller.respond(self._status, reply.body, reply.content_type, reply.headers)
        if self._status == 200 and self._seconds:
            metrics.observe(*self._seconds)
