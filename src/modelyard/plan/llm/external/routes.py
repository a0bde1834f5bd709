"""The HTTPRoute that leads from a Gateway to the pool, or past it to the pods' Service."""

from modelyard.plan.context import Context
from modelyard.plan.go_templates import render
from modelyard.plan.http_routes import NO_TIMEOUT, PATH, model_header, parents_of, public_prefixes, rewriting
from modelyard.plan.llm import probes
from modelyard.resources.kinds import INFERENCE_POOL, Json
from modelyard.resources.names import llm_service_name

_SCHEDULED = ("/v1/completions", "/v1/chat/completions", "/v1/responses", "/v1/messages")
_BACKEND_KINDS = (("", "Service"), (INFERENCE_POOL.group, INFERENCE_POOL.name))


def route_spec(context: Context, router: Json, values: Json, model: str, pool: str) -> Json | None:
    """None where there is no Gateway to attach to. `pool` is empty without a scheduler."""
    spec = render(context, router.get("route", {}).get("http", {}).get("spec", {}), values, f"{PATH}.spec")
    if not (parents := parents_of(context, router, spec)):
        context.report(PATH, "has no effect without spec.router.gateway.refs or the setting parentGateways")
        return None
    service = {"name": llm_service_name(context.name), "port": probes.PORT}
    picked = {"group": INFERENCE_POOL.group, "kind": INFERENCE_POOL.name, "name": pool} if pool else service
    rules = [_with_backends(rule, picked) for rule in spec.get("rules", ())]
    for backend in (each for rule in rules for each in _destinations(rule)):
        # Istio's kind Hostname would lead to another namespace's closed model, with no ReferenceGrant.
        if (kind := (backend.get("group", ""), backend.get("kind", "Service"))) not in _BACKEND_KINDS:
            named = ".".join(filter(None, reversed(kind)))
            raise context.invalid(
                f"{PATH}.spec.rules: a backend must be a Service or an InferencePool, not {named}"
            )
    return {**spec, "parentRefs": parents, "rules": rules or _rules(context, model, picked, service)}


def _rules(context: Context, model: str, picked: Json, service: Json) -> list[Json]:
    rules: list[Json] = []
    for prefix in public_prefixes(context, model):
        scheduled = () if picked is service else _SCHEDULED
        rules += [rewriting(prefix + path, path) | {"backendRefs": [picked]} for path in scheduled]
        rules.append(rewriting(prefix, "/") | {"backendRefs": [service]})
    named = [
        {"path": {"type": "Exact", "value": path}, **model_header(context, model)} for path in _SCHEDULED
    ]
    return [*rules, {"matches": named, "timeouts": NO_TIMEOUT, "backendRefs": [picked]}]


def _destinations(rule: Json) -> list[Json]:
    backends = rule.get("backendRefs", ())
    filters = (each for holder in (rule, *backends) for each in holder.get("filters", ()))
    return [*backends, *(each["requestMirror"]["backendRef"] for each in filters if "requestMirror" in each)]


def _with_backends(rule: Json, picked: Json) -> Json:
    """A pool is of the present group, whichever the manifest names, and one with no name is the service's."""
    if any(each["type"] == "RequestRedirect" for each in rule.get("filters", ())):
        return rule
    backends = [
        _as_pool(each, picked) if each.get("kind") == INFERENCE_POOL.name else each
        for each in rule.get("backendRefs", ())
    ]
    return {**rule, "backendRefs": backends or [picked]}


def _as_pool(backend: Json, picked: Json) -> Json:
    if backend.get("name"):
        return {**backend, "group": INFERENCE_POOL.group}
    return {key: value for key, value in backend.items() if key not in ("group", "kind")} | picked
