"""Finding a service's pods, and the container that explains their state."""

from modelyard.kube.client import Client
from modelyard.resources.keys import PROGRESS
from modelyard.resources.kinds import INFERENCE_GRAPH, INFERENCE_SERVICE, LLM_SERVICE, POD, Json
from modelyard.resources.pods import is_serving, is_terminating

_SELECTORS = {
    INFERENCE_SERVICE.name: "serving.kserve.io/inferenceservice={}",
    INFERENCE_GRAPH.name: "serving.kserve.io/inferencegraph={}",
    LLM_SERVICE.name: "app.kubernetes.io/part-of=llminferenceservice,app.kubernetes.io/name={}",
}


async def pods_of(client: Client, obj: Json) -> list[Json]:
    """Oldest first. A pod is its own only pod, and kinds that run nothing have none."""
    if obj["kind"] == POD.name:
        return [obj]
    if obj["kind"] not in _SELECTORS:
        return []
    selector = _SELECTORS[obj["kind"]].format(obj["metadata"]["name"])
    pods = (await client.list(POD, obj["metadata"]["namespace"], labelSelector=selector))["items"]
    return sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])


def most_telling(pods: list[Json]) -> Json:
    """The newest pod that is in trouble, or else the newest."""
    return max(reversed(pods), key=lambda pod: (not is_terminating(pod), not is_serving(pod)))


def container_names(pod: Json) -> list[str]:
    """The main container comes first."""
    return [each["name"] for each in (*pod["spec"]["containers"], *pod["spec"].get("initContainers", ()))]


def blocking_container(pod: Json) -> Json | None:
    """The status of the container that keeps the pod from serving."""
    status = pod.get("status", {})
    for each in status.get("initContainerStatuses", ()):
        if not each.get("ready") and each.get("state", {}).get("terminated", {}).get("exitCode") != 0:
            return dict(each)
    unready = [each for each in status.get("containerStatuses", ()) if not each.get("ready")]
    return max(unready, key=lambda each: each.get("restartCount", 0), default=None)


def restarts_of(pod: Json) -> int:
    status = pod.get("status", {})
    containers = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    return sum(each.get("restartCount", 0) for each in containers)


def state_of(pod: Json) -> str:
    if is_terminating(pod):
        return "Terminating"
    if is_serving(pod):
        return "Ready"
    if (container := blocking_container(pod)) is None:
        return str(pod.get("status", {}).get("phase", "Pending"))
    state = container.get("state", {})
    reason = (state.get("waiting") or state.get("terminated") or {}).get("reason")
    progress = pod["metadata"].get("annotations", {}).get(PROGRESS)
    return f"{container['name']}: {reason or progress or 'not ready'}"
