"""The frame for integrations on a real API server, with an integration that uses every part of it."""

import pytest

from modelyard.cluster.integrations import catalog
from modelyard.cluster.integrations.contracts import Integration, Watch
from modelyard.cluster.integrations.sharing import MANAGED, USERS
from modelyard.resources import keys
from modelyard.resources.kinds import (
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    CONFIG_MAP,
    INFERENCE_SERVICE,
    SECRET,
    SERVICE_ACCOUNT,
    Kind,
)
from tests.support.cluster_rig import crds_installed, installed, our_crds
from tests.support.integration_rig import (
    nothing_is_left,
    schemaless_crd,
    strict_rig,
    writes_of_a_second_reconcile,
)
from tests.support.planning import sklearn
from tests.support.waiting import eventually

pytestmark = pytest.mark.apiserver

WIDGET = Kind("Widget", "example.com", "v1", "widgets")
SHARED = (SERVICE_ACCOUNT, SECRET, CONFIG_MAP, CLUSTER_ROLE)
SOURCE = "example.com/source"


def token(name):
    metadata = {"name": name, "annotations": {"kubernetes.io/service-account.name": "reader"}}
    return SECRET, {"metadata": metadata, "type": "kubernetes.io/service-account-token"}


def shared(scene):
    yield SERVICE_ACCOUNT, {"metadata": {"name": "reader"}}
    yield token("shared-token")
    yield CONFIG_MAP, {"metadata": {"name": scene.namespace, "namespace": "default"}, "data": {"a": "b"}}
    yield CLUSTER_ROLE, {"metadata": {"name": f"{scene.namespace}-shared"}, "rules": []}


def standing(place):
    if source := place.objects.get(CONFIG_MAP, place.namespace, "source"):
        yield CONFIG_MAP, {"metadata": {"name": "copy"}, "data": source["data"]}
        yield WIDGET, {"metadata": {"name": "copy"}, "spec": source["data"]}


TRIAL = Integration(
    is_on=lambda settings: True,
    watches=[Watch(CONFIG_MAP, labels=SOURCE)],
    owned=lambda scene: [token(f"{scene.name}-token"), (WIDGET, {"metadata": {"name": scene.name}})],
    owned_kinds=[SECRET, WIDGET],
    shared=shared,
    standing=standing,
    shared_kinds=[*SHARED, WIDGET],
)


@pytest.fixture(scope="module")
def crds():
    with crds_installed(wanted := our_crds()):
        yield wanted


@pytest.fixture
async def rig(crds, monkeypatch):
    monkeypatch.setattr(catalog, "INTEGRATIONS", [TRIAL])
    async with strict_rig(crds) as rig:
        # The chart has no rules for this integration.
        binding = {
            "metadata": {"name": f"{rig.namespace}-admin"},
            "roleRef": {"apiGroup": CLUSTER_ROLE.group, "kind": CLUSTER_ROLE.name, "name": "cluster-admin"},
            "subjects": [{"apiGroup": CLUSTER_ROLE.group, "kind": "User", "name": rig.namespace}],
        }
        await rig.apply(binding, CLUSTER_ROLE_BINDING)
        yield rig


def iris(name):
    return sklearn({"storageUri": "https://models.example.com/iris.joblib"}, name=name)


def users(*names):
    return lambda obj: (
        [each.partition("/")[2] for each in obj["metadata"]["annotations"][USERS].split()] == [*names]
    )


async def test_shared_objects_go_with_their_last_user_even_while_no_controller_runs(rig):
    for name in ("one", "two"):
        await rig.apply(iris(name))
    async with rig.controller():
        await rig.wait(CLUSTER_ROLE, f"{rig.namespace}-shared", users("one", "two"))
        tokens = [await rig.wait(SECRET, n, lambda s: "data" in s) for n in ("shared-token", "one-token")]
        await rig.client.merge(CONFIG_MAP, "default", rig.namespace, {"data": {"a": "c", "more": "d"}})

        async def repaired():
            return (await rig.client.get(CONFIG_MAP, "default", rig.namespace))["data"] == {"a": "b"}

        await eventually(repaired)
        for name in ("one", "two"):
            await rig.wait(INFERENCE_SERVICE, name, lambda service: "status" in service)

    writes = await writes_of_a_second_reconcile(rig, "one")
    assert not [each for each in writes if not each.endswith("/status")]
    assert [(await rig.get(SECRET, t["metadata"]["name"]))["data"] for t in tokens] == [
        each["data"] for each in tokens
    ]

    await rig.edit(INFERENCE_SERVICE, "one", {"metadata": {"annotations": {keys.STOP: "true"}}})
    async with rig.controller():
        await rig.wait(CLUSTER_ROLE, f"{rig.namespace}-shared", users("two"))
        await rig.gone(SECRET, "one-token")
    await rig.client.delete(INFERENCE_SERVICE, rig.namespace, "two")
    async with rig.controller():
        await nothing_is_left(rig, *SHARED)
        await nothing_is_left(rig, CONFIG_MAP, namespace="default")


async def test_standing_objects_follow_their_source_a_late_crd_and_an_opt_out(rig):
    await rig.create(CONFIG_MAP, {"metadata": {"name": "source", "labels": {SOURCE: ""}}, "data": {"a": "1"}})
    async with rig.controller():
        await rig.wait(CONFIG_MAP, "copy")
        async with installed(rig.client, [schemaless_crd(WIDGET)]):
            await rig.wait(WIDGET, "copy")
            await rig.edit(CONFIG_MAP, "copy", {"metadata": {"labels": {MANAGED: "false"}}})
            await rig.edit(CONFIG_MAP, "source", {"data": {"a": "2"}})
            await rig.wait(WIDGET, "copy", lambda widget: widget["spec"] == {"a": "2"})
            await rig.client.delete(CONFIG_MAP, rig.namespace, "source")
            await rig.gone(WIDGET, "copy")
    assert (await rig.get(CONFIG_MAP, "copy"))["data"] == {"a": "1"}
