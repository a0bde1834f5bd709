"""The calls that store nothing: TokenRequest, TokenReview, SelfSubjectReview and SubjectAccessReview."""

import hmac
import time
from datetime import UTC, datetime
from typing import Any, TypeVar

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from modelyard.admission.verdict import FieldError
from modelyard.local import credentials
from modelyard.local.api import requests
from modelyard.local.api.replies import reply
from modelyard.local.store import errors, rbac
from modelyard.local.store.account_tokens import ISSUER, AccountTokens, TokenError
from modelyard.local.store.keys import Key
from modelyard.local.store.managers import Writer
from modelyard.local.store.writing import Write
from modelyard.plan.types import Environment
from modelyard.resources.kinds import ACCESS_REVIEW, SERVICE_ACCOUNT, TOKEN_REQUEST, TOKEN_REVIEW, Json, Kind

S = TypeVar("S", bound=msgspec.Struct)

_ADMINISTRATOR = {"username": "modelyard-admin", "groups": [rbac.ADMINISTRATORS, "system:authenticated"]}
_SELF_REVIEW = Kind("SelfSubjectReview", TOKEN_REVIEW.group, "v1", "selfsubjectreviews", False)
_LIFETIMES = range(600, 2**32 + 1)


class _TokenRequest(msgspec.Struct, rename="camel"):
    audiences: list[str] | None = None
    expiration_seconds: int | None = None
    bound_object_ref: Any = None


class _TokenReview(msgspec.Struct):
    token: str = ""
    audiences: list[str] | None = None


class _AccessReview(msgspec.Struct, rename="camel"):
    user: str = ""
    groups: list[str] | None = None
    resource_attributes: rbac.ResourceAccess | None = None
    non_resource_attributes: rbac.PathAccess | None = None


class Reviews:
    def __init__(self, tokens: AccountTokens, environment: Environment, user_token: str) -> None:
        self._tokens = tokens
        self._ledger = tokens.ledger
        self._environment = environment
        self._user_token = user_token.encode()

    @property
    def routes(self) -> list[Route]:
        return [
            Route(SERVICE_ACCOUNT.path("{namespace}") + "/{name}/token", self._issue, methods=["POST"]),
            Route(TOKEN_REVIEW.path(), self._review_token, methods=["POST"]),
            Route(_SELF_REVIEW.path(), _review_self, methods=["POST"]),
            Route(ACCESS_REVIEW.path(), self._review_access, methods=["POST"]),
        ]

    async def _issue(self, request: Request) -> Response:
        key = Key(SERVICE_ACCOUNT, request.path_params["namespace"], request.path_params["name"])
        if request.user != credentials.USER:
            raise errors.forbidden(key, "only the yard's user may ask for a token")
        spec, _ = await _read(request, _TokenRequest)
        seconds = 3600 if spec.expiration_seconds is None else spec.expiration_seconds
        if seconds not in _LIFETIMES:
            raise _invalid(TOKEN_REQUEST, "expirationSeconds", "must be from 10 minutes to 2^32 seconds")
        if spec.bound_object_ref:
            raise errors.bad_request("on one machine a token is bound only to its ServiceAccount")
        now, audiences = int(time.time()), spec.audiences or [ISSUER]
        ends = datetime.fromtimestamp(now + seconds, UTC)
        token = self._tokens.issue(self._account(key), audiences, now, seconds)
        granted = {"audiences": audiences, "expirationSeconds": seconds}
        return _answer(TOKEN_REQUEST, granted, {"token": token, "expirationTimestamp": ends})

    def _account(self, key: Key) -> Json:
        # A cluster gives every namespace this account. Here it is made when first needed.
        if key.name == "default" and self._ledger.get(*key) is None:
            write = Write(self._ledger, self._environment, Writer("modelyard", "v1", ""))
            write.create(key._replace(name=""), {"metadata": {"name": key.name}})
        return self._ledger.require(key)

    async def _review_token(self, request: Request) -> Response:
        spec, sent = await _read(request, _TokenReview)
        if not spec.token:
            raise errors.bad_request("token is required for TokenReview in authentication")
        try:
            if hmac.compare_digest(spec.token.encode(), self._user_token):
                user, audiences = dict(_ADMINISTRATOR), [ISSUER]
            else:
                user, audiences = self._tokens.holder(spec.token, time.time())
            if not (shared := [each for each in spec.audiences or [ISSUER] if each in audiences]):
                raise TokenError(f"token audiences {audiences} are invalid for the target audiences")
        except TokenError as error:
            return _answer(TOKEN_REVIEW, sent, {"user": {}, "error": str(error)})
        return _answer(TOKEN_REVIEW, sent, {"authenticated": True, "user": user, "audiences": shared})

    async def _review_access(self, request: Request) -> Response:
        spec, sent = await _read(request, _AccessReview)
        access = spec.resource_attributes or spec.non_resource_attributes
        if access is None or (spec.resource_attributes and spec.non_resource_attributes):
            raise _invalid(
                ACCESS_REVIEW, "resourceAttributes", "or nonResourceAttributes is needed, not both"
            )
        if not (spec.user or spec.groups):
            raise _invalid(ACCESS_REVIEW, "user", "or groups must be given")
        cause = rbac.allowed_by(self._ledger, spec.user, spec.groups or (), access)
        status = {"allowed": True, "reason": f"RBAC: allowed by {cause}"} if cause else {"allowed": False}
        return _answer(ACCESS_REVIEW, sent, status)


async def _review_self(request: Request) -> Response:
    user = _ADMINISTRATOR if request.user == credentials.USER else {"username": f"modelyard-{request.user}"}
    return _answer(_SELF_REVIEW, {}, {"userInfo": user})


async def _read(request: Request, spec_type: type[S]) -> tuple[S, Json]:
    try:
        sent = msgspec.convert(await requests.read_object(request), dict).get("spec") or {}
        return msgspec.convert(sent, spec_type), sent
    except msgspec.ValidationError as error:
        raise errors.bad_request(f"cannot read the spec: {error}") from error


def _invalid(kind: Kind, field: str, message: str) -> errors.StatusError:
    return errors.invalid(Key(kind, "", ""), [FieldError(f"spec.{field}", message)])


def _answer(kind: Kind, spec: Json, status: Json) -> Response:
    identity = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {}}
    return reply(identity | {"spec": spec, "status": status}, 201)
