"""What leads from the cluster's own Gateways to an LLM's pods: a route, a pool, a picker and a Service."""

from collections.abc import Iterator, Sequence

from modelyard.cluster.deployments import deployment
from modelyard.cluster.integrations import accounts, guards, kuadrant
from modelyard.cluster.integrations.contracts import Integration, Scene, Watch
from modelyard.cluster.integrations.gateways import (
    GATEWAYS,
    OTHERS,
    ROUTES,
    USERS_ROUTES,
    Parent,
    Route,
    routes_of,
    written,
)
from modelyard.cluster.kinds import DEPLOYMENT, SERVICE
from modelyard.cluster.network_policies import in_namespace, ingress_policy
from modelyard.control.backend import Child
from modelyard.control.children import contains
from modelyard.plan.http_routes import route_name
from modelyard.plan.llm import probes
from modelyard.plan.llm.external.mode import MARK
from modelyard.plan.types import External, PickerService
from modelyard.resources import keys
from modelyard.resources.kinds import (
    HTTP_ROUTE,
    INFERENCE_POOL,
    LLM_SERVICE,
    NAMESPACE,
    ROLE,
    ROLE_BINDING,
    SERVICE_ACCOUNT,
    Json,
    Kind,
)
from modelyard.resources.merge import strategic_merge
from modelyard.resources.names import child_name, llm_service_name, pool_name
from modelyard.resources.workload import WorkloadSpec

# Envoy Gateway runs every Gateway's pods in its own namespace.
_ENVOY_GATEWAYS = "envoy-gateway-system"
_NO_POD = {keys.ROUTING: "unguarded"}


def ways_in(service: str) -> dict[Kind, str]:
    """The names of the objects by which a Gateway reaches the service's pods."""
    route = route_name(LLM_SERVICE.name, service)
    return {HTTP_ROUTE: route, INFERENCE_POOL: pool_name(service), SERVICE: llm_service_name(service)}


def exposure(scene: Scene, routes: Sequence[Route] | None = None) -> str:
    """Why callers must be kept from a closed model; empty if they need not be."""
    if not scene.plan.access:
        return ""
    is_leaving = kuadrant.leaving(scene)
    gaps = (guards.gap_in(each, scene.name, scene.objects, is_leaving) for each in routes or routes_of(scene))
    return next(filter(None, gaps), "")


def restrictions(scene: Scene) -> Iterator[tuple[Kind, str, Json]]:
    """Patches for the specs that were written. They need no valid plan, so no fault exposes a model."""
    plan, names = scene.plan, ways_in(scene.name)
    # The way to our own gateway needs no policy, so the policies change before the routes do.
    is_moving = bool(plan.access and plan.route and not plan.external)
    if live := written(scene, HTTP_ROUTE, names[HTTP_ROUTE]):
        route = Route(scene.namespace, names[HTTP_ROUTE], live["spec"])
        if live["spec"].get("parentRefs") and (plan.private or is_moving or exposure(scene, [route])):
            yield HTTP_ROUTE, route.name, {"parentRefs": None}
    elif is_moving or (not (plan.external and plan.external.route_spec) and exposure(scene)):
        for kind, selector in ((INFERENCE_POOL, {"matchLabels": _NO_POD}), (SERVICE, _NO_POD)):
            live = written(scene, kind, names[kind])
            if live and not contains(live["spec"]["selector"], selector):
                yield kind, names[kind], {"selector": selector}


def _owned(scene: Scene) -> Iterator[Child]:
    if not (external := scene.plan.external):
        return
    is_guarded = not exposure(scene)
    parents = [] if scene.plan.private else [p for route in routes_of(scene) for p in route.parents]
    if scene.plan.access and is_guarded and parents:
        peers = [
            peer
            for each in dict.fromkeys(Parent(p.namespace, p.name) for p in parents)
            for peer in _pods(each)
        ]
        yield ingress_policy(scene.service, child_name(scene.name, "-modelyard-gateways"), [{"from": peers}])
    if external.has_sidecar:
        yield from accounts.sidecar_account(scene.namespace, scene.name)
    if external.picker and external.picker_service:
        yield from _picker(scene, external.picker, external.picker_service)
    if external.route_spec:
        spec = {key: value for key, value in external.route_spec.items() if is_guarded or key != "parentRefs"}
        # Before the Service, whose adoption would delete a route of KServe's.
        yield HTTP_ROUTE, {"metadata": _metadata(scene, external.routes[0]), "spec": spec}
    # A user's route is not ours to detach, so what it leads to is emptied.
    limit = {} if is_guarded or external.route_spec else _NO_POD
    if external.pool_spec:
        pool = strategic_merge(external.pool_spec, {"selector": {"matchLabels": limit}})
        yield INFERENCE_POOL, {"metadata": _metadata(scene, external.pool), "spec": pool}
    yield SERVICE, _workload_service(scene, external, external.selector | limit)


def _pods(gateway: Parent) -> list[Json]:
    usual = {"gateway.networking.k8s.io/gateway-name": gateway.name}
    owning = "gateway.envoyproxy.io/owning-gateway"
    envoys = {f"{owning}-name": gateway.name, f"{owning}-namespace": gateway.namespace}
    return [in_namespace(gateway.namespace, usual), in_namespace(_ENVOY_GATEWAYS, envoys)]


def _picker(scene: Scene, workload: WorkloadSpec, service: PickerService) -> Iterator[Child]:
    yield from accounts.picker_account(scene.namespace, scene.name, workload)
    yield DEPLOYMENT, deployment(workload, scene.namespace, scene.environment, scene.objects, {})
    ports = [{"name": name, "port": port, "targetPort": port} for name, port in service.targets.items()]
    ports[0] |= {"port": service.port}
    metadata = _metadata(scene, service.name, workload.selector)
    yield (
        SERVICE,
        {"metadata": metadata, "spec": {"type": "ClusterIP", "selector": workload.selector, "ports": ports}},
    )


def _workload_service(scene: Scene, external: External, selector: Json) -> Json:
    scheme = "https" if external.secure else "http"
    port = {"name": scheme, "appProtocol": scheme, "port": probes.PORT, "targetPort": external.port}
    metadata = _metadata(scene, llm_service_name(scene.name), external.selector)
    return {
        "metadata": metadata | {"annotations": {ROUTES: " ".join(external.routes)}},
        "spec": {"type": "ClusterIP", "selector": selector, "ports": [port]},
    }


def _metadata(scene: Scene, name: str, labels: Json | None = None) -> Json:
    own = {"app.kubernetes.io/name": scene.name, "app.kubernetes.io/part-of": "llminferenceservice"}
    return {"name": name, "labels": {**own, **(labels or {}), **MARK}}


INTEGRATION = Integration(
    is_on=lambda settings: settings.integrations.external_routing,
    watches=[GATEWAYS, USERS_ROUTES, Watch(INFERENCE_POOL, labels=OTHERS), guards.POLICIES, Watch(NAMESPACE)],
    owned=_owned,
    owned_kinds=[
        HTTP_ROUTE,
        INFERENCE_POOL,
        SERVICE,
        DEPLOYMENT,
        ROLE_BINDING,
        ROLE,
        SERVICE_ACCOUNT,
    ],
)
