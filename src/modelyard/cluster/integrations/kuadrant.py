"""AuthPolicies for the Gateways and routes of externally routed services, and the way to Authorino."""

from collections.abc import Callable, Iterator

from modelyard.cluster.integrations import auth_rules, guards
from modelyard.cluster.integrations.contracts import Integration, Place, Scene, Watch
from modelyard.cluster.integrations.gateways import GATEWAYS, USERS_ROUTES, Route, admits, routes_of
from modelyard.cluster.integrations.sharing import is_shared, is_unmanaged
from modelyard.cluster.kinds import AUTH_POLICY, ENVOY_FILTER
from modelyard.control.backend import Child
from modelyard.kube.informer import key_of
from modelyard.resources import keys
from modelyard.resources.kinds import GATEWAY, HTTP_ROUTE, NAMESPACE, Json, Kind
from modelyard.resources.names import child_name

# Annotations on a Gateway.
BOOTSTRAP = "security.opendatahub.io/authorino-tls-bootstrap"
OBJECTIVE = "inference.opendatahub.io/objective-expression"

_AUTHORINO_PORT = 50051
# Kuadrant's filter sends to the Envoy cluster of this name.
_CLUSTER = "kuadrant-auth-service"
# OpenShift puts it in every pod.
_SERVICE_CA = "/var/run/secrets/kubernetes.io/serviceaccount/service-ca.crt"


def leaving(scene: Scene) -> Callable[[Json], bool]:
    """Tells a policy of ours that the service no longer asks for, and so must not count on."""
    if scene.plan.route is None or not INTEGRATION.is_on(scene.environment.settings):
        return lambda policy: False
    wanted = {key_of(obj) for kind, obj in _shared(scene) if kind == AUTH_POLICY}
    return lambda policy: is_shared(policy) and key_of(policy) not in wanted


def _standing(place: Place) -> Iterator[Child]:
    for gateway in place.objects.list(GATEWAY, place.namespace):
        if str(_annotations(gateway).get(BOOTSTRAP)).lower() == "true":
            yield from _envoy_filter(place, gateway)
            if not _opts_out(gateway):
                yield from _gateway_policy(place, gateway)


def _shared(scene: Scene) -> Iterator[Child]:
    for route in routes_of(scene):
        gateways = _managed_gateways(scene, route)
        for gateway in gateways:
            yield from _envoy_filter(scene, gateway)
            yield from _gateway_policy(scene, gateway)
        if route.spec and _is_left_to_us(scene, route):
            yield from _route_policy(scene, route, gateways)
    # Our gateway does its own checks, which a Gateway's policy would precede: it knows no API keys.
    for route in (Route(scene.namespace, *each) for each in scene.plan.http_routes.items()):
        above = [
            p for e in route.parents for p in guards.policies_on(GATEWAY, e.namespace, e.name, scene.objects)
        ]
        if above and all(map(is_shared, above)) and _is_left_to_us(scene, route):
            yield _on_route(scene, route, auth_rules.anonymous(labelled=False))


def _managed_gateways(scene: Scene, route: Route) -> list[Json]:
    """A policy is for all of a Gateway's routes, so only those who may use the Gateway can cause one."""
    found = ((parent, parent.find(scene.objects)) for parent in route.parents)
    usable = (e for parent, e in found if e and admits(e, parent, scene.namespace, scene.objects))
    return [each for each in usable if not _opts_out(each)]


def _is_left_to_us(scene: Scene, route: Route) -> bool:
    live = scene.objects.get(HTTP_ROUTE, route.namespace, route.name)
    policies = guards.policies_on(HTTP_ROUTE, route.namespace, route.name, scene.objects)
    return not (live and is_unmanaged(live)) and all(map(is_shared, policies))


def _route_policy(scene: Scene, route: Route, gateways: list[Json]) -> Iterator[Child]:
    # Unless the service asks to be open, a policy of a Gateway's owner is not set aside.
    is_all_ours = len(gateways) == len(route.parents) and not any(_has_its_own(scene, e) for e in gateways)
    if not scene.plan.access:
        if (gateways and is_all_ours) or keys.ENABLE_AUTH in _annotations(scene.service):
            yield _on_route(scene, route, auth_rules.anonymous(labelled=True))
    elif gateways and is_all_ours and not guards.names_its_service(route, scene.name):
        audiences, objective = (
            scene.environment.settings.token_audiences,
            _annotations(gateways[0]).get(OBJECTIVE),
        )
        rules = auth_rules.for_service(audiences, objective, scene.namespace, scene.name)
        # Several services may refer to one route of a user's.
        is_own = scene.plan.external and scene.plan.external.route_spec
        yield _on_route(scene, route, rules, "" if is_own else f"-{scene.name}")


