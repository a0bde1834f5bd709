"""Running the integrations that are switched on: their caches, and their shared objects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from modelyard.cluster.integrations import catalog
from modelyard.cluster.integrations.contracts import Integration, Watch
from modelyard.cluster.integrations.sharing import Sharing
from modelyard.control.children import OURS, Children
from modelyard.control.dependencies import Dependencies, Key
from modelyard.control.ownership import marked
from modelyard.kube.client import Client
from modelyard.kube.informer import Informer, key_of
from modelyard.plan.types import Lookup
from modelyard.resources.kinds import Json, Kind
from modelyard.resources.settings import Settings


class Frame:
    def __init__(
        self,
        client: Client,
        settings: Settings,
        children: Children,
        dependencies: Dependencies,
        wake: Callable[[Key], object],
    ) -> None:
        on = catalog.switched_on(settings)
        self._dependencies = dependencies
        self._watched: dict[Watch, Informer] = {
            watch: Informer(
                client, watch.kind, labels=watch.labels, fields=watch.fields, trim=watch.trim, optional=True
            )
            for each in on
            for watch in each.watches
        }
        shared_kinds = {kind for each in on for kind in each.shared_kinds}
        more = {
            kind: Informer(client, kind, labels=OURS, trim=marked, optional=True)
            for kind in shared_kinds - children.informers.keys()
        }
        self._ours = children.informers | more
        self.sharing = Sharing(client, {kind: self._ours[kind] for kind in shared_kinds}, wake)
        self.informers = [*self._watched.values(), *more.values()]
        for informer in self.informers:
            dependencies.follow(informer)
        # No service has an empty name, so that key stands for the namespace itself.
        standing = [self._watched[watch] for each in on if each.has_standing for watch in each.watches]
        for informer in standing:
            informer.listeners.append(lambda old, new: wake((key_of(new or old or {})[0], "")))

        def wake_namespaces() -> None:
            for namespace in {key_of(obj)[0] for informer in standing for obj in informer}:
                wake((namespace, ""))

        for informer in (*self._watched.values(), *self._ours.values()):
            informer.absence_listeners.append(wake_namespaces)

    def views(self, reader: Key, objects: Lookup) -> catalog.Views:
        return partial(self._view, reader, objects)

    def _view(self, reader: Key, objects: Lookup, integration: Integration) -> Lookup:
        watched = [self._watched[watch] for watch in integration.watches]
        return _View([*watched, *self._ours.values()], objects, partial(self._dependencies.add, reader))


@dataclass(frozen=True)
class _View:
    informers: Sequence[Informer]
    others: Lookup
    record: Callable[[object], object]

    def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
        self.record((kind, namespace, name))
        held = (each.get(namespace, name) for each in self.informers if each.kind == kind)
        return _newest(*held) or self.others.get(kind, namespace, name)

    def list(self, kind: Kind, namespace: str) -> Sequence[Json]:
        self.record((kind, namespace))
        found = {key_of(obj): obj for obj in self.others.list(kind, namespace)}
        held: dict[Key, Json] = {}
        for obj in (o for each in self.informers if each.kind == kind for o in each.in_namespace(namespace)):
            held[key_of(obj)] = _newest(held.get(key_of(obj)), obj) or obj
        return tuple((found | held).values())


def _newest(*copies: Json | None) -> Json | None:
    """The cache of our own objects hears of our writes before any watch does."""
    return max(filter(None, copies), key=lambda obj: int(obj["metadata"]["resourceVersion"]), default=None)
