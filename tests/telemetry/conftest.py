import contextlib
from functools import partial

import pytest
import uvloop

from modelyard.gateway.gateway import Gateway
from modelyard.telemetry.observer import make_observer
from modelyard.telemetry.options import Telemetry
from tests.support import gateway_rig
from tests.support.collector import collector


def pytest_asyncio_loop_factories(config, item):
    return {"uvloop": uvloop.new_event_loop}


@pytest.fixture
def otlp():
    with collector() as running:
        yield running


@pytest.fixture
async def observed(otlp, monkeypatch):
    """Starts a gateway that exports to `otlp`. Its `spans()` ends the tracing, and gives all that it sent."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(**options):
            observer = make_observer(
                "gateway", Telemetry(**{"endpoint": otlp.url, "sample_ratio": 1} | options)
            )
            close = observer.spans.close if observer.spans else list
            stack.callback(close)
            monkeypatch.setattr(gateway_rig, "Gateway", partial(Gateway, observer=observer))
            rig = await stack.enter_async_context(gateway_rig.running_rig())
            rig.spans = lambda: (close(), otlp.spans)[1]
            return rig

        yield start
