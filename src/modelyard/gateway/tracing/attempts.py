"""A span for each attempt at a replica, be it a prediction, a prefill or a decode."""

import re
from typing import TYPE_CHECKING

from modelyard.gateway.choice import Tried
from modelyard.gateway.forwarding import Forward
from modelyard.gateway.llm.forward import LlmForward
from modelyard.gateway.llm.prefills import Prefill
from modelyard.gateway.replicas import Group, Replica
from modelyard.gateway.routes import Backend
from modelyard.telemetry.ids import is_sampled

if TYPE_CHECKING:
    from modelyard.telemetry.spans import Span, Spans

_TRACEPARENT = re.compile(rb"(?<=\ntraceparent: )[^\r]*")
_FAILED = 502


class Attempts:
    """One request's. They are children of the span that its header lines name, if that is sampled."""

    __slots__ = ("_parent", "_spans", "span")

    def __init__(self, spans: "Spans", lines: bytes) -> None:
        found = _TRACEPARENT.search(lines)
        self._spans, self._parent = spans, found[0] if found and is_sampled(found[0]) else b""
        self.span: Span | None = None

    def begin(self, backend: Backend, head: bytes, role: str = "") -> bytes:
        """Returns the head, or its lines, with the attempt as the replica's parent."""
        if not self._parent:
            return head
        name = f"{role or backend.component} {backend.service}"
        self.span = self._spans.start(name, "client", self._parent, {"modelyard.service": backend.service})
        return _TRACEPARENT.sub(self.span.traceparent, head, count=1)

    def went_to(self, replica: Replica | None, tried: Tried = ()) -> None:
        if self.span and replica:
            host, port = replica.pool.address
            pod = replica.name.rpartition("/")[2]
            self.span.set({"k8s.pod.name": pod, "server.address": host, "server.port": port})
            if tried:
                self.span.set({"http.request.resend_count": len(tried)})

    def end(self, status: int) -> None:
        span, self.span = self.span, None
        if span:
            span.end(status)


class _Attempting(Forward):
    __slots__ = ()
    attempts: Attempts

    def _retry(self, tried: Tried, now: float) -> None:
        self.attempts.end(_FAILED)
        super()._retry(tried, now)

    def _finish(self, status: int, answered: bool = False) -> None:
        self.attempts.end(status)
        super()._finish(status, answered)


class TracedForward(_Attempting):
    __slots__ = ("attempts",)

    def proceed(self, group: Group, tried: Tried, now: float) -> None:
        self.head = self.attempts.begin(self._backend, self.head)
        super().proceed(group, tried, now)
        self.attempts.went_to(self._replica, tried)


class TracedLlmForward(_Attempting, LlmForward):
    __slots__ = ("attempts",)

    def _send_to_prefill(self, prefill: Prefill, lines: bytes, body: bytes) -> None:
        lines = self.attempts.begin(self._backend, lines, "prefill")
        self.attempts.went_to(prefill.replica)
        super()._send_to_prefill(prefill, lines, body)

    def _on_prefill(self, status: int, reply: bytes) -> None:
        self.attempts.end(status or _FAILED)
        super()._on_prefill(status, reply)

    def _send(self) -> None:
        if self._replica:
            self.head = self.attempts.begin(self._backend, self.head, "decode" if self._pool.prefill else "")
            self.attempts.went_to(self._replica, self._tried)
        super()._send()

    def _on_first_bytes(self) -> None:
        before = self._latency
        super()._on_first_bytes()
        if self.attempts.span and self._request.stream and before < 0 <= self._latency:
            self.attempts.span.note("first token")
