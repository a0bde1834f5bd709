"""Reading and changing a caller's body and its reply, and what is said to a caller that is refused."""

from dataclasses import dataclass
from urllib.parse import unquote_to_bytes

import msgspec

from modelyard.fleet.apis import SCHEDULED_PATHS, error_details
from modelyard.fleet.bodies import UNREADABLE, BodyError, Fields, fields_of, is_opaque
from modelyard.fleet.handshake import SUSPECT_FIELDS, without_transfer_params

_LONGEST_FIRST = sorted(SCHEDULED_PATHS, key=len, reverse=True)
_LONGEST_NAME = 1024
_read_name = msgspec.json.Decoder(str | None).decode


@dataclass(slots=True)
class Body:
    data: bytes
    # None for something else than JSON, such as an audio upload.
    fields: Fields | None

    def model(self) -> str:
        """Empty if it names none, which some engines allow."""
        raw = (self.fields or {}).get("model", b"null")
        if len(raw) > _LONGEST_NAME:
            raise BodyError(f"`model` is longer than {_LONGEST_NAME} bytes")
        try:
            return _read_name(raw) or ""
        except UNREADABLE as error:
            raise BodyError(f"`model` must be a model's name: {error}") from error

    def set_model(self, model: str) -> None:
        self.data = msgspec.json.encode({**(self.fields or {}), "model": model})

    def drop_transfer_params(self) -> None:
        """With them, a caller would name a host for the engine to fetch KV blocks from."""
        if self.fields and not SUSPECT_FIELDS.isdisjoint(self.fields):
            self.data = without_transfer_params(self.data)
            self.fields = fields_of(self.data)


class Renaming:
    """Gives a reply the name that its caller used for the model. Generated text has its quotes escaped."""

    def __init__(self, served: str, named: str) -> None:
        old, new = msgspec.json.encode(served), msgspec.json.encode(named)
        self._changes = [(key + old, key + new) for key in (b'"model":', b'"model": ')]
        self._held = b""

    def rename(self, data: bytes, ends: bool) -> bytes:
        """An end that may be the start of the field waits for the next part."""
        text, self._held = self._held + data, b""
        if not (ends or text.endswith(b"\n")):
            for start in range(max(0, len(text) - len(self._changes[-1][0])), len(text)):
                if any(old.startswith(text[start:]) for old, _ in self._changes):
                    text, self._held = text[:start], text[start:]
                    break
        for old, new in self._changes:
            text = text.replace(old, new)
        return text


def read_body(data: bytes, encoding: bytes | None) -> Body:
    return Body(data, None if is_opaque(data, encoding) else fields_of(data))


def scheduled_api(target: bytes) -> bytes | None:
    """A picker sees the path before the route removes its prefix, and before the engine unescapes it."""
    path = unquote_to_bytes(target.partition(b"?")[0])
    return next((api for api in _LONGEST_FIRST if path.endswith(api)), None)


def error_body(status: int, code: str, message: str) -> bytes:
    return msgspec.json.encode({"error": error_details(status, code, message)})
