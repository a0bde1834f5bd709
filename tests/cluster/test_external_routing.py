"""The objects and conditions of an externally routed LLM, as they are planned."""

import json

import pytest
import yaml
from click.testing import CliRunner

from modelyard.cli.commands import picker, render, sidecar
from modelyard.cluster.integrations.contracts import Scene
from modelyard.cluster.integrations.external_routing import restrictions
from modelyard.cluster.integrations.istio import POOL_LABEL
from modelyard.cluster.integrations.kuadrant import BOOTSTRAP
from modelyard.cluster.integrations.routing_status import outside
from modelyard.cluster.integrations.sharing import MANAGED, USERS
from modelyard.cluster.kinds import SERVICE
from modelyard.cluster.rendering import rendered
from modelyard.plan.lookup import StaticLookup
from modelyard.plan.planner import plan
from modelyard.resources import keys
from modelyard.resources.kinds import HTTP_ROUTE, NAMESPACE
from tests.support.external_routing import (
    AUTHORINO,
    OPEN,
    ROUTE,
    chat,
    gateway,
    policy,
    rules,
    said,
    settings,
    typed,
)
from tests.support.planning import environment_of, llm, planned, reported, sklearn

PICKER = ("Deployment", "chat-kserve-router-scheduler")
POOL = ("InferencePool", "chat-inference-pool")
WORKLOAD_SERVICE = ("Service", "chat-kserve-workload-svc")
JWT, ANONYMOUS = rules("jwt"), rules("anonymous")
EDGE = [{"name": "edge", "namespace": "infra"}]


def scene_of(service, *objects, **integrations):
    environment, lookup = environment_of("cluster", **settings(**integrations)), StaticLookup(objects)
    result = plan(service, lookup, environment)
    assert result.problem is None
    return Scene("team", environment, lookup, service, result)


def written(service, *objects, **integrations):
    scene = scene_of(service, *objects, **integrations)
    children = rendered(service, scene.plan, scene.environment, scene.objects)
    return {(each["kind"], each["metadata"]["name"]): each for each in children}


def named(objects, kind):
    return {name: obj for (each, name), obj in objects.items() if each == kind}


def pod_of(deployment):
    return deployment["spec"]["template"]["spec"]


def parsed(command, container):
    """The container's flags as the real command reads them."""
    assert container["command"] == ["modelyard", command.command.name]
    return command.command.make_context("trial", list(container["args"])).params


def own_paths(*matches):
    return {"route": {"http": {"spec": {"rules": [{"matches": list(matches)}]}}}}


def prefix(value):
    return {"path": {"type": "PathPrefix", "value": value}}


def selected(objects, labels):
    templates = {name: each["spec"]["template"] for name, each in named(objects, "Deployment").items()}
    return {name for name, each in templates.items() if labels.items() <= each["metadata"]["labels"].items()}


def test_the_route_leads_to_the_pool_and_the_service_and_each_selects_its_pods():
    objects = written(chat(spec={"prefill": {}}, annotations=OPEN))
    route, pool = objects["HTTPRoute", ROUTE]["spec"], objects[POOL]["spec"]
    backends = {r["matches"][0]["path"]["value"]: r["backendRefs"][0]["name"] for r in route["rules"]}
    assert route["parentRefs"] == EDGE
    assert backends["/team/chat/v1/chat/completions"] == backends["/v1/completions"] == POOL[1]
    assert backends["/team/chat"] == backends["/publishers/team/models/chat"] == WORKLOAD_SERVICE[1]
    assert selected(objects, pool["selector"]["matchLabels"]) == {"chat-kserve", "chat-kserve-prefill"}
    assert selected(objects, objects[WORKLOAD_SERVICE]["spec"]["selector"]) == {"chat-kserve"}
    assert selected(objects, objects["Service", pool["endpointPickerRef"]["name"]]["spec"]["selector"]) == {
        PICKER[1]
    }
    assert {each["spec"]["type"] for each in named(objects, "Service").values()} == {"ClusterIP"}
    assert objects["ServingRoute", "chat"]["spec"]["private"]
    assert not named(objects, "ReferenceGrant")


