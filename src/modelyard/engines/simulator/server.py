"""The simulator as a server, and as a process."""

import contextlib
import os
import ssl
import sys
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from modelyard import tasks
from modelyard.engines.simulator.api import handle
from modelyard.engines.simulator.flags import FlagError, Options
from modelyard.engines.simulator.publisher import Publisher
from modelyard.engines.simulator.runner import Runner
from modelyard.engines.simulator.service import Service
from modelyard.http.server import Server
from modelyard.http.sockets import allow_many_connections, listen
from modelyard.telemetry.observer import observed_engine

_DRAIN_SECONDS = 30


@dataclass(frozen=True)
class Simulator:
    url: str
    port: int
    runner: Runner
    publisher: Publisher | None
    server: Server


@contextlib.asynccontextmanager
async def running(options: Options) -> AsyncIterator[Simulator]:
    tls = _tls(options)
    async with contextlib.AsyncExitStack() as stack:
        sock = stack.enter_context(listen(f"{options.host}:{options.port}"))
        options = replace(options, port=sock.getsockname()[1])
        publisher = None
        if options.events_endpoint:
            publisher = stack.enter_context(contextlib.closing(Publisher(options, _topic(options))))
        runner = stack.enter_context(contextlib.closing(Runner(options, publisher)))
        server = Server(observed_engine(options.names[0], partial(handle, Service(options, runner))))
        await server.start(sock, tls)
        stack.push_async_callback(server.drain, 0)
        host = f"[{options.host}]" if ":" in options.host else options.host
        url = f"{'https' if tls else 'http'}://{host}:{options.port}"
        yield Simulator(url, options.port, runner, publisher, server)


async def serve(options: Options) -> None:
    allow_many_connections()
    async with running(options) as simulator:
        print(f"Simulating {options.names[0]}: no model runs, and replies mean nothing.", file=sys.stderr)
        print(f"Listening at {simulator.url}", flush=True)
        await tasks.terminated()
        await tasks.race(simulator.server.drain(_DRAIN_SECONDS), tasks.terminated())


def _topic(options: Options) -> str:
    if options.events_topic is not None:
        return options.events_topic
    return f"kv@{os.environ.get('POD_IP') or options.host}:{options.port}@{options.names[0]}"


def _tls(options: Options) -> ssl.SSLContext | None:
    if not (options.certfile or options.keyfile or options.self_signed):
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    if options.certfile or options.keyfile:
        try:
            context.load_cert_chain(options.certfile, options.keyfile or None)
        except OSError as error:
            files = f"--ssl-certfile {options.certfile!r} and --ssl-keyfile {options.keyfile!r}"
            raise FlagError(f"cannot load {files}: {error.strerror}") from error
        return context

    from modelyard import pki

    lifetime = timedelta(days=365)
    pair = pki.issue(
        pki.new_authority("modelyard simulator", lifetime), ["localhost", options.host], lifetime
    )
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(pair.certificate + pair.key)
        context.load_cert_chain(file.name)
    return context
