"""The planners for the Prometheus Operator, KEDA, OpenShift and Open Data Hub."""

import json
import re
from dataclasses import replace

import pytest

from modelyard.cluster.integrations import catalog, keda_auth, openshift_routes, service_ca
from modelyard.cluster.integrations.monitoring import SCRAPE
from modelyard.cluster.integrations.sharing import USERS
from modelyard.cluster.rendering import rendered
from modelyard.gateway.table import Table
from modelyard.plan.lookup import StaticLookup
from modelyard.plan.planner import plan
from modelyard.resources import keys
from modelyard.storage.pull import pull
from tests.support.bucket_server import bucket_server
from tests.support.odh import (
    CLOSED,
    EXPOSED,
    EXTERNAL,
    S3,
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
from tests.support.planning import custom, environment_of, llm, sklearn

SYSTEM = keys.SYSTEM_NAMESPACE
GROUP = {"worker": {"containers": [{"name": "main"}]}, "parallelism": {"pipeline": 2}}


def written(service, *objects, absent=(), **on):
    """By kind and name."""
    environment = replace(environment_of("cluster", integrations=on), absent=frozenset(absent))
    lookup = StaticLookup(objects)
    result = plan(service, lookup, environment)
    assert result.problem is None
    return {
        (obj["kind"], obj["metadata"]["name"]): obj for obj in rendered(service, result, environment, lookup)
    }


def standing(*objects, namespace="team", **on):
    found = catalog.standing(
        namespace, environment_of("cluster", integrations=on), lambda _: StaticLookup(objects)
    )
    return {obj["metadata"]["name"]: obj for _, obj in found}


def of_kind(objects, kind):
    return [obj for key, obj in objects.items() if key[0] == kind]


def pods(objects):
    for obj in objects.values():
        holder = obj.get("spec", {}).get("leaderWorkerTemplate", obj.get("spec", {}))
        yield from (holder[key] for key in ("template", "leaderTemplate", "workerTemplate") if key in holder)


def targets(pod):
    """What Prometheus discovers: each port of each container, or the container if it has none."""
    labels = {
        "__meta_kubernetes_pod_label_" + re.sub(r"\W", "_", k): v
        for k, v in pod["metadata"]["labels"].items()
    }
    for container in (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]):
        for port in [f":{each['containerPort']}" for each in container.get("ports", ())] or [""]:
            yield labels | {
                "__meta_kubernetes_pod_container_name": container["name"],
                "__address__": "pod" + port,
            }


def relabeled(labels, rules):
    for rule in rules:
        found = re.fullmatch(rule["regex"], labels.get(rule["sourceLabels"][0], ""))
        if rule["action"] == "keep" and not found:
            return None
        if rule["action"] == "replace" and found:
            labels = labels | {rule["targetLabel"]: rule["replacement"].replace("${1}", found[1])}
    return labels


def scraped(service, **on):
    """For each pod that is scraped, its component and the URLs."""
    objects, found = written(service, monitoring=True, **on), {}
    for monitor in of_kind(objects, "PodMonitor"):
        selector = monitor["spec"]["selector"]
        for pod in pods(objects):
            labels = pod["metadata"]["labels"]
            if (
                selector["matchLabels"].items() - labels.items()
                or selector["matchExpressions"][0]["key"] in labels
            ):
                continue
            for endpoint in monitor["spec"]["podMetricsEndpoints"]:
                for kept in filter(None, (relabeled(each, endpoint["relabelings"]) for each in targets(pod))):
                    url = f"{endpoint.get('scheme', 'http')}://{kept['__address__']}{endpoint['path']}"
                    found.setdefault(kept.get("component") or kept["llm_isvc_component"], set()).add(url)
    return found


def of_format(name):
    return sklearn({"modelFormat": {"name": name}, "storageUri": "s3://models/one"})


@pytest.mark.parametrize(
    ("service", "url"),
    [
        (of_format("sklearn"), "http://pod:8080/metrics"),
        (of_format("triton"), "http://pod:8002/metrics"),
        (of_format("tensorflow"), None),
        (
            custom({"image": "a", "ports": [{"containerPort": 81}, {"containerPort": 82}]}),
            "http://pod:81/metrics",
        ),
        (
            custom(
                {"image": "a", "ports": [{"containerPort": 81}, {"name": "metrics", "containerPort": 82}]}
            ),
            "http://pod:82/metrics",
        ),
        (
            custom(
                {"image": "a"}, annotations={"prometheus.kserve.io/port": "99", "prometheus.io/path": "/m"}
            ),
            "http://pod:99/m",
        ),
        (custom({"image": "a"}, annotations={"prometheus.io/port": "web"}), "http://pod:8080/metrics"),
        (sklearn(annotations={"prometheus.io/scrape": "false"}), None),
        (sklearn(labels={SCRAPE: "false"}), None),
    ],
)
def test_a_predictor_is_scraped_once_where_its_metrics_are(service, url):
    assert scraped(service) == ({"predictor": {url}} if url else {})


