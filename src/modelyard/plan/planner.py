"""The one way into planning."""

from dataclasses import replace

import msgspec

from modelyard.plan.access import plan_access
from modelyard.plan.claims import warn_of_shared_claims
from modelyard.plan.connections import with_connection
from modelyard.plan.context import Context, PlanningError
from modelyard.plan.graph import plan_graph
from modelyard.plan.inference_service import plan_inference_service
from modelyard.plan.llm.external.mode import NEEDS_OUR_GATEWAY
from modelyard.plan.llm.service import plan_llm_service
from modelyard.plan.metadata import is_private, is_stopped
from modelyard.plan.scaling.workloads import at_its_most
from modelyard.plan.types import Environment, Lookup, Plan
from modelyard.resources.conversion import convert
from modelyard.resources.defaults import with_defaults
from modelyard.resources.kinds import INFERENCE_GRAPH, INFERENCE_SERVICE, LLM_SERVICE, Json

_INVALID = {INFERENCE_SERVICE.name: "InvalidPredictorSpec", INFERENCE_GRAPH.name: "InvalidGraph"}


def plan(resource: Json, objects: Lookup, environment: Environment) -> Plan:
    """Plans an InferenceService, LLMInferenceService or InferenceGraph. It changes none of its inputs.

    Whatever is wrong with the resource or the objects that it refers to is the plan's problem, not an error.
    """
    invalid = _INVALID.get(resource["kind"], "InvalidRenderedConfig")
    context = Context(resource["metadata"], objects, environment, invalid)
    access = plan_access(context, resource)
    try:
        result = _plan(context, resource)
        for workload in () if context.is_local else result.workloads:
            warn_of_shared_claims(context, at_its_most(result, workload))
    except PlanningError as error:
        result = Plan(problem=error.problem)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        # The parts that Kubernetes owns are untyped, and only admission checks their shape.
        message = (
            f"the spec, or an object that it refers to, is malformed ({error!r}); see `modelyard validate`"
        )
        result = Plan(problem=context.invalid(message).problem)
    if is_stopped(context):
        result = Plan(stopped=True)
    if result.external and access and access.offered:
        context.report("MaaSModelRef", f"keys and quotas do not reach the model, as that {NEEDS_OUR_GATEWAY}")
    if fields := ", ".join(sorted(context.cluster_only)):
        context.notes.append(f"placement and hardening apply on Kubernetes only: {fields}")
    return replace(
        result,
        route=result.route and msgspec.structs.replace(result.route, access=access),
        access=access,
        unsupported=tuple(dict.fromkeys(context.unsupported)),
        warnings=tuple(context.warnings),
        notes=tuple(context.notes),
        private=_is_private(context, result),
        runtime=context.runtime,
        trained_models=context.trained_models,
    )


def _is_private(context: Context, result: Plan) -> bool:
    if result.external:
        return result.private
    return result.route.private if result.route else is_private(context)


def _plan(context: Context, resource: Json) -> Plan:
    if resource["kind"] == INFERENCE_GRAPH.name:
        return plan_graph(context, with_defaults(resource))
    resource = convert(with_defaults(resource), LLM_SERVICE.version)
    # Both steps add annotations.
    context.metadata = resource["metadata"]
    resource = with_connection(context, resource)
    if resource["kind"] == INFERENCE_SERVICE.name:
        return plan_inference_service(context, resource)
    return plan_llm_service(context, resource)
