"""Who the picker and the prefill sidecar are to the API, and what each may read.

Kubernetes lets the controller grant only what it may do itself, so the chart's rules repeat these.
"""

from collections.abc import Iterator

from modelyard.cluster.kinds import OLDER_OBJECTIVE
from modelyard.control.backend import Child
from modelyard.kube.election import LEASE
from modelyard.plan.llm.external.pods import elects
from modelyard.resources.kinds import (
    INFERENCE_MODEL_REWRITE,
    INFERENCE_OBJECTIVE,
    INFERENCE_POOL,
    POD,
    ROLE,
    ROLE_BINDING,
    SECRET,
    SERVICE_ACCOUNT,
    Json,
)
from modelyard.resources.names import child_name, picker_account_name, pool_name, sidecar_account_name
from modelyard.resources.workload import WorkloadSpec

_READ = ["get", "list", "watch"]
_MEMBERS = [{"apiGroups": [k.group], "resources": [k.plural], "verbs": _READ} for k in (POD, INFERENCE_POOL)]
_POLICIES = {
    "apiGroups": [INFERENCE_OBJECTIVE.group, OLDER_OBJECTIVE.group],
    "resources": [INFERENCE_OBJECTIVE.plural, INFERENCE_MODEL_REWRITE.plural],
    "verbs": _READ,
}


def picker_account(namespace: str, service: str, picker: WorkloadSpec) -> Iterator[Child]:
    """An account that the scheduler's template names is the user's to make."""
    account = picker.template["spec"]["serviceAccountName"]
    if account == picker_account_name(service):
        yield SERVICE_ACCOUNT, {"metadata": {"name": account}}
    rules = [*_MEMBERS, _POLICIES]
    if elects(picker):
        leases = {"apiGroups": [LEASE.group], "resources": [LEASE.plural]}
        own = [f"epp-{namespace}-{pool_name(service)}.llm-d.ai"]
        rules += [leases | {"verbs": ["create"]}, leases | {"resourceNames": own, "verbs": ["get", "update"]}]
    yield from _granted(
        namespace, account, child_name(service, "-epp-role"), child_name(service, "-epp-rb"), rules
    )


def sidecar_account(namespace: str, service: str) -> Iterator[Child]:
    """A pod has one account, and a projected token is always that one's. So this token is a Secret."""
    account = sidecar_account_name(service)
    yield SERVICE_ACCOUNT, {"metadata": {"name": account}}
    role, binding = child_name(service, "-kserve-role"), child_name(service, "-kserve-rb")
    yield from _granted(namespace, account, role, binding, _MEMBERS)
    metadata = {"name": account, "annotations": {"kubernetes.io/service-account.name": account}}
    yield SECRET, {"metadata": metadata, "type": "kubernetes.io/service-account-token"}


def _granted(namespace: str, account: str, role: str, binding: str, rules: list[Json]) -> Iterator[Child]:
    yield ROLE, {"metadata": {"name": role}, "rules": rules}
    reference = {"apiGroup": ROLE.group, "kind": ROLE.name, "name": role}
    subject = {"kind": SERVICE_ACCOUNT.name, "name": account, "namespace": namespace}
    yield ROLE_BINDING, {"metadata": {"name": binding}, "roleRef": reference, "subjects": [subject]}
