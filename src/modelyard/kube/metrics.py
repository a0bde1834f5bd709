"""What the work queues do, under controller-runtime's names, which dashboards made for KServe use."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Protocol

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

_BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, float("inf"))
_RESULTS = ("success", "requeue_after", "requeue", "error")


class Queue(Protocol):
    @property
    def depth(self) -> int: ...

    @property
    def active(self) -> int: ...


@dataclass
class Work:
    """That of the queues of one name."""

    results: Counter[str] = field(default_factory=Counter)
    by_duration: list[int] = field(default_factory=lambda: [0] * len(_BOUNDS))
    seconds: float = 0.0
    # Those that run at present, and their workers.
    running: dict[Queue, int] = field(default_factory=dict)

    def record(self, result: str, seconds: float) -> None:
        self.results[result] += 1
        self.by_duration[bisect_left(_BOUNDS, seconds)] += 1
        self.seconds += seconds


class WorkCollector(Collector):
    def __init__(self) -> None:
        self._work: dict[str, Work] = {}

    def adopt_queues(self) -> None:
        """Count for every queue that this task, or one that it starts, runs from now on."""
        _collector.set(self)

    def of(self, name: str) -> Work:
        return self._work.setdefault(name, Work())

    def collect(self) -> Iterator[Metric]:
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
            buckets = zip(map(floatToGoString, _BOUNDS), accumulate(work.by_duration), strict=True)
            times.add_metric((name,), list(buckets), work.seconds)
            active.add_metric((name,), sum(queue.active for queue in work.running))
            most.add_metric((name,), sum(work.running.values()))
            depth.add_metric((name, name), sum(queue.depth for queue in work.running))
        yield from (totals, errors, times, active, most, depth)


_collector: ContextVar[WorkCollector | None] = ContextVar("collector", default=None)


def work_of(module: str) -> Work:
    """A queue is named for the module that does its work, so `control.maas.tenants` is maas-tenants."""
    collector = _collector.get()
    return collector.of("-".join(module.split(".")[2:]).replace("_", "-")) if collector else Work()
