import asyncio
import json
import logging
import subprocess
import sys

import grpc
import numpy as np
import pytest

from modelyard.access.keys.tokens import new_key
from modelyard.errors import MissingExtraError
from modelyard.http.sockets import listen
from modelyard.server.model import Model
from modelyard.telemetry.logs import JsonFormatter
from modelyard.telemetry.observer import make_observer, replica_observer
from modelyard.telemetry.options import Telemetry
from tests.gateway.graph_rig import Team, answering
from tests.gateway.llm_rig import COMPLETIONS, HeldEngine, add_pod, complete, is_at_rest, llm_route
from tests.support.collector import outline
from tests.support.gateway_rig import pod, route
from tests.support.graphs import graph, hard, node
from tests.support.grpc_calls import infer, model_server, raw_request, with_authority
from tests.support.raw_http import serving
from tests.support.waiting import eventually

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
SAMPLED = {"traceparent": f"00-{TRACE}-{CALLER}-01", "tracestate": "vendor=1"}
UNSAMPLED = {"traceparent": f"00-{TRACE}-{CALLER}-00"}


def named(spans, name):
    (span,) = (each for each in spans if each["name"] == name)
    return span


def parent_seen(exchange):
    (value,) = (value for name, value in exchange.headers if name == b"traceparent")
    return value.decode().split("-")[2]


def access_lines(caplog):
    records = (each for each in caplog.records if each.name == "modelyard.requests")
    return [json.loads(JsonFormatter().format(each)) for each in records]


async def test_a_request_joins_its_callers_trace_and_leaves_its_secrets_out(observed, caplog):
    caplog.set_level(logging.INFO, "modelyard")
    rig = await observed(access_log=True)
    await rig.service("iris")
    sent = SAMPLED | {"authorization": "Bearer SECRET", "cookie": "SECRET", "x-request-id": "mine-1"}
    reply = await rig.public.post("/default/iris/predict?key=SECRET", content="SECRET", headers=sent)

    spans, seen = rig.spans(), reply.json()["headers"]
    assert outline(spans, CALLER) == ["gateway: POST default/iris", "  gateway: predictor default/iris"]
    attempt = named(spans, "predictor default/iris")
    assert (seen["traceparent"], seen["tracestate"]) == (f"00-{TRACE}-{attempt['id']}-01", "vendor=1")
    assert (attempt["kind"], attempt["attributes"]["k8s.pod.name"]) == ("client", "default.iris")
    assert reply.headers.get_list("x-request-id") == [seen["x-request-id"]] == ["mine-1"]
    (line,) = access_lines(caplog)
    expected = {"request_id": "mine-1", "trace_id": TRACE, "status": 200, "service": "default/iris"}
    assert line.items() >= (expected | {"path": "/default/iris/predict", "listener": "public"}).items()
    assert "SECRET" not in json.dumps([spans, line])


async def test_the_ratio_decides_for_new_traces_and_the_caller_for_its_own(observed):
    rig = await observed(sample_ratio=0)
    await rig.service("iris")
    flags = []
    for sent in ({}, UNSAMPLED, {"traceparent": "00-nonsense", "tracestate": "vendor=1"}, SAMPLED):
        seen = (await rig.public.post("/default/iris/", headers=sent)).json()["headers"]
        flags.append(
            (int(seen["traceparent"][-2:], 16) & 1, TRACE in seen["traceparent"], "tracestate" in seen)
        )
    assert flags == [(0, False, False), (0, True, False), (0, False, False), (1, True, True)]
    assert [each["trace"] for each in rig.spans()] == [TRACE, TRACE]


async def test_refusals_retries_and_callers_who_leave_end_their_spans(observed):
    rig = await observed()
    team = Team(rig)
    await team.service("held")
    with listen("127.0.0.1:0") as gone:
        rig.table.replicas.on_pod(None, pod("gone", "dead", gone.getsockname()[1]))
    rig.table.on_route(None, route("dead"))
    assert (await rig.public.get("/no/such/path")).status_code == 404
    assert (await rig.public.post("/default/dead/")).status_code >= 502
    leaving = asyncio.create_task(team.ask(path="/team/held/"))
    await eventually(lambda: team.seen["held"])
    team.seen["held"][0].start(200, b"", b"begun")
    leaving.cancel()
    await eventually(lambda: team.seen["held"][0].closed)

    spans = rig.spans()
    assert not named(spans, "GET")["failed"]
    assert named(spans, "POST default/dead")["failed"] and named(spans, "predictor default/dead")["failed"]
    for name in ("POST team/held", "predictor team/held"):
        assert named(spans, name)["attributes"]["modelyard.cancelled"]
    assert team.is_at_rest()


async def test_a_graphs_steps_are_spans_wherever_they_lead(observed):
    rig = await observed()
    team = Team(rig)
    for name in ("one", "two", "three"):
        await team.service(name, answering(200, {"from": name}))
    outside = await team.server("outside", answering(500, {}))
    team.apply(graph(node("Sequence", hard("three", name="deep")), name="inner"))
    steps = [
        hard("one", name="first"),
        {"name": "url", "serviceUrl": outside.url},
        {"name": "host", "serviceUrl": "http://two-predictor.team/"},
        {"serviceUrl": "http://inner.team/"},
    ]
    team.apply(graph(node("Sequence", *steps)))
    assert (await team.ask(headers=SAMPLED)).json() == {"from": "three"}
    await team.ask(headers=UNSAMPLED)

    spans = rig.spans()
    assert [line.replace("gateway: ", "") for line in outline(spans, CALLER)] == [
        "POST team/graph",
        "  step root/first",
        "    predictor team/one",
        "  step root/url",
        "  step root/host",
        "    predictor team/two",
        "  step root/deep",
        "    predictor team/three",
    ]
    assert len(spans) == 8 and named(spans, "step root/url")["failed"]
    for server, span in (("one", "predictor team/one"), ("outside", "step root/url")):
        sampled, unsampled = team.seen[server]
        assert parent_seen(sampled) == named(spans, span)["id"]
        assert sampled.header(b"tracestate") == b"vendor=1"
        assert unsampled.header(b"traceparent").endswith(b"-00")
    assert team.is_at_rest()


