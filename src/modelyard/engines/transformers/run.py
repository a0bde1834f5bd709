"""Running the engine until it fails or the replica is stopped."""

import asyncio
import logging
from collections.abc import Coroutine
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from modelyard import tasks
from modelyard.engines.flags import translate
from modelyard.engines.launch import EngineError, Launch
from modelyard.engines.transformers.adapter import Adapter, inner_client
from modelyard.engines.transformers.embeddings import Embeddings
from modelyard.engines.transformers.face import Face
from modelyard.engines.transformers.process import inner_process
from modelyard.engines.transformers.requests import ApiError
from modelyard.errors import MissingExtraError
from modelyard.http.server import Server
from modelyard.http.sockets import listen
from modelyard.telemetry.observer import observed_engine

if TYPE_CHECKING:
    from modelyard.engines.transformers.encoder import Encoder

logger = logging.getLogger(__name__)

_DRAIN_SECONDS = 25
_SECONDS_TO_REPORT_A_CRASH = 10


def run(launch: Launch) -> None:
    if not find_spec("fastapi"):
        raise MissingExtraError("The transformers engine", "llm")
    # As in vLLM, sentence-transformers' list of modules marks an embedding model.
    embeds = translate(launch.flags).embeds or (launch.model_dir / "modules.json").is_file()
    tasks.run(_embed(launch) if embeds else _generate(launch))


async def _generate(launch: Launch) -> None:
    async with inner_process(launch.model_dir, launch.flags) as inner, inner_client(inner.url) as client:
        await _serve(launch, Adapter(client, launch.served_names()), inner.failure())


async def _embed(launch: Launch) -> None:
    def load() -> "Encoder":
        from modelyard.engines.transformers.encoder import Encoder

        try:
            return Encoder(launch.model_dir, translate(launch.flags))
        except (OSError, ValueError) as error:
            raise EngineError(f"cannot load the embedding model: {' '.join(str(error).split())}") from error

    await _serve(launch, Embeddings(load, launch.served_names()))


async def _serve(launch: Launch, face: Face, *failures: Coroutine[Any, Any, None]) -> None:
    server = Server(observed_engine(launch.served_names()[0], face.handle))
    await server.start(listen(f"{launch.host}:{launch.port}"))
    try:
        await tasks.race(tasks.terminated(), *failures, _become_ready(face))
    finally:
        await server.drain(_DRAIN_SECONDS)


async def _become_ready(face: Face) -> None:
    try:
        await face.warm_up()
    except ApiError as error:
        # If the inner process is dying, its own words are the better cause.
        await asyncio.sleep(_SECONDS_TO_REPORT_A_CRASH)
        raise EngineError(f"the model loaded, but does not generate: {error}") from error
    logger.info("The model is ready")
    await asyncio.Future()
