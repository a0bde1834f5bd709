"""Stopping, starting, restarting, promoting and rolling back. Each is an edit of the service, by the user."""

from typing import Annotated, Literal

from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from modelyard.console.messages import read_form, reply
from modelyard.console.standing import is_seen
from modelyard.console.subjects import Subject, subject_of
from modelyard.control.rollouts.orders import Orders
from modelyard.resources import keys
from modelyard.resources.kinds import INFERENCE_GRAPH


class _Action(Struct, forbid_unknown_fields=True):
    verb: Literal["stop", "start", "restart", "promote", "undo"]
    revision: Annotated[int, Meta(ge=1)] | None = None
    canary: str | None = None


async def act(request: Request) -> Response:
    subject, action = await subject_of(request), await read_form(request, _Action)
    if action.verb in ("stop", "start"):
        stop = "true" if action.verb == "stop" else None
        patch = {"metadata": {"uid": subject.obj["metadata"]["uid"], "annotations": {keys.STOP: stop}}}
        await subject.user.merge(subject.kind, subject.namespace, subject.name, patch)
        return reply({"message": f"{subject.name} is {'stopping' if stop else 'starting'}"})
    return reply({"message": await _order(subject, action)})


async def _order(subject: Subject, action: _Action) -> str:
    if subject.kind == INFERENCE_GRAPH:
        raise HTTPException(400, "a graph has no replicas or revisions")
    orders = await Orders.of(subject.user, subject.kind, subject.obj, subject.name)
    if action.verb == "restart":
        return await orders.restart()
    if not is_seen(subject.obj):
        raise HTTPException(409, f"{subject.name} has just been changed; look at it again first")
    message = await (orders.undo(action.revision) if action.verb == "undo" else orders.promote(action.canary))
    return message + ". Change your manifest too, or its next apply will reverse this" * orders.changed_spec
