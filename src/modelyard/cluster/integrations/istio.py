"""DestinationRules, without which Istio's Gateways would speak plain text to pods that serve TLS."""

from collections.abc import Iterator

from modelyard.cluster.integrations.contracts import Integration, Scene, Watch
from modelyard.cluster.kinds import DESTINATION_RULE, SERVICE
from modelyard.control.backend import Child
from modelyard.resources.names import child_name, llm_service_name

# On the Service that Istio makes for each InferencePool.
POOL_LABEL = "istio.io/inferencepool-name"


def _owned(scene: Scene) -> Iterator[Child]:
    if not (external := scene.plan.external):
        return
    if (picker := external.picker_service) and picker.secure:
        yield _rule(scene, "-kserve-scheduler", picker.name, picker.name)
    if not external.secure:
        return
    workload = llm_service_name(scene.name)
    yield _rule(scene, "-kserve-workload-svc", workload, workload)
    services = (each["metadata"] for each in scene.objects.list(SERVICE, scene.namespace))
    shadows = [
        each["name"] for each in services if (each.get("labels") or {}).get(POOL_LABEL) == external.pool
    ]
    if shadows:
        yield _rule(scene, "-kserve-shadow-svc", min(shadows), workload)


def _rule(scene: Scene, suffix: str, service: str, certified: str) -> Child:
    """Each service has an authority of its own, and a Gateway's pod holds none of them."""
    domain = f"{scene.namespace}.svc.{scene.environment.cluster_domain}"
    tls = {"mode": "SIMPLE", "insecureSkipVerify": True, "sni": f"{certified}.{domain}"}
    spec = {"host": f"{service}.{domain}", "exportTo": ["*"], "trafficPolicy": {"tls": tls}}
    return DESTINATION_RULE, {"metadata": {"name": child_name(scene.name, suffix)}, "spec": spec}


INTEGRATION = Integration(
    is_on=lambda settings: settings.integrations.external_routing and settings.integrations.istio,
    needs=[DESTINATION_RULE],
    watches=[Watch(SERVICE, labels=POOL_LABEL)],
    owned=_owned,
    owned_kinds=[DESTINATION_RULE],
)
