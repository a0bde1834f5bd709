"""The cluster's controller in the test's loop, against a control plane that has no node."""

import asyncio
import contextlib
import functools
import os
import secrets
from pathlib import Path

import msgspec
import yaml

from modelyard.cluster.kinds import GATEWAY_GROUP, REFERENCE_GRANT
from modelyard.cluster.wiring import cluster_controller
from modelyard.kube.client import Client
from modelyard.kube.errors import ApiError
from modelyard.resources import keys
from modelyard.resources.kinds import (
    NAMESPACE,
    POD,
    SERVED_KINDS,
    SERVICE_ACCOUNT,
    Kind,
    kind_of,
)
from modelyard.resources.settings import Settings
from modelyard.tasks import race
from tests.support.helm import rendered
from tests.support.paths import ROOT, SHARED_DATA
from tests.support.waiting import eventually

CRD = Kind("CustomResourceDefinition", "apiextensions.k8s.io", "v1", "customresourcedefinitions", False)
GATEWAY_HOST = "modelyard-internal.yard.svc.cluster.example"

_RBAC = [
    [
        Kind(name, "rbac.authorization.k8s.io", "v1", f"{name.lower()}s", role == "Role")
        for name in (role, f"{role}Binding")
    ]
    for role in ("ClusterRole", "Role")
]
_NEED_RULES = ("adoptKserve", "integrations")
_OURS = ROOT / "charts" / "modelyard" / "definitions"
# The public data has no CRD for this kind, so a schemaless one stands in.
_GRANTS = {
    "apiVersion": CRD.api_version,
    "kind": CRD.name,
    "metadata": {
        "name": REFERENCE_GRANT.qualified_plural,
        "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
    },
    "spec": {
        "group": GATEWAY_GROUP,
        "scope": "Namespaced",
        "names": {"kind": REFERENCE_GRANT.name, "plural": REFERENCE_GRANT.plural},
        "versions": [
            {
                "name": REFERENCE_GRANT.version,
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
                },
            }
        ],
    },
}


@functools.cache
def _chart(settings):
    return rendered({"crds": {"install": False}, "settings": msgspec.json.decode(settings)})


def our_crds():
    return read_crds(*_OURS.glob("*.yaml"))


@functools.cache
def upstream_crds():
    """KServe's for the kinds that get a status, and the Gateway API's."""
    theirs = read_crds(
        *(SHARED_DATA / f"crds/kserve/{kind.group}_{kind.plural}.yaml" for kind in SERVED_KINDS)
    )
    for crd in theirs:
        # We write only the status, and the server takes many seconds over the spec's megabyte of schema.
        fields = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
        fields["spec"] = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    crds = [*our_crds(), *theirs, *read_crds(SHARED_DATA / "crds/gateway/gatewayapi_httproute.yaml"), _GRANTS]
    return list({crd["metadata"]["name"]: crd for crd in crds}.values())


def read_crds(*paths):
    crds = [crd for path in paths for crd in yaml.load_all(path.read_bytes(), yaml.CSafeLoader) if crd]
    for crd in crds:
        # No webhook runs here, and each version of the larger kinds takes the server seconds to load.
        crd["spec"].pop("conversion", None)
        crd["spec"]["versions"] = [version for version in crd["spec"]["versions"] if version["storage"]]
    return crds


def connect():
    return Client(Path(os.environ["APISERVER_KUBECONFIG"]))


@contextlib.contextmanager
def crds_installed(crds):
    """In an event loop of its own, so that several tests can share them."""
    with asyncio.Runner() as runner:
        stack = contextlib.AsyncExitStack()
        try:
            client = runner.run(stack.enter_async_context(connect()))
            runner.run(stack.enter_async_context(installed(client, crds)))
            yield
        finally:
            runner.run(stack.aclose())


@contextlib.asynccontextmanager
async def installed(client, crds):
    names = [crd["metadata"]["name"] for crd in crds]

    async def present():
        # Whole, these objects are megabytes each.
        brief = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}
        listing = await client.request("GET", CRD.path(), headers=brief)
        return {crd["metadata"]["name"] for crd in listing["items"] or ()} & set(names)

    async def remove():
        for name in await present():
            await client.delete(CRD, "", name)

        async def gone():
            return not await present()

        await eventually(gone, 60)

    async def served(spec):
        with contextlib.suppress(ApiError):
            listing = await client.request("GET", f"/apis/{spec['group']}/{spec['versions'][0]['name']}")
            return spec["names"]["plural"] in [each["name"] for each in listing["resources"]]

    await remove()
    try:
        for crd in crds:
            await client.create(CRD, crd)
        for crd in crds:
            await eventually(functools.partial(served, crd["spec"]), 60)
        yield
    finally:
        await remove()