def test_the_sidecar_has_the_pools_port_and_a_token_that_the_engine_lacks():
    objects = written(chat(spec={"prefill": {}}), istio=True)
    pod = pod_of(objects["Deployment", "chat-kserve"])
    beside, (engine,) = pod["initContainers"][-1], pod["containers"]
    flags = parsed(sidecar, beside)
    assert (flags["inference_pool"], flags["vllm_port"]) == ("team/chat-inference-pool", 8001)
    assert objects[POOL]["spec"]["targetPorts"] == [{"number": flags["port"]}]
    assert flags["secure_proxy"] and flags["prefiller_use_tls"] and flags["decoder_use_tls"]
    (token,) = (v["name"] for v in pod["volumes"] if v.get("secret", {}).get("secretName") == "chat-kserve")
    assert [token in str(each["volumeMounts"]) for each in (beside, engine)] == [True, False]
    assert "serviceAccountName" not in pod
    assert objects["RoleBinding", "chat-kserve-rb"]["subjects"][0]["name"] == "chat-kserve"


def test_the_schedulers_template_replicas_and_configuration_reach_the_picker():
    main = {
        "name": "main",
        "image": "ghcr.io/llm-d/llm-d-inference-scheduler:v0.3.0",
        "args": ["-grpcPort", "9100", "--secure-serving=false", "--pool-group=inference.networking.x-k8s.io"],
    }
    scheduler = {
        "replicas": 2,
        "template": {"serviceAccountName": "mine", "containers": [main]},
        "config": {"inline": {"plugins": [{"type": "queue-scorer"}]}},
    }
    objects = written(chat({"scheduler": scheduler}), istio=True)
    (container,) = pod_of(objects[PICKER])["containers"]
    flags = parsed(picker, container)
    assert (flags["grpc_port"], flags["pool_group"]) == (9100, "inference.networking.k8s.io")
    assert flags["ha_enable_leader_election"]
    assert "queue-scorer" in [each["type"] for each in json.loads(flags["config_text"])["plugins"]]
    assert "lifecycle" not in container
    assert (objects[PICKER]["spec"]["replicas"], objects[PICKER]["spec"]["strategy"]) == (
        2,
        {"type": "Recreate"},
    )
    assert objects["Service", "chat-epp-service"]["spec"]["ports"][0] == {
        "name": "grpc",
        "port": 9002,
        "targetPort": 9100,
    }
    assert objects["RoleBinding", "chat-epp-rb"]["subjects"][0]["name"] == "mine"
    assert "leases" in str(objects["Role", "chat-epp-role"])
    assert not named(objects, "ServiceAccount")
    assert named(objects, "DestinationRule").keys() == {"chat-kserve-workload-svc"}


@pytest.mark.parametrize(
    ("template", "seconds"),
    [
        ({}, 55),
        ({"terminationGracePeriodSeconds": 300}, 295),
        ({"containers": [{"name": "main", "args": ["--drain-timeout=7s"]}]}, 7),
    ],
)
def test_the_picker_drains_for_most_of_its_grace_period(template, seconds):
    (container,) = pod_of(written(chat({"scheduler": {"template": template}}))[PICKER])["containers"]
    assert parsed(picker, container)["drain_timeout"] == seconds


def test_another_picker_is_not_given_a_flag_that_only_ours_has():
    template = {"containers": [{"name": "main", "image": "example.com/picker"}]}
    assert "drain" not in str(written(chat({"scheduler": {"template": template}}))[PICKER])


def test_a_users_pool_gets_no_picker():
    service = chat({"scheduler": {"pool": {"ref": {"name": "mine"}}, "replicas": 2}})
    objects = written(service)
    assert not {PICKER, POOL} & objects.keys()
    assert objects["HTTPRoute", ROUTE]["spec"]["rules"][0]["backendRefs"][0]["name"] == "mine"
    assert reported(scene_of(service).plan) == ["spec.router.scheduler.replicas"]


ELSEWHERE = {
    "group": "networking.istio.io",
    "kind": "Hostname",
    "name": "m-kserve-workload-svc.other.svc",
    "port": 8000,
}
MIRROR = {"filters": [{"type": "RequestMirror", "requestMirror": {"backendRef": ELSEWHERE}}]}


