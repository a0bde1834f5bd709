"""The gateway's side of API keys. It faces strangers, so it writes none: the controller does."""

from urllib.parse import unquote

import msgspec

from modelyard.access.callers import Caller
from modelyard.access.keys.calls import HELD_PATH, MOST_BODY_BYTES, KeyCall
from modelyard.access.keys.ring import KeyRing
from modelyard.fleet.fetch import Fetch
from modelyard.gateway.headers import for_caller, for_replica
from modelyard.http.client import Pool
from modelyard.http.exchange import Exchange

_PATIENCE_SECONDS = 30.0
_MOST_AT_ONCE = 128
_NO_STORE = b"cache-control: no-store\r\n"


class KeyApi:
    """Passes callers on to the controller, without their credentials."""

    def __init__(self) -> None:
        self.controller: Pool | None = None
        self.token = b""
        self._in_flight = 0

    def pass_on(self, exchange: Exchange, caller: Caller, tenant: str) -> None:
        if len(exchange.body) > MOST_BODY_BYTES:
            _refuse(exchange, 413, f"the body is larger than the limit of {MOST_BODY_BYTES >> 10} KiB")
            return
        if self.controller is None or self._in_flight >= _MOST_AT_ONCE:
            _refuse(exchange, 503, "the key API is busy or not running; try again")
            return

        def answer(status: int, body: bytes) -> None:
            self._in_flight -= 1
            # A 401 is about the gateway's token, not the caller's.
            if status in (0, 401):
                _refuse(exchange, 503, "the controller, which keeps keys, does not answer; try again")
            else:
                exchange.respond(status, body, headers=_NO_STORE + _id_line(exchange))

        path = unquote(exchange.path.removeprefix(b"/maas-api").decode("latin-1"))
        call = KeyCall(caller, tenant, exchange.method.decode(), path, bytes(exchange.body))
        lines = b"host: controller\r\nauthorization: Bearer %b\r\n" % self.token
        self._in_flight += 1
        Fetch(self.controller, b"/", msgspec.json.encode(call), _PATIENCE_SECONDS, answer, lines)


class KeyNews:
    """Answers the controller's questions about the ring."""

    def __init__(self, ring: KeyRing) -> None:
        self._ring = ring
        self._version = 0
        self._waiting: dict[Exchange, int] = {}

    def handle(self, exchange: Exchange) -> None:
        version = exchange.query.removeprefix(b"version=")
        if exchange.path != HELD_PATH.encode():
            used, self._ring.used = self._ring.used, set()
            exchange.respond(200, msgspec.json.encode(used))
        elif not version.isdigit() or len(version) > 20:
            _refuse(exchange, 400, "version must be a number")
        else:
            self._waiting[exchange] = int(version)
            exchange.on_close = lambda: self._waiting.pop(exchange)
            self.on_version(self._version)

    def on_version(self, version: int) -> None:
        self._version = version
        for exchange in [each for each, wanted in self._waiting.items() if wanted <= version]:
            del self._waiting[exchange]
            exchange.respond(204, b"")


def _refuse(exchange: Exchange, status: int, message: str) -> None:
    lines = b"retry-after: 1\r\n" if status == 503 else b""
    exchange.respond(status, msgspec.json.encode({"error": message}), headers=lines + _id_line(exchange))


def _id_line(exchange: Exchange) -> bytes:
    return for_caller([], for_replica(exchange)[1])
