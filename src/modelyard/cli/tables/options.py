"""The options that settle what a CSV file leaves open. `--help` imports this, so it needs only click."""

import functools
from dataclasses import dataclass
from typing import Any

import click

from modelyard.cli.options import Command


@dataclass(frozen=True)
class Reading:
    """None leaves it to the file."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    # By name or by number, from 1.
    columns: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    positional: bool = False


def reading_options(command: Command) -> Command:
    """Adds the options for CSV, and passes them on as `reading`."""

    @click.option("--header/--no-header", default=None, help="CSV: whether the first row names the columns.")
    @click.option("--columns", default="", metavar="A,B", help="CSV: send only these, in this order.")
    @click.option("--text", "texts", default="", metavar="A,B", help="CSV: these hold text, not numbers.")
    @click.option("--numbers", default="", metavar="A,B", help="CSV: these hold numbers, even as 007.")
    @click.option("--positional", is_flag=True, help="CSV: send rows without the columns' names.")
    @click.option("--delimiter", callback=_delimiter, metavar="CHAR", help="CSV: such as ';' or tab.")
    @click.option("--decimal", type=click.Choice([".", ","]), help="CSV: the decimal mark.")
    @click.option("--encoding", callback=_encoding, metavar="NAME", help="If not UTF-8 or UTF-16.")
    @functools.wraps(command)
    def with_reading(
        encoding: str | None,
        delimiter: str | None,
        decimal: str | None,
        header: bool | None,
        columns: str,
        texts: str,
        numbers: str,
        positional: bool,
        **others: Any,
    ) -> None:
        lists = _listed(columns), _listed(texts), _listed(numbers)
        reading = Reading(encoding, delimiter, decimal, header, *lists, positional)
        command(reading=reading, **others)

    return with_reading


def _listed(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


def _delimiter(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    if text in ("tab", "\\t"):
        return "\t"
    if text is not None and (len(text) != 1 or text in '"\r\n'):
        raise click.BadParameter("give one character, or the word tab")
    return text


def _encoding(ctx: click.Context, param: click.Parameter, name: str | None) -> str | None:
    try:
        "".encode(name or "utf-8")
    except LookupError as error:
        raise click.BadParameter(f"{name!r} is not an encoding such as cp1252 or latin-1") from error
    return name