@pytest.mark.parametrize(
    "rule", [{"backendRefs": [ELSEWHERE]}, MIRROR, {"backendRefs": [{"name": "mine", "port": 80, **MIRROR}]}]
)
def test_a_route_cannot_name_a_backend_by_its_host(rule):
    result = planned(chat({"route": {"http": {"spec": {"rules": [rule]}}}}), mode="cluster", **settings())
    assert "not Hostname.networking.istio.io" in result.problem.message


def test_a_pool_of_v1alpha1_needs_only_its_port():
    def service(**spec):
        return chat({"scheduler": {"pool": {"spec": {"selector": {}, **spec}}}}, version="v1alpha1")

    pool = written(service(targetPortNumber=8100))[POOL]["spec"]
    assert pool == written(chat())[POOL]["spec"] | {"targetPorts": [{"number": 8100}]}
    assert "number: Field required" in planned(service(), mode="cluster", **settings()).problem.message


def test_what_needs_our_gateway_is_reported():
    keda = {"idleReplicaCount": 0, "triggers": [{"type": "cron", "metadata": {}}]}
    spec = {
        "scaling": {"minReplicas": 2, "maxReplicas": 3},
        "prefill": {"scaling": {"maxReplicas": 2, "keda": keda}},
    }
    annotations = {keys.IDLE_TIMEOUT: "1m", keys.CANARY_STEPS: "10"}
    result = scene_of(chat({"route": {"group": "g", "weight": 1}}, spec, annotations)).plan
    assert set(reported(result)) == {
        *(f"metadata.annotations[{each}]" for each in annotations),
        "spec.router.route.group",
        "spec.router.route.weight",
        "spec.scaling",
        "spec.prefill.scaling.keda.idleReplicaCount",
    }
    assert (result.workloads[0].replicas, list(result.scaling), result.route.share) == (2, ["prefill"], None)
    assert not any(each.sleeps for each in result.workloads)


@pytest.mark.parametrize("options", [{"mode": "local", **settings()}, {"mode": "cluster"}])
def test_the_annotation_is_reported_where_it_cannot_work(options):
    result = planned(chat(), **options)
    assert (result.external, result.problem) == (None, None)
    assert reported(result) == [f"metadata.annotations[{keys.ROUTING}]"]


def test_the_annotation_beats_the_default_and_must_make_sense():
    options = {"mode": "cluster", "externalByDefault": True, **settings()}
    assert planned(llm(), **options).external
    assert not planned(llm(annotations={keys.ROUTING: "modelyard"}), **options).external
    assert (
        "must be external or modelyard"
        in planned(llm(annotations={keys.ROUTING: "x"}), **options).problem.message
    )


GATEWAYS_OWN, ROUTES_OWN = policy("g", "edge", JWT), policy("r", ROUTE, JWT)
PENDING = said("Accepted", False, message="no such target")


@pytest.mark.parametrize(
    ("policies", "gap"),
    [
        ([], "no AuthPolicy covers"),
        ([GATEWAYS_OWN], ""),
        ([ROUTES_OWN], ""),
        ([policy("g", "edge", {"defaults": JWT})], ""),
        ([policy("g", "edge", JWT, PENDING)], "has not taken up AuthPolicy infra/g: no such target"),
        ([policy("g", "edge", JWT, said("Accepted"), said("Enforced", False, "Unknown"))], ""),
        (
            [policy("g", "edge", JWT, said("Accepted"), said("Enforced", False, "MissingResource"))],
            "taken up",
        ),
        ([policy("g", "edge", ANONYMOUS)], "infra/g lets anonymous"),
        ([policy("g", "edge", {"rules": {"authorization": {"a": {}}}})], "infra/g lets anonymous"),
        ([policy("g", "edge", JWT | {"when": [{"predicate": "false"}]})], "infra/g lets anonymous"),
        ([policy("g", "edge", JWT, sectionName="web")], "no AuthPolicy covers"),
        ([policy("r", ROUTE, JWT, sectionName="rule-1")], "no AuthPolicy covers"),
        ([policy("r", "another", JWT)], "no AuthPolicy covers"),
        ([GATEWAYS_OWN, policy("r", ROUTE, ANONYMOUS, PENDING)], "team/r lets anonymous"),
        ([GATEWAYS_OWN, policy("r", ROUTE, ANONYMOUS, sectionName="rule-1")], "team/r lets anonymous"),
        ([policy("g", "edge", {"overrides": JWT}), policy("r", ROUTE, ANONYMOUS)], ""),
        ([policy("g", "edge", ANONYMOUS), ROUTES_OWN], ""),
        ([policy("g", "edge", {"overrides": ANONYMOUS}), ROUTES_OWN], "infra/g lets anonymous"),
        ([policy("g", "edge", {"defaults": ANONYMOUS | {"strategy": "merge"}}), ROUTES_OWN], "infra/g lets"),
    ],
)
def test_a_closed_model_is_on_its_gateway_only_while_a_policy_guards_it(policies, gap):
    objects = written(chat(), *policies)
    assert objects["HTTPRoute", ROUTE]["spec"].get("parentRefs") == (None if gap else EDGE)
    assert ("gateway-name" in str(named(objects, "NetworkPolicy"))) == (not gap)
    why = outside(scene_of(chat(), *policies)).checks["HTTPRoutesReady"]
    assert (why.reason == "AuthPolicyNotReady") == bool(gap)
    assert gap in why.message


