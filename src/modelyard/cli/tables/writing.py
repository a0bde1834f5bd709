"""Predictions as CSV, beside the rows that they are for, with no cell that a spreadsheet would run."""

import csv
import io
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from modelyard.cli.output import as_cell, say
from modelyard.cli.tables.cells import NUMBER_FORMS, form_of
from modelyard.cli.tables.table import Table
from modelyard.errors import ModelyardError


class Sheet:
    """Writes with the input's delimiter and decimal mark, so that the same program opens it."""

    def __init__(self, table: Table | None) -> None:
        self._delimiter, self._decimal = (table.delimiter, table.decimal) if table else (",", ".")
        self._inputs = table.cells() if table else itertools.repeat(list[str]())
        self._input_names = table.names if table else []
        self._columns: list[str] | None = None
        # Such a file most likely came from Excel, which reads UTF-8 only after a byte-order mark.
        self._start = "\ufeff" if table and not table.is_plain_utf8 else ""

    def add(self, predictions: Sequence[Any]) -> None:
        answers = [dict(_cells("", prediction)) for prediction in predictions]
        rows: list[list[Any]] = []
        if self._columns is None:
            self._columns = list(dict.fromkeys(name for answer in answers for name in answer))
            if self._input_names is not None:
                rows.append([*self._input_names, *self._columns])
        for answer in answers:
            rows.append([*next(self._inputs), *(answer.pop(name, None) for name in self._columns)])
            if answer:
                raise ModelyardError("the predictions differ in shape, so they make no table; use -o json")
        say(self._start + "\n".join(map(self._line, rows)))
        self._start = ""

    def _line(self, row: list[Any]) -> str:
        line = io.StringIO()
        csv.writer(line, delimiter=self._delimiter).writerow(map(self._text, row))
        return line.getvalue().removesuffix("\r\n")

    def _text(self, value: Any) -> str:
        if not isinstance(value, str):
            return "" if value is None else str(value).replace(".", self._decimal)
        return (
            value if form_of(value) in NUMBER_FORMS else as_cell(value.replace("\r\n", "\n"), self._delimiter)
        )


def _cells(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A column for each number or text in a prediction."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _cells(f"{name}.{key}" if name else key, item)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _cells(f"{name or 'prediction'}.{index}", item)
    else:
        yield name or "prediction", value
