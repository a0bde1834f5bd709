"""Following what every gateway holds.

Gateways are found by their Pods and asked for their streams of reports, so they need not know who leads.
An answer is yes only when every live gateway says so: a silent gateway is unknown, never idle.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import httpx2
import msgspec

from modelyard.control.usage import RouteUsage, Totals
from modelyard.kube.client import Client
from modelyard.kube.informer import Informer
from modelyard.resources import keys, report
from modelyard.resources.kinds import SECRET, Json
from modelyard.resources.pods import is_ready
from modelyard.resources.report import PodReport, Report, Usage

log = logging.getLogger(__name__)

_SILENCE_SECONDS = 3 * report.HEARTBEAT_SECONDS
_FIRST_RETRY_SECONDS = 0.05
_LONGEST_RETRY_SECONDS = 1.0

_decode = msgspec.json.Decoder(Report).decode


def token_informer(client: Client, namespace: str = keys.SYSTEM_NAMESPACE) -> Informer:
    return Informer(client, SECRET, namespace=namespace, fields=f"metadata.name={report.TOKEN_SECRET}")


@dataclass
class _Holdings:
    """What one gateway last said. The maps are empty while it is silent."""

    heard: bool = False
    routes: dict[str, int] = field(default_factory=dict)
    pods: dict[str, PodReport] = field(default_factory=dict)
    usage: dict[str, RouteUsage] = field(default_factory=dict)

    def update(self, line: Report) -> list[str]:
        """Take in a line, and return the uids whose standing changed, counts of requests aside."""
        self.heard = True
        changed = list(line.routes)
        for uid, generation in line.routes.items():
            if generation is None:
                self.routes.pop(uid, None)
                self.usage.pop(uid, None)
            else:
                self.routes[uid] = generation
        for uid, pod in line.pods.items():
            before = self.pods.pop(uid, None)
            if pod is not None:
                self.pods[uid] = pod
            if before is None or pod is None or before.in_rotation != pod.in_rotation:
                changed.append(uid)
        return changed


class Gateways:
    def __init__(
        self, pods: Informer, token_secret: Informer, namespace: str = keys.SYSTEM_NAMESPACE
    ) -> None:
        # Called with the uids of the routes and pods that changed, or with None when any may have.
        self.listeners: list[Callable[[Iterable[str] | None], object]] = []
        # Called with the uids of the routes whose usage changed.
        self.usage_listeners: list[Callable[[Iterable[str]], object]] = []
        self._totals = Totals()
        self._namespace = namespace
        self._pods = pods
        self._token_secret = token_secret
        self._live: dict[str, _Holdings] = {}
        self._roster_changed = asyncio.Event()
        self._news = asyncio.Event()
        pods.listeners.append(self._on_pod)

    @property
    def any_live(self) -> bool:
        return bool(self._live)

    def urls(self) -> list[str]:
        """Those of the live gateways' reports."""
        return list(self._live)

    def heard(self) -> list[bool]:
        return [each.heard for each in self._live.values()]

    def hold_route(self, uid: str, generation: int) -> bool:
        return self.any_live and all(each.routes.get(uid, 0) >= generation for each in self._live.values())

    def have_in_rotation(self, pod_uid: str) -> bool:
        return self.any_live and all(_in_rotation(each, pod_uid) for each in self._live.values())

    def pod_reports(self, pod_uid: str) -> list[PodReport] | None:
        """One from each live gateway. None while any is silent, or does not have the pod."""
        found = [each.pods[pod_uid] for each in self._live.values() if pod_uid in each.pods]
        return found if found and len(found) == len(self._live) else None

    def have_left_rotation(self, pod_uid: str) -> bool:
        return all(each.heard and not _in_rotation(each, pod_uid) for each in self._live.values())

    def have_released(self, pod_uid: str) -> bool:
        return all(each.heard and pod_uid not in each.pods for each in self._live.values())

    def usage(self, route_uid: str, component: str) -> Usage | None:
        """Over all gateways, or None while any is silent. Totals count from when we first heard each."""
        if not (self._live and all(each.heard for each in self._live.values())):
            return None
        return self._totals.of(route_uid, component, self._latest(route_uid))

    def waiting(self, route_uid: str, component: str) -> int:
        """Callers that wait at the gateways that are heard. They need a replica, whoever else is silent."""
        return sum(each[component].waiting for each in self._latest(route_uid) if component in each)

    async def released(self, pod_uid: str) -> None:
        """Return once no gateway would send the pod a request, or still has one there."""
        while not self.have_released(pod_uid):
            await self._news.wait()

    async def run(self) -> None:
        followers: dict[str, tuple[_Holdings, asyncio.Task[None]]] = {}
        self._update_roster()
        # Reports are plain HTTP, so loading the system's certificates would only cost time.
        http = httpx2.AsyncClient(trust_env=False, verify=False, timeout=_SILENCE_SECONDS)
        async with http, asyncio.TaskGroup() as group:
            while True:
                self._roster_changed.clear()
                for url, (holdings, task) in list(followers.items()):
                    if self._live.get(url) is not holdings:
                        task.cancel()
                        del followers[url]
                for url in self._live.keys() - followers.keys():
                    holdings = self._live[url]
                    followers[url] = holdings, group.create_task(self._follow(http, url, holdings))
                await self._roster_changed.wait()

    def _latest(self, route_uid: str) -> list[RouteUsage]:
        return [each.usage.get(route_uid, {}) for each in self._live.values()]

    def _on_pod(self, old: Json | None, new: Json | None) -> None:
        if any(pod and keys.PART in pod["metadata"].get("labels", {}) for pod in (old, new)):
            self._update_roster()

    def _update_roster(self) -> None:
        urls = {url for pod in self._pods.in_namespace(self._namespace) if (url := _reports_url(pod))}
        if urls != self._live.keys():
            self._live = {url: self._live.get(url) or _Holdings() for url in urls}
            self._roster_changed.set()
            self._announce(None)

    async def _follow(self, http: httpx2.AsyncClient, url: str, holdings: _Holdings) -> None:
        delay = _FIRST_RETRY_SECONDS
        while True:
            try:
                await self._read(http, url, holdings)
            except (httpx2.HTTPError, msgspec.DecodeError) as error:
                if delay < _LONGEST_RETRY_SECONDS <= delay * 2:
                    log.warning("no reports from %s, still trying: %r", url, error)
            finally:
                was_heard, holdings.heard = holdings.heard, False
                holdings.routes.clear()
                holdings.pods.clear()
                holdings.usage.clear()
            if was_heard:
                self._announce(None)
            delay = _FIRST_RETRY_SECONDS if was_heard else min(delay * 2, _LONGEST_RETRY_SECONDS)
            await asyncio.sleep(delay)

    async def _read(self, http: httpx2.AsyncClient, url: str, holdings: _Holdings) -> None:
        token = report.token_in(self._token_secret.get(self._namespace, report.TOKEN_SECRET))
        if not token:
            return
        async with http.stream("GET", url, headers=[(b"Authorization", b"Bearer " + token)]) as response:
            response.raise_for_status()
            async for line in response.aiter_lines():
                self._hear(holdings, _decode(line))

    def _hear(self, holdings: _Holdings, line: Report) -> None:
        first = not holdings.heard
        changed = holdings.update(line)
        for uid, usage in line.usage.items():
            before = holdings.usage.pop(uid, {})
            # A first line's counts are of a time that we did not see, or have counted already.
            self._totals.add(uid, usage if first else before, usage, self._latest(uid))
            holdings.usage[uid] = usage
        if (first or None in line.routes.values()) and all(each.heard for each in self._live.values()):
            self._totals.keep_only([each.routes for each in self._live.values()])
        if first or changed:
            self._announce(None if first else changed)
        for listener in self.usage_listeners if line.usage else ():
            listener(line.usage.keys())

    def _announce(self, uids: Iterable[str] | None) -> None:
        self._news.set()
        self._news = asyncio.Event()
        for listener in self.listeners:
            listener(uids)


def _in_rotation(holdings: _Holdings, pod_uid: str) -> bool:
    pod = holdings.pods.get(pod_uid)
    return pod is not None and pod.in_rotation


def _reports_url(pod: Json) -> str | None:
    """A gateway is live while it is ready, even as it shuts down: it still takes requests then."""
    metadata = pod["metadata"]
    port = metadata.get("annotations", {}).get(keys.ADMIN_PORT)
    if metadata.get("labels", {}).get(keys.PART) != "gateway" or not port or not is_ready(pod):
        return None
    return str(httpx2.URL(scheme="http", host=pod["status"]["podIP"], port=int(port), path=report.PATH))
