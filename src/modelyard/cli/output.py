"""Printing. Lines are never wrapped or styled, and text from objects cannot drive the terminal."""

import difflib
import re
from collections.abc import Iterable, Sequence

import click

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_GAP = 3


def plain(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def as_cell(text: str, delimiter: str = ",") -> str:
    """With no start of a formula, also where a spreadsheet splits the line at a delimiter of its own."""
    others = ",;\t\n".replace(delimiter, "")
    return re.sub(rf'(?:^|(?<=[{others}]))(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])', "'", plain(text))


def say(text: str = "") -> None:
    """A result, on standard output."""
    click.echo(plain(text))


def remark(text: str) -> None:
    """Progress, a warning or a note, on standard error."""
    click.echo(plain(text), err=True)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word; empty if no choice is near it."""
    folded = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(word.lower(), folded, 1, 0.7)
    return f"; did you mean {folded[near[0]]!r}?" if near else ""


class Columns:
    """Aligns rows. Columns only grow, so later rows line up with those already printed where they fit."""

    def __init__(self) -> None:
        self._widths: dict[int, int] = {}

    def lines(self, rows: Iterable[Sequence[object]]) -> list[str]:
        cells = [[plain(" ".join(str(cell).split())) for cell in row] for row in rows]
        for row in cells:
            for index, cell in enumerate(row):
                self._widths[index] = max(self._widths.get(index, 0), len(cell) + _GAP)
        return ["".join(cell.ljust(self._widths[i]) for i, cell in enumerate(row)).rstrip() for row in cells]
