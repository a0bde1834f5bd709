"""The part of Go's template language that runtimes and LLM configs use.

That is fields, literals, `if` with `else`, trim markers and a few functions. There are no loops, so what a
template gives is bounded by its length.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, get_args

from pydantic import BaseModel

from modelyard.plan.context import Context
from modelyard.resources.kinds import Json
from modelyard.resources.names import child_name

_ACTION = re.compile(r"\{\{(-\s)?(.*?)(?:(\s-)?(\}\})|\Z)", re.DOTALL)
_TOKEN = re.compile(r'"[^"\\]*"|`[^`]*`|[()]|[^\s()]+')
_FIELD = re.compile(r"(?:\.\w+)+")
_MAPS = ("Labels", "Annotations")
_DEEPEST = 16
# What the engine needs to exit, after its requests.
_EXIT_SECONDS = 5


class _UnrenderableError(Exception):
    """It holds what is wrong."""


@dataclass(frozen=True)
class Fields:
    """JSON under the names that its type's fields have in Go."""

    model: type[BaseModel]
    value: Json

    def get(self, name: str) -> Any:
        for attribute, field in self.model.model_fields.items():
            if attribute.replace("_", "") == name.lower():
                value = self.value.get(field.alias or attribute)
                typed = [
                    t for t in get_args(field.annotation) if isinstance(t, type) and issubclass(t, BaseModel)
                ]
                # An unset part reads as one whose fields are all unset.
                return Fields(typed[0], value or {}) if typed and not isinstance(value, list) else value
        raise _UnrenderableError(f"there is no field {name}")

    def __bool__(self) -> bool:
        return bool(self.value)


def metadata_values(context: Context) -> Json:
    return {
        "Name": context.name,
        "Namespace": context.namespace,
        "Labels": context.labels,
        "Annotations": context.annotations,
    }


def render(context: Context, value: Any, values: Json, path: str) -> Any:
    """A copy of the value with the templates in all its strings filled in."""
    if isinstance(value, dict):
        return {key: render(context, item, values, f"{path}.{key}") for key, item in value.items()}
    if isinstance(value, list):
        return [render(context, item, values, path) for item in value]
    if not isinstance(value, str) or "{{" not in value:
        return value
    pieces: list[str] = []
    # For each open `if`: whether this branch is written, and whether one has been, or none may be.
    branches: list[tuple[bool, bool]] = []
    for text, action in _pieces(value):
        pieces.append(text if not branches or branches[-1][0] else "")
        try:
            if action:
                pieces.append(_act(action, values, branches))
            elif branches:
                raise _UnrenderableError("an `if` has no `end`")
        except _UnrenderableError as error:
            shown = action[0] if action else value
            raise context.invalid(
                f"{path}: cannot render {shown[:100]!r}: {error}; write the value out"
            ) from None
    return "".join(pieces)


def _pieces(template: str) -> Iterator[tuple[str, re.Match[str] | None]]:
    """Each action, with the text before it."""
    start, trim = 0, False
    for action in (*_ACTION.finditer(template), None):
        text = template[start : action.start() if action else None]
        text = text.lstrip() if trim else text
        yield text.rstrip() if action and action[1] else text, action
        if action:
            start, trim = action.end(), bool(action[3])


def _act(action: re.Match[str], values: Json, branches: list[tuple[bool, bool]]) -> str:
    if not action[4]:
        raise _UnrenderableError("it is not closed")
    tokens = _TOKEN.findall(action[2])
    writing = not branches or branches[-1][0]
    match tokens:
        case ["if", *condition]:
            holds = writing and bool(_evaluate(condition, values))
            branches.append((holds, holds or not writing))
        case ["else", *rest] if branches and rest[:1] in ([], ["if"]):
            settled = branches[-1][1]
            holds = not settled and (not rest or bool(_evaluate(rest[1:], values)))
            branches[-1] = (holds, settled or holds)
        case ["end"] if branches:
            branches.pop()
        case _ if writing and not action[2].startswith("/*"):
            result = _evaluate(tokens, values)
            if not isinstance(result, str | int):
                raise _UnrenderableError("it is not set" if not result else "it is not text or a number")
            return str(result).lower() if isinstance(result, bool) else str(result)
    return ""


def _shutdown_timeout(pod: Json | None, delay: int) -> int:
    return max(0, int((pod or {}).get("terminationGracePeriodSeconds", 60)) - delay - _EXIT_SECONDS)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "and": lambda first, *rest: next((each for each in (first, *rest) if not each), (first, *rest)[-1]),
    "or": lambda first, *rest: next((each for each in (first, *rest) if each), (first, *rest)[-1]),
    "not": lambda value: not value,
    "eq": lambda first, second, *rest: first in (second, *rest),
    "ne": lambda first, second: first != second,
    "index": lambda mapping, key: (mapping or {}).get(key, ""),
    "ChildName": child_name,
    "shutdownTimeout": _shutdown_timeout,
    # Offloading is reported as not honoured, so there are no flags for it.
    "kvTransferConfig": lambda _: "",
}


def _evaluate(tokens: list[str], values: Json) -> Any:
    calls: list[list[Any]] = [[]]
    for token in tokens:
        if token == "(" and len(calls) < _DEEPEST:
            calls.append([])
        elif token == ")" and len(calls) > 1:
            result = _call(calls.pop())
            calls[-1].append(result)
        else:
            calls[-1].append(_operand(token, values))
    if len(calls) > 1:
        raise _UnrenderableError("a bracket is not closed")
    return _call(calls[0])


def _call(items: list[Any]) -> Any:
    if len(items) == 1 and not callable(items[0]):
        return items[0]
    try:
        return items[0](*items[1:])
    except (AttributeError, IndexError, TypeError, ValueError):
        raise _UnrenderableError("it is not a function with the right arguments") from None


def _operand(token: str, values: Json) -> Any:
    if token in _FUNCTIONS:
        return _FUNCTIONS[token]
    if len(token) > 1 and token[0] == token[-1] and token[0] in '"`':
        return token[1:-1]
    if re.fullmatch(r"-?[0-9]{1,18}", token):
        return int(token)
    if token in ("true", "false"):
        return token == "true"
    if not _FIELD.fullmatch(token):
        raise _UnrenderableError(f"{token[:40]} is not supported")
    found: Any = values
    names = token.split(".")
    for parent, name in pairwise(names):
        if isinstance(found, Fields):
            found = found.get(name)
        elif parent in _MAPS:
            # As in Go, a missing field is an error but a missing key is not.
            found = (found or {}).get(name, "")
        elif isinstance(found, dict) and name in found:
            found = found[name]
        else:
            raise _UnrenderableError(f"there is no field {name}")
    return found
