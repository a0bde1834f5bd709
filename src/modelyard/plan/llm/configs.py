"""A service's whole spec: the presets, then its baseRefs, then its own fields, with templates filled in."""

from functools import reduce

import msgspec

from modelyard.plan import go_templates
from modelyard.plan.context import Context, PlanningError
from modelyard.plan.llm.tracing import with_tracing
from modelyard.plan.stored import validated
from modelyard.resources.conversion import LORA_CRITICALITIES, MODEL_CRITICALITY, convert
from modelyard.resources.defaults import with_defaults
from modelyard.resources.keys import SHARED_CONFIGS
from modelyard.resources.kinds import LLM_CONFIG, LLM_SERVICE, Json
from modelyard.resources.llm import LLMInferenceServiceConfig, LLMSpec
from modelyard.resources.merge import strategic_merge
from modelyard.resources.names import pool_name

PRESET_PREFIX = "kserve-config-llm-"
# Ours are the planner's own defaults, so naming one adds nothing. A stored one is merged over them.
_PRESETS = frozenset(
    PRESET_PREFIX + name
    for name in (
        *("scheduler", "tokenizer", "scheduler-latency-predictor", "router-route", "tracing"),
        *(
            stage + form
            for stage in ("", "prefill-", "decode-")
            for form in ("template", "worker-data-parallel")
        ),
    )
)
_POD_FIELDS = ("template", "worker", "labels", "annotations")


def combined_spec(context: Context, service: Json) -> Json:
    """As in KServe, a config's model name beats the service's."""
    own = _spec_of(service)
    bases = [_base(context, reference["name"]) for reference in own.get("baseRefs", ())]
    inherited: Json = reduce(strategic_merge, bases, {})
    presets = [
        _preset(context, PRESET_PREFIX + name) for name in _presets_for(strategic_merge(own, inherited))
    ]
    spec: Json = reduce(strategic_merge, [*presets, inherited, own], {})
    model = spec.get("model", {})
    name = inherited.get("model", {}).get("name") or own.get("model", {}).get("name") or context.name
    uri = model.get("uri") or inherited.get("model", {}).get("uri", "")
    return {**spec, "model": {**model, "name": name, "uri": uri}}


def rendered(context: Context, spec: Json) -> tuple[Json, Json]:
    """The spec and its templates' values. The router is left to those who read it, as parts have no use."""
    own = go_templates.metadata_values(context)
    values = {**own, "ObjectMeta": own, "GlobalConfig": _global_config(context)}
    model = go_templates.render(context, spec["model"], values, "spec.model")
    values["Spec"] = go_templates.Fields(LLMSpec, {**spec, "model": model})

    def stage(fields: Json, path: str) -> Json:
        templated = {key: fields[key] for key in _POD_FIELDS if key in fields}
        return {**fields, **go_templates.render(context, templated, values, path)}

    prefill = {"prefill": stage(spec["prefill"], "spec.prefill")} if "prefill" in spec else {}
    return with_tracing(context, {**stage(spec, "spec"), "model": model, **prefill}), values


def _presets_for(spec: Json) -> list[str]:
    router = spec.get("router", {})
    names = ["scheduler"] if "scheduler" in router else []
    if "route" in router and not router["route"].get("http", {}).get("refs"):
        names.append("router-route")
    if "tracing" in spec:
        names.append("tracing")
    stages = {"prefill-": spec["prefill"], "decode-": spec} if "prefill" in spec else {"": spec}
    for prefix, stage in stages.items():
        if "worker" not in stage:
            names.append(f"{prefix}template")
        elif not stage.get("parallelism", {}).get("pipeline"):
            names.append(f"{prefix}worker-data-parallel")
    return names


def _base(context: Context, name: str) -> Json:
    if name in _PRESETS:
        return _preset(context, name)
    if config := _stored(context, name):
        return _checked(config)
    raise PlanningError(
        "ConfigNotFound",
        f"spec.baseRefs: there is no {LLM_CONFIG.name} {name} in namespace {context.namespace} "
        f"or {SHARED_CONFIGS}. Apply it, or remove the reference",
    )


def _preset(context: Context, name: str) -> Json:
    config = _stored(context, name)
    if config is None:
        return {}
    shared = config["metadata"].get("namespace") == SHARED_CONFIGS
    # Those that KServe installed wire up its sidecar, its picker and its Gateway.
    if shared and b".GlobalConfig" in msgspec.json.encode(config.get("spec")):
        context.notes.append(
            f"{SHARED_CONFIGS}/{name} is KServe's own preset, and modelyard's takes its place"
        )
        return {}
    return _checked(config)


def _stored(context: Context, name: str) -> Json | None:
    own = context.objects.get(LLM_CONFIG, context.namespace, name)
    return own or context.objects.get(LLM_CONFIG, SHARED_CONFIGS, name)


def _checked(config: Json) -> Json:
    config = convert(with_defaults(config), LLM_SERVICE.version)
    validated(LLMInferenceServiceConfig, config, "CombineBaseError")
    return _spec_of(config)


def _spec_of(obj: Json) -> Json:
    """With v1alpha1's `criticality` back in its fields, so that it merges as they do."""
    spec = obj.get("spec") or {}
    if not {MODEL_CRITICALITY, LORA_CRITICALITIES} & set(obj["metadata"].get("annotations") or ()):
        return spec
    older = convert(obj, "v1alpha1")["spec"].get("model", {})
    confidential = {key: value for key, value in spec.get("model", {}).items() if key == "confidential"}
    return {**spec, "model": {**older, **confidential}}


def _global_config(context: Context) -> Json:
    parents = context.environment.settings.parent_gateways
    return {
        "SystemNamespace": context.environment.namespace,
        "IngressGatewayName": parents[0].name if parents else "",
        "IngressGatewayNamespace": parents[0].namespace if parents else "",
        "EnableTLS": context.engines_serve_tls,
        "ModelBasedRoutingHeaderName": "X-Gateway-Model-Name",
        "InferencePoolNamespacedName": f"{context.namespace}/{pool_name(context.name)}",
    }
