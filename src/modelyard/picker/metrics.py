"""The picker's metrics of requests, under llm-d's names, so that its dashboards and KEDA triggers work."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from modelyard.fleet.counters import DURATION_BUCKETS
from modelyard.picker.pool import EndpointPool
from modelyard.picker.pool_metrics import PREFIX, pool_families
from modelyard.scheduling.decisions import Decision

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
_LABELS = ("model_name", "target_model_name", "fairness_id", "priority")
# A caller chooses the names, so only so many become labels, and only once an engine has accepted them.
_MOST_MODELS, _MOST_FLOWS, _LONGEST_FLOW, _OTHER = 256, 256, 256, "other"
_DEFAULT_FLOW = "default-flow"
_REFUSALS = {429: "ResourceExhausted", 500: "Internal", 503: "ServiceUnavailable"}
_TOKEN_BUCKETS = [2**power for power in range(0, 21, 2)]
_DECISION_BUCKETS = (0.00005, 0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.05, 0.1)
_SHARE_BUCKETS = [tenths / 10 for tenths in range(11)]
# No generated text can hold this, since JSON escapes its quotes.
_USAGE = re.compile(rb'"(prompt|input|completion|output|cached)_tokens": ?(\d{1,9})\b')
_SIDES = {b"prompt": "input", b"completion": "output"}

# As the caller named it, and as the engine is told.
Models = tuple[str, str]


@dataclass(slots=True)
class Record:
    """What is known of a scheduled request."""

    models: Models
    flow: str
    priority: int
    began: float
    running: Gauge
    routed: bool = False
    # 0 until a reply begins.
    status: int = 0
    first_token_at: float = 0.0
    tail: bytes = b""


class Metrics(Collector):
    def __init__(self, pool: EndpointPool) -> None:
        self._pool = pool
        self._models: set[Models] = set()
        self._flows: set[tuple[Models, str]] = set()
        self._registry = registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(PREFIX + name, meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, buckets: Sequence[float], *labels: str) -> Histogram:
            return Histogram(PREFIX + name, meaning, labels, registry=registry, buckets=buckets)

        def seconds(name: str, meaning: str) -> Histogram:
            return histogram(f"request_{name}_seconds", meaning, DURATION_BUCKETS, *_LABELS)

        self._requests = counter("request", "Requests that were routed, and have ended.", *_LABELS)
        self._errors = counter("request_error", "Requests refused or failed.", *_LABELS, "error_code")
        self._attempts = counter("scheduler_attempts", "Choices of an endpoint.", "status")
        self._splits = counter("disagg_decision", "Whether prompts went elsewhere.", "decision_type")
        self._running = Gauge(PREFIX + "request_running", "Requests in flight.", _LABELS, registry=registry)
        self._durations = seconds("duration", "From a whole request to its reply's end.")
        self._first_tokens = seconds("ttft", "From a whole request to its first token.")
        self._later_tokens = seconds("streaming_tpot", "A stream's time for a later token.")
        self._tokens = {
            side: histogram(f"request_{side}_tokens", "From the reply's usage.", _TOKEN_BUCKETS, *_LABELS)
            for side in ("input", "output", "cached")
        }
        self._decisions = histogram("scheduler_e2e_duration_seconds", "To choose.", _DECISION_BUCKETS)
        self._hits = histogram("prefix_indexer_hit_ratio", "What the pod has of a prompt.", _SHARE_BUCKETS)

    def page(self) -> bytes:
        return generate_latest(self)

    def begin(self, models: Models, fairness_id: bytes, priority: int, now: float) -> Record:
        flow = _OTHER if len(fairness_id) > _LONGEST_FLOW else fairness_id.decode(errors="replace")
        flow = flow or _DEFAULT_FLOW
        running = self._running.labels(*self._labels(models, flow, priority))
        running.inc()
        return Record(models, flow, priority, now, running)

    def scheduled(self, record: Record, decision: Decision | None, seconds: float) -> None:
        self._decisions.observe(seconds)
        self._attempts.labels("success" if decision else "failure").inc()
        if decision:
            record.routed = True
            self._splits.labels("prefill-decode" if decision.prefill else "decode-only").inc()
            self._hits.observe(decision.cached_share)

    def refused_unread(self, status: int) -> None:
        self._errors.labels(_OTHER, _OTHER, _DEFAULT_FLOW, 0, _REFUSALS.get(status, "BadRequest")).inc()

    def end(self, record: Record, whole: bool, now: float) -> None:
        record.running.dec()
        succeeded = 200 <= record.status < 300
        if succeeded:
            self._admit_labels(record)
        labels = self._labels(record.models, record.flow, record.priority)
        if record.routed:
            self._requests.labels(*labels).inc()
        if not 200 <= record.status < 400:
            self._errors.labels(*labels, _error_code(record)).inc()
        if record.first_token_at:
            self._first_tokens.labels(*labels).observe(record.first_token_at - record.began)
        if not (succeeded and whole):
            return
        self._durations.labels(*labels).observe(now - record.began)
        usage = {_SIDES.get(side) or side.decode(): int(count) for side, count in _USAGE.findall(record.tail)}
        for side, count in usage.items():
            self._tokens[side].labels(*labels).observe(count)
        if record.first_token_at and (later := usage.get("output", 0) - 1) > 0:
            self._later_tokens.labels(*labels).observe((now - record.first_token_at) / later)

    def collect(self) -> Iterator[Metric]:
        for family in (*self._registry.collect(), *pool_families(self._pool)):
            family.samples = [each for each in family.samples if not each.name.endswith("_created")]
            yield family
            if name := _OLD_NAMES.get(family.name.removeprefix(PREFIX)):
                twin = Metric(name, family.documentation, family.type)
                twin.samples = [e._replace(name=e.name.replace(family.name, name)) for e in family.samples]
                yield twin

    def _admit_labels(self, record: Record) -> None:
        if len(self._models) < _MOST_MODELS:
            self._models.add(record.models)
        if len(self._flows) < _MOST_FLOWS and record.models in self._models:
            self._flows.add((record.models, record.flow))

    def _labels(self, models: Models, flow: str, priority: int) -> tuple[str, str, str, int]:
        if flow != _DEFAULT_FLOW and (models, flow) not in self._flows:
            flow = _OTHER
        named, target = models if models in self._models else (_OTHER, _OTHER)
        return named, target, flow, priority


def _error_code(record: Record) -> str:
    if not record.status:
        return "Cancelled"
    if not record.routed:
        return _REFUSALS.get(record.status, "Unknown")
    return "ModelServerError" if record.status >= 500 else "ModelServerClientError"
