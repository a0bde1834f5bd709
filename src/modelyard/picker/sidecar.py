"""The proxy in a decode pod. It has the prompt computed where the picker chose, and then asks its engine."""

import asyncio
import ssl
from dataclasses import dataclass
from pathlib import Path
from socket import socket

from modelyard import tasks
from modelyard.fleet import handshake
from modelyard.fleet.apis import PREFILLER_HEADER
from modelyard.fleet.bodies import BodyError
from modelyard.http.client import Pool
from modelyard.http.exchange import Exchange
from modelyard.http.limits import RefusalError
from modelyard.http.server import Limits, Server
from modelyard.http.sockets import allow_many_connections
from modelyard.kube.client import Client
from modelyard.picker.bodies import error_body, read_body
from modelyard.picker.certificates import ServerTls
from modelyard.picker.draining import drain
from modelyard.picker.members import Discovery, Members, Source
from modelyard.picker.relay import Relay, refuse


@dataclass(frozen=True)
class Settings:
    source: Source
    # By the port of the engine behind each.
    listeners: dict[int, socket]
    kubeconfig: Path | None
    secure: bool
    cert_folder: Path | None
    engine_tls: ssl.SSLContext | None
    prefiller_tls: ssl.SSLContext | None
    drain_seconds: float


class Sidecar:
    def __init__(self, engine: Pool, prefiller_tls: ssl.SSLContext | None = None) -> None:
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
                refuse(exchange, 503, "starting", "the sidecar has yet to read its InferencePool")
            else:
                exchange.respond(200, b"", b"")
            return
        address = (exchange.header(PREFILLER_HEADER) or b"").partition(b",")[0].strip()
        prefiller = self._prefiller(address)
        if address and not prefiller:
            message = f"{PREFILLER_HEADER.decode()} must be the address and port of a pod in the pool"
            refuse(exchange, 403, "foreign_prefiller", message)
            return
        try:
            body = read_body(exchange.body, exchange.header(b"content-encoding"))
            # A pod that has both roles is also asked for prefills, by other sidecars.
            if body.fields and (prefiller or not handshake.asks_for_prefill(body.fields)):
                body.drop_transfer_params()
            prompt = handshake.prefill_body(exchange.path, body.data) if prefiller and body.fields else None
        except BodyError as error:
            refuse(exchange, error.status, "invalid_body", str(error))
            return
        relay = Relay(exchange, self._engine, body.data)
        if prefiller and prompt and exchange.method == b"POST":
            relay.prefill(prefiller, prompt)
        else:
            self._engine.send(relay)

    def _prefiller(self, address: bytes) -> Pool | None:
        if address not in self._prefillers and (member := (self._members or {}).get(address)):
            self._prefillers[address] = Pool(member.host, member.port, self._tls)
        return self._prefillers.get(address)


def _refusal_body(target: bytes, refusal: RefusalError) -> bytes:
    return error_body(refusal.status, "invalid_request", str(refusal))


async def run_sidecar(settings: Settings) -> None:
    allow_many_connections()
    tls = ServerTls(settings.secure, settings.cert_folder, reloads=True)
    sidecars = {
        listener: Sidecar(Pool("127.0.0.1", port, settings.engine_tls), settings.prefiller_tls)
        for port, listener in settings.listeners.items()
    }

    def set_members(members: Members) -> None:
        for sidecar in sidecars.values():
            sidecar.set_members(members)

    async def live() -> None:
        for listener, sidecar in sidecars.items():
            await sidecar.server.start(listener, tls.context)
        await tasks.terminated()
        await asyncio.gather(*(drain(each.server, settings.drain_seconds) for each in sidecars.values()))

    async with Client(settings.kubeconfig) as client:
        await tasks.race(live(), tls.run(), Discovery(client, settings.source, set_members).run())