class Rig:
    """One namespace, which holds the services and stands for the system's too."""

    def __init__(self, client, controllers_client, namespace):
        self.client = client
        self.namespace = namespace
        # It acts as a user who has only the chart's roles.
        self.controllers_client = controllers_client
        controllers_client._http.headers["Impersonate-User"] = namespace

    async def _grant_the_charts_roles(self, settings):
        chart = _chart(msgspec.json.encode({k: v for k, v in settings.items() if k in _NEED_RULES}))
        for role, binding in _RBAC:
            rules = chart[role.name, "modelyard-controller"]["rules"]
            # A binding's role cannot change, so the role is this rig's own.
            named = {"metadata": {"name": self.namespace}}
            reference = {"apiGroup": role.group, "kind": role.name, "name": self.namespace}
            subjects = [{"apiGroup": role.group, "kind": "User", "name": self.namespace}]
            await self.apply(named | {"rules": rules}, role)
            await self.apply(named | {"roleRef": reference, "subjects": subjects}, binding)

    @contextlib.asynccontextmanager
    async def controller(self, **settings):
        await self._grant_the_charts_roles(settings)
        controller = cluster_controller(
            self.controllers_client,
            namespace=self.namespace,
            image="yard:1",
            image_pull_policy="Never",
            gateway_url="http://models.example.com",
            internal_gateway=f"{GATEWAY_HOST}:80",
            settings=msgspec.convert(settings, Settings),
        )
        task = asyncio.create_task(race(controller.watch(), controller.lead()))
        try:
            yield
        finally:
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task

    async def apply(self, obj, kind=None):
        kind = kind or kind_of(obj)
        return await self.client.apply(kind, self._placed(kind, obj), "test")

    async def create(self, kind, obj):
        return await self.client.create(kind, self._placed(kind, obj))

    def _placed(self, kind, obj):
        metadata = obj["metadata"] | ({"namespace": self.namespace} if kind.namespaced else {})
        return {"apiVersion": kind.api_version, "kind": kind.name} | obj | {"metadata": metadata}

    async def get(self, kind, name):
        return await self.client.get(kind, self.namespace, name)

    async def edit(self, kind, name, patch, subresource=""):
        return await self.client.merge(kind, self.namespace, name, patch, subresource)

    async def wait(self, kind, name, condition=lambda obj: True):
        async def check():
            obj = await self.get(kind, name)
            assert obj, f"there is no {kind.name} {name}"
            assert condition(obj), str(obj.get("status") or obj)
            return obj

        return await eventually(check)

    async def gone(self, kind, name):
        async def check():
            return await self.get(kind, name) is None

        await eventually(check)

    async def run_pod(self, workload, which=lambda pod: True):
        """Do a kubelet's part."""

        async def pods():
            listing = await self.client.list(POD, self.namespace, labelSelector=f"{keys.WORKLOAD}={workload}")
            return list(filter(which, listing["items"]))

        (pod,) = await eventually(pods)
        status = {"podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]}
        return await self.client.set_status(POD, pod, status)


@contextlib.asynccontextmanager
async def rig_in_new_namespace(client, controllers_client, crds):
    name = f"backend-{secrets.token_hex(4)}"
    await client.create(NAMESPACE, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    rig = Rig(client, controllers_client, name)
    try:
        await rig.apply({"metadata": {"name": "default"}}, SERVICE_ACCOUNT)
        yield rig
    finally:
        # A namespace takes seconds to go, and the next test's controller must not find its services.
        for spec in (crd["spec"] for crd in crds if crd["spec"]["scope"] == "Namespaced"):
            version = spec["versions"][0]["name"]
            await client.request(
                "DELETE", f"/apis/{spec['group']}/{version}/namespaces/{name}/{spec['names']['plural']}"
            )
        await client.delete(NAMESPACE, "", name)


def condition(service, name):
    return next((c for c in service.get("status", {}).get("conditions", ()) if c["type"] == name), {})
