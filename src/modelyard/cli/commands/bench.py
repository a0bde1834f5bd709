from collections.abc import Callable

import click

from modelyard.cli import options
from modelyard.cli.calls.options import Access, access_options, input_argument, model_option, service_argument
from modelyard.cli.exits import FAILED, INTERRUPTED
from modelyard.cli.options import Command, Target
from modelyard.cli.output import remark, say
from modelyard.cli.tables.options import Reading, reading_options

_MOST_REQUESTS = 10_000_000
_MOST_SECONDS = 3600
_USUAL_SECONDS = 10
_BUSY_SHARE = 0.9


def _number_option(*flags: str, most: int, default: int | None, text: str) -> Callable[[Command], Command]:
    numbers = click.IntRange(1, most)
    return click.option(*flags, type=numbers, default=default, metavar="N", show_default=True, help=text)


def _seconds(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    seconds = None if text is None else options.duration(ctx, param, text)
    if seconds is not None and not 0 < seconds <= _MOST_SECONDS:
        raise click.BadParameter("must be above 0s, and at most 1h")
    return seconds


@click.command("bench")
@service_argument
@input_argument
@_number_option("-c", "--concurrency", most=1024, default=8, text="The most requests in flight.")
@_number_option("--requests", most=_MOST_REQUESTS, default=None, text="End after this many.")
@click.option(
    "-d", "--duration", callback=_seconds, help="Send for this long.  [default: 10s, unless --requests]"
)
@click.option("--rate", type=click.FloatRange(0.01, 1e6), metavar="N", help="Start this many a second.")
@_number_option("--batch-size", most=100_000, default=1, text="Rows in each request.")
@_number_option("--prompt-words", most=1_000_000, default=100, text="LLMs: the length of a made-up prompt.")
@_number_option("--max-tokens", most=1_000_000, default=64, text="LLMs: the longest reply to one.")
@click.option("-o", "--output", type=click.Choice(["table", "json"]), default="table", show_default=True)
@model_option
@reading_options
@access_options
@options.target_options
def command(
    target: Target,
    access: Access,
    reading: Reading,
    name: str,
    source: str | None,
    concurrency: int,
    requests: int | None,
    duration: float | None,
    rate: float | None,
    batch_size: int,
    prompt_words: int,
    max_tokens: int,
    raw: bool,
    output: str,
    model: str | None,
) -> None:
    """Load a service, and report its throughput and latency.

    The input is as for predict, or an OpenAI request. With none, requests are made up.
    """
    import json

    from modelyard import tasks
    from modelyard.cli.bench.bodies import Shape, bodies_for
    from modelyard.cli.bench.load import Limits, Load
    from modelyard.cli.bench.tally import lines
    from modelyard.cli.calls.endpoint import Endpoint
    from modelyard.cli.calls.inputs import read_input
    from modelyard.cli.calls.service import look_up

    service = look_up(target, name, access.timeout, model)
    given = read_input(source, reading, raw=raw, fields=service.request_fields) if source else None
    seconds = duration or (_MOST_SECONDS if requests else _USUAL_SECONDS)
    limits = Limits(concurrency, requests or _MOST_REQUESTS, seconds, rate)
    with Endpoint(target, access, service) as endpoint:
        path, bodies = bodies_for(endpoint, given, Shape(batch_size, prompt_words, max_tokens))
        load = Load(endpoint, path, bodies, limits)
    tasks.run(load.run())

    report = {"url": endpoint.url + path, "concurrency": concurrency, "rate": rate, **load.tally.report()}
    say(json.dumps(report, indent=2) if output == "json" else "\n".join(lines(report)))
    if load.tally.seconds > 1 and load.tally.cpu_seconds > _BUSY_SHARE * load.tally.seconds:
        remark("Warning: this command used a whole core, so the service may be faster than these figures.")
    if load.interrupted or not report["succeeded"]:
        raise click.exceptions.Exit(INTERRUPTED if load.interrupted else FAILED)
