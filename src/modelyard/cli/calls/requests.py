"""Requests for a service: from the user's input, or made up from the model's metadata."""

import contextlib
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from modelyard.cli.calls.endpoint import Endpoint, RefusedError
from modelyard.cli.calls.service import OPENAI, OPENAI_ROUTES, Service
from modelyard.cli.calls.tensors import v2_request
from modelyard.errors import ModelyardError
from modelyard.resources.kinds import Json

_QUESTION = "What is the capital of France?"
_EXAMPLE_TOKENS = 32
_MAX_EXAMPLE_VALUES = 2_000_000
_BLANKS: dict[str, Any] = {"BYTES": "a good film", "BOOL": False}


@dataclass(frozen=True)
class Request:
    path: str
    value: Any

    @property
    def body(self) -> bytes:
        try:
            return json.dumps(self.value, separators=(",", ":")).encode()
        except RecursionError as error:
            raise ModelyardError("the input is nested too deeply") from error


class Requests:
    def __init__(self, endpoint: Endpoint, protocol: str | None = None) -> None:
        self._endpoint, self._service = endpoint, endpoint.service
        self.protocol = protocol or endpoint.service.protocol
        self._metadata: Json | None = None

    def of_body(self, value: Any) -> Request:
        """The body's own form tells its route."""
        fields = value if isinstance(value, dict) else {}
        if self.protocol == OPENAI:
            return openai_request(self._service, fields)
        inputs = fields.get("inputs")
        first = inputs[0] if isinstance(inputs, list) and inputs else None
        is_v2 = isinstance(first, dict) and "name" in first and bool(first.keys() & {"shape", "datatype"})
        protocol = "v2" if is_v2 else "v1" if fields.keys() & {"instances", "inputs"} else self.protocol
        return Request(self._service.predict_path(protocol), value)

    def of_rows(self, rows: Sequence[Any]) -> Request:
        if self.protocol == OPENAI:
            texts = [row[0] if isinstance(row, list) and len(row) == 1 else row for row in rows]
            if not all(isinstance(text, str) for text in texts):
                raise ModelyardError(
                    f"{self._service.ref.name} is a language model: it takes one column of texts to embed, "
                    "or a conversation through 'modelyard chat'"
                )
            return openai_request(self._service, {"input": texts})
        value = v2_request(rows, self.metadata) if self.protocol == "v2" else {"instances": rows}
        return Request(self._service.predict_path(self.protocol), value)

    @property
    def metadata(self) -> Json:
        """Empty if the server has none. A graph would run for any path, so it is not asked."""
        if self._metadata is None:
            self._metadata = {}
            with contextlib.suppress(RefusedError):
                found = None if self._service.is_graph else self._endpoint.call(self._service.metadata_path)
                self._metadata = found if isinstance(found, dict) else {}
        return self._metadata

    def working_example(self, rows: int = 1) -> Request:
        """The first made-up request that the service answers. Raises the first refusal if there is none."""
        refusals = []
        for example in self.examples(rows):
            try:
                self._endpoint.call(example.path, example.body)
                return example
            except RefusedError as error:
                if error.is_about_caller:
                    raise
                refusals.append(error)
        raise refusals[0]

    def examples(self, rows: int = 1) -> Iterator[Request]:
        if self.protocol == OPENAI:
            limit = {"max_tokens": _EXAMPLE_TOKENS}
            yield self.of_body({"messages": [{"role": "user", "content": _QUESTION}], **limit})
            # A base model has no template for a chat, and an encoder generates nothing.
            yield self.of_body({"prompt": "The capital of France is", **limit})
            yield self.of_body({"input": _QUESTION})
            return
        blanks = {spec["name"]: _blank_row(spec) for spec in self.metadata.get("inputs") or ()}
        if blanks and None not in blanks.values():
            yield self.of_rows(rows * ([blanks] if len(blanks) > 1 else list(blanks.values())))
        yield self.of_rows(rows * [_BLANKS["BYTES"]])


def openai_request(service: Service, fields: Json) -> Request:
    route = next((route for field, route in OPENAI_ROUTES.items() if field in fields), None)
    if route is None:
        raise ModelyardError(f"a request to {service.ref.name} needs one of {', '.join(OPENAI_ROUTES)}")
    return Request(service.openai_path(route), {"model": service.model, **fields})


def _blank_row(spec: Json) -> Any:
    """None if it would be too large."""
    lengths = [max(length, 1) for length in (spec.get("shape") or ())[1:]]
    if math.prod(lengths) > _MAX_EXAMPLE_VALUES:
        return None
    datatype = spec.get("datatype", "")
    row = _BLANKS.get(datatype, 0.0 if datatype.startswith("FP") else 0)
    for length in reversed(lengths):
        row = [row] * length
    return row
