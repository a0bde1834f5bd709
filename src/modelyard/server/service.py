"""The model server's life: listen, serve, and finish what is in flight."""

import asyncio
import functools
import gc
import importlib.util
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from modelyard.errors import MissingExtraError
from modelyard.http import grpc
from modelyard.http.server import Limits, Server
from modelyard.http.sockets import allow_many_connections, listen
from modelyard.server.batching import BatchLimits
from modelyard.server.model import Model
from modelyard.server.repository import Repository, Shelf
from modelyard.server.rest import RestApi
from modelyard.tasks import terminated
from modelyard.telemetry.observer import Acceptor, Handler, Observer

if TYPE_CHECKING:
    from modelyard.http.http2 import Stream

log = logging.getLogger(__name__)

# KServe's default request timeout. Whoever sent SIGTERM sets the real deadline, with SIGKILL.
DRAIN_SECONDS = 600


@dataclass(frozen=True)
class ServeOptions:
    addresses: Sequence[str]
    # Unset leaves it to each model.
    merge: bool | None
    limits: BatchLimits
    shutdown_delay: float
    grpc: bool
    observer: Observer | None = None


def server_for(repository: Repository, *, with_grpc: bool = True, observer: Observer | None = None) -> Server:
    limits = Limits()

    @functools.cache
    def grpc_api() -> Callable[["Stream"], None]:
        if not (importlib.util.find_spec("google") and importlib.util.find_spec("google.protobuf")):
            refusal = grpc.error_trailers(501, str(MissingExtraError("serving gRPC", "grpc")))
            return lambda stream: stream.end([*grpc.REPLY_HEADERS, *refusal])
        from modelyard.server.grpc.api import GrpcApi

        return GrpcApi(repository, limits.body_bytes).accept

    handle: Handler = RestApi(repository).handle
    accept: Acceptor = lambda stream: grpc_api()(stream)  # noqa: E731
    if observer:
        handle, accept = observer.handler(handle), observer.acceptor(accept)
    return Server(handle, limits, accept if with_grpc else None)


async def serve(models: Mapping[str, Model], options: ServeOptions, shelf: Shelf | None = None) -> None:
    allow_many_connections()
    repository = Repository(options.merge, options.limits, shelf)
    for name, model in models.items():
        repository.add(name, model)
    server = server_for(repository, with_grpc=options.grpc, observer=options.observer)
    # The libraries' objects live for good; walking them in each full collection would stall requests.
    gc.freeze()
    for name in shelf() if shelf else ():
        await repository.load(name)
    for address in options.addresses:
        await server.start(listen(address))
        log.info("listening on %s", address)
    await terminated()
    log.info("stopping in %g s", options.shutdown_delay)
    await asyncio.sleep(options.shutdown_delay)
    await server.drain(DRAIN_SECONDS)
