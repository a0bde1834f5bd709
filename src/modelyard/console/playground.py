"""Trying a model: at the gateway's public listener, under its service's prefix, at a known path."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable

import httpx2
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse

from modelyard.console.backends import backends_of
from modelyard.console.messages import read_body
from modelyard.console.subjects import route_of, subject_of
from modelyard.resources.route import RouteSpec

STATUS_HEADER = "x-model-status"
KEY_HEADER = "x-model-key"
_CALLS = {
    "metadata": ("GET", "/v2/models/{}"),
    "infer": ("POST", "/v2/models/{}/infer"),
    "predict": ("POST", "/v1/models/{}:predict"),
    "chat": ("POST", "/v1/chat/completions"),
    "graph": ("POST", ""),
}
_MODEL = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}")
_KEY = re.compile(r"[!-~]+")
_MOST_REQUEST_BYTES = 4 * 2**20
_SHOWN_HEADERS = re.compile(r"x-modelyard-(trace|path)|x-request-id|x-ratelimit-[a-z]+-tokens")


async def call(request: Request) -> Response:
    """The reply is always 200, so that nothing that a model says can pass for the console's own word."""
    subject = await subject_of(request)
    model = request.query_params.get("model", subject.name)
    if request.path_params["call"] not in _CALLS:
        raise HTTPException(404, f"the call must be one of {', '.join(_CALLS)}")
    if not _MODEL.fullmatch(model):
        raise HTTPException(400, "a model's name is letters, digits, '_', '.' and '-'")
    method, path = _CALLS[request.path_params["call"]]
    body = await read_body(request, _MOST_REQUEST_BYTES)
    route = await route_of(request, subject)
    if route is None:
        raise HTTPException(409, f"{subject.name} is not running")
    if route.private:
        raise HTTPException(403, f"{subject.name} is private, so only other workloads may call it")

    headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
    if route.graph:
        headers["X-Modelyard-Explain"] = "true"
    if key := request.headers.get(KEY_HEADER) or (_keeps_tokens(route) and subject.user.token):
        if not _KEY.fullmatch(key):
            raise HTTPException(400, "a key is one word, with no spaces")
        # For the gateway alone, even if the service has been opened since its route was read.
        headers |= {"Authorization": f"Bearer {key}", "Connection": "authorization"}
    gateway = backends_of(request).gateway()
    target = f"/{subject.namespace}/{subject.name}{path.format(model)}"
    try:
        sent = gateway.build_request(
            method, target, content=body if method == "POST" else None, headers=headers
        )
        answer = await _unless_caller_leaves(request, gateway.send(sent, stream=True))
    except httpx2.TransportError as error:
        raise HTTPException(502, f"the gateway does not answer: {error!r}") from error
    shown = {name: text for name, text in answer.headers.items() if _SHOWN_HEADERS.fullmatch(name)}
    shown = {name: text for name, text in shown.items() if text.isascii()}
    # An Ingress would otherwise hold a stream back.
    shown |= {STATUS_HEADER: str(answer.status_code), "X-Accel-Buffering": "no"}
    return StreamingResponse(_relayed(answer), headers=shown, media_type="application/octet-stream")


def _keeps_tokens(route: RouteSpec) -> bool:
    """Whether the gateway keeps a caller's token from the model. It passes one on to an open service."""
    return route.access is not None or (route.graph is not None and not route.graph.headers)


async def _unless_caller_leaves(request: Request, sending: Awaitable[httpx2.Response]) -> httpx2.Response:
    """Otherwise a call that was stopped would keep its place in a queue, and its connection."""
    answer, leaving = asyncio.ensure_future(sending), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait((answer, leaving), return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise ClientDisconnect
        return answer.result()
    finally:
        answer.cancel()
        leaving.cancel()


async def _relayed(answer: httpx2.Response) -> AsyncIterator[bytes]:
    try:
        async for chunk in answer.aiter_raw():
            yield chunk
    finally:
        await answer.aclose()
