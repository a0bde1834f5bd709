"""Where a CSV file's cells are: its delimiter, and the rows that belong to the table."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from modelyard.errors import ModelyardError

MAX_CELL_CHARACTERS = 16 * 2**20

# A comma comes late, since the numbers in a file with another delimiter often hold one.
_DELIMITERS = "\t;,|"
_SAMPLE_ROWS = 200
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
# How Excel is told the delimiter.
_DECLARATION = re.compile(r'"?sep=([^\r\n])"?[ \t]*(?=[\r\n])', re.IGNORECASE)

# The line on which it ends, and its cells.
Row = tuple[int, list[str]]


class Layout:
    def __init__(self, label: str, text: str, delimiter: str | None) -> None:
        csv.field_size_limit(MAX_CELL_CHARACTERS)
        declared = _DECLARATION.match(text)
        self._label, self._text, self._start = label, text, declared.end() if declared else 0
        # Of the rows read so far, those with cells that are all empty.
        self.empty_lines: set[int] = set()
        self.delimiter = delimiter or (declared[1] if declared else self._likeliest_delimiter())
        sample = list(islice(self._rows(self.delimiter), _SAMPLE_ROWS))
        if not sample:
            raise ModelyardError(f"{label} has no rows")
        # Lines of one cell above a table that is clearly wider.
        self.titles: list[Row] = []
        if _usual([sum(map(bool, cells)) for _, cells in reversed(sample)])[0] > 2:
            while not any(sample[0][1][1:]):
                self.titles.append(sample.pop(0))
        self.width = len(sample[0][1])
        while self.width > 1 and not any(any(cells[self.width - 1 :]) for _, cells in sample):
            self.width -= 1

    def rows(self) -> Iterator[Row]:
        """All have the table's width."""
        for line, cells in islice(self._rows(self.delimiter), len(self.titles), None):
            if len(cells) < self.width or any(cells[self.width :]):
                raise ModelyardError(
                    f"{self._label}:{line}: has {len(cells)} cell(s), and the first row has {self.width}; "
                    f"quote any cell that holds {self.delimiter!r}, or name the right --delimiter"
                )
            yield line, cells[: self.width]

    def _rows(self, delimiter: str, *, strict: bool = True) -> Iterator[Row]:
        lines = (found[0] for found in _LINE.finditer(self._text, self._start))
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        began = 1
        try:
            for cells in reader:
                if any(stripped := [cell.strip() for cell in cells]):
                    yield reader.line_num, stripped
                elif cells and strict:
                    self.empty_lines.add(reader.line_num)
                began = reader.line_num + 1
        except csv.Error as error:
            raise ModelyardError(f"{self._label}:{began}: {error}; check the quotes in that row") from error

    def _likeliest_delimiter(self) -> str:
        """The one that splits the most rows alike. A file that none splits has one column."""

        def evenness(delimiter: str) -> float:
            rows = islice(self._rows(delimiter, strict=False), _SAMPLE_ROWS)
            width, share = _usual([len(cells) for _, cells in rows][::-1])
            return share if width > 1 else 0

        best = max(_DELIMITERS, key=evenness)
        return best if evenness(best) else ","


def _usual(numbers: list[int]) -> tuple[int, float]:
    """The commonest, or the first of those, and its share."""
    number, count = Counter(numbers).most_common(1)[0] if numbers else (0, 0)
    return number, count / max(len(numbers), 1)
