"""The events of an OpenAI stream, as far as the command line reads them."""

from typing import Any

import msgspec

DONE = b"[DONE]"


class _Delta(msgspec.Struct):
    content: str | None = None
    # Engines differ in what they call a model's thinking.
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: Any = None


class Choice(msgspec.Struct):
    delta: _Delta = msgspec.field(default_factory=_Delta)
    text: str | None = None
    finish_reason: str | None = None

    @property
    def answer(self) -> str:
        return self.delta.content or self.text or ""

    @property
    def thought(self) -> str:
        return self.delta.reasoning or self.delta.reasoning_content or ""


class Usage(msgspec.Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0


class Chunk(msgspec.Struct):
    choices: list[Choice] = []
    usage: Usage | None = None
    error: Any = None

    @property
    def has_tokens(self) -> bool:
        return any(choice.answer or choice.thought or choice.delta.tool_calls for choice in self.choices)


read_chunk = msgspec.json.Decoder(Chunk).decode
