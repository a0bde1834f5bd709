"""As `routers`, for gRPC. It needs the HTTP/2 library, and so is loaded with the first such call."""

from modelyard.gateway.grpc.router import GrpcRouter
from modelyard.gateway.table import Destination
from modelyard.http.http2 import Stream
from modelyard.telemetry.streams import WatchedStream


class ObservedGrpcRouter(GrpcRouter):
    def _relay(self, stream: Stream, destination: Destination, early: bytes | bytearray = b"") -> None:
        assert isinstance(stream, WatchedStream)
        stream.record.service = destination.backend.service
        super()._relay(stream, destination, early)
