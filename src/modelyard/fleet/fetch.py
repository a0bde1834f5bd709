"""A small request to an engine, whose reply is wanted whole and soon."""

import asyncio
from collections.abc import Callable

from modelyard.http.client import Call, Failure, Pool
from modelyard.http.exchange import Headers
from modelyard.http.limits import MIB

_MOST_BYTES = 16 * MIB


class Fetch(Call):
    """A GET, or a POST of JSON. `done` hears the status and body, or status 0 when no whole reply came."""

    __slots__ = ("_done", "_parts", "_size", "_status", "_timer", "fault")

    def __init__(
        self,
        pool: Pool,
        target: bytes,
        body: bytes,
        seconds: float,
        done: Callable[[int, bytes], None],
        lines: bytes = b"",
    ) -> None:
        """`lines` replace the usual headers."""
        host, port = pool.address
        headers = b"host: %b:%d\r\n" % ((f"[{host}]" if ":" in host else host).encode(), port)
        if body:
            headers += b"content-type: application/json\r\n"
        super().__init__(b"POST" if body else b"GET", target, lines or headers, body)
        self._done = done
        self._parts: list[bytes] = []
        self._size = self._status = 0
        # Why no whole reply came.
        self.fault = ""
        self._timer = asyncio.get_running_loop().call_later(seconds, self._give_up, "it took too long")
        pool.send(self)

    def cancel(self) -> None:
        self._timer.cancel()
        super().cancel()

    def on_reply(self, status: int, fields: Headers, length: int | None, data: bytes, done: bool) -> None:
        self._status = status
        self.on_data(data, done)

    def on_data(self, data: bytes, done: bool) -> None:
        self._parts.append(data)
        self._size += len(data)
        if self._size > _MOST_BYTES:
            self._give_up("the reply is too large")
        elif done:
            self._timer.cancel()
            self._done(self._status, b"".join(self._parts))

    def on_failure(self, failure: Failure) -> None:
        self._give_up(failure.reason)

    def _give_up(self, fault: str) -> None:
        self.fault = fault
        self.cancel()
        self._done(0, b"")
