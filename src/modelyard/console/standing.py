"""How a service stands, in a word, and the root cause where all is not well."""

from typing import Literal

from modelyard.control import reasons
from modelyard.control.status import conditions_of
from modelyard.resources import keys
from modelyard.resources.kinds import INFERENCE_GRAPH, LLM_SERVICE, Json, Kind

Tone = Literal["good", "busy", "warn", "bad", "off"]

_AT_REST: dict[str, tuple[str, Tone]] = {
    reasons.SLEEPING: ("Sleeping", "off"),
    reasons.WAKING: ("Waking", "busy"),
}


def summary(kind: Kind, obj: Json) -> Json:
    metadata = obj["metadata"]
    state, tone, cause = _standing(obj)
    return {
        "kind": kind.short_names[0],
        "namespace": metadata["namespace"],
        "name": metadata["name"],
        "created": metadata["creationTimestamp"],
        "serves": _serves(kind, obj.get("spec", {})),
        "url": obj.get("status", {}).get("url", ""),
        "stopped": _is_told_to_stop(obj),
        "ready": conditions_of(obj).get("Ready", {}).get("status") == "True",
        "state": state,
        "tone": tone,
        "reason": cause.get("reason", ""),
        "message": cause.get("message", ""),
    }


def is_seen(obj: Json) -> bool:
    """Whether the status is of the present spec."""
    return bool(obj.get("status", {}).get("observedGeneration") == obj["metadata"]["generation"])


def lost_its_name(obj: Json) -> bool:
    """If so, what gateways count under that name is another kind's."""
    return conditions_of(obj).get("Ready", {}).get("reason") == reasons.NAME_CONFLICT


def _standing(obj: Json) -> tuple[str, Tone, Json]:
    conditions = conditions_of(obj)
    ready, update = conditions.get("Ready"), conditions.get("UpToDate", {"status": "True"})
    if obj["metadata"].get("deletionTimestamp"):
        return "Deleting", "off", {}
    if ready is None:
        return "Pending", "busy", {"message": "the controller has not seen it yet"}
    reason = ready.get("reason", "")
    if _is_told_to_stop(obj):
        return ("Stopped", "off", {}) if reason == reasons.STOPPED else ("Stopping", "busy", {})
    if reason == reasons.STOPPED:
        return "Starting", "busy", {}
    if ready["status"] != "True":
        if reason in reasons.ON_THE_WAY:
            return "Starting", "busy", ready
        if reason == reasons.NO_REPLICAS:
            return "No replicas", "off", ready
        return ("Failed", "bad", ready) if reason in reasons.FAILURES else ("Blocked", "warn", ready)
    if update["status"] != "True":
        if update.get("reason") in reasons.ON_THE_WAY:
            return "Updating", "busy", update
        return (
            "Rolled back" if update.get("reason") == reasons.ROLLED_BACK else "Update stuck",
            "warn",
            update,
        )
    if not is_seen(obj):
        return "Updating", "busy", {}
    return *_AT_REST.get(reason, ("Ready", "good")), {}


def _is_told_to_stop(obj: Json) -> bool:
    return bool(obj["metadata"].get("annotations", {}).get(keys.STOP, "").lower() == "true")


def _serves(kind: Kind, spec: Json) -> str:
    if kind == INFERENCE_GRAPH:
        return str(spec.get("nodes", {}).get("root", {}).get("routerType", ""))
    if kind == LLM_SERVICE:
        model = spec.get("model") or {}
        return str(model.get("name") or model.get("uri") or "")
    model = spec.get("predictor", {}).get("model") or {}
    return str((model.get("modelFormat") or {}).get("name", "custom"))
