"""One request's trace, log lines and metrics, across the processes or pods that it passes."""

import contextlib
import json
from pathlib import Path

import httpx2
import pytest

from modelyard.resources import keys
from modelyard.resources.kinds import POD
from tests.support import collector
from tests.support.graphs import graph, hard, node
from tests.support.manifests import IRIS_ROWS, RESOURCES, inference_service, llm_service, model
from tests.support.waiting import until
from tests.support.yard import local_yard

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
LLM_TRACE = "1" * 32
TRANSFORMER = """
import modelyard

class Same(modelyard.Model):
    def preprocess(self, inputs):
        return inputs
"""


@contextlib.contextmanager
def on_one_machine(request):
    folder, models = request.getfixturevalue("tmp_path"), request.getfixturevalue("models_folder")
    with collector.collector() as otlp:
        (folder / "settings.yaml").write_text(json.dumps(collector.traced_settings(otlp.url)))
        with local_yard(folder, args=["--settings", folder / "settings.yaml"]) as yard:
            url = json.loads((yard.state / "yard.json").read_text())["controllerMetricsUrl"]
            yard.model_uri = lambda kind: str(models / kind)
            yard.spans = lambda: otlp.spans
            yard.controller_pages = lambda: httpx2.get(url, trust_env=False).text
            yield yard


@contextlib.contextmanager
def on_the_cluster(request):
    yard = request.getfixturevalue("cluster")
    code = Path(collector.__file__).read_text()
    image = [
        f"--image={yard.image}",
        "--image-pull-policy=Never",
        "--port=4318",
        "--expose",
        "--overrides",
        '{"spec": {"terminationGracePeriodSeconds": 0}}',
    ]
    yard.kubectl("run", "collector", *image, "--command", "--", "python", "-c", code, "4318")
    yard.kubectl("wait", "pod/collector", "--for=condition=Ready", "--timeout=60s")
    yard.spans = lambda: [json.loads(line) for line in yard.kubectl("logs", "collector").stdout.splitlines()]

    def controller_pages():
        proxies = (
            f"{POD.path(yard.system_namespace)}/{pod['metadata']['name']}:9091/proxy"
            for pod in yard.parts("controller")
        )
        return "".join(yard.api("GET", f"{proxy}/metrics").text for proxy in proxies)

    yard.controller_pages = controller_pages
    try:
        yard.upgrade_to_tracing()
        yield yard
    finally:
        yard.kubectl("delete", "pod,service", "collector")


@pytest.fixture(
    params=[
        pytest.param(on_one_machine, id="local", marks=pytest.mark.slow),
        pytest.param(on_the_cluster, id="cluster", marks=[pytest.mark.cluster, pytest.mark.alone]),
    ]
)
def traced(request, models):
    with request.param(request) as yard:
        yield yard


def json_log(yard, namespace, selector):
    """Each line of those pods' logs must be an object."""
    pods = yard.list(POD, namespace, labelSelector=selector)
    live = (pod["metadata"]["name"] for pod in pods if "deletionTimestamp" not in pod["metadata"])
    logs = (yard.api("GET", f"{POD.path(namespace)}/{name}/log").raise_for_status().text for name in live)
    return [json.loads(line) for log in logs for line in log.splitlines()]


def test_one_trace_spans_a_graph_a_transformer_and_their_replicas(traced):
    yard, space = traced, traced.namespace
    code = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "same"},
        "data": {"model.py": TRANSFORMER},
    }
    container = {
        "name": "kserve-container",
        "command": ["modelyard", "serve"],
        "args": ["--model_dir=/code"],
        "volumeMounts": [{"name": "code", "mountPath": "/code"}],
        "resources": RESOURCES,
    }
    transformer = {"containers": [container], "volumes": [{"name": "code", "configMap": {"name": "same"}}]}
    iris = inference_service("iris", model(yard.model_uri("logistic")), transformer=transformer)
    twice = node("Sequence", hard("iris", name="one"), hard("iris", name="two", data="$request"))
    chat = llm_service("chat", "sim", {"command": ["modelyard", "simulate"], "resources": RESOURCES})
    chat["spec"]["tracing"] = {}
    yard.apply([code, iris, graph(twice, name="twice", namespace=space), chat])

    sent = {"traceparent": f"00-{TRACE}-{CALLER}-01", "x-request-id": "asked-1"}
    reply = yard.post(f"/{space}/twice", {"instances": IRIS_ROWS}, headers=sent)
    assert (reply.json(), reply.headers["x-request-id"]) == ({"predictions": [1, 1]}, "asked-1")
    prompt = {"model": "sim", "prompt": "private words", "max_tokens": 2, "stream": True}
    sent = {"traceparent": f"00-{LLM_TRACE}-{CALLER}-01"}
    assert yard.post(f"/{space}/chat/v1/completions", prompt, headers=sent).status_code == 200

    def has_outline(trace, expected):
        assert (
            collector.outline([each for each in yard.spans() if each["trace"] == trace], CALLER) == expected
        )
        return True

    hops = [
        f"modelyard-gateway: transformer {space}/iris",
        "iris: POST /v1/models/iris:predict",
        f"modelyard-gateway: POST {space}/iris",
        f"modelyard-gateway: predictor {space}/iris",
        "iris: POST /v1/models/iris:predict",
    ]
    below = ["  " * depth + hop for depth, hop in enumerate(hops, 2)]
    steps = [line for step in ("one", "two") for line in (f"  modelyard-gateway: step root/{step}", *below)]
    until(lambda: has_outline(TRACE, [f"modelyard-gateway: POST {space}/twice", *steps]))
    to_the_engine = [
        f"modelyard-gateway: POST {space}/chat",
        f"  modelyard-gateway: main {space}/chat",
        "    inference-server: POST /v1/completions",
    ]
    until(lambda: has_outline(LLM_TRACE, to_the_engine))
    pods = {each["resource"].get("k8s.pod.name") for each in yard.spans()} - {None}
    assert (
        pods == {each["attributes"].get("k8s.pod.name") for each in yard.spans()} - {None} and len(pods) == 3
    )

    system = getattr(yard, "system_namespace", keys.SYSTEM_NAMESPACE)
    gateways = json_log(yard, system, f"{keys.PART}=gateway")
    replicas = json_log(yard, space, "serving.kserve.io/inferenceservice=iris")
    for lines, count in ((gateways, 3), (replicas, 4)):
        assert [each["trace_id"] for each in lines if each.get("request_id") == "asked-1"] == [TRACE] * count
    assert all("message" in each for each in json_log(yard, system, f"{keys.PART}=controller"))
    assert "private words" not in json.dumps([gateways, yard.spans()])

    page = yard.controller_pages()
    labels = f'kind="InferenceGraph",name="twice",namespace="{space}",reason=""'
    assert f"modelyard_controller_service_ready{{{labels}}} 1" in page
    assert 'modelyard_controller_gateways{state="heard"} 0' not in page and 'state="heard"' in page
