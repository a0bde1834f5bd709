"""`modelyard up` as a whole, when things go wrong around it."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from modelyard.resources import keys
from modelyard.resources.kinds import EVENT, INFERENCE_SERVICE, POD
from modelyard.resources.pods import is_serving
from tests.support.manifests import echo_service, inference_service, python_container
from tests.support.processes import is_alive, parts_of
from tests.support.waiting import until
from tests.support.yard import MODELYARD, LocalYard, local_yard


def refusal(state, *args):
    """The lines with which `up` refuses to run."""
    command = [*MODELYARD, "up", "--state", state, "--port", "0", "--api-port", "0", *args]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (1, "")
    return done.stderr.splitlines()


def family_of(yard):
    return psutil.Process(yard.process.pid).children(recursive=True)


def ready_pods(yard):
    return [pod["metadata"]["name"] for pod in yard.list(POD) if is_serving(pod)]


def manifest_for(folder, service):
    path = folder / "service.json"
    path.write_text(json.dumps(service))
    return path


def test_a_port_in_use_gets_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]

        (line,) = refusal(tmp_path, "--api-port", str(port))

    assert f"port {port} is already in use (--api-port)" in line


def test_a_wrong_manifest_changes_nothing(tmp_path):
    manifest = manifest_for(tmp_path, inference_service("typo", {"sklearn": {"storageURI": "/models"}}))

    assert "storageUri" in "".join(refusal(tmp_path / "state", manifest))
    assert not (tmp_path / "state").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_store_that_cannot_start_says_why_though_ups_own_words_were_lost(tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "store" / "objects.db").write_text("not a database " * 100)
    # This is loopback, in a spelling of which `up` warns.
    command = [*MODELYARD, "up", "--state", tmp_path, "--host", "127.1", "--port", "0", "--api-port", "0"]
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            command, stdout=full, stderr=subprocess.PIPE, text=True, env=buffered, timeout=60
        )

    assert re.search("the store cannot start: .*objects.db", done.stderr)


def test_a_yard_outlives_its_parts_and_takes_its_children_with_it(tmp_path):
    manifest = manifest_for(tmp_path, echo_service(LocalYard(tmp_path), "echo"))
    settings = tmp_path / "settings.yaml"
    settings.write_text("domain: yard.test")
    with local_yard(tmp_path, args=[manifest, "--settings", settings]) as yard:
        until(lambda: f"default/echo is ready at {yard.url}/default/echo" in yard.log.read_text())
        (first,) = ready_pods(yard)
        until(
            lambda: [
                e
                for e in yard.list(EVENT)
                if (e["reason"], e["involvedObject"]["name"]) == ("Started", first)
            ]
        )

        (line,) = refusal(yard.state)
        assert f"already running on {yard.state} (process {yard.process.pid})" in line

        # A part that restarts has the settings of the run, whatever has become of their file.
        settings.write_text("half: [edited")
        for name in ("store", "gateway"):
            parts_of(yard.process.pid)[name].kill()
        # The supervisor holds the sockets, so this waits and is not refused.
        until(lambda: "The gateway stopped" in yard.log.read_text())
        assert yard.post("/default/echo/predict", {}).status_code == 200
        assert until(lambda: ready_pods(yard)) == [first]

        family, internal_url = family_of(yard), yard.internal_url
        yard.process.kill()
        settings.write_text("")
        yard.start()

        assert not [child for child in family if is_alive(child.pid)]
        assert first not in ready_pods(yard)
        until(lambda: yard.condition(INFERENCE_SERVICE, "echo").get("status") == "True")
        assert yard.get(INFERENCE_SERVICE, "echo")["status"]["url"] == f"{yard.url}/default/echo"
        assert yard.internal_url == internal_url
        assert yard.post("/default/echo/predict", {}).status_code == 200
        family = family_of(yard)

    assert yard.process.returncode == 0
    assert not [child for child in family if is_alive(child.pid)]
    assert not (yard.state / "yard.json").exists()


def test_parts_take_nothing_from_the_current_folder_and_hold_only_their_own_ports(tmp_path, monkeypatch):
    (tmp_path / "uvicorn.py").write_text("raise SystemExit('the current folder was imported from')")
    monkeypatch.chdir(tmp_path)
    with local_yard(tmp_path) as yard:
        parts = parts_of(yard.process.pid)
        held = [
            {each.laddr.port for each in part.net_connections() if each.status == psutil.CONN_LISTEN}
            for part in parts.values()
        ]
        sessions = {os.getsid(each.pid) for each in (yard.process, *parts.values())}

    assert dict(zip(parts, map(len, held), strict=True)) == {"store": 2, "controller": 2, "gateway": 4}
    assert len(set().union(*held)) == 8
    # Ctrl-C reaches `up` alone, which stops the others in order.
    assert len(sessions) == 4


def test_a_second_signal_kills_what_ignores_the_first(tmp_path):
    code = "import signal, time; signal.signal(15, lambda *_: print('no')); print('up'); time.sleep(600)"
    service = inference_service("deaf", {"containers": [python_container(LocalYard(tmp_path), code)]})
    with local_yard(tmp_path, args=[manifest_for(tmp_path, service)]) as yard:
        log = until(lambda: next(yard.state.glob("logs/default/*/*.log"), None))
        parts = yard.list(POD, keys.SYSTEM_NAMESPACE)
        family = family_of(yard)

        yard.process.send_signal(signal.SIGINT)
        until(lambda: "no" in log.read_text())
        yard.process.send_signal(signal.SIGINT)
        yard.process.wait(30)

    assert {pod["metadata"]["labels"][keys.PART] for pod in parts} == {"store", "controller", "gateway"}
    assert not [child for child in family if is_alive(child.pid)]
    assert "Traceback" not in yard.log.read_text()
