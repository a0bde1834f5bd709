"""Reading the Gateway API's objects: what a route is attached to, and where callers find it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from posixpath import commonpath

from modelyard.cluster.integrations.contracts import Scene, Watch
from modelyard.cluster.kinds import SERVICE
from modelyard.plan.llm.external.mode import MARK
from modelyard.plan.types import Lookup
from modelyard.resources import keys
from modelyard.resources.kinds import GATEWAY, HTTP_ROUTE, NAMESPACE, Json, Kind
from modelyard.resources.names import llm_service_name

# On the pods' Service: the names of the HTTPRoutes that lead to them.
ROUTES = "modelyard.dev/routes"
OTHERS = f"{keys.MANAGED_BY}!={keys.MANAGER}"
GATEWAYS = Watch(GATEWAY)
USERS_ROUTES = Watch(HTTP_ROUTE, labels=OTHERS)

_USUAL_PORTS = {"HTTPS": 443, "HTTP": 80}


@dataclass(frozen=True)
class Parent:
    namespace: str
    name: str
    # One listener, or else all.
    section: str = ""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def find(self, objects: Lookup) -> Json | None:
        return objects.get(GATEWAY, self.namespace, self.name)


@dataclass(frozen=True)
class Route:
    namespace: str
    name: str
    # None for a user's route that does not exist.
    spec: Json | None

    @property
    def parents(self) -> list[Parent]:
        """A mesh's route may also have a Service as a parent."""
        references = (self.spec or {}).get("parentRefs", ())
        return [parent_of(each, self.namespace) for each in references if is_gateway(each)]

    @property
    def matches(self) -> list[Json]:
        rules = (self.spec or {}).get("rules") or [{}]
        return [match for rule in rules for match in rule.get("matches") or [{}]]


def is_gateway(reference: Json) -> bool:
    return bool(reference.get("kind", GATEWAY.name) == GATEWAY.name)


def parent_of(reference: Json, namespace: str) -> Parent:
    return Parent(
        reference.get("namespace") or namespace, reference.get("name", ""), reference.get("sectionName", "")
    )


def routes_of(scene: Scene) -> list[Route]:
    """Those of an externally routed service. Where its plan has a problem, those that it had before."""
    external, names = scene.plan.external, []
    if external and external.route_spec:
        return [Route(scene.namespace, external.routes[0], external.route_spec)]
    if external:
        names = list(external.routes)
    elif scene.plan.problem and (service := written(scene, SERVICE, llm_service_name(scene.name))):
        names = service["metadata"].get("annotations", {}).get(ROUTES, "").split()
    found = {name: scene.objects.get(HTTP_ROUTE, scene.namespace, name) for name in names}
    return [Route(scene.namespace, name, route and route.get("spec")) for name, route in found.items()]


def written(scene: Scene, kind: Kind, name: str) -> Json | None:
    """The object, if we wrote it for external routing."""
    found = scene.objects.get(kind, scene.namespace, name)
    return found if found and is_marked(found) else None


def is_marked(obj: Json) -> bool:
    return bool(MARK.items() <= (obj["metadata"].get("labels") or {}).items())


def condition_of(holder: Json, name: str) -> Json:
    """`holder` has `conditions`. Empty if that one is not among them."""
    return next((each for each in holder.get("conditions") or () if each["type"] == name), {})


def listeners_of(gateway: Json, parent: Parent) -> list[Json]:
    listeners = gateway.get("spec", {}).get("listeners", ())
    return [
        e for e in listeners if e.get("protocol") in _USUAL_PORTS and parent.section in ("", e.get("name"))
    ]


def admits(gateway: Json, parent: Parent, namespace: str, objects: Lookup) -> bool:
    """Whether the Gateway's owner lets routes of that namespace attach."""
    for listener in listeners_of(gateway, parent):
        allowed = listener.get("allowedRoutes", {}).get("namespaces", {})
        source = allowed.get("from", "Same")
        if source == "All" or (source == "Same" and namespace == parent.namespace):
            return True
        if source == "Selector" and "selector" in allowed:
            labels = (objects.get(NAMESPACE, "", namespace) or {}).get("metadata", {}).get("labels") or {}
            if _selects(allowed["selector"], labels):
                return True
    return False


def urls_of(route: Route, service: str, objects: Lookup) -> Iterator[str]:
    """HTTPS comes first on each Gateway."""
    paths = _base_paths(route, f"/{route.namespace}/{service}")
    for parent in route.parents:
        gateway = parent.find(objects)
        listeners = listeners_of(gateway, parent) if gateway else []
        for listener in sorted(listeners, key=lambda each: each["protocol"] != "HTTPS"):
            port = "" if listener["port"] == _USUAL_PORTS[listener["protocol"]] else f":{listener['port']}"
            for host in _hosts(route, listener, gateway or {}):
                yield from (f"{listener['protocol'].lower()}://{host}{port}{path}" for path in paths)


def _hosts(route: Route, listener: Json, gateway: Json) -> list[str]:
    """A name must suit both the route and the listener. With a wildcard alone, there is none to give."""
    asked, offered = (route.spec or {}).get("hostnames", []), listener.get("hostname")
    if not asked and not offered:
        addresses = (each["value"] for each in gateway.get("status", {}).get("addresses", ()))
        return [f"[{each}]" if ":" in each else each for each in addresses]
    limits = [each for each in (asked, [offered] if offered else []) if each]
    names = dict.fromkeys(name for each in limits for name in each if not name.startswith("*"))
    return [name for name in names if all(_is_among(name, each) for each in limits)]


def _is_among(host: str, patterns: Iterable[str]) -> bool:
    return any(host == each or (each.startswith("*") and host.endswith(each[1:])) for each in patterns)


def _base_paths(route: Route, own: str) -> list[str]:
    """What stands before /v1."""
    paths = [each.get("path", {}) for each in route.matches if "headers" not in each]
    values = [each.get("value", "/") for each in paths if each.get("type") != "RegularExpression"]
    bases = list(dict.fromkeys(f"{each}/".partition("/v1/")[0].rstrip("/") for each in values))
    if own in bases:
        return [own, *(each for each in bases if each.startswith("/publishers/"))]
    return [commonpath([each or "/" for each in bases]).rstrip("/")] if bases else []


def _selects(selector: Json, labels: Json) -> bool:
    def holds(term: Json) -> bool:
        found = labels.get(term["key"]) in term["values"] if term.get("values") else term["key"] in labels
        return found == (term["operator"] in ("In", "Exists"))

    wanted = selector.get("matchLabels", {}).items()
    return wanted <= labels.items() and all(map(holds, selector.get("matchExpressions", ())))
