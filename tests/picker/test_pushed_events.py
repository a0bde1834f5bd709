"""Engines that connect to the picker, and name themselves in their events' topic."""

import contextlib
import itertools

import pytest
import zmq
from msgspec.msgpack import encode

from benchmarks.harness.processes import free_ports
from modelyard.picker.members import Member
from modelyard.picker.pool import EndpointPool
from modelyard.scheduling.config import parse_config
from tests.support.waiting import eventually

# Only a name: without requests or pod discovery, the picker connects to nothing.
POD = "192.0.2.1"
TOKENS = list(range(16))


@pytest.mark.parametrize(
    ("name", "port"),
    [
        (f"{POD}:8000", 8000),
        (f"{POD}:8001", 8001),
        (POD, 8000),
        # The engine's own port, behind a sidecar.
        (f"{POD}:8200", 8000),
    ],
)
async def test_events_count_for_the_port_that_they_name_or_else_for_the_first(name, port):
    address = f"tcp://127.0.0.1:{free_ports(1)[0]}"
    events = {"kvEventsConfig": {"zmqEndpoint": address, "discoverPods": False}}
    config = {"plugins": [{"type": "precise-prefix-cache-scorer", "parameters": events}]}
    pool = EndpointPool("pool", parse_config(config, for_picker=True).config)
    with contextlib.closing(pool), zmq.Context() as context, context.socket(zmq.PUB) as engine:
        ranks = [Member(f"rank-{rank}", "uid", POD, 8000 + rank, rank, {}, True) for rank in range(2)]
        pool.set_members({f"{POD}:{each.port}".encode(): each for each in ranks})
        engine.linger, numbers = 0, itertools.count()
        engine.connect(address)

        def holders():
            """Until the picker has subscribed, events are lost."""
            batch = encode([1.0, [["BlockStored", [1], None, TOKENS, 16, None]], 0])
            engine.send_multipart((f"kv@{name}@m".encode(), next(numbers).to_bytes(8), batch))
            found = pool.scheduler.precise.match([*TOKENS, 0], None, list(pool.endpoints.values()))
            return [each.handle.member.port for each, tokens in found.items() if tokens]

        assert await eventually(holders) == [port]
