"""Measure, then print the figures and the target as Markdown. Progress goes to standard error."""

import dataclasses
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from benchmarks.harness.comparison import Target, markdown_table
from benchmarks.harness.processes import BenchmarkError
from benchmarks.picker import costs
from benchmarks.picker.contenders import ALONE, PICKED

PARTS = ("request", "chunk")
MOST_ADDED_MILLISECONDS = 2


def added(results: costs.Results, name: str) -> list[float]:
    """In each round, what it adds to the median latency of Envoy alone."""
    pairs = zip(results[name], results[ALONE], strict=True)
    return [ours.p50_milliseconds - alone.p50_milliseconds for ours, alone in pairs]


def table(title: str, results: costs.Results) -> str:
    rows = []
    for name, rounds in results.items():
        p50, p99, proxy, picker, rate = map(
            statistics.median, zip(*map(dataclasses.astuple, rounds), strict=True)
        )
        latencies = [f"{p50:.2f}", f"{statistics.median(added(results, name)):+.2f}", f"{p99:.2f}"]
        rows.append([name, *latencies, f"{proxy:.0f}", f"{picker:.0f}" if picker else "", f"{rate:,.0f}"])
    figures = ["p50 ms", "Over Envoy", "p99 ms", "Proxy's CPU µs", "Picker's CPU µs", "A second"]
    return markdown_table([title, *figures], rows)


def report(parts: Sequence[str], rounds: int, seconds: int) -> Iterator[str]:
    if "chunk" in parts:
        click.echo("chunk", err=True)
        yield table(f"A chunk, of {costs.PACED_STREAMS} streams", costs.per_chunk(rounds, 2 * seconds))
    if "request" in parts:
        click.echo("request", err=True)
        with tempfile.TemporaryDirectory() as scratch:
            by_connections = costs.per_request(rounds, seconds, Path(scratch))
        for count, results in by_connections.items():
            yield table(f"A 4 KB request, {count} at a time", results)
        shares = [each / MOST_ADDED_MILLISECONDS for each in added(by_connections[1], PICKED)]
        title = f"Latency added at p50, against {MOST_ADDED_MILLISECONDS} ms"
        yield markdown_table(Target.HEADINGS, [Target(title, shares, 1, at_most=True).row()])


@click.command()
@click.option("--rounds", default=6, show_default=True, type=click.IntRange(1), help="Turns for each.")
@click.option("--seconds", default=1, show_default=True, type=click.IntRange(1), help="Length of a turn.")
@click.option("--only", multiple=True, type=click.Choice(PARTS), help="Keep only this part. Repeatable.")
def main(rounds: int, seconds: int, only: tuple[str, ...]) -> None:
    """Compare Envoy and the picker with Envoy alone, and with the gateway."""
    try:
        for text in report(only or PARTS, rounds, seconds):
            click.echo(text)
    except BenchmarkError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
