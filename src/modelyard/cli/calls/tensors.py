"""Rows as a V1 or V2 request, and a reply as one prediction for each row."""

import math
from collections.abc import Sequence
from typing import Any

from modelyard.errors import ModelyardError
from modelyard.resources.kinds import Json

# These take a table's columns by name, though their metadata shows one matrix.
_TABLE_PLATFORMS = ("sklearn", "xgboost", "lightgbm", "mlflow", "python")


def v2_request(rows: Sequence[Any], metadata: Json) -> Json:
    """`metadata` is the model's, or empty."""
    specs = {spec["name"]: spec for spec in metadata.get("inputs") or ()}
    only = next(iter(specs.values())) if len(specs) == 1 else {"name": "input-0"}
    takes_table = metadata.get("platform") in _TABLE_PLATFORMS
    if takes_table and only["name"] == "input-0":
        # Its datatype is only the usual one.
        only = {"name": "input-0"}
    if not all(isinstance(row, dict) for row in rows):
        return {"inputs": [_tensor(list(rows), only)]}
    columns = {name: [row.get(name) for row in rows] for name in dict.fromkeys(k for r in rows for k in r)}
    if specs and specs.keys() <= columns.keys():
        return {"inputs": [_tensor(columns[name], spec) for name, spec in specs.items()]}
    if len(specs) == 1 and not takes_table:
        return {"inputs": [_tensor([list(row) for row in zip(*columns.values(), strict=True)], only)]}
    inputs = [_tensor(values, {"name": name}) for name, values in columns.items()]
    return {"parameters": {"content_type": "pd"}, "inputs": inputs}


def _tensor(values: list[Any], spec: Json) -> Json:
    shape = [len(values)]
    while any(isinstance(value, list) for value in values):
        if not all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
            raise ModelyardError(f"the rows of input {spec['name']!r} differ in length")
        shape.append(len(values[0]))
        values = [item for value in values for item in value]
    # A column is [N] to one model and [N, 1] to another.
    if len(spec.get("shape") or ()) in (1, 2) and math.prod(shape[1:]) == 1:
        shape = [shape[0], 1][: len(spec["shape"])]
    datatype = spec.get("datatype") or _datatype(values, spec["name"])
    return {"name": spec["name"], "shape": shape, "datatype": datatype, "data": values}


def _datatype(values: list[Any], name: str) -> str:
    types = set(map(type, values))
    for datatype, fitting in (
        ("BOOL", {bool}),
        ("INT64", {int}),
        ("FP64", {int, float, type(None)}),
        ("BYTES", {str, type(None)}),
    ):
        if types <= fitting:
            return datatype
    raise ModelyardError(
        f"input {name!r} mixes types, which a V2 tensor cannot; name the columns, or try --protocol v1"
    )


def predictions_in(reply: Any, rows: int) -> list[Any] | None:
    """None unless the reply has one for each row."""
    if isinstance(reply, list):
        return reply if len(reply) == rows else None
    if not (isinstance(reply, dict) and reply):
        return None
    if "predictions" in reply:
        return predictions_in(reply["predictions"], rows)
    if isinstance(reply.get("outputs"), list):
        try:
            reply = {output["name"]: _nested(output["data"], output["shape"]) for output in reply["outputs"]}
        except (LookupError, TypeError):
            return None
        if len(reply) == 1:
            return predictions_in(next(iter(reply.values())), rows)
    # Several outputs, or an ensemble's replies by step.
    parts = [part for value in reply.values() if (part := predictions_in(value, rows))]
    if not parts or len(parts) < len(reply):
        return None
    return [dict(zip(reply, row, strict=True)) for row in zip(*parts, strict=True)]


def _nested(data: list[Any], shape: list[int]) -> list[Any]:
    if any(isinstance(item, list) for item in data) or 0 in shape:
        return data
    for length in reversed(shape[1:]):
        data = [data[start : start + length] for start in range(0, len(data), length)]
    return data
