"""The labels, annotations and fixed names that the parts agree on."""

CONTROLLER_LEASE = "modelyard-controller"
SYSTEM_NAMESPACE = "modelyard-system"
# The namespace whose LLMInferenceServiceConfigs any service may build on.
SHARED_CONFIGS = "kserve"
MODEL_MOUNT = "/mnt/models"
STORAGE_INITIALIZER = "storage-initializer"
# The Service of the gateway's public listener, in the system namespace.
PUBLIC_SERVICE = "modelyard"
# The Secrets there with the self-issued certificates of the gateway's listeners.
PUBLIC_CERTIFICATE = "modelyard-tls"
INTERNAL_CERTIFICATE = "modelyard-internal-tls"
# The Secret, there too, that holds the keys of ExternalModels' providers.
PROVIDER_KEYS = "modelyard-providers"

# In the internal certificate's Secret, NAME.NAMESPACE and these name a Service's own certificate and key.
SERVICE_CHAIN, SERVICE_KEY = ".svc.crt", ".svc.key"
# The ConfigMap, in a service's namespace, with all the authorities that Open Data Hub trusts.
MERGED_BUNDLE = "odh-kserve-custom-ca-bundle"

# Labels. Every object that the controller writes, and every replica, carries MANAGED_BY=MANAGER.
MANAGED_BY = "app.kubernetes.io/managed-by"
MANAGER = "modelyard"
WORKLOAD = "modelyard.dev/workload"
REVISION = "modelyard.dev/revision"
# On prefill and decode replicas: a hash of the model's sources. A KV cache passes only between equals.
WEIGHTS = "modelyard.dev/weights"
# On the pods of a group that follow its leader, and take no requests.
WORKER = "modelyard.dev/worker"
# On the pods of the system namespace: "gateway", "controller" or "store".
PART = "modelyard.dev/part"

# Annotations on a replica's Pod.
PORT = "modelyard.dev/port"
# Where the replica serves gRPC, if that is not at PORT.
GRPC_PORT = "modelyard.dev/grpc-port"
# "https" where the replica serves TLS.
SCHEME = "modelyard.dev/scheme"
PROGRESS = "modelyard.dev/progress"
# Why one machine asks an idle workload to sleep early: another needs its memory or GPU.
GIVE_WAY = "modelyard.dev/give-way"
# The port at which the replica's engine waits for subscribers to its KV events, if it does.
# On a gateway's Pod: the port of `--kv-events-listen`, at which other gateways pass events on to it.
KV_EVENTS_PORT = "modelyard.dev/kv-events-port"

# Annotation on a workload whose count varies: who sets it, and by what rule.
SCALING = "modelyard.dev/scaling"

# Annotation on a gateway's Pod: the port of its health checks, metrics and reports.
ADMIN_PORT = "modelyard.dev/admin-port"

# Annotation on a namespace that was made for a tenant.
TENANT_IDENTITY = "modelyard.dev/tenant-identity"

# Annotations and labels that users write.
# On an AITenant.
TENANT_HOSTS = "modelyard.dev/hosts"
ADOPT_NAMESPACE = "modelyard.dev/adopt-namespace"
# On an ExternalModel: what stands for /v1 at its provider.
BASE_PATH = "modelyard.dev/base-path"
# With this label, a Secret's owner agrees that ExternalModels send it to any host that they name.
SHARED_SECRET = "inference.llm-d.ai/ipp-managed=true"
# On a service.
STOP = "serving.kserve.io/stop"
STORAGE_SECRET = "serving.kserve.io/storageSecretName"
READ_ONLY = "storage.kserve.io/readonly"
ENABLE_AUTH = "security.opendatahub.io/enable-auth"
# Paths that a closed service serves besides those of the inference protocols, with commas between them.
ALLOW_PATHS = "modelyard.dev/allow-paths"
# A Secret that says where the model is, and for S3, its folder in the bucket.
CONNECTIONS = "opendatahub.io/connections"
CONNECTION_PATH = "opendatahub.io/connection-path"
ENGINE = "modelyard.dev/engine"
# "external" or "modelyard". Also a label, on the pods that an InferencePool selects.
ROUTING = "modelyard.dev/routing"
IDLE_TIMEOUT = "modelyard.dev/idle-timeout"
# Also a property in a model's metadata: "onnx", or why the original model is served.
ACCELERATE = "modelyard.dev/accelerate"
# "public" lets callers of the public listener load and unload a service's models.
MODEL_REPOSITORY = "modelyard.dev/model-repository"
# On a pod template, for one machine: the share of one GPU that a replica takes, above 0 and up to 1.
GPU_FRACTION = "modelyard.dev/gpu-fraction"
CANARY_STEPS = "modelyard.dev/canary-steps"
CANARY_INTERVAL = "modelyard.dev/canary-interval"
# `modelyard rollout` writes these two: revisions that need no canary, and the time of the last restart.
PROMOTED = "modelyard.dev/promoted"
RESTARTED_AT = "modelyard.dev/restarted-at"
VISIBILITY = ("networking.kserve.io/visibility", "networking.knative.dev/visibility")
