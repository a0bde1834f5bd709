"""Faults and features that only one machine has."""

import functools
import os
import signal
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from modelyard.resources.kinds import INFERENCE_SERVICE, SECRET, STORED_KINDS
from tests.support.load import steady_load
from tests.support.manifests import IRIS_ROWS, echo_service, inference_service, model
from tests.support.processes import parts_of
from tests.support.waiting import until
from tests.support.yard import local_yard

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    with local_yard(tmp_path_factory.mktemp("yard")) as running:
        yield running


def part(yard, name):
    return parts_of(yard.process.pid).get(name)


@pytest.mark.parametrize("name", ["store", "controller"])
def test_traffic_outlives_a_killed_part(yard, name):
    yard.apply(echo_service(yard, name, "1"))

    with steady_load(f"{yard.url}/default/{name}/predict", {}):
        killed = part(yard, name)
        killed.kill()
        until(lambda: part(yard, name) not in (None, killed) and yard.get(INFERENCE_SERVICE, name))
        yard.apply(echo_service(yard, name, "2"))

    assert yard.post(f"/default/{name}/predict", {}).json()["version"] == "2"


def test_a_restarted_controller_writes_nothing(yard):
    yard.apply(echo_service(yard, "settled"))
    kinds = [kind for kind in STORED_KINDS if kind.group and kind.namespaced]

    def versions():
        objects = [(kind.name, obj["metadata"]) for kind in kinds for obj in yard.list(kind)]
        return {kind: each["resourceVersion"] for kind, each in objects if each["name"].startswith("settled")}

    before = versions()
    part(yard, "controller").kill()
    # A new service can become ready only after the controller has been through the old ones.
    yard.apply(echo_service(yard, "later"))

    assert set(before) == {"InferenceService", "ServingRoute", "ServingRollout", "Workload"}
    assert versions() == before


def test_an_image_without_a_command_names_the_ways_out(yard):
    service = inference_service(
        "opaque", {"containers": [{"name": "kserve-container", "image": "acme/model:1"}]}
    )

    applied = yard.apply(service, check=False)

    assert applied.returncode == 1
    message = yard.condition(INFERENCE_SERVICE, "opaque")["message"]
    assert all(word in message for word in ("acme/model:1", "command", "images"))


def test_a_download_shows_its_progress(yard, models, models_folder):
    finish = threading.Event()

    class Slow(SimpleHTTPRequestHandler):
        def copyfile(self, source, target):
            target.write(source.read(100))
            finish.wait(60)
            target.write(source.read())

    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Slow, directory=models_folder)) as files:
        threading.Thread(target=files.serve_forever).start()
        try:
            url = f"http://127.0.0.1:{files.server_port}"
            yard.apply(inference_service("fetched", model(f"{url}/forest/model.joblib")), wait=False)
            until(lambda: " of " in yard.condition(INFERENCE_SERVICE, "fetched").get("message", ""))
            assert yard.condition(INFERENCE_SERVICE, "fetched")["reason"] == "Downloading"
            finish.set()
            yard.cli("wait", "isvc", "fetched", "--for", "condition=Ready", "--timeout", "60s")
            missing = yard.apply(inference_service("missing", model(f"{url}/nothing.joblib")), check=False)
        finally:
            finish.set()
            files.shutdown()

    reply = yard.post("/default/fetched/v1/models/fetched:predict", {"instances": IRIS_ROWS})
    assert reply.json() == {"predictions": models["forest"].predict(IRIS_ROWS).tolist()}
    assert missing.returncode == 1
    assert "404" in missing.stderr


def test_the_next_up_serves_what_a_killed_one_acknowledged(tmp_path):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "last"}, "stringData": {"k": "v"}}
    with local_yard(tmp_path) as yard:
        yard.apply(echo_service(yard, "running"))
        yard.apply([echo_service(yard, "just-applied"), secret], wait=False)
        family = psutil.Process(yard.process.pid).children(recursive=True)

        os.kill(yard.process.pid, signal.SIGKILL)
        yard.process.wait()
        yard.start()

        until(lambda: not [each for each in family if each.is_running() and each.status() != "zombie"])
        for name in ("running", "just-applied"):
            yard.cli("wait", "isvc", name, "--for", "condition=Ready", "--timeout", "60s")
            assert yard.post(f"/default/{name}/predict", {}).status_code == 200
        assert yard.get(SECRET, "last")["data"] == {"k": "dg=="}
