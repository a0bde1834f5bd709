"""Judging a service from its plan, its pods and what the gateways hold. No I/O.

A gateway's word is needed for a service to become ready, but not to stay so. Otherwise every gateway that
starts, and every restart of the controller, would turn all services unready for a moment.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from modelyard.control import reasons
from modelyard.control.diagnosis import diagnose, refusal
from modelyard.control.reports import Gateways
from modelyard.plan.llm.stages import PREFILL
from modelyard.plan.types import Plan, Problem
from modelyard.resources import keys
from modelyard.resources.kinds import Json
from modelyard.resources.pods import is_ready, is_serving, is_terminating, is_worker
from modelyard.resources.rollout import has_seen_orders
from modelyard.resources.workload import WorkloadSpec

_STOPPED = Problem(reasons.STOPPED, f"stopped by the annotation {keys.STOP}")
_NO_GATEWAY = Problem(reasons.WAITING_FOR_GATEWAY, "no gateway is running")
_UNCONFIRMED = Problem(reasons.WAITING_FOR_GATEWAY, "waiting for every gateway to take up the route")


@dataclass(frozen=True)
class Health:
    """What stands in the way of each thing; None where nothing does."""

    # By role: having a replica that answers. With no plan to tell roles apart, "" stands for all.
    components: Mapping[str, Problem | None]
    routing: Problem | None
    # Every replica running the present spec.
    rollout: Problem | None
    # The same for each workload, by name.
    workloads: Mapping[str, Problem | None] = field(default_factory=dict)

    @property
    def obstacle(self) -> Problem | None:
        return _worst([*self.components.values(), self.routing])


@dataclass(frozen=True)
class Outside:
    """How the way to a service stands, where it leads through the cluster's own Gateways."""

    # By condition, in the order in which they explain.
    checks: Mapping[str, Problem | None]
    # The first is the service's URL. There is none while no Gateway sends to it.
    urls: Sequence[str]
    internal: str
    # The picker's running the present spec.
    rollout: Problem | None = None

    @property
    def obstacle(self) -> Problem | None:
        return next(filter(None, self.checks.values()), None)

    def with_picker(self, planned: WorkloadSpec | None, stored: Json, pods: Collection[Json]) -> "Outside":
        """Of several replicas only the leader is ready, so one is enough."""
        current, why = _current(planned, pods) if planned else pods, None
        if not any(map(is_serving, current)):
            cause = refusal(stored) or diagnose(current)
            said = "it is starting" if cause.reason == reasons.LOADING else cause.message
            reason = reasons.UNHEALTHY if cause.reason == reasons.LOAD_FAILED else cause.reason
            why = Problem(reason, f"the picker is not ready: {said}")
        checks = {**self.checks, "SchedulerWorkloadReady": None if any(map(is_serving, pods)) else why}
        return replace(self, checks=checks, rollout=why)


def judge(
    service: Json,
    plan: Plan,
    route: Json | None,
    stored: Mapping[str, Json],
    pods: Mapping[str, Collection[Json]],
    gateways: Gateways,
    outside: Outside | None = None,
) -> Health:
    """`stored` holds the objects that stand for workloads, by name.

    `pods` are by workload too: the planned ones, or where the plan has a problem, those that still run.
    """
    if plan.stopped:
        return Health({"": _STOPPED}, _STOPPED, _STOPPED)
    routing = outside.obstacle if outside else _routing(service, route, pods, gateways)
    if plan.problem:
        needed = [group for group in pods.values() if not any(_is_sidelined(pod, route) for pod in group)]
        still_serving = route and needed and all(any(map(is_serving, group)) for group in needed)
        if still_serving:
            return Health({"": None}, routing, plan.problem)
        return Health({"": plan.problem}, plan.problem, plan.problem)

    def explained(workload: WorkloadSpec, problem: Problem | None) -> Problem | None:
        return problem and _worst([problem, refusal(stored.get(workload.name, {}))])

    # A component's first workload is its stable one. A canary that has a share can answer for it.
    components: dict[str, Problem | None] = {}
    for workload in plan.workloads:
        if workload.role not in components:
            components[workload.role] = explained(workload, _component(workload, pods[workload.name]))
        elif any(is_serving(pod) and not _is_sidelined(pod, route) for pod in pods[workload.name]):
            components[workload.role] = None
    if plan.waiting:
        components[""] = plan.waiting
    workloads = {w.name: explained(w, _rollout(w, pods[w.name])) for w in plan.workloads}
    rollout = _worst([*workloads.values(), outside.rollout if outside else None]) or routing
    is_new = not outside and not _was_up_to_date(service)
    if rollout is None and route and is_new and not _settled(route, pods, gateways):
        rollout = _UNCONFIRMED
    return Health(components, routing, rollout, workloads)


