"""What every request must pass, and what every reply tells the browser."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# A kubelet calls these at the pod's address.
_PROBES = ("/healthz", "/readyz")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Guard:
    def __init__(self, app: ASGIApp, hosts: Iterable[str]) -> None:
        self._app = app
        self._hosts = {*_LOOPBACK, *map(str.lower, hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, is_api = Headers(scope=scope), scope["path"].startswith("/api/")
        app = self._app
        if scope["path"] in _PROBES:
            app = PlainTextResponse("ok\n")
        elif _host_name(headers) not in self._hosts:
            # A page whose own name has been pointed at this address would otherwise count as the console's.
            app = PlainTextResponse(
                "the console does not answer to this name; use localhost, or list it in console.hosts\n", 421
            )
        elif is_api and _is_from_elsewhere(headers):
            app = PlainTextResponse("the console answers only its own pages\n", 403)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = {"Cache-Control": "no-store" if is_api else "no-cache"}
                MutableHeaders(scope=message).update(_HEADERS | caching)
            await send(message)

        await app(scope, receive, send_guarded)


def _host_name(headers: Headers) -> str | None:
    try:
        return urlsplit(f"//{headers.get('host', '')}").hostname
    except ValueError:
        return None


def _is_from_elsewhere(headers: Headers) -> bool:
    """Another port of this host is the same site, but may be a model's. Programs send neither header."""
    own = (f"http://{headers['host']}", f"https://{headers['host']}")
    fetched_by = headers.get("sec-fetch-site", "same-origin")
    return fetched_by != "same-origin" or headers.get("origin", own[0]) not in own
