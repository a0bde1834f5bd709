"""Turning an LLM's plan into one for external routing."""

from dataclasses import replace

from msgspec import structs

from modelyard.plan import go_templates
from modelyard.plan.context import Context
from modelyard.plan.http_routes import PATH, route_name
from modelyard.plan.llm.external import pods
from modelyard.plan.llm.external.mode import MARK
from modelyard.plan.llm.external.routes import route_spec
from modelyard.plan.llm.stages import PREFILL
from modelyard.plan.types import External, Plan
from modelyard.resources.kinds import LLM_SERVICE, Json
from modelyard.resources.merge import strategic_merge
from modelyard.resources.names import picker_service_name, pool_name
from modelyard.resources.route import RouteSpec
from modelyard.resources.workload import WorkloadSpec


def routed_externally(context: Context, plan: Plan, route: RouteSpec, spec: Json, values: Json) -> Plan:
    router = spec.get("router", {})
    scheduler = router.get("scheduler")
    workloads = [_as_member(each) for each in plan.workloads]
    main = front = workloads[0]
    if workloads[-1].role == PREFILL and scheduler is None:
        context.warn("spec.prefill: its replicas get no requests without spec.router.scheduler")
    elif workloads[-1].role == PREFILL:
        front = workloads[-1]
        workloads[0] = pods.with_sidecar(context, main, front, spec)

    members = {key: main.selector[key] for key in ("app.kubernetes.io/name", "app.kubernetes.io/part-of")}
    members |= MARK
    external = External(
        selector=members | {"app.kubernetes.io/component": main.selector["app.kubernetes.io/component"]},
        port=front.port,
        secure=pods.is_secure(front),
        has_sidecar=front is not main,
    )
    if scheduler and (theirs := scheduler.get("pool", {}).get("ref", {}).get("name")):
        external = replace(external, pool=theirs)
        for field in sorted(scheduler.keys() - {"pool"}):
            context.report(f"spec.router.scheduler.{field}", "has no effect: your pool has its own picker")
    elif scheduler is not None:
        config = route.llm.scheduler if route.llm else None
        pool = _pool_spec(context, scheduler, values, members, front.port)
        picker, way = pods.picker(
            context, scheduler, values, config, pool["endpointPickerRef"], tls=external.secure
        )
        external = replace(
            external, pool=pool_name(context.name), pool_spec=pool, picker=picker, picker_service=way
        )
    if references := router.get("route", {}).get("http", {}).get("refs"):
        # They lead to a private service all the same, so they must stay guarded.
        external = replace(external, routes=[each.get("name", "") for each in references])
        if route.private:
            context.warn(f"{PATH}.refs: the service is private, but routes of yours are never detached")
    elif not route.private and (own := route_spec(context, router, values, route.models[0], external.pool)):
        external = replace(external, routes=[route_name(LLM_SERVICE.name, context.name)], route_spec=own)
    # Our gateway still serves graphs' steps, with its own checks and its own rule for choosing a pod.
    llm = route.llm and structs.replace(route.llm, scheduler=None)
    inner = structs.replace(route, private=True, hosts=[], llm=llm)
    return replace(plan, workloads=workloads, route=inner, external=external, private=route.private)


def _as_member(workload: WorkloadSpec) -> WorkloadSpec:
    template = strategic_merge(workload.template, {"metadata": {"labels": MARK}})
    return structs.replace(workload, template=template)


def _pool_spec(context: Context, scheduler: Json, values: Json, members: Json, port: int) -> Json:
    given = scheduler.get("pool", {}).get("spec", {})
    given = go_templates.render(context, given, values, "spec.router.scheduler.pool.spec")
    picker = {
        "name": picker_service_name(context.name),
        "port": {"number": pods.PICKER_PORTS["grpc"]},
        "failureMode": "FailOpen",
    }
    said = {key: value for key, value in given.get("endpointPickerRef", {}).items() if value}
    return {
        "targetPorts": [{"number": port}],
        **given,
        # An empty one would select every pod of the namespace.
        "selector": {"matchLabels": given.get("selector", {}).get("matchLabels") or members},
        "endpointPickerRef": picker | said,
    }
