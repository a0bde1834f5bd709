"""The kinds that modelyard reads or writes, and where the Kubernetes API keeps them."""

from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

SERVER_SET_METADATA = (
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
)


@dataclass(frozen=True)
class Kind:
    name: str
    group: str
    version: str
    plural: str
    namespaced: bool = True
    short_names: tuple[str, ...] = ()
    other_versions: tuple[str, ...] = ()

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def qualified_plural(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def path(self, namespace: str | None = None) -> str:
        """The collection's path; without a namespace, that of every namespace."""
        root = f"/apis/{self.api_version}" if self.group else "/api/v1"
        scope = f"/namespaces/{namespace}" if namespace and self.namespaced else ""
        return f"{root}{scope}/{self.plural}"


KSERVE_GROUP = "serving.kserve.io"
MAAS_GROUP = "maas.opendatahub.io"
OUR_GROUP = "modelyard.dev"

INFERENCE_SERVICE = Kind("InferenceService", KSERVE_GROUP, "v1beta1", "inferenceservices", True, ("isvc",))
SERVING_RUNTIME = Kind("ServingRuntime", KSERVE_GROUP, "v1alpha1", "servingruntimes")
CLUSTER_SERVING_RUNTIME = Kind(
    "ClusterServingRuntime", KSERVE_GROUP, "v1alpha1", "clusterservingruntimes", False
)
INFERENCE_GRAPH = Kind("InferenceGraph", KSERVE_GROUP, "v1alpha1", "inferencegraphs", True, ("ig",))
TRAINED_MODEL = Kind("TrainedModel", KSERVE_GROUP, "v1alpha1", "trainedmodels", True, ("tm",))
LLM_SERVICE = Kind(
    "LLMInferenceService", KSERVE_GROUP, "v1alpha2", "llminferenceservices", True, ("llmisvc",), ("v1alpha1",)
)
LLM_CONFIG = Kind(
    "LLMInferenceServiceConfig",
    KSERVE_GROUP,
    "v1alpha2",
    "llminferenceserviceconfigs",
    other_versions=("v1alpha1",),
)
INFERENCE_OBJECTIVE = Kind("InferenceObjective", "llm-d.ai", "v1alpha2", "inferenceobjectives")
INFERENCE_MODEL_REWRITE = Kind("InferenceModelRewrite", "llm-d.ai", "v1alpha2", "inferencemodelrewrites")
INFERENCE_POOL = Kind("InferencePool", "inference.networking.k8s.io", "v1", "inferencepools")

MAAS_MODEL_REF = Kind("MaaSModelRef", MAAS_GROUP, "v1alpha1", "maasmodelrefs")
MAAS_AUTH_POLICY = Kind("MaaSAuthPolicy", MAAS_GROUP, "v1alpha1", "maasauthpolicies")
MAAS_SUBSCRIPTION = Kind("MaaSSubscription", MAAS_GROUP, "v1alpha1", "maassubscriptions")
EXTERNAL_MODEL = Kind("ExternalModel", MAAS_GROUP, "v1alpha1", "externalmodels")
AI_TENANT = Kind("AITenant", MAAS_GROUP, "v1alpha1", "aitenants", True, ("ait",))
MAAS_TENANT_CONFIG = Kind("MaasTenantConfig", MAAS_GROUP, "v1alpha1", "maastenantconfigs")

SERVING_TENANT = Kind("ServingTenant", OUR_GROUP, "v1alpha1", "servingtenants")
SERVING_ROUTE = Kind("ServingRoute", OUR_GROUP, "v1alpha1", "servingroutes")
API_KEY = Kind("ApiKey", OUR_GROUP, "v1alpha1", "apikeys")
SERVING_ROLLOUT = Kind("ServingRollout", OUR_GROUP, "v1alpha1", "servingrollouts")
WORKLOAD = Kind("Workload", OUR_GROUP, "v1alpha1", "workloads")

NAMESPACE = Kind("Namespace", "", "v1", "namespaces", False, ("ns",))
SECRET = Kind("Secret", "", "v1", "secrets")
CONFIG_MAP = Kind("ConfigMap", "", "v1", "configmaps", True, ("cm",))
SERVICE_ACCOUNT = Kind("ServiceAccount", "", "v1", "serviceaccounts", True, ("sa",))
EVENT = Kind("Event", "", "v1", "events", True, ("ev",))
POD = Kind("Pod", "", "v1", "pods", True, ("po",))

RBAC_GROUP = "rbac.authorization.k8s.io"
ROLE = Kind("Role", RBAC_GROUP, "v1", "roles")
ROLE_BINDING = Kind("RoleBinding", RBAC_GROUP, "v1", "rolebindings")
CLUSTER_ROLE = Kind("ClusterRole", RBAC_GROUP, "v1", "clusterroles", False)
CLUSTER_ROLE_BINDING = Kind("ClusterRoleBinding", RBAC_GROUP, "v1", "clusterrolebindings", False)

# Questions to the API, which stores none of them.
TOKEN_REQUEST = Kind("TokenRequest", "authentication.k8s.io", "v1", "tokenrequests")
TOKEN_REVIEW = Kind("TokenReview", "authentication.k8s.io", "v1", "tokenreviews", False)
ACCESS_REVIEW = Kind("SubjectAccessReview", "authorization.k8s.io", "v1", "subjectaccessreviews", False)

# Plans for a cluster read these. One machine has none.
CLAIM = Kind("PersistentVolumeClaim", "", "v1", "persistentvolumeclaims")
HTTP_ROUTE = Kind("HTTPRoute", "gateway.networking.k8s.io", "v1", "httproutes")
GATEWAY = Kind("Gateway", "gateway.networking.k8s.io", "v1", "gateways")

SERVED_KINDS = (INFERENCE_SERVICE, LLM_SERVICE, INFERENCE_GRAPH)
KSERVE_KINDS = (*SERVED_KINDS, SERVING_RUNTIME, CLUSTER_SERVING_RUNTIME, LLM_CONFIG, TRAINED_MODEL)
MAAS_KINDS = (
    MAAS_MODEL_REF,
    MAAS_AUTH_POLICY,
    MAAS_SUBSCRIPTION,
    EXTERNAL_MODEL,
    AI_TENANT,
    MAAS_TENANT_CONFIG,
)
# These say enough by their name alone.
KINDS_WITH_OPTIONAL_SPEC = (AI_TENANT, MAAS_TENANT_CONFIG)
PRIVATE_KINDS = (SERVING_ROUTE, SERVING_ROLLOUT, SERVING_TENANT, API_KEY, WORKLOAD)
CORE_KINDS = (NAMESPACE, SECRET, CONFIG_MAP, SERVICE_ACCOUNT, EVENT, POD)
RBAC_KINDS = (ROLE, ROLE_BINDING, CLUSTER_ROLE, CLUSTER_ROLE_BINDING)
BUILT_IN_KINDS = (*CORE_KINDS, *RBAC_KINDS)
STORED_KINDS = (*KSERVE_KINDS, *MAAS_KINDS, INFERENCE_OBJECTIVE, *PRIVATE_KINDS, *BUILT_IN_KINDS)


def kind_of(obj: Json) -> Kind | None:
    """The stored kind that an object names, whatever its version."""
    group = str(obj.get("apiVersion", "")).rpartition("/")[0]
    return next((kind for kind in STORED_KINDS if (kind.group, kind.name) == (group, obj.get("kind"))), None)
