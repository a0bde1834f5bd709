"""The controller's page for Prometheus. Only the leader tells of services, so that sums count each once."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from modelyard.control.caches import Caches
from modelyard.control.dependencies import Key
from modelyard.control.reasons import PENDING
from modelyard.control.status import conditions_of
from modelyard.kube.informer import key_of
from modelyard.kube.work import BOUNDS, Work
from modelyard.resources.keys import CONTROLLER_LEASE
from modelyard.resources.kinds import SERVED_KINDS, Json

_PREFIX = "modelyard_controller_"
_SERVICE = ("namespace", "name")
_RESULTS = ("success", "requeue_after", "requeue", "error")


class Page(Collector):
    def __init__(self, caches: Caches, leads: bool, rollbacks: Counter[Key], work: dict[str, Work]) -> None:
        self._caches, self._leads, self._rollbacks, self._work = caches, leads, rollbacks, work

    def render(self) -> tuple[bytes, bytes]:
        """The text, and its media type."""
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        return generate_latest(registry), CONTENT_TYPE_LATEST.encode()

    def collect(self) -> Iterator[Metric]:
        leader = GaugeMetricFamily("leader_election_master_status", "1 while it leads.", labels=("name",))
        leader.add_metric((CONTROLLER_LEASE,), self._leads)
        gateways = GaugeMetricFamily(_PREFIX + "gateways", "Ready gateways.", labels=("state",))
        heard = self._caches.gateways.heard()
        gateways.add_metric(("heard",), heard.count(True))
        gateways.add_metric(("silent",), heard.count(False))
        yield from (leader, gateways, *self._of_services(), *self._of_queues())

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

    def _of_queues(self) -> Iterator[Metric]:
        """Under controller-runtime's names, which dashboards made for KServe use."""
        prefix, by = "controller_runtime_", ("controller",)
        totals = CounterMetricFamily(prefix + "reconcile", "Reconciles ended.", labels=(*by, "result"))
        errors = CounterMetricFamily(prefix + "reconcile_errors", "Reconciles that failed.", labels=by)
        times = HistogramMetricFamily(prefix + "reconcile_time_seconds", "A reconcile's time.", labels=by)
        active = GaugeMetricFamily(prefix + "active_workers", "Reconciles under way.", labels=by)
        most = GaugeMetricFamily(prefix + "max_concurrent_reconciles", "Workers.", labels=by)
        depth = GaugeMetricFamily("workqueue_depth", "Keys that wait for a worker.", labels=("name", *by))
        for name, work in self._work.items():
            for result in _RESULTS:
                totals.add_metric((name, result), work.results[result])
            errors.add_metric((name,), work.results["error"])
            buckets = zip(map(floatToGoString, BOUNDS), accumulate(work.by_duration), strict=True)
            times.add_metric((name,), list(buckets), work.seconds)
            active.add_metric((name,), sum(queue.active for queue in work.running))
            most.add_metric((name,), sum(work.running.values()))
            depth.add_metric((name, name), sum(queue.depth for queue in work.running))
        yield from (totals, errors, times, active, most, depth)


def _standing(service: Json, condition: str) -> tuple[bool, str]:
    found = conditions_of(service).get(condition, {})
    holds = found.get("status") == "True"
    return holds, "" if holds else found.get("reason") or PENDING