def test_a_users_unguarded_route_leads_to_no_pod():
    service = chat({"route": {"http": {"refs": [{"name": "mine"}]}}})
    route = typed(HTTP_ROUTE, "mine", "team", {"parentRefs": EDGE})

    def reached(*others):
        objects = written(service, *others)
        selectors = (
            objects[POOL]["spec"]["selector"]["matchLabels"],
            objects[WORKLOAD_SERVICE]["spec"]["selector"],
        )
        return [selected(objects, each) for each in selectors]

    assert reached(route) == reached(GATEWAYS_OWN) == [set(), set()]
    assert reached(route, GATEWAYS_OWN) == [{"chat-kserve"}, {"chat-kserve"}]


def ours(obj):
    return obj | {"metadata": obj["metadata"] | {"annotations": {USERS: "team/chat"}}}


OURS_FOR_THE_GATEWAY = ours(policy("edge-authn", "edge", JWT))


def policies_for(service, *objects, **integrations):
    found = named(written(service, *objects, kuadrant=True, **integrations), "AuthPolicy")
    return {name: next(iter(each["spec"]["rules"]["authentication"])) for name, each in found.items()}


def test_a_route_whose_paths_do_not_name_the_service_needs_a_policy_of_its_own():
    service, by_path = chat(own_paths(prefix("/team/other"))), OURS_FOR_THE_GATEWAY
    objects = written(service, gateway(), by_path, kuadrant=True)
    assert "parentRefs" not in objects["HTTPRoute", ROUTE]["spec"]
    own = objects["AuthPolicy", f"{ROUTE}-authn"]
    review = own["spec"]["rules"]["authorization"]["service-access"]["kubernetesSubjectAccessReview"]
    assert review["resourceAttributes"]["name"] == {"expression": '"chat"'}
    accepted = ours(own) | {"status": {"conditions": [said("Accepted")]}}
    assert written(service, gateway(), by_path, accepted, kuadrant=True)["HTTPRoute", ROUTE]["spec"][
        "parentRefs"
    ]


def test_what_kuadrant_said_of_our_anonymous_policy_does_not_attach_a_closed_model():
    def is_attached(observed):
        own = ours(policy(f"{ROUTE}-authn", ROUTE, JWT))
        own["metadata"]["generation"], own["status"]["observedGeneration"] = 2, observed
        objects = written(chat(own_paths(prefix("/m"))), gateway(), OURS_FOR_THE_GATEWAY, own, kuadrant=True)
        return "parentRefs" in objects["HTTPRoute", ROUTE]["spec"]

    assert (is_attached(1), is_attached(2)) == (False, True)


@pytest.mark.parametrize("service", [chat(), chat(own_paths(prefix("/m")))])
def test_no_policy_of_ours_competes_with_that_of_the_gateways_owner(service):
    assert policies_for(service, gateway(), GATEWAYS_OWN) == {}
    assert "edge-authn" in policies_for(service, gateway(), policy("g", "edge", JWT, sectionName="other"))


