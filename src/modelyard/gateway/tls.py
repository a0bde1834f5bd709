"""Which of the gateway's listeners serve TLS, and where their certificates come from."""

import asyncio
import base64
import logging
import socket
import ssl
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from modelyard.gateway.gateway import Gateway
from modelyard.http.tls import CertificateError, ServedCertificate
from modelyard.kube.client import Client
from modelyard.kube.informer import Informer
from modelyard.resources import keys
from modelyard.resources.kinds import SECRET, Json

log = logging.getLogger(__name__)


class _ByService(ServedCertificate):
    """A caller that names a Service with a certificate of its own gets that one."""

    def __init__(self) -> None:
        super().__init__()
        # By NAME.NAMESPACE: the chain and the key as they were last seen, and what is served.
        self._services: dict[str, tuple[tuple[str, str], ServedCertificate]] = {}

    def on_secret(self, _: Json | None, secret: Json | None) -> None:
        if secret is None:
            return
        data, before, self._services = secret.get("data") or {}, self._services, {}
        for name in (
            file.removesuffix(keys.SERVICE_CHAIN) for file in data if file.endswith(keys.SERVICE_CHAIN)
        ):
            pair = (data[name + keys.SERVICE_CHAIN], data.get(name + keys.SERVICE_KEY, ""))
            seen, certificate = before.get(name) or (None, ServedCertificate())
            if pair != seen:
                _load(certificate, f"the certificate of Service {name}", *pair)
            self._services[name] = pair, certificate

    def _hand_over(self, connection: ssl.SSLSocket | ssl.SSLObject, *hello: object) -> int | None:
        labels = str(hello[0]).lower().split(".")
        found = self._services.get(".".join(labels[:2])) if labels[2:3] == ["svc"] else None
        if found and found[1].loaded.is_set():
            return found[1]._hand_over(connection)
        return super()._hand_over(connection)


@dataclass
class Tls:
    # On one machine: a certificate and its key, with which the usual public listeners serve TLS.
    files: tuple[Path, Path] | None = None
    # On a cluster: further listeners, whose certificates are in Secrets.
    public: socket.socket | None = None
    public_secret: str = keys.PUBLIC_CERTIFICATE
    internal: socket.socket | None = None
    _public: ServedCertificate = field(default_factory=ServedCertificate)
    _internal: _ByService = field(default_factory=_ByService)

    def __post_init__(self) -> None:
        if self.files:
            self._public.load_files(*self.files)

    @property
    def for_usual_listeners(self) -> ssl.SSLContext | None:
        return self._public.context if self.files else None

    def informers(self, client: Client, namespace: str) -> list[Informer]:
        informers = []
        for listener, name, certificate in (
            (self.public, self.public_secret, self._public),
            (self.internal, keys.INTERNAL_CERTIFICATE, self._internal),
        ):
            if listener:
                informers.append(
                    Informer(client, SECRET, namespace=namespace, fields=f"metadata.name={name}")
                )
                informers[-1].listeners.append(partial(_on_secret, certificate))
                if certificate is self._internal:
                    informers[-1].listeners.append(self._internal.on_secret)
        return informers

    async def start(self, gateway: Gateway) -> None:
        if self.public:
            await gateway.start_tls(self.public, self._public.context, internal=False)
        if self.internal:
            await gateway.start_tls(self.internal, self._internal.context, internal=True)

    async def ready(self) -> None:
        """A gateway with no certificate must not replace one that has."""
        if self.public and not self._public.loaded.is_set():
            log.warning("waiting for a certificate in Secret %s", self.public_secret)
            await self._public.loaded.wait()

    async def run(self) -> None:
        await (self._public.follow_files(*self.files) if self.files else asyncio.Future())


def _on_secret(certificate: ServedCertificate, _: Json | None, secret: Json | None) -> None:
    if secret is None:
        return
    data = secret.get("data") or {}
    _load(
        certificate, f"Secret {secret['metadata']['name']}", data.get("tls.crt", ""), data.get("tls.key", "")
    )


def _load(certificate: ServedCertificate, source: str, chain: str, key: str) -> None:
    try:
        certificate.load(base64.b64decode(chain), base64.b64decode(key))
    except CertificateError as error:
        log.warning("%s is passed over: %s", source, error)
