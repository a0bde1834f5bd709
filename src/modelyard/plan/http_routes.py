"""The HTTPRoutes that lead from a cluster's Gateways to ours.

A rule names its service to our gateway by rewriting the Host. Whatever else a request says, it then reaches
only the service whose route, and so whose policies, it came through, or one of its route group.
"""

import hashlib
from dataclasses import replace
from urllib.parse import quote

import msgspec

from modelyard.plan import go_templates
from modelyard.plan.context import Context
from modelyard.plan.types import Plan
from modelyard.resources import keys
from modelyard.resources.kinds import HTTP_ROUTE, LLM_SERVICE, Json
from modelyard.resources.names import child_name, llm_service_name
from modelyard.resources.route import RouteSpec

PATH = "spec.router.route.http"
MODEL_HEADER = "X-Gateway-Model-Name"
# The gateway enforces a component's own timeout, and a stream may last for long.
NO_TIMEOUT = {"request": "0s"}


def pinned_host(namespace: str, name: str) -> str:
    """Unlike NAME-NAMESPACE, no two services can share it."""
    return f"{name}.{namespace}.modelyard.internal"


def group_host(namespace: str, route: RouteSpec) -> str:
    """Every member of a route group that has these models answers to it."""
    assert route.share
    digest = hashlib.sha256(msgspec.json.encode(sorted(route.models))).hexdigest()[:10]
    return f"{digest}.{route.share.group}.{namespace}.group.modelyard.internal"


def route_name(kind: str, name: str) -> str:
    return child_name(name, "-kserve-route") if kind == LLM_SERVICE.name else name


def has_http_routes(context: Context) -> bool:
    return not context.is_local and context.environment.gateway_api


def with_predictive_routes(context: Context, plan: Plan) -> Plan:
    assert plan.route
    route, parents = plan.route, _default_parents(context)
    if route.private or not parents or not has_http_routes(context):
        return plan
    by_host = {"hostnames": route.hosts, "rules": [_rule(context, {"timeouts": NO_TIMEOUT})]}
    by_path = {"rules": [_prefix_rule(context, f"/{context.namespace}/{context.name}")]}
    # A service's name has no dot, so the second name is free.
    specs: dict[str, Json] = {context.name: by_host, f"{context.name}.path": by_path}
    return _exposed(context, plan, {name: {"parentRefs": parents, **s} for name, s in specs.items()})


def with_llm_route(context: Context, plan: Plan, router: Json, values: Json) -> Plan:
    """`values` are for templates."""
    if not has_http_routes(context):
        return plan
    assert plan.route
    route = plan.route
    http = router.get("route", {}).get("http", {})
    references = router.get("gateway", {}).get("refs", [])
    if route.private:
        if references or http:
            context.report("spec.router", "has no effect, since the service is private")
        return plan
    if http.get("refs"):
        for reference in http["refs"]:
            _check_own_route(context, reference.get("name", ""))
        return _exposed(context, plan, {})

    spec = http.get("spec", {})
    rules = [_without_backends(context, rule) for rule in spec.get("rules", ())]
    spec = go_templates.render(context, {**spec, "rules": rules}, values, f"{PATH}.spec")
    if not (parents := parents_of(context, router, spec)):
        if http:
            context.report(
                PATH, "has no effect without spec.router.gateway.refs or the setting parentGateways"
            )
        return plan
    rules = [_rule(context, rule) for rule in spec["rules"]] or _llm_rules(context, route.models[0])
    if route.share:
        rules = [_for_the_group(context, rule, route) for rule in rules]
    name = route_name(LLM_SERVICE.name, context.name)
    return _exposed(context, plan, {name: {**spec, "parentRefs": parents, "rules": rules}})


def parents_of(context: Context, router: Json, spec: Json) -> list[Json]:
    """`spec` is the HTTPRoute's, as the manifest gives it."""
    references = router.get("gateway", {}).get("refs", ())
    parents = [{key: value for key, value in reference.items() if value} for reference in references]
    return parents or spec.get("parentRefs") or _default_parents(context)


def public_prefixes(context: Context, model: str) -> list[str]:
    published = f"/publishers/{context.namespace}/models/{quote(model, safe='/:@')}"
    # A model's name may be a path, and a match cannot hold an empty segment.
    return [f"/{context.namespace}/{context.name}", *([] if "//" in f"{published}/" else [published])]


