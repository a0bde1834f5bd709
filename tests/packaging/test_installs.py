"""The main job, as a user gets it: installed from a wheel or from git, and run from another folder."""

import json
import shutil
import subprocess
import sys

import httpx2
import pytest

from tests.support.manifests import IRIS_ROWS
from tests.support.paths import ROOT
from tests.support.waiting import until

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(600)]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """One environment for both installs, so that the libraries are fetched and compiled once."""
    folder = tmp_path_factory.mktemp("env")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    return folder / "bin"


def install(programs, requirement):
    pip = [sys.executable, "-m", "pip", "--quiet", "--python", programs / "python"]
    run(*pip, "uninstall", "--yes", "modelyard")
    run(*pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", requirement)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_serves_a_model(source, programs, wheel, tmp_path):
    # Python 3.11's pip refuses a named requirement whose URL has no host.
    clone = f"modelyard[sklearn] @ git+{ROOT.as_uri().replace('file://', 'file://localhost')}"
    requirement = f"{wheel}[sklearn]" if source == "wheel" else clone
    install(programs, requirement)
    work = shutil.copytree(
        ROOT / "examples/iris", tmp_path / "my models", ignore=shutil.ignore_patterns("model")
    )
    run(programs / "python", "train.py", cwd=work)
    state = tmp_path / "state"

    up = [programs / "modelyard", "up", "iris.yaml", "--state", state, "--port", "0", "--api-port", "0"]
    with subprocess.Popen(up, cwd=work) as yard:
        try:
            until((state / "yard.json").exists, 60)
            run(programs / "modelyard", "apply", "-f", "iris.yaml", "--wait", "--state", state, cwd=work)
            addresses = json.loads((state / "yard.json").read_text())
            page = httpx2.get(addresses["consoleUrl"], trust_env=False)
            reply = httpx2.post(
                f"{addresses['url']}/default/iris/v1/models/iris:predict",
                json={"instances": IRIS_ROWS},
                trust_env=False,
            )
        finally:
            yard.terminate()

    assert reply.json() == {"predictions": [1, 1]}
    assert "<title>" in page.raise_for_status().text
    assert yard.returncode == 0

    (work / "booster").mkdir()
    (work / "booster/model.ubj").write_bytes(b"{}")
    serve = [programs / "modelyard", "serve", "--model_dir", work / "booster"]
    without_extra = subprocess.run(serve, capture_output=True, text=True, timeout=60)
    assert without_extra.returncode == 1
    assert "pip install '.[xgboost]'" in without_extra.stderr


def test_the_demo_prints_a_prediction():
    assert '{"predictions":[0,1]}' in run(ROOT / "scripts/demo", "--once")
