"""An OpenShift Route for each service whose visibility says `exposed`.

A router sends to a Service's endpoints, and only within the Route's namespace. KServe's Service names are
aliases that have none, so the Route is in our own namespace. It leads to the gateway's public listener, which
finds the service by the Route's host and checks callers as ever.
"""

import base64
from collections.abc import Iterator

from modelyard.cluster.integrations.contracts import Integration, Scene, Watch
from modelyard.cluster.integrations.gateways import condition_of
from modelyard.cluster.integrations.service_ca import SECRET_NAME
from modelyard.cluster.kinds import SERVICE
from modelyard.control.backend import Child
from modelyard.plan.types import Lookup
from modelyard.resources import keys
from modelyard.resources.kinds import SECRET, SERVING_ROUTE, Json, Kind
from modelyard.resources.names import MAX_NAME_LENGTH
from modelyard.resources.route import RouteSpec

ROUTE = Kind("Route", "route.openshift.io", "v1", "routes")

# The chart makes this Service under gateway.tls.enabled, and notes on it the Secret of its certificate.
_TLS_SERVICE, _CERTIFICATE = "modelyard-https", "modelyard.dev/certificate-secret"
_TIMEOUT = "haproxy.router.openshift.io/timeout"
# A router gives up after 30 silent seconds by default. The gateway enforces a component's own timeout.
_LONGEST_SILENCE = "1h"


def url_of(namespace: str, name: str, system: str, objects: Lookup) -> str | None:
    """None unless the service has a Route that no router refuses."""
    live = objects.get(ROUTE, system, _name(namespace, name))
    return f"https://{live['spec']['host']}" if live and not _refusal(live) else None


def _name(namespace: str, name: str) -> str:
    return f"{name}.{namespace}"


def _exposed(scene: Scene) -> RouteSpec | None:
    route, metadata = scene.plan.route, scene.service["metadata"]
    sections = (metadata.get(section) or {} for section in ("labels", "annotations"))
    said = [held.get(key) for held in sections for key in keys.VISIBILITY]
    return route if route and not route.private and "exposed" in said else None


def _warnings(scene: Scene) -> Iterator[str]:
    if not (route := _exposed(scene)):
        return
    name = _name(scene.namespace, scene.name)
    if why := _obstacle(scene, route):
        yield f"the service gets no OpenShift Route: {why}"
    elif why := _refusal(scene.objects.get(ROUTE, scene.environment.namespace, name) or {}):
        yield f"OpenShift's router refuses Route {name}: {why}"


def _refusal(live: Json) -> str:
    """One router that admits it is enough."""
    verdicts = [condition_of(each, "Admitted") for each in live.get("status", {}).get("ingress") or ()]
    if not verdicts or any(each.get("status") != "False" for each in verdicts):
        return ""
    return str(verdicts[0].get("message") or verdicts[0].get("reason") or "it gives no reason")


def _route(scene: Scene) -> Iterator[Child]:
    route, metadata = _exposed(scene), scene.service["metadata"]
    if route is None or _obstacle(scene, route):
        return
    # The gateway routes a host that it does not know by path, to any public service. `render` has no uids.
    if "uid" in metadata and not scene.objects.get(SERVING_ROUTE, scene.namespace, scene.name):
        return
    secure = _reencryption(scene) if route.access else None
    service, port = (_TLS_SERVICE, "https") if secure else (keys.PUBLIC_SERVICE, "http")
    spec = {
        "host": route.hosts[0],
        "to": {"kind": SERVICE.name, "name": service},
        "port": {"targetPort": port},
        "tls": {"termination": "edge", "insecureEdgeTerminationPolicy": "Redirect", **(secure or {})},
    }
    own = {
        "name": _name(scene.namespace, scene.name),
        "namespace": scene.environment.namespace,
        "annotations": {
            _TIMEOUT: (metadata.get("annotations") or {}).get(_TIMEOUT) or _LONGEST_SILENCE,
            # Any gateway will do for any request.
            "haproxy.router.openshift.io/disable_cookies": "true",
        },
    }
    yield ROUTE, {"metadata": own, "spec": spec}


def _obstacle(scene: Scene, route: RouteSpec) -> str:
    """`a-b` in `c` and `a` in `b-c` have one host, and the gateway gives it to the older."""
    label = route.hosts[0].partition(".")[0]
    if len(label) > MAX_NAME_LENGTH:
        return f"{label}, with which its host begins, has over {MAX_NAME_LENGTH} characters. Shorten its name"
    words, ours = label.split("-"), (route.since, scene.namespace, scene.name)
    for cut in range(1, len(words)):
        name, namespace = "-".join(words[:cut]), "-".join(words[cut:])
        rival = scene.objects.get(SERVING_ROUTE, namespace, name) if name != scene.name else None
        if (
            rival
            and not rival["spec"].get("private")
            and (rival["spec"].get("since", ""), namespace, name) < ours
        ):
            return f"an older service has the host {route.hosts[0]}. Rename this one"
    return ""


def _reencryption(scene: Scene) -> Json | None:
    """None unless the gateway serves TLS under an authority that we know."""
    system = scene.environment.namespace
    service = scene.objects.get(SERVICE, system, _TLS_SERVICE) or {"metadata": {}}
    said = service["metadata"].get("annotations") or {}
    if _CERTIFICATE in said and said[_CERTIFICATE] == said.get(SECRET_NAME):
        # Routers trust the service CA unasked.
        return {"termination": "reencrypt"}
    if said.get(_CERTIFICATE) != keys.PUBLIC_CERTIFICATE:
        return None
    # While the Secret is away the router refuses the gateway, which is better than tokens in the clear.
    data = (scene.objects.get(SECRET, system, keys.PUBLIC_CERTIFICATE) or {}).get("data") or {}
    authority = base64.b64decode(data.get("ca.crt", "")).decode()
    return {"termination": "reencrypt", **({"destinationCACertificate": authority} if authority else {})}


def _only_authority(secret: Json) -> Json:
    return {"metadata": secret["metadata"], "data": {"ca.crt": (secret.get("data") or {}).get("ca.crt", "")}}


INTEGRATION = Integration(
    is_on=lambda settings: settings.integrations.openshift_routes,
    needs=(ROUTE,),
    watches=(
        Watch(SERVICE, fields=f"metadata.name={_TLS_SERVICE}"),
        Watch(SECRET, fields=f"metadata.name={keys.PUBLIC_CERTIFICATE}", trim=_only_authority),
    ),
    shared=_route,
    shared_kinds=(ROUTE,),
    warnings=_warnings,
)
