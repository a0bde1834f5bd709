"""The parsers that we wrote, each as a function of one JSON value that raises only if the parser is at fault.

A text that starts with `hex:` stands for those bytes.
"""

import contextlib
import copy
import json

import msgspec

from modelyard.fleet.events import decode_batch
from modelyard.fleet.indexing import _apply
from modelyard.gateway.metering.demands import Demand
from modelyard.gateway.metering.readers import WholeReader
from modelyard.gateway.metering.streams import StreamReader
from modelyard.local.store import patches
from modelyard.local.store.errors import StatusError
from modelyard.plan import go_templates
from modelyard.plan.context import Context, PlanningError
from modelyard.plan.lookup import StaticLookup
from modelyard.plan.types import Environment
from modelyard.resources.conditions import Condition, ConditionError
from modelyard.resources.kinds import SECRET
from modelyard.resources.llm import LLMSpec
from modelyard.scheduling.precise import PreciseIndex
from modelyard.server.errors import RequestError
from modelyard.server.v1 import V1Codec
from modelyard.server.v2 import BinaryInputs, V2Codec

POD = {
    "metadata": {"name": "a", "finalizers": ["x"], "labels": {"a": "b"}},
    "containers": [{"name": "main", "env": [{"name": "A", "value": "1"}], "args": ["a"]}, {"name": "side"}],
    "terminationGracePeriodSeconds": 30,
}


def raw(value):
    """Bytes as they are, and anything else as JSON."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            if value.startswith("hex:"):
                return bytes.fromhex(value[4:])
        return value.encode(errors="surrogatepass")
    return json.dumps(value).encode()


def parts(value):
    return [raw(each) for each in value] if isinstance(value, list) and value else [raw(value)]


def tensors(value):
    head, *tail = parts(value)
    for named in (False, True):
        with contextlib.suppress(RequestError):
            BinaryInputs(V2Codec("m", named_inputs=named), b"%d" % len(head)).decode(head + b"".join(tail))
        with contextlib.suppress(RequestError):
            V1Codec(named_inputs=named).decode(head)


def usage(value):
    """However a reply is cut, the caller gets the same bytes and the same charge."""
    stream = b"".join(b"data: %b\n\n" % each for each in parts(value))
    for several, hides in ((False, None), (False, "all"), (True, "running")):
        demand = Demand(prompt=7, output=50, least=57, most=130, several=several, stream=True)
        passed, charge = _read(StreamReader(demand, hides), stream, len(stream))
        assert (passed, charge) == _read(StreamReader(demand, hides), stream, 37)
        assert hides or passed == stream
        whole = _read(WholeReader(demand), parts(value)[0], 37)[1]
        assert all(0 <= count < 2**63 for count in (*charge, *whole)), (charge, whole)


def _read(reader, data, size):
    passed = b"".join(reader.feed(data[at : at + size]) for at in range(0, len(data), size))
    return passed + reader.rest(), reader.charge(False)


def kv_events(value):
    try:
        payload = raw(value) if isinstance(value, str) else msgspec.msgpack.encode(value)
    except (OverflowError, UnicodeError):
        return
    index, replica = PreciseIndex(most_blocks=3), object()
    if batch := decode_batch(payload):
        _apply(index, replica, batch)
    assert len(index) <= 3
    index.cleared(replica)
    assert not len(index)


def templates(value):
    metadata = {
        "name": "chat",
        "namespace": "team",
        "labels": {"a": "b", "terminationGracePeriodSeconds": "c"},
    }
    context = Context(metadata, StaticLookup(), Environment(), "Invalid")
    spec = go_templates.Fields(LLMSpec, {"model": {"uri": "hf://a/b"}, "template": POD, "baseRefs": [{}]})
    with contextlib.suppress(PlanningError):
        go_templates.render(context, value, go_templates.metadata_values(context) | {"Spec": spec}, "spec")


def patching(value):
    for media_type in (patches.JSON_PATCH, patches.MERGE_PATCH, patches.STRATEGIC_PATCH):
        target = copy.deepcopy(POD)
        with contextlib.suppress(StatusError):
            json.dumps(patches.patcher(SECRET, media_type)(target, copy.deepcopy(value)))
        assert target == POD


def conditions(value):
    with contextlib.suppress(ConditionError):
        if isinstance(value, list) and len(value) == 2 and isinstance(value[0], str):
            assert Condition(value[0]).holds(value[1]) in (True, False)


TARGETS = {each.__name__: each for each in (tensors, usage, kv_events, templates, patching, conditions)}
