"""Whether a service is routed externally, and what it gives up for that."""

from modelyard.plan.context import Context
from modelyard.resources import keys
from modelyard.resources.kinds import Json

EXTERNAL = "external"
# On a pool's pods, since KServe's own label changes its value after a canary, and on what leads to them.
MARK = {keys.ROUTING: EXTERNAL}
NEEDS_OUR_GATEWAY = "needs modelyard's gateway, and this service is routed externally"

_ANNOTATION = f"metadata.annotations[{keys.ROUTING}]"
_GATEWAY_ANNOTATIONS = (keys.IDLE_TIMEOUT, keys.CANARY_STEPS, keys.CANARY_INTERVAL, keys.ALLOW_PATHS)


def is_external(context: Context) -> bool:
    settings, said = context.environment.settings, context.annotations.get(keys.ROUTING)
    if said not in (None, EXTERNAL, keys.MANAGER):
        raise context.invalid(f"{_ANNOTATION}: must be {EXTERNAL} or {keys.MANAGER}, not {said}")
    possible = settings.integrations.external_routing and not context.is_local
    if said == EXTERNAL and not possible:
        lacking = "Kubernetes" if context.is_local else "the setting integrations.externalRouting"
        context.report(_ANNOTATION, f"needs {lacking}; modelyard's gateway routes the service")
    return possible and (said == EXTERNAL if said else settings.external_by_default)


def without_gateway_features(context: Context, spec: Json) -> Json:
    """Reports each, and takes it out of the spec or the context's annotations."""
    for key in (each for each in _GATEWAY_ANNOTATIONS if each in context.annotations):
        context.report(f"metadata.annotations[{key}]", NEEDS_OUR_GATEWAY)
    kept = {key: value for key, value in context.annotations.items() if key not in _GATEWAY_ANNOTATIONS}
    context.metadata = {**context.metadata, "annotations": kept}

    if any(
        "criticality" in each for each in (spec["model"], *spec["model"].get("lora", {}).get("adapters", ()))
    ):
        context.report("spec.model.criticality", f"{NEEDS_OUR_GATEWAY}; use an InferenceObjective")
    if sharing := {"group", "weight"} & (route := spec.get("router", {}).get("route", {})).keys():
        for field in sorted(sharing):
            context.report(f"spec.router.route.{field}", NEEDS_OUR_GATEWAY)
        route = {key: value for key, value in route.items() if key not in sharing}
        spec = {**spec, "router": {**spec["router"], "route": route}}
    prefill = {"prefill": _fixed(context, spec["prefill"], "spec.prefill")} if "prefill" in spec else {}
    return {**_fixed(context, spec, "spec"), **prefill}


def _fixed(context: Context, stage: Json, path: str) -> Json:
    """Our autoscaler goes by the gateways' reports. KEDA does not."""
    scaling = stage.get("scaling")
    if not scaling:
        return stage
    if keda := scaling.get("keda"):
        if keda.get("idleReplicaCount") != 0:
            return stage
        context.report(
            f"{path}.scaling.keda.idleReplicaCount", f"holding callers for a wake {NEEDS_OUR_GATEWAY}"
        )
        awake = {key: value for key, value in keda.items() if key != "idleReplicaCount"}
        return {**stage, "scaling": {**scaling, "keda": awake}}
    context.report(f"{path}.scaling", f"{NEEDS_OUR_GATEWAY}, so it keeps minReplicas; use scaling.keda")
    return {**stage, "scaling": {"minReplicas": scaling.get("minReplicas")}}