def test_each_component_is_scraped_at_its_own_port():
    transformer = {"containers": [{"image": "a", "ports": [{"containerPort": 9000}]}]}
    assert scraped(sklearn(spec={"transformer": transformer})) == {
        "predictor": {"http://pod:8080/metrics"},
        "transformer": {"http://pod:9000/metrics"},
    }


def test_engines_are_scraped_over_tls_and_a_groups_workers_are_not():
    url = {"https://pod:8000/metrics"}
    assert scraped(llm(spec=GROUP | {"prefill": {}})) == {"workload-leader": url, "workload-prefill": url}


def test_with_external_routing_the_picker_is_scraped_and_the_engine_behind_its_sidecar():
    service = llm(spec=routed_by("mesh") | {"prefill": {}}, annotations=EXTERNAL)
    assert scraped(service, externalRouting=True) == {
        "workload": {"http://pod:8001/metrics"},
        "workload-prefill": {"http://pod:8000/metrics"},
        "router-scheduler": {"http://pod:9090/metrics"},
    }


@pytest.mark.parametrize(
    ("annotations", "present", "monitored"),
    [
        (EXTERNAL, [gateway("mesh")], True),
        (EXTERNAL, [gateway("mesh", labels={SCRAPE: "false"})], False),
        (EXTERNAL, [gateway("mesh", admits="Same")], False),
        (EXTERNAL, [], False),
        ({}, [gateway("mesh")], False),
    ],
)
def test_a_gateway_is_monitored_while_it_routes_to_a_service(annotations, present, monitored):
    service = llm(spec=routed_by("mesh"), annotations=annotations)
    monitor = written(service, *present, monitoring=True, externalRouting=True).get(
        ("PodMonitor", "edge-metrics")
    )
    assert bool(monitor) == monitored
    if monitor:
        assert monitor["metadata"]["namespace"] == "mesh"
        kept = monitor["spec"]["podMetricsEndpoints"][0]["metricRelabelings"]
        names = (
            "istio_requests_total",
            "istio_request_duration_milliseconds_sum",
            "istio_response_bytes_bucket",
        )
        assert all(relabeled({"__name__": name}, kept) for name in names)
        assert not relabeled({"__name__": "envoy_server_live"}, kept)


def test_modelyards_own_pods_are_monitored_in_its_own_namespace_only():
    services = [gateways_service("modelyard", namespace=each) for each in (SYSTEM, "team")]
    assert set(standing(*services, namespace=SYSTEM, monitoring=True)) == {
        "modelyard-gateway",
        "modelyard-controller",
    }
    assert not standing(*services, monitoring=True)


@pytest.mark.parametrize(
    ("service", "others", "count"),
    [
        (scaled_by(), {}, 5),
        (llm_scaled_by(), {}, 5),
        (scaled_by("graphite"), {}, 0),
        (llm_scaled_by("cron"), {}, 0),
        (sklearn(), {}, 0),
        (scaled_by(), {"absent": [keda_auth.TRIGGER_AUTHENTICATION]}, 0),
    ],
)
def test_only_a_prometheus_trigger_brings_its_authentication(service, others, count):
    assert [name for _, name in written(service, kedaAuth=True, **others)].count(keda_auth.NAME) == count


def test_no_token_is_made_for_an_account_that_a_user_wrote():
    objects = written(scaled_by(), core("ServiceAccount", keda_auth.NAME), kedaAuth=True)
    assert keda_auth.NAME not in [name for _, name in objects]


def named(namespace, name, since="2026-02-02T00:00:00Z", **metadata):
    service = sklearn(**metadata)
    service["metadata"] |= {"namespace": namespace, "name": name, "creationTimestamp": since}
    return service


def routes(service, *objects):
    return of_kind(written(service, *objects, openshiftRoutes=True), "Route")


def warned(service, *objects):
    environment, lookup = (
        environment_of("cluster", integrations={"openshiftRoutes": True}),
        StaticLookup(objects),
    )
    return " ".join(
        catalog.warnings(service, plan(service, lookup, environment), environment, lambda _: lookup)
    )


