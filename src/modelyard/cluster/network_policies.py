"""The NetworkPolicy that keeps callers from going round the gateway to a closed service's pods."""

from collections.abc import Iterator

from modelyard.cluster.kinds import NETWORK_POLICY
from modelyard.control.backend import Child
from modelyard.plan.types import Environment, Plan
from modelyard.resources import keys
from modelyard.resources.kinds import LLM_SERVICE, Json
from modelyard.resources.workload import WorkloadSpec

_SCRAPED_AT = ("prometheus.io/port", "prometheus.kserve.io/port")


def network_policies(service: Json, plan: Plan, environment: Environment) -> Iterator[Child]:
    if not (plan.route and plan.route.access and plan.workloads):
        return
    gateways = in_namespace(environment.namespace, {keys.PART: "gateway"})
    rules: list[Json] = [{"from": [gateways, _own_pods(service)]}]
    picker = plan.external and plan.external.picker
    workloads = [*plan.workloads, *([picker] if picker else ())]
    serving = {port for workload in workloads for port in _serving_ports(workload)}
    if scraped := {port for workload in workloads for port in _metrics_ports(workload)} - serving:
        rules.append({"ports": [{"protocol": "TCP", "port": port} for port in sorted(scraped)]})
    integrations = environment.settings.integrations
    if integrations.monitoring and integrations.prometheus_namespaces:
        # Most servers have their metrics on the port that serves the model.
        rules.append({"from": [in_namespace(each) for each in integrations.prometheus_namespaces]})
    yield ingress_policy(service, f"{service['metadata']['name']}-modelyard", rules)


def ingress_policy(service: Json, name: str, rules: list[Json]) -> Child:
    spec = {**_own_pods(service), "policyTypes": ["Ingress"], "ingress": rules}
    return NETWORK_POLICY, {"metadata": {"name": name}, "spec": spec}


def in_namespace(namespace: str, labels: Json | None = None) -> Json:
    """Its pods, or those of them with these labels."""
    pods = {"podSelector": {"matchLabels": labels}} if labels else {}
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}, **pods}


def _own_pods(service: Json) -> Json:
    """Every pod of the service has these labels, whatever its role or revision, and a group's workers too."""
    name = service["metadata"]["name"]
    labels = {"serving.kserve.io/inferenceservice": name}
    if service["kind"] == LLM_SERVICE.name:
        labels = {"app.kubernetes.io/name": name, "app.kubernetes.io/part-of": "llminferenceservice"}
    return {"podSelector": {"matchLabels": labels}}


def _serving_ports(workload: WorkloadSpec) -> Iterator[int]:
    yield workload.port
    yield from _annotated(workload.template, keys.GRPC_PORT, keys.KV_EVENTS_PORT)
    # Any other declared port may serve the model too, as a collocated predictor's does.
    yield from (port["containerPort"] for port in _declared(workload.template) if not _is_for_metrics(port))


def _metrics_ports(workload: WorkloadSpec) -> Iterator[int]:
    for template in filter(None, (workload.template, workload.worker)):
        yield from (port["containerPort"] for port in _declared(template) if _is_for_metrics(port))
        # A runtime's annotation often names the port that it serves on, which a collocated transformer hides.
        if len(template["spec"]["containers"]) == 1:
            yield from _annotated(template, *_SCRAPED_AT)


def _declared(template: Json) -> Iterator[Json]:
    return (port for container in template["spec"]["containers"] for port in container.get("ports", ()))


def _is_for_metrics(port: Json) -> bool:
    return "metrics" in port.get("name", "")


def _annotated(template: Json, *names: str) -> Iterator[int]:
    texts = (str(template["metadata"].get("annotations", {}).get(name, "")) for name in names)
    return (int(text) for text in texts if text.isdecimal() and len(text) < 6 and 0 < int(text) < 2**16)
