"""External routing on a real API server. The tests stand in for the Gateways' controller and Kuadrant."""

import base64
import json

import pytest
from cryptography import x509

from modelyard.cluster.integrations import auth_rules
from modelyard.cluster.integrations.external_routing import INTEGRATION
from modelyard.cluster.integrations.istio import POOL_LABEL
from modelyard.cluster.integrations.kuadrant import BOOTSTRAP
from modelyard.cluster.integrations.sharing import MANAGED
from modelyard.cluster.kinds import (
    AUTH_POLICY,
    DEPLOYMENT,
    DESTINATION_RULE,
    ENVOY_FILTER,
    NETWORK_POLICY,
    SERVICE,
)
from modelyard.resources import keys
from modelyard.resources.kinds import (
    ACCESS_REVIEW,
    GATEWAY,
    HTTP_ROUTE,
    INFERENCE_POOL,
    LLM_SERVICE,
    POD,
    SECRET,
    SERVING_ROUTE,
    Kind,
)
from tests.support.cluster_rig import condition, crds_installed, installed, upstream_crds
from tests.support.external_routing import AUTHORINO, OPEN, ROUTE, chat, gateway, said, settings
from tests.support.integration_rig import (
    delete_with_children,
    nothing_is_left,
    real_crds,
    schemaless_crd,
    strict_rig,
    writes_of_a_second_reconcile,
)
from tests.support.paths import needs_shared_data
from tests.support.waiting import eventually

pytestmark = [pytest.mark.apiserver, needs_shared_data]

PICKER, POOL, WORKLOAD_SERVICE = (
    "chat-kserve-router-scheduler",
    "chat-inference-pool",
    "chat-kserve-workload-svc",
)
OTHERS = (DESTINATION_RULE, AUTH_POLICY, ENVOY_FILTER)
KINDS = (*INTEGRATION.owned_kinds, *OTHERS, SECRET, NETWORK_POLICY, SERVING_ROUTE)
PROGRAMMED = {"conditions": [said("Programmed")], "addresses": [{"type": "IPAddress", "value": "192.0.2.1"}]}


@pytest.fixture(scope="module")
def base_crds():
    with crds_installed(wanted := [*upstream_crds(), *real_crds("gateway/gatewayapi_gateway")]):
        yield wanted


def optional_crds():
    # The public data has no DestinationRule, and its AuthPolicy is a stub that lacks `rules`.
    real = real_crds("inference/inference.networking.k8s.io_inferencepools", "mesh/envoyfilter-crd")
    return [*real, schemaless_crd(DESTINATION_RULE), schemaless_crd(AUTH_POLICY)]


def everything(rig):
    return settings(rig.namespace, istio=True, kuadrant=True, authorinoTlsHost=AUTHORINO)


async def shows(rig, name, status, reason=None):
    def holds(service):
        found = condition(service, name)
        return (found.get("status"), found.get("reason")) == (str(status), reason)

    return await rig.wait(LLM_SERVICE, "chat", holds)


async def tell(rig, kind, name, status):
    await rig.client.set_status(kind, await rig.wait(kind, name), status)


async def answer(rig, kind, name, *conditions):
    """As the Gateway's controller, of the object's present spec."""
    live = await rig.wait(kind, name)
    conditions = [each | {"observedGeneration": live["metadata"]["generation"]} for each in conditions]
    parent = {
        "parentRef": {"name": "edge"},
        "controllerName": "example.com/gateway",
        "conditions": conditions,
    }
    await rig.client.set_status(kind, live, {"parents": [parent]})


def attached(holds):
    return lambda route: ("parentRefs" in route["spec"]) == holds


async def annotate(rig, kind, name, annotations):
    await rig.edit(kind, name, {"metadata": {"annotations": annotations}})


async def may(rig, account, verb, kind, name=""):
    asked = {
        "namespace": rig.namespace,
        "verb": verb,
        "group": kind.group,
        "resource": kind.plural,
        "name": name,
    }
    spec = {"user": f"system:serviceaccount:{rig.namespace}:{account}", "resourceAttributes": asked}
    review = await rig.create(ACCESS_REVIEW, {"metadata": {}, "spec": spec})
    return review["status"]["allowed"]


async def test_it_is_silent_without_a_crd_and_takes_one_up_that_comes_later(base_crds):
    async with strict_rig(base_crds) as rig:
        await rig.apply(gateway(), GATEWAY)
        await rig.apply(chat(annotations=OPEN))
        async with rig.controller(**everything(rig)):
            service = await shows(rig, "InferencePoolReady", False, "InferencePoolNotReady")
            assert "no CRD inferencepools" in condition(service, "InferencePoolReady")["message"]
            assert not [w for w in rig.writes for kind in (*OTHERS, INFERENCE_POOL) if kind.plural in w]
            async with installed(rig.client, optional_crds()):
                await shows(rig, "InferencePoolReady", False, "WaitingForGateway")
                await rig.wait(DESTINATION_RULE, "chat-kserve-scheduler")
                await rig.wait(ENVOY_FILTER, "edge-authn-ssl")
                await rig.wait(AUTH_POLICY, f"{ROUTE}-authn")


