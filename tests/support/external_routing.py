"""Manifests for tests of external routing, and what others' controllers would write."""

from modelyard.cluster.kinds import AUTH_POLICY
from modelyard.resources import keys
from modelyard.resources.kinds import GATEWAY
from tests.support.planning import llm

OPEN = {keys.ENABLE_AUTH: "false"}
AUTHORINO = "authorino.kuadrant-system.svc.cluster.local"
ROUTE = "chat-kserve-route"


def settings(namespace="infra", **integrations):
    return {
        "integrations": {"externalRouting": True, **integrations},
        "parentGateways": [{"name": "edge", "namespace": namespace}],
    }


def chat(router=None, spec=None, annotations=None, **options):
    spec = {"router": {"route": {}, "scheduler": {}, **(router or {})}, **(spec or {})}
    return llm(spec=spec, annotations={keys.ROUTING: "external", **(annotations or {})}, **options)


def typed(kind, name, namespace, spec, status=None, **metadata):
    obj = {"apiVersion": kind.api_version, "kind": kind.name, "spec": spec}
    obj["metadata"] = {"name": name, "namespace": namespace, **metadata}
    return obj | ({"status": status} if status else {})


def gateway(*listeners, status=None, namespace="infra", **metadata):
    usual = {"name": "web", "protocol": "HTTP", "port": 80, "allowedRoutes": {"namespaces": {"from": "All"}}}
    spec = {"gatewayClassName": "istio", "listeners": [usual | each for each in listeners or [{}]]}
    return typed(GATEWAY, "edge", namespace, spec, status, **metadata)


def said(name, holds=True, reason="Said", message="", **more):
    condition = {"type": name, "status": str(holds), "reason": reason, "message": message}
    return condition | {"lastTransitionTime": "2026-01-01T00:00:00Z", **more}


def policy(name, target, content, *conditions, **target_fields):
    """`target` is "edge", the Gateway, or else a route. With no conditions it is accepted."""
    kind, namespace = ("Gateway", "infra") if target == "edge" else ("HTTPRoute", "team")
    reference = {"group": GATEWAY.group, "kind": kind, "name": target, **target_fields}
    status = {"conditions": list(conditions) or [said("Accepted")]}
    return typed(AUTH_POLICY, name, namespace, {"targetRef": reference, **content}, status)


def rules(way):
    return {"rules": {"authentication": {"way": {way: {}}}}}