def model_header(context: Context, model: str) -> Json:
    return {"headers": [{"name": MODEL_HEADER, "value": f"publishers/{context.namespace}/models/{model}"}]}


def rewriting(prefix: str, replacement: str) -> Json:
    """A rule that has no backend yet."""
    path = {"type": "ReplacePrefixMatch", "replacePrefixMatch": replacement}
    return {
        "matches": [{"path": {"type": "PathPrefix", "value": prefix}}],
        "filters": [{"type": "URLRewrite", "urlRewrite": {"path": path}}],
        "timeouts": NO_TIMEOUT,
    }


def _exposed(context: Context, plan: Plan, specs: dict[str, Json]) -> Plan:
    assert plan.route
    route = plan.route
    hosts = [*route.hosts, pinned_host(context.namespace, context.name)]
    hosts += [group_host(context.namespace, route)] if route.share else []
    return replace(plan, route=msgspec.structs.replace(route, hosts=hosts), http_routes=specs)


def _for_the_group(context: Context, rule: Json, route: RouteSpec) -> Json:
    """As in KServe, only the paths under /NAMESPACE/NAME stay the member's own."""
    own = f"/{context.namespace}/{context.name}/"
    if any(f"{each.get('path', {}).get('value')}/".startswith(own) for each in rule.get("matches", ())):
        return rule
    host = {"hostname": group_host(context.namespace, route)}
    filters = [
        each | {"urlRewrite": each["urlRewrite"] | host} if each["type"] == "URLRewrite" else each
        for each in rule["filters"]
    ]
    return {**rule, "filters": filters}


def _default_parents(context: Context) -> list[Json]:
    return [msgspec.to_builtins(parent) for parent in context.environment.settings.parent_gateways]


def _llm_rules(context: Context, model: str) -> list[Json]:
    by_header = _rule(context, {"matches": [model_header(context, model)], "timeouts": NO_TIMEOUT})
    return [*(_prefix_rule(context, prefix) for prefix in public_prefixes(context, model)), by_header]


def _prefix_rule(context: Context, prefix: str) -> Json:
    return _rule(context, rewriting(prefix, "/"))


def _rule(context: Context, rule: Json) -> Json:
    """The rule, leading to this service."""
    filters = rule.get("filters", [])
    if any(each["type"] == "RequestRedirect" for each in filters):
        return rule
    rewrite: Json = next((each["urlRewrite"] for each in filters if each["type"] == "URLRewrite"), {})
    rewrite = {**rewrite, "hostname": pinned_host(context.namespace, context.name)}
    others = [each for each in filters if each["type"] != "URLRewrite"]
    return {
        **rule,
        "filters": [*others, {"type": "URLRewrite", "urlRewrite": rewrite}],
        "backendRefs": [
            {"name": keys.PUBLIC_SERVICE, "namespace": context.environment.namespace, "port": 80}
        ],
    }


def _without_backends(context: Context, rule: Json) -> Json:
    """The backends that KServe would have made stand for this service. Any other cannot be kept."""
    for backend in rule.get("backendRefs", ()):
        name = backend.get("name", "")
        ours = (
            backend.get("kind") == "InferencePool" or name == llm_service_name(context.name) or "{{" in name
        )
        if not ours or backend.get("filters"):
            context.report(f"{PATH}.spec.rules[].backendRefs[{name}]", "is replaced by modelyard's gateway")
    return {key: value for key, value in rule.items() if key != "backendRefs"}


def _check_own_route(context: Context, name: str) -> None:
    found = context.objects.get(HTTP_ROUTE, context.namespace, name)
    gateway = (keys.PUBLIC_SERVICE, context.environment.namespace)
    backends = {
        (backend.get("name"), backend.get("namespace", context.namespace))
        for rule in (found or {}).get("spec", {}).get("rules", ())
        for backend in rule.get("backendRefs", ())
    }
    if gateway not in backends:
        fault = "does not lead to modelyard's gateway" if found else "was not found"
        context.warn(
            f"{PATH}.refs: HTTPRoute {name} {fault}. Its rules must send to port 80 of Service "
            f"{gateway[0]} in namespace {gateway[1]}, and rewrite the hostname to "
            f"{pinned_host(context.namespace, context.name)}"
        )
