"""What Envoy seldom does, played by grpcio against a picker in the test's loop."""

import asyncio
import contextlib
import json
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import grpc
import pytest
from h2.connection import H2Connection
from hypothesis import given
from hypothesis import strategies as st

from modelyard.http.grpc import framed
from modelyard.http.limits import Limits
from modelyard.http.sockets import listen
from modelyard.picker import messages, processor
from modelyard.picker.bodies import Renaming
from modelyard.picker.members import Member
from modelyard.picker.policies import Rewrites
from modelyard.picker.pool import EndpointPool
from modelyard.picker.process import Picker
from modelyard.scheduling.config import parse_config
from tests.support.grpc_calls import OPTIONS
from tests.support.picker_rig import sample_sum
from tests.support.simulator import simulator
from tests.support.waiting import eventually

CONFIG = {
    "plugins": [
        {"type": "concurrency-detector", "parameters": {"maxConcurrency": 1}},
        {"type": "random-picker", "parameters": {"maxNumOfEndpoints": 2}},
    ],
    "featureGates": ["flowControl"],
}
WHOLE = {"body": b'{"model": "m", "prompt": "Hello"}', "end_of_stream": True}


def head(**headers):
    named = {":path": "/ns/llm/v1/completions"} | {k.replace("_", "-"): v for k, v in headers.items()}
    return {"map": {"headers": [{"key": k.encode(), "raw_value": v.encode()} for k, v in named.items()]}}


def status(code):
    return {"map": {"headers": [{"key": b":status", "raw_value": b"%d" % code}]}}


def served_by(address):
    field = {"key": b"x-gateway-destination-endpoint-served", "value": {"text": address}}
    return {"namespaces": [{"key": b"envoy.lb", "value": {"fields": [field]}}]}


@pytest.fixture
async def rig():
    async with contextlib.AsyncExitStack() as stack:
        ports = [(await stack.enter_async_context(simulator())).port for _ in range(2)]
        members = {b"127.0.0.1:%d" % e: Member(str(e), str(e), "127.0.0.1", e, 0, {}, True) for e in ports}
        pool = EndpointPool("pool", parse_config(CONFIG, for_picker=True).config)
        pool.set_members(members)
        stack.callback(pool.close)
        picker, sock = Picker(pool, lambda: True), listen("127.0.0.1:0")
        channel = grpc.aio.insecure_channel(f"127.0.0.1:{sock.getsockname()[1]}", OPTIONS)
        await picker.server.start(sock)
        stack.push_async_callback(picker.server.drain, 0)
        await stack.enter_async_context(channel)
        method = channel.stream_stream(processor.PATH.decode(), None, messages.Response.FromString)

        async def say(call=None, **parts):
            call = call or method(timeout=30)
            metadata = parts.pop("metadata", None)
            for name, part in parts.items():
                await call.write(messages.Request(metadata=metadata, **{name: part}).SerializeToString())
            return call

        async def routed(**headers):
            call = await say(request_headers=head(**headers), request_body=WHOLE)
            call.order = (
                (await call.read()).request_headers.change.headers.set[0].header.raw_value.split(b",")
            )
            await call.read()
            return call

        yield SimpleNamespace(**locals())


async def test_trailers_end_a_request_and_a_reply(rig):
    call = await rig.say(
        request_headers=head(x_llm_d_model_name_rewrite="v2"),
        request_body={"body": WHOLE["body"]},
        request_trailers={},
    )
    _, body, trailers = [await call.read() for _ in range(3)]
    part = body.request_body.change.body.streamed
    assert (json.loads(part.body)["model"], part.end_of_stream) == ("v2", False)
    assert trailers.HasField("request_trailers")
    text = b'{"model":"v2","mod'
    await rig.say(call, response_headers=status(200), response_body={"body": text}, response_trailers={})
    _, *parts, trailers = [await call.read() for _ in range(4)]
    assert b"".join(each.response_body.change.body.streamed.body for each in parts) == b'{"model":"m","mod'
    assert trailers.HasField("response_trailers")
    assert not any(each.in_flight for each in rig.pool.endpoints.values())


async def test_the_load_moves_to_the_fallback_that_served(rig):
    call = await rig.routed()
    assert [rig.pool.endpoints[each].in_flight for each in call.order] == [1, 0]
    await (await rig.say(call, response_headers=status(200), metadata=served_by(call.order[1]))).read()
    assert [rig.pool.endpoints[each].in_flight for each in call.order] == [0, 1]


async def test_a_fallback_that_has_left_the_pool_is_not_remembered(rig):
    call = await rig.routed()
    gone = rig.pool.endpoints[call.order[1]]
    rig.pool.set_members({call.order[0]: rig.members[call.order[0]]})
    await (await rig.say(call, response_headers=status(200), metadata=served_by(call.order[1]))).read()
    assert not gone.in_flight


async def test_a_path_is_scheduled_as_the_engine_will_read_it(rig):
    await rig.routed(**{":path": "/v1/%63ompletions?a=b"})
    assert rig.pool.admitted == 1


async def test_every_spelling_of_a_steering_header_is_removed(rig):
    stems = ("prefiller-host-port", "encoder-hosts-ports", "kv-cache-source-host-port")
    names = {prefix + stem for prefix in ("x-", "x-llm-d-") for stem in stems}
    call = await rig.say(request_headers=head(**dict.fromkeys(names, "a:1")), request_body=WHOLE)
    assert set(map(bytes.decode, (await call.read()).request_headers.change.headers.remove)) == names


