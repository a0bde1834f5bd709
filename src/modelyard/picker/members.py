"""The addresses in a pool: each of its pods, on each of its ports."""

import asyncio
import ipaddress
import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from modelyard.http.sockets import host_port
from modelyard.kube.client import Client
from modelyard.kube.informer import Informer
from modelyard.resources.kinds import INFERENCE_POOL, POD, Json, Kind
from modelyard.resources.pods import is_serving
from modelyard.tasks import race

log = logging.getLogger(__name__)

OLD_GROUP = "inference.networking.x-k8s.io"
POOL_KINDS = {
    INFERENCE_POOL.group: INFERENCE_POOL,
    OLD_GROUP: Kind(INFERENCE_POOL.name, OLD_GROUP, "v1alpha2", INFERENCE_POOL.plural),
}
# Annotations by which a pod serves only some of the pool's ports.
_ACTIVE_PORTS = ("llm-d.ai/active-ports", "inference.networking.k8s.io/active-ports")


@dataclass(frozen=True)
class Selection:
    labels: str
    ports: tuple[int, ...]


@dataclass(frozen=True)
class Source:
    """An InferencePool, or else a `fixed` selection."""

    namespace: str
    name: str = ""
    group: str = INFERENCE_POOL.group
    fixed: Selection | None = None

    def __str__(self) -> str:
        return f"{self.namespace}/{self.fixed.labels if self.fixed else self.name}"


@dataclass(frozen=True)
class Member:
    name: str
    uid: str
    host: str
    port: int
    # The port's place among the pool's, which is the engine's data-parallel rank.
    rank: int
    labels: Mapping[str, str]
    ready: bool


# By `IP:PORT`.
Members = Mapping[bytes, Member]


class Discovery:
    """While the API is away, the last members stand."""

    def __init__(self, client: Client, source: Source, on_change: Callable[[Members], None]) -> None:
        # Whether the pool exists, and its pods have been listed.
        self.synced = False
        self._client, self._source, self._on_change = client, source, on_change
        self._selection = source.fixed
        self._reselected = asyncio.Event()

    async def run(self) -> None:
        source = self._source
        if source.fixed:
            await self._follow_selections()
            return
        kind, named = POOL_KINDS[source.group], f"metadata.name={source.name}"
        pools = Informer(self._client, kind, namespace=source.namespace, fields=named)
        pools.listeners.append(self._on_pool)
        await race(pools.run(), self._follow_selections(pools))

    def _on_pool(self, _: Json | None, pool: Json | None) -> None:
        if (selection := _selection_of(pool["spec"]) if pool else None) != self._selection:
            self._selection = selection
            self._reselected.set()

    async def _follow_selections(self, pools: Informer | None = None) -> None:
        if pools:
            await pools.synced.wait()
        while True:
            self._reselected.clear()
            if selection := self._selection:
                namespace = self._source.namespace
                pods = Informer(self._client, POD, namespace=namespace, labels=selection.labels, trim=_trim)
                await race(pods.run(), self._publish(pods, selection.ports), self._reselected.wait())
            else:
                log.warning("waiting for the InferencePool %s, with a selector", self._source)
                self.synced = False
                self._on_change({})
                await self._reselected.wait()

    async def _publish(self, pods: Informer, ports: tuple[int, ...]) -> None:
        changed = asyncio.Event()
        pods.listeners.append(lambda *_: changed.set())
        await pods.synced.wait()
        while True:
            changed.clear()
            members = (member for pod in pods for member in _members_of(pod, ports))
            # A new pod may have the address of one that is still being deleted.
            ready_last = sorted(members, key=lambda member: member.ready)
            self._on_change({host_port(each.host, each.port).encode(): each for each in ready_last})
            self.synced = True
            await changed.wait()


def _selection_of(spec: Json) -> Selection | None:
    if "targetPortNumber" in spec:
        labels, ports = spec.get("selector"), [spec["targetPortNumber"]]
    else:
        labels = spec.get("selector", {}).get("matchLabels")
        ports = [port["number"] for port in spec.get("targetPorts", ())]
    # An empty selector would take in every pod of the namespace.
    return Selection(",".join(map("=".join, sorted(labels.items()))), tuple(ports)) if labels else None


def _trim(pod: Json) -> Json:
    kept = ("uid", "name", "namespace", "resourceVersion", "labels", "deletionTimestamp")
    annotations, status = pod["metadata"].get("annotations") or {}, pod.get("status") or {}
    return {
        "metadata": {key: pod["metadata"][key] for key in kept if key in pod["metadata"]},
        "activePorts": next((annotations[key] for key in _ACTIVE_PORTS if key in annotations), None),
        "status": {key: status[key] for key in ("phase", "podIP", "conditions") if key in status},
    }


def _members_of(pod: Json, ports: tuple[int, ...]) -> Iterator[Member]:
    metadata, status = pod["metadata"], pod["status"]
    # A pod that has ended still shows an address, which may be another's by now.
    if not status.get("podIP") or status.get("phase") in ("Succeeded", "Failed"):
        return
    host = str(ipaddress.ip_address(status["podIP"]))
    active = None if pod["activePorts"] is None else {each.strip() for each in pod["activePorts"].split(",")}
    for rank, port in enumerate(ports):
        if active is not None and str(port) not in active:
            continue
        name = f"{metadata['namespace']}/{metadata['name']}" + (f"-rank-{rank}" if len(ports) > 1 else "")
        yield Member(name, metadata["uid"], host, port, rank, metadata.get("labels") or {}, is_serving(pod))
