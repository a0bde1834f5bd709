"""A caller's HTTP/2 connection, under the same limits and the same draining as the server's others."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING

from h2 import events
from h2.errors import ErrorCodes

from modelyard.http.http2 import Link, Stream
from modelyard.http.limits import KIB
from modelyard.http.sockets import ports_of, scheme_of

if TYPE_CHECKING:
    from modelyard.http.connection import Shared

# GOAWAY without an error, accepting every stream that is on its way. After h2's own, no reply could be sent.
_GO_AWAY = b"\0\0\x08\x07\0\0\0\0\0" + b"\x7f\xff\xff\xff\0\0\0\0"
# How long a caller has to notice it.
_NOTICE_SECONDS = 0.1
# What a stream costs beyond its text, so that the budget also bounds their number.
_STREAM_OVERHEAD = 8 * KIB


class ServerLink(Link):
    def __init__(self, shared: "Shared", accept: Callable[[Stream], None], peer: bytes) -> None:
        super().__init__(shared.budget, is_client=False)
        self.peer = peer
        self._shared = shared
        self._accept = accept
        self._told_to_leave: float | None = None
        self._last_heard = monotonic()
        self._pinged: float | None = None

    @property
    def ports(self) -> tuple[int, int]:
        return ports_of(self.transport)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.scheme = scheme_of(transport)
        self._shared.connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._shared.connections.discard(self)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._last_heard, self._pinged = monotonic(), None
        super().data_received(data)

    def pause_writing(self) -> None:
        # Otherwise a caller that reads nothing could pile up the answers to its pings.
        super().pause_writing()
        self.transport.pause_reading()

    def resume_writing(self) -> None:
        self.transport.resume_reading()
        super().resume_writing()

    def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.RequestReceived):
            super().on_event(event)
        elif (known := self.h2.streams.get(event.stream_id)) and not known.closed:
            size = _STREAM_OVERHEAD + sum(len(name) + len(value) for name, value in event.headers)
            if size > self.budget.left:
                self.reset(event.stream_id, ErrorCodes.ENHANCE_YOUR_CALM)
                return
            stream = self.streams[event.stream_id] = Stream(self, event.stream_id, event.headers)
            self.budget.left -= size
            stream.head_bytes = size
            self._accept(stream)

    def drop(self) -> None:
        self.transport.abort()

    def close_if_idle(self, now: float) -> None:
        told = self._send_away(now)
        if not self.streams and now - told > _NOTICE_SECONDS:
            self.close()

    def check_deadlines(self, now: float) -> None:
        limits = self._shared.limits
        for stream in list(self.streams.values()):
            allowed = limits.body_seconds + stream.held / limits.body_bytes_per_second
            slow = stream.awaits_peer and now - stream.began > allowed
            if slow or (stream.unsent and now - stream.last_sent > limits.stall_seconds):
                self.reset(stream.id, ErrorCodes.CANCEL)
                stream.fail("the caller is too slow")
        if self.streams:
            self._probe(now)
        idle = 0 if self.streams else now - self.idle_since
        if idle > limits.idle_seconds + limits.stall_seconds:
            self.drop()
        elif idle > limits.idle_seconds:
            self.close_if_idle(now)
        elif not self._shared.reusable:
            self._send_away(now)

    def _probe(self, now: float) -> None:
        """A node that vanishes sends no reset, and its calls would stay open for ever."""
        limits = self._shared.limits
        if self._pinged is None and now - self._last_heard > limits.stall_seconds:
            self._pinged = now
            self.h2.ping(bytes(8))
            self.write_soon()
        elif self._pinged is not None and now - self._pinged > limits.idle_seconds:
            self.drop()

    def _send_away(self, now: float) -> float:
        if self._told_to_leave is None:
            self._told_to_leave = now
            self.write()
            if not self.transport.is_closing():
                self.transport.write(_GO_AWAY)
        return self._told_to_leave
