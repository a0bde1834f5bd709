"""Which headers pass through the gateway, and which it adds."""

import re
from collections.abc import Iterable

from modelyard.access.keys.tokens import PREFIX
from modelyard.fleet.apis import STEERING_HEADERS
from modelyard.http.exchange import Exchange, Headers
from modelyard.http.hops import HOP_BY_HOP, copy_headers
from modelyard.telemetry.ids import kept_or_new

_NOT_COPIED_TO_CALLER = HOP_BY_HOP | {b"x-request-id"}
CREDENTIALS = frozenset({b"authorization", b"x-api-key", b"api-key"})
_NOT_COPIED_TO_REPLICA = (
    _NOT_COPIED_TO_CALLER
    | CREDENTIALS
    | STEERING_HEADERS
    | frozenset(
        b"host content-length expect forwarded x-forwarded-for x-forwarded-host x-forwarded-proto "
        # Behind Open Data Hub's gateway, these say who is calling.
        b"x-maas-user x-maas-username x-maas-group x-maas-groups x-maas-subscription".split()
    )
)
# One of our keys, a JWT, or a user's token on OpenShift, EKS or GKE.
_CREDENTIAL = re.compile(rb"(?:\S+ +)?(?:%b|eyJ[\w-]*\.|sha256~|k8s-aws-v1\.|ya29\.)" % PREFIX)


def for_replica(
    exchange: Exchange, takes_tokens: bool = False, given: Headers | None = None
) -> tuple[bytes, bytes]:
    """The header lines to send on, and the request's id. `given` stands in for the exchange's headers.

    A server's own key passes. A token that the gateway could accept passes only to one that `takes_tokens`,
    and an API key never does.
    """
    lines, withheld = copy_headers(exchange.headers if given is None else given, _NOT_COPIED_TO_REPLICA)
    request_id = callers = b""
    for name, value in withheld:
        if name == b"x-request-id":
            request_id = value.rstrip()
        elif name == b"x-forwarded-for":
            callers += value + b", "
        elif name in CREDENTIALS and PREFIX not in value and (takes_tokens or not _CREDENTIAL.match(value)):
            # The Connection header may keep it for this hop alone.
            lines += copy_headers([(name, value), *_connection(withheld)], HOP_BY_HOP)[0]
    request_id = kept_or_new(request_id)
    host = exchange.host or b"localhost"
    return (
        b"host: %b\r\n%bx-request-id: %b\r\n"
        b"x-forwarded-for: %b%b\r\nx-forwarded-host: %b\r\nx-forwarded-proto: %b\r\n"
        % (host, lines, request_id, callers, exchange.peer, host, exchange.scheme)
    ), request_id


def _connection(headers: Headers) -> Headers:
    return [header for header in headers if header[0] == b"connection"]


def is_credential(token: bytes) -> bool:
    return _CREDENTIAL.match(token) is not None


def for_caller(headers: Headers, request_id: bytes) -> bytes:
    return b"%bx-request-id: %b\r\n" % (copy_headers(headers, _NOT_COPIED_TO_CALLER)[0], request_id)


def as_lines(headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    return b"".join([b"%b: %b\r\n" % header for header in headers])


def from_lines(lines: bytes) -> Headers:
    return [line.partition(b": ")[::2] for line in lines.split(b"\r\n")[:-1]]


def is_plain_event_stream(headers: Headers) -> bool:
    named = dict(headers)
    events = named.get(b"content-type", b"").lower().startswith(b"text/event-stream")
    return events and b"content-encoding" not in named