@pytest.fixture(scope="class")
def crds(base_crds):
    with crds_installed(more := optional_crds()):
        yield [*base_crds, *more]


@pytest.fixture
async def rig(crds):
    async with strict_rig(crds) as rig:
        await rig.apply(gateway(), GATEWAY)
        yield rig


class TestWithEveryCrd:
    async def test_a_closed_model_from_its_start_to_its_deletion(self, rig):
        await rig.apply(chat({"scheduler": {"replicas": 1}}, {"prefill": {}}))
        shadow = {"name": "chat-ip-1f", "labels": {POOL_LABEL: POOL}}
        await rig.create(SERVICE, {"metadata": shadow, "spec": {"clusterIP": "None"}})
        async with rig.controller(**everything(rig)):
            service = await shows(rig, "HTTPRoutesReady", False, "AuthPolicyNotReady")
            assert "url" not in service["status"]
            await rig.wait(HTTP_ROUTE, ROUTE, attached(False))
            for workload in ("chat-kserve", "chat-kserve-prefill"):
                await rig.run_pod(workload)
            await shows(rig, "Ready", False, "GatewaysNotReady")
            await tell(rig, GATEWAY, "edge", PROGRAMMED)
            await shows(rig, "Ready", False, "AuthPolicyNotReady")

            await tell(rig, AUTH_POLICY, "edge-authn", {"conditions": [said("Accepted")]})
            await rig.wait(HTTP_ROUTE, ROUTE, attached(True))
            await shows(rig, "HTTPRoutesReady", False, "WaitingForGateway")
            await answer(rig, HTTP_ROUTE, ROUTE, said("Accepted"), said("ResolvedRefs", False, "InvalidKind"))
            await shows(rig, "Ready", False, "HTTPRoutesNotReady")
            await answer(rig, HTTP_ROUTE, ROUTE, said("Accepted"))
            await answer(rig, INFERENCE_POOL, POOL, said("Accepted", False))
            await shows(rig, "Ready", False, "InferencePoolNotReady")
            await answer(rig, INFERENCE_POOL, POOL, said("Accepted"))
            await shows(rig, "InferencePoolReady", True)
            await shows(rig, "SchedulerWorkloadReady", False, "Unschedulable")
            await rig.run_pod(PICKER)
            await shows(rig, "Ready", True)
            service = await shows(rig, "UpToDate", True)
            await rig.wait(SECRET, "chat-kserve", lambda token: "token" in token.get("data", ()))
            await rig.wait(DESTINATION_RULE, "chat-kserve-shadow-svc")

        assert service["status"]["url"] == f"http://192.0.2.1/{rig.namespace}/chat"
        assert service["status"]["addresses"][-1]["url"].startswith(f"https://{WORKLOAD_SERVICE}.")
        pem = (await rig.get(SECRET, "chat-kserve-self-signed-certs"))["data"]["tls.crt"]
        names = x509.load_pem_x509_certificate(base64.b64decode(pem)).extensions.get_extension_for_class(
            x509.SubjectAlternativeName
        )
        rule = await rig.get(DESTINATION_RULE, "chat-kserve-scheduler")
        assert rule["spec"]["trafficPolicy"]["tls"]["sni"] in names.value.get_values_for_type(x509.DNSName)
        for account in ("chat-epp-sa", "chat-kserve"):
            assert [await may(rig, account, "watch", k) for k in (POD, INFERENCE_POOL, SECRET)] == [
                True,
                True,
                False,
            ]
        assert await writes_of_a_second_reconcile(rig, "chat", **everything(rig)) == []

        async with rig.controller(**everything(rig)):
            await tell(rig, AUTH_POLICY, "edge-authn", {"conditions": [said("Accepted", False)]})
            await rig.wait(HTTP_ROUTE, ROUTE, attached(False))
            service = await shows(rig, "Ready", False, "AuthPolicyNotReady")
            assert "url" not in service["status"]
            await rig.gone(NETWORK_POLICY, "chat-modelyard-gateways")

            await annotate(rig, LLM_SERVICE, "chat", {keys.STOP: "true"})
            await nothing_is_left(rig, *KINDS)
            await annotate(rig, LLM_SERVICE, "chat", {keys.STOP: None})
            await tell(rig, AUTH_POLICY, "edge-authn", {"conditions": [said("Accepted")]})
            await rig.wait(HTTP_ROUTE, ROUTE, attached(True))

            # The finalizer stands for a garbage collector that is slow.
            await rig.edit(HTTP_ROUTE, ROUTE, {"metadata": {"finalizers": ["example.com/slow"]}})
            await delete_with_children(rig, LLM_SERVICE, "chat", KINDS)
            await rig.gone(ENVOY_FILTER, "edge-authn-ssl")
            await nothing_is_left(rig, DEPLOYMENT)
            assert await rig.get(AUTH_POLICY, "edge-authn")
            await rig.edit(HTTP_ROUTE, ROUTE, {"metadata": {"finalizers": None}})
            await nothing_is_left(rig, *KINDS)

    async def test_a_model_that_is_closed_by_a_broken_spec_leaves_its_gateway(self, rig):
        await rig.apply(chat({"scheduler": {"replicas": 2}}, annotations=OPEN))
        async with rig.controller(**settings(rig.namespace)):
            await rig.wait(HTTP_ROUTE, ROUTE, attached(True))
            lease = Kind("Lease", "coordination.k8s.io", "v1", "leases")
            await eventually(
                lambda: may(rig, "chat-epp-sa", "update", lease, f"epp-{rig.namespace}-{POOL}.llm-d.ai")
            )
            assert not await may(rig, "chat-epp-sa", "update", lease, "another")
            await rig.apply(chat(spec={"baseRefs": [{"name": "missing"}]}))
            await rig.wait(HTTP_ROUTE, ROUTE, attached(False))
            await shows(rig, "PresetsCombined", False, "ConfigNotFound")
            await shows(rig, "HTTPRoutesReady", False, "HTTPRoutesNotReady")

    async def test_a_users_route_then_leads_to_no_pod_until_the_model_is_open_again(self, rig):
        def selects(value):
            return lambda obj: f"'{keys.ROUTING}': '{value}'" in str(obj["spec"]["selector"])

        router = {"route": {"http": {"refs": [{"name": "mine"}]}}}
        await rig.create(
            HTTP_ROUTE, {"metadata": {"name": "mine"}, "spec": {"parentRefs": [{"name": "edge"}]}}
        )
        opened, broken = chat(router, annotations=OPEN), chat(router, {"baseRefs": [{"name": "missing"}]})
        async with rig.controller(**settings(rig.namespace)):
            for service, value, reason in (
                (opened, "external", "WaitingForGateway"),
                (broken, "unguarded", "AuthPolicyNotReady"),
                (opened, "external", "WaitingForGateway"),
            ):
                await rig.apply(service)
                await rig.wait(INFERENCE_POOL, POOL, selects(value))
                await rig.wait(SERVICE, WORKLOAD_SERVICE, selects(value))
                await shows(rig, "HTTPRoutesReady", False, reason)

    async def test_a_closed_model_changes_its_mode_and_leaves_its_gateway_before_a_policy_changes(self, rig):
        async def service_is(service_type):
            await rig.wait(SERVICE, WORKLOAD_SERVICE, lambda service: service["spec"]["type"] == service_type)

        await rig.apply(chat(annotations={keys.ROUTING: "modelyard"}))
        async with rig.controller(**everything(rig)):
            await service_is("ExternalName")
            await annotate(rig, LLM_SERVICE, "chat", {keys.ROUTING: "external"})
            await service_is("ClusterIP")
            await tell(rig, AUTH_POLICY, "edge-authn", {"conditions": [said("Accepted")]})
            await rig.wait(HTTP_ROUTE, ROUTE, attached(True))
            rig.writes.clear()
            await annotate(rig, LLM_SERVICE, "chat", {keys.ROUTING: "modelyard"})
            await service_is("ExternalName")
            await rig.wait(HTTP_ROUTE, ROUTE, attached(True))
            assert next(each for each in rig.writes if ROUTE in each).endswith(f"/httproutes/{ROUTE}")
            await nothing_is_left(rig, INFERENCE_POOL, *OTHERS)
            await rig.gone(DEPLOYMENT, PICKER)
            await rig.wait(LLM_SERVICE, "chat", lambda service: not condition(service, "HTTPRoutesReady"))

    async def test_a_gateway_asks_for_its_policy_and_its_owner_takes_it_over(self, rig):
        await annotate(rig, GATEWAY, "edge", {BOOTSTRAP: "true"})
        async with rig.controller(**everything(rig)):
            await rig.wait(AUTH_POLICY, "edge-authn")
            await annotate(rig, GATEWAY, "edge", {MANAGED: "false"})
            await rig.gone(AUTH_POLICY, "edge-authn")
            await annotate(rig, GATEWAY, "edge", {MANAGED: None})
            await rig.wait(AUTH_POLICY, "edge-authn")
            theirs = {"metadata": {"labels": {MANAGED: "false"}}, "spec": {"rules": {"response": None}}}
            edited = await rig.edit(AUTH_POLICY, "edge-authn", theirs)
            await rig.client.delete(GATEWAY, rig.namespace, "edge")
            await rig.gone(ENVOY_FILTER, "edge-authn-ssl")
        assert await rig.get(AUTH_POLICY, "edge-authn") == edited

    async def test_the_gateways_policy_asks_the_right_questions(self, rig):
        """The API server has Authorino's CEL library too, so an admission policy evaluates the rules."""
        ask = await evaluator(rig, auth_rules.for_gateway((), None))
        published, model = "publishers/team/models/org/m", "x-gateway-model-name"
        of_service, of_model = "llminferenceservices team chat", f"models team {published}"
        for path, headers, expected in [
            ("/team/chat/v1/completions", {}, [f"ann a,b get {of_service}"]),
            ("/team/chat?x=/y", {}, [f"ann a,b get {of_service}"]),
            (f"/{published}/v1/completions?x=/v1/", {}, [f"ann a,b post {of_model}"]),
            (
                "/publishers/models/models/m/v1/x",
                {},
                ["ann a,b post models models publishers/models/models/m"],
            ),
            ("/v1/completions", {model: published}, [f"ann a,b post {of_model}"]),
            ("/team/chat/v1/completions", {model: published}, [f"ann a,b get {of_service}", "refused"]),
            ("/health", {model: published}, ["refused"]),
            ("/health", {}, []),
            ("/v1/models", {model: ""}, []),
            ("/v1/files/1", {model: published}, ["x-maas-groups=a,b", "x-maas-user=ann"]),
            (
                "/team/chat/",
                {"x-maas-user": "bob", "x-maas-groups": "c,d"},
                [
                    "ann a,b post-delegate llminferenceservices/delegate team chat",
                    f"bob c,d get {of_service}",
                ],
            ),
        ]:
            objective = [f"x-{each}-inference-objective=authenticated" for each in ("gateway", "llm-d")]
            assert await ask(path, headers, "ann") == sorted(expected + objective), path
        assert "x-llm-d-inference-objective=jobs" in await ask("/", {}, "system:serviceaccount:jobs:x")


