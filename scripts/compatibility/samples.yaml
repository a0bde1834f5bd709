# Between them, these set every field to a value that is not its default.
# An object that is no service is judged by the plan of the InferenceService that has its name.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: component}
spec:
  predictor:
    name: first
    model:
      modelFormat: {name: sklearn}
      runtime: kserve-predictiveserver
      storage: {key: minio, path: iris, parameters: {bucket: models}, schemaPath: schema.json}
      confidential: {enabled: true, resourceId: "kbs:///a/b/c"}
    labels: {team: a}
    annotations: {team: a}
    minReplicas: 2
    maxReplicas: 4
    scaleMetric: memory
    scaleMetricType: AverageValue
    scaleTarget: 3
    containerConcurrency: 2
    timeout: 5
    deploymentStrategy: {type: Recreate}
    logger:
      url: http://sink.test
      mode: request
      metadataHeaders: [x-team]
      metadataAnnotations: [team]
      storage: {key: minio, path: logs, parameters: {type: s3}, serviceAccountName: logs}
      marshallerUrl: http://marshaller.test
      batchSize: 2
      batchInterval: 1s
    batcher: {maxBatchSize: 4, maxLatency: 7, timeout: 3}
    storageContainerName: custom
  transformer: &own
    containers: [{name: kserve-container, image: own, command: [serve]}]
  explainer: *own
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: canary}
spec:
  predictor:
    containers: [{name: kserve-container, image: own, command: [serve]}]
    storageUris: [{uri: "s3://models/a", mountPath: /mnt/other}]
    canaryTrafficPercent: 10
    workerSpec: {pipelineParallelSize: 2, tensorParallelSize: 2}
  explainer:
    art: {type: SquareAttack}
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: own}
spec:
  predictor:
    model: {modelFormat: {name: own, version: "2"}, runtimeVersion: "3", storageUri: "s3://models/a"}
  canary:
    - trafficPercent: 10
      predictor:
        name: next
        model: {modelFormat: {name: sklearn}, storageUri: "s3://models/b"}
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: keda
  annotations: {serving.kserve.io/autoscalerClass: keda}
spec:
  predictor:
    model: {modelFormat: {name: sklearn}, storageUri: "s3://models/a"}
    maxReplicas: 4
    autoScaling:
      behavior: {scaleDown: {stabilizationWindowSeconds: 7}}
      metrics:
        - type: Resource
          resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}
        - type: External
          external:
            metric: {backend: prometheus, serverAddress: "http://prometheus.test", query: up}
            target: {type: Value, value: "2"}
        - type: PodMetric
          podmetric:
            metric: {backend: opentelemetry, serverAddress: "scaler.test:4318", metricNames: [up], query: up}
            target: {type: Value, value: "2"}
---
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata: {name: own}
spec:
  supportedModelFormats: [{name: own, version: "2", autoSelect: true, priority: 2}]
  protocolVersions: [v1, v2]
  labels: {team: a}
  annotations: {team: a}
  containers: [{name: kserve-container, image: "own:1", command: [serve]}]
  replicas: 2
  grpcEndpoint: "port:8085"
  grpcDataEndpoint: "port:8001"
  httpDataEndpoint: "port:8002"
  builtInAdapter: {serverType: triton}
  storageHelper: {disabled: true}
---
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceService
metadata: {name: llm}
spec:
  baseRefs: [{name: shared}]
  model:
    uri: hf://owner/model
    name: chat
    confidential: {enabled: true}
    lora:
      maxRank: 32
      maxAdapters: 3
      maxCpuAdapters: 4
      adapters: [{uri: "hf://owner/adapter", name: adapter}]
  replicas: 2
  labels: {team: a}
  annotations: {team: a}
  rolloutStrategy: {maxSurge: 2, maxUnavailable: 1}
  template: &engine
    containers: [{name: main, args: [--max-model-len=512]}]
  tracing: {exporter: otlp, exporterEndpoint: "http://collector.test:4317", sampler: traceidratio, samplerArg: "0.5"}
  kvCacheOffloading: {cpu: 1Gi}
  prefill: {replicas: 2, template: *engine}
  router:
    gateway:
      refs: [{name: edge, namespace: gateways, sectionName: https}]
    route:
      group: chats
      weight: 3
      http:
        spec: {hostnames: [chat.test]}
    scheduler:
      replicas: 2
      labels: {team: a}
      annotations: {team: a}
      template: {containers: [{name: main, resources: {limits: {cpu: "2"}}}]}
      tokenizer: {template: {containers: [{name: main, image: tokenizer}]}}
      config:
        inline:
          apiVersion: inference.networking.x-k8s.io/v1alpha1
          kind: EndpointPickerConfig
          plugins: [{type: queue-scorer}]
          schedulingProfiles: [{name: default, plugins: [{pluginRef: queue-scorer}]}]
      pool:
        spec:
          selector: {matchLabels: {team: a}}
          targetPorts: [{number: 8001}]
          endpointPickerRef: {name: picker, port: {number: 9002}}
---
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceServiceConfig
metadata: {name: shared}
spec:
  labels: {shared: a}
