"""The one thing that differs between a machine and a cluster: what a plan is written as."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from modelyard.control.children import Adopter, Children
from modelyard.control.dependencies import Dependencies, Key
from modelyard.control.health import Outside
from modelyard.kube.informer import Informer
from modelyard.plan.types import Environment, Lookup, Plan
from modelyard.resources.kinds import INFERENCE_OBJECTIVE, Json, Kind
from modelyard.resources.route import RouteSpec
from modelyard.resources.workload import WorkloadSpec

Child = tuple[Kind, Json]


@dataclass(frozen=True)
class Wanted:
    """A service's children, in the order to write them. Owner and namespace are added later."""

    # The replicas, and what they need.
    workloads: Sequence[Child]
    route: RouteSpec
    # What leads callers to the gateway.
    entrances: Sequence[Child] = ()
    warnings: Sequence[str] = ()
    # When they must be worked out again, though nothing has changed.
    good_for_seconds: float | None = None


@dataclass(frozen=True)
class PodUsage:
    # A running total, which starts again when a container does.
    cpu_seconds: float
    memory_bytes: int


class Backend(ABC):
    # The kinds that stand for a workload, and every kind that `wanted` may return.
    workload_kinds: Sequence[Kind]
    child_kinds: Sequence[Kind]
    # Those of `child_kinds` that set a workload's count.
    autoscaler_kinds: Sequence[Kind] = ()
    objective_kinds: Sequence[Kind] = (INFERENCE_OBJECTIVE,)
    # Set where the children that KServe made for a service are to be taken over.
    adopter: Adopter | None = None
    # Set by `attach`: informers to run, whose objects only the backend reads.
    own_informers: Sequence[Informer] = ()

    @abstractmethod
    def wanted(self, service: Json, plan: Plan, route: RouteSpec, objects: Lookup) -> Wanted: ...

    @abstractmethod
    def internal_url(self, service: Json, workload: WorkloadSpec | None) -> str:
        """Where other workloads reach one component, or with None, the service as a whole."""

    def public_url(self, service: Json, objects: Lookup) -> str | None:
        """Where the platform publishes the service under a host of its own."""
        return None

    def informed(self, environment: Environment) -> Environment:
        """The environment with the optional APIs that are served at this moment."""
        return environment

    def attach(
        self, children: Children, dependencies: Dependencies, wake: Callable[[Key], object]
    ) -> Sequence[Informer]:
        """Called once. The informers that it returns are run, and their objects can be looked up."""
        return ()

    def pod_usage(self, pod: Json) -> PodUsage | None:
        """None while the pod runs nothing, and on a cluster, where an HPA does the measuring."""
        return None

    async def restrict(self, service: Json, plan: Plan, objects: Lookup) -> None:
        """Shut the ways to a closed or private service that do not pass our gateway. The plan may be void."""
        return

    def outside(self, service: Json, plan: Plan, objects: Lookup) -> Outside | None:
        """None unless the cluster's own Gateways route the service."""
        return None

    async def prepare(self, service: Json, plan: Plan, objects: Lookup) -> float | None:
        """Write what the service shares with others. Returns the seconds after which to do it again."""
        return None

    async def settle(self, key: Key, objects: Lookup, *, in_use: bool) -> float | None:
        """Let go of what is shared and no longer needed. `in_use` is whether a service of that name runs."""
        return None
