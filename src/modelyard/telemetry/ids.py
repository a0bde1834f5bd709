"""What names a request: its `x-request-id`, and the W3C `traceparent` of its trace."""

import re
import string
from random import getrandbits

from modelyard.http.exchange import Headers

REQUEST_ID, TRACEPARENT, TRACESTATE = b"x-request-id", b"traceparent", b"tracestate"

_ID_CHARACTERS = (string.ascii_letters + string.digits + "-_.:/+=@").encode()
_LONGEST_ID = 128
_TRACEPARENT = re.compile(rb"[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]([0-9a-f])")


def kept_or_new(given: bytes) -> bytes:
    """The caller's id, if it is fit for a header and a log, and otherwise a new one."""
    if not given or len(given) > _LONGEST_ID or given.translate(None, _ID_CHARACTERS):
        return getrandbits(128).to_bytes(16).hex().encode()
    return given


def trace_id(traceparent: bytes) -> str:
    match = _TRACEPARENT.match(traceparent)
    return match[1].decode() if match else ""


def is_sampled(traceparent: bytes) -> bool:
    match = _TRACEPARENT.match(traceparent)
    return match is not None and int(match[2], 16) & 1 == 1


def value_of(headers: Headers, name: bytes) -> bytes:
    return next((value.rstrip() for key, value in headers if key == name), b"")


def with_header(headers: Headers, name: bytes, value: bytes) -> Headers:
    """An empty value removes it."""
    others = [header for header in headers if header[0] != name]
    return [*others, (name, value)] if value else others


def log_fields(headers: Headers) -> dict[str, str]:
    """For the `extra` of a log record about that request."""
    given = value_of(headers, REQUEST_ID)
    return {
        "request_id": given.decode() if given == kept_or_new(given) else "",
        "trace_id": trace_id(value_of(headers, TRACEPARENT)),
    }
