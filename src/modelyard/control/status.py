"""A service's status, in KServe's shape for its kind. Only fields of KServe's own schemas are written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from modelyard.control import reasons
from modelyard.control.health import Health, Outside
from modelyard.plan.llm.stages import PREFILL
from modelyard.plan.types import Plan, Problem
from modelyard.resources.kinds import INFERENCE_SERVICE, LLM_SERVICE, SERVING_RUNTIME, Json
from modelyard.resources.rollout import orders_of
from modelyard.resources.times import now
from modelyard.resources.workload import WorkloadSpec

_CONFIG_REASONS = frozenset({"ConfigNotFound", "CombineBaseError", "InvalidRenderedConfig"})
# `lastFailureInfo.reason` is an enumeration, so our other reasons map onto it.
_FAILURE_INFO_REASONS = {
    reasons.DOWNLOAD_FAILED: reasons.LOAD_FAILED,
    reasons.LOAD_FAILED: reasons.LOAD_FAILED,
    reasons.UNHEALTHY: reasons.UNHEALTHY,
    "NoSupportingRuntime": "NoSupportingRuntime",
    "RuntimeDisabled": "RuntimeDisabled",
    "RuntimeNotFound": "RuntimeNotRecognized",
    "RuntimeNotRecognized": "RuntimeNotRecognized",
}


@dataclass(frozen=True)
class Addresses:
    # Empty while none is known.
    url: str
    internal: str
    components: Mapping[str, str] = field(default_factory=dict)
    # A public LLM's others, such as by the name of each model.
    published: Sequence[str] = ()


def status_of(
    service: Json, plan: Plan, health: Health, addresses: Addresses | None, more: Sequence[Json] = ()
) -> Json:
    """`more` are further conditions, which have no bearing on readiness."""
    status: Json = {"observedGeneration": service["metadata"]["generation"]}
    checks = {"Ready": health.obstacle, "UpToDate": health.rollout}
    if orders := orders_of(service):
        status["annotations"] = orders
    if addresses and addresses.url:
        status["url"] = addresses.url
    if service["kind"] == INFERENCE_SERVICE.name:
        checks |= {f"{(role or 'predictor').title()}Ready": why for role, why in health.components.items()}
        checks["IngressReady"] = health.routing
        status |= _predictor_fields(plan, health, addresses)
    elif service["kind"] == LLM_SERVICE.name:
        workloads = next(filter(None, health.components.values()), None)
        checks["PresetsCombined"] = (
            plan.problem if plan.problem and plan.problem.reason in _CONFIG_REASONS else None
        )
        named = {_llm_condition(each): health.components[each.role] for each in plan.workloads}
        checks |= named or {"MainWorkloadReady": workloads}
        checks |= {"WorkloadsReady": workloads, "RouterReady": health.routing}
        if addresses:
            status["addresses"] = [
                {"url": url}
                for url in dict.fromkeys((addresses.url, *addresses.published, addresses.internal))
                if url
            ]
    conditions = [_condition(name, why is None, why) for name, why in checks.items()]
    if service["kind"] != LLM_SERVICE.name:
        conditions.append(_condition("Stopped", plan.stopped) | {"severity": "Info"})
    if plan.unsupported:
        ignored = Problem("NotHonoured", "; ".join(plan.unsupported))
        conditions.append(_condition("UnsupportedFields", True, ignored) | {"severity": "Warning"})
    status["conditions"] = dated([*conditions, *more], conditions_of(service))
    return status


def routing_conditions(outside: Outside | None) -> list[Json]:
    """The parts of RouterReady."""
    return [_condition(name, why is None, why) for name, why in (outside.checks if outside else {}).items()]


def conditions_of(service: Json) -> dict[str, Json]:
    return {each["type"]: each for each in service.get("status", {}).get("conditions", ())}


def _llm_condition(workload: WorkloadSpec) -> str:
    parts = ("Prefill" if workload.role == PREFILL else "") + ("Worker" if workload.worker else "")
    return f"{parts or 'Main'}WorkloadReady"


def _condition(name: str, holds: bool, why: Problem | None = None) -> Json:
    return {"type": name, "status": str(holds)} | (
        {"reason": why.reason, "message": why.message} if why else {}
    )


def dated(conditions: list[Json], before: Mapping[str, Json]) -> list[Json]:
    for condition in conditions:
        old = before.get(condition["type"], {})
        unchanged = old.get("status") == condition["status"]
        condition["lastTransitionTime"] = (unchanged and old.get("lastTransitionTime")) or now()
    return sorted(conditions, key=lambda condition: condition["type"])


def _predictor_fields(plan: Plan, health: Health, addresses: Addresses | None) -> Json:
    fields: Json = {"deploymentMode": "Standard", "modelStatus": _model_status(plan, health)}
    if plan.runtime:
        kind, name = plan.runtime
        fields["servingRuntimeName" if kind == SERVING_RUNTIME else "clusterServingRuntimeName"] = name
    if addresses:
        fields["address"] = {"url": addresses.internal}
        if addresses.components:
            fields["components"] = {role: {"url": url} for role, url in addresses.components.items()}
    return fields


def _model_status(plan: Plan, health: Health) -> Json:
    why = health.rollout
    if plan.stopped:
        transition, target = "UpToDate", "Standby"
    elif why is None:
        transition, target = "UpToDate", "Loaded"
    elif plan.problem:
        transition, target = "InvalidSpec", "FailedToLoad"
    elif why.reason in reasons.FAILURES:
        transition, target = "BlockedByFailedLoad", "FailedToLoad"
    else:
        transition, target = (
            "InProgress",
            "Pending" if why.reason in {reasons.PENDING, *reasons.STALLS} else "Loading",
        )
    active = target if any(health.components.values()) else "Loaded"
    status: Json = {
        "transitionStatus": transition,
        "states": {"activeModelState": active, "targetModelState": target},
    }
    if why and target == "FailedToLoad":
        otherwise = "InvalidPredictorSpec" if plan.problem else reasons.UNHEALTHY
        status["lastFailureInfo"] = {
            "reason": _FAILURE_INFO_REASONS.get(why.reason, otherwise),
            "message": why.message,
        }
    return status
