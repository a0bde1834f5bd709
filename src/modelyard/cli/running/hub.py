"""A look into a Hugging Face repository, with the downloader's own requests, credentials and errors."""

import asyncio
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from modelyard.storage import huggingface
from modelyard.storage.errors import StorageError
from modelyard.storage.transfer import Patterns, Progress, Transfer

CONFIG = "config.json"


@dataclass(frozen=True)
class _Noting(Patterns):
    """Notes each name that the download asks about."""

    names: list[str] = field(default_factory=list)

    def keep(self, name: str) -> bool:
        self.names.append(name)
        return super().keep(name)


def look_into(uri: str) -> tuple[list[str], bytes]:
    """The names of its files, and its config.json, which is all that is fetched."""
    patterns = _Noting(allow=(CONFIG,))
    with tempfile.TemporaryDirectory() as folder:
        transfer = Transfer(Path(folder), patterns, Progress())
        try:
            asyncio.run(huggingface.fetch(uri, transfer))
        except StorageError as error:
            raise StorageError(f"cannot read {uri}: {error}") from error
        return patterns.names, transfer.place(CONFIG).read_bytes() if CONFIG in patterns.names else b""
