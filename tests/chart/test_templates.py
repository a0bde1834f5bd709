"""What the chart renders, by helm alone."""

import json

import pytest
import yaml

import modelyard
from modelyard.cli.commands import console, controller, gateway
from modelyard.cluster.crds import CLUSTER_KINDS
from modelyard.resources.documents import load_settings
from modelyard.resources.kinds import KSERVE_KINDS, MAAS_KINDS
from tests.support.helm import CHART, rendered, template

pytestmark = pytest.mark.kubectl


@pytest.fixture(scope="module")
def objects():
    return rendered(namespace="serving")


def pod_of(objects, part):
    return objects["Deployment", f"modelyard-{part}"]["spec"]["template"]


def flags_of(objects, part):
    """The container's arguments, as its command understands them."""
    name, *args = pod_of(objects, part)["spec"]["containers"][0]["args"]
    command = {"console": console, "controller": controller, "gateway": gateway}[name].command
    return command.make_context(name, args).params


def test_the_chart_has_the_packages_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == modelyard.__version__


def test_every_pod_is_restricted_and_pins_no_user(objects):
    pods = [
        each["spec"]["template"]["spec"] for each in objects.values() if "template" in each.get("spec", {})
    ]
    assert len(pods) == 3
    for pod in pods:
        assert pod["securityContext"] == {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
        assert not {"hostNetwork", "hostPID", "hostIPC", "initContainers"} & set(pod)
        assert all(set(volume) <= {"name", "configMap", "emptyDir"} for volume in pod.get("volumes", ()))
        for container in pod["containers"]:
            assert container["securityContext"] == {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            }


def test_everything_follows_the_releases_namespace(objects):
    assert "modelyard-system" not in json.dumps(list(objects.values()))
    assert flags_of(objects, "gateway")["namespace"] == "serving"
    assert (
        flags_of(objects, "controller")["internal_gateway"]
        == "modelyard-internal.serving.svc.cluster.local:80"
    )


def test_no_role_has_a_wildcard_and_the_gateway_only_reads(objects):
    for (_, name), role in objects.items():
        if role["kind"].endswith("Role"):
            assert "*" not in json.dumps(role["rules"])
            if name == "modelyard-gateway":
                stored = [rule for rule in role["rules"] if not rule["resources"][0].endswith("reviews")]
                assert {verb for rule in stored for verb in rule["verbs"]} == {"list", "watch"}


@pytest.mark.parametrize("kind", ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"])
def test_the_webhooks_see_every_kind_but_no_status_or_deletion(objects, kind):
    rules = objects[kind, "modelyard"]["webhooks"][0]["rules"]
    for rule, kinds in zip(rules, (KSERVE_KINDS, MAAS_KINDS), strict=True):
        assert set(rule["resources"]) == {each.plural for each in kinds}
        assert rule["operations"] == ["CREATE", "UPDATE"]


def test_crds_are_kept_and_can_be_left_out(objects):
    for kind in CLUSTER_KINDS:
        crd = objects["CustomResourceDefinition", kind.qualified_plural]
        assert crd["metadata"]["annotations"] == {"helm.sh/resource-policy": "keep"}
    assert "CustomResourceDefinition" not in {kind for kind, _ in rendered({"crds": {"install": False}})}


INGRESS = {"enabled": True, "hosts": ["*.example.com", "models.example.com"]}


@pytest.mark.parametrize(
    ("values", "url"),
    [
        ({}, "http://modelyard.modelyard-system.svc.cluster.local"),
        ({"ingress": INGRESS}, "http://models.example.com"),
        ({"ingress": INGRESS | {"tls": [{"secretName": "tls"}]}}, "https://models.example.com"),
        ({"ingress": INGRESS, "gateway": {"url": "https://example.com/ml/"}}, "https://example.com/ml"),
    ],
)
def test_the_gateways_url(values, url):
    assert flags_of(rendered(values), "controller")["gateway_url"] == url


def test_only_the_public_listener_is_exposed():
    objects = rendered({"ingress": INGRESS, "gateway": {"service": {"type": "LoadBalancer"}}})

    rules = objects["Ingress", "modelyard"]["spec"]["rules"]
    assert [rule["host"] for rule in rules] == INGRESS["hosts"]
    assert {rule["http"]["paths"][0]["backend"]["service"]["name"] for rule in rules} == {"modelyard"}
    exposed = [
        each["spec"] for each in objects.values() if each["kind"] == "Service" and "type" in each["spec"]
    ]
    assert [(each["type"], each["ports"][0]["targetPort"]) for each in exposed] == [
        ("LoadBalancer", "public")
    ]


@pytest.mark.parametrize("secret", ["", "ours"])
def test_with_tls_only_https_is_exposed(secret):
    tls = {"enabled": True, "secretName": secret, "hosts": ["*.example.com"]}
    objects = rendered({"gateway": {"tls": tls, "service": {"type": "LoadBalancer"}}}, "a")

    services = {name: each["spec"] for (kind, name), each in objects.items() if kind == "Service"}
    (exposed,) = (each for each in services.values() if each.get("type") == "LoadBalancer")
    assert exposed["ports"] == [{"name": "https", "port": 443, "targetPort": "public-tls"}]
    assert services["modelyard"]["ports"][0]["targetPort"] == "public"
    own, flags = "modelyard-https.a.svc", flags_of(objects, "controller")
    assert flags["gateway_url"] == f"https://{own}.cluster.local"
    assert set(flags["tls_hosts"]) == (set() if secret else {own, f"{own}.cluster.local", "*.example.com"})
    rules = objects["Role", "modelyard-gateway"]["rules"]
    readable = {name for rule in rules for name in rule.get("resourceNames", ())}
    assert flags_of(objects, "gateway")["tls_secret"] == (secret or "modelyard-tls")
    assert {secret or "modelyard-tls", "modelyard-authority"} & readable == {secret or "modelyard-tls"}


def test_settings_reach_the_controller_and_restart_it_alone(objects, tmp_path):
    parent = {"name": "edge", "namespace": "infra", "sectionName": "https"}
    changed = rendered({"settings": {"privateByDefault": True, "parentGateways": [parent]}}, "serving")

    (tmp_path / "settings.yaml").write_text(
        changed["ConfigMap", "modelyard-settings"]["data"]["settings.yaml"]
    )
    settings = load_settings(tmp_path / "settings.yaml")
    assert settings.private_by_default
    assert settings.parent_gateways[0].section_name == "https"
    assert pod_of(changed, "controller") != pod_of(objects, "controller")
    assert pod_of(changed, "gateway") == pod_of(objects, "gateway")


def test_values_reach_a_pod_but_cannot_relabel_it():
    placement = {"nodeSelector": {"pool": "edge"}, "tolerations": [{"operator": "Exists"}]}
    labels = {"team": "ml", "modelyard.dev/part": "other"}
    values = {"gateway": placement | {"podLabels": labels, "drainSeconds": 600}, "ipv6": True}
    objects = rendered(values | {"image": {"pullSecrets": ["registry"]}})

    pod = pod_of(objects, "gateway")
    assert pod["spec"].items() >= (placement | {"imagePullSecrets": [{"name": "registry"}]}).items()
    assert pod["metadata"]["labels"].items() >= {"team": "ml", "modelyard.dev/part": "gateway"}.items()
    flags = flags_of(objects, "gateway")
    assert flags["public"] == "[::]:8080"
    assert (
        pod["spec"]["terminationGracePeriodSeconds"] > flags["shutdown_delay"] + flags["drain_seconds"] > 600
    )


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"gateway": {"replica": 3}}, "replica"),
        ({"gateway": {"url": "models.example.com"}}, "url"),
        ({"settings": {"privateByDefalt": True}}, "privateByDefalt"),
        ({"settings": {"parentGateways": [{"name": "edge"}]}}, "namespace"),
        ({"settings": {"claims": {}}}, "claims"),
        ({"console": {"hosts": ["https://console.example.com"]}}, "hosts"),
    ],
)
def test_a_wrong_value_is_refused(values, named):
    refused = template(values, check=False)
    assert refused.returncode == 1
    assert named in refused.stderr


