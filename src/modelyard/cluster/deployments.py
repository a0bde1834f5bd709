"""A workload as a Deployment."""

from modelyard.cluster.models import with_models
from modelyard.plan.builtin_runtimes import SERVE
from modelyard.plan.containers import flag_value
from modelyard.plan.hardening import hardened, with_scratch_folder
from modelyard.plan.llm.external.pods import PICKER
from modelyard.plan.pods import DRAIN_DELAY_SECONDS
from modelyard.plan.types import Environment, Lookup
from modelyard.resources import keys
from modelyard.resources.kinds import Json
from modelyard.resources.merge import strategic_merge
from modelyard.resources.workload import WorkloadSpec

# Old ReplicaSets are of no use, since a rollback of the Deployment would be repaired as drift.
_HISTORY = 1


def deployment(
    workload: WorkloadSpec, namespace: str, environment: Environment, objects: Lookup, annotations: Json
) -> Json:
    """`annotations` go on the pods."""
    own = workload.template["metadata"]
    labels = {keys.MANAGED_BY: keys.MANAGER, keys.WORKLOAD: workload.name, keys.REVISION: workload.revision()}
    metadata = strategic_merge(
        own, {"labels": labels, "annotations": {keys.PORT: str(workload.port), **annotations}}
    )
    pod = with_models(workload, namespace, environment.image, objects)
    # A proxy keeps its connections to a picker until the picker tells it to leave.
    if workload.role != PICKER:
        pod = {
            **pod,
            "containers": [_draining(each, workload.port, environment) for each in pod["containers"]],
        }
    pod = _finished(pod, workload.port, environment)
    return {
        "metadata": {"name": workload.name, "labels": own["labels"]},
        "spec": {
            "replicas": workload.replicas,
            "revisionHistoryLimit": _HISTORY,
            "selector": {"matchLabels": workload.selector},
            "strategy": _strategy(workload),
            "template": {"metadata": metadata, "spec": pod},
        },
    }


def _strategy(workload: WorkloadSpec) -> Json:
    if (workload.max_surge, workload.max_unavailable) == (0, "100%"):
        return {"type": "Recreate"}
    limits = {"maxSurge": workload.max_surge, "maxUnavailable": workload.max_unavailable}
    return {"type": "RollingUpdate", "rollingUpdate": limits}


def _finished(pod: Json, port: int, environment: Environment) -> Json:
    first, *others = pod["containers"]
    probe = {"tcpSocket": {"port": port}, "periodSeconds": 1, "failureThreshold": 5}
    first = {"ports": [{"containerPort": port}], "readinessProbe": probe, **first}
    pod = {**pod, "containers": [first, *others]}
    for group in ("initContainers", "containers"):
        for index, container in enumerate(pod.get(group, ())):
            container = {"terminationMessagePolicy": "FallbackToLogsOnError", **container}
            if container.get("image") == environment.image:
                pod, container = _as_ours(pod, container, environment)
            pod = {**pod, group: [*pod[group][:index], container, *pod[group][index + 1 :]]}
    return pod


def _as_ours(pod: Json, container: Json, environment: Environment) -> tuple[Json, Json]:
    """Our image runs as any user but root. Our own commands also write nowhere but in /tmp."""
    if environment.image_pull_policy:
        container = {"imagePullPolicy": environment.image_pull_policy, **container}
    if container.get("command", ())[:1] != [SERVE[0]]:
        return pod, hardened(pod, container, runAsNonRoot=True)
    container = hardened(pod, container, runAsNonRoot=True, readOnlyRootFilesystem=True)
    return with_scratch_folder(pod, container, "tmp-dir", "/tmp")


def _draining(container: Json, port: int, environment: Environment) -> Json:
    """Gateways hear of a pod's deletion when its kubelet does, so it must serve for a moment longer."""
    if container.get("image") == environment.image and tuple(container.get("command", ())) == SERVE:
        args = container.get("args", [])
        if flag_value(args, "--shutdown-delay") is not None:
            return container
        return {**container, "args": [*args, f"--shutdown-delay={DRAIN_DELAY_SECONDS}"]}
    lifecycle = container.get("lifecycle", {})
    if lifecycle.get("preStop"):
        return container
    return {**container, "lifecycle": {**lifecycle, "preStop": {"exec": {"command": _until_drained(port)}}}}


def _until_drained(port: int) -> list[str]:
    """Many servers die at SIGTERM with their requests, so hold it back while the port has connections.

    A gateway closes its own as their requests end. The kernel lists an established one with the state 01.
    """
    connected = f"grep -qsE ':{port:04X} [0-9A-F]+:[0-9A-F]+ 01 ' /proc/net/tcp /proc/net/tcp6"
    return ["sh", "-c", f"sleep {DRAIN_DELAY_SECONDS}; while {connected}; do sleep 1; done"]
