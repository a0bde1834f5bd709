"""The controller's page for Prometheus. Only the leader tells of services, so that sums count each once."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from modelyard.control.controller import Controller
from modelyard.control.reasons import PENDING
from modelyard.control.status import conditions_of
from modelyard.http.exchange import Exchange
from modelyard.http.limits import KIB, MIB, Limits
from modelyard.http.server import Server
from modelyard.kube.informer import key_of
from modelyard.kube.metrics import WorkCollector
from modelyard.resources.kinds import SERVED_KINDS, Json

LEASE_NAME = "modelyard-controller"

_PREFIX = "modelyard_controller_"
_LIMITS = Limits(body_bytes=KIB, buffered_bytes=8 * MIB, connections=256)
_SERVICE = ("namespace", "name")


class ControllerMetrics(Collector):
    """Make it in the task that goes on to run the controller."""

    def __init__(self, controller: Controller) -> None:
        self._caches = controller._caches
        self._leads = False
        self._rollbacks = Counter[tuple[str, str]]()
        self._caches.rollouts.informer.listeners.append(self._on_rollout)
        work = WorkCollector()
        work.adopt_queues()
        self._registry = CollectorRegistry()
        self._registry.register(self)
        self._registry.register(work)
        ProcessCollector(registry=self._registry)
        self.server = Server(self._handle, _LIMITS)

    async def leading(self, lead: Callable[[], Awaitable[None]]) -> None:
        self._leads = True
        try:
            await lead()
        finally:
            self._leads = False

    def collect(self) -> Iterator[Metric]:
        leader = GaugeMetricFamily("leader_election_master_status", "1 while it leads.", labels=("name",))
        leader.add_metric((LEASE_NAME,), self._leads)
        gateways = GaugeMetricFamily(_PREFIX + "gateways", "Ready gateways.", labels=("state",))
        heard = [each.heard for each in self._caches.gateways._live.values()]
        gateways.add_metric(("heard",), heard.count(True))
        gateways.add_metric(("silent",), heard.count(False))
        yield from (leader, gateways, *self._of_services())

    def _of_services(self) -> list[Metric]:
        labels = (*_SERVICE, "kind", "reason")
        ready = GaugeMetricFamily(_PREFIX + "service_ready", "1 if it answers.", labels=labels)
        current = GaugeMetricFamily(_PREFIX + "service_up_to_date", "1 if its spec runs.", labels=labels)
        rollbacks = CounterMetricFamily(_PREFIX + "rollbacks", "Canaries rolled back.", labels=_SERVICE)
        totals = GaugeMetricFamily(_PREFIX + "services", "Services.", labels=("kind", "ready", "reason"))
        counts = Counter[tuple[str, str, str]]()
        for kind in SERVED_KINDS if self._leads else ():
            for service in self._caches.resources[kind]:
                holds, reason = _standing(service, "UpToDate")
                current.add_metric((*key_of(service), kind.name, reason), holds)
                holds, reason = _standing(service, "Ready")
                ready.add_metric((*key_of(service), kind.name, reason), holds)
                counts[kind.name, str(holds).lower(), reason] += 1
        for standing, count in counts.items():
            totals.add_metric(standing, count)
        # From zero, or `increase` would miss a service's first.
        for rollout in self._caches.rollouts.informer if self._leads else ():
            rollbacks.add_metric(key_of(rollout), self._rollbacks[key_of(rollout)])
        return [totals, ready, current, rollbacks]

    def _on_rollout(self, old: Json | None, new: Json | None) -> None:
        if old and new:
            self._rollbacks[key_of(new)] += len(_rejections(new) - _rejections(old)) if self._leads else 0
        elif old:
            del self._rollbacks[key_of(old)]

    def _handle(self, exchange: Exchange) -> None:
        if exchange.path == b"/metrics":
            exchange.respond(200, generate_latest(self._registry), CONTENT_TYPE_LATEST.encode())
        else:
            exchange.respond(404, b"this port serves /metrics\n", b"text/plain; charset=utf-8")


def _standing(service: Json, condition: str) -> tuple[bool, str]:
    found = conditions_of(service).get(condition, {})
    holds = found.get("status") == "True"
    return holds, "" if holds else found.get("reason") or PENDING


def _rejections(rollout: Json) -> set[str]:
    return {track.get("rejection", "") for track in rollout["spec"].get("tracks", ())} - {""}
