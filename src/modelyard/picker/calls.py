"""The server's end of a gRPC call, as whole messages."""

import logging
from abc import ABC, abstractmethod

from google.protobuf.message import DecodeError

from modelyard.http import grpc
from modelyard.http.exchange import Headers
from modelyard.http.http2 import Stream

log = logging.getLogger(__name__)


def refuse(stream: Stream, status: int, message: str) -> None:
    stream.start(grpc.REPLY_HEADERS)
    stream.end(grpc.error_trailers(status, message))


class ServerCall(ABC):
    def __init__(self, stream: Stream, most_message_bytes: int) -> None:
        self.stream = stream
        self.over = False
        self._most_bytes = most_message_bytes
        self._arrived = bytearray()
        stream.listener = self
        stream.start(grpc.REPLY_HEADERS)

    @abstractmethod
    def on_message(self, message: bytes) -> None: ...

    @abstractmethod
    def on_over(self) -> None:
        """Called once, however the call ends."""

    def send(self, *messages: bytes) -> None:
        self.stream.send(b"".join(map(grpc.framed, messages)))

    def end(self, status: int = 200, message: str = "") -> None:
        if not self.over:
            self.stream.end(grpc.OK_TRAILERS if status == 200 else grpc.error_trailers(status, message))
            self._conclude()

    def on_data(self, data: bytes) -> None:
        if self.over:
            return
        arrived = self._arrived
        arrived += data
        while len(arrived) >= grpc.PREFIX_BYTES and not self.over:
            length = grpc.framed_length(arrived)
            if arrived[0]:
                self.end(501, "messages must not be compressed")
            elif length > self._most_bytes:
                self.end(413, f"a message is larger than {self._most_bytes} bytes")
            elif len(arrived) < length:
                break
            else:
                message = bytes(arrived[grpc.PREFIX_BYTES : length])
                del arrived[:length]
                self._deliver(message)
        # While the peer reads no replies, it may send no more.
        if not self.stream.unsent:
            self.stream.grant()

    def on_headers(self, headers: Headers) -> None:
        self.end(400, "a request has no trailers")

    def on_end(self, trailers: Headers | None) -> None:
        self.end()

    def on_reset(self, reason: str) -> None:
        self._conclude()

    def _deliver(self, message: bytes) -> None:
        try:
            self.on_message(message)
        except DecodeError:
            self.end(400, "a message is damaged")
        except Exception:
            # The connection carries other requests too.
            log.exception("a call failed")
            self.end(500, "the call failed; the picker's log has the cause")

    def _conclude(self) -> None:
        if not self.over:
            self.over = True
            self.on_over()
