"""Which Services get a certificate from OpenShift's service CA, and which certificates the gateways get.

One Secret holds those of all namespaces, so no service's reconcile can plan it.
`cluster.service_certificates` runs these functions instead.
"""

import logging
from collections.abc import Iterable

from modelyard.cluster.integrations.contracts import Integration
from modelyard.resources import keys
from modelyard.resources.kinds import Json

log = logging.getLogger(__name__)

# On a Service, it asks for a certificate. OpenShift notes the Service's uid on the Secret that it makes.
SECRET_NAME = "service.beta.openshift.io/serving-cert-secret-name"
ISSUED_FOR = "service.beta.openshift.io/originating-service-uid"
SUFFIX = "-serving-cert"

# In base64. A Secret holds 1 MiB, and OpenShift's certificate and key take about 6,000 of these.
MOST_CHARACTERS, _MOST_FOR_ONE = 1_200_000, 24_000
_FILES = {"tls.crt": keys.SERVICE_CHAIN, "tls.key": keys.SERVICE_KEY}


def serves_https(service: Json) -> bool:
    """Whether one of our Services leads to the gateway's internal TLS listener."""
    spec = service["spec"]
    names = [port.get("name") for port in spec.get("ports") or ()]
    return spec.get("type") == "ExternalName" and "https" in names


def secret_name(service: Json) -> str:
    return f"{service['metadata']['name']}{SUFFIX}"


def request(service: Json) -> Json | None:
    """The patch that asks for a certificate, if one is due."""
    annotations = service["metadata"].get("annotations") or {}
    if not serves_https(service) or annotations.get(SECRET_NAME) == secret_name(service):
        return None
    return {"metadata": {"annotations": {SECRET_NAME: secret_name(service)}}}


def copies(pairs: Iterable[tuple[Json, Json]]) -> Json:
    """Entries for the gateways' Secret, from Services and the Secrets that they name, oldest first."""
    entries: Json = {}
    room = MOST_CHARACTERS
    for service, secret in sorted(pairs, key=lambda pair: pair[0]["metadata"]["creationTimestamp"]):
        own, data = service["metadata"], secret.get("data") or {}
        issued_for = (secret["metadata"].get("annotations") or {}).get(ISSUED_FOR)
        if not (serves_https(service) and issued_for == own["uid"] and all(map(data.get, _FILES))):
            continue
        host, size = f"{own['name']}.{own['namespace']}", sum(len(data[file]) for file in _FILES)
        if size > min(room, _MOST_FOR_ONE):
            log.warning("no room for the service CA's certificate of %s; ours is served there", host)
            continue
        room -= size
        entries |= {host + ending: data[file] for file, ending in _FILES.items()}
    return entries


INTEGRATION = Integration(is_on=lambda settings: settings.integrations.service_ca)
