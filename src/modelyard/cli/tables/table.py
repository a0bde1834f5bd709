"""A CSV file as typed rows. All of it is checked first, and what it leaves open is asked, not guessed."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from modelyard.cli.output import did_you_mean, remark
from modelyard.cli.tables.cells import NUMBER_FORMS, Form, as_boolean, as_number, form_of
from modelyard.cli.tables.layout import Layout, Row
from modelyard.cli.tables.options import Reading
from modelyard.errors import ModelyardError

_TOTALS = ("total", "totals", "grand total", "sum")

# A column's first cell of each form, with its line.
_Survey = dict[Form, tuple[int, str]]


class Table:
    def __init__(self, label: str, text: str, reading: Reading) -> None:
        self._label = label
        self._layout = Layout(label, text, reading.delimiter)
        self.delimiter = self._layout.delimiter
        rows = self._layout.rows()
        first = next(rows)
        surveys: list[_Survey] = [{} for _ in first[1]]
        self._count, last = 0, first
        for last in rows:
            _survey(surveys, last)
            self._count += 1
        has_header = self._is_header(first, surveys) if reading.header is None else reading.header
        self.names = first[1] if has_header else None
        if not has_header:
            _survey(surveys, first)
            self._count += 1
        self._check_outline(first[0], last)

        # pandas and R leave the name of their index empty.
        usual = range(int(bool(self.names and not self.names[0])), len(surveys))
        self._sent = [self._index(word) for word in reading.columns] or list(usual)
        # One column needs no name, and a model of texts takes none.
        self._keys = None if reading.positional or len(self._sent) == 1 else self._names_sent()
        texts = {self._index(word) for word in reading.texts}
        typed = {i: surveys[i] for i in self._sent if i not in texts and self._is_typed(i, surveys[i])}
        self.decimal = self._decimal_mark(list(typed.values()), reading.decimal)
        self._readers = [self._reader(typed.get(index)) for index in self._sent]

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        for line, cells in self._data():
            try:
                values = [read(cells[index]) for index, read in zip(self._sent, self._readers, strict=True)]
            except ValueError as error:
                raise ModelyardError(f"{self._label}:{line}: {error}") from error
            yield dict(zip(self._keys, values, strict=True)) if self._keys else values

    def cells(self) -> Iterator[list[str]]:
        """Each row as it was written, with the columns that are not sent."""
        return (cells for _, cells in self._data())

    def _data(self) -> Iterator[Row]:
        return islice(self._layout.rows(), int(self.names is not None), None)

    def _is_header(self, first: Row, below: list[_Survey]) -> bool:
        line, cells = first
        pairs = [(form_of(cell), survey.keys()) for cell, survey in zip(cells, below, strict=True)]
        has_numbers = any(form in NUMBER_FORMS for form, _ in pairs)
        names_numbers = any(form is Form.TEXT and forms & NUMBER_FORMS for form, forms in pairs)
        # As pandas heads the columns of an array.
        counts = len(cells) > 1 and [*filter(None, cells)] == [*map(str, range(sum(map(bool, cells))))]
        if names_numbers and not has_numbers:
            return True
        if (
            has_numbers
            and not counts
            and not any(form is Form.TEXT and forms and Form.TEXT not in forms for form, forms in pairs)
        ):
            return False
        raise ModelyardError(
            f"{self._label}:{line}: cannot tell whether {self.delimiter.join(cells)[:80]!r} is a header "
            "or a row; add --header or --no-header"
        )

    def _check_outline(self, first_line: int, last: Row) -> None:
        if not self._count:
            raise ModelyardError(f"{self._label} has a header and no rows")
        for line, cells in self._layout.titles:
            if self.names is None:
                raise ModelyardError(f"{self._label}:{line}: has one cell, and line {first_line} has several")
            remark(f"Note: {self._label}:{line}: skipped {cells[0][:60]!r}, which is above the header")
        if (word := next(filter(None, last[1]))).lower().rstrip(":") in _TOTALS:
            remark(f"Warning: {self._label}:{last[0]}: begins with {word!r}, and is sent like any other row")

    def _index(self, word: str) -> int:
        names = self.names or []
        if word in names:
            return names.index(word)
        if word.isdecimal() and 1 <= int(word) <= self._layout.width:
            return int(word) - 1
        hint = did_you_mean(word, names) or f"; give a name in its header, or 1 to {self._layout.width}"
        raise ModelyardError(f"{self._label} has no column {word!r}{hint}")

    def _names_sent(self) -> list[str] | None:
        if self.names is None:
            return None
        uses = Counter(self.names)
        for index in self._sent:
            if not (name := self.names[index]) or uses[name] > 1:
                fault = f"shares the name {name!r}" if name else "has no name"
                raise ModelyardError(
                    f"{self._label}: column {index + 1} {fault}; see --columns, --positional"
                )
        return [self.names[index] for index in self._sent]

    def _is_typed(self, index: int, survey: _Survey) -> bool:
        has_numbers = bool(survey.keys() & NUMBER_FORMS)
        odd = survey.get(Form.TEXT) or (survey.get(Form.BOOLEAN) if has_numbers else None)
        if odd and has_numbers:
            column = repr(self.names[index]) if self.names else index + 1
            remark(
                f"Warning: {self._label}:{odd[0]}: {odd[1][:60]!r} is no number, "
                f"so all of column {column} is sent as text"
            )
        return not odd

    def _decimal_mark(self, surveys: list[_Survey], given: str | None) -> str:
        seen = {form: cell for survey in reversed(surveys) for form, cell in survey.items()}
        marks = {".": Form.POINT, ",": Form.COMMA}
        if mark := given or next((mark for mark, form in marks.items() if form in seen), None):
            if odd := seen.get(Form.COMMA if mark == "." else Form.POINT):
                raise ModelyardError(
                    f"{self._label}:{odd[0]}: {odd[1]!r} is no number where the decimal mark is {mark!r}; "
                    "correct it, or name its column in --text"
                )
            return mark
        # Spreadsheets write semicolons where the comma is the decimal mark.
        mark, doubt = (
            (",", Form.POINT_OR_THOUSANDS) if self.delimiter == ";" else (".", Form.COMMA_OR_THOUSANDS)
        )
        if odd := seen.get(doubt):
            raise ModelyardError(
                f"{self._label}:{odd[0]}: the mark in {odd[1]!r} may set off decimals or thousands; "
                "add --decimal . or --decimal ,"
            )
        return mark

    def _reader(self, survey: _Survey | None) -> Callable[[str], Any]:
        if survey is None:
            return lambda cell: cell or None
        return as_boolean if Form.BOOLEAN in survey else functools.partial(as_number, decimal=self.decimal)


def _survey(surveys: list[_Survey], row: Row) -> None:
    for survey, cell in zip(surveys, row[1], strict=True):
        if (form := form_of(cell)) not in survey:
            survey[form] = row[0], cell
