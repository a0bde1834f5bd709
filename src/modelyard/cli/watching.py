"""Applying manifests again when they are saved. A wrong save changes nothing, and no save deletes."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Iterator, Sequence
from pathlib import Path

import watchfiles

from modelyard.cli.applying import apply_documents, load_checked
from modelyard.cli.output import remark
from modelyard.errors import ModelyardError
from modelyard.kube.client import Client
from modelyard.kube.errors import UnreachableError
from modelyard.plan.types import Environment
from modelyard.resources.documents import Document

# Events only hasten the next look. A folder that was replaced, or a link's target, sends none.
_MILLIS_BETWEEN_LOOKS = 1000
# An editor may save in several steps, with the file empty or absent between them.
_SETTLE_SECONDS = 0.1
_SUFFIXES = (".yaml", ".yml", ".json")

# Kind, namespace and name.
_Identity = tuple[str, str, str]


class Watcher:
    def __init__(
        self, paths: Sequence[str], environment: Environment, documents: Sequence[Document], kubeconfig: Path
    ) -> None:
        self._paths, self._environment, self._kubeconfig = paths, environment, kubeconfig
        self._applied = _by_identity(documents)
        self._began = asyncio.Event()
        self._complaint = ""

    async def apply_first(self, client: Client) -> None:
        await apply_documents(client, list(self._applied.values()))
        self._began.set()

    async def run(self) -> None:
        await self._began.wait()
        _tell(f"Watching {', '.join(self._paths)} for changes.")
        seen = None
        async with Client(self._kubeconfig) as client, contextlib.aclosing(self._occasions()) as occasions:
            async for _ in occasions:
                # While the store restarts, the next look tries again.
                with contextlib.suppress(UnreachableError, OSError):
                    if (now := list(self._stamps())) != seen:
                        await asyncio.sleep(_SETTLE_SECONDS)
                        await self._apply(client)
                        seen = now

    async def _occasions(self) -> AsyncGenerator[object]:
        """When to look at the files."""
        # Folders, not files: a save by rename leaves a watch of the file on the old one.
        folders = {path if path.is_dir() else path.parent for path in map(Path, self._paths)}
        while True:
            # A folder may be absent for now, or the system out of watches. Neither may stop the yard.
            with contextlib.suppress(OSError, RuntimeError):
                async for changes in watchfiles.awatch(
                    *folders,
                    watch_filter=None,
                    recursive=False,
                    rust_timeout=_MILLIS_BETWEEN_LOOKS,
                    yield_on_timeout=True,
                ):
                    yield changes
            await asyncio.sleep(_MILLIS_BETWEEN_LOOKS / 1000)
            yield None

    async def _apply(self, client: Client) -> None:
        try:
            wanted = _by_identity(await asyncio.to_thread(load_checked, self._paths, self._environment))
            # The others may have been changed since, as by a rollback, and this save is not about them.
            changed = [
                document
                for identity, document in wanted.items()
                if identity not in self._applied or self._applied[identity].object != document.object
            ]
            await apply_documents(client, changed)
        except UnreachableError:
            raise
        except ModelyardError as error:
            if self._complaint != str(error):
                _tell(f"Error: {error}\nThat save was not applied, and what ran before still runs.")
            self._complaint = str(error)
            return
        for kind, namespace, name in sorted(self._applied.keys() - wanted.keys()):
            removal = f"modelyard delete {kind.lower()} {name} -n {namespace}"
            _tell(f"Note: {kind} {name} has left the files, and stays in the yard until '{removal}'.")
        if self._complaint and not changed:
            _tell("The manifests are right again, with nothing new to apply.")
        self._applied, self._complaint = wanted, ""

    def _stamps(self) -> Iterator[tuple[Path, int, int, int]]:
        """These change whenever a file does."""
        for path in map(Path, self._paths):
            for file in sorted(path.glob("*")) if path.is_dir() else [path]:
                with contextlib.suppress(OSError):
                    if file.suffix.lower() in _SUFFIXES or file == path:
                        status = file.stat()
                        yield file, status.st_ino, status.st_size, status.st_ctime_ns


def _by_identity(documents: Sequence[Document]) -> dict[_Identity, Document]:
    def namespace(document: Document) -> str:
        return str((document.name and document.object["metadata"].get("namespace")) or "default")

    return {(each.object["kind"], namespace(each), each.name): each for each in documents}


def _tell(text: str) -> None:
    # A terminal that has gone away must not stop the yard.
    with contextlib.suppress(OSError):
        remark(text)
