"""KServe's latency histograms. They are plain counters, because a client library's locks cost too much."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

from prometheus_client import CONTENT_TYPE_LATEST, Histogram, generate_latest
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

CONTENT_TYPE = CONTENT_TYPE_LATEST.encode()

_BOUNDS = Histogram.DEFAULT_BUCKETS
_STAGES = ("preprocess", "predict", "postprocess")


class _Stage:
    def __init__(self) -> None:
        self.counts = [0] * len(_BOUNDS)
        self.total = 0.0


class Metrics:
    def __init__(self, model_name: str) -> None:
        self.model_name = model_name
        self.stages = {name: _Stage() for name in _STAGES}
        self.explaining: _Stage | None = None

    def observe(self, *seconds: float) -> None:
        """Record one request: its time in each stage."""
        for stage, spent in zip(self.stages.values(), seconds, strict=True):
            stage.counts[bisect_left(_BOUNDS, spent)] += 1
            stage.total += spent

    def observe_explanation(self, seconds: float) -> None:
        stage = self.explaining = self.explaining or _Stage()
        stage.counts[bisect_left(_BOUNDS, seconds)] += 1
        stage.total += seconds


class MetricsPage(Collector):
    def __init__(self, models: Sequence[Metrics]) -> None:
        self._models = models

    def collect(self) -> list[HistogramMetricFamily]:
        families = []
        for name in (*_STAGES, "explain"):
            family = HistogramMetricFamily(
                f"request_{name}_seconds", f"Time that a request spent in {name}", labels=["model_name"]
            )
            for model in self._models:
                if stage := model.stages.get(name, model.explaining):
                    buckets = list(zip(map(floatToGoString, _BOUNDS), accumulate(stage.counts), strict=True))
                    family.add_metric([model.model_name], buckets, stage.total)
            families.append(family)
        return families

    def render(self) -> bytes:
        return generate_latest(self)
