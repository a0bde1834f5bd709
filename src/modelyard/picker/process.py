"""The picker's process: its listeners, what it follows, and its end."""

import asyncio
import logging
import socket
import ssl
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from prometheus_client import CONTENT_TYPE_LATEST

from modelyard import tasks
from modelyard.http.exchange import Exchange
from modelyard.http.http2 import Stream
from modelyard.http.server import Limits, Server
from modelyard.http.sockets import allow_many_connections
from modelyard.kube.client import Client
from modelyard.kube.election import lead_while_elected
from modelyard.picker import health, processor
from modelyard.picker.calls import refuse
from modelyard.picker.certificates import ServerTls, unverified, verified
from modelyard.picker.draining import drain
from modelyard.picker.members import Discovery, Source
from modelyard.picker.metrics import Metrics
from modelyard.picker.policies import follow_policies
from modelyard.picker.pool import EndpointPool
from modelyard.resources.kinds import Json
from modelyard.scheduling.config import default_config, parse_config
from modelyard.scheduling.contracts import ConfigError
from modelyard.scheduling.plugins.data import MetricsSource
from modelyard.scheduling.scheduler import Scheduler

log = logging.getLogger(__name__)

_POLICY_SECONDS = 2.0


@dataclass(frozen=True)
class Settings:
    source: Source
    config_text: str | None
    grpc: socket.socket
    health: socket.socket
    metrics: socket.socket
    kubeconfig: Path | None
    secure: bool
    cert_folder: Path | None
    reloads_certificate: bool
    elects: bool
    heeds_subsets: bool
    drain_seconds: float
    # Each overrides the configuration's, unless it is None.
    engine_scheme: str | None
    skips_verification: bool | None


class Picker:
    def __init__(self, pool: EndpointPool, is_ready: Callable[[], bool], heeds_subsets: bool = True) -> None:
        self.pool = pool
        self.metrics = Metrics(pool)
        self._is_ready, self._heeds_subsets = is_ready, heeds_subsets
        self.server = Server(self._on_http, Limits(), self._on_call)
        # Of its own, so that it answers while the other is full or drains, and picks nothing without TLS.
        self.admin = Server(self._on_admin_http, Limits(), self._on_admin_call)

    def _on_call(self, stream: Stream) -> None:
        if stream.header(b":path") == processor.PATH:
            processor.Processor(stream, self.pool, self.metrics, self._heeds_subsets)
        else:
            self._on_admin_call(stream)

    def _on_admin_call(self, stream: Stream) -> None:
        if stream.header(b":path") == health.PATH:
            health.HealthCheck(stream, self._is_ready)
        else:
            refuse(stream, 501, "this port has no such method")

    def _on_http(self, exchange: Exchange) -> None:
        exchange.respond(505, b"this port speaks gRPC, so the proxy must use HTTP/2\n", b"text/plain")

    def _on_admin_http(self, exchange: Exchange) -> None:
        if exchange.path == b"/metrics":
            exchange.respond(200, self.metrics.page(), CONTENT_TYPE_LATEST.encode())
        else:
            exchange.respond(404, b"the only page is /metrics\n", b"text/plain")


async def run_picker(settings: Settings) -> None:
    allow_many_connections()
    source, config = settings.source, _read_config(settings.config_text)
    tls = ServerTls(settings.secure, settings.cert_folder, settings.reloads_certificate)
    on_duty = False

    async def serve_as_ready() -> None:
        nonlocal on_duty
        on_duty = True
        try:
            await asyncio.Event().wait()
        finally:
            on_duty = False

    async def stand_by_or_serve() -> None:
        # A Role may lack the right to read these kinds, and the pool is served without them.
        reading = [asyncio.create_task(each.synced.wait()) for each in policies]
        if reading:
            for task in (await asyncio.wait(reading, timeout=_POLICY_SECONDS))[1]:
                task.cancel()
        if settings.elects:
            lease = f"epp-{source.namespace}-{source.name or 'endpoints'}.llm-d.ai"
            identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
            await lead_while_elected(client, source.namespace, lease, identity, serve_as_ready)
        else:
            await serve_as_ready()

    async def live() -> None:
        await picker.admin.start(settings.health)
        await picker.admin.start(settings.metrics)
        await picker.server.start(settings.grpc, tls.context)
        await tasks.race(stand_by_or_serve(), tasks.terminated())
        await drain(picker.server, settings.drain_seconds)

    async with Client(settings.kubeconfig) as client:
        pool = EndpointPool(source.name or str(source), config, _engine_tls(settings, config))
        discovery = Discovery(client, source, pool.set_members)
        policies = follow_policies(client, source, pool.set_policies) if source.name else []
        picker = Picker(pool, lambda: on_duty and discovery.synced, settings.heeds_subsets)
        try:
            await tasks.race(live(), tls.run(), discovery.run(), *(each.run() for each in policies))
        finally:
            pool.close()


def _read_config(text: str | None) -> Json:
    if text is None:
        # In a pool without prefill pods, it never splits a request.
        return default_config(disaggregated=True)
    try:
        parsed = parse_config(text, for_picker=True)
    except ConfigError as error:
        raise ConfigError(f"cannot use the EndpointPickerConfig: {error}") from error
    for note in parsed.notes:
        log.warning("%s", note)
    return parsed.config


def _engine_tls(settings: Settings, config: Json) -> ssl.SSLContext | None:
    source = Scheduler(config).find(MetricsSource) or MetricsSource()
    if (settings.engine_scheme or source.scheme) == "http":
        return None
    skips = (
        source.insecure_skip_verify if settings.skips_verification is None else settings.skips_verification
    )
    return verified(settings.cert_folder) if skips is False else unverified()