async def evaluator(rig, rules):
    """Returns a function that lists what the rules do for a request. A fault in one shows in that list."""

    def text(value):
        return value.get("expression") or json.dumps(value["value"])

    def outcome(rule):
        if not (review := rule.get("kubernetesSubjectAccessReview")):
            return "'refused'"
        attributes = [
            text(review["resourceAttributes"][k]) for k in ("verb", "resource", "namespace", "name")
        ]
        groups = f"dyn({text(review['authorizationGroups'])}).join(',')"
        return " + ' ' + ".join(f"string({each})" for each in (text(review["user"]), groups, *attributes))

    def bound(expression):
        return f"[object.spec.request].map(request, [object.spec.auth].map(auth, {expression})[0])[0]"

    def validation(rule, message):
        applies = " && ".join(f"({each['predicate']})" for each in rule.get("when", ())) or "true"
        return {"expression": bound(f"!({applies})"), "messageExpression": f"string({bound(message)})"}

    headers = {n: h for n, h in rules["response"]["success"]["headers"].items() if "expression" in h["plain"]}
    validations = [validation(rule, outcome(rule)) for rule in rules["authorization"].values()]
    validations += [validation(h, f"'{n}=' + string({text(h['plain'])})") for n, h in headers.items()]
    matched = {
        "apiGroups": [AUTH_POLICY.group],
        "apiVersions": ["*"],
        "operations": ["CREATE"],
        "resources": ["*"],
    }
    here = {"matchLabels": {"kubernetes.io/metadata.name": rig.namespace}}
    constraints = {"resourceRules": [matched], "namespaceSelector": here}
    for name, plural, spec in (
        ("Policy", "policies", {"matchConstraints": constraints, "validations": validations}),
        ("PolicyBinding", "policybindings", {"policyName": rig.namespace, "validationActions": ["Warn"]}),
    ):
        kind = Kind(
            f"ValidatingAdmission{name}",
            "admissionregistration.k8s.io",
            "v1",
            f"validatingadmission{plural}",
            False,
        )
        await rig.create(kind, {"metadata": {"name": rig.namespace}, "spec": spec})

    async def ask(path, headers, user):
        warnings = []
        rig.client.on_warning = warnings.append
        auth = {"identity": {"user": {"username": user, "groups": ["a", "b"]}}}
        spec = {"request": {"path": path, "headers": headers}, "auth": auth}
        await rig.create(AUTH_POLICY, {"metadata": {"generateName": "request-"}, "spec": spec})
        return sorted(each.partition(f"binding '{rig.namespace}': ")[2] for each in warnings)

    await eventually(lambda: ask("/", {}, "ann"))
    return ask
