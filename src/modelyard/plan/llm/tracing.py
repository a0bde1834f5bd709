"""`spec.tracing`, as its engines' flags and environment.

Only the service's own pods are told its endpoint. The gateway exports to the yard's alone.
"""

import re
from dataclasses import dataclass

from modelyard.plan.context import Context
from modelyard.plan.images import is_simulator
from modelyard.plan.llm import engines
from modelyard.plan.llm.flags import settings, words_of
from modelyard.plan.llm.launches import Style, style_of
from modelyard.plan.tracing import PARENT_BASED_RATIO, with_tracer, with_variables
from modelyard.resources.kinds import Json
from modelyard.telemetry.options import ENDPOINT_VARIABLE, TRACES_PATH, traces_url

_PATH = "spec.tracing"
_MAIN = "main"
# KServe's defaults.
_COLLECTOR, _RATIO = "http://otel-collector:4317", "0.05"
# The field has no protocol. KServe's is gRPC, and OTLP's usual port or path for HTTP tells the other.
_OVER_HTTP = re.compile(rf".*(:4318|{TRACES_PATH})/?")


@dataclass(frozen=True)
class _Export:
    endpoint: str
    over_http: bool
    sampler: str
    argument: str


def with_tracing(context: Context, spec: Json) -> Json:
    if "tracing" not in spec or (export := _export(context, spec["tracing"])) is None:
        return spec
    # As planning will have it: each of these leaves no choice of engine.
    vllm_for = "spec.model.lora" if spec["model"].get("lora", {}).get("adapters") else ""

    def stage(fields: Json, suffix: str) -> Json:
        traced = {}
        for name in ("template", "worker") if "worker" in fields else ("template",):
            pod = fields.get(name, {})
            others = [each for each in pod.get("containers", ()) if each["name"] != _MAIN]
            main = next(
                (each for each in pod.get("containers", ()) if each["name"] == _MAIN), {"name": _MAIN}
            )
            engine = _engine(context, main, spec["model"]["uri"], vllm_for, grouped="worker" in fields)
            traced[name] = {**pod, "containers": [_traced(context, main, engine, export, suffix), *others]}
        return {**fields, **traced}

    if "prefill" in spec:
        return {**stage(spec, "-decode"), "prefill": stage(spec["prefill"], "-prefill")}
    return stage(spec, "")


def _export(context: Context, asked: Json) -> _Export | None:
    yards = context.environment.settings.tracing
    if (exporter := asked.get("exporter") or "otlp") != "otlp":
        if exporter != "none":
            context.report(f"{_PATH}.exporter", "engines export with otlp only, so there are no spans")
        return None
    own = asked.get("exporterEndpoint")
    if context.is_local and not (own or yards.endpoint):
        context.report(_PATH, "has no collector; give exporterEndpoint, or the setting tracing.endpoint")
        return None
    sampler = asked.get("sampler") or PARENT_BASED_RATIO
    chosen = asked.get("sampler") or asked.get("samplerArg")
    if chosen and yards.endpoint and sampler.startswith("parentbased_") and not context.external:
        context.notes.append(f"{_PATH}: the gateway is the parent, so the yard's sampleRatio decides")
    argument = asked.get("samplerArg") or (str(yards.sample_ratio) if yards.endpoint and not own else _RATIO)
    endpoint = own or (traces_url(yards.endpoint) if yards.endpoint else _COLLECTOR)
    over_http = _OVER_HTTP.fullmatch(endpoint) is not None
    return _Export(traces_url(endpoint) if over_http else endpoint, over_http, sampler, argument)


def _engine(context: Context, main: Json, uri: str, vllm_for: str, *, grouped: bool) -> str:
    """Empty for a program that we don't know."""
    style = style_of(context, main)
    if style is Style.ENGINE:
        return "vllm" if grouped else engines.choose(context, main, uri, vllm_for)
    if style is Style.SIMULATOR:
        return "simulator"
    return "vllm" if style is Style.OPEN and not is_simulator(main.get("image", "")) else ""


def _traced(context: Context, main: Json, engine: str, export: _Export, suffix: str) -> Json:
    if engine in ("simulator", "transformers"):
        if not export.over_http:
            context.report(
                _PATH, f"the {engine} engine exports over HTTP only; end the URL with {TRACES_PATH}"
            )
            return main
        main = with_variables(main, {ENDPOINT_VARIABLE: export.endpoint})
    elif engine == "vllm":
        # The manifest's own may be in its command, its args or VLLM_ADDITIONAL_ARGS.
        given = str(main).replace("_", "-")
        flags = settings(otlp_traces_endpoint=export.endpoint, collect_detailed_traces="all")
        main = {**main, "args": [*main.get("args", ()), *words_of(f for f in flags if f.name not in given)]}
    elif engine:
        context.report(_PATH, f"is not supported with the {engine} engine, which makes no spans")
        return main
    elif (
        note := f"{_PATH}: a command of your own gets the OTEL_ variables, and no flags"
    ) not in context.notes:
        context.notes.append(note)
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": export.endpoint.removesuffix(TRACES_PATH)}
    if export.over_http:
        variables["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"] = "http/protobuf"
    main = with_variables(main, variables | {"OTEL_TRACES_EXPORTER": "otlp"})
    service, attributes = f"inference-server{suffix}", f",llmisvc.name={context.name}"
    return with_tracer(context, main, service, export.sampler, export.argument, attributes)
