"""Every integration, and what those that are switched on plan together. No I/O."""

from collections.abc import Callable, Iterable, Iterator

from modelyard.cluster.integrations import (
    ca_bundle,
    external_routing,
    istio,
    keda_auth,
    kuadrant,
    monitoring,
    openshift_routes,
    service_ca,
    storage_config,
)
from modelyard.cluster.integrations.contracts import Integration, Place, Scene
from modelyard.control.backend import Child
from modelyard.plan.types import Environment, Lookup, Plan
from modelyard.resources import keys
from modelyard.resources.kinds import Json, Kind
from modelyard.resources.settings import Settings

INTEGRATIONS: list[Integration] = [
    external_routing.INTEGRATION,
    istio.INTEGRATION,
    kuadrant.INTEGRATION,
    monitoring.INTEGRATION,
    keda_auth.INTEGRATION,
    openshift_routes.INTEGRATION,
    service_ca.INTEGRATION,
    ca_bundle.INTEGRATION,
    storage_config.INTEGRATION,
]

# What each integration gets to read.
Views = Callable[[Integration], Lookup]


def switched_on(settings: Settings) -> list[Integration]:
    return [each for each in INTEGRATIONS if each.is_on(settings)]


def owned(service: Json, plan: Plan, environment: Environment, views: Views) -> Iterator[Child]:
    for each, scene in _scenes(service, plan, environment, views):
        yield from _served(each.owned(scene), environment)


def shared(service: Json, plan: Plan, environment: Environment, views: Views) -> Iterator[Child]:
    for each, scene in _scenes(service, plan, environment, views):
        yield from _placed(each.shared(scene), scene)


def warnings(service: Json, plan: Plan, environment: Environment, views: Views) -> Iterator[str]:
    for each, scene in _scenes(service, plan, environment, views):
        yield from each.warnings(scene)


def standing(namespace: str, environment: Environment, views: Views) -> Iterator[Child]:
    for each in _at_work(environment):
        place = Place(namespace, environment, views(each))
        yield from _placed(each.standing(place), place)


def _scenes(
    service: Json, plan: Plan, environment: Environment, views: Views
) -> Iterator[tuple[Integration, Scene]]:
    for each in _at_work(environment):
        yield each, Scene(service["metadata"]["namespace"], environment, views(each), service, plan)


def _at_work(environment: Environment) -> Iterator[Integration]:
    return (each for each in switched_on(environment.settings) if environment.absent.isdisjoint(each.needs))


def _served(children: Iterable[Child], environment: Environment) -> Iterator[Child]:
    return ((kind, obj) for kind, obj in children if kind not in environment.absent)


def _placed(children: Iterable[Child], place: Place) -> Iterator[Child]:
    return ((kind, _typed(kind, obj, place.namespace)) for kind, obj in _served(children, place.environment))


def _typed(kind: Kind, obj: Json, namespace: str) -> Json:
    labels = {**obj["metadata"].get("labels", {}), keys.MANAGED_BY: keys.MANAGER}
    metadata = {**({"namespace": namespace} if kind.namespaced else {}), **obj["metadata"], "labels": labels}
    return {"apiVersion": kind.api_version, "kind": kind.name, **obj, "metadata": metadata}
