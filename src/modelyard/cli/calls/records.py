"""JSON as rows, in the forms that people type and pandas writes."""

import json
import math
import re
from typing import Any

from modelyard.errors import ModelyardError

_SPACE = re.compile(r"\s*")


def json_values(label: str, text: str, start: int) -> list[Any]:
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


def rows_in(label: str, value: Any) -> list[Any]:
    rows = _of_object(label, value) if value and isinstance(value, dict) else value
    if not rows or not isinstance(rows, list):
        raise ModelyardError(f"{label} has no rows")
    # A flat list with numbers is one row, and a list of texts is a row for each.
    is_flat = not any(isinstance(item, list | dict) for item in rows)
    return [rows] if is_flat and not all(isinstance(item, str) for item in rows) else rows


def in_one_order(rows: list[Any]) -> list[Any]:
    """A model without names takes a batch's columns in the order of its first record, so all must agree."""
    if not all(isinstance(row, dict) for row in rows):
        return rows
    order = list(dict.fromkeys(name for row in rows for name in row))
    places = {name: place for place, name in enumerate(order)}
    return [
        row if list(row) == order else {name: row[name] for name in sorted(row, key=places.__getitem__)}
        for row in rows
    ]


def _of_object(label: str, value: dict[str, Any]) -> Any:
    """One record, or a table in one of the orientations of pandas' `to_json`."""
    parts = list(value.values())
    try:
        if value.keys() == {"schema", "data"}:
            return value["data"]
        if value.keys() - {"index"} == {"columns", "data"}:
            return [dict(zip(map(str, value["columns"]), row, strict=True)) for row in value["data"]]
        if all(isinstance(part, list) for part in parts):
            return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
        if not all(isinstance(part, dict) for part in parts):
            return [value]
        if all(map(str.isdecimal, value)) and not all(map(str.isdecimal, parts[0])):
            return parts
        if any(part.keys() != parts[0].keys() for part in parts):
            return [value]
        return [{name: column[index] for name, column in value.items()} for index in parts[0]]
    except (ValueError, TypeError) as error:
        raise ModelyardError(f"{label}: the columns differ in length; --raw sends it as it is") from error
