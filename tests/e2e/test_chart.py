"""The release's own life on a cluster: admission, restarts, upgrades and its removal."""

import contextlib
import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, datetime

import pytest
import yaml

from modelyard.cluster.webhook.registrations import CRD
from modelyard.resources.kinds import INFERENCE_SERVICE, KSERVE_KINDS, LLM_SERVICE, NAMESPACE, POD
from tests.support.load import steady_load
from tests.support.manifests import (
    IRIS_ROWS,
    echo_container,
    echo_service,
    inference_service,
    llm_service,
    model,
)
from tests.support.paths import ROOT, SHARED_DATA, needs_shared_data
from tests.support.waiting import until

pytestmark = pytest.mark.cluster

PARTS = ("controller", "gateway")
STOPPED = {"serving.kserve.io/stop": "true"}


def shorthand_service(name, uri="pvc://models/logistic"):
    return inference_service(name, {"sklearn": {"storageUri": uri}}, annotations=STOPPED)


def older_llm(cluster, name):
    service = llm_service(name, f"acme/{name}", echo_container(cluster), version="v1alpha1")
    service["spec"]["model"]["criticality"] = "Critical"
    return service


def pod_names(cluster, part):
    return {pod["metadata"]["name"] for pod in cluster.parts(part)}


def seconds_ready(pod):
    (ready,) = (each for each in pod["status"]["conditions"] if each["type"] == "Ready")
    return (datetime.now(UTC) - datetime.fromisoformat(ready["lastTransitionTime"])).total_seconds()


@pytest.mark.parametrize("how", ["--server-side=false", "--server-side"])
def test_a_shorthand_is_defaulted_and_can_be_applied_again(cluster, name, how):
    for uri in ("pvc://models/logistic", "pvc://models/forest"):
        cluster.kubectl("apply", how, "-f", "-", stdin=shorthand_service(name, uri))

        predictor = cluster.get(INFERENCE_SERVICE, name)["spec"]["predictor"]
        assert predictor == {"model": {"modelFormat": {"name": "sklearn"}, "storageUri": uri}}
    assert cluster.kubectl("get", "isvc").stdout.split()[:4] == ["NAME", "URL", "READY", "REASON"]


def test_the_example_job_fills_a_claim_for_a_service(cluster, name):
    _, job = yaml.safe_load_all((ROOT / "examples/claim/fill.yaml").read_text())
    (pull,) = job["spec"]["template"]["spec"]["containers"]
    pull |= {"image": cluster.image, "args": ["pull", "file:///claim/logistic", f"/claim/{name}/iris"]}
    # fsGroup does nothing for a folder of the node.
    cluster.kubectl("exec", "toolbox", "--", "install", "-d", "-g", "65532", "-m", "775", f"/models/{name}")

    cluster.kubectl("apply", "-f", "-", stdin=job)
    cluster.kubectl("wait", "job/fill-models", "--for=condition=Complete", "--timeout=120s")

    cluster.apply(inference_service(name, model(f"pvc://models/{name}/iris")))
    reply = cluster.post(f"/{cluster.namespace}/{name}/v1/models/{name}:predict", {"instances": IRIS_ROWS})
    assert reply.json() == {"predictions": [1, 1]}


@pytest.mark.parametrize("how", ["--server-side=false", "--server-side"])
def test_kubectl_shows_the_near_miss(cluster, name, how):
    wrong = inference_service(name, {"sklearn": {"storageURI": "pvc://models/logistic"}})

    refused = cluster.kubectl("apply", how, "-f", "-", stdin=wrong, check=False)

    assert refused.returncode == 1
    assert "spec.predictor.sklearn.storageURI" in refused.stderr
    assert "storageUri" in refused.stderr


def test_both_llm_versions_are_served(cluster, name):
    service = older_llm(cluster, name)
    cluster.kubectl("apply", "--server-side", "-f", "-", stdin=service)

    assert "criticality" not in cluster.get(LLM_SERVICE, name)["spec"]["model"]
    older = cluster.kubectl("get", "llminferenceservices.v1alpha1.serving.kserve.io", name, "-o", "json")
    assert json.loads(older.stdout)["spec"] == service["spec"]


