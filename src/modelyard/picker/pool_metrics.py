"""The picker's metrics of its pool, worked out when they are read."""

from collections.abc import Iterator
from itertools import accumulate
from statistics import fmean
from time import monotonic

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from modelyard.fleet.counters import BOUNDS
from modelyard.picker.pool import EndpointPool
from modelyard.scheduling.plugins.prefixes import ApproximateProducer

PREFIX = "llm_d_epp_"
_OUTCOMES = {"rejected-saturated": "RejectedCapacity", "rejected-ttl-expired": "EvictedTTL"}


def pool_families(pool: EndpointPool) -> Iterator[Metric]:
    now, endpoints = monotonic(), pool.endpoints.values()
    seen = [each.fresh_metrics(now) for each in endpoints]
    guesses = pool.scheduler.find(ApproximateProducer)
    blocks = len(pool.scheduler.precise or ()) + len(guesses.index if guesses else ())
    gauges = {
        "ready_endpoints": ("Endpoints that can be picked.", len(endpoints)),
        "average_queue_size": ("Requests that wait in an engine.", fmean([e.waiting for e in seen] or [0])),
        "average_kv_cache_utilization": ("From 0 to 1.", fmean([e.kv_usage for e in seen] or [0])),
        "inflight_requests": ("Requests at an endpoint.", sum(e.in_flight for e in endpoints)),
        "inflight_tokens": ("Prompt tokens yet to compute.", sum(e.in_flight_tokens for e in endpoints)),
        "prefix_indexer_size": ("Blocks that pods are thought to hold.", blocks),
        "flow_control_queue_size": ("Requests that wait in the picker.", len(pool.gate.waiting)),
        "flow_control_pool_saturation": ("1 or more when full.", pool.gate.saturation(now)),
    }
    for name, (meaning, value) in gauges.items():
        label = "inference_pool" if name.startswith("flow_control") else "name"
        gauge = GaugeMetricFamily(PREFIX + name, meaning, labels=[label])
        gauge.add_metric([pool.name], value)
        yield gauge

    labels, counters = ["inference_pool", "outcome"], pool.counters
    outcomes = CounterMetricFamily(PREFIX + "flow_control_requests", "Requests by outcome.", labels=labels)
    outcomes.add_metric([pool.name, "Dispatched"], pool.admitted)
    for reason, outcome in _OUTCOMES.items():
        outcomes.add_metric([pool.name, outcome], counters.rejections[reason])
    yield outcomes
    name, meaning = "flow_control_request_queue_duration_seconds", "Of requests that waited and went on."
    waits = HistogramMetricFamily(PREFIX + name, meaning, labels=labels)
    buckets = list(zip(BOUNDS, accumulate(counters.waits.buckets), strict=True))
    waits.add_metric([pool.name, "Dispatched"], buckets, counters.waits.seconds)
    yield waits
