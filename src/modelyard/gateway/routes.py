"""A ServingRoute, compiled for the request path."""

import ssl
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from modelyard.errors import ModelyardError
from modelyard.gateway.activity import FAILURE_DELAY_SECONDS, Activity
from modelyard.gateway.batching import Batcher
from modelyard.gateway.counters import Counters, RevisionCounters
from modelyard.gateway.lobby import Lobby
from modelyard.gateway.peers import Seat
from modelyard.gateway.probes import Answers, answers_while_asleep
from modelyard.gateway.replicas import Group, Tls, labels_in
from modelyard.gateway.retries import RetryBudget
from modelyard.gateway.stalls import Stalls
from modelyard.resources.kinds import Json
from modelyard.resources.report import Usage
from modelyard.resources.route import Component, RouteSpec, Trust

if TYPE_CHECKING:
    from modelyard.gateway.payloads.tap import Logger


class MalformedRouteError(ModelyardError):
    pass


@dataclass(slots=True, eq=False)
class Backend:
    """One component of a route."""

    # NAMESPACE/NAME, and the component's own name.
    service: str
    component: str
    groups: list[Group]
    timeout_seconds: int | None
    # These four carry over from one generation to the next.
    counters: Counters
    lobby: Lobby
    retries: RetryBudget
    revisions: dict[str, RevisionCounters]
    # Only if it sleeps.
    probes: Answers = field(default_factory=dict)
    # For an LLM: who waits in flow control, and what the engines say.
    engine_usage: Callable[[float], Usage] | None = None
    logger: "Logger | None" = None
    batcher: Batcher | None = None

    @property
    def title(self) -> str:
        return _title(self.service, self.component)


def _title(service: str, component: str) -> str:
    """For messages."""
    return f"the {component} of {service}"


class _Metadata(msgspec.Struct):
    uid: str
    namespace: str
    name: str
    generation: int = 1


class _ServingRoute(msgspec.Struct):
    metadata: _Metadata
    spec: RouteSpec


class Route:
    def __init__(self, obj: Json, previous: "Route | None", activity: Activity) -> None:
        """Counters carry over from the `previous` generation."""
        try:
            parsed = msgspec.convert(obj, _ServingRoute)
        except msgspec.ValidationError as error:
            raise MalformedRouteError(str(error)) from error
        self.spec = spec = parsed.spec
        self.namespace, self.name = parsed.metadata.namespace, parsed.metadata.name
        self.uid, self.generation = parsed.metadata.uid, parsed.metadata.generation
        self.prefill = spec.llm.prefill if spec.llm else None
        self.openai = spec.protocol == "openai"
        # For each set of a route group's members that it leads, their claims on the next request, by uid.
        self.credits: dict[tuple[str, ...], dict[str, int]] = {}
        self.seniority = (spec.since, self.namespace, self.name)
        # Kept where it can be, and with it the open connections.
        self.tls: Tls | None = (
            previous.tls if previous and previous.spec.trust == spec.trust else _tls(spec.trust)
        )
        before = previous.backends if previous else {}
        self.backends: dict[str, Backend] = {
            each.name: self._backend(each, before.get(each.name), activity) for each in spec.components
        }
        for name in (spec.entry, spec.explainer, self.prefill):
            if name is not None and name not in self.backends:
                raise MalformedRouteError(f"it has no component named {name!r}")

    @property
    def groups(self) -> list[Group]:
        return [group for backend in self.backends.values() for group in backend.groups]

    def divide_limits(self, seat: Seat) -> None:
        for component in self.spec.components:
            for group in self.backends[component.name].groups:
                group.concurrency = component.concurrency and seat.part_of(component.concurrency)

    def _backend(self, component: Component, previous: Backend | None, activity: Activity) -> Backend:
        service = f"{self.namespace}/{self.name}"
        lobby = previous.lobby if previous else Lobby(_title(service, component.name), self.uid, activity)
        known = previous.revisions if previous else {}
        revisions = {t.revision: known.get(t.revision) or RevisionCounters() for t in component.targets}
        groups = [
            Group(
                labels_in(self.namespace, target.selector),
                target.weight,
                self.tls,
                lobby.counters,
                revisions[target.revision],
            )
            for target in component.targets
            if target.weight > 0
        ]
        if len(groups) > 1:
            report = partial(activity.report, self.uid, FAILURE_DELAY_SECONDS)
            stalls = Stalls([group.revision for group in groups], report)
            for group in groups:
                group.on_failure, group.stalls = report, stalls
        models = () if self.openai else self.spec.models or [self.name]
        return Backend(
            service,
            component.name,
            groups,
            component.timeout_seconds,
            lobby.counters,
            lobby,
            previous.retries if previous else RetryBudget(lobby.counters),
            revisions,
            answers_while_asleep(models) if component.sleeps else {},
            batcher=Batcher(component.batcher) if component.batcher else None,
        )


def _tls(trust: Trust | None) -> Tls | None:
    if trust is None:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(cadata=trust.authorities)
    except (ssl.SSLError, ValueError, TypeError) as error:
        raise MalformedRouteError(f"its authorities are not certificates: {error}") from error
    return Tls(context, trust.server_name)
