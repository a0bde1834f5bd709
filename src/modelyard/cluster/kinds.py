"""The kinds that only a cluster has."""

from modelyard.resources.kinds import Kind

GATEWAY_GROUP = "gateway.networking.k8s.io"

DEPLOYMENT = Kind("Deployment", "apps", "v1", "deployments")
LEADER_WORKER_SET = Kind("LeaderWorkerSet", "leaderworkerset.x-k8s.io", "v1", "leaderworkersets")
NETWORK_POLICY = Kind("NetworkPolicy", "networking.k8s.io", "v1", "networkpolicies")
SERVICE = Kind("Service", "", "v1", "services")
REFERENCE_GRANT = Kind("ReferenceGrant", GATEWAY_GROUP, "v1beta1", "referencegrants")
# llm-d's kind, in the group that it had at first.
OLDER_OBJECTIVE = Kind(
    "InferenceObjective", "inference.networking.x-k8s.io", "v1alpha2", "inferenceobjectives"
)

AUTOSCALER = Kind("HorizontalPodAutoscaler", "autoscaling", "v2", "horizontalpodautoscalers")
SCALED_OBJECT = Kind("ScaledObject", "keda.sh", "v1alpha1", "scaledobjects")
AUTH_POLICY = Kind("AuthPolicy", "kuadrant.io", "v1", "authpolicies")
DESTINATION_RULE = Kind("DestinationRule", "networking.istio.io", "v1", "destinationrules")
ENVOY_FILTER = Kind("EnvoyFilter", "networking.istio.io", "v1alpha3", "envoyfilters")
# Only read and deleted, and only under the setting adoptKserve.
INGRESS = Kind("Ingress", "networking.k8s.io", "v1", "ingresses")
