"""Whether Kuadrant would stop an anonymous caller on a route. What is in doubt counts as open."""

from collections.abc import Callable, Sequence

from modelyard.cluster.integrations.contracts import Watch
from modelyard.cluster.integrations.gateways import Parent, Route, condition_of
from modelyard.cluster.integrations.sharing import is_shared
from modelyard.cluster.kinds import AUTH_POLICY
from modelyard.kube.informer import key_of
from modelyard.plan.http_routes import MODEL_HEADER
from modelyard.plan.types import Lookup
from modelyard.resources.kinds import GATEWAY, HTTP_ROUTE, Json, Kind

POLICIES = Watch(AUTH_POLICY)

# Why a policy is accepted and yet not enforced, when that is for want of Authorino or of Kuadrant itself.
_NOTHING_ENFORCES = ("MissingResource", "MissingDependency")


def policies_on(kind: Kind, namespace: str, name: str, objects: Lookup) -> list[Json]:
    policies = objects.list(AUTH_POLICY, namespace)
    found = (p for p in policies if (_target(p).get("kind"), _target(p).get("name")) == (kind.name, name))
    return sorted(found, key=key_of)


def names_its_service(route: Route, service: str) -> bool:
    """Whether each request on the route says what it is for, as our policy for a Gateway needs."""
    published = f"publishers/{route.namespace}/models/"

    def is_telling(match: Json) -> bool:
        path = match.get("path", {})
        value = "" if path.get("type") == "RegularExpression" else f"{path.get('value', '')}/"
        if not value.startswith("/v1/"):
            return value.startswith((f"/{route.namespace}/{service}/", f"/{published}"))
        exact = (each for each in match.get("headers", ()) if each.get("type", "Exact") == "Exact")
        return any(
            e.get("name", "").lower() == MODEL_HEADER.lower() and e.get("value", "").startswith(published)
            for e in exact
        )

    return all(map(is_telling, route.matches))


def gap_in(route: Route, service: str, objects: Lookup, is_leaving: Callable[[Json], bool]) -> str:
    """Why the route is not guarded on each of its parents; empty if it is.

    `is_leaving` tells of a policy that we are about to delete.
    """
    if route.spec is None:
        return f"HTTPRoute {route.name} was not found"
    if len(route.parents) < len(route.spec.get("parentRefs", ())):
        return f"HTTPRoute {route.name} has a parent that is no Gateway"
    gaps = (_gap(route, parent, service, objects, is_leaving) for parent in route.parents)
    return next(filter(None, gaps), "")


def unenforced(route: Route, objects: Lookup) -> str:
    """Kuadrant enforces nothing on a route that is not attached, so this can only be asked afterwards."""
    for policy in (each for parent in route.parents for each in _in_force(route, parent, objects)):
        said = condition_of(policy.get("status", {}), "Enforced")
        if _is_accepted(policy) and said.get("status") == "False" and said.get("reason") != "Overridden":
            return f"{_named(policy)} is not enforced: {said.get('message', '')}"
    return ""


def _gap(
    route: Route, parent: Parent, service: str, objects: Lookup, is_leaving: Callable[[Json], bool]
) -> str:
    policies = _in_force(route, parent, objects)
    for policy in policies:
        if _lets_anybody_in(policy):
            return f"{_named(policy)} lets anonymous callers in"
    covering = [each for each in policies if _covers(each, parent) and not is_leaving(each)]
    if not names_its_service(route, service):
        covering = [e for e in covering if not (is_shared(e) and _target(e)["kind"] == GATEWAY.name)]
    if not covering:
        return f"no AuthPolicy covers HTTPRoute {route.name} on Gateway {parent}"
    if any(map(_is_accepted, covering)):
        return ""
    conditions = covering[0].get("status", {}).get("conditions", ())
    said = next((f": {e['message']}" for e in conditions if e["status"] == "False" and e.get("message")), "")
    return f"Kuadrant has not taken up {_named(covering[0])}{said}"


def _in_force(route: Route, parent: Parent, objects: Lookup) -> Sequence[Json]:
    """Those that may have a say. A Gateway's overrides beat a route's policy, which beats its defaults."""
    above = [
        each
        for each in policies_on(GATEWAY, parent.namespace, parent.name, objects)
        if not parent.section or _target(each).get("sectionName", parent.section) == parent.section
    ]
    own = policies_on(HTTP_ROUTE, route.namespace, route.name, objects)
    overrides = [each for each in above if "overrides" in each["spec"]]
    if any(_settles(each, parent) for each in overrides):
        return overrides
    if any(_settles(each, parent) for each in own):
        return [*own, *(each for each in above if each in overrides or _merges(each))]
    return [*own, *above]


def _settles(policy: Json, parent: Parent) -> bool:
    return _covers(policy, parent) and _is_accepted(policy) and not _merges(policy)


def _covers(policy: Json, parent: Parent) -> bool:
    """Whether it is for all of the route, and not for one rule of it, or for one of several listeners."""
    section = _target(policy).get("sectionName")
    return not section or (_target(policy)["kind"] == GATEWAY.name and section == parent.section)


def _is_accepted(policy: Json) -> bool:
    accepted, enforced = (condition_of(policy.get("status", {}), name) for name in ("Accepted", "Enforced"))
    is_deleted = "deletionTimestamp" in policy["metadata"]
    # Ours for a route may have been anonymous a moment ago, and Kuadrant's word is then of that version.
    generation = policy["metadata"].get("generation", 0)
    is_old_news = policy.get("status", {}).get("observedGeneration", generation) < generation
    return (
        accepted.get("status") == "True"
        and enforced.get("reason") not in _NOTHING_ENFORCES
        and not is_deleted
        and not (is_old_news and is_shared(policy) and _target(policy)["kind"] == HTTP_ROUTE.name)
    )


def _lets_anybody_in(policy: Json) -> bool:
    """With no way to authenticate all are anonymous, and a request that fails `when` is not looked at."""
    content = _content(policy)
    ways = content.get("rules", {}).get("authentication") or {}
    return not ways or bool(content.get("when")) or any("anonymous" in way for way in ways.values())


def _merges(policy: Json) -> bool:
    return _content(policy).get("strategy") == "merge"


def _content(policy: Json) -> Json:
    content: Json = policy["spec"].get("overrides") or policy["spec"].get("defaults") or policy["spec"]
    return content


def _target(policy: Json) -> Json:
    target: Json = policy.get("spec", {}).get("targetRef", {})
    return target


def _named(policy: Json) -> str:
    return f"AuthPolicy {'/'.join(key_of(policy))}"
