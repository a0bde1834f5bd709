"""What a cell's text stands for."""

import enum
import math
import re

# What pandas, R and spreadsheets write for a missing number.
_MISSING = frozenset(("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"))
_BOOLEANS = {"true": True, "false": False}
_SPACERS = " '\u2019\u00a0\u202f"
_OTHER_MARK = {".": ",", ",": "."}
# By the decimal mark. The other mark, or a space, may set thousands apart.
_NUMBERS = {
    mark: re.compile(
        rf"[-+\u2212]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_SPACERS}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, other in _OTHER_MARK.items()
}
# Most cells of a large file, told in one step.
_USUAL_NUMBER = re.compile(r"(0\d+)|-?\d+(\.(?:\d{1,2}|\d{4,}))?", re.ASCII)
_PLAIN = {
    mark: str.maketrans({mark: ".", "\u2212": "-"} | dict.fromkeys(other + _SPACERS))
    for mark, other in _OTHER_MARK.items()
}


class Form(enum.IntEnum):
    MISSING = enum.auto()
    BOOLEAN = enum.auto()
    TEXT = enum.auto()
    # 01234, which is more often a code than a number.
    PADDED = enum.auto()
    # A number with no mark; one that needs a decimal point, or a decimal comma; and 1.234 or 1,234.
    WHOLE = enum.auto()
    POINT = enum.auto()
    COMMA = enum.auto()
    POINT_OR_THOUSANDS = enum.auto()
    COMMA_OR_THOUSANDS = enum.auto()


NUMBER_FORMS = frozenset(Form) - {Form.MISSING, Form.BOOLEAN, Form.TEXT}


def form_of(cell: str) -> Form:
    if usual := _USUAL_NUMBER.fullmatch(cell):
        return Form.PADDED if usual[1] else Form.POINT if usual[2] else Form.WHOLE
    with_point, with_comma = _NUMBERS["."].fullmatch(cell), _NUMBERS[","].fullmatch(cell)
    if with_point and with_comma:
        return (
            Form.POINT_OR_THOUSANDS if "." in cell else Form.COMMA_OR_THOUSANDS if "," in cell else Form.WHOLE
        )
    if with_point or with_comma:
        return Form.POINT if with_point else Form.COMMA
    word = cell.lower()
    return Form.MISSING if word in _MISSING else Form.BOOLEAN if word in _BOOLEANS else Form.TEXT


def as_number(cell: str, decimal: str) -> int | float | None:
    """For a cell that is a number with that mark, or missing. Raises ValueError if it is too large."""
    if cell.lower() in _MISSING:
        return None
    plain = cell.translate(_PLAIN[decimal])
    if math.isinf(number := float(plain)):
        raise ValueError(f"{cell[:40]} is too large")
    return int(plain) if plain.lstrip("+-").isdecimal() and abs(number) < 2**63 else number


def as_boolean(cell: str) -> bool | None:
    return _BOOLEANS.get(cell.lower())
