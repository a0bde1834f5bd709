"""Which fields of each kind are honoured. To honour another, plan it and then list it here."""

from collections.abc import Iterable

from modelyard.plan.fields import Handling, Table, cluster_only, honoured, instead

_PROBE: Table = {
    **honoured("exec", "tcpSocket", "initialDelaySeconds", "periodSeconds", "timeoutSeconds"),
    **honoured("successThreshold", "failureThreshold"),
    "httpGet": honoured("path", "port", "scheme", "httpHeaders"),
    "grpc": instead("the probe only checks that the port accepts a connection"),
}
_LOCAL_CONTAINER: Table = {
    **honoured("name", "image", "command", "args", "envFrom", "workingDir"),
    "resources": Handling.GPUS_ONLY,
    **cluster_only("resizePolicy", "securityContext", "imagePullPolicy"),
    **cluster_only("terminationMessagePath", "terminationMessagePolicy"),
    **dict.fromkeys(("startupProbe", "readinessProbe", "livenessProbe"), _PROBE),
    "env": {
        **honoured("name", "value"),
        "valueFrom": honoured("fieldRef", "resourceFieldRef", "secretKeyRef", "configMapKeyRef"),
    },
    "lifecycle": honoured("preStop"),
    "ports": honoured("name", "containerPort", "protocol"),
    "volumeMounts": {**honoured("name", "mountPath", "subPath"), **cluster_only("readOnly")},
}
_LOCAL_POD: Table = {
    **honoured("terminationGracePeriodSeconds", "serviceAccountName", "imagePullSecrets"),
    **cluster_only("affinity", "nodeName", "nodeSelector", "tolerations", "topologySpreadConstraints"),
    **cluster_only("priority", "priorityClassName", "preemptionPolicy", "schedulerName", "runtimeClassName"),
    **cluster_only("securityContext", "automountServiceAccountToken", "enableServiceLinks"),
    **cluster_only("hostIPC", "hostNetwork", "hostPID", "hostUsers", "shareProcessNamespace"),
    **cluster_only("resources", "resourceClaims", "overhead", "os"),
    "containers": _LOCAL_CONTAINER,
    "initContainers": {**_LOCAL_CONTAINER, **honoured("restartPolicy")},
    "volumes": honoured("name", "emptyDir", "hostPath", "configMap", "secret", "persistentVolumeClaim"),
}

_ONE_NODE = instead("each replica is one pod, with no workers")


def _our_route(_: object) -> str:
    return "needs Kubernetes with the Gateway API; the service answers at modelyard's own gateway only"


_COMPONENT: Table = {
    **honoured("storageUris", "timeout", "labels", "annotations"),
    # `plan.scaling` reports those of these that the chosen autoscaler has no use for.
    **honoured("minReplicas", "maxReplicas", "containerConcurrency"),
    **honoured("scaleMetric", "scaleMetricType", "scaleTarget", "autoScaling"),
    "deploymentStrategy": {**honoured("type"), "rollingUpdate": honoured("maxSurge", "maxUnavailable")},
    **honoured("canaryTrafficPercent", "name"),
    "logger": honoured("url", "mode", "metadataHeaders", "metadataAnnotations"),
    "batcher": {**honoured("maxBatchSize", "maxLatency"), "timeout": instead("the component's own applies")},
    "workerSpec": _ONE_NODE,
    "art": instead("no explainer runs. Give the explainer a container of its own"),
}

INFERENCE_SERVICE: Table = honoured("predictor", "transformer", "explainer", "canary")


def pod_table(names: Iterable[str], *, local: bool) -> Table:
    """`names` are the pod fields that are set. A cluster gets them all as they are."""
    return _LOCAL_POD if local else honoured(*names)


def component_table(pod: Table, container_names: Iterable[str], *, local: bool) -> Table:
    model: Table = {
        **(_LOCAL_CONTAINER if local else honoured(*container_names)),
        # `storage` is judged with the source, and `runtimeVersion` once the runtime is known.
        **honoured("modelFormat", "runtime", "runtimeVersion", "storageUri", "storage"),
        "protocolVersion": Handling.HONOURED,
    }
    return {**pod, **_COMPONENT, "model": model}


def runtime_table(pod: Table) -> Table:
    return {
        **pod,
        **honoured("supportedModelFormats", "protocolVersions", "disabled", "labels", "annotations"),
        "multiModel": instead(
            "only modelyard's model server loads TrainedModels", unless=lambda multi: not multi
        ),
        "workerSpec": _ONE_NODE,
    }


def llm_stage_table(pod: Table) -> Table:
    """The fields that an LLM service has at its top, and again under `prefill`."""
    return {
        **honoured("replicas", "labels", "annotations", "parallelism"),
        "rolloutStrategy": honoured("maxSurge", "maxUnavailable"),
        "template": pod,
        "scaling": Handling.HONOURED,
        "worker": pod,
    }


def llm_table(stage: Table, prefill: Table, *, http_routes: bool, pools: bool) -> Table:
    routing = Handling.HONOURED if http_routes or pools else _our_route
    no_pool = instead("the gateway chooses among this service's own replicas", unless=lambda pool: not pool)
    model = honoured("uri", "name", "criticality")
    return {
        **stage,
        **honoured("baseRefs"),
        "model": {
            **model,
            "lora": {**honoured("maxRank", "maxAdapters", "maxCpuAdapters"), "adapters": model},
        },
        "storageInitializer": honoured("enabled"),
        "prefill": prefill,
        # `plan.llm.tracing` reports an engine that cannot follow it.
        "tracing": honoured("exporter", "exporterEndpoint", "sampler", "samplerArg"),
        "router": {
            "gateway": {"refs": routing},
            "route": {"http": {"refs": routing, "spec": routing}, **honoured("group", "weight")},
            "scheduler": {
                # Those that describe the scheduler's pod share one note.
                **honoured("config", "template", "replicas", "tokenizer", "labels", "annotations"),
                "pool": Handling.HONOURED if pools else no_pool,
            },
        },
    }
