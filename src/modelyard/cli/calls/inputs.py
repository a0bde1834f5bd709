"""What `predict` and `bench` are given to send: a whole request, or rows."""

import json
import math
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import click

from modelyard.cli.tables.options import Reading
from modelyard.cli.tables.table import Table
from modelyard.errors import ModelyardError

MAX_INPUT_BYTES = 2**30
# Parsed JSON takes about ten times its size, where a table is read row by row.
MAX_JSON_BYTES = 256 * 2**20

_NOT_TEXT = {b"PK\x03\x04": "a workbook or a zip", b"\xd0\xcf\x11\xe0": "a workbook", b"PAR1": "Parquet"}
_SPACE = re.compile(r"\s*")


@dataclass(frozen=True)
class Body:
    """Sent as it is."""

    value: Any


Rows = Table | list[Any]


def read_input(source: str | None, reading: Reading, *, raw: bool) -> Body | Rows:
    """`source` is a path, `-`, or JSON itself."""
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
        return Table(label, text.removeprefix("\ufeff"), reading)
    if len(data) > MAX_JSON_BYTES:
        raise ModelyardError(f"{label} is over {MAX_JSON_BYTES >> 20} MiB of JSON; split it, or use CSV")
    return _meaning(label, _json_values(label, text, first.start()), raw=raw)


def batches(rows: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(rows)
    while batch := list(islice(remaining, size)):
        yield batch


def _read(source: str | None) -> tuple[str, bytes]:
    if source is None and sys.stdin.isatty():
        raise click.UsageError("give a CSV or JSON file, JSON itself, or pipe either in")
    if source and source.lstrip().startswith(("[", "{")) and not _exists(source):
        return "the argument", source.encode(errors="surrogateescape")
    label = "<stdin>" if source in (None, "-") else str(source)
    try:
        with click.open_file(source or "-", "rb") as file:
            data = file.read(MAX_INPUT_BYTES + 1)
    except OSError as error:
        raise ModelyardError(f"cannot read {label}: {error.strerror}") from error
    if len(data) > MAX_INPUT_BYTES:
        raise ModelyardError(f"{label} is over {MAX_INPUT_BYTES >> 30} GiB; split it")
    return label, data


def _exists(path: str) -> bool:
    try:
        return Path(path).exists()
    except OSError:
        return False


def _json_values(label: str, text: str, start: int) -> list[Any]:
    """One value, or one for each line."""
    decoder = json.JSONDecoder(parse_constant=_constant, parse_float=_finite, object_pairs_hook=_unique)
    values = []
    try:
        while start < len(text):
            value, end = decoder.raw_decode(text, start)
            values.append(value)
            start = _SPACE.match(text, end).end()  # type: ignore[union-attr]
    except ValueError as error:
        raise ModelyardError(f"{label} is not valid JSON: {error}") from error
    except RecursionError as error:
        raise ModelyardError(f"{label} is nested too deeply") from error
    return values


def _constant(word: str) -> float | None:
    """Python writes NaN for a missing value, which the protocols spell null."""
    return None if word == "NaN" else _finite(word)


def _finite(word: str) -> float:
    if math.isinf(number := float(word)):
        raise ValueError(f"{word} is no finite number")
    return number


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError(
            f"the key {next(key for key, _ in pairs if found.pop(key, pairs) is pairs)!r} is repeated"
        )
    return found


def _meaning(label: str, values: list[Any], *, raw: bool) -> Body | list[Any]:
    first = values[0]
    is_body = raw or (isinstance(first, dict) and bool(first.keys() & {"instances", "inputs"}))
    if len(values) > 1:
        if is_body:
            raise ModelyardError(f"{label} holds {len(values)} requests; give one, or a row on each line")
        return values
    if is_body:
        return Body(first)
    if not first or not isinstance(first, list | dict):
        raise ModelyardError(f"{label} has no rows")
    if isinstance(first, dict):
        return _records(label, first)
    # A flat list with numbers is one row, and a list of texts is a row for each.
    is_flat = not any(isinstance(item, list | dict) for item in first)
    return [first] if is_flat and not all(isinstance(item, str) for item in first) else first


def _records(label: str, value: dict[str, Any]) -> list[Any]:
    """One record, or a list for each column."""
    if not all(isinstance(column, list) for column in value.values()):
        return [value]
    try:
        rows = [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
    except ValueError as error:
        raise ModelyardError(f"{label}: the columns differ in length; --raw sends it as it is") from error
    if not rows:
        raise ModelyardError(f"{label} has no rows")
    return rows
