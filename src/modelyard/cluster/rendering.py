"""What the controller would write for some manifests, worked out offline."""

from collections.abc import Iterator

import msgspec

from modelyard.cluster.autoscalers import autoscalers
from modelyard.cluster.grants import grant, needs_grant
from modelyard.cluster.integrations import catalog
from modelyard.cluster.network_policies import network_policies
from modelyard.cluster.objects import deployments, entrances
from modelyard.control.children import placed
from modelyard.plan.types import Environment, Lookup, Plan
from modelyard.resources.kinds import SERVING_ROUTE, Json


def rendered(service: Json, plan: Plan, environment: Environment, objects: Lookup) -> Iterator[Json]:
    """Left out is what needs a live cluster: owner references, and an LLM's certificates."""
    if plan.route is None:
        return
    yield from (
        obj for _, obj in catalog.standing(service["metadata"]["namespace"], environment, lambda _: objects)
    )
    yield from (obj for _, obj in catalog.shared(service, plan, environment, lambda _: objects))
    route = {"metadata": {"name": service["metadata"]["name"]}, "spec": msgspec.to_builtins(plan.route)}
    for kind, child in (
        *network_policies(service, plan, environment),
        *deployments(service, plan, environment, objects, {}),
        *autoscalers(service, plan),
        (SERVING_ROUTE, route),
        *entrances(service, plan, environment),
        *catalog.owned(service, plan, environment, lambda _: objects),
    ):
        yield placed(service, kind, child)
    if needs_grant(placed(service, SERVING_ROUTE, route)):
        yield grant(environment.namespace, service["metadata"]["namespace"])
