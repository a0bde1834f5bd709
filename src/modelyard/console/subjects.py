"""The service or graph that a request's path names, as the API gives it to the user."""

import re
from dataclasses import dataclass

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request

from modelyard.console.backends import UserClient, backends_of
from modelyard.console.sessions import user_of
from modelyard.resources.kinds import SERVED_KINDS, SERVING_ROUTE, Json, Kind
from modelyard.resources.route import RouteSpec

KINDS = {kind.short_names[0]: kind for kind in SERVED_KINDS}
_NAME = re.compile(r"[a-z0-9][-a-z0-9.]{0,252}")


@dataclass(frozen=True)
class Subject:
    user: UserClient
    kind: Kind
    namespace: str
    name: str
    obj: Json


async def subject_of(request: Request) -> Subject:
    """Whatever else is shown of a service, the user's right to get it comes first."""
    user, params = user_of(request), request.path_params
    namespace, name = checked_name(params["namespace"]), checked_name(params["name"])
    if (kind := KINDS.get(params["kind"])) is None:
        raise HTTPException(404, f"the kind must be one of {', '.join(KINDS)}")
    if (obj := await user.get(kind, namespace, name)) is None:
        raise HTTPException(404, f"there is no {kind.name} {name} in namespace {namespace}")
    return Subject(user, kind, namespace, name, obj)


async def route_of(request: Request, subject: Subject) -> RouteSpec | None:
    """A service of another kind may hold the name, and its route is none of this user's business."""
    route = await backends_of(request).routes.get(SERVING_ROUTE, subject.namespace, subject.name)
    owners = [each["uid"] for each in route["metadata"].get("ownerReferences", ())] if route else []
    is_own = subject.obj["metadata"]["uid"] in owners
    return msgspec.convert(route["spec"], RouteSpec) if route and is_own else None


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise HTTPException(400, f"{name[:100]!r} is not a name: use a-z, 0-9, '-' and '.'")
    return name
