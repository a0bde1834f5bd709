"""Reading requests and writing replies. Every failure is `{"error": TEXT}`."""

from typing import TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from modelyard.errors import ModelyardError
from modelyard.kube.errors import ApiError, KubeError

T = TypeVar("T")

_MOST_FORM_BYTES = 64 * 1024


def reply(content: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


async def read_body(request: Request, most_bytes: int) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most_bytes:
            raise HTTPException(413, f"the request is larger than the limit of {most_bytes >> 10} KiB")
    return bytes(body)


async def read_form(request: Request, form: type[T]) -> T:
    try:
        return msgspec.json.decode(await read_body(request, _MOST_FORM_BYTES) or b"{}", type=form)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise HTTPException(400, f"cannot read the request: {error}") from error


async def refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return reply({"error": error.detail}, error.status_code)
    if isinstance(error, ApiError):
        return reply({"error": str(error)}, error.code)
    if isinstance(error, ModelyardError):
        return reply({"error": str(error)}, 502 if isinstance(error, KubeError) else 400)
    # uvicorn logs the trace.
    return reply({"error": "the console failed; its log has the cause"}, 500)
