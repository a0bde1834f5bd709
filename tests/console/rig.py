"""The services of the console's tests."""

from pathlib import Path

from modelyard.resources import keys, kinds
from modelyard.resources.tenant import DEFAULT_TENANT
from tests.support import maas
from tests.support.graphs import graph, node
from tests.support.manifests import inference_service, llm_service, python_container
from tests.support.store import manifest

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
_PARROT = (Path(__file__).parent / "parrot.py").read_text()


def parrot(yard, name, version="1", annotations=None, labels=None, **fields):
    env = {"name": "WORDS", "value": MARKUP}, {"name": "VERSION", "value": version}
    predictor = {"containers": [python_container(yard, _PARROT, *env)], **fields}
    return inference_service(name, predictor, annotations, labels)


def create(yard, obj):
    """Quicker than the command."""
    kind = kinds.kind_of(obj)
    namespace = obj["metadata"].get("namespace", "default") if kind.namespaced else None
    yard.api("POST", kind.path(namespace), json=obj).raise_for_status()


def working(yard):
    engine = {
        "image": yard.image,
        "command": ["modelyard", "simulate"],
        "args": ["--model=talker", "--mode=echo", "--time-scale=0"],
    }
    # Both branches lead to one node, so the calls alone do not tell which was taken.
    root = node(
        "Switch",
        {"name": "left", "condition": "left", "nodeName": "both"},
        {"name": "right", "condition": "right", "nodeName": "both"},
    )
    both = node("Ensemble", {"name": MARKUP, "serviceName": "parrot"}, "closed")
    return [
        manifest(kinds.NAMESPACE, DEFAULT_TENANT),
        parrot(yard, "parrot"),
        parrot(yard, "closed", annotations={keys.ENABLE_AUTH: "true"}),
        parrot(yard, "private", labels={keys.VISIBILITY[0]: "cluster-local"}),
        llm_service("talker", "talker", engine),
        maas.moved(graph(root, {"both": both}), namespace="default"),
    ]


def offer():
    talker, users = ["default/talker"], ["ann", "modelyard-admin"]
    terms = {"tokenRateLimits": [{"limit": 5000, "window": "1h"}], "billingRate": {"perToken": "0.5"}}
    return [
        maas.model_ref(*talker),
        maas.policy(models=talker, users=users),
        maas.subscription(models=talker, terms=terms, owner={"users": users}),
    ]


def broken(yard):
    return inference_service("broken", {"containers": [python_container(yard, f"exit({MARKUP!r})")]})
