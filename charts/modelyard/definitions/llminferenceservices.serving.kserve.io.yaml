# Written by scripts/generate-crds. Change the types in src/modelyard/resources instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: llminferenceservices.serving.kserve.io
spec:
  group: serving.kserve.io
  names:
    kind: LLMInferenceService
    plural: llminferenceservices
    singular: llminferenceservice
    shortNames:
    - llmisvc
  scope: Namespaced
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions:
      - v1
      clientConfig:
        service:
          name: modelyard-webhook
          namespace: modelyard-system
          path: /convert
          port: 443
  versions:
  - name: v1alpha2
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: URL
      type: string
      jsonPath: .status.url
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=='Ready')].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=='Ready')].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=='Ready')].message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        required:
        - spec
        x-kubernetes-preserve-unknown-fields: true
        properties:
          apiVersion:
            description: The group and version of the object's kind.
            type: string
          kind:
            description: The object's kind.
            type: string
          metadata:
            type: object
          status:
            description: What the controller last saw.
            type: object
            x-kubernetes-preserve-unknown-fields: true
          spec:
            description: The service as it should be.
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              baseRefs:
                description: LLMInferenceServiceConfigs to build on; later ones win.
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      description: The name of an object in the same namespace.
                      type: string
              storageInitializer:
                description: How the model is downloaded.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  enabled:
                    description: Whether the model is downloaded before the engine starts.
                    type: boolean
              tracing:
                description: Export traces; {} asks for the defaults.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  exporter:
                    description: The OpenTelemetry exporter, such as otlp.
                    type: string
                  exporterEndpoint:
                    description: Where the engines send their spans.
                    type: string
                  sampler:
                    description: The OpenTelemetry sampler.
                    type: string
                  samplerArg:
                    description: The sampler's argument, such as a ratio.
                    type: string
              replicas:
                description: A fixed number of replicas.
                type: integer
                minimum: 0
              scaling:
                description: Scale with load instead.
                type: object
                required:
                - maxReplicas
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  minReplicas:
                    description: The fewest replicas.
                    type: integer
                    minimum: 1
                  maxReplicas:
                    description: The most replicas.
                    type: integer
                    minimum: 1
                  wva:
                    description: Scale on the engines' saturation.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      variantCost:
                        description: The relative cost of one replica.
                        type: string
                        pattern: ^\d+(\.\d+)?$
                      hpa:
                        description: Act through a HorizontalPodAutoscaler.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          behavior:
                            description: How quickly replicas are added and removed.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                      keda:
                        description: Act through KEDA.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          pollingInterval:
                            description: Seconds between readings.
                            type: integer
                            minimum: 1
                          cooldownPeriod:
                            description: Quiet seconds before going idle.
                            type: integer
                            minimum: 0
                          initialCooldownPeriod:
                            description: Seconds after creation before the cooldown runs.
                            type: integer
                            minimum: 0
                          idleReplicaCount:
                            description: The count while idle.
                            type: integer
                            minimum: 0
                          fallback:
                            description: What to do when the metric can't be read.
                            type: object
                            required:
                            - failureThreshold
                            - replicas
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              failureThreshold:
                                description: Failed readings in a row before falling back.
                                type: integer
                              replicas:
                                description: The count to fall back to.
                                type: integer
                              behavior:
                                description: How that count combines with the current one.
                                type: string
                                enum:
                                - static
                                - currentReplicas
                                - currentReplicasIfHigher
                                - currentReplicasIfLower
                          advanced:
                            description: KEDA's advanced settings.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              horizontalPodAutoscalerConfig:
                                description: Settings of the autoscaler underneath.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  behavior:
                                    description: How quickly replicas are added and removed.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  name:
                                    description: The name of the autoscaler that KEDA creates.
                                    type: string
                              restoreToOriginalReplicaCount:
                                description: Go back to the first count when removed.
                                type: boolean
                              scalingModifiers:
                                description: Combines several triggers.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  formula:
                                    description: An expression that combines the triggers into one metric.
                                    type: string
                                  target:
                                    description: The value of the formula to aim for.
                                    type: string
                                  activationTarget:
                                    description: The value above which the workload leaves idle.
                                    type: string
                                  metricType:
                                    description: Whether the target is per replica.
                                    type: string
                                    enum:
                                    - AverageValue
                                    - Value
                  keda:
                    description: Scale on KEDA triggers.
                    type: object
                    required:
                    - triggers
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      pollingInterval:
                        description: Seconds between readings.
                        type: integer
                        minimum: 1
                      cooldownPeriod:
                        description: Quiet seconds before going idle.
                        type: integer
                        minimum: 0
                      initialCooldownPeriod:
                        description: Seconds after creation before the cooldown runs.
                        type: integer
                        minimum: 0
                      idleReplicaCount:
                        description: The count while idle.
                        type: integer
                        minimum: 0
                      fallback:
                        description: What to do when the metric can't be read.
                        type: object
                        required:
                        - failureThreshold
                        - replicas
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          failureThreshold:
                            description: Failed readings in a row before falling back.
                            type: integer
                          replicas:
                            description: The count to fall back to.
                            type: integer
                          behavior:
                            description: How that count combines with the current one.
                            type: string
                            enum:
                            - static
                            - currentReplicas
                            - currentReplicasIfHigher
                            - currentReplicasIfLower
                      advanced:
                        description: KEDA's advanced settings.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          horizontalPodAutoscalerConfig:
                            description: Settings of the autoscaler underneath.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              behavior:
                                description: How quickly replicas are added and removed.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              name:
                                description: The name of the autoscaler that KEDA creates.
                                type: string
                          restoreToOriginalReplicaCount:
                            description: Go back to the first count when removed.
                            type: boolean
                          scalingModifiers:
                            description: Combines several triggers.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              formula:
                                description: An expression that combines the triggers into one metric.
                                type: string
                              target:
                                description: The value of the formula to aim for.
                                type: string
                              activationTarget:
                                description: The value above which the workload leaves idle.
                                type: string
                              metricType:
                                description: Whether the target is per replica.
                                type: string
                                enum:
                                - AverageValue
                                - Value
                      triggers:
                        description: The metrics to scale on.
                        type: array
                        minItems: 1
                        items:
                          type: object
                          required:
                          - type
                          - metadata
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            type:
                              description: The KEDA scaler, such as prometheus.
                              type: string
                            metadata:
                              description: The scaler's settings.
                              type: object
                              additionalProperties:
                                type: string
                            name:
                              description: A name for formulas to use.
                              type: string
                            metricType:
                              description: Whether the threshold is per replica.
                              type: string
                            useCachedMetrics:
                              description: Reuse a reading within the polling interval.
                              type: boolean
                            authenticationRef:
                              description: Credentials for the scaler.
                              type: object
                              required:
                              - name
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                name:
                                  description: The name of the object with the credentials.
                                  type: string
                                kind:
                                  description: TriggerAuthentication or ClusterTriggerAuthentication.
                                  type: string
              template:
                description: The engine's pod; its container is named main.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              worker:
                description: The other pods of a replica that spans machines.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              parallelism:
                description: How the model is split over GPUs.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  tensor:
                    description: The GPUs that each layer is split over.
                    type: integer
                    minimum: 1
                  pipeline:
                    description: The stages that the layers are split into.
                    type: integer
                    minimum: 1
                  data:
                    description: The data-parallel ranks in all.
                    type: integer
                    minimum: 1
                  dataLocal:
                    description: The data-parallel ranks in one pod.
                    type: integer
                    minimum: 1
                  dataRPCPort:
                    description: The port between ranks.
                    type: integer
                    minimum: 1
                    maximum: 65535
                  expert:
                    description: Spread a mixture's experts over the ranks.
                    type: boolean
              rolloutStrategy:
                description: How replicas are replaced.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  maxSurge:
                    description: 'Extra replicas during a rollout: a count or a percentage.'
                    x-kubernetes-int-or-string: true
                  maxUnavailable:
                    description: Missing replicas during a rollout, likewise.
                    x-kubernetes-int-or-string: true
              labels:
                description: Labels for the replicas.
                type: object
                additionalProperties:
                  type: string
              annotations:
                description: Annotations for the replicas.
                type: object
                additionalProperties:
                  type: string
              kvCacheOffloading:
                description: Keep KV cache blocks outside the GPU.
                type: object
                required:
                - cpu
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  cpu:
                    description: The main memory for the cache.
                    x-kubernetes-preserve-unknown-fields: true
                  evictionPolicy:
                    description: Which blocks leave first.
                    type: string
                    enum:
                    - lru
                    - arc
                  secondary:
                    description: Slower tiers behind main memory, in order.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        fileSystem:
                          description: A tier on a file system.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            emptyDir:
                              description: Space on the machine's own disk.
                              type: object
                              required:
                              - size
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                size:
                                  description: The most that it may hold.
                                  x-kubernetes-preserve-unknown-fields: true
                            pvc:
                              description: A persistent volume.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                ref:
                                  description: A claim that already exists.
                                  type: object
                                  required:
                                  - name
                                  x-kubernetes-preserve-unknown-fields: true
                                  properties:
                                    name:
                                      description: The claim's name.
                                      type: string
                                    path:
                                      description: A folder within it.
                                      type: string
                                spec:
                                  description: A claim to create for each pod.
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
              model:
                description: The model to serve. It may come from baseRefs.
                type: object
                required:
                - uri
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  uri:
                    description: Where the weights are, such as hf://OWNER/MODEL.
                    type: string
                  name:
                    description: The name that requests use.
                    type: string
                  lora:
                    description: LoRA adapters and their limits.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      maxRank:
                        description: The highest rank among the adapters.
                        type: integer
                        minimum: 1
                      maxAdapters:
                        description: The most adapters in one batch.
                        type: integer
                        minimum: 1
                      maxCpuAdapters:
                        description: The most adapters kept in main memory.
                        type: integer
                        minimum: 1
                      adapters:
                        description: The adapters to serve beside the model.
                        type: array
                        items:
                          type: object
                          required:
                          - uri
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            uri:
                              description: Where the weights are, such as hf://OWNER/MODEL.
                              type: string
                            name:
                              description: The name that requests use.
                              type: string
                            confidential:
                              description: Decrypt the weights after download.
                              type: object
                              required:
                              - enabled
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                enabled:
                                  description: Whether the model's files are encrypted.
                                  type: boolean
                                resourceId:
                                  description: The decryption key, as kbs:///REPOSITORY/TYPE/TAG.
                                  type: string
                  confidential:
                    description: Decrypt the weights after download.
                    type: object
                    required:
                    - enabled
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      enabled:
                        description: Whether the model's files are encrypted.
                        type: boolean
                      resourceId:
                        description: The decryption key, as kbs:///REPOSITORY/TYPE/TAG.
                        type: string
              prefill:
                description: Replicas that only read prompts; the others then decode.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  replicas:
                    description: A fixed number of replicas.
                    type: integer
                    minimum: 0
                  scaling:
                    description: Scale with load instead.
                    type: object
                    required:
                    - maxReplicas
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      minReplicas:
                        description: The fewest replicas.
                        type: integer
                        minimum: 1
                      maxReplicas:
                        description: The most replicas.
                        type: integer
                        minimum: 1
                      wva:
                        description: Scale on the engines' saturation.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          variantCost:
                            description: The relative cost of one replica.
                            type: string
                            pattern: ^\d+(\.\d+)?$
                          hpa:
                            description: Act through a HorizontalPodAutoscaler.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              behavior:
                                description: How quickly replicas are added and removed.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                          keda:
                            description: Act through KEDA.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              pollingInterval:
                                description: Seconds between readings.
                                type: integer
                                minimum: 1
                              cooldownPeriod:
                                description: Quiet seconds before going idle.
                                type: integer
                                minimum: 0
                              initialCooldownPeriod:
                                description: Seconds after creation before the cooldown runs.
                                type: integer
                                minimum: 0
                              idleReplicaCount:
                                description: The count while idle.
                                type: integer
                                minimum: 0
                              fallback:
                                description: What to do when the metric can't be read.
                                type: object
                                required:
                                - failureThreshold
                                - replicas
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  failureThreshold:
                                    description: Failed readings in a row before falling back.
                                    type: integer
                                  replicas:
                                    description: The count to fall back to.
                                    type: integer
                                  behavior:
                                    description: How that count combines with the current one.
                                    type: string
                                    enum:
                                    - static
                                    - currentReplicas
                                    - currentReplicasIfHigher
                                    - currentReplicasIfLower
                              advanced:
                                description: KEDA's advanced settings.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  horizontalPodAutoscalerConfig:
                                    description: Settings of the autoscaler underneath.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    properties:
                                      behavior:
                                        description: How quickly replicas are added and removed.
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      name:
                                        description: The name of the autoscaler that KEDA creates.
                                        type: string
                                  restoreToOriginalReplicaCount:
                                    description: Go back to the first count when removed.
                                    type: boolean
                                  scalingModifiers:
                                    description: Combines several triggers.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    properties:
                                      formula:
                                        description: An expression that combines the triggers into one metric.
                                        type: string
                                      target:
                                        description: The value of the formula to aim for.
                                        type: string
                                      activationTarget:
                                        description: The value above which the workload leaves idle.
                                        type: string
                                      metricType:
                                        description: Whether the target is per replica.
                                        type: string
                                        enum:
                                        - AverageValue
                                        - Value
                      keda:
                        description: Scale on KEDA triggers.
                        type: object
                        required:
                        - triggers
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          pollingInterval:
                            description: Seconds between readings.
                            type: integer
                            minimum: 1
                          cooldownPeriod:
                            description: Quiet seconds before going idle.
                            type: integer
                            minimum: 0
                          initialCooldownPeriod:
                            description: Seconds after creation before the cooldown runs.
                            type: integer
                            minimum: 0
                          idleReplicaCount:
                            description: The count while idle.
                            type: integer
                            minimum: 0
                          fallback:
                            description: What to do when the metric can't be read.
                            type: object
                            required:
                            - failureThreshold
                            - replicas
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              failureThreshold:
                                description: Failed readings in a row before falling back.
                                type: integer
                              replicas:
                                description: The count to fall back to.
                                type: integer
                              behavior:
                                description: How that count combines with the current one.
                                type: string
                                enum:
                                - static
                                - currentReplicas
                                - currentReplicasIfHigher
                                - currentReplicasIfLower
                          advanced:
                            description: KEDA's advanced settings.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              horizontalPodAutoscalerConfig:
                                description: Settings of the autoscaler underneath.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  behavior:
                                    description: How quickly replicas are added and removed.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  name:
                                    description: The name of the autoscaler that KEDA creates.
                                    type: string
                              restoreToOriginalReplicaCount:
                                description: Go back to the first count when removed.
                                type: boolean
                              scalingModifiers:
                                description: Combines several triggers.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  formula:
                                    description: An expression that combines the triggers into one metric.
                                    type: string
                                  target:
                                    description: The value of the formula to aim for.
                                    type: string
                                  activationTarget:
                                    description: The value above which the workload leaves idle.
                                    type: string
                                  metricType:
                                    description: Whether the target is per replica.
                                    type: string
                                    enum:
                                    - AverageValue
                                    - Value
                          triggers:
                            description: The metrics to scale on.
                            type: array
                            minItems: 1
                            items:
                              type: object
                              required:
                              - type
                              - metadata
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                type:
                                  description: The KEDA scaler, such as prometheus.
                                  type: string
                                metadata:
                                  description: The scaler's settings.
                                  type: object
                                  additionalProperties:
                                    type: string
                                name:
                                  description: A name for formulas to use.
                                  type: string
                                metricType:
                                  description: Whether the threshold is per replica.
                                  type: string
                                useCachedMetrics:
                                  description: Reuse a reading within the polling interval.
                                  type: boolean
                                authenticationRef:
                                  description: Credentials for the scaler.
                                  type: object
                                  required:
                                  - name
                                  x-kubernetes-preserve-unknown-fields: true
                                  properties:
                                    name:
                                      description: The name of the object with the credentials.
                                      type: string
                                    kind:
                                      description: TriggerAuthentication or ClusterTriggerAuthentication.
                                      type: string
                  template:
                    description: The engine's pod; its container is named main.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  worker:
                    description: The other pods of a replica that spans machines.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  parallelism:
                    description: How the model is split over GPUs.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      tensor:
                        description: The GPUs that each layer is split over.
                        type: integer
                        minimum: 1
                      pipeline:
                        description: The stages that the layers are split into.
                        type: integer
                        minimum: 1
                      data:
                        description: The data-parallel ranks in all.
                        type: integer
                        minimum: 1
                      dataLocal:
                        description: The data-parallel ranks in one pod.
                        type: integer
                        minimum: 1
                      dataRPCPort:
                        description: The port between ranks.
                        type: integer
                        minimum: 1
                        maximum: 65535
                      expert:
                        description: Spread a mixture's experts over the ranks.
                        type: boolean
                  rolloutStrategy:
                    description: How replicas are replaced.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      maxSurge:
                        description: 'Extra replicas during a rollout: a count or a percentage.'
                        x-kubernetes-int-or-string: true
                      maxUnavailable:
                        description: Missing replicas during a rollout, likewise.
                        x-kubernetes-int-or-string: true
                  labels:
                    description: Labels for the replicas.
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    description: Annotations for the replicas.
                    type: object
                    additionalProperties:
                      type: string
                  kvCacheOffloading:
                    description: Keep KV cache blocks outside the GPU.
                    type: object
                    required:
                    - cpu
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      cpu:
                        description: The main memory for the cache.
                        x-kubernetes-preserve-unknown-fields: true
                      evictionPolicy:
                        description: Which blocks leave first.
                        type: string
                        enum:
                        - lru
                        - arc
                      secondary:
                        description: Slower tiers behind main memory, in order.
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            fileSystem:
                              description: A tier on a file system.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                emptyDir:
                                  description: Space on the machine's own disk.
                                  type: object
                                  required:
                                  - size
                                  x-kubernetes-preserve-unknown-fields: true
                                  properties:
                                    size:
                                      description: The most that it may hold.
                                      x-kubernetes-preserve-unknown-fields: true
                                pvc:
                                  description: A persistent volume.
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                  properties:
                                    ref:
                                      description: A claim that already exists.
                                      type: object
                                      required:
                                      - name
                                      x-kubernetes-preserve-unknown-fields: true
                                      properties:
                                        name:
                                          description: The claim's name.
                                          type: string
                                        path:
                                          description: A folder within it.
                                          type: string
                                    spec:
                                      description: A claim to create for each pod.
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
              router:
                description: How requests reach the replicas.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  gateway:
                    description: The Gateway to attach to; {} asks for the default.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      refs:
                        description: Gateways to attach to, instead of the default.
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            name:
                              description: The object's name.
                              type: string
                              minLength: 1
                              maxLength: 253
                            namespace:
                              description: Its namespace; the service's when unset.
                              type: string
                              minLength: 1
                              maxLength: 63
                            sectionName:
                              description: One listener of the Gateway.
                              type: string
                              minLength: 1
                              maxLength: 253
                  route:
                    description: How requests reach the service; {} asks for the default.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      http:
                        description: The route for HTTP requests.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          refs:
                            description: HTTPRoutes that already lead to the service.
                            type: array
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                name:
                                  description: The name of an object in the same namespace.
                                  type: string
                          spec:
                            description: The HTTPRoute to create, instead of the default.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                      group:
                        description: Services of one group share requests.
                        type: string
                        pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                        maxLength: 63
                      weight:
                        description: This service's share within its group.
                        type: integer
                        minimum: 0
                        maximum: 1000000
                  ingress:
                    description: Reach the service through an Ingress instead.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      refs:
                        description: Ingresses that already lead to the service.
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            name:
                              description: The object's name.
                              type: string
                              minLength: 1
                              maxLength: 253
                            namespace:
                              description: Its namespace; the service's when unset.
                              type: string
                              minLength: 1
                              maxLength: 63
                  scheduler:
                    description: Chooses a replica for each request; {} asks for the default.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      config:
                        description: The plugins that choose a replica.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          inline:
                            description: An EndpointPickerConfig.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          ref:
                            description: A ConfigMap that holds one.
                            type: object
                            required:
                            - key
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              name:
                                description: The ConfigMap's name.
                                type: string
                              key:
                                description: The key that holds the configuration.
                                type: string
                              optional:
                                description: Whether it may be missing.
                                type: boolean
                      template:
                        description: The scheduler's pod.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      replicas:
                        description: The number of scheduler replicas.
                        type: integer
                        minimum: 1
                      tokenizer:
                        description: A service that turns prompts into tokens.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          template:
                            description: The tokenizer's pod.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                      labels:
                        description: Labels for the scheduler's pods.
                        type: object
                        additionalProperties:
                          type: string
                      annotations:
                        description: Annotations for the scheduler's pods.
                        type: object
                        additionalProperties:
                          type: string
                      pool:
                        description: The replicas to choose among.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          ref:
                            description: An InferencePool that already exists.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              name:
                                description: The name of an object in the same namespace.
                                type: string
                          spec:
                            description: The InferencePool to create, instead of the default.
                            type: object
                            required:
                            - selector
                            - targetPorts
                            - endpointPickerRef
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              selector:
                                description: Chooses the pool's pods.
                                type: object
                                required:
                                - matchLabels
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  matchLabels:
                                    description: The labels that the pool's pods carry.
                                    type: object
                                    additionalProperties:
                                      type: string
                              targetPorts:
                                description: The ports that they serve on.
                                type: array
                                minItems: 1
                                maxItems: 8
                                items:
                                  type: object
                                  required:
                                  - number
                                  x-kubernetes-preserve-unknown-fields: true
                                  properties:
                                    number:
                                      description: The port's number.
                                      type: integer
                                      minimum: 1
                                      maximum: 65535
                              endpointPickerRef:
                                description: What picks a pod for each request.
                                type: object
                                required:
                                - name
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  name:
                                    description: The name of the endpoint picker's Service.
                                    type: string
                                    maxLength: 253
                                  group:
                                    description: The API group of that object.
                                    type: string
                                    maxLength: 253
                                  kind:
                                    description: Its kind; Service when unset.
                                    type: string
                                    maxLength: 63
                                  port:
                                    description: The picker's port.
                                    type: object
                                    required:
                                    - number
                                    x-kubernetes-preserve-unknown-fields: true
                                    properties:
                                      number:
                                        description: The port's number.
                                        type: integer
                                        minimum: 1
                                        maximum: 65535
                                  failureMode:
                                    description: Whether requests pass when the picker is away.
                                    type: string
                                    enum:
                                    - FailOpen
                                    - FailClose
                              appProtocol:
                                description: The protocol that pods speak.
                                type: string
                                enum:
                                - http
                                - kubernetes.io/h2c
  - name: v1alpha1
    served: true
    storage: false
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: URL
      type: string
      jsonPath: .status.url
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=='Ready')].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=='Ready')].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=='Ready')].message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        required:
        - spec
        x-kubernetes-preserve-unknown-fields: true
        properties:
          apiVersion:
            description: The group and version of the object's kind.
            type: string
          kind:
            description: The object's kind.
            type: string
          metadata:
            type: object
          status:
            description: What the controller last saw.
            type: object
            x-kubernetes-preserve-unknown-fields: true
          spec:
            description: The service as it should be.
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              baseRefs:
                description: LLMInferenceServiceConfigs to build on; later ones win.
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      description: The name of an object in the same namespace.
                      type: string
              storageInitializer:
                description: How the model is downloaded.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  enabled:
                    description: Whether the model is downloaded before the engine starts.
                    type: boolean
              tracing:
                description: Export traces; {} asks for the defaults.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  exporter:
                    description: The OpenTelemetry exporter, such as otlp.
                    type: string
                  exporterEndpoint:
                    description: Where the engines send their spans.
                    type: string
                  sampler:
                    description: The OpenTelemetry sampler.
                    type: string
                  samplerArg:
                    description: The sampler's argument, such as a ratio.
                    type: string
              replicas:
                description: A fixed number of replicas.
                type: integer
                minimum: 0
              scaling:
                description: Scale with load instead.
                type: object
                required:
                - maxReplicas
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  minReplicas:
                    description: The fewest replicas.
                    type: integer
                    minimum: 1
                  maxReplicas:
                    description: The most replicas.
                    type: integer
                    minimum: 1
                  wva:
                    description: Scale on the engines' saturation.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      variantCost:
                        description: The relative cost of one replica.
                        type: string
                        pattern: ^\d+(\.\d+)?$
                      hpa:
                        description: Act through a HorizontalPodAutoscaler.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          behavior:
                            description: How quickly replicas are added and removed.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                      keda:
                        description: Act through KEDA.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          pollingInterval:
                            description: Seconds between readings.
                            type: integer
                            minimum: 1
                          cooldownPeriod:
                            description: Quiet seconds before going idle.
                            type: integer
                            minimum: 0
                          initialCooldownPeriod:
                            description: Seconds after creation before the cooldown runs.
                            type: integer
                            minimum: 0
                          idleReplicaCount:
                            description: The count while idle.
                            type: integer
                            minimum: 0
                          fallback:
                            description: What to do when the metric can't be read.
                            type: object
                            required:
                            - failureThreshold
                            - replicas
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              failureThreshold:
                                description: Failed readings in a row before falling back.
                                type: integer
                              replicas:
                                description: The count to fall back to.
                                type: integer
                              behavior:
                                description: How that count combines with the current one.
                                type: string
                                enum:
                                - static
                                - currentReplicas
                                - currentReplicasIfHigher
                                - currentReplicasIfLower
                          advanced:
                            description: KEDA's advanced settings.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              horizontalPodAutoscalerConfig:
                                description: Settings of the autoscaler underneath.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  behavior:
                                    description: How quickly replicas are added and removed.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  name:
                                    description: The name of the autoscaler that KEDA creates.
                                    type: string
                              restoreToOriginalReplicaCount:
                                description: Go back to the first count when removed.
                                type: boolean
                              scalingModifiers:
                                description: Combines several triggers.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  formula:
                                    description: An expression that combines the triggers into one metric.
                                    type: string
                                  target:
                                    description: The value of the formula to aim for.
                                    type: string
                                  activationTarget:
                                    description: The value above which the workload leaves idle.
                                    type: string
                                  metricType:
                                    description: Whether the target is per replica.
                                    type: string
                                    enum:
                                    - AverageValue
                                    - Value
                  keda:
                    description: Scale on KEDA triggers.
                    type: object
                    required:
                    - triggers
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      pollingInterval:
                        description: Seconds between readings.
                        type: integer
                        minimum: 1
                      cooldownPeriod:
                        description: Quiet seconds before going idle.
                        type: integer
                        minimum: 0
                      initialCooldownPeriod:
                        description: Seconds after creation before the cooldown runs.
                        type: integer
                        minimum: 0
                      idleReplicaCount:
                        description: The count while idle.
                        type: integer
                        minimum: 0
                      fallback:
                        description: What to do when the metric can't be read.
                        type: object
                        required:
                        - failureThreshold
                        - replicas
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          failureThreshold:
                            description: Failed readings in a row before falling back.
                            type: integer
                          replicas:
                            description: The count to fall back to.
                            type: integer
                          behavior:
                            description: How that count combines with the current one.
                            type: string
                            enum:
                            - static
                            - currentReplicas
                            - currentReplicasIfHigher
                            - currentReplicasIfLower
                      advanced:
                        description: KEDA's advanced settings.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          horizontalPodAutoscalerConfig:
                            description: Settings of the autoscaler underneath.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              behavior:
                                description: How quickly replicas are added and removed.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              name:
                                description: The name of the autoscaler that KEDA creates.
                                type: string
                          restoreToOriginalReplicaCount:
                            description: Go back to the first count when removed.
                            type: boolean
                          scalingModifiers:
                            description: Combines several triggers.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              formula:
                                description: An expression that combines the triggers into one metric.
                                type: string
                              target:
                                description: The value of the formula to aim for.
                                type: string
                              activationTarget:
                                description: The value above which the workload leaves idle.
                                type: string
                              metricType:
                                description: Whether the target is per replica.
                                type: string
                                enum:
                                - AverageValue
                                - Value
                      triggers:
                        description: The metrics to scale on.
                        type: array
                        minItems: 1
                        items:
                          type: object
                          required:
                          - type
                          - metadata
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            type:
                              description: The KEDA scaler, such as prometheus.
                              type: string
                            metadata:
                              description: The scaler's settings.
                              type: object
                              additionalProperties:
                                type: string
                            name:
                              description: A name for formulas to use.
                              type: string
                            metricType:
                              description: Whether the threshold is per replica.
                              type: string
                            useCachedMetrics:
                              description: Reuse a reading within the polling interval.
                              type: boolean
                            authenticationRef:
                              description: Credentials for the scaler.
                              type: object
                              required:
                              - name
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                name:
                                  description: The name of the object with the credentials.
                                  type: string
                                kind:
                                  description: TriggerAuthentication or ClusterTriggerAuthentication.
                                  type: string
              template:
                description: The engine's pod; its container is named main.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              worker:
                description: The other pods of a replica that spans machines.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              parallelism:
                description: How the model is split over GPUs.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  tensor:
                    description: The GPUs that each layer is split over.
                    type: integer
                    minimum: 1
                  pipeline:
                    description: The stages that the layers are split into.
                    type: integer
                    minimum: 1
                  data:
                    description: The data-parallel ranks in all.
                    type: integer
                    minimum: 1
                  dataLocal:
                    description: The data-parallel ranks in one pod.
                    type: integer
                    minimum: 1
                  dataRPCPort:
                    description: The port between ranks.
                    type: integer
                    minimum: 1
                    maximum: 65535
                  expert:
                    description: Spread a mixture's experts over the ranks.
                    type: boolean
              rolloutStrategy:
                description: How replicas are replaced.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  maxSurge:
                    description: 'Extra replicas during a rollout: a count or a percentage.'
                    x-kubernetes-int-or-string: true
                  maxUnavailable:
                    description: Missing replicas during a rollout, likewise.
                    x-kubernetes-int-or-string: true
              labels:
                description: Labels for the replicas.
                type: object
                additionalProperties:
                  type: string
              annotations:
                description: Annotations for the replicas.
                type: object
                additionalProperties:
                  type: string
              model:
                description: The model to serve. It may come from baseRefs.
                type: object
                required:
                - uri
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  uri:
                    description: Where the weights are, such as hf://OWNER/MODEL.
                    type: string
                  name:
                    description: The name that requests use.
                    type: string
                  criticality:
                    description: How much its requests matter under load.
                    type: string
                    enum:
                    - Critical
                    - Standard
                    - Sheddable
                  lora:
                    description: LoRA adapters and their limits.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      maxRank:
                        description: The highest rank among the adapters.
                        type: integer
                        minimum: 1
                      maxAdapters:
                        description: The most adapters in one batch.
                        type: integer
                        minimum: 1
                      maxCpuAdapters:
                        description: The most adapters kept in main memory.
                        type: integer
                        minimum: 1
                      adapters:
                        description: The adapters to serve beside the model.
                        type: array
                        items:
                          type: object
                          required:
                          - uri
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            uri:
                              description: Where the weights are, such as hf://OWNER/MODEL.
                              type: string
                            name:
                              description: The name that requests use.
                              type: string
                            criticality:
                              description: How much its requests matter under load.
                              type: string
                              enum:
                              - Critical
                              - Standard
                              - Sheddable
              prefill:
                description: Replicas that only read prompts; the others then decode.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  replicas:
                    description: A fixed number of replicas.
                    type: integer
                    minimum: 0
                  scaling:
                    description: Scale with load instead.
                    type: object
                    required:
                    - maxReplicas
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      minReplicas:
                        description: The fewest replicas.
                        type: integer
                        minimum: 1
                      maxReplicas:
                        description: The most replicas.
                        type: integer
                        minimum: 1
                      wva:
                        description: Scale on the engines' saturation.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          variantCost:
                            description: The relative cost of one replica.
                            type: string
                            pattern: ^\d+(\.\d+)?$
                          hpa:
                            description: Act through a HorizontalPodAutoscaler.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              behavior:
                                description: How quickly replicas are added and removed.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                          keda:
                            description: Act through KEDA.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              pollingInterval:
                                description: Seconds between readings.
                                type: integer
                                minimum: 1
                              cooldownPeriod:
                                description: Quiet seconds before going idle.
                                type: integer
                                minimum: 0
                              initialCooldownPeriod:
                                description: Seconds after creation before the cooldown runs.
                                type: integer
                                minimum: 0
                              idleReplicaCount:
                                description: The count while idle.
                                type: integer
                                minimum: 0
                              fallback:
                                description: What to do when the metric can't be read.
                                type: object
                                required:
                                - failureThreshold
                                - replicas
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  failureThreshold:
                                    description: Failed readings in a row before falling back.
                                    type: integer
                                  replicas:
                                    description: The count to fall back to.
                                    type: integer
                                  behavior:
                                    description: How that count combines with the current one.
                                    type: string
                                    enum:
                                    - static
                                    - currentReplicas
                                    - currentReplicasIfHigher
                                    - currentReplicasIfLower
                              advanced:
                                description: KEDA's advanced settings.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  horizontalPodAutoscalerConfig:
                                    description: Settings of the autoscaler underneath.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    properties:
                                      behavior:
                                        description: How quickly replicas are added and removed.
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      name:
                                        description: The name of the autoscaler that KEDA creates.
                                        type: string
                                  restoreToOriginalReplicaCount:
                                    description: Go back to the first count when removed.
                                    type: boolean
                                  scalingModifiers:
                                    description: Combines several triggers.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    properties:
                                      formula:
                                        description: An expression that combines the triggers into one metric.
                                        type: string
                                      target:
                                        description: The value of the formula to aim for.
                                        type: string
                                      activationTarget:
                                        description: The value above which the workload leaves idle.
                                        type: string
                                      metricType:
                                        description: Whether the target is per replica.
                                        type: string
                                        enum:
                                        - AverageValue
                                        - Value
                      keda:
                        description: Scale on KEDA triggers.
                        type: object
                        required:
                        - triggers
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          pollingInterval:
                            description: Seconds between readings.
                            type: integer
                            minimum: 1
                          cooldownPeriod:
                            description: Quiet seconds before going idle.
                            type: integer
                            minimum: 0
                          initialCooldownPeriod:
                            description: Seconds after creation before the cooldown runs.
                            type: integer
                            minimum: 0
                          idleReplicaCount:
                            description: The count while idle.
                            type: integer
                            minimum: 0
                          fallback:
                            description: What to do when the metric can't be read.
                            type: object
                            required:
                            - failureThreshold
                            - replicas
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              failureThreshold:
                                description: Failed readings in a row before falling back.
                                type: integer
                              replicas:
                                description: The count to fall back to.
                                type: integer
                              behavior:
                                description: How that count combines with the current one.
                                type: string
                                enum:
                                - static
                                - currentReplicas
                                - currentReplicasIfHigher
                                - currentReplicasIfLower
                          advanced:
                            description: KEDA's advanced settings.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              horizontalPodAutoscalerConfig:
                                description: Settings of the autoscaler underneath.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  behavior:
                                    description: How quickly replicas are added and removed.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  name:
                                    description: The name of the autoscaler that KEDA creates.
                                    type: string
                              restoreToOriginalReplicaCount:
                                description: Go back to the first count when removed.
                                type: boolean
                              scalingModifiers:
                                description: Combines several triggers.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  formula:
                                    description: An expression that combines the triggers into one metric.
                                    type: string
                                  target:
                                    description: The value of the formula to aim for.
                                    type: string
                                  activationTarget:
                                    description: The value above which the workload leaves idle.
                                    type: string
                                  metricType:
                                    description: Whether the target is per replica.
                                    type: string
                                    enum:
                                    - AverageValue
                                    - Value
                          triggers:
                            description: The metrics to scale on.
                            type: array
                            minItems: 1
                            items:
                              type: object
                              required:
                              - type
                              - metadata
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                type:
                                  description: The KEDA scaler, such as prometheus.
                                  type: string
                                metadata:
                                  description: The scaler's settings.
                                  type: object
                                  additionalProperties:
                                    type: string
                                name:
                                  description: A name for formulas to use.
                                  type: string
                                metricType:
                                  description: Whether the threshold is per replica.
                                  type: string
                                useCachedMetrics:
                                  description: Reuse a reading within the polling interval.
                                  type: boolean
                                authenticationRef:
                                  description: Credentials for the scaler.
                                  type: object
                                  required:
                                  - name
                                  x-kubernetes-preserve-unknown-fields: true
                                  properties:
                                    name:
                                      description: The name of the object with the credentials.
                                      type: string
                                    kind:
                                      description: TriggerAuthentication or ClusterTriggerAuthentication.
                                      type: string
                  template:
                    description: The engine's pod; its container is named main.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  worker:
                    description: The other pods of a replica that spans machines.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  parallelism:
                    description: How the model is split over GPUs.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      tensor:
                        description: The GPUs that each layer is split over.
                        type: integer
                        minimum: 1
                      pipeline:
                        description: The stages that the layers are split into.
                        type: integer
                        minimum: 1
                      data:
                        description: The data-parallel ranks in all.
                        type: integer
                        minimum: 1
                      dataLocal:
                        description: The data-parallel ranks in one pod.
                        type: integer
                        minimum: 1
                      dataRPCPort:
                        description: The port between ranks.
                        type: integer
                        minimum: 1
                        maximum: 65535
                      expert:
                        description: Spread a mixture's experts over the ranks.
                        type: boolean
                  rolloutStrategy:
                    description: How replicas are replaced.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      maxSurge:
                        description: 'Extra replicas during a rollout: a count or a percentage.'
                        x-kubernetes-int-or-string: true
                      maxUnavailable:
                        description: Missing replicas during a rollout, likewise.
                        x-kubernetes-int-or-string: true
                  labels:
                    description: Labels for the replicas.
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    description: Annotations for the replicas.
                    type: object
                    additionalProperties:
                      type: string
              router:
                description: How requests reach the replicas.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  gateway:
                    description: The Gateway to attach to; {} asks for the default.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      refs:
                        description: Gateways to attach to, instead of the default.
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            name:
                              description: The object's name.
                              type: string
                              minLength: 1
                              maxLength: 253
                            namespace:
                              description: Its namespace; the service's when unset.
                              type: string
                              minLength: 1
                              maxLength: 63
                            sectionName:
                              description: One listener of the Gateway.
                              type: string
                              minLength: 1
                              maxLength: 253
                  route:
                    description: How requests reach the service; {} asks for the default.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      http:
                        description: The route for HTTP requests.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          refs:
                            description: HTTPRoutes that already lead to the service.
                            type: array
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                name:
                                  description: The name of an object in the same namespace.
                                  type: string
                          spec:
                            description: The HTTPRoute to create, instead of the default.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                      group:
                        description: Services of one group share requests.
                        type: string
                        pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                        maxLength: 63
                      weight:
                        description: This service's share within its group.
                        type: integer
                        minimum: 0
                        maximum: 1000000
                  ingress:
                    description: Reach the service through an Ingress instead.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      refs:
                        description: Ingresses that already lead to the service.
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            name:
                              description: The object's name.
                              type: string
                              minLength: 1
                              maxLength: 253
                            namespace:
                              description: Its namespace; the service's when unset.
                              type: string
                              minLength: 1
                              maxLength: 63
                  scheduler:
                    description: Chooses a replica for each request; {} asks for the default.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      config:
                        description: The plugins that choose a replica.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          inline:
                            description: An EndpointPickerConfig.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          ref:
                            description: A ConfigMap that holds one.
                            type: object
                            required:
                            - key
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              name:
                                description: The ConfigMap's name.
                                type: string
                              key:
                                description: The key that holds the configuration.
                                type: string
                              optional:
                                description: Whether it may be missing.
                                type: boolean
                      template:
                        description: The scheduler's pod.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      replicas:
                        description: The number of scheduler replicas.
                        type: integer
                        minimum: 1
                      tokenizer:
                        description: A service that turns prompts into tokens.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          template:
                            description: The tokenizer's pod.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                      labels:
                        description: Labels for the scheduler's pods.
                        type: object
                        additionalProperties:
                          type: string
                      annotations:
                        description: Annotations for the scheduler's pods.
                        type: object
                        additionalProperties:
                          type: string
                      pool:
                        description: The replicas to choose among.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          ref:
                            description: An InferencePool that already exists.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              name:
                                description: The name of an object in the same namespace.
                                type: string
                          spec:
                            description: The InferencePool to create, instead of the default.
                            type: object
                            required:
                            - selector
                            - targetPortNumber
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              selector:
                                description: The labels that the pool's pods carry.
                                type: object
                                additionalProperties:
                                  type: string
                              targetPortNumber:
                                description: The port that they serve on.
                                type: integer
                                minimum: 1
                                maximum: 65535
                              extensionRef:
                                description: What picks a pod for each request.
                                type: object
                                required:
                                - name
                                - failureMode
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  name:
                                    description: The name of the endpoint picker's Service.
                                    type: string
                                    maxLength: 253
                                  group:
                                    description: The API group of that object.
                                    type: string
                                    maxLength: 253
                                  kind:
                                    description: Its kind; Service when unset.
                                    type: string
                                    maxLength: 63
                                  portNumber:
                                    description: The picker's port.
                                    type: integer
                                    minimum: 1
                                    maximum: 65535
                                  failureMode:
                                    description: Whether requests pass when the picker is away.
                                    type: string
                                    enum:
                                    - FailOpen
                                    - FailClose
