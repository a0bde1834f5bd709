"""Serving the webhook over TLS, inside the controller's event loop."""

import contextlib
import ssl
from collections.abc import Generator

import uvicorn
from starlette.types import ASGIApp

from modelyard.http.heads import bounded_config

# How long a stopping replica goes on answering, until the Service has dropped it.
_SHUTDOWN_DELAY_SECONDS = 4
_DRAIN_SECONDS = 2


class WebhookServer(uvicorn.Server):
    def __init__(self, app: ASGIApp, tls: ssl.SSLContext) -> None:
        config = bounded_config(
            app,
            ssl_context_factory=lambda config, default: tls,
            timeout_lame_duck=_SHUTDOWN_DELAY_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        super().__init__(config)

    @contextlib.contextmanager
    def capture_signals(self) -> Generator[None]:
        """The process handles signals, and sets `should_exit`."""
        yield
