"""The integrations for the Prometheus Operator, KEDA, OpenShift and Open Data Hub, under their real CRDs."""

import asyncio
import contextlib
import ssl
from datetime import timedelta

import pytest
import yaml

from modelyard import pki
from modelyard.cluster.gateway_certificates import GatewayCertificates
from modelyard.cluster.integrations import catalog, service_ca
from modelyard.cluster.integrations.keda_auth import NAME, TRIGGER_AUTHENTICATION
from modelyard.cluster.integrations.monitoring import POD_MONITOR
from modelyard.cluster.integrations.openshift_routes import ROUTE
from modelyard.cluster.integrations.sharing import USERS, is_unmanaged
from modelyard.cluster.kinds import DEPLOYMENT, SERVICE
from modelyard.gateway.tls import Tls
from modelyard.http.sockets import listen
from modelyard.plan.lookup import StaticLookup
from modelyard.plan.planner import plan
from modelyard.plan.types import Environment
from modelyard.resources import keys
from modelyard.resources.kinds import (
    ACCESS_REVIEW,
    CONFIG_MAP,
    GATEWAY,
    INFERENCE_SERVICE,
    LLM_SERVICE,
    ROLE,
    ROLE_BINDING,
    SECRET,
    SERVICE_ACCOUNT,
    TOKEN_REVIEW,
)
from modelyard.resources.settings import Integrations, Settings
from modelyard.tasks import race
from tests.support import helm
from tests.support.cluster_rig import CRD, GATEWAY_HOST, condition, crds_installed, installed, our_crds
from tests.support.gateway_rig import running_rig
from tests.support.integration_rig import (
    nothing_is_left,
    real_crds,
    strict_rig,
    writes_of_a_second_reconcile,
)
from tests.support.odh import (
    CLOSED,
    EXPOSED,
    EXTERNAL,
    core,
    data_connection,
    decoded,
    encoded,
    gateway,
    gateways_service,
    llm_scaled_by,
    routed_by,
    scaled_by,
)
from tests.support.paths import SHARED_DATA, needs_shared_data
from tests.support.planning import llm, sklearn
from tests.support.waiting import eventually

pytestmark = [pytest.mark.apiserver, needs_shared_data]

ON = dict.fromkeys(
    ("monitoring", "kedaAuth", "openshiftRoutes", "serviceCa", "caBundle", "storageConfig"), True
)
AUTHENTICATION = (SERVICE_ACCOUNT, SECRET, ROLE, ROLE_BINDING, TRIGGER_AUTHENTICATION)
SOURCE = core("ConfigMap", "odh-trusted-ca-bundle", data={"ca-bundle.crt": "one"})
STOP = {"metadata": {"annotations": {keys.STOP: "true"}}}


@pytest.fixture(scope="module")
def crds():
    with crds_installed(wanted := our_crds()):
        yield wanted


@pytest.fixture(scope="module")
def chart():
    tls = {"tls": {"enabled": True}}
    return helm.rendered({"crds": {"install": False}, "gateway": tls, "settings": {"integrations": ON}})


def platforms_crds():
    documents = yaml.load_all((SHARED_DATA / "crds/keda/keda.yaml").read_bytes(), yaml.CSafeLoader)
    return [
        *(each for each in documents if each and each["kind"] == CRD.name),
        *real_crds(
            "keda/keda.sh_triggerauthentications",
            "monitoring/monitoring.coreos.com_podmonitors",
            "openshift/route.openshift.io_routes",
            "gateway/gatewayapi_gateway",
            "gateway/gatewayapi_httproute",
            "inference/inference.networking.k8s.io_inferencepools",
        ),
    ]


async def ask(rig, kind, spec):
    review = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {}, "spec": spec}
    return (await rig.client.request("POST", kind.path(), body=review))["status"]


