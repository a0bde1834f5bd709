"""What `predict` and `bench` are given to send: a whole request, or rows."""

import json
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import click

from modelyard.cli.calls.records import in_one_order, json_values, rows_in
from modelyard.cli.tables.options import Reading
from modelyard.cli.tables.table import Table
from modelyard.errors import ModelyardError

MAX_INPUT_BYTES = 2**30
# Parsed JSON takes about ten times its size, where a table is read row by row.
MAX_JSON_BYTES = 256 * 2**20

_NOT_TEXT = {b"PK\x03\x04": "a workbook or a zip", b"\xd0\xcf\x11\xe0": "a workbook", b"PAR1": "Parquet"}


@dataclass(frozen=True)
class Body:
    """Sent as it is."""

    value: Any


Rows = Table | list[Any]


def read_input(source: str | None, reading: Reading, *, raw: bool, fields: Collection[str]) -> Body | Rows:
    """`source` is a path, `-`, or JSON itself. An object with one of the `fields` is a whole request."""
    label, data = _read(source)
    if kind := _NOT_TEXT.get(data[:4]):
        raise ModelyardError(f"{label} is {kind}; save it as CSV")
    encoding = reading.encoding or json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeError as error:
        raise ModelyardError(
            f"{label} is not valid {encoding} ({error}); save it as UTF-8, or name its encoding, "
            "as in --encoding cp1252"
        ) from error
    first = re.search(r"[^\s\ufeff]", text)
    if first is None:
        raise ModelyardError(f"{label} is empty")
    is_json = label.lower().endswith((".json", ".jsonl", ".ndjson")) or (
        first[0] in "[{" and not label.lower().endswith((".csv", ".tsv"))
    )
    if not (raw or is_json):
        return Table(label, text.removeprefix("\ufeff"), reading, is_plain_utf8=encoding == "utf-8")
    if replace(reading, encoding=None) != Reading():
        raise click.UsageError(f"{label} is JSON, and options such as --columns and --text are for CSV")
    if len(data) > MAX_JSON_BYTES:
        raise ModelyardError(f"{label} is over {MAX_JSON_BYTES >> 20} MiB of JSON; split it, or use CSV")
    value, *others = json_values(label, text, first.start())
    if not (raw or (isinstance(value, dict) and value.keys() & fields)):
        return in_one_order([value, *others] if others else rows_in(label, value))
    if others:
        raise ModelyardError(f"{label} holds {1 + len(others)} requests; give one, or a row on each line")
    return Body(value)


def batches(rows: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(rows)
    while batch := list(islice(remaining, size)):
        yield batch


def _read(source: str | None) -> tuple[str, bytes]:
    if source is None and sys.stdin.isatty():
        raise click.UsageError("give a CSV or JSON file, JSON itself, or pipe either in")
    # Unlike a Path, this takes a name of any length.
    if source and source.lstrip().startswith(("[", "{")) and not os.path.exists(source):  # noqa: PTH110
        return "the argument", source.encode(errors="surrogateescape")
    label = "<stdin>" if source in (None, "-") else str(source)
    try:
        with click.open_file(source or "-", "rb") as file:
            data = file.read(MAX_INPUT_BYTES + 1)
    except OSError as error:
        hint = f"; as an argument, a row is '[{label}]'" if re.fullmatch(r"[-\d., ]+", label) else ""
        raise ModelyardError(f"cannot read {label}: {error.strerror}{hint}") from error
    if len(data) > MAX_INPUT_BYTES:
        raise ModelyardError(f"{label} is over {MAX_INPUT_BYTES >> 30} GiB; split it")
    return label, data
