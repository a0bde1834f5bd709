"""One component of an InferenceService as a workload."""

from dataclasses import dataclass
from decimal import Decimal

from lightkube.utils.quantity import parse_quantity

from modelyard.plan import metadata, pods
from modelyard.plan.builtin_runtimes import SERVE
from modelyard.plan.containers import (
    PORT_VARIABLE,
    command_line,
    env_entry,
    flag_value,
    serving_port,
    split_flags,
)
from modelyard.plan.context import Context, PlanningError
from modelyard.plan.llm.generative import as_engine, is_generative
from modelyard.plan.model_server import as_our_server, hub_model, report_acceleration, runs_our_server
from modelyard.plan.protocols import grpc_annotations, with_batcher
from modelyard.plan.runtime_pod import MAIN_CONTAINER, runtime_pod
from modelyard.plan.sources import model_source, stored_source
from modelyard.plan.tracing import with_telemetry
from modelyard.plan.trained_models import with_trained_models
from modelyard.resources.keys import MODEL_MOUNT
from modelyard.resources.kinds import Json
from modelyard.resources.names import child_name, component_name
from modelyard.resources.workload import ModelSource, WorkloadSpec

COLLOCATED = "transformer-container"
_DEFAULT_PORT = 8080
_DEFAULT_RESOURCES = {"cpu": "1", "memory": "2Gi"}


@dataclass(frozen=True)
class Part:
    """A component as written, and the pieces of it that Kubernetes owns."""

    role: str
    spec: Json
    pod: Json
    model_container: Json
    # Where it is written, if not under its role.
    place: str = ""

    @property
    def path(self) -> str:
        return self.place or f"spec.{self.role}"

    @property
    def model(self) -> Json:
        return self.spec.get("model") or {}


def replica_count(part: Part) -> int:
    return max(1, int(part.spec.get("minReplicas") or 0))


def plan_workload(context: Context, part: Part) -> WorkloadSpec:
    pod = part.pod
    runtime_metadata: Json = {}
    if part.model:
        pod, runtime_metadata = runtime_pod(context, part.spec, part.pod, part.model_container)
    main, others = _split_main(context, part, pod.get("containers") or [])
    models = _models(context, part, main)
    if is_generative(context, part.model, main):
        pod, main = as_engine(context, part.model, pod, main, models[0].uri if models else "")
    else:
        main = _as_server(context, part, main, models)
    main = with_batcher(main, part.spec.get("batcher"))
    if part.role == "predictor":
        report_acceleration(context, [main])
    containers = [_in_pod(context, main, models), *others]
    if collocated := next((container for container in others if container["name"] == COLLOCATED), None):
        # It takes the pod's requests, and the first container is the one that serves.
        containers.remove(collocated)
        collocated = _as_users_server(context, collocated, f"{part.path}.containers[{COLLOCATED}]")
        containers.insert(0, _in_pod(context, collocated, models))

    variant = part.spec.get("name")
    name = component_name(context.name, f"{variant}-{part.role}" if variant else part.role)
    # KServe's own selector, since a Deployment that is handed over cannot change it.
    selector = {"app": child_name(f"isvc.{name}", "")}
    labels = {"serving.kserve.io/inferenceservice": context.name, "component": part.role, **selector}
    strategy = part.spec.get("deploymentStrategy") or {}
    recreate = strategy.get("type") == "Recreate"
    surge, unavailable = (0, "100%") if recreate else pods.rollout_limits(strategy.get("rollingUpdate") or {})
    port = serving_port(containers[0], _DEFAULT_PORT)
    pod_metadata = metadata.pod_metadata(labels, runtime_metadata, context.metadata, part.spec)
    if grpc := grpc_annotations(context, containers[0], port):
        pod_metadata["annotations"] = pod_metadata.get("annotations", {}) | grpc
    return WorkloadSpec(
        name=name,
        role=part.role,
        replicas=replica_count(part),
        selector=selector,
        template={
            "metadata": pod_metadata,
            "spec": pods.finished_pod(context, {**pod, "containers": containers}, part.path),
        },
        port=port,
        models=models,
        max_surge=surge,
        max_unavailable=unavailable,
    )