@pytest.mark.parametrize("steps", range(1, 6))
async def test_a_call_that_breaks_off_at_any_step_leaves_nothing(rig, steps):
    parts = [
        {"request_headers": head()},
        {"request_body": {"body": b'{"model": "m", "stream": true, '}},
        {"request_body": {"body": b'"prompt": "Hello"}', "end_of_stream": True}},
        {"response_headers": status(200)},
        {"response_body": {"body": b"data: 1\n\n"}},
    ]
    call = rig.method()
    for part in parts[:steps]:
        await rig.say(call, **part)
    for _ in range(steps - 1 if steps > 2 else 0):
        await call.read()

    def held():
        page, gauges = rig.picker.metrics.page().decode(), ("request_running", "inflight_requests")
        counts = [sample_sum(page, f"llm_d_epp_{name}") for name in (*gauges, "inflight_tokens")]
        return any((*counts, rig.pool.monitor.in_flight, rig.picker.server.buffered_bytes))

    await eventually(held)
    call.cancel()
    await eventually(lambda: not held())


async def test_a_proxy_that_vanishes_without_a_reset_is_no_longer_load(rig):
    rig.picker.server._shared.limits = Limits(stall_seconds=0.05, idle_seconds=1)
    silent = H2Connection()
    silent.initiate_connection()
    silent.send_headers(
        1, {":method": "POST", ":scheme": "http", ":authority": "x", ":path": processor.PATH}.items()
    )
    for part in ({"request_headers": head()}, {"request_body": WHOLE}):
        silent.send_data(1, framed(messages.Request(**part).SerializeToString()))
    # It is quiet for longer, but answers pings.
    quiet = await rig.routed()
    _, writer = await asyncio.open_connection(*rig.sock.getsockname())
    with contextlib.closing(writer):
        writer.write(silent.data_to_send())
        await eventually(lambda: rig.pool.admitted == 2)
        await eventually(lambda: rig.pool.monitor.in_flight < 2, 10)
    assert (await (await rig.say(quiet, response_headers=status(200))).read()).HasField("response_headers")


async def test_a_request_that_the_proxy_has_answered_leaves_the_queue(rig):
    running = [await rig.routed() for _ in range(2)]
    call = await rig.say(request_headers=head(), request_body=WHOLE)
    await eventually(lambda: rig.pool.gate.waiting)
    assert (await (await rig.say(call, response_headers=status(504))).read()).HasField("response_headers")
    assert not rig.pool.gate.waiting
    for each in (call, *running):
        each.cancel()
    await eventually(lambda: not rig.pool.monitor.in_flight and not rig.picker.server.buffered_bytes)


@pytest.mark.parametrize(
    ("parts", "code"),
    [
        ({"request_headers": head(content_length=str(2**26 + 1))}, 413),
        ({"request_headers": head(upgrade="websocket")}, 501),
        ({"request_body": WHOLE}, 500),
    ],
)
async def test_what_is_refused_before_its_body(rig, parts, code):
    assert (await (await rig.say(**parts)).read()).immediate.status.code == code


async def test_a_damaged_message_ends_only_its_own_call(rig):
    sound, call = await rig.routed(), rig.method()
    await call.write(b"\xff")
    assert await call.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert (await (await rig.say(sound, response_headers=status(200))).read()).HasField("response_headers")


async def test_a_new_label_keeps_what_is_known_of_a_pod_and_a_new_pod_does_not(rig):
    before, (first, second) = dict(rig.pool.endpoints), rig.members
    changed = {
        first: replace(rig.members[first], labels={"a": "b"}),
        second: replace(rig.members[second], uid="new"),
    }
    rig.pool.set_members(changed)
    assert rig.pool.endpoints[first] is before[first] and before[first].labels == {"a": "b"}
    assert rig.pool.endpoints[second] is not before[second]


async def test_callers_cannot_make_labels_without_end(rig):
    metrics = rig.picker.metrics
    for number in range(300):
        record = metrics.begin((str(number), "m"), b"flow", 0, 0)
        record.routed, record.status = True, 200
        metrics.end(record, False, 1)
    page = metrics.page().decode()
    assert sample_sum(page, "llm_d_epp_request_total", model_name="other", fairness_id="other") == 300 - 256


def test_a_rule_that_names_the_model_beats_an_older_one_that_does_not():
    def rewrite(target, *models):
        rule = {
            "matches": [{"model": {"value": each}} for each in models],
            "targets": [{"modelRewrite": target}],
        }
        return {"spec": {"rules": [rule]}}

    rewrites = Rewrites([rewrite("any"), rewrite("older", "a"), rewrite("newer", "a", "b")])
    assert [rewrites.target_for(each) for each in "abc"] == ["older", "newer", "any"]


@given(st.lists(st.integers(0, 120), max_size=12))
def test_a_reply_is_renamed_wherever_it_is_cut(cuts):
    def events(name):
        return b'data: {"model":"%b","text":"\\"model\\":\\"v2\\""}\n\ndata: {"model": "%b"}\n\n{"mo' % (
            name,
            name,
        )

    renaming, text, edges = Renaming("v2", "public"), events(b"v2"), [0, *sorted(cuts), None]
    parts = [renaming.rename(text[start:end], end is None) for start, end in pairwise(edges)]
    assert b"".join(parts) == events(b"public")