async def test_prefill_and_decode_are_each_their_engines_parent(observed):
    rig = await observed()
    rig.table.on_route(None, llm_route(prefill="prefill"))
    prefill, decode = HeldEngine(), HeldEngine()
    for engine, workload in ((prefill, "llm-prefill"), (decode, "llm")):
        add_pod(rig, workload, (await rig.stack.enter_async_context(serving(engine))).port, workload)
    reply = complete(rig, "word " * 1000, SAMPLED, stream=True)
    await eventually(lambda: prefill.held)
    prefill.held[0].respond(200, json.dumps({"kv_transfer_params": {"remote_host": "p"}}).encode())
    await eventually(lambda: decode.held)
    decode.held[0].start(200, b"content-type: text/event-stream\r\n", b'data: {"choices":[{"text":"a"}]}\n\n')
    decode.held[0].end(b"data: [DONE]\n\n")
    assert (await reply).text.endswith("[DONE]\n\n")

    spans = rig.spans()
    stages = ["prefill default/llm", "decode default/llm"]
    assert outline(spans, CALLER) == ["gateway: POST default/llm", *(f"  gateway: {each}" for each in stages)]
    assert [parent_seen(each.held[0]) for each in (prefill, decode)] == [
        named(spans, s)["id"] for s in stages
    ]
    assert named(spans, stages[1])["events"] == ["first token"]
    assert named(spans, "POST default/llm")["attributes"]["url.path"] == COMPLETIONS
    assert is_at_rest(rig) and "word" not in json.dumps(spans)


async def test_a_grpc_call_is_traced_with_its_status(observed):
    rig = await observed()
    model = Model(lambda features: features, {"output-0": lambda features: features}, False)
    server = await rig.stack.enter_async_context(model_server({"m": model}))
    rig.table.on_route(None, route("m"))
    rig.table.replicas.on_pod(None, pod("m", "m", server.port))
    async with grpc.aio.insecure_channel(f"127.0.0.1:{rig.port}", with_authority("localhost")) as channel:
        await infer(channel, raw_request("m", np.ones(1)), metadata=tuple(SAMPLED.items()))
        with pytest.raises(grpc.RpcError):
            await infer(channel, raw_request("other", np.ones(1)))
    ended = [(s["name"], s["parent"], s["attributes"]["http.response.status_code"]) for s in rig.spans()]
    assert ended == [("POST default/m", CALLER, 200), ("POST", "", 404)]


async def test_the_access_log_alone_changes_no_trace_and_replaces_an_unfit_id(observed, caplog):
    caplog.set_level(logging.INFO, "modelyard")
    rig = await observed(endpoint="", access_log=True)
    await rig.service("iris")
    reply = await rig.public.post("/default/iris/a%0Ab", headers=SAMPLED | {"x-request-id": 'a "b'})
    refusal = await rig.public.get("/nowhere")

    assert reply.json()["headers"]["traceparent"] == SAMPLED["traceparent"]
    lines = access_lines(caplog)
    assert [each["request_id"] for each in lines] == [
        each.headers["x-request-id"] for each in (reply, refusal)
    ]
    assert [(each["status"], each.get("trace_id")) for each in lines] == [(200, TRACE), (404, None)]
    assert (
        lines[0]["message"].startswith("POST /default/iris/a%0Ab 200 ") and len(lines[0]["request_id"]) == 32
    )


def test_switched_off_nothing_is_wrapped_or_imported():
    check = """
import sys
from modelyard.gateway import process, router
from modelyard.server import service
from modelyard.telemetry import observer, options

gateway = process.Gateway(process.Limits(), None, observer.make_observer("gateway", options.Telemetry()))
assert type(gateway._public._shared.handler.__self__) is router.Router
assert not [name for name in sys.modules if name.startswith("opentelemetry")]
"""
    subprocess.run([sys.executable, "-c", check], check=True)


def test_a_model_server_does_not_import_the_settings_for_its_telemetry():
    check = "import sys, modelyard.server.service; assert 'modelyard.resources.settings' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_a_missing_extra_stops_a_gateway_but_not_a_replica(monkeypatch, caplog, otlp):
    monkeypatch.delitem(sys.modules, "modelyard.telemetry.spans", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    with pytest.raises(MissingExtraError, match=r"\[tracing\]"):
        make_observer("gateway", Telemetry(otlp.url))
    assert replica_observer("iris", Telemetry(otlp.url)) is None
    assert "'tracing' extra" in caplog.text


async def test_a_key_given_in_place_of_its_id_is_told_without_its_secret(observed, caplog):
    caplog.set_level(logging.INFO, "modelyard")
    rig = await observed(access_log=True)
    key = new_key()
    public, secret = key.split("_")
    await rig.public.delete(f"/maas-api/v1/api-keys/{key}")
    (line,) = access_lines(caplog)
    assert line["path"] == f"/maas-api/v1/api-keys/{public}_..."
    assert secret not in json.dumps([rig.spans(), line])
