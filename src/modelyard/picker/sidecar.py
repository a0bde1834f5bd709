"""The proxy in a decode pod. It has the prompt computed where the picker chose, and then asks its engine."""

import logging
import ssl
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from socket import socket

from modelyard import tasks
from modelyard.fleet import handshake
from modelyard.fleet.apis import PREFILLER_HEADER, STEERING_HEADERS
from modelyard.fleet.bodies import BodyError
from modelyard.fleet.fetch import Fetch
from modelyard.http.client import Call, Failure, Pool
from modelyard.http.exchange import Exchange, Headers
from modelyard.http.hops import HOP_BY_HOP, copy_headers
from modelyard.http.limits import RefusalError
from modelyard.http.server import Limits, Server
from modelyard.http.sockets import allow_many_connections
from modelyard.kube.client import Client
from modelyard.picker.bodies import error_body, read_body
from modelyard.picker.certificates import ServerTls
from modelyard.picker.draining import drain
from modelyard.picker.members import Discovery, Members, Source

log = logging.getLogger(__name__)

_PREFILL_SECONDS = 300.0
# The prefill's reply is read here, so it must not be compressed.
_NOT_COPIED = HOP_BY_HOP | STEERING_HEADERS | {b"host", b"content-length", b"expect", b"accept-encoding"}


@dataclass(frozen=True)
class Settings:
    source: Source
    listener: socket
    engine_port: int
    kubeconfig: Path | None
    secure: bool
    cert_folder: Path | None
    engine_tls: ssl.SSLContext | None
    prefiller_tls: Callable[[], ssl.SSLContext] | None
    drain_seconds: float


class Sidecar:
    def __init__(self, engine: Pool, prefiller_tls: Callable[[], ssl.SSLContext] | None = None) -> None:
        self.server = Server(self._on_request, Limits(), refusal_body=_refusal_body)
        self._engine, self._tls = engine, prefiller_tls
        # None until the pool has been read.
        self._members: Members | None = None
        self._prefillers: dict[bytes, Pool] = {}

    def set_members(self, members: Members) -> None:
        """Ready or not, since the picker may hear first that a pod is ready."""
        self._members = members
        for address in self._prefillers.keys() - members.keys():
            self._prefillers.pop(address).close()

    def _on_request(self, exchange: Exchange) -> None:
        if exchange.path == b"/health":
            if self._members is None:
                _refuse(exchange, 503, "starting", "the sidecar has yet to read its InferencePool")
            else:
                exchange.respond(200, b"", b"")
            return
        address = (exchange.header(PREFILLER_HEADER) or b"").partition(b",")[0].strip()
        prefiller = self._prefiller(address)
        if address and not prefiller:
            message = f"{PREFILLER_HEADER.decode()} must be the address and port of a pod in the pool"
            _refuse(exchange, 403, "foreign_prefiller", message)
            return
        try:
            body = read_body(exchange.body, exchange.header(b"content-encoding"))
            # A pod that has both roles is also asked for prefills, by other sidecars.
            if body.fields and (prefiller or not handshake.asks_for_prefill(body.fields)):
                body.drop_transfer_params()
            prompt = handshake.prefill_body(exchange.path, body.data) if prefiller and body.fields else None
        except BodyError as error:
            _refuse(exchange, error.status, "invalid_body", str(error))
            return
        relay = _Relay(exchange, self._engine, body.data)
        if prefiller and prompt and exchange.method == b"POST":
            relay.prefill(prefiller, prompt)
        else:
            self._engine.send(relay)

    def _prefiller(self, address: bytes) -> Pool | None:
        if address not in self._prefillers and (member := (self._members or {}).get(address)):
            self._prefillers[address] = Pool(member.host, member.port, self._tls() if self._tls else None)
        return self._prefillers.get(address)


class _Relay(Call):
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
        self._fetch = Fetch(prefiller, self._target, prompt, _PREFILL_SECONDS, self._on_prefill, self._lines)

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
        _refuse(self._exchange, 502, "engine_failed", f"the pod's engine failed: {failure.reason}")

    def _on_prefill(self, status: int, reply: bytes) -> None:
        """Whatever went wrong, the engine can compute the prompt, or judge the request, itself."""
        self._fetch = None
        if prefilled := handshake.read_prefill(reply) if status == 200 else None:
            self._unsplit_body = self.body
            self._send(handshake.decode_body(self.body, prefilled))
        else:
            outcome = f"answered {status} with no blocks" if status else "gave no answer"
            log.warning("%s %s, so the prompt is computed here", self._prefiller, outcome)
            self._engine.send(self)

    def _send(self, body: bytes) -> None:
        Call.__init__(self, self.method, self._target, self._lines, body)
        self._engine.send(self)

    def _abandon(self) -> None:
        if self._fetch:
            self._fetch.cancel()
        self.cancel()


def _refuse(exchange: Exchange, status: int, code: str, message: str) -> None:
    exchange.respond(status, error_body(status, code, message))


def _refusal_body(target: bytes, refusal: RefusalError) -> bytes:
    return error_body(refusal.status, "invalid_request", str(refusal))


async def run_sidecar(settings: Settings) -> None:
    allow_many_connections()
    tls = ServerTls(settings.secure, settings.cert_folder, reloads=True)
    sidecar = Sidecar(Pool("127.0.0.1", settings.engine_port, settings.engine_tls), settings.prefiller_tls)

    async def live() -> None:
        await sidecar.server.start(settings.listener, tls.context)
        await tasks.terminated()
        await drain(sidecar.server, settings.drain_seconds)

    async with Client(settings.kubeconfig) as client:
        await tasks.race(live(), tls.run(), Discovery(client, settings.source, sidecar.set_members).run())
