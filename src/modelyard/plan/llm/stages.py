"""A service's replicas as a workload: those that answer, or those that only prefill."""

import hashlib
from dataclasses import dataclass, replace

from modelyard.plan import metadata, pods
from modelyard.plan.connections import with_pull_secret
from modelyard.plan.containers import command_line, env_entry
from modelyard.plan.context import Context, PlanningError
from modelyard.plan.images import is_simulator
from modelyard.plan.llm import adapters, events, groups, probes
from modelyard.plan.llm.cluster_pod import cluster_pod
from modelyard.plan.llm.flags import settings
from modelyard.plan.llm.launches import Launch, Needs, Style, launched, style_of
from modelyard.plan.sources import model_source
from modelyard.resources import keys
from modelyard.resources.kinds import Json
from modelyard.resources.llm import Parallelism
from modelyard.resources.names import child_name, group_name
from modelyard.resources.workload import ModelSource, WorkloadSpec

MAIN, PREFILL = "main", "prefill"
SIDECAR = "llm-d-routing-sidecar"
MOST_PODS_IN_A_GROUP = 1024

_NIXL_HOST, _NIXL_PORT = "VLLM_NIXL_SIDE_CHANNEL_HOST", "VLLM_NIXL_SIDE_CHANNEL_PORT"
# KServe's presets turn this variable into a flag.
_SERVER_COUNT = "VLLM_API_SERVER_COUNT"
_COMPONENT = "app.kubernetes.io/component"


@dataclass(frozen=True)
class Stage:
    role: str
    # llm-d's word for it: both, decode or prefill.
    task: str
    spec: Json

    @property
    def path(self) -> str:
        return "spec.prefill" if self.role == PREFILL else "spec"

    @property
    def split(self) -> Parallelism:
        return Parallelism.model_validate(self.spec.get("parallelism", {}))

    @property
    def is_group(self) -> bool:
        return "worker" in self.spec

    def container(self, pod: str = "template") -> Json:
        containers = self.spec.get(pod, {}).get("containers", ())
        return next((each for each in containers if each["name"] == MAIN), {"name": MAIN})

    def container_path(self, pod: str = "template") -> str:
        return f"{self.path}.{pod}.containers[{MAIN}]"


def plan_stage(context: Context, spec: Json, stage: Stage, needs: Needs) -> tuple[WorkloadSpec, Launch]:
    """`spec` is the whole service's."""
    _check_parallelism(context, stage)
    if stage.is_group and not context.environment.leader_worker_sets:
        raise PlanningError(
            "LeaderWorkerSetNotFound",
            f"{stage.path}.worker: the cluster has no LeaderWorkerSet CRD. Install LeaderWorkerSet",
        )
    models = _models(context, spec, stage, needs)
    template, launch, port = _template(context, stage, "template", needs, models)
    if stage.task != "both":
        sources = "\n".join([needs.uri, *(each.uri for each in models[1:])])
        template["metadata"]["labels"][keys.WEIGHTS] = hashlib.sha256(sources.encode()).hexdigest()[:10]
    worker = _template(context, stage, "worker", needs, models)[0] if stage.is_group else None
    side_ports = [_NIXL_PORT] if _uses_nixl(launch.container) else []
    if launch.engine and stage.is_group:
        side_ports.append(groups.RENDEZVOUS)
    if launch.engine == "vllm" and stage.task != "both" and not _has_connector(launch.container):
        context.warn(f"{stage.container_path()}: without --kv-transfer-config, each prompt is computed twice")
    suffix = "-kserve" + ("-mn" if stage.is_group else "") + ("-prefill" if stage.role == PREFILL else "")
    surge, unavailable = pods.rollout_limits(stage.spec.get("rolloutStrategy") or {})
    workload = WorkloadSpec(
        name=(group_name if stage.is_group else child_name)(context.name, suffix),
        role=stage.role,
        replicas=stage.spec.get("replicas", stage.spec.get("scaling", {}).get("minReplicas") or 1),
        selector=_selector(context, stage),
        template=template,
        port=port,
        models=models,
        max_surge=surge,
        max_unavailable=unavailable,
        side_ports=side_ports if context.is_local else [],
        worker=worker,
        group_size=stage.split.group_size if worker else 1,
    )
    return workload, launch


def _check_parallelism(context: Context, stage: Stage) -> None:
    """Admission sees a service without its configs."""
    split, path = stage.split, f"{stage.path}.parallelism"
    if split.pipeline and (split.data or split.data_local):
        raise context.invalid(f"{path}: set data or pipeline, not both")
    if bool(split.data) != bool(split.data_local) or (split.data or 1) % (split.data_local or 1):
        raise context.invalid(f"{path}: set both data and dataLocal, the first a multiple of the second")
    if stage.is_group and not (split.data or split.pipeline):
        raise context.invalid(f"{stage.path}.worker: needs parallelism.data or parallelism.pipeline")
    if split.group_size > MOST_PODS_IN_A_GROUP:
        raise context.invalid(f"{path}: a replica can have at most {MOST_PODS_IN_A_GROUP} pods")
    if stage.is_group:
        if context.is_local and split.data_rpc_port:
            context.report(f"{path}.dataRPCPort", "on one machine, each replica gets a free port")
        return
    if groups.pod_flags(split) and style_of(context, stage.container()) is not Style.ENGINE:
        context.report(path, "has no effect on a command of your own")
    elif split.data != split.data_local:
        context.report(f"{path}.data", "needs a worker; each replica is one pod, with dataLocal ranks")


