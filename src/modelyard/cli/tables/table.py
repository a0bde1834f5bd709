"""A CSV file as typed rows. All of it is checked first, and what it leaves open is asked, not guessed."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from modelyard.cli.output import did_you_mean, remark
from modelyard.cli.tables.cells import NUMBER_FORMS, Form, form_of
from modelyard.cli.tables.columns import Survey, decimal_mark, is_typed, reader
from modelyard.cli.tables.layout import Layout, Row
from modelyard.cli.tables.options import Reading
from modelyard.errors import ModelyardError

_TOTALS = ("total", "totals", "grand total", "sum")
_COLUMNS_SHOWN = 20


class Table:
    def __init__(self, label: str, text: str, reading: Reading, *, is_plain_utf8: bool = True) -> None:
        self._label, self.is_plain_utf8 = label, is_plain_utf8
        self._layout = Layout(label, text, reading.delimiter)
        self.delimiter = self._layout.delimiter
        rows = self._layout.rows()
        first = next(rows)
        surveys: list[Survey] = [{} for _ in first[1]]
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
        numbers = {self._index(word) for word in reading.numbers}
        self._typed = {
            i: surveys[i]
            for i in self._sent
            if i not in texts and is_typed(label, self._title(i), surveys[i], said_numbers=i in numbers)
        }
        self.decimal = decimal_mark(label, list(self._typed.values()), self.delimiter, reading.decimal)
        self._readers = [reader(self._typed.get(index), self.decimal) for index in self._sent]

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

    def advice(self) -> str:
        """For when a model refuses the rows. Its own words seldom name the column."""
        shown = [self._title(i) + " (text)" * (i not in self._typed) for i in self._sent[:_COLUMNS_SHOWN]]
        more = ", ..." * (len(self._sent) > _COLUMNS_SHOWN)
        return (
            f"The columns sent were {', '.join(shown)}{more}. --columns leaves out an id or a label, "
            "and --text sends digits as text"
        )

    def _title(self, index: int) -> str:
        return repr(self.names[index][:60]) if self.names else str(index + 1)

    def _data(self) -> Iterator[Row]:
        return islice(self._layout.rows(), int(self.names is not None), None)

    def _is_header(self, first: Row, below: list[Survey]) -> bool:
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
        if empty := [line for line in self._layout.empty_lines if first_line < line < last[0]]:
            remark(
                f"Warning: {self._label}:{min(empty)}: {len(empty)} row(s) of empty cells get no prediction; "
                "-o csv puts each prediction beside its row"
            )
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
        if len(set(self._sent)) < len(self._sent):
            raise ModelyardError("--columns names a column twice, which needs --positional")
        for index in self._sent:
            if not (name := self.names[index]) or uses[name] > 1:
                fault = f"shares the name {name!r}" if name else "has no name"
                raise ModelyardError(
                    f"{self._label}: column {index + 1} {fault}; see --columns, --positional"
                )
        return [self.names[index] for index in self._sent]


def _survey(surveys: list[Survey], row: Row) -> None:
    for survey, cell in zip(surveys, row[1], strict=True):
        if (form := form_of(cell)) not in survey:
            survey[form] = row[0], cell
