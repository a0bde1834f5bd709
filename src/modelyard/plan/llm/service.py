"""An LLMInferenceService: its configs merged under it, then its workloads and an OpenAI route."""

from dataclasses import replace

from modelyard.plan import metadata, rollouts, support
from modelyard.plan.context import Context
from modelyard.plan.fields import Table, report_fields
from modelyard.plan.http_routes import has_http_routes, with_llm_route
from modelyard.plan.llm import adapters, configs, engines, priorities, scheduler
from modelyard.plan.llm.external.mode import is_external, without_gateway_features
from modelyard.plan.llm.external.service import routed_externally
from modelyard.plan.llm.launches import Needs, Style, style_of
from modelyard.plan.llm.stages import MAIN, PREFILL, Stage, plan_stage
from modelyard.plan.scaling.llms import with_scaling
from modelyard.plan.stored import validated
from modelyard.plan.types import Plan
from modelyard.resources import keys
from modelyard.resources.conversion import LORA_CRITICALITIES, MODEL_CRITICALITY
from modelyard.resources.kinds import Json
from modelyard.resources.llm import LLMInferenceService
from modelyard.resources.names import llm_service_name
from modelyard.resources.route import Component, Llm, RouteSpec, Share, Target

_DIRECTIVES = frozenset({keys.ENGINE, keys.IDLE_TIMEOUT, keys.ROUTING, MODEL_CRITICALITY, LORA_CRITICALITIES})


def plan_llm_service(context: Context, service: Json) -> Plan:
    metadata.report_directives(context, context.metadata, "metadata", _DIRECTIVES | rollouts.DIRECTIVES)
    validated(LLMInferenceService, service, context.invalid_reason)
    spec = configs.combined_spec(context, service)
    context.external = is_external(context)
    _report(context, spec)
    if context.external:
        spec = without_gateway_features(context, spec)
    spec, values = configs.rendered(context, spec)
    model, router = spec["model"], spec.get("router", {})
    config = scheduler.scheduler_config(context, router.get("scheduler", {}), values)
    needs = Needs(
        model["name"],
        model["uri"],
        adapters.folders(context, model),
        adapters.limit_flags(model.get("lora", {})),
        events_port=scheduler.events_port(config),
    )

    stages = _stages(context, spec)
    if len(stages) > 1:
        needs = replace(needs, vllm_for="spec.prefill")
        if not scheduler.splits_requests(config):
            context.warn(
                "spec.prefill: its replicas get no requests, as the scheduler has no prefill decider"
            )
    workloads, launches = zip(*(plan_stage(context, spec, stage, needs) for stage in stages), strict=True)
    hosts = metadata.internal_hosts(context, llm_service_name(context.name))
    llm = Llm(
        scheduler=config,
        prefill=PREFILL if len(stages) > 1 else None,
        adapters=list(launches[0].adapters),
        objectives=priorities.objectives(context, router.get("scheduler", {})),
        priority=priorities.priority(model),
        adapter_priorities=priorities.adapter_priorities(model),
    )
    route = RouteSpec(
        protocol="openai",
        components=[
            Component(w.role, [Target(w.selector, revision=w.name)], hosts if w.role == MAIN else [])
            for w in workloads
        ],
        entry=MAIN,
        hosts=metadata.public_hosts(context),
        models=list(dict.fromkeys([*launches[0].names, *llm.adapters])),
        private=_is_private(context, router),
        since=context.metadata.get("creationTimestamp") or "",
        llm=llm if llm != Llm() else None,
        share=_share(context, router.get("route", {})),
    )
    plan = with_scaling(context, Plan(list(workloads), route), stages)
    plan = rollouts.with_rollouts(context, plan, {stage.role: stage.spec for stage in stages})
    if context.external:
        assert plan.route
        return routed_externally(context, plan, plan.route, spec, values)
    return with_llm_route(context, plan, router, values)


def _share(context: Context, route: Json) -> Share | None:
    """Admission sees a service without its configs."""
    if ("group" in route) != ("weight" in route):
        raise context.invalid("spec.router.route: set both group and weight, or neither")
    return Share(route["group"], route["weight"]) if "group" in route else None


def _report(context: Context, spec: Json) -> None:
    def stage_table(stage: Json) -> Table:
        fields = [*stage.get("template", ()), *stage.get("worker", ())]
        return support.llm_stage_table(support.pod_table(fields, local=context.is_local))

    prefill = spec.get("prefill", {})
    table = support.llm_table(
        stage_table(spec), stage_table(prefill), http_routes=has_http_routes(context), pools=context.external
    )
    report_fields(context, spec, table, "spec")
    metadata.report_directives(context, spec, "spec")
    metadata.report_directives(context, prefill, "spec.prefill")


def _stages(context: Context, spec: Json) -> list[Stage]:
    whole = Stage(MAIN, "both", spec)
    if "prefill" not in spec:
        return [whole]
    if style_of(context, whole.container()) is Style.ENGINE:
        engine = engines.choose(context, whole.container(), spec["model"]["uri"])
        if engine != "vllm":
            context.report("spec.prefill", f"needs vLLM; with {engine}, the other replicas do both stages")
            return [whole]
    return [Stage(MAIN, "decode", spec), Stage(PREFILL, "prefill", spec["prefill"])]


def _is_private(context: Context, router: Json) -> bool:
    """KServe gives a model that asks for no route none, and moving a cluster must not expose it."""
    unrouted = not context.is_local and not router.keys() & {"route", "gateway", "ingress"}
    private = metadata.is_private(context, by_default=unrouted)
    if private and not metadata.is_private(context):
        context.notes.append("with no spec.router.route, the model answers only inside the cluster")
    return private
