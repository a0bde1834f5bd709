"""The console, in both modes, with the rights of whoever signs in."""

import contextlib

import pytest

from modelyard.resources import keys, kinds
from modelyard.resources.tenant import DEFAULT_TENANT
from tests.e2e.test_keys import account
from tests.e2e.test_llm_routing import simulated
from tests.support import maas
from tests.support.console import ConsoleUser, model_status, yard_token
from tests.support.manifests import IRIS_V2, inference_service, llm_service, model
from tests.support.store import manifest
from tests.support.waiting import until

pytestmark = pytest.mark.slow

CHAT = {"model": "talker", "messages": [{"role": "user", "content": "hello"}], "max_tokens": 5}


@contextlib.contextmanager
def administrator(yard, name):
    """A token with every right."""
    if yard.mode == "local":
        yield yard_token(yard)
        return
    _, token = account(yard, f"{name}-admin")
    whose = f"--serviceaccount={yard.namespace}:{name}-admin"
    yard.kubectl("create", "clusterrolebinding", yard.namespace, "--clusterrole=cluster-admin", whose)
    try:
        yield token
    finally:
        yard.kubectl("delete", "clusterrolebinding", yard.namespace)


def test_the_console_shows_calls_and_stops(yard, name):
    iris, llm = f"isvc/{name}", f"llmisvc/{name}-llm"
    closed = inference_service(name, model(yard.model_uri("logistic")), {keys.ENABLE_AUTH: "true"})
    (engine,) = simulated(yard, "--model", "talker")["containers"]
    services = [closed, llm_service(f"{name}-llm", "talker", engine)]
    yard.apply(services, wait=False)

    with (
        yard.console() as url,
        administrator(yard, name) as token,
        contextlib.closing(ConsoleUser(url, yard.namespace, token=token)) as user,
    ):

        def states():
            listed = user.read("/services", namespace=yard.namespace)["services"]
            return {each["name"]: each["state"] for each in listed}

        until(lambda: states() == {name: "Ready", f"{name}-llm": "Ready"}, 120)
        (replica,) = user.service(iris)["replicas"]["items"]
        assert "text" in user.service(iris, "/log", pod=replica["name"], container=replica["telling"])

        assert user.call(iris, "metadata").json()["inputs"][0]["shape"] == [-1, 4]
        assert user.call(iris, "infer", IRIS_V2).json()["outputs"][0]["data"] == [1, 1]
        assert user.call(llm, "chat", CHAT | {"stream": True}).text.endswith("data: [DONE]\n\n")
        until(lambda: (user.total(iris, "requests"), user.total(llm, "tokens")) == (2, 5))
        assert len(user.read("/usage", days=3)["days"]) == 3

        if yard.mode == "cluster":
            check_a_viewer(yard, url, name)
        assert user.act(iris, "stop").status_code == 200
        until(lambda: user.service(iris)["state"] == "Stopped")
        until(
            lambda: yard.post(f"/{yard.namespace}/{name}/v2/models/{name}/infer", IRIS_V2).status_code == 404
        )


def check_a_viewer(yard, url, name):
    """On one machine, the store has no user but the yard's owner."""
    who, token = account(yard, name)
    iris, llm, offered = f"isvc/{name}", f"llmisvc/{name}-llm", f"{yard.namespace}/{name}-llm"
    with contextlib.closing(ConsoleUser(url, yard.namespace, token=token)) as viewer:
        assert viewer.signed_in.json()["user"] == who
        assert viewer.get("/services").status_code == 403
        assert len(viewer.read("/services", namespace=yard.namespace)["services"]) == 2
        assert viewer.get(f"/services/isvc/default/{name}/counters").status_code == 403
        assert model_status(viewer.call(iris, "infer", IRIS_V2)) == 200
        assert viewer.act(iris, "stop").status_code == viewer.get("/usage").status_code == 403
        counters = viewer.service(llm, "/counters")
        assert len(counters["counters"]) == len(yard.parts("gateway"))
        assert "pods/proxy" in counters["notes"][0]

        yard.api("POST", kinds.NAMESPACE.path(), json=manifest(kinds.NAMESPACE, DEFAULT_TENANT))
        yard.apply(maas.model_ref(offered), wait=False)
        subscriptions = kinds.MAAS_SUBSCRIPTION.path(DEFAULT_TENANT)
        yard.api("POST", subscriptions, json=maas.subscription(name, [offered], owner={"users": [who]}))
        try:
            until(lambda: viewer.post("/keys", json={"name": "own", "subscription": name}).is_success, 60)
            quotas = {each["name"]: each["models"] for each in viewer.read("/subscriptions")["items"]}
            assert quotas[name] == {offered: {"rates": [{"limit": 100, "seconds": 60}]}}
            for_another = {"name": "theirs", "user": "somebody", "subscription": name}
            assert viewer.post("/keys", json=for_another).status_code == 403
            (key,) = viewer.read("/keys")["items"]
            assert viewer.delete(f"/keys/{key['id']}").status_code == 200
            assert [each["status"] for each in viewer.read("/keys")["items"]] == ["revoked"]
        finally:
            yard.api("DELETE", f"{subscriptions}/{name}")
            yard.api("DELETE", f"{kinds.MAAS_MODEL_REF.path(yard.namespace)}/{name}-llm")
