"""Usage summed into lines."""

from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from decimal import Decimal

from modelyard.access.quotas.usage import EXACT, Row

Line = list[str | int]

FIRST_DAY = date(1970, 1, 1)
SUMS = ("requests", "inputTokens", "outputTokens", "totalTokens", "estimatedTokens", "cost")


def day_number(day: date) -> int:
    return max(0, (day - FIRST_DAY).days)


def summed(rows: Iterable[Row], by: Sequence[str]) -> list[Line]:
    """Cost is text, which keeps every digit."""
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(_value(row, column) for column in by), []).append(row)
    return [[*group, *_sums(groups[group])] for group in sorted(groups)]


def _value(row: Row, column: str) -> str:
    if column == "day":
        return (FIRST_DAY + timedelta(days=row.day)).isoformat()
    return str(getattr(row.labels, "cost_center" if column == "costCenter" else column))


def _sums(rows: list[Row]) -> Line:
    requests, taken, made, estimated = map(sum, zip(*(row.counts() for row in rows), strict=True))
    cost = Decimal(0)
    for row in rows:
        cost = EXACT.add(cost, row.labels.cost(row.input_tokens + row.output_tokens))
    return [requests, taken, made, taken + made, estimated, format(EXACT.normalize(cost), "f")]
