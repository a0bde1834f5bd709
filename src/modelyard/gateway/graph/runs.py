"""One request's run through a graph: what it has open, and its one answer."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Protocol

import msgspec

from modelyard.gateway import headers
from modelyard.gateway.counters import CALLER_LEFT
from modelyard.gateway.egress.sending import Egress
from modelyard.gateway.forwarding import Traffic
from modelyard.gateway.routes import Backend
from modelyard.gateway.table import Destination, View
from modelyard.http.exchange import Exchange, Headers
from modelyard.http.limits import Budget

Then = Callable[[int, bytes], None]
# Takes an exchange, its destination, the path there, its header lines and its id.
Dispatch = Callable[[Exchange, Destination, bytes, bytes, bytes], None]

_JSON = b"content-type: application/json\r\n"
# Of the last step's headers, those that a caller needs to read its body, or to try again.
_KEPT = re.compile(
    rb"\n((?:content-type|content-encoding|inference-header-content-length|retry-after"
    rb"|www-authenticate|x-ext-auth-reason|x-should-retry|x-ratelimit-[a-z-]+):[^\r]*)"
)
# Together they fit the 4 KiB that proxies commonly allow for a reply's headers.
_LONGEST_TRACE = 3000
_LONGEST_PATH = 700


@dataclass(frozen=True, slots=True)
class Means:
    """What all runs share."""

    services: View
    dispatch: Dispatch
    # Takes a step to a closed route, if the graph's caller may call that.
    admit: Callable[[Exchange, Destination], None]
    egress: Egress
    traffic: Traffic
    # The most that is held of one step's reply, and what is left for those of all runs together.
    reply_bytes: int
    budget: Budget


class Cancellable(Protocol):
    def cancel(self) -> None: ...


class Scope:
    """Calls, and further scopes, that are cancelled together."""

    __slots__ = ("open", "over", "run")

    def __init__(self, run: "Run") -> None:
        self.run = run
        self.open: set[Cancellable] = set()
        self.over = False

    def cancel(self) -> None:
        self.over = True
        while self.open:
            self.open.pop().cancel()


class Run:
    # The labels of the steps that were begun, in order. Set only along with `trace`.
    taken: dict[str, None]

    __slots__ = (
        "_backend",
        "_began",
        "_scope",
        "exchange",
        "headers",
        "held",
        "lines",
        "means",
        "path",
        "request_id",
        "status",
        "step_seconds",
        "taken",
        "trace",
    )

    def __init__(
        self,
        means: Means,
        exchange: Exchange,
        backend: Backend,
        request_id: bytes,
        path: bytes,
        sent: Headers,
    ) -> None:
        """`sent` are the headers for every step."""
        self.means, self.exchange, self._backend = means, exchange, backend
        self.request_id, self.path = request_id, path
        self.headers, self.lines = sent, headers.as_lines(sent)
        self.step_seconds: int | None = None
        # Each call that was answered, if the caller asked for that.
        self.trace: list[dict[str, object]] | None = None
        # Bytes of the shared budget.
        self.held = 0
        # Of the reply that is streaming.
        self.status = 0

    def begin(self) -> Scope:
        backend = self._backend
        self._began = now = monotonic()
        backend.counters.in_flight += 1
        self.exchange.on_close = self._on_caller_left
        if backend.timeout_seconds:
            self.means.traffic.set_deadline(self, now + backend.timeout_seconds)
        self._scope = scope = Scope(self)
        return scope

    def answer(self, status: int, body: bytes, lines: bytes = _JSON) -> None:
        self.finish(status)
        self.exchange.respond(status, body, b"", self._for_caller(lines))

    def stream(self, status: int, lines: bytes, data: bytes, length: int | None) -> None:
        self.status = status
        self.exchange.start(status, self._for_caller(lines), data, length)

    def fail(self, status: int, cause: str) -> None:
        """A reply that has begun is cut off instead."""
        self.answer(status, error_body(cause))

    def time_out(self) -> None:
        self.fail(504, f"the graph did not answer within {self._backend.timeout_seconds} s")

    def finish(self, status: int) -> None:
        self._scope.cancel()
        # The scope leads back here, and a cycle would keep the bodies until a collection.
        del self._scope
        self.means.traffic.deadlines.pop(self, None)
        self.means.budget.left += self.held
        counters = self._backend.counters
        counters.in_flight -= 1
        counters.record(status, monotonic() - self._began)

    def _on_caller_left(self) -> None:
        self.finish(CALLER_LEFT)

    def _for_caller(self, lines: bytes) -> bytes:
        lines = b"\r\n".join([*_KEPT.findall(b"\n" + lines), b"x-request-id: %b\r\n" % self.request_id])
        if self.trace is None:
            return lines
        calls, steps = _latest(self.trace, _LONGEST_TRACE), _latest(list(self.taken), _LONGEST_PATH)
        return b"%bx-modelyard-trace: %b\r\nx-modelyard-path: %b\r\n" % (lines, calls, steps)


def _latest(items: Sequence[object], most_bytes: int) -> bytes:
    while len(text := json.dumps(items, separators=(",", ":"))) > most_bytes:
        items = items[1:]
    return text.encode()


def error_body(cause: str) -> bytes:
    return msgspec.json.encode({"error": "Failed to process request", "cause": cause})
