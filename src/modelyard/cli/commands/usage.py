"""`modelyard usage`: the tokens that subscriptions' users have used, and their cost."""

import re
from datetime import UTC, date, datetime, timedelta

import click

from modelyard.cli import options
from modelyard.cli.options import Target
from modelyard.cli.output import did_you_mean, remark
from modelyard.resources.keys import SYSTEM_NAMESPACE

_GROUPS = ("day", "tenant", "subscription", "user", "model", "organization", "costCenter")


def _day(ctx: click.Context, param: click.Parameter, text: str | None) -> date | None:
    if text is None:
        return None
    if re.fullmatch(r"\d{1,4}d", text):
        return datetime.now(UTC).date() - timedelta(days=int(text[:-1]))
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a day such as 2026-03-01, or 7d for a week ago") from None


def _groups(ctx: click.Context, param: click.Parameter, text: str) -> list[str]:
    names = list(dict.fromkeys(name.strip() for name in text.split(",")))
    for name in names:
        if name not in _GROUPS:
            raise click.BadParameter(f"{name!r} is none of {', '.join(_GROUPS)}{did_you_mean(name, _GROUPS)}")
    return names


@click.command("usage")
@click.option("--since", callback=_day, metavar="DAY", help="The first day.  [default: the earliest kept]")
@click.option("--until", callback=_day, metavar="DAY", help="The last day.  [default: today]")
@click.option("--tenant", metavar="NAME", help="Only this tenant's usage.")
@click.option(
    "--by",
    default="tenant,subscription,user,model",
    callback=_groups,
    metavar="COLUMNS",
    show_default=True,
    help=f"What each line is a sum for, among {', '.join(_GROUPS)}.",
)
@click.option("-o", "--output", type=click.Choice(["table", "json", "csv"]), default="table")
@options.target_options
def command(
    target: Target, since: date | None, until: date | None, tenant: str | None, by: list[str], output: str
) -> None:
    """Show the tokens used under subscriptions, and their cost.

    A DAY is a date in UTC, such as 2026-03-01, or a number of days ago, such as 7d.
    On a cluster, -n names the namespace that modelyard is installed in, if it is not modelyard-system.
    """
    from modelyard.access.quotas import sums
    from modelyard.access.quotas.statements import read_rows
    from modelyard.cli import connection, usage
    from modelyard.kube.client import Client

    days = sums.day_number(since or sums.FIRST_DAY), sums.day_number(until or date.max)
    if days[0] > days[1]:
        raise click.UsageError(f"--since {since} is after --until {until}")

    async def show(client: Client) -> None:
        namespace = target.namespace or SYSTEM_NAMESPACE
        rows = await read_rows(client, namespace, *days, direct=target.is_local, remark=remark)
        rows = [row for row in rows if tenant in (None, row.labels.tenant)]
        if output == "table" and not rows:
            remark("No usage is recorded for that.")
        else:
            click.echo(usage.formatted(rows, by, output), nl=False)

    connection.run(target, show)
