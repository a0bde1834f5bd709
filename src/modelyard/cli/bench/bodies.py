"""What a run sends. The first request is tried beforehand, which also wakes a service that sleeps."""

import itertools
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from modelyard.cli.calls.endpoint import Endpoint, RefusedError
from modelyard.cli.calls.inputs import Body, Rows, batches
from modelyard.cli.calls.requests import Request, Requests
from modelyard.cli.calls.service import OPENAI
from modelyard.cli.output import remark
from modelyard.errors import ModelyardError
from modelyard.resources.kinds import Json

_MAX_HELD_BYTES = 64 * 2**20
_STREAMED = {"stream": True, "stream_options": {"include_usage": True}}
# Each is one token to the usual tokenizers.
_WORDS = (
    "river stone market winter garden letter window morning engine silver forest bridge paper music island "
    "doctor yellow travel castle summer mountain kitchen ocean village teacher bread light horse city rain"
)


@dataclass(frozen=True)
class Shape:
    """Of the requests that are made here."""

    rows: int
    prompt_words: int
    max_tokens: int


def bodies_for(endpoint: Endpoint, given: Body | Rows | None, shape: Shape) -> tuple[str, Iterator[bytes]]:
    """The path, and bodies without end."""
    requests = Requests(endpoint)
    made: Iterator[Request]
    if isinstance(given, Body):
        made = iter([_streamed(requests.of_body(given.value), requests)])
    elif given is not None:
        made = map(requests.of_rows, batches(given, shape.rows))
    elif requests.protocol == OPENAI:
        made = _prompts(requests.working_example(), requests, shape)
    else:
        made = iter([_made_up(requests, shape.rows)])
    first = next(made)
    with endpoint.stream(first.path, first.body) as reply:
        reply.read()
    if given is None and requests.protocol == OPENAI:
        return first.path, (request.body for request in made)
    return first.path, itertools.cycle(_held(itertools.chain([first], made)))


def _held(requests: Iterable[Request]) -> list[bytes]:
    """Encoded beforehand, so that the run spends no time on it."""
    bodies, size = [], 0
    for request in requests:
        bodies.append(request.body)
        if (size := size + len(bodies[-1])) > _MAX_HELD_BYTES:
            remark(f"Note: only the input's first {len(bodies):,} requests are sent, in turn.")
            break
    return bodies


def _made_up(requests: Requests, rows: int) -> Request:
    try:
        example = requests.working_example(rows)
    except RefusedError as error:
        if error.is_about_caller:
            raise
        raise ModelyardError(f"a made-up row will not do, so give a file of real ones; {error}") from error
    remark("Note: sending one made-up request again and again; a file of real rows gives truer times.")
    return example


def _streamed(request: Request, requests: Requests) -> Request:
    """Only a stream shows when the first token came."""
    generates = requests.protocol == OPENAI and "input" not in request.value
    if not generates or request.value.get("stream") is False:
        return request
    return Request(request.path, _STREAMED | request.value)


def _prompts(example: Request, requests: Requests, shape: Shape) -> Iterator[Request]:
    """No two begin alike, in this run or another, so that an engine's prefix cache does not answer them."""
    while True:
        words = " ".join(random.choices(_WORDS.split(), k=shape.prompt_words))
        text = f"{random.getrandbits(32)} {words}. Write a long story with these words."
        forms: dict[str, Any] = {
            "messages": [{"role": "user", "content": text}],
            "prompt": text,
            "input": text,
        }
        fields: Json = {name: value for name, value in forms.items() if name in example.value}
        if "input" not in fields:
            fields["max_tokens"] = shape.max_tokens
        yield _streamed(requests.of_body(fields), requests)
