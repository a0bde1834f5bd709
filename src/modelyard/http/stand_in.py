"""An exchange in the place of a caller's, so that whichever stage answers it, the reply is seen."""

from modelyard.http.exchange import Exchange, Headers, Wire


class StandIn(Exchange):
    """A subclass passes each part of the reply on to `_caller`."""

    __slots__ = ("_caller",)

    def __init__(self, caller: Exchange, headers: Headers, body: bytes) -> None:
        self.method, self.host, self.path, self.query = caller.method, caller.host, caller.path, caller.query
        self.headers, self.body, self.size = headers, body, caller.size
        self.started = self.closed = False
        self.on_close = self.on_pause = self.on_resume = None
        self._caller = caller
        caller.on_close = self.abandon

    @property
    def peer(self) -> bytes:
        return self._caller.peer

    @property
    def scheme(self) -> bytes:
        return self._caller.scheme

    @property
    def wire(self) -> Wire:
        return self._caller.wire

    def _start_callers(self, status: int, headers: bytes, data: bytes, length: int | None) -> None:
        self._caller.on_pause, self._caller.on_resume = self.on_pause, self.on_resume
        self._caller.start(status, headers, data, length)
