"""API keys. Whoever may write them in the API manages everyone's, and others their own, at the gateway."""

from typing import Annotated, Any

import httpx2
from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from modelyard.access.callers import Caller
from modelyard.access.keys.minting import utc_now
from modelyard.access.keys.records import Filters
from modelyard.access.keys.stored import StoredKeys
from modelyard.access.keys.tokens import ID_PATTERN
from modelyard.console.backends import backends_of
from modelyard.console.messages import read_form, reply
from modelyard.console.sessions import name_of, user_of
from modelyard.kube.errors import ApiError
from modelyard.resources.kinds import Json
from modelyard.resources.tenant import DEFAULT_TENANT

_PATIENCE_SECONDS = 20.0
_MOST_SHOWN = 1000
_Word = Annotated[str, Meta(max_length=253, pattern=r"\A[^\x00-\x1f\x7f]+\Z")]


class _Wish(Struct, rename="camel", forbid_unknown_fields=True):
    name: str
    subscription: str = ""
    expires_in: str | None = None
    # Only an administrator names these.
    user: _Word | None = None
    groups: list[_Word] = []
    tenant: _Word = DEFAULT_TENANT


async def list_keys(request: Request) -> Response:
    try:
        records = await _stored(request).find(Filters(include_ephemeral=True), None)
    except ApiError as error:
        if error.code != 403:
            raise
        page = await call_key_api(request, "POST", "api-keys/search", {"pagination": {"limit": 100}})
        return reply({"items": page["data"], "more": page["has_more"], "administrator": False})
    items = [record.shown(utc_now()) for record in records[::-1][:_MOST_SHOWN]]
    return reply({"items": items, "more": len(records) > len(items), "administrator": True})


async def create_key(request: Request) -> Response:
    user, wish = user_of(request), await read_form(request, _Wish)
    asked = {"name": wish.name, "subscription": wish.subscription, "expiresIn": wish.expires_in}
    if wish.user is None:
        return reply({"key": (await call_key_api(request, "POST", "api-keys", asked))["key"]}, 201)
    # Kubernetes puts every user in this group, and policies rely on that.
    owner = Caller("kubernetes", wish.user, frozenset({*wish.groups, "system:authenticated"}))
    stored = _stored(request, await name_of(user))
    return reply({"key": await stored.create(asked, owner, wish.tenant, _PATIENCE_SECONDS)}, 201)


async def revoke_key(request: Request) -> Response:
    stored, key_id = _stored(request, await name_of(user_of(request))), request.path_params["id"]
    if not ID_PATTERN.fullmatch(key_id):
        raise HTTPException(400, "a key's id is 16 lower-case letters and digits")
    try:
        await stored.revoke([await stored.named(key_id)], _PATIENCE_SECONDS)
    except ApiError as error:
        if error.code != 403:
            raise
        if warning := (await call_key_api(request, "DELETE", f"api-keys/{key_id}")).get("warning"):
            raise HTTPException(502, warning) from error
    return reply({"message": f"key {key_id} is revoked"})


def _stored(request: Request, by: str = "") -> StoredKeys:
    return StoredKeys(user_of(request), backends_of(request).site.namespace, by, lambda news: None)


async def call_key_api(request: Request, method: str, path: str, body: Json | None = None) -> Any:
    """The gateway answers this itself, and passes no token on."""
    headers = {"Authorization": f"Bearer {user_of(request).token}"}
    try:
        gateway = backends_of(request).gateway()
        answer = await gateway.request(method, f"/maas-api/v1/{path}", json=body, headers=headers)
    except httpx2.TransportError as error:
        raise HTTPException(502, f"the gateway does not answer: {error!r}") from error
    if answer.is_success:
        return answer.json()
    cause = answer.json()["error"]
    # The API accepts the token, so the gateway's refusal of it does not end the session.
    status = 403 if answer.status_code == 401 else answer.status_code
    raise HTTPException(status, cause if isinstance(cause, str) else cause["message"])
