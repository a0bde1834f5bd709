"""The store as a process."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import Iterator
from pathlib import Path

import uvicorn

from modelyard.control.environment import local_environment
from modelyard.http.heads import bounded_config
from modelyard.local import credentials
from modelyard.local.api.app import make_app
from modelyard.local.store import upkeep
from modelyard.local.store.database import DatabaseError, open_database
from modelyard.local.store.ledger import Ledger
from modelyard.local.supervisor.state import StateFolder
from modelyard.resources.settings import Settings
from modelyard.tasks import race, terminated

log = logging.getLogger(__name__)

_EXPIRY_SECONDS = 600


def database_file(state: Path) -> Path:
    return state / "store" / "objects.db"


async def serve(state: Path, listener: socket.socket, settings: Settings) -> None:
    """Run until a signal comes."""
    tokens, signing_key = credentials.read_secrets(state)
    database, contents = open_database(database_file(state))
    with contextlib.closing(database):
        ledger = Ledger(database, contents)
        upkeep.create_standing_namespaces(ledger)
        folder = StateFolder(state)
        if folder.new_run.exists():
            upkeep.forget_last_run(ledger)
            folder.new_run.unlink()
        config = bounded_config(
            make_app(ledger, local_environment(settings), folder.logs, tokens, signing_key),
            ssl_certfile=credentials.server_file(state),
        )
        await race(_Server(config).serve([listener]), _expire_events(ledger))


class _Server(uvicorn.Server):
    """Waits for its signal, where uvicorn's own wakes ten times a second to look for it."""

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        await terminated()
        # Watches never finish, and no write is ever half done, so there is nothing to wait for.
        for connection in list(self.server_state.connections):
            connection.transport.abort()


async def _expire_events(ledger: Ledger) -> None:
    while True:
        try:
            upkeep.expire_events(ledger)
        except DatabaseError as error:
            log.warning("cannot expire events: %s", error)
        await asyncio.sleep(_EXPIRY_SECONDS)
