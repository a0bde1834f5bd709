"""What a column holds, judged by all of its cells."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from modelyard.cli.output import remark
from modelyard.cli.tables.cells import NUMBER_FORMS, Form, as_boolean, as_number
from modelyard.errors import ModelyardError

# A column's first cell of each form, with its line.
Survey = dict[Form, tuple[int, str]]


def is_typed(label: str, column: str, survey: Survey, *, said_numbers: bool) -> bool:
    """Whether it holds numbers or booleans. A doubt is pointed out, as a model may take either in silence."""

    def about(cell: tuple[int, str], words: str) -> str:
        return f"{label}:{cell[0]}: {cell[1][:60]!r} {words}"

    has_numbers = said_numbers or bool(survey.keys() & NUMBER_FORMS)
    if odd := survey.get(Form.TEXT) or (survey.get(Form.BOOLEAN) if has_numbers else None):
        if said_numbers:
            raise ModelyardError(about(odd, f"is no number, and --numbers names column {column}"))
        if has_numbers:
            remark(f"Warning: {about(odd, f'is no number, so all of column {column} is sent as text')}")
        return False
    if said_numbers:
        return True
    if padded := survey.get(Form.PADDED):
        words = f"has a leading zero, so column {column} is sent as text; see --text, --numbers"
        remark(f"Warning: {about(padded, words)}")
        return False
    if survey.keys() == {Form.MISSING} and survey[Form.MISSING][1]:
        words = f"is sent as missing, like all of column {column}; if it is a word, use --text"
        remark(f"Warning: {about(survey[Form.MISSING], words)}")
    return True


def decimal_mark(label: str, surveys: Sequence[Survey], delimiter: str, given: str | None) -> str:
    seen = {form: cell for survey in reversed(surveys) for form, cell in survey.items()}
    marks = {".": Form.POINT, ",": Form.COMMA}
    if mark := given or next((mark for mark, form in marks.items() if form in seen), None):
        if odd := seen.get(Form.COMMA if mark == "." else Form.POINT):
            raise ModelyardError(
                f"{label}:{odd[0]}: {odd[1]!r} is no number where the decimal mark is {mark!r}; "
                "correct it, or name its column in --text"
            )
        return mark
    # Spreadsheets write semicolons where the comma is the decimal mark.
    mark, doubt = (",", Form.POINT_OR_THOUSANDS) if delimiter == ";" else (".", Form.COMMA_OR_THOUSANDS)
    if odd := seen.get(doubt):
        raise ModelyardError(
            f"{label}:{odd[0]}: the mark in {odd[1]!r} may set off decimals or thousands; "
            "add --decimal . or --decimal ,"
        )
    return mark


def reader(survey: Survey | None, decimal: str) -> Callable[[str], Any]:
    """With no survey, the column is text."""
    if survey is None:
        return lambda cell: cell or None
    return as_boolean if Form.BOOLEAN in survey else functools.partial(as_number, decimal=decimal)