def _models(context: Context, spec: Json, stage: Stage, needs: Needs) -> list[ModelSource]:
    container = stage.container()
    style = style_of(context, container)
    if style is Style.SIMULATOR and is_simulator(container.get("image", "")):
        return []
    if not spec.get("storageInitializer", {}).get("enabled", True):
        if needs.adapters and style is Style.ENGINE:
            raise context.invalid(
                "spec.model.lora: adapters are downloaded by the storageInitializer; enable it"
            )
        return []
    if not needs.uri:
        raise context.invalid("spec.model.uri: neither the service nor its baseRefs give the model's URI")
    base = model_source(context, "spec.model.uri", needs.uri)
    return [base, *adapters.sources(context, spec["model"], needs.adapters)]


def _template(
    context: Context, stage: Stage, field: str, needs: Needs, models: list[ModelSource]
) -> tuple[Json, Launch, int]:
    """The pod template of `field`, which is template or worker, and its engine and port."""
    serves, path = field == "template", stage.container_path(field)
    if stage.is_group:
        flags = groups.member_flags(stage.split, leads=serves, local=context.is_local)
        if serves and env_entry(stage.container(), _SERVER_COUNT):
            flags += settings(api_server_count=f"$({_SERVER_COUNT})")
        needs = replace(needs, parallelism=flags, vllm_for=f"{stage.path}.worker")
    else:
        needs = replace(needs, parallelism=groups.pod_flags(stage.split))
    launch = launched(
        context, stage.container(field), path, needs if serves else replace(needs, events_port=None)
    )
    behind_sidecar = context.external and stage.task == "decode"
    usual_port = probes.BEHIND_SIDECAR if behind_sidecar else probes.PORT
    port = probes.PORT if context.is_local else probes.engine_port(launch.container, usual_port)
    main = _with_nixl_host(pods.with_replica_env(context, launch.container, port, models))
    if serves:
        main = probes.with_probes(main, port, local=context.is_local)
    pod = with_pull_secret(_without_sidecar(context, stage.spec.get(field, {})), context.pull_secret)
    others = [each for each in pod.get("containers", ()) if each["name"] != MAIN]
    pod = {"terminationGracePeriodSeconds": 60, **pod, "containers": [main, *others]}

    annotations = {}
    if not context.is_local:
        pod, secure = cluster_pod(
            context, pod, path, own_command=launch.engine != "vllm", serves=serves, in_group=stage.is_group
        )
        if secure:
            annotations[keys.SCHEME] = "https"
        if serves and (events_port := events.bound_port(context, launch.container, needs.events_port)):
            annotations[keys.KV_EVENTS_PORT] = str(events_port)
    if launch.engine and not serves:
        pod = {**pod, "containers": [groups.with_start_rank(pod["containers"][0], stage.split), *others]}

    labels = (
        {**_selector(context, stage), "llm-d.ai/role": stage.task}
        if serves
        else _worker_labels(context, stage)
    )
    own = metadata.pod_metadata(labels, metadata.inherited_by_llm_pods(context), stage.spec)
    if annotations:
        own["annotations"] = {**own.get("annotations", {}), **annotations}
    return {"metadata": own, "spec": pods.finished_pod(context, pod, f"{stage.path}.{field}")}, launch, port


def _selector(context: Context, stage: Stage) -> dict[str, str]:
    """It leaves llm-d's role out, so that replicas serve on while prefill is added or removed."""
    return {**_labels(context, stage, "-leader" if stage.is_group else ""), "kserve.io/component": "workload"}


def _worker_labels(context: Context, stage: Stage) -> dict[str, str]:
    return {**_labels(context, stage, "-worker"), keys.WORKER: "true"}


def _labels(context: Context, stage: Stage, place: str) -> dict[str, str]:
    return {
        "app.kubernetes.io/name": context.name,
        "app.kubernetes.io/part-of": "llminferenceservice",
        _COMPONENT: f"llminferenceservice-workload{place}{'-prefill' if stage.role == PREFILL else ''}",
    }


def _without_sidecar(context: Context, pod: Json) -> Json:
    for group in ("initContainers", "containers"):
        kept = [each for each in pod.get(group, ()) if each["name"] != SIDECAR]
        if len(kept) < len(pod.get(group, ())):
            if not context.external:
                context.notes.append(f"{SIDECAR} does not run, since the gateway does its work")
            pod = {key: value for key, value in {**pod, group: kept}.items() if value != []}
    return pod


def _has_connector(container: Json) -> bool:
    return "--kv-transfer-config" in " ".join(command_line(container)).replace("_", "-")


def _uses_nixl(container: Json) -> bool:
    return "NixlConnector" in " ".join(command_line(container))


def _with_nixl_host(container: Json) -> Json:
    """vLLM would tell decode replicas to fetch from `localhost`."""
    if not _uses_nixl(container) or env_entry(container, _NIXL_HOST):
        return container
    own_address = {"name": _NIXL_HOST, "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
    return {**container, "env": [*container.get("env", ()), own_address]}
