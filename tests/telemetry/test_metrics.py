"""What running parts expose, against the manual, the dashboard and the alert rules."""

import asyncio
import re
from collections import defaultdict

import httpx2
import msgspec
import pytest
import uvloop
from prometheus_client.parser import text_string_to_metric_families

from modelyard.control.controller import Controller
from modelyard.control.environment import local_environment
from modelyard.control.metrics import ControllerMetrics
from modelyard.http.sockets import listen
from modelyard.kube.client import Client
from modelyard.local.backend import ProcessBackend
from modelyard.resources import keys
from modelyard.resources.kinds import INFERENCE_SERVICE, SERVING_ROLLOUT
from modelyard.resources.settings import Settings
from modelyard.server.model import Model
from tests.gateway.llm_rig import add_simulator
from tests.quotas.rig import chat, metered_rig
from tests.support.grpc_calls import model_server
from tests.support.manifests import inference_service, model
from tests.support.paths import ROOT
from tests.support.planning import planned, sklearn
from tests.support.store import running_store
from tests.support.waiting import eventually
from tests.telemetry.queries import all_queries, named_in

pytestmark = pytest.mark.slow

# Prometheus adds these.
TARGET_LABELS = {"job", "instance"}


def samples(page, name, **labels):
    every = (sample for family in text_string_to_metric_families(page) for sample in family.samples)
    return [each.value for each in every if each.name == name and labels.items() <= each.labels.items()]


async def gateways_page():
    async with metered_rig() as rig:
        await add_simulator(rig, "a")
        assert (await chat(rig, max_tokens=2, stream=True)).status_code == 200
        return (await rig.admin.get("/metrics")).text


async def model_servers_page(http):
    async def explain(features, headers, parameters):
        return {}

    explained = Model(
        lambda features: features, {"output-0": lambda features: features}, False, explainer=explain
    )
    async with model_server({"m": explained}) as server:
        url = f"http://127.0.0.1:{server.port}"
        for verb in ("predict", "predict", "explain"):
            (await http.post(f"{url}/v1/models/m:{verb}", json={"instances": [[1]]})).raise_for_status()
        return (await http.get(f"{url}/metrics")).text


async def controllers_pages(http, store):
    """While it stands by, and once it leads a service that cannot run and has seen a rollback."""
    async with Client(store.part_kubeconfig("controller")) as client, Client(store.kubeconfig) as user:
        controller = Controller(client, ProcessBackend(""), local_environment(Settings()), "http://yard.test")
        metrics, sock = ControllerMetrics(controller), listen("127.0.0.1:0")
        url = f"http://127.0.0.1:{sock.getsockname()[1]}/metrics"
        await metrics.server.start(sock)

        async def page_with(name, value, **labels):
            page = (await http.get(url)).text
            return samples(page, name, **labels) == [value] and page

        async def record(*tracks):
            metadata = {"name": "old", "namespace": "default", "labels": {keys.MANAGED_BY: keys.MANAGER}}
            kind = {"apiVersion": SERVING_ROLLOUT.api_version, "kind": SERVING_ROLLOUT.name}
            await client.apply(
                SERVING_ROLLOUT, kind | {"metadata": metadata, "spec": {"tracks": tracks}}, "test"
            )

        service = inference_service("odd", model("/models/odd", "no-such-format"))
        service["metadata"]["namespace"] = "default"
        await user.create(INFERENCE_SERVICE, service)
        await record()
        running = [asyncio.create_task(controller.watch())]
        try:
            await controller.synced()
            standing_by = (await http.get(url)).text
            running.append(asyncio.create_task(metrics.leading(controller.lead)))
            await eventually(
                lambda: page_with("modelyard_controller_services", 1, reason="NoSupportingRuntime")
            )
            workload = msgspec.to_builtins(planned(sklearn()).workloads[0])
            await record({"stable": {"workload": workload}, "rejection": "it failed"})
            return standing_by, await eventually(lambda: page_with("modelyard_controller_rollbacks_total", 1))
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)
            await metrics.server.drain(0)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    async def scrape(store):
        async with httpx2.AsyncClient(trust_env=False, verify=False) as http:
            standby, leader = await controllers_pages(http, store)
            served = {"gateway": await gateways_page(), "server": await model_servers_page(http)}
            return served | {"standby": standby, "leader": leader}

    with running_store(tmp_path_factory.mktemp("store")) as store:
        return uvloop.run(scrape(store))


def test_each_metric_and_label_of_the_dashboard_and_the_alerts_is_exposed(pages):
    exposed = defaultdict(set)
    for family in text_string_to_metric_families("".join(pages.values())):
        for sample in family.samples:
            exposed[sample.name] |= {*sample.labels, *TARGET_LABELS}
    for query, shown in all_queries():
        selectors, grouped = named_in(query)
        assert selectors, query
        for name, labels in selectors:
            assert name in exposed and labels <= exposed[name], query
        # A join takes its labels from the left.
        assert {*grouped, *shown} <= exposed[selectors[0][0]], query


def test_the_manual_lists_the_exposed_metrics_and_no_others(pages):
    exposed = set(re.findall(r"^# TYPE (\w+)", "".join(pages.values()), re.MULTILINE))
    section = (ROOT / "docs" / "monitoring.md").read_text().partition("\n## Metrics")[2].partition("\n## ")[0]
    first_cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", " ".join(first_cells))) == exposed


def test_the_model_server_has_kserves_histograms(pages):
    stages = {"preprocess": [2], "predict": [2], "postprocess": [2], "explain": [1]}
    counts = {
        name: samples(pages["server"], f"request_{name}_seconds_count", model_name="m") for name in stages
    }
    assert counts == stages


def test_only_the_leader_counts_services_and_reconciles(pages):
    standby, leader = pages["standby"], pages["leader"]
    assert [samples(page, "leader_election_master_status") for page in (standby, leader)] == [[0], [1]]
    assert not samples(standby, "modelyard_controller_service_ready")
    assert samples(leader, "modelyard_controller_service_ready", kind="InferenceService") == [0]
    assert (
        samples(leader, "controller_runtime_reconcile_total", controller="reconciler", result="success")[0]
        > 0
    )
    assert samples(leader, "controller_runtime_max_concurrent_reconciles", controller="reconciler") == [8]
