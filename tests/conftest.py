import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from modelyard.access import audit

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# As in the product's own processes.
gc.set_threshold(20_000)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """The libraries' objects live for good, and walking them would take seconds in each worker."""
    gc.freeze()


@pytest.fixture(autouse=True)
def fresh_audit_rations():
    """One test's flood of refusals must not silence the next test's."""
    audit._rations.clear()
