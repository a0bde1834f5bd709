"""PodMonitors: for modelyard's own pods, for each service's, and for the Gateways that route to a service."""

from collections.abc import Iterator

from modelyard.cluster.integrations.contracts import Integration, Place, Scene, Watch
from modelyard.cluster.integrations.gateways import GATEWAYS, USERS_ROUTES, admits, routes_of
from modelyard.cluster.integrations.scraping import endpoints, pod_label, replacing
from modelyard.cluster.kinds import SERVICE
from modelyard.control.backend import Child
from modelyard.resources import keys
from modelyard.resources.kinds import LLM_SERVICE, NAMESPACE, Json, Kind
from modelyard.resources.names import certificates_name

POD_MONITOR = Kind("PodMonitor", "monitoring.coreos.com", "v1", "podmonitors")
# Open Data Hub's Prometheus takes the monitors with "true". On a service or a Gateway, "false" means none.
SCRAPE = "monitoring.opendatahub.io/scrape"

# By part, the name of the port with its metrics.
_OWN_PORTS = {"gateway": "admin", "controller": "metrics"}
_COMPONENT = "app.kubernetes.io/component"
# KServe's dashboards go by these.
_LLM_LABELS = (
    replacing("llm_isvc_name", pod_label("app.kubernetes.io/name")),
    replacing("llm_isvc_role", pod_label("llm-d.ai/role")),
    replacing("llm_isvc_component", pod_label(_COMPONENT), "llminferenceservice-(.*)"),
)
_PREDICTIVE_LABELS = (
    replacing("inferenceservice", pod_label("serving.kserve.io/inferenceservice")),
    replacing("component", pod_label("component")),
)
_ISTIO_METRICS = "istio_requests_total|istio_(request_duration_milliseconds|(request|response)_bytes)_.+"


def _of_modelyard(place: Place) -> Iterator[Child]:
    system = place.environment.namespace
    service = place.objects.get(SERVICE, system, keys.PUBLIC_SERVICE) if place.namespace == system else None
    if service is None:
        return
    for part, port in _OWN_PORTS.items():
        selector = {"matchLabels": {"app.kubernetes.io/name": keys.MANAGER, keys.PART: part}}
        # In their metrics, `namespace` is a service's and not the pod's.
        monitor = _monitor(f"modelyard-{part}", selector, [{"port": port, "honorLabels": True}])
        # No controller is left to delete them when the release is uninstalled.
        if uid := service["metadata"].get("uid"):
            owner = {"apiVersion": "v1", "kind": SERVICE.name, "name": keys.PUBLIC_SERVICE, "uid": uid}
            monitor["metadata"]["ownerReferences"] = [owner]
        yield POD_MONITOR, monitor


def _of_service(scene: Scene) -> Iterator[Child]:
    if _opts_out(scene.service):
        return
    is_llm, external = scene.service["kind"] == LLM_SERVICE.name, scene.plan.external
    workloads = [*scene.plan.workloads, *([external.picker] if external and external.picker else ())]
    # Every certificate of a service has this name, however the service is routed.
    tls = {
        "ca": {"secret": {"name": certificates_name(scene.name), "key": "ca.crt"}},
        "serverName": "localhost",
    }
    if found := list(endpoints(workloads, tls, _LLM_LABELS if is_llm else _PREDICTIVE_LABELS)):
        labels = {"serving.kserve.io/inferenceservice": scene.name}
        if is_llm:
            labels = {
                "app.kubernetes.io/name": scene.name,
                "app.kubernetes.io/part-of": "llminferenceservice",
            }
        # A group's workers serve nothing.
        selector = {
            "matchLabels": labels,
            "matchExpressions": [{"key": keys.WORKER, "operator": "DoesNotExist"}],
        }
        yield POD_MONITOR, _monitor(f"{scene.name}-modelyard", selector, found)


def _of_gateways(scene: Scene) -> Iterator[Child]:
    for parent in (parent for route in routes_of(scene) for parent in route.parents):
        gateway, name = parent.find(scene.objects), parent.name
        # Merely naming a Gateway gives nobody a say in its namespace.
        if (
            gateway is None
            or _opts_out(gateway)
            or not admits(gateway, parent, scene.namespace, scene.objects)
        ):
            continue
        kept = {"action": "keep", "sourceLabels": ["__name__"], "regex": _ISTIO_METRICS}
        endpoint = {"port": "http-envoy-prom", "path": "/stats/prometheus", "metricRelabelings": [kept]}
        selector = {"matchLabels": {"gateway.networking.k8s.io/gateway-name": name}}
        monitor = _monitor(f"{name}-metrics", selector, [endpoint])
        monitor["metadata"]["namespace"] = parent.namespace
        yield POD_MONITOR, monitor


def _opts_out(obj: Json) -> bool:
    return str((obj["metadata"].get("labels") or {}).get(SCRAPE)).lower() == "false"


def _monitor(name: str, selector: Json, scraped: list[Json]) -> Json:
    spec = {"selector": selector, "podMetricsEndpoints": scraped}
    return {"metadata": {"name": name, "labels": {SCRAPE: "true"}}, "spec": spec}


INTEGRATION = Integration(
    is_on=lambda settings: settings.integrations.monitoring,
    needs=(POD_MONITOR,),
    watches=(
        Watch(SERVICE, fields=f"metadata.name={keys.PUBLIC_SERVICE}"),
        GATEWAYS,
        USERS_ROUTES,
        Watch(NAMESPACE),
    ),
    owned=_of_service,
    owned_kinds=(POD_MONITOR,),
    shared=_of_gateways,
    standing=_of_modelyard,
    shared_kinds=(POD_MONITOR,),
)
