import pytest

from tests.support.picker_rig import running_rig


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    with running_rig(tmp_path_factory.mktemp("picker")) as rig:
        yield rig


@pytest.fixture
def rig(shared_rig):
    with shared_rig.scope():
        yield shared_rig
