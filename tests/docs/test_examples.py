"""The commands that the README and the manual print, run as they stand, and every file in examples/."""

import json
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.paths import ROOT
from tests.support.waiting import until
from tests.support.yard import local_yard

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# A page, a word of each shell block to run in turn, and what their output holds.
WALKS = [
    (
        "README.md",
        ["modelyard run", "iris.yaml"],
        ["curl http://", '{"predictions": [1]}', '{"predictions":[1]}'],
    ),
    ("docs/graphs.md", ["review.yaml"], ['{"first":{"predictions":[1]},"second":{"predictions":[1]}}']),
    ("docs/scaling.md", ["scaling/iris.yaml"], ["iris"]),
    ("docs/custom-python.md", ["sentiment.yaml"], ['"verdict":"positive"']),
    ("docs/rollouts.md", ["broken.yaml"], ['{"predictions":[42]}', "rolled back"]),
    ("docs/tenants.md", ["offer.yaml", "tenant.yaml"], ['"chat.completion"', '"object":"list"', "ann"]),
]
# Each file, and the models that it serves.
LLMS = {
    "smollm.yaml": [SMOL],
    "llm/inference-service.yaml": ["smol"],
    "llm/prefill-decode.yaml": ["split"],
    "llm/simulated.yaml": ["simulated", "simulated-sql"],
}
# The real engines have a suite of their own. Here the simulator takes vLLM's place.
VLLM = """
import argparse, os, sys
parser = argparse.ArgumentParser()
parser.add_argument("--port")
parser.add_argument("--served-model-name", nargs="+")
given, _ = parser.parse_known_args()
flags = ["--port", given.port, "--model", "stand-in", "--served-model-name", *given.served_model_name]
os.execv(sys.executable, [sys.executable, "-m", "modelyard", "simulate", *flags])
"""


def block(page, word, language="sh"):
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return next(each for each in blocks if word in each)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A reader's folder, with the README's manifest and a trained model."""
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(ROOT / "examples", folder / "examples")
    subprocess.run([sys.executable, "examples/iris/train.py"], cwd=folder, check=True)
    shutil.copytree(folder / "examples/iris/model", folder / "model")
    (folder / "iris.yaml").write_text(block("README.md", "InferenceService", "yaml"))
    return folder


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yard")
    (folder / "bin").mkdir()
    (folder / "bin/vllm").write_text(f"#!{sys.executable}{VLLM}")
    (folder / "bin/vllm").chmod(0o700)
    (folder / "model").mkdir()
    (folder / "model/config.json").write_text('{"architectures": ["LlamaForCausalLM"]}')
    (folder / "model/model.safetensors").touch()
    (folder / "settings.yaml").write_text(
        json.dumps({"storage": {"mirrors": {f"hf://{SMOL}": str(folder / "model")}}})
    )
    path = os.pathsep.join([str(folder / "bin"), os.environ["PATH"]])
    with local_yard(folder, {"PATH": path}, ["--settings", folder / "settings.yaml"]) as running:
        yield running


def follow(commands, yard, folder):
    """The test's yard is up already, on a port of its own, and the package is installed."""
    commands = re.sub(r"^(pip install .*|modelyard up &)$", "", commands, flags=re.MULTILINE)
    commands = re.sub(r"^modelyard up (\S+)", r"modelyard apply --wait -f \1", commands, flags=re.MULTILINE)
    commands = commands.replace("modelyard console", "modelyard console --no-open")
    commands = commands.replace("localhost:8080", shlex.quote(yard.url))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "MODELYARD_STATE": str(yard.state), "no_proxy": "*"}
    return subprocess.run(["bash", "-ec", commands], cwd=folder, env=env, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize(("page", "words", "expected"), WALKS, ids=[page for page, *_ in WALKS])
def test_a_page_does_what_it_says(yard, clone, page, words, expected):
    done = follow("".join(block(page, word) for word in words), yard, clone)

    printed = done.stdout + done.stderr
    assert [text for text in expected if text not in printed] == [], printed
    # `rollout status` fails on purpose after a rollback.
    assert done.returncode == ("rolled back" in expected), printed


@pytest.mark.slow
def test_the_llm_examples_answer(yard):
    yard.cli("apply", "--wait", *(f"--filename={ROOT / 'examples' / file}" for file in LLMS))

    for model in (model for models in LLMS.values() for model in models):
        body = {"model": model, "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 3}
        assert yard.post("/v1/chat/completions", body).raise_for_status().json()["choices"]


@pytest.mark.slow
def test_a_backup_keeps_services_keys_and_usage(clone, tmp_path):
    question = {"model": "chat", "messages": [{"role": "user", "content": "Hello"}]}
    with local_yard(tmp_path) as first:
        follow("modelyard apply --wait -f examples/maas/offer.yaml", first, clone).check_returncode()
        key = follow("modelyard keys create --user ann", first, clone).stdout.strip()
        bearer = {"Authorization": f"Bearer {key}"}
        first.post("/v1/chat/completions", question, headers=bearer).raise_for_status()
        until(lambda: "ann" in "".join(sqlite3.connect(first.state / "usage.sqlite").iterdump()))
        done = follow(block("docs/operating.md", ".backup"), first, tmp_path)
        assert done.returncode == 0, done.stderr
    shutil.rmtree(first.state)
    (tmp_path / "backup").rename(first.state)

    with local_yard(tmp_path) as second:
        assert "ann" in follow("modelyard usage", second, clone).stdout
        until(lambda: second.post("/v1/chat/completions", question, headers=bearer).is_success, 60)


def test_every_example_is_run():
    walked = "".join(block(page, word) for page, words, _ in WALKS for word in words)
    files = {str(file.relative_to(ROOT / "examples")) for file in ROOT.glob("examples/**/*.yaml")}
    # The claim needs a cluster: tests/e2e/test_chart.py fills one with it.
    assert {file for file in files if f"examples/{file}" not in walked} == {*LLMS, "claim/fill.yaml"}
