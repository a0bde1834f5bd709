"""The servers that run on uvicorn: their common settings, and bounds on a request's head.

Of its two parsers only h11 bounds a head's size, and neither bounds its time.
"""

import asyncio
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_HEAD_BYTES = 64 * 1024
# Longer than clients, API servers and Ingresses keep an idle connection, so that none writes as we close it.
_KEEP_ALIVE_SECONDS = 120


class TimelyProtocol(H11Protocol):
    """Times each request's head. uvicorn times only the silence after a reply, which any byte ends."""

    head_seconds = 30.0
    _overdue: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._keep_time()

    def data_received(self, data: bytes) -> None:
        before = self.cycle
        super().data_received(data)
        if self.cycle is not before:
            self._stop_timer()
        self._keep_time()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def _keep_time(self) -> None:
        # Bytes that no request awaits: a head so far, or the rest of a body that was already refused.
        unattended = self.cycle is None or self.cycle.response_complete
        if unattended and self._overdue is None:
            self._overdue = self.loop.call_later(self.head_seconds, self.transport.abort)

    def _stop_timer(self) -> None:
        if self._overdue:
            self._overdue.cancel()
            self._overdue = None


def bounded_config(app: Any, **more: Any) -> uvicorn.Config:
    """For a server with these bounds that logs nothing itself, and trusts no proxy's headers."""
    return uvicorn.Config(
        app,
        http=TimelyProtocol,
        h11_max_incomplete_event_size=MAX_HEAD_BYTES,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        **more,
    )
