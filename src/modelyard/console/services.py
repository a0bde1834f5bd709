"""Reading services and graphs: the list, and one with its replicas, revisions, events and logs."""

import asyncio
from collections.abc import Awaitable

import click
import yaml
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from modelyard.console.backends import backends_of
from modelyard.console.messages import reply
from modelyard.console.sessions import user_of
from modelyard.console.standing import lost_its_name, summary
from modelyard.console.subjects import Subject, checked_name, route_of, subject_of
from modelyard.control.rollouts.orders import Orders
from modelyard.kube import replicas
from modelyard.kube.client import object_path
from modelyard.kube.errors import ApiError
from modelyard.resources import keys
from modelyard.resources.documents import LAST_APPLIED
from modelyard.resources.kinds import EVENT, INFERENCE_GRAPH, POD, SERVED_KINDS, Json
from modelyard.resources.pods import is_serving
from modelyard.resources.route import RouteSpec

_MOST_EVENTS = 200
_LOG_LIMITS = {"tailLines": 1000, "limitBytes": 2**20}


async def list_all(request: Request) -> Response:
    user, namespace = user_of(request), request.query_params.get("namespace")
    scope = checked_name(namespace) if namespace else None
    found = await asyncio.gather(*(_if_allowed(user.list(kind, scope)) for kind in SERVED_KINDS))
    refusals = [each["forbidden"] for each in found if "forbidden" in each]
    if len(refusals) == len(found):
        raise HTTPException(403, refusals[0])
    page = await backends_of(request).metrics.read()
    services = [
        summary(kind, obj) | {"counters": {} if lost_its_name(obj) else page.counters_of(obj, brief=True)}
        for kind, listing in zip(SERVED_KINDS, found, strict=True)
        for obj in listing.get("items", ())
    ]
    services.sort(key=lambda each: (each["namespace"], each["name"]))
    return reply({"services": services, "refusals": refusals, "time": page.time})


async def describe(request: Request) -> Response:
    subject = await subject_of(request)
    pods, revisions, route = await asyncio.gather(
        _if_allowed(_replicas(subject)), _if_allowed(_revisions(subject)), route_of(request, subject)
    )
    obj = subject.obj
    return reply(
        summary(subject.kind, obj)
        | {
            "conditions": obj.get("status", {}).get("conditions") or [],
            "nodes": obj["spec"].get("nodes"),
            "group": obj.get("status", {}).get("router", {}).get("group", {}).get("members", []),
            "replicas": pods,
            "revisions": revisions,
            "route": route and _shown_route(route),
        }
    )


async def manifest(request: Request) -> Response:
    obj = (await subject_of(request)).obj
    obj["metadata"].pop("managedFields", None)
    obj["metadata"].get("annotations", {}).pop(LAST_APPLIED, None)
    return reply({"text": yaml.dump(obj, Dumper=yaml.CSafeDumper, allow_unicode=True)})


async def events(request: Request) -> Response:
    subject = await subject_of(request)
    pods = (await _if_allowed(_replicas(subject))).get("items", ())
    uids = {subject.obj["metadata"]["uid"], *(pod["uid"] for pod in pods)}
    listing = await subject.user.list(EVENT, subject.namespace)
    ours = [_event(each) for each in listing["items"] if each.get("involvedObject", {}).get("uid") in uids]
    return reply({"items": sorted(ours, key=lambda each: each["time"])[::-1][:_MOST_EVENTS]})


async def log(request: Request) -> Response:
    subject, query = await subject_of(request), request.query_params
    path = object_path(POD, subject.namespace, checked_name(query.get("pod", "")), "log")
    container = checked_name(query.get("container", ""))
    async with subject.user.stream(path, {"container": container, **_LOG_LIMITS}, patience=30) as response:
        await response.aread()
    return reply({"text": click.unstyle(response.text)})


async def _if_allowed(reading: Awaitable[Json]) -> Json:
    """A user who may read only some of a page gets that, and is told of the rest."""
    try:
        return await reading
    except ApiError as error:
        if error.code != 403:
            raise
        return {"forbidden": str(error)}


async def _replicas(subject: Subject) -> Json:
    pods = await replicas.pods_of(subject.user, subject.obj)
    telling = replicas.most_telling(pods)["metadata"]["name"] if pods else None
    return {"items": list(map(_replica, pods)), "telling": telling}


def _replica(pod: Json) -> Json:
    metadata, names = pod["metadata"], replicas.container_names(pod)
    return {
        "name": metadata["name"],
        "uid": metadata["uid"],
        "created": metadata["creationTimestamp"],
        "revision": metadata.get("labels", {}).get(keys.REVISION, ""),
        "serving": is_serving(pod),
        "state": replicas.state_of(pod),
        "restarts": replicas.restarts_of(pod),
        "containers": names,
        "telling": (replicas.blocking_container(pod) or {"name": names[0]})["name"],
    }


async def _revisions(subject: Subject) -> Json:
    if subject.kind == INFERENCE_GRAPH:
        return {"items": [], "canaries": [], "onTrial": False}
    orders = await Orders.of(subject.user, subject.kind, subject.obj, subject.name)
    history = [
        {
            "number": entry.number,
            "created": entry.created,
            "state": orders.state_of(entry),
            "revisions": entry.revisions,
            "cause": entry.cause,
            "restorable": entry.served and entry.spec != subject.obj["spec"],
        }
        for entry in reversed(orders.record.history)
    ]
    return {
        "items": history,
        "canaries": [each["predictor"]["name"] for each in subject.obj["spec"].get("canary") or ()],
        "onTrial": any(track.canary for track in orders.record.tracks),
    }


def _shown_route(route: RouteSpec) -> Json:
    """Only what the service's own spec and status also tell."""
    split = [
        {"component": each.name, "targets": [{"name": t.revision, "weight": t.weight} for t in each.targets]}
        for each in route.components
        if each.targets
    ]
    return {
        "openai": route.protocol == "openai",
        "models": route.models,
        "private": route.private,
        "closed": route.access is not None,
        "split": split,
    }


def _event(event: Json) -> Json:
    about = event["involvedObject"]
    return {
        "time": event.get("lastTimestamp")
        or event.get("eventTime")
        or event["metadata"]["creationTimestamp"],
        "about": f"{about.get('kind', '').lower()}/{about.get('name', '')}",
        "count": event.get("count") or 1,
        **{field: event.get(field, "") for field in ("type", "reason", "message")},
    }
