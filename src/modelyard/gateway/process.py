"""The gateway as a process, fed from the Kubernetes API."""

import asyncio
import contextlib
import functools
import gc
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from modelyard import tasks
from modelyard.access.keys.feed import KeyFeed
from modelyard.access.quotas import usage
from modelyard.access.quotas.ledger import Ledger
from modelyard.access.reviews import Reviews
from modelyard.gateway.gateway import Gateway
from modelyard.gateway.replicas import trim_pod
from modelyard.gateway.tls import Tls
from modelyard.http.client import Pool
from modelyard.http.limits import Limits
from modelyard.http.sockets import allow_many_connections
from modelyard.kube.client import Client
from modelyard.kube.follower import Follower
from modelyard.kube.informer import Informer
from modelyard.resources import keys, report
from modelyard.resources.kinds import POD, SECRET, SERVING_ROUTE, SERVING_TENANT, Json
from modelyard.telemetry.observer import Observer

# How long early callers wait in the listen queue for the first table. After that they get 503.
_FIRST_TABLE_SECONDS = 5.0


@dataclass(frozen=True)
class Sockets:
    public: socket.socket
    internal: socket.socket
    admin: socket.socket
    kv_events: socket.socket | None = None
    grpc: socket.socket | None = None
    # Where the controller serves the key API, as HOST:PORT.
    key_api: str = ""
    tls: Tls = field(default_factory=Tls)


async def run_gateway(
    kubeconfig: Path | None,
    namespace: str,
    sockets: Sockets,
    shutdown_delay: float,
    drain_seconds: float,
    ledger: Ledger,
    token_audiences: Sequence[str] = (),
    observer: Observer | None = None,
) -> None:
    allow_many_connections()
    gateway = Gateway(Limits(), ledger, observer)
    if sockets.key_api:
        host, _, port = sockets.key_api.rpartition(":")
        gateway.key_api.controller = Pool(host, int(port))
        with contextlib.suppress(ValueError):
            gateway.egress.check.reserve(host, int(port))
    if sockets.kv_events:
        gateway.egress.check.reserve(*sockets.kv_events.getsockname()[:2])
        gateway.llm.events.listen(sockets.kv_events, namespace)

    async def live(informers: list[Follower]) -> None:
        await tasks.race(_serve(gateway, sockets, informers), tasks.terminated())
        await gateway.stop(shutdown_delay, drain_seconds)

    async with Client(kubeconfig) as client:
        _reserve_control_addresses(gateway, client.server, in_a_pod=kubeconfig is None)
        gateway.guard.identities.reviews = Reviews(client, token_audiences)
        informers = [*_feed(gateway, client, namespace), *sockets.tls.informers(client, namespace)]
        await tasks.race(live(informers), sockets.tls.run(), *(informer.run() for informer in informers))


def _reserve_control_addresses(gateway: Gateway, api: str, *, in_a_pod: bool) -> None:
    """A pod's loopback holds nothing of a user's, but may hold a sidecar's admin port."""
    url = urlsplit(api)
    host = "127.0.0.1" if url.hostname == "localhost" else url.hostname or ""
    with contextlib.suppress(ValueError):
        gateway.egress.check.reserve(host, url.port or 443)
    if in_a_pod:
        gateway.egress.check.reserve("127.0.0.1")


def _feed(gateway: Gateway, client: Client, namespace: str) -> list[Follower]:
    def on_secret(_: Json | None, secret: Json | None) -> None:
        gateway.key_api.token = report.token_in(secret)
        gateway.admin.set_token(gateway.key_api.token)

    def on_usage_secret(_: Json | None, secret: Json | None) -> None:
        gateway.admin.usage_token = report.token_in(secret)

    routes = Informer(client, SERVING_ROUTE)
    routes.listeners.append(gateway.table.on_route)
    pods = Informer(client, POD, labels=f"{keys.MANAGED_BY}={keys.MANAGER}", trim=trim_pod)
    pods.listeners += [gateway.table.replicas.on_pod, gateway.llm.events.on_pod, gateway.egress.check.on_pod]
    pods.listeners.append(functools.partial(gateway.peers.on_pod, namespace, socket.gethostname()))
    pods.listeners.append(gateway.entrance.companions.on_pod)
    tenants = Informer(client, SERVING_TENANT, namespace=namespace)
    tenants.listeners.append(gateway.tenants.on_tenant)
    token = Informer(client, SECRET, namespace=namespace, fields=f"metadata.name={report.TOKEN_SECRET}")
    token.listeners.append(on_secret)
    usage_token = Informer(client, SECRET, namespace=namespace, fields=f"metadata.name={usage.TOKEN_SECRET}")
    usage_token.listeners.append(on_usage_secret)
    providers = Informer(client, SECRET, namespace=namespace, fields=f"metadata.name={keys.PROVIDER_KEYS}")
    providers.listeners.append(gateway.external.on_keys)
    api_keys = KeyFeed(client, namespace, gateway.keys)
    api_keys.on_version = gateway.admin.key_news.on_version
    return [routes, pods, tenants, api_keys, providers, usage_token, token]


async def _serve(gateway: Gateway, sockets: Sockets, informers: list[Follower]) -> None:
    """Runs until it is cancelled."""

    async def synced() -> None:
        for informer in informers:
            await informer.synced.wait()
        await sockets.tls.ready()
        gateway.table.complete = True

    await gateway.start_admin(sockets.admin)
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(synced(), _FIRST_TABLE_SECONDS)
    await gateway.start_serving(
        sockets.public, sockets.internal, sockets.grpc, sockets.tls.for_usual_listeners
    )
    await sockets.tls.start(gateway)
    await synced()
    # Requests leave no cycles behind, and the collector can skip what start-up made.
    gc.freeze()
    await asyncio.Future()
