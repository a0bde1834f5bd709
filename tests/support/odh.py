"""What a cluster with OpenShift, Open Data Hub and KEDA holds, for tests of those integrations."""

import base64

from modelyard.resources import keys
from tests.support.planning import llm, sklearn

EXPOSED = {keys.VISIBILITY[0]: "exposed"}
CLOSED = {keys.ENABLE_AUTH: "true"}
EXTERNAL = {keys.ENABLE_AUTH: "false", keys.ROUTING: "external"}
S3 = {
    "AWS_ACCESS_KEY_ID": "the-id",
    "AWS_SECRET_ACCESS_KEY": "the-key",
    "AWS_S3_ENDPOINT": "https://minio.team.svc:9000",
    "AWS_S3_BUCKET": "models",
    "AWS_DEFAULT_REGION": "eu-west-1",
}


def encoded(data):
    return {key: base64.b64encode(text.encode()).decode() for key, text in data.items()}


def decoded(secret):
    return {key: base64.b64decode(text).decode() for key, text in secret["data"].items()}


def core(kind, name, metadata=None, **fields):
    metadata = {"name": name, "namespace": "team", **(metadata or {})}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}


def data_connection(name="store", data=S3, dashboard="true"):
    labels = {"opendatahub.io/managed": "true", "opendatahub.io/dashboard": dashboard}
    return core("Secret", name, {"labels": labels}, data=encoded(data))


def gateways_service(name, **metadata):
    metadata = {"namespace": keys.SYSTEM_NAMESPACE, **metadata}
    return core("Service", name, metadata, spec={"ports": [{"port": 80}]})


def scaled_by(backend="prometheus", **metadata):
    metric = {"backend": backend, "serverAddress": "https://thanos:9092", "query": "sum(waiting)"}
    metrics = [{"type": "External", "external": {"metric": metric, "target": {"value": "2"}}}]
    predictor = {"maxReplicas": 3, "autoScaling": {"metrics": metrics}}
    return sklearn({"storageUri": "s3://models/iris"}, predictor, **metadata)


def llm_scaled_by(trigger="prometheus", spec=None, **metadata):
    keda = {"triggers": [{"type": trigger, "metadata": {"query": "sum(waiting)"}}]}
    return llm(spec={"scaling": {"maxReplicas": 3, "keda": keda}, **(spec or {})}, **metadata)


def gateway(namespace, admits="All", **metadata):
    listener = {
        "name": "http",
        "port": 80,
        "protocol": "HTTP",
        "allowedRoutes": {"namespaces": {"from": admits}},
    }
    spec = {"gatewayClassName": "istio", "listeners": [listener]}
    metadata = {"name": "edge", "namespace": namespace, **metadata}
    return {
        "apiVersion": "gateway.networking.k8s.io/v1",
        "kind": "Gateway",
        "metadata": metadata,
        "spec": spec,
    }


def routed_by(namespace):
    refs = [{"name": "edge", "namespace": namespace}]
    return {"router": {"gateway": {"refs": refs}, "route": {}, "scheduler": {}}}