@pytest.mark.parametrize("make", [sklearn, llm])
def test_a_routes_host_is_one_that_the_public_listener_gives_to_that_service(make):
    objects = written(make(labels=EXPOSED), openshiftRoutes=True)
    (route,), (serving,) = of_kind(objects, "Route"), of_kind(objects, "ServingRoute")
    serving["metadata"] |= {"uid": "1", "generation": 1}
    table = Table()
    table.on_route(None, serving)
    (claim,) = table.public.hosts[route["spec"]["host"].encode()]
    assert (claim.route.name, bool(claim.route.spec.access)) == (make()["metadata"]["name"], make is llm)
    assert (route["metadata"]["namespace"], route["spec"]["to"]["name"]) == (SYSTEM, keys.PUBLIC_SERVICE)


@pytest.mark.parametrize(
    "service",
    [
        sklearn(),
        sklearn(labels={keys.VISIBILITY[0]: "cluster-local"}),
        sklearn(labels=EXPOSED | {keys.VISIBILITY[1]: "cluster-local"}),
        sklearn(labels=EXPOSED, uid="not yet known to the gateway"),
        named("n" * 40, "m" * 30, labels=EXPOSED),
    ],
)
def test_no_route_for_a_service_that_is_not_exposed_or_whose_host_would_not_lead_to_it(service):
    assert not routes(service)


@pytest.mark.parametrize(
    ("since", "labels", "count"),
    [
        ("2026-01-01T00:00:00Z", {}, 0),
        ("2026-03-03T00:00:00Z", {}, 1),
        ("2026-01-01T00:00:00Z", {keys.VISIBILITY[0]: "cluster-local"}, 1),
    ],
)
def test_a_route_never_exposes_an_older_service_of_the_same_host(since, labels, count):
    rival = of_kind(written(named("b-c", "a", since, labels=labels)), "ServingRoute")
    service = named("c", "a-b", labels=EXPOSED)
    assert len(routes(service, *rival)) == count
    assert ("an older service has the host a-b-c." in warned(service, *rival)) == (not count)


def test_a_name_that_is_too_long_for_a_route_is_told_only_to_whoever_asked_for_one():
    assert "over 63 characters" in warned(named("n" * 40, "m" * 30, labels=EXPOSED))
    assert not warned(named("n" * 40, "m" * 30))


@pytest.mark.parametrize(("verdicts", "works"), [([], True), (["False", "True"], True), (["False"], False)])
def test_a_route_that_every_router_refuses_gives_a_warning_and_no_url(verdicts, works):
    (route,) = routes(service := sklearn(labels=EXPOSED))
    said = [{"type": "Admitted", "status": each, "reason": "HostAlreadyClaimed"} for each in verdicts]
    route["status"] = {"ingress": [{"conditions": [each]} for each in said]}
    url = openshift_routes.url_of("team", "iris", SYSTEM, StaticLookup([route]))
    assert url == (f"https://{route['spec']['host']}" if works else None)
    assert ("HostAlreadyClaimed" in warned(service, route)) == (not works)


@pytest.mark.parametrize(
    ("annotations", "certificate", "by_openshift", "termination", "authority"),
    [
        (CLOSED, "modelyard-tls", "", "reencrypt", "PEM"),
        (CLOSED, "mine", "mine", "reencrypt", None),
        (CLOSED, "mine", "", "edge", None),
        ({}, "modelyard-tls", "", "edge", None),
    ],
)
def test_a_closed_service_is_reencrypted_where_the_gateways_authority_is_known(
    annotations, certificate, by_openshift, termination, authority
):
    said = {"modelyard.dev/certificate-secret": certificate, service_ca.SECRET_NAME: by_openshift}
    secret = core("Secret", "modelyard-tls", {"namespace": SYSTEM}, data=encoded({"ca.crt": "PEM"}))
    service = sklearn(labels=EXPOSED, annotations=annotations)
    (route,) = routes(service, gateways_service("modelyard-https", annotations=said), secret)
    spec = route["spec"]
    assert (spec["tls"]["termination"], spec["tls"].get("destinationCACertificate")) == (
        termination,
        authority,
    )
    way = ("modelyard", "http") if termination == "edge" else ("modelyard-https", "https")
    assert (spec["to"]["name"], spec["port"]["targetPort"]) == way


def issued(name, uid="1", size=4000, created="2026"):
    spec = {"type": "ExternalName", "ports": [{"name": "https"}]}
    service = core("Service", name, {"uid": "1", "creationTimestamp": created}, spec=spec)
    data = {"tls.crt": "c" * size, "tls.key": "k" * 2000}
    return service, core("Secret", name, {"annotations": {service_ca.ISSUED_FOR: uid}}, data=data)