async def test_from_no_crds_to_nothing_left(crds, chart):
    settings = {"integrations": ON}
    async with strict_rig(crds) as rig, contextlib.AsyncExitStack() as stack:
        route = f"iris.{rig.namespace}"
        for obj in (SOURCE, data_connection(), scaled_by(labels=EXPOSED), llm_scaled_by()):
            await rig.apply(obj)
        await rig.apply(gateways_service("modelyard"), SERVICE)
        async with rig.controller(**settings):
            for kind, name in ((INFERENCE_SERVICE, "iris"), (LLM_SERVICE, "chat")):
                service = await rig.wait(kind, name, lambda obj: condition(obj, "UpToDate"))
                assert condition(service, "UpToDate").get("reason") != "UpdateFailed"
            assert not [
                each for each in rig.writes if "coreos" in each or "openshift" in each or NAME in each
            ]

            await stack.enter_async_context(installed(rig.client, platforms_crds()))
            owners = {"iris-modelyard": "iris", "chat-modelyard": "chat", "modelyard-gateway": "modelyard"}
            for name, owner in owners.items():
                assert (await rig.wait(POD_MONITOR, name))["metadata"]["ownerReferences"][0]["name"] == owner
            await rig.wait(POD_MONITOR, "modelyard-controller")
            url = f"https://{(await rig.wait(ROUTE, route))['spec']['host']}"
            await rig.wait(INFERENCE_SERVICE, "iris", lambda obj: obj["status"]["url"] == url)
            for kind in AUTHENTICATION:
                await rig.wait(
                    kind, NAME, lambda obj: len(obj["metadata"]["annotations"][USERS].split()) == 2
                )
            await rig.wait(SECRET, "storage-config", lambda obj: keys.MERGED_BUNDLE in decoded(obj)["store"])

            # What KEDA would send is a real token, of a user whom OpenShift's querier would let in.
            files = decoded(await rig.wait(SECRET, NAME, lambda obj: "data" in obj))
            references = (await rig.get(TRIGGER_AUTHENTICATION, NAME))["spec"]["secretTargetRef"]
            given = {each["parameter"]: files[each["key"]] for each in references}
            assert "BEGIN CERTIFICATE" in given["ca"]
            user = (await ask(rig, TOKEN_REVIEW, {"token": given["bearerToken"]}))["user"]["username"]
            for namespace in (rig.namespace, "default"):
                right = {"namespace": namespace, "verb": "get", "group": "metrics.k8s.io", "resource": "pods"}
                review = await ask(rig, ACCESS_REVIEW, {"user": user, "resourceAttributes": right})
                assert review["allowed"] == (namespace == rig.namespace)

        writes = await writes_of_a_second_reconcile(rig, "iris", "chat", "", **settings)
        # A status follows the pods, which the cluster's own controllers are still making.
        assert not [each for each in writes if not each.endswith("/status")]

        # Apart from the rest, as external routing's rights would hide a lack in those for KEDA.
        async with rig.controller(integrations=ON | {"externalRouting": True}):
            await rig.apply(gateway(rig.namespace), GATEWAY)
            await rig.apply(llm(spec=routed_by(rig.namespace), annotations=EXTERNAL, name="outside"))
            for name in ("edge-metrics", "outside-modelyard"):
                await rig.wait(POD_MONITOR, name)
            await rig.edit(LLM_SERVICE, "outside", STOP)
            for name in ("edge-metrics", "outside-modelyard"):
                await rig.gone(POD_MONITOR, name)

        async with rig.controller(**settings):
            await rig.edit(CONFIG_MAP, "odh-trusted-ca-bundle", {"data": {"odh-ca-bundle.crt": "two"}})
            await rig.wait(
                CONFIG_MAP, keys.MERGED_BUNDLE, lambda obj: obj["data"]["cabundle.crt"] == "one\n\ntwo"
            )

            await rig.edit(INFERENCE_SERVICE, "iris", STOP)
            await rig.gone(ROUTE, route)
            await rig.gone(POD_MONITOR, "iris-modelyard")
            await rig.wait(SECRET, NAME, lambda obj: "iris" not in obj["metadata"]["annotations"][USERS])
            assert decoded(await rig.get(SECRET, NAME))["token"] == given["bearerToken"]

            # The garbage collector takes half a minute to learn of new kinds, so it is not waited for.
            await rig.edit(LLM_SERVICE, "chat", STOP)
            await rig.client.delete(SECRET, rig.namespace, "store")
            await rig.client.delete(SERVICE, rig.namespace, "modelyard")
            await nothing_is_left(rig, POD_MONITOR, ROUTE, CONFIG_MAP, *AUTHENTICATION)

            await rig.edit(
                INFERENCE_SERVICE, "iris", {"metadata": {"annotations": {**CLOSED, keys.STOP: None}}}
            )
            await rig.apply(chart["Service", "modelyard-https"], SERVICE)
            authority = pki.new_authority("test", timedelta(days=1)).certificate.decode()
            await rig.apply(core("Secret", "modelyard-tls", data=encoded({"ca.crt": authority})))
            await rig.wait(
                ROUTE, route, lambda obj: obj["spec"]["tls"].get("destinationCACertificate") == authority
            )
            await rig.wait(TRIGGER_AUTHENTICATION, NAME)

            # It is hidden though it cannot be planned, and keeps the rest.
            hidden = {"labels": {keys.VISIBILITY[0]: "cluster-local"}}
            broken = {"predictor": {"model": {"runtime": "missing"}}}
            await rig.edit(INFERENCE_SERVICE, "iris", {"metadata": hidden, "spec": broken})
            await rig.gone(ROUTE, route)
            await rig.wait(
                INFERENCE_SERVICE,
                "iris",
                lambda obj: condition(obj, "UpToDate").get("reason") == "RuntimeNotFound",
            )
            assert await rig.get(TRIGGER_AUTHENTICATION, NAME)
            await rig.client.delete(INFERENCE_SERVICE, rig.namespace, "iris")
            await nothing_is_left(rig, ROUTE, CONFIG_MAP, *AUTHENTICATION)


