"""What a run adds up to. Times are those of successes, since a quick refusal would flatter them."""

import math
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence

from modelyard.cli.bench.samples import Sample
from modelyard.cli.output import Columns
from modelyard.resources.kinds import Json

_PERCENTILES = (50, 90, 95, 99)
_TIMES = {"latencyMs": "Latency", "firstTokenMs": "First token", "perTokenMs": "Per token"}


class Tally:
    def __init__(self) -> None:
        self.seconds = self.cpu_seconds = 0.0
        self.total = self.failed = 0
        self._errors = Counter[str]()
        self._first_causes: dict[str, str] = {}
        self._latencies, self._first_tokens, self._gaps = array("d"), array("d"), array("d")
        self._prompt_tokens = self._output_tokens = 0

    def add(self, sample: Sample) -> None:
        self.total += 1
        if sample.error:
            self.failed += 1
            self._errors[sample.error] += 1
            self._first_causes.setdefault(sample.error, sample.cause)
            return
        self._latencies.append(sample.ended - sample.began)
        self._prompt_tokens += sample.usage.prompt_tokens if sample.usage else 0
        self._output_tokens += sample.tokens
        if sample.events:
            self._first_tokens.append(sample.first_token - sample.began)
        if sample.events > 1 and sample.tokens > 1:
            self._gaps.append((sample.last_token - sample.first_token) / (sample.tokens - 1))

    def report(self) -> Json:
        succeeded = self.total - self.failed
        report: Json = {
            "seconds": round(self.seconds, 3),
            "requests": self.total,
            "succeeded": succeeded,
            "requestsPerSecond": round(succeeded / self.seconds, 2),
            "errors": {
                error: {"count": count, "first": self._first_causes[error]}
                for error, count in sorted(self._errors.items())
            },
            "latencyMs": spread(self._latencies),
        }
        if self._output_tokens:
            report |= {
                "firstTokenMs": spread(self._first_tokens),
                "perTokenMs": spread(self._gaps),
                "promptTokens": self._prompt_tokens,
                "outputTokens": self._output_tokens,
                "outputTokensPerSecond": round(self._output_tokens / self.seconds, 2),
            }
        return report


def spread(seconds: Sequence[float]) -> Json | None:
    """In milliseconds. A percentile is by nearest rank, so it is a time that some request took."""
    if not seconds:
        return None
    ordered = sorted(seconds)
    figures = {
        "mean": math.fsum(ordered) / len(ordered),
        **{f"p{each}": ordered[math.ceil(each * len(ordered) / 100) - 1] for each in _PERCENTILES},
        "max": ordered[-1],
    }
    return {name: round(1000 * value, 3) for name, value in figures.items()}


def lines(report: Json) -> Iterator[str]:
    facts = [
        (
            "Requests",
            f"{report['requests']:,} in {report['seconds']:.1f} s, at most {report['concurrency']} at once",
        ),
        ("Throughput", f"{report['requestsPerSecond']:,.1f} successes/s"),
    ]
    if "outputTokens" in report:
        counts = f"{report['promptTokens']:,} in, {report['outputTokens']:,} out"
        facts.append(("Tokens", f"{report['outputTokensPerSecond']:,.1f} out/s; {counts}"))
    errors = [f"{each['count']:,} x {name}: {each['first'][:200]}" for name, each in report["errors"].items()]
    yield from Columns().lines([*facts, *(("Errors", text) for text in errors or ["none"])])
    times = {title: report[key] for key, title in _TIMES.items() if report.get(key)}
    if times:
        rows = [[title, *(f"{value:,.2f}" for value in each.values())] for title, each in times.items()]
        yield ""
        yield from Columns().lines([["ms", *report["latencyMs"]], *rows])
