"""The gateways' self-issued certificates, which the leading controller keeps in Secrets.

The authority's key is in a Secret of its own, which no gateway may read. It outlives many certificates, so a
renewal changes nothing for callers. The internal listener's Secret also carries the certificates that
OpenShift issued for services' own names, so a gateway needs no right to any other namespace's Secrets.
"""

from collections.abc import Sequence

from modelyard.cluster.certificates import current_certificates
from modelyard.cluster.integrations import service_ca
from modelyard.cluster.objects import HTTPS_PORTS
from modelyard.cluster.service_certificates import ServiceCertificates
from modelyard.kube.client import Client
from modelyard.kube.informer import Informer
from modelyard.kube.queue import WorkQueue
from modelyard.plan.types import Environment
from modelyard.resources import keys
from modelyard.resources.kinds import SECRET, SERVING_ROUTE, Json
from modelyard.tasks import race

AUTHORITY = "modelyard-authority"

# Timers stand still while a machine is suspended, and certificates don't.
_LONGEST_SLEEP_SECONDS = 3600


class GatewayCertificates:
    def __init__(self, client: Client, environment: Environment, public_hosts: Sequence[str] = ()) -> None:
        """With no `public_hosts`, only the internal listener gets a certificate."""
        self._client = client
        self._environment = environment
        self._public_hosts = list(public_hosts)

    async def maintain(self) -> None:
        """Issue and renew, until cancelled."""
        secrets = Informer(self._client, SECRET, namespace=self._environment.namespace)
        routes = Informer(self._client, SERVING_ROUTE, trim=_only_access)
        repairs: WorkQueue[str] = WorkQueue()
        issued = None
        if service_ca.INTEGRATION.is_on(self._environment.settings):
            issued = ServiceCertificates(self._client, lambda: repairs.add(AUTHORITY))

        def on_route(old: Json | None, new: Json | None) -> None:
            if new and new["https"] and not (old and old["https"]):
                repairs.add(AUTHORITY)

        async def repair(_: str) -> float:
            await secrets.synced.wait()
            await routes.synced.wait()
            copies = await issued.entries() if issued else {}
            hosts = self._internal_hosts(routes)
            waits = [await self._ensure(secrets, keys.INTERNAL_CERTIFICATE, hosts, copies)]
            if self._public_hosts:
                waits.append(await self._ensure(secrets, keys.PUBLIC_CERTIFICATE, self._public_hosts, {}))
            return min(_LONGEST_SLEEP_SECONDS, *waits)

        secrets.listeners.append(lambda old, new: repairs.add(AUTHORITY))
        routes.listeners.append(on_route)
        repairs.add(AUTHORITY)
        loops = [secrets.run(), routes.run(), repairs.run(repair, workers=1)]
        await race(*loops, *([issued.run()] if issued else []))

    def _internal_hosts(self, routes: Informer) -> list[str]:
        """A wildcard for each namespace keeps the certificate small, and names no service."""
        namespaces = sorted({route["metadata"]["namespace"] for route in routes if route["https"]})
        own = self._environment.internal_gateway.rpartition(":")[0]
        suffixes = ("svc", f"svc.{self._environment.cluster_domain}")
        return [own, *(f"*.{namespace}.{suffix}" for namespace in namespaces for suffix in suffixes)]

    async def _ensure(self, secrets: Informer, name: str, hosts: list[str], copies: Json) -> float:
        def stored(name: str) -> Json:
            return (secrets.get(self._environment.namespace, name) or {}).get("data") or {}

        held = current_certificates({"data": stored(name) | stored(AUTHORITY)}, "modelyard gateway", hosts)
        files = held.secret_content()["data"]
        authority = {file: files[file] for file in ("ca.crt", "ca.key")}
        served = {file: files[file] for file in ("ca.crt", "tls.crt", "tls.key")} | copies
        for secret, data in ((AUTHORITY, authority), (name, served)):
            surplus = any(file.endswith(keys.SERVICE_CHAIN) for file in stored(secret).keys() - data.keys())
            if surplus or data.items() - stored(secret).items():
                secrets.note_write(await self._write(secret, data))
        return held.seconds_to_renewal()

    async def _write(self, name: str, data: Json) -> Json:
        metadata = {"name": name, "namespace": self._environment.namespace}
        secret = {"apiVersion": "v1", "kind": SECRET.name, "metadata": metadata, "data": data}
        typed = {"type": "kubernetes.io/tls"} if "tls.key" in data else {}
        return await self._client.apply(SECRET, secret | typed, keys.MANAGER)


def _only_access(route: Json) -> Json:
    metadata = {field: route["metadata"][field] for field in ("namespace", "name", "uid", "resourceVersion")}
    return {"metadata": metadata, "https": route["spec"].get("access", {}).get("resource") in HTTPS_PORTS}
