"""The `Check` call of gRPC's health service, which kubelets and proxies make."""

from collections.abc import Callable

from modelyard.http.http2 import Stream
from modelyard.http.limits import KIB
from modelyard.http.protobuf import build_messages
from modelyard.picker.calls import ServerCall
from modelyard.picker.messages import SERVICE

PATH = b"/grpc.health.v1.Health/Check"
_MESSAGES = build_messages({"Question": "string service", "Answer": "int32 status"})
_SERVING, _NOT_SERVING = 1, 2


class HealthCheck(ServerCall):
    def __init__(self, stream: Stream, is_ready: Callable[[], bool]) -> None:
        super().__init__(stream, KIB)
        self._is_ready = is_ready

    def on_message(self, message: bytes) -> None:
        service = _MESSAGES["Question"].FromString(message).service
        if service not in ("liveness", "readiness", SERVICE, ""):
            self.end(404, f"there is no service {service!r}; ask for liveness or readiness")
            return
        serving = service == "liveness" or self._is_ready()
        self.send(_MESSAGES["Answer"](status=_SERVING if serving else _NOT_SERVING).SerializeToString())
        self.end()

    def on_over(self) -> None:
        """A check holds nothing."""
