"""The `nixlv2` prefill/decode handshake, as pure changes to JSON bodies.

The prefill replica gets the request, limited to one token. Its reply says where the prompt's KV blocks are,
and the decode replica gets the original request with that address. Both get the same `x-request-id`. Fields
that we don't change pass through byte for byte.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec import Raw, Struct
from msgspec.json import decode, encode

from modelyard.fleet.bodies import UNREADABLE, BodyError, Fields, fields_of

__all__ = [
    "PREFILL_SECONDS",
    "SUSPECT_FIELDS",
    "BodyError",
    "Prefilled",
    "asks_for_prefill",
    "decode_body",
    "prefill_body",
    "read_prefill",
    "without_transfer_params",
]

PREFILL_SECONDS = 300.0
# Each makes an engine connect to a host that it names. The first two are vLLM's, and the others SGLang's.
_TRANSFER_KEYS = (
    "kv_transfer_params",
    "ec_transfer_params",
    "bootstrap_host",
    "bootstrap_port",
    "bootstrap_room",
)
# vLLM reads the parameters from within these too.
_WRAPPERS = {"vllm_xargs": (), "sampling_params": ("extra_args",)}
# A body with none of these at its top level needs no change.
SUSPECT_FIELDS = frozenset((*_TRANSFER_KEYS, *_WRAPPERS))
_LIMITS = {
    b"/v1/chat/completions": ("max_tokens", "max_completion_tokens"),
    b"/v1/completions": ("max_tokens",),
    b"/v1/messages": ("max_tokens",),
    b"/v1/responses": ("max_output_tokens",),
}
_ASK_FOR_PREFILL = {
    "do_remote_decode": True,
    "do_remote_prefill": False,
    **dict.fromkeys(("remote_engine_id", "remote_block_ids", "remote_host", "remote_port")),
}


@dataclass(frozen=True, slots=True)
class Prefilled:
    # JSON, for `decode_body`.
    params: bytes
    # What the prefill replica had cached. The decode replica's own figure leaves that out.
    cached_tokens: int | None


class _Shape(Struct):
    n: int | None = None
    use_beam_search: bool | None = None
    background: bool | None = None
    prompt: str | list[Raw] | dict[str, Raw] | None = None


class _Details(Struct):
    cached_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens_details: _Details | None = None
    input_tokens_details: _Details | None = None
    cache_read_input_tokens: int | None = None


class _Reply(Struct):
    kv_transfer_params: dict[str, Raw] | None = None
    usage: _Usage | None = None


def without_transfer_params(body: bytes) -> bytes:
    """For every JSON request to an LLM, split or not. A body that has none is returned as it is."""
    fields = fields_of(body)
    return encode(fields) if _strip(fields) else body


def prefill_body(path: bytes, body: bytes) -> bytes | None:
    """None for a request that one transfer cannot serve, which goes to decode alone."""
    fields = fields_of(body)
    if path not in _LIMITS or not _is_one_sequence(body):
        return None
    _strip(fields)
    fields.pop("stream_options", None)
    changes: dict[str, object] = dict.fromkeys(_LIMITS[path], 1)
    if "min_tokens" in fields:
        changes["min_tokens"] = 1
    if path == b"/v1/responses":
        changes["store"] = False
    return encode({**fields, **changes, "stream": False, "kv_transfer_params": _ASK_FOR_PREFILL})


def asks_for_prefill(fields: Fields) -> bool:
    """Whether all that a body says of transfers is what `prefill_body` says, which names no host."""
    others = dict(fields)
    asked = bytes(others.pop("kv_transfer_params", b"")) == encode(_ASK_FOR_PREFILL)
    return asked and not _strip(others)


def read_prefill(reply: bytes) -> Prefilled | None:
    """None when the reply offers no blocks, as from an engine with no KV connector."""
    try:
        parsed = decode(reply, type=_Reply)
    except UNREADABLE:
        return None
    if not parsed.kv_transfer_params:
        return None
    usage = parsed.usage or _Usage()
    details = usage.prompt_tokens_details or usage.input_tokens_details
    cached = details.cached_tokens if details else usage.cache_read_input_tokens
    return Prefilled(encode(parsed.kv_transfer_params), cached)


def decode_body(body: bytes, prefilled: Prefilled) -> bytes:
    fields = fields_of(body)
    _strip(fields)
    return encode(fields | {"kv_transfer_params": Raw(prefilled.params)})


def _strip(fields: Fields, wrappers: Iterable[str] = _WRAPPERS) -> bool:
    stripped = bool([fields.pop(key) for key in _TRANSFER_KEYS if key in fields])
    for name in wrappers:
        if bytes(fields.get(name, b"")).startswith(b"{"):
            inner = fields_of(fields[name])
            if _strip(inner, _WRAPPERS.get(name, ())):
                fields[name], stripped = Raw(encode(inner)), True
    return stripped


def _is_one_sequence(body: bytes) -> bool:
    try:
        shape = decode(body, type=_Shape)
    except UNREADABLE:
        return False
    prompt = shape.prompt
    many_prompts = isinstance(prompt, list) and len(prompt) > 1 and not bytes(prompt[0]).isdigit()
    return not (many_prompts or (shape.n or 1) > 1 or shape.use_beam_search or shape.background)