def test_valkeys_password_comes_from_a_secret_and_never_from_its_url(objects):
    assert flags_of(objects, "gateway")["valkey"] is None
    valkey = {"url": "rediss://quotas@valkey.data:6380/2", "passwordSecret": {"name": "valkey"}}
    shared = rendered({"gateway": {"valkey": valkey}})
    assert flags_of(shared, "gateway")["valkey"] == valkey["url"]
    source = {"secretKeyRef": {"name": "valkey", "key": "password"}}
    (container,) = pod_of(shared, "gateway")["spec"]["containers"]
    assert {"name": "MODELYARD_VALKEY_PASSWORD", "valueFrom": source} in container["env"]
    assert template({"gateway": {"valkey": {"url": "redis://:hunter2@valkey"}}}, check=False).returncode


def test_the_console_calls_the_public_listener_and_may_only_get_routes():
    objects = rendered({"console": {"hosts": ["console.example.com"]}}, "serving")

    flags = flags_of(objects, "console")
    assert flags["hosts"] == ("console.example.com",)
    assert flags["gateway_url"] == "http://modelyard.serving.svc.cluster.local"
    gateways = objects["Service", flags["gateway_admin"].partition(".")[0]]["spec"]
    assert gateways["clusterIP"] == "None"
    assert gateways["selector"].items() <= pod_of(objects, "gateway")["metadata"]["labels"].items()
    (container,) = pod_of(objects, "console")["spec"]["containers"]
    assert container["readinessProbe"]["httpGet"]["port"] == container["ports"][0]["name"]
    (rule,) = objects["ClusterRole", "modelyard-console"]["rules"]
    assert (rule["resources"], rule["verbs"]) == (["servingroutes"], ["get"])


def test_the_console_can_be_left_out():
    assert "console" not in json.dumps(list(rendered({"console": {"enabled": False}}).values()))
