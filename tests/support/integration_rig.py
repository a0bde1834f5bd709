"""What every integration must show on a real API server, where the controller has only the chart's roles."""

import contextlib
from unittest import mock

from modelyard.control.children import APPLIED, OURS, owner_of
from modelyard.control.reconciler import Reconciler
from modelyard.kube.informer import key_of
from tests.support.cluster_rig import CRD, connect, read_crds, rig_in_new_namespace
from tests.support.paths import SHARED_DATA
from tests.support.waiting import eventually


def real_crds(*names):
    """Each name is a path under the public data's `crds`, without its ending."""
    return read_crds(*(SHARED_DATA / f"crds/{name}.yaml" for name in names))


def schemaless_crd(kind):
    """A stand-in for a CRD that the public data lacks. It checks nothing."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": kind.version, "served": True, "storage": True, "subresources": {"status": {}}}
    spec = {
        "group": kind.group,
        "scope": "Namespaced" if kind.namespaced else "Cluster",
        "names": {"kind": kind.name, "plural": kind.plural},
        "versions": [version | {"schema": schema}],
    }
    metadata = {"name": kind.qualified_plural}
    return {"apiVersion": CRD.api_version, "kind": CRD.name, "metadata": metadata, "spec": spec}


@contextlib.asynccontextmanager
async def strict_rig(crds):
    """A rig whose controller's writes are validated strictly, and listed in `rig.writes`."""
    async with connect() as client, connect() as other, rig_in_new_namespace(client, other, crds) as rig:
        rig.writes = []

        async def on_request(request):
            if request.method != "GET" and "/events" not in request.url.path:
                rig.writes.append(f"{request.method} {request.url.path}")
                request.url = request.url.copy_add_param("fieldValidation", "Strict")

        other._http.event_hooks["request"].append(on_request)
        # A kind that is absent is otherwise asked for only every few seconds.
        with mock.patch("modelyard.kube.follower._ABSENT_KIND_SECONDS", 0.3):
            yield rig


async def writes_of_a_second_reconcile(rig, *names, **settings):
    """Starts a fresh controller, which has only the API to go by, and lets it reconcile those services."""
    done, reconcile = [], Reconciler.reconcile

    async def noted(self, key):
        delay = await reconcile(self, key)
        done.append(key)
        return delay

    rig.writes.clear()
    with mock.patch.object(Reconciler, "reconcile", noted):
        async with rig.controller(**settings):
            await eventually(lambda: all((rig.namespace, name) in done for name in names))
    return list(rig.writes)


async def delete_with_children(rig, kind, name, child_kinds):
    """Does the garbage collector's part, which takes up to half a minute to learn of new kinds."""
    uid = (await rig.get(kind, name))["metadata"]["uid"]
    await rig.client.delete(kind, rig.namespace, name)
    for each in child_kinds:
        for child in (await rig.client.list(each, rig.namespace))["items"]:
            if owner_of(child).get("uid") == uid:
                await rig.client.delete(each, *key_of(child))


async def nothing_is_left(rig, *kinds, namespace=None):
    """Waits until no object of these kinds is planned, in the rig's namespace or at the cluster's scope."""

    async def check():
        where = namespace or rig.namespace
        lists = [await rig.client.list(kind, where, labelSelector=OURS) for kind in kinds]
        # The rig's namespace is the system's too, so it also has the controller's own Secrets.
        left = [
            f"{obj['kind']} {obj['metadata']['name']}"
            for each in lists
            for obj in each["items"]
            if APPLIED in obj["metadata"].get("annotations", ())
        ]
        assert not left, left
        return True

    await eventually(check, 60)
