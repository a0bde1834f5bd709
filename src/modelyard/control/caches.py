"""The controller's view of the API, and which service each change wakes."""

from collections.abc import Callable, Collection, Iterable

from modelyard.control.backend import Backend
from modelyard.control.children import OURS, Children, owner_of
from modelyard.control.dependencies import Dependencies, Key, RecordingLookup
from modelyard.control.index import Index
from modelyard.control.pod_warnings import PodWarnings
from modelyard.control.reports import Gateways, token_informer
from modelyard.control.rollouts.records import Records
from modelyard.control.trained_models import TrainedModels
from modelyard.kube.client import Client
from modelyard.kube.events import Recorder
from modelyard.kube.informer import Informer, key_of
from modelyard.resources import keys
from modelyard.resources.kinds import (
    CONFIG_MAP,
    KSERVE_KINDS,
    MAAS_KINDS,
    POD,
    SECRET,
    SERVED_KINDS,
    SERVING_ROUTE,
    TRAINED_MODEL,
    Json,
)
from modelyard.storage.credentials import FOR_STORAGE, public_part


class Caches:
    def __init__(
        self,
        client: Client,
        backend: Backend,
        events: Recorder,
        wake: Callable[[Key], object],
        namespace: str,
    ) -> None:
        self._wake = wake
        self.dependencies = Dependencies(wake)
        self.resources = {kind: Informer(client, kind) for kind in KSERVE_KINDS}
        optional = (*MAAS_KINDS, *backend.objective_kinds)
        self.resources |= {kind: Informer(client, kind, optional=True) for kind in optional}
        self.resources[CONFIG_MAP] = Informer(client, CONFIG_MAP, trim=_scheduler_configs)
        # A storage Secret says where its server is.
        self.resources[SECRET] = Informer(client, SECRET, fields=FOR_STORAGE, trim=public_part)
        self.children = Children(client, (SERVING_ROUTE, *backend.child_kinds), events, backend.adopter)
        attached = backend.attach(self.children, self.dependencies, wake)
        self.resources |= {informer.kind: informer for informer in attached}
        self._backends = backend.own_informers
        self.trained_models = TrainedModels(client, self.resources[TRAINED_MODEL], wake)
        self.rollouts = Records(client)
        self.dependencies.follow(self.rollouts.informer)
        self.token = token_informer(client, namespace)
        self._pods = Informer(client, POD, labels=OURS, trim=_without_spec)
        self._pods_by_workload = Index(self._pods, _workload_of)
        self.gateways = Gateways(self._pods, self.token, namespace)
        self.warnings = PodWarnings(client, self.dependencies.changed)

        for informer in (*self.resources.values(), *self.children.informers.values()):
            self.dependencies.follow(informer)
        for kind in SERVED_KINDS:
            self.resources[kind].listeners.append(lambda old, new: wake(key_of(new or old or {})))
        for informer in self.children.informers.values():
            informer.listeners.append(self._on_child)
        self._pods.listeners.append(self._on_pod)
        self.gateways.listeners.append(self._on_report)
        for informer in self.informers:
            informer.absence_listeners.append(self._wake_all)

    @property
    def informers(self) -> list[Informer]:
        own = (self._pods, self.token, self.rollouts.informer, *self._backends)
        return [*self.resources.values(), *self.children.informers.values(), *own]

    def services(self, key: Key) -> list[Json]:
        """The services and graphs of that name, but for those on their way out."""
        found = (self.resources[kind].get(*key) for kind in SERVED_KINDS)
        return [each for each in found if each and not each["metadata"].get("deletionTimestamp")]

    def route(self, key: Key) -> Json | None:
        route = self.children.informers[SERVING_ROUTE].get(*key)
        if route:
            self.dependencies.add(key, route["metadata"]["uid"])
        return route

    def lookup(self, reader: Key) -> RecordingLookup:
        return RecordingLookup(self.resources, self.dependencies, reader)

    def pods(self, reader: Key, workload: str) -> Collection[Json]:
        self.dependencies.add(reader, (POD, reader[0], workload))
        pods = [self.warnings.attached(pod) for pod in self._pods_by_workload[reader[0], workload]]
        for pod in pods:
            self.dependencies.add(reader, pod["metadata"]["uid"])
        return pods

    @property
    def pod_informer(self) -> Informer:
        return self._pods

    def pods_of(self, namespace: str, workload: str) -> Collection[Json]:
        """For a reader that listens to `pod_informer` itself."""
        return self._pods_by_workload[namespace, workload]

    def _on_child(self, old: Json | None, new: Json | None) -> None:
        for child in filter(None, (old, new)):
            if owner := owner_of(child):
                self._wake((child["metadata"]["namespace"], owner["name"]))

    def _on_pod(self, old: Json | None, new: Json | None) -> None:
        for pod in filter(None, (old, new)):
            if workload := _workload_of(pod):
                self.dependencies.changed((POD, *workload))

    def _on_report(self, uids: Iterable[str] | None) -> None:
        if uids is not None:
            for uid in uids:
                self.dependencies.changed(uid)
            return
        self._wake_all()

    def _wake_all(self) -> None:
        for kind in SERVED_KINDS:
            for service in self.resources[kind]:
                self._wake(key_of(service))


def _scheduler_configs(config_map: Json) -> Json:
    """A cluster's ConfigMaps can be many and large, so text that is plainly for others is not kept."""
    metadata = {
        key: config_map["metadata"].get(key) for key in ("namespace", "name", "uid", "resourceVersion")
    }
    data = {
        key: text if "EndpointPickerConfig" in text or "plugins" in text else ""
        for key, text in (config_map.get("data") or {}).items()
    }
    return {"metadata": metadata, "data": data}


def _workload_of(pod: Json) -> tuple[str, str] | None:
    name = pod["metadata"]["labels"].get(keys.WORKLOAD)
    return (pod["metadata"]["namespace"], name) if name else None


def _without_spec(pod: Json) -> Json:
    return {key: value for key, value in pod.items() if key != "spec"}
