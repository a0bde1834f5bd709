"""What every step of planning one resource reads, and where it leaves its findings."""

from dataclasses import dataclass, field

from modelyard.errors import ModelyardError
from modelyard.plan.types import Environment, Lookup, Problem
from modelyard.resources.kinds import Json, Kind


class PlanningError(ModelyardError):
    """Ends planning. It never leaves `plan`, which returns its problem."""

    def __init__(self, reason: str, message: str, *, stops_serving: bool = False) -> None:
        super().__init__(message)
        self.problem = Problem(reason, message, stops_serving)


@dataclass
class Context:
    """Findings outlive a PlanningError, so that one apply shows the user all of them."""

    metadata: Json
    objects: Lookup
    environment: Environment
    # The reason that this kind of resource gives for a spec that makes no sense.
    invalid_reason: str
    unsupported: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The names of placement and hardening fields, which share one note.
    cluster_only: set[str] = field(default_factory=set)
    runtime: tuple[Kind, str] | None = None
    # The Secret of the service's connection, if that is to S3, or if it is an LLM's to a registry.
    connection: str = ""
    pull_secret: str = ""
    # Whether it is an LLM that the cluster's own Gateways send to.
    external: bool = False
    # Set where an InferenceService's predictor is an LLM engine.
    served_models: list[str] = field(default_factory=list)
    trained_models: dict[tuple[str, int], Problem | None] | None = None

    @property
    def name(self) -> str:
        return str(self.metadata["name"])

    @property
    def namespace(self) -> str:
        return self.metadata.get("namespace") or "default"

    @property
    def labels(self) -> dict[str, str]:
        return self.metadata.get("labels") or {}

    @property
    def annotations(self) -> dict[str, str]:
        return self.metadata.get("annotations") or {}

    @property
    def is_local(self) -> bool:
        return self.environment.mode == "local"

    @property
    def engines_serve_tls(self) -> bool:
        """By default. Of others' Gateways, only Istio's are told by us to speak it."""
        return not self.is_local and (not self.external or self.environment.settings.integrations.istio)

    def report(self, path: str, consequence: str) -> None:
        self.unsupported.append(f"{path}: {consequence}")

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def invalid(self, message: str) -> PlanningError:
        return PlanningError(self.invalid_reason, message)
