"""What an integration is: pure planners of objects, and the kinds that they write and read.

To add one, write its module, list it in `catalog`, and give it a setting and the chart's rules for it.
An object whose kind the API does not serve is dropped in silence, and planned again once it does.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from modelyard.control.backend import Child
from modelyard.plan.types import Environment, Lookup, Plan
from modelyard.resources.kinds import Json, Kind
from modelyard.resources.settings import Settings


@dataclass(frozen=True)
class Watch:
    """Others' objects that a planner reads. `render` applies no selector, so the planner checks too."""

    kind: Kind
    labels: str = ""
    fields: str = ""
    # It cuts an object down to what is worth keeping in memory.
    trim: Callable[[Json], Json] = lambda obj: obj


@dataclass(frozen=True)
class Place:
    namespace: str
    environment: Environment
    # The integration's watches, then what modelyard wrote, then what every planner sees.
    objects: Lookup


@dataclass(frozen=True)
class Scene(Place):
    """A service that runs. A stopped one has no objects, and one that cannot be planned keeps its own."""

    service: Json
    plan: Plan

    @property
    def name(self) -> str:
        return str(self.service["metadata"]["name"])


def _nothing(place: Place) -> Iterable[Child]:
    return ()


@dataclass(frozen=True)
class Integration:
    is_on: Callable[[Settings], bool]
    # Unless the API serves all of these, it plans nothing.
    needs: Sequence[Kind] = ()
    watches: Sequence[Watch] = ()

    # The service's children, written after its workloads. A name that is taken is a NameConflict.
    owned: Callable[[Scene], Iterable[Child]] = _nothing
    owned_kinds: Sequence[Kind] = ()

    # Written before the workloads, and deleted with their last user. Each may name a namespace of its own.
    # All users must plan the same content. Where the name is taken, the other object is left to do the job.
    shared: Callable[[Scene], Iterable[Child]] = _nothing
    # Shared objects that need no service. It is asked about each namespace that has a watched object.
    standing: Callable[[Place], Iterable[Child]] = _nothing
    shared_kinds: Sequence[Kind] = ()

    # Why the service does not get what it asked for.
    warnings: Callable[[Scene], Iterable[str]] = lambda scene: ()

    @property
    def has_standing(self) -> bool:
        return self.standing is not _nothing
