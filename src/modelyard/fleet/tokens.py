"""A request's tokens, as the engine that will serve it makes them."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.json import decode, encode

from modelyard.fleet.bodies import UNREADABLE, BodyError, Fields, fields_of
from modelyard.fleet.fetch import Fetch
from modelyard.fleet.load import LLAMA_SERVER
from modelyard.http.client import Pool
from modelyard.scheduling.requests import Request
from modelyard.scheduling.scheduler import Scheduler

_Token = Annotated[int, Meta(ge=0, lt=2**32)]
# What vLLM's /tokenize takes of a chat request.
_CHAT_FIELDS = (
    "model",
    "messages",
    "tools",
    "add_generation_prompt",
    "continue_final_message",
    "add_special_tokens",
    "chat_template",
    "chat_template_kwargs",
    "media_io_kwargs",
    "mm_processor_kwargs",
)


class _Prompt(Struct):
    prompt: str | list[_Token | str | list[_Token]]


class _Tokens(Struct):
    tokens: list[_Token]


def wants_tokens(scheduler: Scheduler, request: Request, path: bytes) -> bool:
    """Only an index of KV events reads them, and it matches a salted request by its text."""
    return (
        scheduler.precise is not None
        and not (request.tokens or request.salt)
        and path.endswith(b"/completions")
    )


class Tokenizing:
    """`on_tokens` hears once, never before this returns, and within `timeout`.

    It hears None when the tokens can't be had: the engine failed, or the request is not one chat or one
    completion prompt. The request is then routed without them, and the engine judges it.
    """

    def __init__(
        self,
        pool: Pool,
        engine: str,
        path: bytes,
        body: bytes,
        on_tokens: Callable[[list[int] | None], None],
        timeout: float = 1.0,
    ) -> None:
        self._pool = pool
        self._on_tokens = on_tokens
        self._deadline = monotonic() + timeout
        self._llama = engine == LLAMA_SERVER.engine
        self._pending: Fetch | asyncio.Handle
        try:
            if path.endswith(b"/chat/completions"):
                self._chat(body)
            elif path.endswith(b"/completions"):
                self._completion(body)
            else:
                self._settle(None)
        except BodyError:
            self._settle(None)

    def cancel(self) -> None:
        self._pending.cancel()

    def _chat(self, body: bytes) -> None:
        fields = fields_of(body)
        if self._llama:
            self._post(b"/apply-template", body, self._on_template)
        else:
            self._post(b"/tokenize", encode(_only(fields, *_CHAT_FIELDS)), self._on_reply)

    def _completion(self, body: bytes) -> None:
        prompt = _only_prompt(body)
        if not isinstance(prompt, str):
            self._settle(prompt)
        elif self._llama:
            self._post(b"/tokenize", encode({"content": prompt, "add_special": True}), self._on_reply)
        else:
            fields = _only(fields_of(body), "model", "add_special_tokens")
            self._post(b"/tokenize", encode({**fields, "prompt": prompt}), self._on_reply)

    def _on_template(self, status: int, reply: bytes) -> None:
        self._completion(reply if status == 200 else b"")

    def _on_reply(self, status: int, reply: bytes) -> None:
        try:
            tokens = decode(reply, type=_Tokens).tokens if status == 200 else None
        except UNREADABLE:
            tokens = None
        self._on_tokens(tokens or None)

    def _post(self, path: bytes, body: bytes, done: Callable[[int, bytes], None]) -> None:
        self._pending = Fetch(self._pool, path, body, max(0, self._deadline - monotonic()), done)

    def _settle(self, tokens: list[int] | None) -> None:
        self._pending = asyncio.get_running_loop().call_soon(self._on_tokens, tokens)


def _only(fields: Fields, *names: str) -> Fields:
    return {name: fields[name] for name in names if name in fields}


def _only_prompt(body: bytes) -> str | list[int] | None:
    try:
        prompt = decode(body, type=_Prompt).prompt
    except UNREADABLE:
        return None
    if isinstance(prompt, str):
        return prompt
    if len(prompt) == 1 and not isinstance(prompt[0], int):
        return prompt[0] or None
    tokens = [token for token in prompt if isinstance(token, int)]
    return tokens if tokens and len(tokens) == len(prompt) else None
