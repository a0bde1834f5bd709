"""A yard of `run`'s own, for when none is up. It is what `up` would start, and lasts as long."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from importlib.util import find_spec

from modelyard import tasks
from modelyard.cli.options import Target
from modelyard.cli.output import remark
from modelyard.cli.running.recipes import GGUF, Recipe
from modelyard.engines import catalog
from modelyard.errors import MissingExtraError, ModelyardError
from modelyard.http.sockets import listen
from modelyard.kube.client import Client
from modelyard.local.supervisor.parts import Addresses
from modelyard.local.supervisor.ports import LOOPBACK
from modelyard.local.supervisor.yard import run_yard
from modelyard.resources.settings import Settings
from modelyard.server.environment import REQUIREMENTS
from modelyard.server.loading import FRAMEWORKS
from modelyard.storage.uris import local_path, provider_of

_USUAL_PORT, _USUAL_API_PORT = 8080, 8443


def require_installed(location: str, recipe: Recipe) -> None:
    """Before anything starts. A yard that is up may have another Python, and speaks for itself."""
    if provider_of(location) in ("s3", "gcs", "azure") and not find_spec("obstore"):
        raise MissingExtraError("reading from a bucket", "cloud")
    if recipe.format == GGUF:
        catalog.choose(catalog.installed(), gguf=True)
    elif recipe.is_llm:
        if not catalog.installed() - {"llama-server"}:
            raise MissingExtraError("without vLLM or SGLang, serving a language model", "llm")
    elif (framework := FRAMEWORKS[recipe.format]).extra and not find_spec(framework.library):
        path = local_path(location)
        if not (path and (path / REQUIREMENTS).is_file()):
            raise MissingExtraError(f"serving this {recipe.format} model", framework.extra)


def in_new_yard(target: Target, port: int | None, work: Callable[[Client], Awaitable[object]]) -> None:
    """Runs until a signal comes, or the work fails. A signal before the work is done is an interruption."""
    applied, working, served = asyncio.Event(), False, False

    async def note_start(_: Client) -> None:
        applied.set()

    def say(text: str) -> None:
        # The work tells of its own progress.
        if not (working and " is ready at " in text):
            with contextlib.suppress(OSError):
                remark(text)

    async def work_and_stay() -> None:
        nonlocal working, served
        await applied.wait()
        while not (target.state / "yard.json").exists():
            await asyncio.sleep(0.02)
        working = True
        async with Client(target.state / "kubeconfig") as client:
            client.default_namespace = target.namespace or client.default_namespace
            await work(client)
        working, served = False, True
        say("\nThe yard runs here until Ctrl-C; use another terminal. 'modelyard up' serves the model again.")
        await asyncio.Future()

    public = _if_free(_USUAL_PORT) if port is None else port
    addresses = Addresses(LOOPBACK, public, _if_free(_USUAL_API_PORT) if public else 0, 0, 0)
    tasks.run(tasks.race(run_yard(target.state, addresses, Settings(), note_start, say), work_and_stay()))
    if not served:
        raise KeyboardInterrupt


def _if_free(port: int) -> int:
    try:
        listen(f"{LOOPBACK}:{port}").close()
    except ModelyardError:
        return 0
    return port
