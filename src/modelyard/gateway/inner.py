"""Requests that the gateway makes itself, and what keeps them within bounds.

They are exchanges like any caller's, so they take the same way to a replica. Each carries `x-modelyard-via`,
which also holds when a URL leads back to a gateway over the network. The header only ever takes rights away,
so a caller gains nothing by forging it.
"""

from modelyard.http.exchange import Exchange, Headers

VIA = b"x-modelyard-via"
# Each graph or logger multiplies one caller's request. Past this product, it is taken for a loop.
MOST_SPREAD = 16_384


def via_value(namespace: str, spread: int) -> bytes:
    return b"%b %d" % (namespace.encode(), spread)


def spread_of(exchange: Exchange) -> int:
    """Into how many requests the first caller's may have grown on the way here."""
    digits = (exchange.header(VIA) or b"").rpartition(b" ")[2]
    return max(1, int(digits[:9])) if digits.isdigit() else 1


def comes_from_elsewhere(exchange: Exchange, namespace: str) -> bool:
    """Whether a graph or a logger of another namespace sent it."""
    via = exchange.header(VIA)
    return via is not None and via.partition(b" ")[0] != namespace.encode()


class InnerExchange(Exchange):
    """A POST with no connection behind it. Subclasses take the reply by overriding the methods that answer.

    Of those who call `respond`, only the gateway's own errors give a `content_type`. A reply that is passed
    on has it among its headers.
    """

    __slots__ = ()
    # A graph's call has the name of its step here.
    _label = ""

    def __init__(self, path: bytes, headers: Headers, body: bytes) -> None:
        self.method = b"POST"
        self.path, self.headers, self.body = path, headers, body
        self.query = self.host = b""
        self.size = len(body)
        self.started = self.closed = False
        self.on_close = self.on_pause = self.on_resume = None

    @property
    def label(self) -> str:
        return self._label

    @property
    def peer(self) -> bytes:
        return b"127.0.0.1"

    @property
    def scheme(self) -> bytes:
        return b"http"
