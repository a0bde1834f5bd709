import contextlib
import hashlib
import re

import pytest

from modelyard.resources.kinds import KSERVE_KINDS
from tests.support.cluster_yard import cluster_yard
from tests.support.models import save_iris
from tests.support.yard import local_yard


@pytest.fixture(scope="session")
def models_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="session")
def models(models_folder):
    """Trained models by kind. `yard.model_uri(kind)` names each, and also "corrupt" and "empty"."""
    (models_folder / "empty").mkdir()
    (models_folder / "corrupt").mkdir()
    (models_folder / "corrupt" / "model.joblib").write_text("not a model")
    kinds = ("logistic", "forest", "xgboost", "lightgbm")
    return {kind: save_iris(models_folder / kind, kind) for kind in kinds}


@pytest.fixture(scope="session")
def one_machine(tmp_path_factory, models, models_folder):
    folder = tmp_path_factory.mktemp("yard")
    settings = folder / "settings.yaml"
    settings.write_text(f"claims: {{default/models: '{models_folder}'}}")
    with local_yard(folder, args=["--settings", settings]) as yard:
        yard.model_uri = lambda kind: f"pvc://models/{kind}"
        yield yard


@pytest.fixture(scope="session")
def installed_chart(models, models_folder):
    return cluster_yard(models_folder)


def _emptied_afterwards(yard):
    yield yard
    for kind in KSERVE_KINDS:
        if kind.namespaced:
            with contextlib.suppress(AssertionError):
                yard.api("DELETE", kind.path(yard.namespace))


@pytest.fixture(params=["local", pytest.param("cluster", marks=pytest.mark.cluster)])
def yard(request):
    """Runs a scenario on both backends."""
    if request.param == "local":
        yield from _emptied_afterwards(request.getfixturevalue("one_machine"))
    else:
        yield request.getfixturevalue("cluster")


@pytest.fixture
def cluster(installed_chart):
    """For a test with the marker `cluster`, of what only a cluster has."""
    installed_chart.ensure_installed()
    yield from _emptied_afterwards(installed_chart)


@pytest.fixture
def name(request):
    """A service name of this test's own."""
    words = re.sub("[^a-z0-9]+", "-", request.node.name.removeprefix("test_").lower()).strip("-")
    digest = hashlib.sha256(request.node.nodeid.encode()).hexdigest()
    return f"{words[:22].strip('-')}-{digest[:6]}"


def pytest_collection_modifyitems(items):
    # Scenarios are the slowest tests, so parallel workers begin with them.
    items.sort(key=lambda item: item.path.parent.name not in ("e2e", "supervisor"))
    # These change the release, and in this order each finds it as it needs it.
    last = ("test_an_upgrade_of_both", "test_one_trace_spans", "test_uninstalling", "test_kserves_own_crds")

    def turn(item):
        return bool(item.get_closest_marker("cluster")) * sum(
            n * item.name.startswith(each) for n, each in enumerate(last, 1)
        )

    items.sort(key=turn)
