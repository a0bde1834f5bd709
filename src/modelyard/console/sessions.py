"""Signing in. The console stores no session, so any replica serves any user.

A session has two halves. The page keeps the user's token, encrypted, and the key is in a cookie that scripts
cannot read. Browsers send a cookie to every port of its host, where models may listen, but they keep a page's
storage to its own port. So neither a script nor a model ever has both.
"""

import secrets
import time
from typing import Annotated

from cryptography.fernet import Fernet, InvalidToken
from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from modelyard import __version__
from modelyard.console.backends import UserClient, backends_of
from modelyard.console.messages import read_form, reply
from modelyard.kube.errors import ApiError
from modelyard.resources.kinds import TOKEN_REVIEW, Json, Kind

HEADER = "x-modelyard-session"
_SESSION_SECONDS = 12 * 3600
_LINK_SECONDS = 300
_MOST_LINKS = 1000
_SELF_REVIEW = Kind("SelfSubjectReview", TOKEN_REVIEW.group, "v1", "selfsubjectreviews", False)


class _Credential(Struct, forbid_unknown_fields=True):
    token: Annotated[str, Meta(max_length=16_384)] = ""
    code: str = ""


def user_of(request: Request) -> UserClient:
    try:
        sealed, key = request.headers[HEADER], request.cookies[_cookie_name(request)]
        token = Fernet(key).decrypt(sealed, _SESSION_SECONDS)
    except (KeyError, ValueError, InvalidToken) as error:
        raise HTTPException(401, "you are not signed in") from error
    return backends_of(request).api_as(_checked(token.decode("latin-1")))


async def name_of(user: UserClient) -> str:
    question = {"apiVersion": _SELF_REVIEW.api_version, "kind": _SELF_REVIEW.name}
    try:
        review = await user.request("POST", _SELF_REVIEW.path(), body=question)
    except ApiError as error:
        if error.code == 401:
            raise HTTPException(401, "the API does not accept this token; it may have expired") from error
        raise
    return str(review["status"]["userInfo"]["username"])


class Sessions:
    def __init__(self) -> None:
        # By code: a token, and when the code ends.
        self._links: dict[str, tuple[str, float]] = {}

    async def make_link(self, request: Request) -> Response:
        """A link is kept in histories and shown in lists of processes, so it holds no token itself."""
        if not backends_of(request).site.on_one_machine:
            # With many users, one could send a link that silently signs another in as the sender.
            raise HTTPException(404, "a cluster's console has no links; sign in with a token")
        token = _checked((await read_form(request, _Credential)).token)
        await name_of(backends_of(request).api_as(token))
        now = time.monotonic()
        self._links = {code: link for code, link in self._links.items() if link[1] > now}
        if len(self._links) >= _MOST_LINKS:
            raise HTTPException(429, f"{_MOST_LINKS} links are unused; try again in five minutes")
        code = secrets.token_urlsafe(24)
        self._links[code] = token, now + _LINK_SECONDS
        return reply({"code": code}, 201)

    async def sign_in(self, request: Request) -> Response:
        given = await read_form(request, _Credential)
        token = self._redeem(given.code) if given.code else _checked(given.token)
        about = _about(request) | {"user": await name_of(backends_of(request).api_as(token))}
        key = Fernet.generate_key()
        response = reply(about | {"session": Fernet(key).encrypt(token.encode()).decode()}, 201)
        response.set_cookie(
            _cookie_name(request),
            key.decode(),
            max_age=_SESSION_SECONDS,
            path="/api",
            secure=request.headers.get("origin", "").startswith("https:"),
            httponly=True,
            samesite="strict",
        )
        return response

    def _redeem(self, code: str) -> str:
        token, ends = self._links.pop(code, ("", 0.0))
        if not token or ends < time.monotonic():
            raise HTTPException(401, "this link has been used or has expired; run `modelyard console` again")
        return token


async def describe(request: Request) -> Response:
    try:
        name = await name_of(user_of(request))
    except HTTPException:
        name = None
    return reply(_about(request) | {"user": name})


async def sign_out(request: Request) -> Response:
    response = reply({})
    response.delete_cookie(_cookie_name(request), path="/api")
    return response


def _about(request: Request) -> Json:
    return {"version": __version__, "oneMachine": backends_of(request).site.on_one_machine}


def _checked(pasted: str) -> str:
    token = pasted.strip().removeprefix("Bearer ")
    if not (token and token.isascii() and token.isprintable()) or " " in token:
        raise HTTPException(401, "that is not a token: a token is one word, with no spaces or line breaks")
    return token


def _cookie_name(request: Request) -> str:
    """Consoles on two ports of one host would otherwise sign each other out."""
    port = request.headers["host"].rpartition(":")[2]
    return f"modelyard-console-{port}" if port.isascii() and port.isdecimal() else "modelyard-console"