def test_a_route_that_has_its_gateways_name_does_not_replace_that_policy():
    route = typed(HTTP_ROUTE, "edge", "team", {"parentRefs": [{"name": "edge"}]})
    service = chat({"route": {"http": {"refs": [{"name": "edge"}]}}}, annotations=OPEN)
    assert policies_for(service, route, gateway(namespace="team")) == {
        "edge-authn": "kubernetes-user",
        "edge-route-authn": "public",
    }


MINE = {"route": {"http": {"refs": [{"name": "mine"}]}}}
MY_ROUTE = typed(
    HTTP_ROUTE, "mine", "team", {"parentRefs": EDGE, "rules": [{"matches": [prefix("/team/chat")]}]}
)


@pytest.mark.parametrize(("router", "shut"), [(None, ["HTTPRoute"]), (MINE, ["InferencePool", "Service"])])
@pytest.mark.parametrize(
    ("mode", "managed", "stays"),
    [("external", "true", True), ("external", "false", False), ("modelyard", "true", False)],
)
def test_the_way_in_is_shut_before_our_policy_goes(router, shut, mode, managed, stays):
    others = (MY_ROUTE, OURS_FOR_THE_GATEWAY)
    before = written(chat(router), gateway(), *others, kuadrant=True)
    ways = [obj for (kind, _), obj in before.items() if kind in ("HTTPRoute", "InferencePool", "Service")]
    service, edge = chat(router, annotations={keys.ROUTING: mode}), gateway(labels={MANAGED: managed})
    patches = restrictions(scene_of(service, edge, *others, *ways, kuadrant=True))
    assert [kind.name for kind, _, _ in patches] == ([] if stays else shut)


def test_a_users_route_to_a_private_service_stays_guarded():
    service = chat(MINE, labels={keys.VISIBILITY[0]: "cluster-local"})
    assert "edge-authn" in policies_for(service, gateway(), MY_ROUTE)
    unguarded, guarded = written(service, MY_ROUTE), written(service, MY_ROUTE, GATEWAYS_OWN)
    assert not selected(unguarded, unguarded[POOL]["spec"]["selector"]["matchLabels"])
    assert named(guarded, "NetworkPolicy").keys() == {"chat-modelyard"}
    assert "never detached" in scene_of(service).plan.warnings[0]


def test_the_status_admits_that_a_users_route_and_pool_cannot_be_shut():
    service = chat(MINE | {"scheduler": {"pool": {"ref": {"name": "mine"}}}})
    assert "only its NetworkPolicy" in outside(scene_of(service, MY_ROUTE)).checks["HTTPRoutesReady"].message


def allowing(namespaces):
    return gateway({"allowedRoutes": {"namespaces": namespaces}})


def by_label(operator, *values):
    term = {"key": "tier", "operator": operator, "values": list(values)}
    return allowing({"from": "Selector", "selector": {"matchExpressions": [term]}})


@pytest.mark.parametrize(
    ("edge", "has_policy"),
    [
        (gateway(), True),
        (gateway(labels={MANAGED: "false"}), False),
        (gateway(annotations={MANAGED: "False"}), False),
        (gateway(ownerReferences=[{"kind": "GatewayConfig"}]), False),
        (allowing({}), False),
        (by_label("In", "gold"), True),
        (by_label("NotIn", "gold"), False),
        (by_label("DoesNotExist"), False),
    ],
)
def test_a_gateway_gets_a_policy_if_the_service_may_use_it_and_it_has_not_opted_out(edge, has_policy):
    team = typed(NAMESPACE, "team", "", {}, labels={"tier": "gold"})
    objects = written(chat(), edge, team, kuadrant=True, authorinoTlsHost=AUTHORINO)
    made = {(key, obj["metadata"]["namespace"]) for key, obj in objects.items() if "edge" in key[1]}
    both = {(("AuthPolicy", "edge-authn"), "infra"), (("EnvoyFilter", "edge-authn-ssl"), "infra")}
    assert made == (both if has_policy else set())


def test_a_gateway_that_asks_for_the_filter_gets_it_though_it_has_opted_out():
    edge = gateway(annotations={BOOTSTRAP: "true", MANAGED: "false"}, namespace="team")
    objects = written(sklearn(), edge, kuadrant=True, authorinoTlsHost=AUTHORINO)
    assert [key for key in objects if "edge" in key[1]] == [("EnvoyFilter", "edge-authn-ssl")]


