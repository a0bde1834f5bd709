"""What leads from the cluster's own Gateways to an LLM's pods: a route, a pool, a picker and a Service."""

from collections.abc import Iterator

from modelyard.cluster.deployments import deployment
from modelyard.cluster.integrations import accounts, guards
from modelyard.cluster.integrations.contracts import Integration, Scene, Watch
from modelyard.cluster.integrations.gateways import GATEWAYS, OTHERS, USERS_ROUTES, Parent, Route, routes_of
from modelyard.cluster.kinds import DEPLOYMENT, SERVICE
from modelyard.cluster.network_policies import in_namespace, ingress_policy
from modelyard.control.backend import Child
from modelyard.plan.llm import probes
from modelyard.plan.llm.external.mode import MARK
from modelyard.plan.types import External, PickerService
from modelyard.resources.kinds import HTTP_ROUTE, INFERENCE_POOL, ROLE, ROLE_BINDING, SERVICE_ACCOUNT, Json
from modelyard.resources.names import child_name, llm_service_name
from modelyard.resources.workload import WorkloadSpec

# Envoy Gateway runs every Gateway's pods in its own namespace.
_ENVOY_GATEWAYS = "envoy-gateway-system"


def exposure(scene: Scene) -> str:
    """Why callers must be kept from a closed model; empty if they need not be."""
    gaps = (guards.gap_in(route, scene.name, scene.objects) for route in routes_of(scene))
    return next(filter(None, gaps), "") if scene.plan.access else ""


def must_detach(live: Json, scene: Scene) -> bool:
    """Of an HTTPRoute that we wrote. It needs no valid spec, so no fault in one leaves a model exposed."""
    if not is_marked(live) or not live["spec"].get("parentRefs"):
        return False
    route = Route(scene.namespace, live["metadata"]["name"], live["spec"])
    return scene.plan.private or bool(scene.plan.access and guards.gap_in(route, scene.name, scene.objects))


def is_marked(obj: Json) -> bool:
    return bool(MARK.items() <= (obj["metadata"].get("labels") or {}).items())


def _owned(scene: Scene) -> Iterator[Child]:
    if not (external := scene.plan.external):
        return
    is_guarded = not exposure(scene)
    if scene.plan.access and is_guarded and (parents := [p for r in routes_of(scene) for p in r.parents]):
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
    elif not is_guarded:
        # A user's route is not ours to detach, so it gets nothing to lead to.
        return
    if external.pool_spec:
        yield INFERENCE_POOL, {"metadata": _metadata(scene, external.pool), "spec": external.pool_spec}
    yield SERVICE, _workload_service(scene, external)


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


def _workload_service(scene: Scene, external: External) -> Json:
    scheme = "https" if external.secure else "http"
    port = {"name": scheme, "appProtocol": scheme, "port": probes.PORT, "targetPort": external.port}
    return {
        "metadata": _metadata(scene, llm_service_name(scene.name), external.selector),
        "spec": {"type": "ClusterIP", "selector": external.selector, "ports": [port]},
    }


def _metadata(scene: Scene, name: str, labels: Json | None = None) -> Json:
    own = {"app.kubernetes.io/name": scene.name, "app.kubernetes.io/part-of": "llminferenceservice"}
    return {"name": name, "labels": {**own, **(labels or {}), **MARK}}


INTEGRATION = Integration(
    is_on=lambda settings: settings.integrations.external_routing,
    watches=[GATEWAYS, USERS_ROUTES, Watch(INFERENCE_POOL, labels=OTHERS), guards.POLICIES],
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
