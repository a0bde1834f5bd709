"""How an externally routed service's Gateways, routes and pool stand, by what their controllers say."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from modelyard.cluster.integrations import guards
from modelyard.cluster.integrations.contracts import Scene
from modelyard.cluster.integrations.external_routing import exposure
from modelyard.cluster.integrations.gateways import (
    Parent,
    Route,
    condition_of,
    parent_of,
    routes_of,
    urls_of,
    written,
)
from modelyard.cluster.kinds import AUTH_POLICY, SERVICE
from modelyard.control import reasons
from modelyard.control.health import Outside
from modelyard.plan.llm import probes
from modelyard.plan.types import Problem
from modelyard.resources import keys
from modelyard.resources.kinds import GATEWAY, HTTP_ROUTE, INFERENCE_POOL, Json, Kind
from modelyard.resources.names import llm_service_name, pool_name


def outside(scene: Scene) -> Outside | None:
    """None where our gateway routes the service. If its plan has a problem, what was written is judged."""
    plan, host = scene.plan, f"{llm_service_name(scene.name)}.{scene.namespace}"
    if plan.problem and (service := written(scene, SERVICE, llm_service_name(scene.name))):
        scene = replace(scene, plan=replace(plan, external=None))
        routes, secure = routes_of(scene), service["spec"]["ports"][0]["name"] == "https"
        pool = pool_name(scene.name) if written(scene, INFERENCE_POOL, pool_name(scene.name)) else ""
    elif plan.external:
        routes, pool, secure = routes_of(scene), plan.external.pool, plan.external.secure
    else:
        return None
    checks: dict[str, Problem | None] = {}
    if parents := [parent for route in routes for parent in route.parents]:
        checks["GatewaysReady"] = _first(_gateway(scene, parent) for parent in parents)
    if routes:
        checks["HTTPRoutesReady"] = _unguarded(scene) or _first(_route(scene, each) for each in routes)
    if pool:
        users = [parent for route in routes if _leads_to(route, pool) for parent in route.parents]
        checks["InferencePoolReady"] = _pool(scene, pool, users)
    urls = (url for route in routes for url in urls_of(route, scene.name, scene.objects))
    internal = (
        f"{'https' if secure else 'http'}://{host}.svc.{scene.environment.cluster_domain}:{probes.PORT}"
    )
    public = [] if checks.get("HTTPRoutesReady") else list(dict.fromkeys(urls))
    return Outside(checks, public if routes and not plan.private else [internal], internal)


def _unguarded(scene: Scene) -> Problem | None:
    if not (gap := exposure(scene)):
        return None
    external, state = scene.plan.external, "stays off its Gateways"
    if external and external.pool and not (external.pool_spec or external.route_spec):
        state = "only its NetworkPolicy keeps your route and your pool from it"
    message = f"the model is closed, and {state}: {gap}"
    if AUTH_POLICY in scene.environment.absent:
        message += f". Install Kuadrant, or set {keys.ENABLE_AUTH} to false if the model needs no token"
    elif not scene.environment.settings.integrations.kuadrant:
        message += ". Write a policy, or turn on the setting integrations.kuadrant"
    return Problem(reasons.UNGUARDED, message)


def _gateway(scene: Scene, parent: Parent) -> Problem | None:
    if (gateway := parent.find(scene.objects)) is None:
        return Problem(reasons.GATEWAYS_NOT_READY, _missing(scene, GATEWAY, str(parent)))
    said = condition_of(gateway.get("status", {}), "Programmed")
    if said.get("status") == "True":
        return None
    why = said.get("message") or "no controller has taken it up"
    return Problem(reasons.GATEWAYS_NOT_READY, f"Gateway {parent} is not programmed: {why}")


def _route(scene: Scene, route: Route) -> Problem | None:
    if (live := scene.objects.get(HTTP_ROUTE, route.namespace, route.name)) is None:
        return Problem(reasons.ROUTES_NOT_READY, _missing(scene, HTTP_ROUTE, route.name))
    if not route.parents:
        return Problem(reasons.ROUTES_NOT_READY, f"HTTPRoute {route.name} is attached to no Gateway")
    if why := _first(_verdict(HTTP_ROUTE, live, each, reasons.ROUTES_NOT_READY) for each in route.parents):
        return why
    lapse = guards.unenforced(route, scene.objects) if scene.plan.access else ""
    return Problem(reasons.UNGUARDED, lapse) if lapse else None


def _pool(scene: Scene, name: str, users: Sequence[Parent]) -> Problem | None:
    """A pool that no route leads to gets no status."""
    if (live := scene.objects.get(INFERENCE_POOL, scene.namespace, name)) is None:
        return Problem(reasons.POOL_NOT_READY, _missing(scene, INFERENCE_POOL, name))
    gateways = (Parent(each.namespace, each.name) for each in users)
    return _first(_verdict(INFERENCE_POOL, live, each, reasons.POOL_NOT_READY) for each in gateways)


def _verdict(kind: Kind, live: Json, parent: Parent, refused: str) -> Problem | None:
    subject, said = f"{kind.name} {live['metadata']['name']}", list(_said_by(parent, live))
    if refusal := next((each for each in said if each["status"] == "False"), None):
        why = f"{refusal.get('reason', '')}: {refusal.get('message', '')}"
        return Problem(refused, f"Gateway {parent} refuses {subject} ({why})")
    if any((each["type"], each["status"]) == ("Accepted", "True") for each in said):
        return None
    return Problem(reasons.WAITING_FOR_GATEWAY, f"waiting for Gateway {parent} to accept {subject}")


def _said_by(parent: Parent, live: Json) -> Iterator[Json]:
    """Of the present spec. Kuadrant lists itself among the parents too, with conditions of other types."""
    metadata = live["metadata"]
    for entry in live.get("status", {}).get("parents", ()):
        if parent_of(entry["parentRef"], metadata["namespace"]) == parent:
            for said in filter(None, (condition_of(entry, name) for name in ("Accepted", "ResolvedRefs"))):
                if said.get("observedGeneration", metadata["generation"]) >= metadata["generation"]:
                    yield said


def _leads_to(route: Route, pool: str) -> bool:
    backends = (each for rule in (route.spec or {}).get("rules", ()) for each in rule.get("backendRefs", ()))
    return any((each.get("kind"), each.get("name")) == (INFERENCE_POOL.name, pool) for each in backends)


def _missing(scene: Scene, kind: Kind, name: str) -> str:
    is_absent = kind in scene.environment.absent
    return (
        f"the cluster has no CRD {kind.qualified_plural}"
        if is_absent
        else f"{kind.name} {name} was not found"
    )


def _first(problems: Iterable[Problem | None]) -> Problem | None:
    return next(filter(None, problems), None)
