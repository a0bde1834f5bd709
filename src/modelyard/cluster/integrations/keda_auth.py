"""The TriggerAuthentication with which KEDA asks OpenShift's Prometheus about one namespace."""

from collections.abc import Iterator

from modelyard.cluster.integrations.contracts import Integration, Scene
from modelyard.cluster.integrations.sharing import USERS
from modelyard.cluster.kinds import SCALED_OBJECT
from modelyard.control.backend import Child
from modelyard.resources.kinds import RBAC_GROUP, ROLE, ROLE_BINDING, SECRET, SERVICE_ACCOUNT, Json, Kind

TRIGGER_AUTHENTICATION = Kind("TriggerAuthentication", "keda.sh", "v1alpha1", "triggerauthentications")
# Manifests that were written for Open Data Hub refer to it. The chart's rules allow no other name.
NAME = "inference-prometheus-auth"

# What the querier's port for tenants asks of a caller.
_RULES = [
    {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]},
    {"apiGroups": ["metrics.k8s.io"], "resources": ["pods", "nodes"], "verbs": ["get", "list", "watch"]},
]
# KEDA's parameter, to the key of a token's Secret.
_PARAMETERS = {"bearerToken": "token", "ca": "ca.crt"}


def _authentication(scene: Scene) -> Iterator[Child]:
    triggers = (
        trigger for each in scene.plan.scaling.values() for trigger in (each.spec or {}).get("triggers", ())
    )
    if all(trigger.get("type") != "prometheus" for trigger in triggers):
        return
    # A token for someone else's account would carry all its rights to whichever server a trigger names.
    account = scene.objects.get(SERVICE_ACCOUNT, scene.namespace, NAME)
    if account and USERS not in (account["metadata"].get("annotations") or ()):
        return
    named: Json = {"metadata": {"name": NAME}}
    # The order matters: Kubernetes deletes a token that has no account, and binds only a role that exists.
    yield SERVICE_ACCOUNT, named
    token = {"name": NAME, "annotations": {"kubernetes.io/service-account.name": NAME}}
    yield SECRET, {"metadata": token, "type": "kubernetes.io/service-account-token"}
    yield ROLE, named | {"rules": _RULES}
    binding = {
        "roleRef": {"apiGroup": RBAC_GROUP, "kind": ROLE.name, "name": NAME},
        "subjects": [{"kind": SERVICE_ACCOUNT.name, "name": NAME, "namespace": scene.namespace}],
    }
    yield ROLE_BINDING, named | binding
    references = [{"parameter": name, "name": NAME, "key": key} for name, key in _PARAMETERS.items()]
    yield TRIGGER_AUTHENTICATION, named | {"spec": {"secretTargetRef": references}}


INTEGRATION = Integration(
    is_on=lambda settings: settings.integrations.keda_auth,
    needs=(SCALED_OBJECT, TRIGGER_AUTHENTICATION),
    shared=_authentication,
    shared_kinds=(SERVICE_ACCOUNT, SECRET, ROLE, ROLE_BINDING, TRIGGER_AUTHENTICATION),
)
