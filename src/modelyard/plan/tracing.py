"""The yard's settings for traces and logs, as the environment of modelyard's own model server."""

from modelyard.plan.builtin_runtimes import SERVE
from modelyard.plan.containers import env_entry
from modelyard.plan.context import Context
from modelyard.resources.kinds import Json
from modelyard.telemetry.options import ACCESS_LOG_VARIABLE, ENDPOINT_VARIABLE, FORMAT_VARIABLE

PARENT_BASED_RATIO = "parentbased_traceidratio"

_POD_NAME = "OTEL_RESOURCE_ATTRIBUTES_POD_NAME"


def with_telemetry(context: Context, container: Json) -> Json:
    """With the default settings nothing is added, so no replica is replaced."""
    if tuple(container.get("command", ())) != SERVE:
        return container
    settings = context.environment.settings
    if settings.log_format == "json":
        container = with_variables(container, {FORMAT_VARIABLE: "json"})
    if settings.access_log:
        container = with_variables(container, {ACCESS_LOG_VARIABLE: "true"})
    if endpoint := settings.tracing.endpoint:
        container = with_variables(container, {ENDPOINT_VARIABLE: endpoint})
        ratio = str(settings.tracing.sample_ratio)
        container = with_tracer(context, container, context.name, PARENT_BASED_RATIO, ratio)
    return container


def with_tracer(
    context: Context, container: Json, service: str, sampler: str, argument: str, attributes: str = ""
) -> Json:
    """OpenTelemetry's own variables for who makes the spans, and which."""
    if not env_entry(container, _POD_NAME):
        pod_name = {"name": _POD_NAME, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
        container = {**container, "env": [*container.get("env", ()), pod_name]}
    variables = {
        "OTEL_SERVICE_NAME": service,
        "OTEL_TRACES_SAMPLER": sampler,
        "OTEL_TRACES_SAMPLER_ARG": argument,
        "OTEL_RESOURCE_ATTRIBUTES": f"k8s.namespace.name={context.namespace},k8s.pod.name=$({_POD_NAME})"
        + attributes,
    }
    return with_variables(container, variables)


def with_variables(container: Json, defaults: dict[str, str]) -> Json:
    """The container's own entries win. Ours come after them, so that an endpoint can refer to one."""
    added = [{"name": k, "value": v} for k, v in defaults.items() if not env_entry(container, k)]
    return {**container, "env": [*container.get("env", ()), *added]}
