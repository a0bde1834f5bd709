"""Serving the console. All else in this package is imported at the first request."""

import asyncio
import contextlib
import importlib
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from modelyard.http.heads import bounded_config
from modelyard.resources.keys import SYSTEM_NAMESPACE


class Site(NamedTuple):
    """Where the console is, and what it calls."""

    # Finds the API, and reads ServingRoutes. None is the pod's own account.
    kubeconfig: Path | None
    # Of the public listener.
    gateway_url: str
    # HOST:PORT, where the name has the address of every gateway.
    gateway_admin: str
    namespace: str = SYSTEM_NAMESPACE
    # Names that browsers reach it by, besides loopback's.
    hosts: tuple[str, ...] = ()
    on_one_machine: bool = False


async def serve(listener: socket.socket, site: Site, *, at_once: bool = False) -> None:
    """Run until cancelled."""
    app = _Deferred(site)
    if at_once:
        await app.load()
    config = bounded_config(app)
    await _Server(config).serve([listener])


class _Deferred:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._app: ASGIApp | None = None

    async def load(self) -> ASGIApp:
        if self._app is None:
            # The store shares this loop, and goes on answering meanwhile.
            module = await asyncio.to_thread(importlib.import_module, "modelyard.console.app")
            self._app = self._app or module.make_app(self._site)
        return self._app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (await self.load())(scope, receive, send)


class _Server(uvicorn.Server):
    """Leaves signals to the process, and never wakes while idle."""

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        await asyncio.Future()
