"""A stand-in for an exchange, which tells how it ended."""

from collections.abc import Callable

from modelyard.http.exchange import Exchange, Headers
from modelyard.http.stand_in import StandIn

# As nginx counts a caller that left before its reply was over.
CALLER_LEFT = 499
_BROKE_OFF = 502


class WatchedExchange(StandIn):
    """`on_end` hears the status once. It has `headers` in place of the caller's."""

    __slots__ = ("_on_end", "_status")

    def __init__(self, caller: Exchange, headers: Headers, on_end: Callable[[int], None]) -> None:
        super().__init__(caller, headers, caller.body)
        self._on_end = on_end

    @property
    def origin(self) -> Exchange:
        origin = self._caller.origin
        return self if origin is self._caller else origin

    def respond(
        self, status: int, body: bytes, content_type: bytes = b"application/json", headers: bytes = b""
    ) -> None:
        if self.finish(_BROKE_OFF if self.started else status):
            self._caller.respond(status, body, content_type, headers)

    def start(self, status: int, headers: bytes, data: bytes = b"", length: int | None = None) -> None:
        if not self.closed:
            self.started, self._status = True, status
            self._start_callers(status, headers, data, length)

    def write(self, data: bytes) -> None:
        self._caller.write(data)

    def end(self, data: bytes = b"") -> None:
        if not self.closed and self.finish(self._status):
            self._caller.end(data)

    def abort(self) -> None:
        if self.finish(_BROKE_OFF):
            self._caller.abort()

    def abandon(self) -> None:
        on_close = self.on_close
        if on_close is not None:
            # First, so that what was begun for this request ends before it does.
            self.on_close, self.closed = None, True
            on_close()
            self._report(CALLER_LEFT)
        else:
            self.finish(CALLER_LEFT)

    def finish(self, status: int) -> bool:
        """False if it was over already."""
        if self.closed:
            return False
        self._report(status)
        return True

    def _report(self, status: int) -> None:
        self._close()
        self._caller.on_close = None
        self._on_end(status)
