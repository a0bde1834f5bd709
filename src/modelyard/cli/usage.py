"""Usage summed into lines, and printed as a table, JSON or CSV."""

import csv
import io
import json
import re
from collections.abc import Iterable

from modelyard.access.quotas.sums import SUMS, Line, summed
from modelyard.access.quotas.usage import Row
from modelyard.cli.output import Columns, as_cell


def _table(columns: list[str], lines: list[Line]) -> str:
    headings = [re.sub("(?=[A-Z])", " ", column.removesuffix("Tokens")).upper() for column in columns]
    rows = [[cell if cell != "" else "-" for cell in line] for line in lines]
    return "".join(f"{text}\n" for text in Columns().lines([headings, *rows]))


def _json(columns: list[str], lines: list[Line]) -> str:
    return json.dumps([dict(zip(columns, line, strict=True)) for line in lines], indent=4) + "\n"


def _csv(columns: list[str], lines: list[Line]) -> str:
    text = io.StringIO()
    safe = ([as_cell(str(cell)) for cell in line] for line in lines)
    csv.writer(text).writerows([columns, *safe])
    return text.getvalue()


FORMATS = {"table": _table, "json": _json, "csv": _csv}


def formatted(rows: Iterable[Row], by: list[str], output: str) -> str:
    return FORMATS[output]([*by, *SUMS], summed(rows, by))
