"""From a model to answers, with no manifest."""

import json
import os
import signal
import subprocess

import pytest

from tests.support.manifests import llm_service
from tests.support.models import IRIS_LABELS, IRIS_ROWS
from tests.support.waiting import until
from tests.support.yard import MODELYARD

pytestmark = pytest.mark.slow

CONSTANT = """
import modelyard

class Constant(modelyard.Model):
    def predict(self, rows):
        return [%d] * len(rows)
"""


def answer_to_curl(printed):
    (line,) = (line for line in printed.splitlines() if line.startswith("curl "))
    return json.loads(subprocess.check_output(line, shell=True, env={"PATH": os.environ["PATH"]}))


def test_a_model_is_run_called_and_measured(yard, name):
    simulator = {"image": yard.image, "command": ["modelyard", "simulate"], "args": [f"--model={name}"]}
    yard.apply(llm_service(f"{name}-llm", name, simulator), wait=False)
    printed = yard.cli("run", yard.model_uri("logistic"), "--format", "sklearn", "--name", name).stdout
    assert len(answer_to_curl(printed)["predictions"]) == 1

    rows = "".join(";".join(map(str, row)).replace(".", ",") + "\r\n" for row in IRIS_ROWS)
    assert json.loads(yard.cli("predict", name, stdin=rows).stdout) == {"predictions": IRIS_LABELS}
    report = json.loads(yard.cli("bench", name, "--requests", 20, "--url", yard.url, "-o", "json").stdout)
    assert (report["succeeded"], report["errors"]) == (20, {})
    assert yard.cli("chat", f"{name}-llm", "Hello").stdout.startswith("[simulated]")


def test_run_starts_a_yard_and_ends_it_on_ctrl_c(tmp_path):
    log, state = tmp_path / "run.log", tmp_path / "state"
    (tmp_path / "model.py").write_text(CONSTANT % 7)
    command = [*MODELYARD, "run", "./model.py", "--state", state, "--port", "0"]
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=tmp_path, stdout=output, stderr=output)
    try:
        until(lambda: process.poll() is not None or "until Ctrl-C" in log.read_text(), 90)
        assert process.poll() is None, log.read_text()
        assert answer_to_curl(log.read_text()) == {"predictions": [7]}
    finally:
        process.send_signal(signal.SIGINT)
        assert process.wait(40) == 0
    assert not (state / "yard.json").exists()
