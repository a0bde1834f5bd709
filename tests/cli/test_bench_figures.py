from modelyard.cli.bench.samples import Sample
from modelyard.cli.bench.tally import Tally, spread
from modelyard.cli.calls.chunks import Usage


def test_percentiles_are_by_nearest_rank():
    seconds = [millis / 1000 for millis in range(200, 0, -1)]
    assert spread(seconds) == {"mean": 100.5, "p50": 100, "p90": 180, "p95": 190, "p99": 198, "max": 200}
    assert spread([0.001, 0.002, 0.009])["p90"] == 9


def test_an_llms_figures_follow_its_usage_and_leave_failures_out():
    tally = Tally()
    tally.add(Sample(10, 13, first_token=10.5, last_token=12.5, events=3, usage=Usage(7, 5)))
    tally.add(Sample(10, 10.001, "429", "full"))
    tally.seconds = 4
    report = tally.report()
    means = [report[figure]["mean"] for figure in ("latencyMs", "firstTokenMs", "perTokenMs")]
    assert means == [3000, 500, 500]
    assert (report["requestsPerSecond"], report["outputTokensPerSecond"]) == (0.25, 1.25)
