"""Asking OpenShift for the certificates of closed services' names, and collecting them for the gateways."""

from collections.abc import Callable

from modelyard.cluster.integrations import service_ca
from modelyard.cluster.kinds import SERVICE
from modelyard.control.children import OURS
from modelyard.control.dependencies import Key
from modelyard.kube.client import Client
from modelyard.kube.informer import Informer, key_of
from modelyard.kube.queue import WorkQueue
from modelyard.resources.kinds import SECRET, Json
from modelyard.tasks import race


class ServiceCertificates:
    def __init__(self, client: Client, on_change: Callable[[], object]) -> None:
        self._client = client
        self._on_change = on_change
        self._services = Informer(client, SERVICE, labels=OURS)
        self._secrets = Informer(client, SECRET, fields="type=kubernetes.io/tls", trim=_only_if_issued)
        self._to_ask: WorkQueue[Key] = WorkQueue()
        self._services.listeners.append(self._on_service)
        self._secrets.listeners.append(self._on_secret)

    async def run(self) -> None:
        await race(self._services.run(), self._secrets.run(), self._to_ask.run(self._ask, workers=1))

    async def entries(self) -> Json:
        await self._services.synced.wait()
        await self._secrets.synced.wait()
        return service_ca.copies(
            (service, secret)
            for service in self._services
            if (secret := self._secrets.get(key_of(service)[0], service_ca.secret_name(service)))
        )

    async def _ask(self, key: Key) -> None:
        if (service := self._services.get(*key)) and (patch := service_ca.request(service)):
            self._services.note_write(await self._client.merge(SERVICE, *key, patch))

    def _on_service(self, old: Json | None, new: Json | None) -> None:
        if any(each and service_ca.serves_https(each) for each in (old, new)):
            self._to_ask.add(key_of(new or old or {}))
            self._on_change()

    def _on_secret(self, old: Json | None, new: Json | None) -> None:
        if any(each and "data" in each for each in (old, new)):
            self._on_change()


def _only_if_issued(secret: Json) -> Json:
    """The keys of a cluster's other servers have no place in our memory."""
    metadata = secret["metadata"]
    if metadata["name"].endswith(service_ca.SUFFIX) and service_ca.ISSUED_FOR in metadata.get(
        "annotations", ()
    ):
        return secret
    return {"metadata": {field: metadata[field] for field in ("namespace", "name", "uid", "resourceVersion")}}