@pytest.mark.alone
def test_an_upgrade_of_both_parts_drops_no_request_and_refuses_no_write(cluster, name):
    cluster.apply(echo_service(cluster, name))
    before = pod_names(cluster, "controller") | pod_names(cluster, "gateway")
    path, service = f"/{cluster.namespace}/{name}/predict", older_llm(cluster, f"{name}-llm")
    collection = f"/apis/{service['apiVersion']}/namespaces/{cluster.namespace}/{LLM_SERVICE.plural}"

    def upgrade():
        cluster.upgrade_to_tracing()
        cluster.kubectl(
            "wait", "-n", cluster.system_namespace, "--for=delete", "--timeout=90s", "pod", *before
        )

    # The slow requests outlast a stopping gateway's delay, and some are always in flight.
    with (
        steady_load(cluster.url + path, {"seconds": 0.02}),
        slow_requests(cluster, path, seconds=7),
        ThreadPoolExecutor() as pool,
    ):
        upgrading = pool.submit(upgrade)
        while not wait([upgrading], timeout=0.1).done:
            reply = cluster.api("POST", collection, params={"dryRun": "All"}, json=service)
            assert reply.status_code == 201, reply.text
        upgrading.result()

    assert [len(pod_names(cluster, part) - before) for part in PARTS] == [2, 2]


@contextlib.contextmanager
def slow_requests(cluster, path, seconds):
    done, replies = threading.Event(), []

    def call():
        while not done.wait(0.5):
            replies.append(pool.submit(cluster.post, path, {"seconds": seconds}))

    with ThreadPoolExecutor(32) as pool:
        caller = pool.submit(call)
        try:
            yield
        finally:
            done.set()
            caller.result()
    assert {reply.result().status_code for reply in replies} == {200}


@pytest.fixture
def namespace_with_services(cluster, name):
    name = f"{cluster.namespace}-{name[-6:]}"
    cluster.kubectl("create", "namespace", name)
    for service in (echo_service(cluster, "predictor"), older_llm(cluster, "llm")):
        cluster.kubectl("apply", "-n", name, "-f", "-", stdin=service)
    cluster.kubectl(
        "wait", "-n", name, "isvc/predictor", "llmisvc/llm", "--for=condition=Ready", "--timeout=90s"
    )
    yield name
    cluster.kubectl("delete", "namespace", name, "--ignore-not-found", "--wait=false")


def test_deleting_a_namespace_leaves_nothing_behind(cluster, namespace_with_services):
    namespace = namespace_with_services

    cluster.kubectl("delete", "namespace", namespace, "--timeout=120s")

    assert cluster.get(NAMESPACE, namespace) is None
    assert cluster.post(f"/{namespace}/predictor/predict", {}).status_code == 404
    ours = cluster.kubectl("get", "-n", cluster.system_namespace, "all,secrets,configmaps", "-o", "name")
    assert namespace not in ours.stdout


@pytest.mark.alone
def test_uninstalling_keeps_users_objects_and_holds_up_no_namespace(cluster, name, namespace_with_services):
    cluster.apply([echo_service(cluster, name), older_llm(cluster, f"{name}-llm")])

    def identities():
        pods = cluster.list(POD, labelSelector=f"serving.kserve.io/inferenceservice={name}")
        objects = itertools.chain(cluster.list(INFERENCE_SERVICE), cluster.list(LLM_SERVICE), pods)
        return {each["metadata"]["uid"] for each in objects if "deletionTimestamp" not in each["metadata"]}

    before = identities()
    assert len(before) == 3
    try:
        cluster.uninstall()
        until(lambda: not cluster.list(POD, cluster.system_namespace), 60)
        assert identities() == before
        cluster.kubectl("delete", "namespace", namespace_with_services, "--timeout=120s")
    finally:
        cluster.install()

    assert min(seconds_ready(pod) for part in PARTS for pod in cluster.parts(part)) >= 3
    # At once, as a script would.
    cluster.kubectl("apply", "--dry-run=server", "-f", "-", stdin=older_llm(cluster, f"{name}-new"))
    assert cluster.post(f"/{cluster.namespace}/{name}/predict", {}).status_code == 200
    assert identities() == before


@pytest.mark.alone
@needs_shared_data
def test_kserves_own_crds_are_left_alone_and_serve(cluster, name):
    names = [kind.qualified_plural for kind in KSERVE_KINDS]
    try:
        cluster.uninstall()
        cluster.kubectl("delete", "crd", *names)
        cluster.kubectl("create", "-f", SHARED_DATA / "crds" / "kserve")
        cluster.install("--set=settings.adoptKserve=true", *(f"--set={part}.replicas=1" for part in PARTS))

        cluster.apply([echo_service(cluster, name), older_llm(cluster, f"{name}-llm")])

        assert cluster.post(f"/{cluster.namespace}/{name}/predict", {}).status_code == 200
        assert cluster.post("/v1/completions", {"model": f"acme/{name}-llm"}).status_code == 200
        crd = cluster.get(CRD, INFERENCE_SERVICE.qualified_plural)
        assert set(crd["metadata"]["annotations"]) == {"controller-gen.kubebuilder.io/version"}
    finally:
        cluster.uninstall()
        cluster.kubectl("delete", "crd", *names, "--ignore-not-found")
