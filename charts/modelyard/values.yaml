# The image that the Dockerfile builds. Built-in runtimes and the storage initializer run it too.
image:
  repository: modelyard
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets, for the controller and the gateway. Model pods use their ServiceAccount's.
  pullSecrets: []

# The controller's settings: docs/kubernetes.md lists them.
settings:
  # Gateways of the Gateway API that each service's HTTPRoute attaches to.
  parentGateways: []
  # Keep services off every outside address unless they ask for one.
  privateByDefault: false
  # Whether a service with no enable-auth annotation needs a token. Unset: LLMInferenceServices do.
  # closedByDefault: true
  # What callers' Kubernetes tokens must be meant for. With none, the API server.
  tokenAudiences: []
  # Regular expressions for the headers that a graph passes to its steps.
  propagateHeaders: []
  # An OTLP/HTTP collector for spans, and the share of new traces that is kept. With no endpoint, tracing is off.
  # tracing: {endpoint: "", sampleRatio: 1.0}
  # text or json.
  # logFormat: text
  # Log a line for each request.
  # accessLog: false
  # Each adds to what the controller may do: docs/integrations.md.
  integrations:
    # LLM services may be routed by the cluster's own Gateways, through an InferencePool.
    externalRouting: false
    # DestinationRules and AuthPolicies for such services.
    istio: false
    kuadrant: false
    # The host name of Authorino's Service, if it serves TLS.
    authorinoTlsHost: ""
    # PodMonitors, and the namespaces whose Prometheus may reach closed services' pods: docs/monitoring.md.
    monitoring: false
    prometheusNamespaces: []
    # The rest are in docs/openshift.md. A TriggerAuthentication for KEDA's Prometheus triggers.
    kedaAuth: false
    # Routes for exposed services. Set `settings.domain` to the routers' domain.
    openshiftRoutes: false
    # Closed services' HTTPS ports serve certificates from OpenShift's service CA.
    serviceCa: false
    # Open Data Hub's merged CA bundle, and the Secret storage-config from its data connections.
    caBundle: false
    storageConfig: false
  # Route every LLM service externally, unless its annotation modelyard.dev/routing says `modelyard`.
  externalByDefault: false

crds:
  # CRDs that the cluster already has are left alone, but `helm template` cannot see them: turn this off there.
  install: true

clusterDomain: cluster.local
# Listen on IPv6 as well as IPv4.
ipv6: false

controller:
  # One leads. All serve the webhook, without which no service can be changed.
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

gateway:
  # One replica uses one core at most.
  replicas: 2
  # The start of every status.url. Empty means the Ingress's first host, or else the Service's name.
  url: ""
  # A stopping replica goes on accepting for this long, until every load balancer has dropped it.
  shutdownDelaySeconds: 5
  # Its requests in flight then have this long.
  drainSeconds: 300
  tls:
    # Serve HTTPS at the Service modelyard-https, which then is the one that `service` describes.
    enabled: false
    # A Secret of type kubernetes.io/tls in the release's namespace. Empty means a self-issued certificate.
    secretName: ""
    # Names and addresses for a self-issued certificate, beside the Service's and that in `url`.
    hosts: []
  # Where replicas share token counters and keep usage: docs/quotas.md. Without it, each replica admits its
  # share of every limit, and loses its usage when it stops.
  valkey:
    # redis://HOST:PORT/DATABASE of a Valkey or Redis server, or rediss:// for TLS.
    url: ""
    # A Secret in the release's namespace. Empty means no password.
    passwordSecret: {name: "", key: password}
  service:
    # ClusterIP, NodePort or LoadBalancer.
    type: ClusterIP
    # 0 lets Kubernetes choose.
    nodePort: 0
    annotations: {}
    loadBalancerSourceRanges: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    # Each of the two listeners buffers up to 512 MiB of requests.
    limits: {memory: 1536Mi}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

ingress:
  enabled: false
  className: ""
  annotations: {}
  # Empty takes every host. Add "*.DOMAIN" for clients that name a service in the Host header.
  hosts: []
  # As in an Ingress's spec.
  tls: []

# The web console: docs/console.md.
console:
  enabled: true
  # The names that your own Ingress serves it at. Through a port-forward it needs none.
  hosts: []
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 96Mi}
    limits: {memory: 512Mi}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

monitoring:
  # A PrometheusRule with alerts. It needs the Prometheus Operator.
  alerts: false
  # A ConfigMap with a Grafana dashboard.
  dashboard: false
  # Labels for both, by which your Prometheus and Grafana find them.
  labels: {}
