"""Ending without failing a request."""

import asyncio

from modelyard.http.server import Server

# How long proxies may go on sending new requests to a pod that is being deleted.
_NOTICE_SECONDS = 5.0


async def drain(server: Server, seconds: float) -> None:
    notice = min(_NOTICE_SECONDS, seconds / 4)
    await asyncio.sleep(notice)
    await server.drain(seconds - notice)