def _split_main(context: Context, part: Part, containers: list[Json]) -> tuple[Json, list[Json]]:
    """The container named as KServe's, or else the first, which then takes that name."""
    if not containers:
        raise context.invalid(
            f"{part.path} needs {'a model or ' if part.role == 'predictor' else ''}containers"
        )
    main = next(
        (container for container in containers if container.get("name") == MAIN_CONTAINER), containers[0]
    )
    return {**main, "name": MAIN_CONTAINER}, [container for container in containers if container is not main]


def _models(context: Context, part: Part, main: Json) -> list[ModelSource]:
    models = [
        model_source(
            context, f"{part.path}.storageUris[{index}]", item["uri"], item.get("mountPath") or MODEL_MOUNT
        )
        for index, item in enumerate(part.spec.get("storageUris") or ())
    ]
    if part.model.get("storage"):
        return [stored_source(context, f"{part.path}.model", part.model), *models]
    if uri := part.model.get("storageUri"):
        return [model_source(context, f"{part.path}.model.storageUri", uri), *models]
    if (uri := hub_model(main)) and (
        runs_our_server(context, main, "huggingface") or is_generative(context, part.model, main)
    ):
        return [model_source(context, f"{part.path} (--model_id)", uri), *models]
    entry = env_entry(main, "STORAGE_URI") or {}
    if "valueFrom" in entry:
        raise PlanningError("Unsupported", f"{part.path}: STORAGE_URI needs a `value`, not `valueFrom`")
    if uri := entry.get("value"):
        return [model_source(context, f"{part.path} (STORAGE_URI)", uri), *models]
    return models


def _as_server(context: Context, part: Part, main: Json, models: list[ModelSource]) -> Json:
    if models and (entry := env_entry(main, "STORAGE_URI")):
        # As in KServe, the server is told where the model has landed.
        main = {**main, "env": [{**e, "value": MODEL_MOUNT} if e is entry else e for e in main["env"]]}
    if part.role != "predictor":
        path = f"{part.path}.containers[{MAIN_CONTAINER}]"
        return _as_users_server(context, _with_predictor_flags(context, main), path)
    model_format = part.model.get("modelFormat", {}).get("name")
    if not runs_our_server(context, main, model_format):
        return main
    path = f"{part.path}.model" if part.model else f"{part.path}.containers[{MAIN_CONTAINER}]"
    if part.model.get("runtimeVersion"):
        context.report(f"{path}.runtimeVersion", "modelyard's model server has one version, its own")
    server = as_our_server(context, main, model_format, path)
    reads_mount = flag_value(server["args"], "--model_dir") == MODEL_MOUNT
    if reads_mount and not models and not server.get("volumeMounts"):
        return with_trained_models(context, server, models)
    return server


def _as_users_server(context: Context, container: Json, path: str) -> Json:
    """A transformer or an explainer, which may be a `modelyard.Model` in our server."""
    is_ours = tuple(container.get("command", ())) == SERVE and runs_our_server(context, container, None)
    return as_our_server(context, container, "python", path) if is_ours else container


def _with_predictor_flags(context: Context, container: Json) -> Json:
    predictor = component_name(context.name, "predictor")
    host = f"{predictor}.{context.namespace}"
    if context.is_local:
        # Nothing resolves Service names here. KServe's client puts this before its path, so a prefix works.
        host = f"{context.environment.internal_gateway}/{context.namespace}/{predictor}"
    defaults = {"--model_name": context.name, "--predictor_host": host, "--http_port": PORT_VARIABLE}
    given = {flag.name for flag in split_flags(command_line(container))}
    added = [word for name, value in defaults.items() if name not in given for word in (name, value)]
    return {**container, "args": [*container.get("args", ()), *added]}


def _in_pod(context: Context, container: Json, models: list[ModelSource]) -> Json:
    port = serving_port(container, _DEFAULT_PORT)
    container = pods.with_probe_ports(pods.with_replica_env(context, container, port, models), port)
    container = with_telemetry(context, container)
    if context.is_local:
        return container
    return {**container, "resources": _with_default_resources(container.get("resources") or {})}


def _with_default_resources(resources: Json) -> Json:
    """A default never puts a request above its limit."""
    requests, limits = dict(resources.get("requests", {})), dict(resources.get("limits", {}))
    for name, default in _DEFAULT_RESOURCES.items():
        requests.setdefault(name, min(default, limits.get(name, default), key=_amount))
        limits.setdefault(name, max(default, requests[name], key=_amount))
    return {**resources, "requests": requests, "limits": limits}


def _amount(quantity: object) -> Decimal:
    return parse_quantity(str(quantity)) or Decimal()
