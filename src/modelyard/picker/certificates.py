"""TLS for the picker and the sidecar, from a folder in the shape of a mounted Secret."""

import asyncio
import logging
import ssl
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

from modelyard import pki
from modelyard.http.tls import ServedCertificate

log = logging.getLogger(__name__)

_SELF_SIGNED_LIFE = timedelta(days=3650)


class ServerTls:
    def __init__(self, secure: bool, folder: Path | None, reloads: bool) -> None:
        """Without a folder, the certificate is one that nobody can verify."""
        self._certificate = ServedCertificate()
        self._files = (folder / "tls.crt", folder / "tls.key") if secure and folder else None
        self._reloads = reloads
        self.context = self._certificate.context if secure else None
        if self._files:
            self._certificate.load_files(*self._files)
        elif secure:
            pair = pki.issue(
                pki.new_authority("modelyard", _SELF_SIGNED_LIFE), ["localhost"], _SELF_SIGNED_LIFE
            )
            self._certificate.load(pair.certificate, pair.key)

    async def run(self) -> None:
        if self._files and self._reloads:
            await self._certificate.follow_files(*self._files)
        await asyncio.Event().wait()


def unverified() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def verified(folder: Path | None) -> ssl.SSLContext:
    """The pool's own authority, `ca.crt`, vouches for any pod: certificates are made before addresses are."""
    if folder is None:
        return ssl.create_default_context()
    context = _FollowingTrust(ssl.PROTOCOL_TLS_CLIENT)
    context.authority = folder / "ca.crt"
    return context


class _FollowingTrust(ssl.SSLContext):
    """It hands each new connection to a context that trusts what the file holds now."""

    authority: Path

    def wrap_bio(self, *args: Any, **options: Any) -> ssl.SSLObject:
        try:
            content = self.authority.read_bytes()
        except FileNotFoundError:
            content = None
        return _trusting(self.authority, content).wrap_bio(*args, **options)


@lru_cache(maxsize=1)
def _trusting(authority: Path, content: bytes | None) -> ssl.SSLContext:
    if content is None:
        return ssl.create_default_context()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    try:
        context.load_verify_locations(authority)
    except OSError as error:
        log.warning("cannot use %s, so no pod is trusted: %s", authority, error)
    return context
