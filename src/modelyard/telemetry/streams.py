"""How a gRPC call ended, as its HTTP status."""

from collections.abc import Callable

from modelyard.http import grpc
from modelyard.http.exchange import Headers
from modelyard.http.http2 import Stream
from modelyard.telemetry.ids import value_of
from modelyard.telemetry.observer import Record
from modelyard.telemetry.watching import CALLER_LEFT


class WatchedStream(Stream):
    record: Record
    _on_end: Callable[[int], None] | None

    @classmethod
    def watch(cls, stream: Stream, record: Record) -> None:
        """Its connection holds the stream and calls it directly, so no stand-in would hear of a reset."""
        stream.__class__ = cls
        assert isinstance(stream, cls)
        stream.record, stream._on_end, stream.headers = record, record.end, record.headers

    def end(self, trailers: Headers | None = None) -> None:
        self._report(grpc.http_status(value_of(trailers or [], b"grpc-status")))
        super().end(trailers)

    def close(self) -> None:
        self._report(CALLER_LEFT)
        super().close()

    def _report(self, status: int) -> None:
        on_end, self._on_end = self._on_end, None
        if on_end:
            on_end(status)