def test_an_open_route_is_anonymous_unless_it_has_a_policy_of_the_users():
    gateways = {"edge-authn": "kubernetes-user"}
    assert policies_for(chat(annotations=OPEN), gateway()) == gateways | {f"{ROUTE}-authn": "public"}
    assert policies_for(chat(annotations=OPEN), gateway(), ROUTES_OWN) == gateways
    assert policies_for(chat(), gateway()) == gateways


def test_our_policy_for_a_gateway_leaves_the_routes_to_our_own_gateway_alone():
    assert policies_for(sklearn(), ours(GATEWAYS_OWN)) == {
        "iris-authn": "public",
        "iris.path-authn": "public",
    }
    assert policies_for(sklearn(), GATEWAYS_OWN) == policies_for(sklearn()) == {}


def test_istio_is_told_of_tls_to_the_picker_the_service_and_the_pool():
    shadow = typed(SERVICE, "chat-ip-1f", "team", {}, labels={POOL_LABEL: POOL[1]})
    other = typed(SERVICE, "another", "team", {}, labels={POOL_LABEL: "another"})
    objects = written(chat(), other, shadow, istio=True)
    hosts = {each["spec"]["host"].partition(".")[0] for each in named(objects, "DestinationRule").values()}
    assert hosts == {"chat-epp-service", WORKLOAD_SERVICE[1], "chat-ip-1f"}
    assert parsed(picker, pod_of(objects[PICKER])["containers"][0])["model_server_metrics_scheme"] == "https"
    assert [each[WORKLOAD_SERVICE]["spec"]["ports"][0]["name"] for each in (objects, written(chat()))] == [
        "https",
        "http",
    ]


HTTPS = {"name": "tls", "protocol": "HTTPS", "port": 443}


@pytest.mark.parametrize(
    ("listeners", "spec", "urls"),
    [
        ([{}], {}, ["http://[fd00::1]/team/chat", "http://[fd00::1]/publishers/team/models/chat"]),
        (
            [{"port": 8080}, HTTPS | {"hostname": "a.org"}],
            {"rules": [{}]},
            ["https://a.org", "http://[fd00::1]:8080"],
        ),
        ([{"hostname": "*.a.org"}], {}, []),
        (
            [{"hostname": "*.a.org"}],
            {"hostnames": ["b.org", "m.a.org"], "rules": [{"matches": [prefix("/m/v1/completions")]}]},
            ["http://m.a.org/m"],
        ),
    ],
)
def test_urls_come_from_the_gateway_and_the_route(listeners, spec, urls):
    service = chat({"route": {"http": {"spec": spec}}}, annotations=OPEN)
    route = written(service)["HTTPRoute", ROUTE]
    route["metadata"]["generation"] = 1
    route["status"] = {"parents": [{"parentRef": EDGE[0], "conditions": [said("Accepted")]}]}
    edge = gateway(*listeners, status={"addresses": [{"value": "fd00::1"}]})
    assert outside(scene_of(service, edge, route)).urls == urls


@pytest.mark.parametrize("service", [chat(), llm()])
def test_prometheus_namespaces_are_admitted_in_both_modes(service):
    def admitted(**integrations):
        fence = written(service, prometheusNamespaces=["metrics"], **integrations)[
            "NetworkPolicy", "chat-modelyard"
        ]
        peer = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "metrics"}}}
        return {"from": [peer]} in fence["spec"]["ingress"]

    assert (admitted(monitoring=True), admitted()) == (True, False)


def test_render_shows_the_objects(tmp_path):
    (tmp_path / "settings").write_text(json.dumps(settings(istio=True, kuadrant=True)))
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all([chat(annotations=OPEN), gateway()]))
    shown = CliRunner().invoke(render.command, [f"{tmp_path}/all.yaml", "--settings", f"{tmp_path}/settings"])
    assert shown.exit_code == 0, shown.output
    kinds = {each["kind"] for each in yaml.safe_load_all(shown.stdout)}
    assert kinds >= {"HTTPRoute", "InferencePool", "Role", "RoleBinding", "DestinationRule", "AuthPolicy"}