def test_monitors_and_routes_name_ports_that_the_chart_has(chart):
    objects = StaticLookup(chart.values())
    environment = Environment(
        "cluster", Settings(integrations=Integrations(monitoring=True, openshift_routes=True))
    )
    monitors = [
        obj["spec"] for _, obj in catalog.standing(keys.SYSTEM_NAMESPACE, environment, lambda _: objects)
    ]
    for spec, part in zip(monitors, ("gateway", "controller"), strict=True):
        pod = chart["Deployment", f"modelyard-{part}"]["spec"]["template"]
        assert spec["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
        assert spec["podMetricsEndpoints"][0]["port"] in [
            each["name"] for each in pod["spec"]["containers"][0]["ports"]
        ]
    for annotations, listener in (({}, "public"), (CLOSED, "public-tls")):
        service = sklearn(labels=EXPOSED, annotations=annotations)
        ((_, route),) = catalog.shared(
            service, plan(service, objects, environment), environment, lambda _: objects
        )
        (port,) = chart["Service", route["spec"]["to"]["name"]]["spec"]["ports"]
        assert (port["name"], port["targetPort"]) == (route["spec"]["port"]["targetPort"], listener)


def test_the_chart_grants_nothing_for_what_is_off(chart):
    words = (
        "podmonitors",
        "triggerauthentications",
        "metrics.k8s.io",
        "route.openshift.io",
        keys.MERGED_BUNDLE,
    )
    on, off = (
        str([each[kind, "modelyard-controller"]["rules"] for kind in ("ClusterRole", "Role")])
        for each in (chart, helm.rendered({"crds": {"install": False}}))
    )
    assert [word for word in words if word not in on or word in off] == []


async def test_what_users_wrote_is_left_alone(crds):
    async with strict_rig(crds) as rig:
        own = {
            SECRET: await rig.apply(core("Secret", "storage-config", data=encoded({"mine": "{}"}))),
            CONFIG_MAP: await rig.apply(core("ConfigMap", keys.MERGED_BUNDLE, data={"cabundle.crt": "mine"})),
        }
        for obj in (SOURCE, data_connection(), sklearn()):
            await rig.apply(obj)
        await writes_of_a_second_reconcile(rig, "", integrations=ON)
        async with rig.controller(integrations=ON):
            await rig.wait(DEPLOYMENT, "iris-predictor")
            await rig.edit(INFERENCE_SERVICE, "iris", STOP)
            await rig.gone(DEPLOYMENT, "iris-predictor")
            for kind, obj in own.items():
                assert await rig.get(kind, obj["metadata"]["name"]) == obj

            # Once the names are free they are ours.
            for kind, obj in own.items():
                await rig.client.delete(kind, rig.namespace, obj["metadata"]["name"])
            await rig.edit(INFERENCE_SERVICE, "iris", {"metadata": {"annotations": None}})
            await rig.wait(CONFIG_MAP, keys.MERGED_BUNDLE, lambda obj: obj["data"] == {"cabundle.crt": "one"})
            await rig.wait(SECRET, "storage-config", lambda obj: set(obj["data"]) == {"store"})

            # What the user then applies over them is kept too.
            await rig.apply(data_connection("second"))
            for kind, obj in own.items():
                await rig.apply(core(kind.name, obj["metadata"]["name"], data=obj["data"]))
            await rig.wait(
                SECRET, "storage-config", lambda obj: set(obj["data"]) == {"mine", "store", "second"}
            )
            await rig.wait(CONFIG_MAP, keys.MERGED_BUNDLE, is_unmanaged)
            await rig.edit(INFERENCE_SERVICE, "iris", STOP)
            await rig.gone(DEPLOYMENT, "iris-predictor")
            for name in ("store", "second"):
                await rig.client.delete(SECRET, rig.namespace, name)
            await rig.wait(SECRET, "storage-config", lambda obj: obj["data"] == own[SECRET]["data"])
            assert (await rig.get(CONFIG_MAP, keys.MERGED_BUNDLE))["data"] == own[CONFIG_MAP]["data"]


async def test_a_closed_services_name_is_served_with_openshifts_certificate(crds):
    tls = Tls(internal=listen("127.0.0.1:0"))
    address, openshift = tls.internal.getsockname(), pki.new_authority("service CA", timedelta(days=1))

    async def verifies(host, authority):
        trust = ssl.create_default_context(cadata=authority)
        with contextlib.suppress(OSError):
            (await asyncio.open_connection(*address, ssl=trust, server_hostname=host))[1].close()
            return True

    async def issue(rig, host, authority):
        """Does the service CA operator's part."""
        service = await rig.wait(
            SERVICE, "iris-predictor", lambda obj: service_ca.SECRET_NAME in obj["metadata"]["annotations"]
        )
        pair = pki.issue(authority, [host, f"{host}.cluster.example"], timedelta(days=1))
        name = service["metadata"]["annotations"][service_ca.SECRET_NAME]
        metadata = {"annotations": {service_ca.ISSUED_FOR: service["metadata"]["uid"]}}
        data = encoded({"tls.crt": pair.certificate.decode(), "tls.key": pair.key.decode()})
        await rig.apply(core("Secret", name, metadata, type="kubernetes.io/tls", data=data))

    async def scenario(rig):
        host = f"iris-predictor.{rig.namespace}.svc"
        await rig.apply(sklearn(annotations=CLOSED))
        ours = decoded(await rig.wait(SECRET, keys.INTERNAL_CERTIFICATE))["ca.crt"]
        await eventually(lambda: verifies(host, ours))
        for authority in (openshift, pki.new_authority("rotated", timedelta(days=1))):
            rig.writes.clear()
            await issue(rig, host, authority)
            await eventually(lambda trusted=authority: verifies(host, trusted.certificate.decode()))
            assert await verifies(f"{host}.cluster.example", authority.certificate.decode())
        assert await verifies(f"other-predictor.{rig.namespace}.svc", ours)
        # The reconciler and this loop both write the Service, and by the rotation neither undoes the other.
        assert not [each for each in rig.writes if each.endswith("/services/iris-predictor")]

        await rig.edit(INFERENCE_SERVICE, "iris", STOP)
        await rig.wait(SECRET, keys.INTERNAL_CERTIFICATE, lambda obj: len(obj["data"]) == 3)
        await eventually(lambda: verifies(host, ours))

    async with strict_rig(crds) as rig, rig.controller(integrations=ON), running_rig() as gateways:
        settings = Settings(integrations=Integrations(service_ca=True))
        environment = Environment(
            "cluster", settings, internal_gateway=f"{GATEWAY_HOST}:80", namespace=rig.namespace
        )
        await tls.start(gateways.gateway)
        await race(
            scenario(rig),
            GatewayCertificates(rig.controllers_client, environment).maintain(),
            *(informer.run() for informer in tls.informers(rig.client, rig.namespace)),
        )