def test_only_certificates_that_openshift_issued_for_the_service_are_copied():
    pairs = [issued("good"), issued("namesake", uid="2"), issued("empty", size=0), issued("huge", size=10**5)]
    assert set(service_ca.copies(pairs)) == {"good.team.svc.crt", "good.team.svc.key"}


def test_the_oldest_certificates_keep_their_place_in_a_full_secret():
    entries = service_ca.copies([*(issued(f"s{n}") for n in range(300)), issued("old", created="2025")])
    assert len(entries) == 400 and "old.team.svc.crt" in entries
    assert sum(map(len, entries.values())) * 3 / 4 < 2**20 - 100_000


def test_the_bundle_joins_its_sources_in_order_and_downloads_mount_it():
    sources = [
        core("ConfigMap", "openshift-service-ca.crt", data={"service-ca.crt": "three\n"}),
        core(
            "ConfigMap",
            "odh-trusted-ca-bundle",
            data={"odh-ca-bundle.crt": " two", "ca-bundle.crt": "one\n\n"},
        ),
    ]
    objects = written(of_format("sklearn"), *sources, caBundle=True)
    assert objects["ConfigMap", keys.MERGED_BUNDLE]["data"] == {"cabundle.crt": "one\n\ntwo\n\nthree"}
    (pod,) = pods(objects)
    assert keys.MERGED_BUNDLE in [each.get("configMap", {}).get("name") for each in pod["spec"]["volumes"]]
    blank = core("ConfigMap", "odh-trusted-ca-bundle", data={"odh-ca-bundle.crt": "\n"})
    assert not of_kind(written(sklearn(), blank, caBundle=True), "ConfigMap")


def entries(*objects):
    secret = standing(*objects, storageConfig=True).get("storage-config")
    return secret and {key: json.loads(text) for key, text in decoded(secret).items()}


def test_storage_config_has_the_dashboards_connections_to_s3():
    bundle = core("ConfigMap", keys.MERGED_BUNDLE, data={"cabundle.crt": "PEM"})
    others = [data_connection("hidden", dashboard="false"), data_connection("link", {"URI": "hf://a/b"})]
    plain = data_connection("plain", {"AWS_S3_ENDPOINT": "http://minio:9000", "AWS_DEFAULT_REGION": ""})
    assert entries(bundle, *others) is None
    assert "cabundle_configmap" not in entries(data_connection())["store"]
    assert entries(data_connection(), plain, bundle, *others) == {
        "plain": {"type": "s3", "endpoint_url": "http://minio:9000"},
        "store": {
            "type": "s3",
            "access_key_id": "the-id",
            "secret_access_key": "the-key",
            "endpoint_url": "https://minio.team.svc:9000",
            "bucket": "models",
            "region": "eu-west-1",
            "cabundle_configmap": keys.MERGED_BUNDLE,
        },
    }


def test_entries_that_a_user_wrote_win_and_outlast_the_connections():
    both = [data_connection(), data_connection("other")]
    live = standing(*both, storageConfig=True)["storage-config"]
    live["metadata"]["annotations"][USERS] = "team/"
    assert entries(live) is None
    live["data"] |= encoded({"store": "1", "mine": "2"})
    assert entries(live) == {"store": 1, "mine": 2}
    assert entries(live, *both) == {"store": 1, "mine": 2, "other": entries(*both)["other"]}


def test_a_download_finds_its_model_through_the_storage_config(tmp_path, monkeypatch):
    service = sklearn({"storageUri": None, "storage": {"key": "store", "path": "iris"}})
    with bucket_server() as server:
        server.buckets["models"] = {"iris/model.joblib": b"weights"}
        server.accepts = lambda credentials: (
            "Credential=the-id/" in credentials and "/eu-west-1/" in credentials
        )
        # As `echo` leaves them.
        typed = {key: f"{text}\n" for key, text in (S3 | {"AWS_S3_ENDPOINT": server.url}).items()}
        objects = written(service, data_connection(data=typed), storageConfig=True)
        (pod,) = pods(objects)
        (download,) = pod["spec"]["initContainers"]
        for variable in download["env"]:
            if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
                variable["value"] = decoded(objects["Secret", reference["name"]])[reference["key"]]
            monkeypatch.setenv(variable["name"], variable["value"])
        pull(download["args"][-2], tmp_path / "model")
    assert (tmp_path / "model/model.joblib").read_bytes() == b"weights"
