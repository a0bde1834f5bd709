"""The picker's metrics, under llm-d's names, so that its dashboards and KEDA triggers go on working."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean
from time import monotonic

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from modelyard.fleet.counters import BOUNDS, DURATION_BUCKETS
from modelyard.picker.pool import EndpointPool
from modelyard.scheduling.decisions import Decision

_PREFIX = "llm_d_epp_"
_OLD_NAMES = {
    "request": "inference_objective_request",
    "request_error": "inference_objective_request_error",
    "request_running": "inference_objective_running_requests",
    "request_duration_seconds": "inference_objective_request_duration_seconds",
    "request_input_tokens": "inference_objective_input_tokens",
    "request_output_tokens": "inference_objective_output_tokens",
    "ready_endpoints": "inference_pool_ready_pods",
    "average_queue_size": "inference_pool_average_queue_size",
    "average_kv_cache_utilization": "inference_pool_average_kv_cache_utilization",
    "scheduler_e2e_duration_seconds": "inference_extension_scheduler_e2e_duration_seconds",
    "flow_control_queue_size": "inference_extension_flow_control_queue_size",
    "flow_control_pool_saturation": "inference_extension_flow_control_pool_saturation",
}
_LABELS = ("model_name", "target_model_name", "priority")
# A caller chooses the names, so only so many become labels, and only once an engine has accepted them.
_MOST_MODELS, _OTHER = 256, "other"
_ERROR_CODES = {400: "BadRequest", 413: "BadRequest", 415: "BadRequest", 429: "ResourceExhausted"}
_ERROR_CODES |= {0: "Cancelled", 503: "ServiceUnavailable"}
_TOKEN_BUCKETS = [2**power for power in range(0, 21, 2)]
_DECISION_BUCKETS = (0.00005, 0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.05, 0.1)
# No generated text can hold this, since JSON escapes its quotes.
_USAGE = re.compile(rb'"(prompt|input|completion|output|cached)_tokens": ?(\d{1,9})\b')
_SIDES = {b"prompt": "input", b"completion": "output"}


@dataclass(slots=True)
class Record:
    """What is known of a scheduled request."""

    models: tuple[str, str]
    priority: int
    began: float
    running: Gauge
    # 0 until a reply begins.
    status: int = 0
    first_token_at: float = 0.0
    tail: bytes = b""


class Metrics(Collector):
    def __init__(self, pool: EndpointPool) -> None:
        self._pool = pool
        self._accepted: set[tuple[str, str]] = set()
        self._registry = registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(_PREFIX + name, meaning, labels, registry=registry)

        def seconds(name: str, meaning: str) -> Histogram:
            return Histogram(_PREFIX + name, meaning, _LABELS, registry=registry, buckets=DURATION_BUCKETS)

        self._requests = counter("request", "Requests that have ended.", *_LABELS)
        self._errors = counter("request_error", "Those that failed.", *_LABELS, "error_code")
        self._attempts = counter("scheduler_attempts", "Choices of an endpoint.", "status")
        self._splits = counter("disagg_decision", "Whether prompts went elsewhere.", "decision_type")
        self._running = Gauge(_PREFIX + "request_running", "Requests in flight.", _LABELS, registry=registry)
        self._durations = seconds("request_duration_seconds", "From a whole request to its reply's end.")
        self._first_tokens = seconds("request_ttft_seconds", "From a whole request to its first token.")
        self._later_tokens = seconds("request_streaming_tpot_seconds", "A stream's time for a later token.")
        self._tokens = {
            side: Histogram(
                f"{_PREFIX}request_{side}_tokens",
                "As the reply's usage gives them.",
                _LABELS,
                registry=registry,
                buckets=_TOKEN_BUCKETS,
            )
            for side in ("input", "output", "cached")
        }
        name = _PREFIX + "scheduler_e2e_duration_seconds"
        self._decisions = Histogram(name, "The time to choose.", registry=registry, buckets=_DECISION_BUCKETS)

    def page(self) -> bytes:
        return generate_latest(self)

    def begin(self, named: str, target: str, priority: int, now: float) -> Record:
        running = self._running.labels(*self._labels((named, target), priority))
        running.inc()
        return Record((named, target), priority, now, running)

    def scheduled(self, decision: Decision | None, seconds: float) -> None:
        self._decisions.observe(seconds)
        self._attempts.labels("success" if decision else "failure").inc()
        if decision:
            self._splits.labels("prefill-decode" if decision.prefill else "decode-only").inc()

    def refused_unread(self, status: int) -> None:
        self._count((_OTHER, _OTHER, 0), status)

    def end(self, record: Record, now: float) -> None:
        record.running.dec()
        succeeded = 200 <= record.status < 300
        if succeeded and len(self._accepted) < _MOST_MODELS:
            self._accepted.add(record.models)
        labels = self._labels(record.models, record.priority)
        self._count(labels, record.status)
        if not succeeded:
            return
        self._durations.labels(*labels).observe(now - record.began)
        usage = {_SIDES.get(side) or side.decode(): int(count) for side, count in _USAGE.findall(record.tail)}
        for side, count in usage.items():
            self._tokens[side].labels(*labels).observe(count)
        if record.first_token_at:
            self._first_tokens.labels(*labels).observe(record.first_token_at - record.began)
            if (later := usage.get("output", 0) - 1) > 0:
                self._later_tokens.labels(*labels).observe((now - record.first_token_at) / later)

    def collect(self) -> Iterator[Metric]:
        for family in (*self._registry.collect(), *self._pool_families()):
            family.samples = [each for each in family.samples if not each.name.endswith("_created")]
            yield family
            if name := _OLD_NAMES.get(family.name.removeprefix(_PREFIX)):
                twin = Metric(name, family.documentation, family.type)
                twin.samples = [e._replace(name=e.name.replace(family.name, name)) for e in family.samples]
                yield twin

    def _labels(self, models: tuple[str, str], priority: int) -> tuple[str, str, int]:
        return (*models, priority) if models in self._accepted else (_OTHER, _OTHER, priority)

    def _count(self, labels: tuple[str, str, int], status: int) -> None:
        self._requests.labels(*labels).inc()
        if not 200 <= status < 400:
            self._errors.labels(*labels, _ERROR_CODES.get(status, "ModelServerError")).inc()

    def _pool_families(self) -> Iterator[Metric]:
        pool, now = self._pool, monotonic()
        endpoints = pool.endpoints.values()
        seen = [each.fresh_metrics(now) for each in endpoints]
        gauges = {
            "ready_endpoints": ("Endpoints that can be picked.", len(endpoints)),
            "average_queue_size": (
                "Requests that wait in an engine.",
                fmean([e.waiting for e in seen] or [0]),
            ),
            "average_kv_cache_utilization": ("From 0 to 1.", fmean([e.kv_usage for e in seen] or [0])),
            "inflight_requests": ("Requests at an endpoint.", sum(e.in_flight for e in endpoints)),
            "inflight_tokens": ("Prompt tokens yet to compute.", sum(e.in_flight_tokens for e in endpoints)),
            "flow_control_queue_size": ("Requests that wait in the picker.", len(pool.gate.waiting)),
            "flow_control_pool_saturation": ("1 or more when full.", pool.gate.saturation(now)),
        }
        for name, (meaning, value) in gauges.items():
            label = "inference_pool" if name.startswith("flow_control") else "name"
            gauge = GaugeMetricFamily(_PREFIX + name, meaning, labels=[label])
            gauge.add_metric([pool.name], value)
            yield gauge
        waits = pool.counters.waits
        yield HistogramMetricFamily(
            _PREFIX + "flow_control_request_queue_duration_seconds",
            "The time in the queue, of requests that waited and then went on.",
            buckets=list(zip(BOUNDS, accumulate(waits.buckets), strict=True)),
            sum_value=waits.seconds,
        )