---
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceService
metadata: {name: group}
spec:
  model: {uri: "hf://owner/model"}
  storageInitializer: {enabled: false}
  parallelism: {tensor: 2, data: 4, dataLocal: 2, dataRPCPort: 5556, expert: true}
  worker: {containers: [{name: main}]}
  scaling:
    minReplicas: 2
    maxReplicas: 4
    wva:
      variantCost: "5"
      hpa: {behavior: {scaleDown: {stabilizationWindowSeconds: 7}}}
  router:
    route: {http: {refs: [{name: own}]}}
    scheduler:
      pool: {ref: {name: own}}
---
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceService
metadata: {name: pipeline}
spec:
  model: {uri: "hf://owner/model"}
  parallelism: {pipeline: 2}
  tracing: {exporter: none, exporterEndpoint: "http://collector.test:4317"}
  worker: {containers: [{name: main}]}
  scaling:
    maxReplicas: 4
    minReplicas: 2
    wva:
      keda:
        pollingInterval: 7
        cooldownPeriod: 7
        initialCooldownPeriod: 7
        idleReplicaCount: 1
        fallback: {failureThreshold: 2, replicas: 3}
        advanced: {horizontalPodAutoscalerConfig: {behavior: {scaleDown: {stabilizationWindowSeconds: 7}}}}
  router:
    ingress: {refs: [{name: own}]}
    scheduler:
      config: {ref: {name: picker, key: config}}
---
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceService
metadata: {name: triggers}
spec:
  model: {uri: "hf://owner/model"}
  scaling:
    minReplicas: 2
    maxReplicas: 4
    keda:
      pollingInterval: 7
      cooldownPeriod: 7
      initialCooldownPeriod: 7
      idleReplicaCount: 1
      fallback: {failureThreshold: 2, replicas: 3}
      advanced: {horizontalPodAutoscalerConfig: {behavior: {scaleDown: {stabilizationWindowSeconds: 7}}}}
      triggers: [{type: prometheus, metadata: {serverAddress: "http://prometheus.test", query: up, threshold: "2"}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: picker}
data:
  config: |
    apiVersion: inference.networking.x-k8s.io/v1alpha1
    kind: EndpointPickerConfig
    plugins: [{type: queue-scorer}]
    schedulingProfiles: [{name: default, plugins: [{pluginRef: queue-scorer}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: own}
spec: {parentRefs: [{name: edge, namespace: gateways}]}
---
apiVersion: serving.kserve.io/v1alpha1
kind: InferenceGraph
metadata: {name: graph}
spec:
  nodes:
    root: {routerType: Sequence, steps: [{serviceName: component}]}
  routerTimeouts: {serverRead: 2, serverWrite: 3, serverIdle: 4, serviceClient: 5}
  minReplicas: 2
  maxReplicas: 3
  scaleMetric: cpu
  scaleTarget: 50
  resources: {limits: {cpu: "1"}}
  affinity: {nodeAffinity: {}}
  tolerations: [{operator: Exists}]
  nodeSelector: {team: a}
  nodeName: one
  serviceAccountName: own
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: several}
spec:
  predictor:
    model: {modelFormat: {name: sklearn}, resources: {limits: {memory: 1Gi}}}
---
apiVersion: serving.kserve.io/v1alpha1
kind: TrainedModel
metadata: {name: several}
spec:
  inferenceService: several
  model: {storageUri: "s3://models/a", framework: sklearn, memory: 3Gi}
---
apiVersion: serving.kserve.io/v1alpha1
kind: TrainedModel
metadata: {name: roomy}
spec:
  inferenceService: roomy
  model: {storageUri: "s3://models/a", framework: sklearn}
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: roomy}
spec:
  predictor:
    model: {modelFormat: {name: sklearn}}
---
apiVersion: serving.kserve.io/v1alpha1
kind: InferenceGraph
metadata: {name: timed}
spec:
  nodes:
    root: {routerType: Sequence, steps: [{serviceName: component}]}
  timeout: 9
---
# In each of the rest, one field keeps a runtime from being chosen.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: version}
spec:
  predictor:
    model: {modelFormat: {name: own, version: "9"}, storageUri: "s3://models/a"}
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: protocol}
spec:
  predictor:
    model: {modelFormat: {name: own}, protocolVersion: grpc-v1, storageUri: "s3://models/a"}
---
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata: {name: disabled}
spec:
  disabled: true
  supportedModelFormats: [{name: disabled, autoSelect: true}]
  containers: [{name: kserve-container, image: own, command: [serve]}]
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: disabled}
spec:
  predictor:
    model: {modelFormat: {name: disabled}, storageUri: "s3://models/a"}
---
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata: {name: shared}
spec:
  multiModel: true
  supportedModelFormats: [{name: shared, autoSelect: true}]
  containers: [{name: kserve-container, image: own, command: [serve]}]
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: shared}
spec:
  predictor:
    model: {modelFormat: {name: shared}, storageUri: "s3://models/a"}
---
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata: {name: grpc}
spec:
  protocolVersions: [grpc-v2]
  supportedModelFormats: [{name: grpc, autoSelect: true}]
  containers: [{name: kserve-container, image: own, command: [serve]}]
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: grpc}
spec:
  predictor:
    model: {modelFormat: {name: grpc}, storageUri: "s3://models/a"}
---
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata: {name: workers}
spec:
  workerSpec: {containers: [{name: worker-container, image: own}]}
  supportedModelFormats: [{name: workers, autoSelect: true}]
  containers: [{name: kserve-container, image: own, command: [serve]}]
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: workers}
spec:
  predictor:
    workerSpec: {}
    model: {modelFormat: {name: workers}, storageUri: "s3://models/a"}
