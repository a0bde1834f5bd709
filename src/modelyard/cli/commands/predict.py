import click

from modelyard.cli.calls.options import Access, access_options, input_argument, model_option, service_argument
from modelyard.cli.options import Target, target_options
from modelyard.cli.tables.options import Reading, reading_options


@click.command("predict")
@service_argument
@input_argument
@click.option("-o", "--output", type=click.Choice(["json", "csv"]), default="json", show_default=True)
@click.option(
    "--batch-size",
    type=click.IntRange(1),
    default=1000,
    metavar="ROWS",
    show_default=True,
    help="The most rows in one request.",
)
@click.option("--protocol", type=click.Choice(["v1", "v2"]), help="For rows.  [default: the service's]")
@model_option
@reading_options
@access_options
@target_options
def command(
    target: Target,
    access: Access,
    reading: Reading,
    name: str,
    source: str | None,
    output: str,
    batch_size: int,
    protocol: str | None,
    raw: bool,
    model: str | None,
) -> None:
    """Ask a service or a graph for predictions.

    The input is CSV or JSON, from a file or standard input. JSON may be rows, records or a whole request.
    """
    from modelyard.cli.calls.endpoint import Endpoint
    from modelyard.cli.calls.inputs import read_input
    from modelyard.cli.calls.predicting import Predictor
    from modelyard.cli.calls.service import look_up

    service = look_up(target, name, access.timeout, model)
    given = read_input(source, reading, raw=raw, fields=service.request_fields)
    with Endpoint(target, access, service) as endpoint:
        Predictor(endpoint, protocol, batch_size).print(given, as_csv=output == "csv")
