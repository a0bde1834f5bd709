"""Calling an ExternalModel's provider.

The request is built anew: of the caller's, only the body goes out. Of the reply, only what an OpenAI
client needs comes back, since the rest describes the platform's own account.
"""

import base64
import functools
import logging
import ssl
from time import monotonic

import msgspec

from modelyard.gateway import headers, models
from modelyard.gateway.counters import CALLER_LEFT
from modelyard.gateway.egress.sending import Egress
from modelyard.gateway.errors import GatewayError, message_of, quoted
from modelyard.gateway.forwarding import Traffic
from modelyard.gateway.inner import InnerExchange
from modelyard.gateway.llm.bodies import body_for_engine
from modelyard.gateway.routes import Route
from modelyard.http.exchange import Exchange, Headers
from modelyard.resources.kinds import Json
from modelyard.resources.route import External
from modelyard.resources.urls import parse_url

log = logging.getLogger(__name__)

SILENCE_SECONDS = 600
_HOP, _MOST_HOPS = b"1.1 modelyard", 4
_PATHS = (b"/v1/chat/completions", b"/v1/completions", b"/v1/embeddings", b"/v1/responses")
_PASSED_BACK = frozenset({b"content-type", b"content-encoding", b"cache-control", b"retry-after"})
# Some servers read a field's name in any case, and some take `models` for further ones to try.
_NAMING_A_MODEL = ("model", "models")


class ExternalStage:
    def __init__(self, traffic: Traffic, egress: Egress) -> None:
        self._traffic = traffic
        self._egress = egress
        self._keys: dict[str, bytes] = {}

    def on_keys(self, _: Json | None, secret: Json | None) -> None:
        self._keys = {name: base64.b64decode(key) for name, key in ((secret or {}).get("data") or {}).items()}

    def forward(
        self, exchange: Exchange, route: Route, path: bytes, request_id: bytes, named: models.NamedBody | None
    ) -> None:
        """Raises GatewayError."""
        external = route.spec.external
        assert external is not None
        if exchange.method != b"POST" and path in (b"/v1/models", b"/health"):
            listing = {"object": "list", "data": [models.describe_model(route.name, route)]}
            exchange.respond(200, msgspec.json.encode(listing), headers=headers.for_caller([], request_id))
            return
        if exchange.method != b"POST" or path not in _PATHS:
            message = f"this model takes no {quoted(path)}; POST to {b', '.join(_PATHS).decode()}"
            raise GatewayError(404, "not_found", message, openai=True)
        if (key := self._keys.get(external.key_name)) is None:
            raise GatewayError(503, "starting", "the gateway has no key for the provider yet", openai=True)
        # The provider may be a modelyard too, and even this one.
        hops = (exchange.header(b"via") or b"").count(_HOP) + 1
        if hops > _MOST_HOPS:
            raise GatewayError(
                508, "provider_failed", "ExternalModels lead to each other in a loop", openai=True
            )
        body = _renamed(body_for_engine(exchange, route, named)[0], external.model)
        url, tls = (
            parse_url(external.url + path.decode().removeprefix("/v1")),
            _trusting(external.authorities),
        )
        call = _ProviderCall(self._traffic, exchange, route, path, request_id)
        call.headers, call.body = _headers(external, key, hops), body
        self._egress.dial(call, url, tls)


def _headers(external: External, key: bytes, hops: int) -> Headers:
    credential = b"Bearer " + key if external.key_header == "authorization" else key
    return [
        (external.key_header.encode(), credential),
        (b"content-type", b"application/json"),
        (b"accept-encoding", b"identity"),
        (b"user-agent", b"modelyard"),
        (b"via", b", ".join([_HOP] * hops)),
    ]


def _renamed(body: bytes, model: str) -> bytes:
    fields = {str(name): value for name, value in models.NamedBody(body, needs_model=False).fields.items()}
    for name in fields:
        if name != "model" and name.casefold() in _NAMING_A_MODEL:
            message = f"the field {name} could choose another of the provider's models; leave it out"
            raise GatewayError(400, "invalid_body", message, openai=True)
    return msgspec.json.encode(fields | {"model": model})