def _gateway_policy(place: Place, gateway: Json) -> Iterator[Child]:
    """Beside a policy of the owner's, ours might be the one that Kuadrant applies."""
    if _has_its_own(place, gateway):
        return
    audiences, objective = place.environment.settings.token_audiences, _annotations(gateway).get(OBJECTIVE)
    yield _policy(GATEWAY, *key_of(gateway), auth_rules.for_gateway(audiences, objective))


def _has_its_own(place: Place, gateway: Json) -> bool:
    """One under our name stands in for ours, and one for a listener leaves the other listeners to it."""
    namespace, name = key_of(gateway)
    return any(
        key_of(each)[1] != _policy_name(name) and "sectionName" not in each["spec"]["targetRef"]
        for each in guards.policies_on(GATEWAY, namespace, name, place.objects)
    )


def _on_route(scene: Scene, route: Route, rules: Json, suffix: str = "") -> Child:
    """Under the name of a Gateway's policy, it would replace that for every namespace."""
    if scene.objects.get(GATEWAY, route.namespace, route.name + suffix):
        suffix += "-route"
    return _policy(HTTP_ROUTE, route.namespace, route.name, rules, suffix)


def _policy_name(target: str) -> str:
    return child_name(target, "-authn")


def _policy(kind: Kind, namespace: str, name: str, rules: Json, suffix: str = "") -> Child:
    metadata = {"namespace": namespace, "name": _policy_name(name + suffix)}
    return AUTH_POLICY, {"metadata": metadata, "spec": {"targetRef": _target(kind, name), "rules": rules}}


def _envoy_filter(place: Place, gateway: Json) -> Iterator[Child]:
    """It defines the cluster before Kuadrant's own filter does, which would be in plain text."""
    if not (host := place.environment.settings.integrations.authorino_tls_host):
        return
    address = {"socket_address": {"address": host, "port_value": _AUTHORINO_PORT}}
    # The service CA signs for every Service of the cluster, so the name is checked too.
    names = [{"san_type": "DNS", "matcher": {"exact": host}}]
    trust = {"trusted_ca": {"filename": _SERVICE_CA}, "match_typed_subject_alt_names": names}
    tls = {
        "@type": "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext",
        "sni": host,
        "common_tls_context": {"validation_context": trust},
    }
    endpoints = [{"lb_endpoints": [{"endpoint": {"address": address}}]}]
    cluster = {
        "name": _CLUSTER,
        "type": "STRICT_DNS",
        "connect_timeout": "1s",
        "http2_protocol_options": {},
        "load_assignment": {"cluster_name": _CLUSTER, "endpoints": endpoints},
        "transport_socket": {"name": "envoy.transport_sockets.tls", "typed_config": tls},
    }
    patch = {
        "applyTo": "CLUSTER",
        "match": {"cluster": {"service": host}},
        "patch": {"operation": "ADD", "value": cluster},
    }
    namespace, name = key_of(gateway)
    spec = {"priority": -1, "targetRefs": [_target(GATEWAY, name)], "configPatches": [patch]}
    yield (
        ENVOY_FILTER,
        {"metadata": {"namespace": namespace, "name": child_name(name, "-authn-ssl")}, "spec": spec},
    )


def _opts_out(gateway: Json) -> bool:
    owners = gateway["metadata"].get("ownerReferences", ())
    return is_unmanaged(gateway) or any(each["kind"] == "GatewayConfig" for each in owners)


def _target(kind: Kind, name: str) -> Json:
    return {"group": kind.group, "kind": kind.name, "name": name}


def _annotations(obj: Json) -> Json:
    return obj["metadata"].get("annotations") or {}


INTEGRATION = Integration(
    is_on=lambda settings: settings.integrations.external_routing and settings.integrations.kuadrant,
    needs=[AUTH_POLICY],
    watches=[GATEWAYS, USERS_ROUTES, guards.POLICIES, Watch(NAMESPACE)],
    shared=_shared,
    standing=_standing,
    shared_kinds=[AUTH_POLICY, ENVOY_FILTER],
)