def _is_sidelined(pod: Json, route: Json | None) -> bool:
    """Whether it belongs to a target that has no share."""
    labels = pod["metadata"]["labels"].items()
    components = (route or {}).get("spec", {}).get("components", ())
    return any(not t["weight"] and t["selector"].items() <= labels for c in components for t in c["targets"])


def _component(workload: WorkloadSpec, pods: Collection[Json]) -> Problem | None:
    if any(map(is_serving, pods)):
        return None
    if workload.replicas == 0 and workload.role == PREFILL:
        return None
    if workload.replicas == 0:
        return Problem(reasons.NO_REPLICAS, "the spec asks for no replicas")
    return diagnose(_current(workload, pods))


def _rollout(workload: WorkloadSpec, pods: Collection[Json]) -> Problem | None:
    current = _current(workload, pods)
    ready = sum(map(is_serving, current))
    if ready < workload.replicas:
        cause = diagnose(pod for pod in current if not is_serving(pod))
        count = f"{ready} of {workload.replicas} replicas are ready; " if workload.replicas > 1 else ""
        return Problem(cause.reason, count + cause.message)
    if sum(not (is_terminating(pod) or is_worker(pod)) for pod in pods) > workload.replicas:
        return Problem(reasons.ROLLING_OUT, "waiting for old replicas to leave")
    return None


def _current(workload: WorkloadSpec, pods: Collection[Json]) -> list[Json]:
    """A worker that is ready has nothing to tell of its group."""
    revision = workload.revision()
    pods = [pod for pod in pods if not (is_worker(pod) and is_ready(pod))]
    return [
        p for p in pods if p["metadata"]["labels"].get(keys.REVISION) == revision and not is_terminating(p)
    ]


def _routing(
    service: Json, route: Json | None, pods: Mapping[str, Collection[Json]], gateways: Gateways
) -> Problem | None:
    if not gateways.any_live:
        return _NO_GATEWAY
    if route is None:
        return _UNCONFIRMED
    if _was_true(service, "Ready"):
        return None
    serving = [[pod for pod in group if is_serving(pod)] for group in pods.values()]
    reachable = all(any(gateways.have_in_rotation(_uid(pod)) for pod in group) for group in serving if group)
    return None if reachable and _is_held(route, gateways) else _UNCONFIRMED


def _settled(route: Json, pods: Mapping[str, Collection[Json]], gateways: Gateways) -> bool:
    """Whether the gateways send to the present replicas, and to no others."""
    return _is_held(route, gateways) and all(
        gateways.have_in_rotation(_uid(pod)) if is_serving(pod) else gateways.have_left_rotation(_uid(pod))
        for group in pods.values()
        for pod in group
    )


def _is_held(route: Json, gateways: Gateways) -> bool:
    return gateways.hold_route(_uid(route), route["metadata"]["generation"])


def _was_up_to_date(service: Json) -> bool:
    same_spec = service.get("status", {}).get("observedGeneration") == service["metadata"]["generation"]
    return same_spec and has_seen_orders(service) and _was_true(service, "UpToDate")


def _was_true(service: Json, condition_type: str) -> bool:
    conditions = service.get("status", {}).get("conditions", ())
    return any(each["type"] == condition_type and each["status"] == "True" for each in conditions)


def _worst(problems: list[Problem | None]) -> Problem | None:
    return max(filter(None, problems), key=lambda problem: reasons.gravity(problem.reason), default=None)


def _uid(obj: Json) -> str:
    uid: str = obj["metadata"]["uid"]
    return uid
