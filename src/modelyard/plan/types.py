"""What a planner takes and returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from modelyard.resources.keys import SYSTEM_NAMESPACE
from modelyard.resources.kinds import INFERENCE_OBJECTIVE, Json, Kind
from modelyard.resources.route import Access, RouteSpec
from modelyard.resources.scaling import Scaling
from modelyard.resources.settings import Settings
from modelyard.resources.workload import WorkloadSpec


class Lookup(Protocol):
    """The objects that a resource may refer to. The namespace of a cluster-wide kind is empty."""

    def get(self, kind: Kind, namespace: str, name: str) -> Json | None: ...

    def list(self, kind: Kind, namespace: str) -> Sequence[Json]: ...


@dataclass(frozen=True)
class Environment:
    mode: Literal["local", "cluster"] = "local"
    settings: Settings = field(default_factory=Settings)
    # modelyard's own image, which built-in runtimes use.
    image: str = "modelyard"
    # The LLM engines that are installed on this machine, of `engines.catalog.ENGINES`.
    engines: frozenset[str] = frozenset()
    # Where workloads reach the gateway's internal listener, as HOST:PORT.
    internal_gateway: str = ""
    # On one machine, where engines send their KV events, as HOST:PORT.
    kv_events: str = ""
    # The rest describes a cluster: where modelyard is installed, and whether the Gateway API is.
    namespace: str = SYSTEM_NAMESPACE
    image_pull_policy: str = ""
    gateway_api: bool = True
    leader_worker_sets: bool = True
    keda: bool = True
    # The optional kinds that the API does not serve at present.
    absent: frozenset[Kind] = frozenset()
    # The forms of InferenceObjective that the API may serve.
    objective_kinds: tuple[Kind, ...] = (INFERENCE_OBJECTIVE,)

    @property
    def cluster_domain(self) -> str:
        return self.internal_gateway.rpartition(":")[0].partition(".svc.")[2] or "cluster.local"


@dataclass(frozen=True)
class Problem:
    """Why a resource cannot run as it stands. `reason` is the condition's reason."""

    reason: str
    message: str
    # Replicas from an earlier spec normally serve on. Not so when that would leave a closed model open.
    stops_serving: bool = False


@dataclass(frozen=True)
class Autoscaler:
    """How one component scales. With a `problem` it doesn't, and has no `policy`."""

    policy: Scaling | None
    # That of its HPA or ScaledObject, but for the target.
    spec: Json | None = None
    problem: Problem | None = None


@dataclass(frozen=True)
class Canary:
    """An item of `spec.canary`."""

    name: str
    workload: WorkloadSpec
    percent: int


@dataclass(frozen=True)
class Rollouts:
    """How a new revision reaches callers. With none of these, it replaces the old one replica by replica."""

    # By role, the most that a new revision gets until it is promoted.
    percents: Mapping[str, int] = field(default_factory=dict)
    canaries: Sequence[Canary] = ()
    # The percentages at which a new revision is judged, each for this long at least.
    steps: Sequence[int] = ()
    interval_seconds: float = 60.0
    promoted: frozenset[str] = frozenset()
    restarted_at: str = ""
    # The roles that set maxSurge or maxUnavailable themselves.
    own_limits: frozenset[str] = frozenset()
    # The roles whose workload must keep its name, since an outside autoscaler refers to it.
    in_place: frozenset[str] = frozenset()


@dataclass(frozen=True)
class PickerService:
    # Both are as the pool gives them.
    name: str
    port: int
    # The pod's, by name, with that for the Gateways first.
    targets: Mapping[str, int]
    secure: bool


@dataclass(frozen=True)
class External:
    """How the cluster's own Gateways reach an LLM's pods."""

    # Of the pods that answer callers. A pool has those that only prefill too.
    selector: Json
    port: int
    secure: bool
    has_sidecar: bool
    # The names of HTTPRoutes. They are the user's, unless there is a `route_spec`.
    routes: Sequence[str] = ()
    route_spec: Json | None = None
    # The InferencePool's name, if there is a scheduler. It is the user's, unless there is a `pool_spec`.
    pool: str = ""
    pool_spec: Json | None = None
    picker: WorkloadSpec | None = None
    picker_service: PickerService | None = None


@dataclass(frozen=True)
class Plan:
    """With a `problem`, or when `stopped`, there are no workloads and no route."""

    workloads: Sequence[WorkloadSpec] = ()
    route: RouteSpec | None = None
    # The specs of the HTTPRoutes that lead to the gateway, by name.
    http_routes: Mapping[str, Json] = field(default_factory=dict)
    external: External | None = None
    # By role, for the components whose replicas vary.
    scaling: Mapping[str, Autoscaler] = field(default_factory=dict)
    # The names of workloads that keep their count all the same.
    fixed: frozenset[str] = frozenset()
    rollouts: Rollouts = field(default_factory=Rollouts)
    problem: Problem | None = None
    # Another service that must be ready before this one is.
    waiting: Problem | None = None
    # Set even with a problem, so that replicas of an earlier spec are hidden too.
    private: bool = False
    access: Access | None = None
    stopped: bool = False
    # One message per field, annotation or flag that is not honoured.
    unsupported: Sequence[str] = ()
    # Honoured, but likely to go wrong.
    warnings: Sequence[str] = ()
    # Worth saying when the resource is applied, but no fault.
    notes: Sequence[str] = ()
    # By name and generation, why each TrainedModel is left out, if it is. Unset if the service takes none.
    trained_models: Mapping[tuple[str, int], Problem | None] | None = None
    # The chosen runtime's kind and name.
    runtime: tuple[Kind, str] | None = None
