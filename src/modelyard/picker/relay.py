"""One request's way through the sidecar: perhaps to a prefiller, and then to the pod's engine."""

import logging
import uuid

from modelyard.fleet import handshake
from modelyard.fleet.apis import STEERING_HEADERS
from modelyard.fleet.fetch import Fetch
from modelyard.http.client import Call, Failure, Pool
from modelyard.http.exchange import Exchange, Headers
from modelyard.http.hops import HOP_BY_HOP, copy_headers
from modelyard.picker.bodies import error_body

log = logging.getLogger(__name__)

# The prefill's reply is read here, so it must not be compressed.
_NOT_COPIED = HOP_BY_HOP | STEERING_HEADERS | {b"host", b"content-length", b"expect", b"accept-encoding"}


class Relay(Call):
    def __init__(self, exchange: Exchange, engine: Pool, body: bytes) -> None:
        self._exchange, self._engine = exchange, engine
        self._target = b"%b?%b" % (exchange.path, exchange.query) if exchange.query else exchange.path
        self._lines = b"host: %b\r\n%b" % (exchange.host, copy_headers(exchange.headers, _NOT_COPIED)[0])
        if exchange.header(b"x-request-id") is None:
            self._lines += b"x-request-id: %b\r\n" % uuid.uuid4().hex.encode()
        self._fetch: Fetch | None = None
        # Set from a prefill until the engine's reply begins.
        self._unsplit_body = b""
        super().__init__(exchange.method, self._target, self._lines, body)
        exchange.on_close, exchange.on_pause, exchange.on_resume = self._abandon, self.pause, self.resume

    def prefill(self, prefiller: Pool, prompt: bytes) -> None:
        self._prefiller = prefiller.address[0]
        self._fetch = Fetch(
            prefiller, self._target, prompt, handshake.PREFILL_SECONDS, self._on_prefill, self._lines
        )

    def on_reply(self, status: int, fields: Headers, length: int | None, data: bytes, done: bool) -> None:
        if status >= 500 and self._unsplit_body:
            # Fetching the blocks may be all that failed.
            log.warning("the engine answered %d after a prefill, so it gets the request unsplit", status)
            self.cancel()
            body, self._unsplit_body = self._unsplit_body, b""
            self._send(body)
            return
        self.body = self._unsplit_body = b""
        self._exchange.start(status, copy_headers(fields, HOP_BY_HOP)[0], data, length)
        if done:
            self._exchange.end()

    def on_data(self, data: bytes, done: bool) -> None:
        self._exchange.end(data) if done else self._exchange.write(data)

    def on_failure(self, failure: Failure) -> None:
        refuse(self._exchange, 502, "engine_failed", f"the pod's engine failed: {failure.reason}")

    def _on_prefill(self, status: int, reply: bytes) -> None:
        """Whatever went wrong, the engine can compute the prompt, or judge the request, itself."""
        fetch, self._fetch = self._fetch, None
        if prefilled := handshake.read_prefill(reply) if status == 200 else None:
            self._unsplit_body = self.body
            self._send(handshake.decode_body(self.body, prefilled))
        else:
            cause = (fetch and fetch.fault) or f"it answered {status} with no blocks"
            log.warning(
                "the prefill at %s failed, so the prompt is computed here: %s", self._prefiller, cause
            )
            self._engine.send(self)

    def _send(self, body: bytes) -> None:
        Call.__init__(self, self.method, self._target, self._lines, body)
        self._engine.send(self)

    def _abandon(self) -> None:
        if self._fetch:
            self._fetch.cancel()
        self.cancel()


def refuse(exchange: Exchange, status: int, code: str, message: str) -> None:
    exchange.respond(status, error_body(status, code, message))