@functools.lru_cache(maxsize=256)
def _trusting(authorities: str) -> ssl.SSLContext | None:
    try:
        return ssl.create_default_context(cadata=authorities) if authorities else None
    except ssl.SSLError as error:
        message = f"the ca.crt of the provider's Secret is malformed: {error}"
        raise GatewayError(502, "provider_failed", message, openai=True) from error


class _ProviderCall(InnerExchange):
    """The egress answers it, and it answers the caller."""

    __slots__ = ("_backend", "_began", "_caller", "_events", "_path", "_request_id", "_status", "_traffic")

    def __init__(
        self, traffic: Traffic, caller: Exchange, route: Route, path: bytes, request_id: bytes
    ) -> None:
        InnerExchange.__init__(self, path, [], b"")
        self._traffic, self._caller, self._path, self._request_id = traffic, caller, path, request_id
        self._backend, self._began = route.backends[route.spec.entry], monotonic()
        self._events = False
        self._backend.lobby.begin(self._began)
        caller.on_close = functools.partial(self._give_up, CALLER_LEFT)
        self._heard()

    def respond(
        self, status: int, body: bytes, content_type: bytes = b"application/json", headers: bytes = b""
    ) -> None:
        if content_type:
            self._fail(502, f"cannot be reached: {message_of(body)}")
        elif self._accept(status):
            self._finish(status)
            self._caller.respond(status, body, b"", self._passed_back(headers))

    def start(self, status: int, headers: bytes, data: bytes = b"", length: int | None = None) -> None:
        if self._accept(status):
            self.started, self._status = True, status
            self._events = length is None and b"text/event-stream" in headers
            self._caller.on_pause, self._caller.on_resume = self.on_pause, self.on_resume
            self._heard()
            self._caller.start(status, self._passed_back(headers), data, length)

    def write(self, data: bytes) -> None:
        if not self.closed:
            self._heard()
            self._caller.write(data)

    def end(self, data: bytes = b"") -> None:
        if not self.closed:
            self._finish(self._status)
            self._caller.end(data)

    def abort(self) -> None:
        self._fail(502, "broke off its reply")

    def time_out(self) -> None:
        self._fail(504, f"was silent for {SILENCE_SECONDS} s")

    def _accept(self, status: int) -> bool:
        if status in (401, 403):
            # The body may quote the key, and the status would blame the caller's.
            self._fail(502, f"refused the platform's key with status {status}")
        elif 300 <= status < 400:
            self._fail(502, "answered with a redirect, which is not followed")
        return not self.closed

    def _passed_back(self, lines: bytes) -> bytes:
        kept = [field for field in headers.from_lines(lines) if field[0] in _PASSED_BACK]
        return headers.for_caller(kept, self._request_id)

    def _heard(self) -> None:
        self._traffic.set_deadline(self, monotonic() + SILENCE_SECONDS)

    def _fail(self, status: int, fault: str) -> None:
        if self.closed:
            return
        self._give_up(status)
        caller, message = self._caller, f"{self._backend.title} {fault}"
        request_id = self._request_id.decode()
        log.warning("request %s failed: %s", request_id, message, extra={"request_id": request_id})
        error = GatewayError(status, "provider_failed", message, openai=True)
        if not caller.started:
            error.send(caller, self._request_id)
            return
        caller.on_close = None
        if self._events:
            caller.write(error.event(self._path))
        caller.abort()

    def _give_up(self, status: int) -> None:
        """Closing the connection is what stops the provider's work."""
        if not self.closed:
            self.abandon()
            self._finish(status)

    def _finish(self, status: int) -> None:
        self._close()
        self._traffic.deadlines.pop(self, None)
        self._backend.counters.end(status, self._began, monotonic())
