"""Cleartext HTTP/2, for gRPC. h2 keeps the protocol's state; this adds the socket and flow control.

A stream may bring one window of bytes. More come only after its listener calls `grant` or `release`.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Protocol, cast

from h2 import events
from h2.config import H2Configuration
from h2.errors import ErrorCodes
from h2.exceptions import ProtocolError, StreamClosedError
from h2.settings import SettingCodes

from modelyard.http.exchange import Headers
from modelyard.http.http2_state import State
from modelyard.http.limits import KIB, MIB, Budget

log = logging.getLogger(__name__)

_STREAM_WINDOW = 2 * MIB
_FRAME_BYTES = 256 * KIB
_SETTINGS: dict[SettingCodes | int, int] = {
    SettingCodes.INITIAL_WINDOW_SIZE: _STREAM_WINDOW,
    SettingCodes.MAX_FRAME_SIZE: _FRAME_BYTES,
}
# The budget bounds what a connection holds, so its own window only has to stay open.
_CONNECTION_WINDOW = 1024 * MIB


class Listener(Protocol):
    def on_headers(self, headers: Headers) -> None: ...
    def on_data(self, data: bytes) -> None: ...
    def on_end(self, trailers: Headers | None) -> None: ...
    def on_reset(self, reason: str) -> None: ...


class Stream:
    """Once it is `closed`, because both sides ended or one reset it, every method does nothing."""

    def __init__(self, link: "Link", stream_id: int, headers: Headers) -> None:
        self.link = link
        self.id = stream_id
        self.headers = headers
        self.listener: Listener | None = None
        # Called whenever all that was sent has left.
        self.on_drained: Callable[[], object] | None = None
        self.closed = self.peer_ended = False
        # While true, the peer must keep up the rate that a request's body needs.
        self.awaits_peer = True
        self.began = self.last_sent = monotonic()
        # What its head and its data count against the budget, and the window that is yet to be given back.
        self.head_bytes = self.held = self.ungranted = 0
        self.unsent: deque[memoryview] = deque()
        self._ending = self._ended = False
        self._trailers: Headers | None = None

    def header(self, name: bytes) -> bytes:
        return next((value for key, value in self.headers if key == name), b"")

    def start(self, headers: Headers) -> None:
        if not self.closed:
            self.link.h2.send_headers(self.id, headers)
            self.link.write_soon()

    def send(self, data: bytes) -> None:
        if not (self.closed or self._ended):
            if not self.unsent:
                self.last_sent = monotonic()
            self.unsent.append(memoryview(data))
            self.flush()

    def end(self, trailers: Headers | None = None) -> None:
        self._ending, self._trailers = True, trailers
        self.flush()

    def stop_sending(self) -> None:
        self._ended = True
        self.unsent.clear()

    def reset(self, code: ErrorCodes = ErrorCodes.CANCEL) -> None:
        if not self.closed:
            self.link.reset(self.id, code)
            self.close()

    def grant(self) -> None:
        """Let the peer send more, while what it sent still counts against the budget."""
        if self.ungranted >= _STREAM_WINDOW // 4 and not (self.closed or self.peer_ended):
            self.link.widen(self.ungranted, self.id)
            self.ungranted = 0

    def release(self) -> None:
        """All that has arrived is out of memory again."""
        self.link.budget.left += self.held
        self.held = 0
        self.grant()

    def flush(self) -> None:
        link, h2, unsent = self.link, self.link.h2, self.unsent
        while unsent and not self.closed:
            room = min(h2.local_flow_control_window(self.id), h2.max_outbound_frame_size, _FRAME_BYTES)
            if link.paused or room <= 0:
                return
            part = unsent.popleft()
            if len(part) > room:
                unsent.appendleft(part[room:])
            h2.send_part(self.id, part[:room])
            self.last_sent = monotonic()
            link.write() if unsent else link.write_soon()
        if self.closed or self._ended:
            return
        if self._ending:
            self._send_end()
        elif self.on_drained:
            self.on_drained()

    def on_peer_end(self, trailers: Headers | None) -> None:
        self.peer_ended, listener = True, self.listener
        if self.link.is_client:
            self.close() if self._ended else self.reset(ErrorCodes.NO_ERROR)
        if listener:
            listener.on_end(trailers)

    def fail(self, reason: str) -> None:
        listener = self.listener
        self.close()
        if listener:
            listener.on_reset(reason)

    def close(self) -> None:
        if not self.closed:
            self.closed, self.listener, self.on_drained = True, None, None
            self.unsent.clear()
            self.held += self.head_bytes
            self.release()
            self.link.forget(self)

    def _send_end(self) -> None:
        self._ended, h2 = True, self.link.h2
        h2.send_headers(self.id, self._trailers, end_stream=True) if self._trailers else h2.end_stream(
            self.id
        )
        self.link.write_soon()
        if not self.link.is_client:
            # A reply's end is the call's end, even if the request goes on.
            self.close() if self.peer_ended else self.reset(ErrorCodes.NO_ERROR)


class Link(asyncio.Protocol):
    """One connection, at either end."""

    def __init__(self, budget: Budget, *, is_client: bool) -> None:
        self.budget = budget
        self.is_client = is_client
        self.streams: dict[int, Stream] = {}
        # False once either end wants no further streams.
        self.reusable = True
        self.paused = self._write_due = False
        self.idle_since = monotonic()
        self.h2 = State(H2Configuration(is_client, validate_outbound_headers=False))
        self._loop = asyncio.get_running_loop()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.h2.initiate_connection()
        self.h2.update_settings(_SETTINGS)
        # A peer may use the larger frames in the very read that acknowledges them.
        self.h2.max_inbound_frame_size = _FRAME_BYTES
        self.widen(_CONNECTION_WINDOW)

    def data_received(self, data: bytes) -> None:
        try:
            happened = self.h2.receive_data(data)
            # h2 is already past all of these, and refuses to send on a stream that a later one resets.
            for event in sorted(happened, key=lambda event: not isinstance(event, events.StreamReset)):
                self.on_event(event)
        except ProtocolError as error:
            log.debug("an HTTP/2 connection failed: %r", error)
            self.close()
        self.write_soon()

    def on_event(self, event: events.Event) -> None:
        stream = self.streams.get(getattr(event, "stream_id", 0))
        if isinstance(event, events.DataReceived):
            self._on_data(stream, event)
        elif isinstance(event, events.ConnectionTerminated):
            self.reusable = False
            for each in list(self.streams.values()):
                if self.is_client and each.id > (event.last_stream_id or 0):
                    each.fail("it is shutting down")
        elif isinstance(event, events.WindowUpdated | events.RemoteSettingsChanged):
            for each in [stream] if stream else [each for each in self.streams.values() if each.unsent]:
                each.flush()
        elif stream is None or (stream.peer_ended and not isinstance(event, events.StreamReset)):
            return
        elif isinstance(event, events.ResponseReceived | events.TrailersReceived):
            if event.stream_ended:
                stream.on_peer_end(event.headers)
            elif stream.listener:
                stream.listener.on_headers(event.headers)
        elif isinstance(event, events.StreamEnded):
            stream.on_peer_end(None)
        elif isinstance(event, events.StreamReset):
            if self.is_client and event.error_code == ErrorCodes.NO_ERROR:
                # The reply may be whole, and among the events of this same read.
                stream.stop_sending()
                self._loop.call_soon(stream.fail, "it ended the call without a status")
            else:
                stream.fail(f"the stream was reset ({getattr(event.error_code, 'name', event.error_code)})")

    def connection_lost(self, exc: Exception | None) -> None:
        self.reusable = False
        for stream in list(self.streams.values()):
            stream.fail("the connection closed")

    def pause_writing(self) -> None:
        self.paused = True

    def resume_writing(self) -> None:
        self.paused = False
        for stream in [stream for stream in self.streams.values() if stream.unsent]:
            stream.flush()

    def widen(self, size: int, stream_id: int | None = None) -> None:
        # The stream's end may be among the events that are yet to be handled.
        with suppress(StreamClosedError, KeyError):
            self.h2.increment_flow_control_window(size, stream_id)
        self.write_soon()

    def reset(self, stream_id: int, code: ErrorCodes) -> None:
        with suppress(ProtocolError):
            self.h2.reset_stream(stream_id, code)
        self.write_soon()

    def forget(self, stream: Stream) -> None:
        del self.streams[stream.id]
        self.idle_since = monotonic()

    def write_soon(self) -> None:
        if not self._write_due:
            self._write_due = True
            self._loop.call_soon(self.write)

    def write(self) -> None:
        self._write_due = False
        if (data := self.h2.data_to_send()) and not self.transport.is_closing():
            self.transport.write(data)

    def close(self) -> None:
        self.write()
        self.transport.close()
        Link.connection_lost(self, None)

    def _on_data(self, stream: Stream | None, event: events.DataReceived) -> None:
        if self.h2.inbound_flow_control_window < _CONNECTION_WINDOW // 2:
            self.widen(_CONNECTION_WINDOW // 2)
        if stream is None:
            return
        if len(event.data) > self.budget.left:
            self.reset(stream.id, ErrorCodes.ENHANCE_YOUR_CALM)
            stream.fail("too many bytes are in flight")
            return
        self.budget.left -= len(event.data)
        stream.held += len(event.data)
        stream.ungranted += event.flow_controlled_length
        if stream.listener and event.data:
            stream.listener.on_data(event.data)
