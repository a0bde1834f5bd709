"""A plan as Kubernetes objects. No I/O, so `render` shows what the controller writes."""

from collections.abc import Iterator, Mapping

from modelyard.cluster.deployments import deployment
from modelyard.cluster.groups import leader_worker_set
from modelyard.cluster.kinds import DEPLOYMENT, LEADER_WORKER_SET, SERVICE
from modelyard.control.backend import Child
from modelyard.plan.llm import events, probes
from modelyard.plan.llm.stages import PREFILL
from modelyard.plan.types import Environment, Lookup, Plan
from modelyard.resources.kinds import HTTP_ROUTE, INFERENCE_GRAPH, INFERENCE_SERVICE, LLM_SERVICE, Json
from modelyard.resources.names import component_name, llm_service_name, picker_service_name
from modelyard.resources.route import GRAPH_COMPONENT

# The HTTPS port of a closed service's Service in Open Data Hub, by the plural of its kind.
HTTPS_PORTS = {INFERENCE_SERVICE.plural: 8443, INFERENCE_GRAPH.plural: 443}


def deployments(
    service: Json, plan: Plan, environment: Environment, objects: Lookup, annotations: Mapping[str, Json]
) -> list[Child]:
    """A Deployment or a LeaderWorkerSet for each workload. `annotations` are for their pods, by workload."""
    namespace = service["metadata"]["namespace"]
    children: list[Child] = []
    for workload in plan.workloads:
        kind, build = (LEADER_WORKER_SET, leader_worker_set) if workload.worker else (DEPLOYMENT, deployment)
        children.append(
            (kind, build(workload, namespace, environment, objects, annotations.get(workload.name, {})))
        )
    return children


def entrances(service: Json, plan: Plan, environment: Environment) -> Iterator[Child]:
    """What leads callers to our gateway."""
    if plan.external:
        return
    for name, spec in plan.http_routes.items():
        yield HTTP_ROUTE, {"metadata": {"name": name}, "spec": spec}
    # An alias needs no endpoints, so a gateway's restart rewrites nothing here.
    gateway = environment.internal_gateway.rpartition(":")[0]
    own_name, templates = service["metadata"]["name"], [workload.template for workload in plan.workloads]
    if service["kind"] == LLM_SERVICE.name and events.names_picker(own_name, templates):
        spec = {
            "type": "ExternalName",
            "externalName": gateway,
            "ports": [{"name": "zmq", "port": events.PORT}],
        }
        yield SERVICE, {"metadata": {"name": picker_service_name(own_name)}, "spec": spec}
    labels_by_role: dict[str, Json] = {}
    for workload in (each for each in plan.workloads if each.role != PREFILL):
        labels_by_role.setdefault(workload.role, workload.template["metadata"]["labels"])
    if service["kind"] == INFERENCE_GRAPH.name:
        labels_by_role[GRAPH_COMPONENT] = {"serving.kserve.io/inferencegraph": service["metadata"]["name"]}
    https = HTTPS_PORTS.get(plan.route.access.resource) if plan.route and plan.route.access else None
    for role, labels in labels_by_role.items():
        name, port = address(service, role)
        ports = [{"name": "http", "port": port}, *([{"name": "https", "port": https}] if https else [])]
        spec = {"type": "ExternalName", "externalName": gateway, "ports": ports}
        yield SERVICE, {"metadata": {"name": name, "labels": labels}, "spec": spec}


def address(service: Json, role: str) -> tuple[str, int]:
    """The name and port of KServe's Service for a component."""
    name = service["metadata"]["name"]
    if service["kind"] == LLM_SERVICE.name:
        return llm_service_name(name), probes.PORT
    return name if service["kind"] == INFERENCE_GRAPH.name else component_name(name, role), 80
