import asyncio
import socket
from collections import Counter

import httpx2
import pytest

from modelyard.fleet import monitor
from modelyard.resources import keys
from tests.gateway.llm_rig import (
    CHAT,
    COMPLETIONS,
    HeldEngine,
    add_pod,
    add_simulator,
    complete,
    decoder_of,
    gateway_metric,
    is_at_rest,
    llm_route,
)
from tests.support.gateway_rig import route
from tests.support.raw_http import scripted
from tests.support.simulator import expected_text
from tests.support.waiting import eventually

PROMPTS = [f"{number} " * 1000 for number in range(6)]
HELLO = [{"role": "user", "content": "Hello"}]


async def placements(rig):
    return [decoder_of(await complete(rig, prompt)) for prompt in PROMPTS]


async def test_a_prompt_returns_to_its_replica_also_after_a_route_update(rig):
    rig.table.on_route(None, llm_route())
    for name in "abc":
        await add_simulator(rig, name)
    first = await placements(rig)
    assert await placements(rig) == first
    rig.table.on_route(None, llm_route(generation=2, models=["simulated", "other"]))
    assert await placements(rig) == first
    assert "cached=500/500" in (await complete(rig, PROMPTS[0])).headers["x-modelyard-scheduling"]
    unasked = await rig.public.post(COMPLETIONS, json={"model": "simulated", "prompt": "x"})
    assert "x-modelyard-scheduling" not in unasked.headers
    assert is_at_rest(rig)


async def test_an_escaped_path_is_scheduled_too(rig):
    rig.table.on_route(None, llm_route())
    await add_simulator(rig, "a")
    body, explain = {"model": "simulated", "prompt": "x"}, {"x-modelyard-explain": "true"}
    reply = await rig.public.post(
        COMPLETIONS.replace("/completions", "/%63ompletions"), json=body, headers=explain
    )
    assert "decode=" in reply.headers["x-modelyard-scheduling"]


async def test_every_api_passes_through_by_name_and_under_openai(rig):
    rig.table.on_route(None, llm_route(models=["simulated", "tuned"], adapters=["tuned"]))
    await add_simulator(rig, "a", "--lora-modules", "tuned=/none")
    asked = {
        CHAT: ({"messages": HELLO}, "choices"),
        COMPLETIONS: ({"prompt": "Hello"}, "choices"),
        "/v1/responses": ({"input": "Hello"}, "output"),
        "/v1/messages": ({"messages": HELLO, "max_tokens": 2}, "content"),
        "/v1/embeddings": ({"input": ["Hello"]}, "data"),
        "/v1/rerank": ({"query": "a", "documents": ["a", "b"]}, "results"),
    }
    for prefix in ("", "/openai", "/default/llm", "/default/llm/openai"):
        for path, (fields, answer) in asked.items():
            assert (await rig.public.post(prefix + path, json={"model": "simulated"} | fields)).json()[answer]
        listed = (await rig.public.get(prefix + "/v1/models")).json()["data"]
        assert [each["id"] for each in listed] == ["simulated", "tuned"]
    tuned = await complete(rig, "Hello", model="tuned")
    assert tuned.json()["choices"][0]["text"] == expected_text("Hello", 2, "tuned")
    for path in (CHAT, "/v1/responses", "/v1/messages"):
        await rig.public.post(path, json={"model": "simulated", "stream": True} | asked[path][0])
    assert await gateway_metric(rig, "llm_first_token_seconds_count") == 3


async def test_an_adapter_goes_where_it_is_loaded(rig):
    def engine(adapter):
        page = "vllm:num_requests_waiting 0\nvllm:num_requests_running 0\n"
        page += f'vllm:lora_requests_info{{max_lora="1",running_lora_adapters="{adapter}"}} 1\n'
        return lambda exchange: exchange.respond(200, page.encode())

    rig.table.on_route(None, llm_route(models=["simulated", "x", "y"], adapters=["x", "y"]))
    for name in "xy":
        await rig.replica(name, "llm", engine(name))
    await complete(rig, "wake")
    await eventually(lambda: all(each.metrics.max_adapters for each in pool_of(rig).decoders(0)))
    assert [decoder_of(await complete(rig, name * 2, model=name)) for name in "xyyxxy"] == list("xyyxxy")


def pool_of(rig):
    return rig.gateway.llm.pools["default/llm"]


async def test_a_canary_gets_its_share_and_a_dead_replica_none(rig):
    targets = [{"selector": {keys.WORKLOAD: name}, "weight": n} for name, n in (("old", 75), ("new", 25))]
    parts = [{"name": "predictor", "targets": targets}]
    rig.table.on_route(None, route("llm", models=["simulated"], components=parts))
    assert (await complete(rig, "x")).json()["error"]["code"] == "no_replica"
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        add_pod(rig, "dead", unused.getsockname()[1], "old")
        assert "accepts connections" in (await complete(rig, "x")).json()["error"]["message"]
        for name in ("old", "new"):
            await rig.replica(name, name)
        assert Counter([decoder_of(await complete(rig, PROMPTS[0])) for _ in range(8)]) == {
            "old": 6,
            "new": 2,
        }
    assert is_at_rest(rig)


async def test_a_session_header_comes_back_and_a_bad_configuration_changes_nothing(rig):
    rig.table.on_route(None, llm_route(scheduler={"plugins": [{"type": "session-affinity-scorer"}]}))
    engines = [await add_simulator(rig, name) for name in "abcd"]
    first = await complete(rig, "x")
    rig.table.on_route(None, route("llm", models=["simulated"], llm={"scheduler": {"plugins": 1}}))
    session = {"x-session-token": first.headers["x-session-token"]}
    assert {decoder_of(await complete(rig, "x", session)) for _ in engines * 2} == {decoder_of(first)}
    # Only autoscaling reads the engines' metrics here, and once a second is enough for that.
    assert rig.gateway.llm.pools["default/llm"].monitor._interval == monitor.QUIET_INTERVAL


async def test_only_pools_with_recent_traffic_are_scraped(rig, monkeypatch):
    monkeypatch.setattr(monitor, "QUIET_INTERVAL", 0.02)
    monkeypatch.setattr(monitor, "IDLE_SECONDS", 0.05)
    used, unused = HeldEngine(), HeldEngine()
    await rig.service("llm", handler=used, models=["simulated"])
    await rig.service("other", handler=unused, models=["other"])
    reply = complete(rig, "x")
    await eventually(lambda: used.scrapes > 5)
    used.held[0].respond(200, b"{}")
    await reply
    await eventually(lambda: rig.gateway.llm.monitors.scraped == 0)
    assert unused.scrapes == 0


@pytest.mark.parametrize("said", [b'{"detail":"too long"}', b"too long", b'{"error":{"message":"too long"}}'])
async def test_an_engines_error_has_openais_shape(rig, said):
    await rig.service("llm", handler=lambda exchange: exchange.respond(422, said), models=["simulated"])
    reply = await complete(rig, "x")
    assert (reply.status_code, reply.json()["error"]["message"]) == (422, "too long")


@pytest.mark.parametrize("stream", [False, True])
async def test_a_caller_that_leaves_ends_its_generation(rig, stream):
    rig.table.on_route(None, llm_route())
    engine = (await add_simulator(rig, "a", "--inter-token-latency", "20ms")).runner.engine
    reply = complete(rig, "x", max_tokens=10_000, stream=stream)
    await eventually(lambda: engine.running)
    reply.cancel()
    await eventually(lambda: not engine.running and is_at_rest(rig), 5)


async def lines_of(rig, path, lines):
    async with rig.public.stream("POST", path, json={"model": "simulated", "stream": True}) as reply:
        async for line in reply.aiter_lines():
            lines += [line] if line else []


@pytest.mark.parametrize("path", [CHAT, "/v1/messages", "/v1/responses"])
async def test_a_cut_stream_ends_in_that_apis_error_event(rig, path):
    engine, lines = HeldEngine(), []
    await rig.service("llm", handler=engine, models=["simulated"])
    reading = asyncio.create_task(lines_of(rig, path, lines))
    [exchange] = await eventually(lambda: engine.held)
    exchange.start(200, b"content-type: text/event-stream\r\n", b"data: 1\n\n")
    await eventually(lambda: lines)
    exchange.abort()
    with pytest.raises(httpx2.RemoteProtocolError):
        await reading
    assert lines[:-1] == (["data: 1"] if path == CHAT else ["data: 1", "event: error"])
    assert '"error":{"message":"a replica of' in lines[-1]
    assert is_at_rest(rig)


@pytest.mark.parametrize("whole", [False, True])
async def test_a_stream_that_ends_with_its_connection_needs_its_last_event(rig, whole):
    async def engine(reader, writer):
        await reader.read(65536)
        writer.write(b"HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: 1\n\n")
        writer.write(b"data: [DONE]\n\n" if whole else b"")
        writer.close()

    rig.table.on_route(None, llm_route())
    lines = []
    async with scripted(engine) as port:
        add_pod(rig, "a", port)
        [error] = await asyncio.gather(lines_of(rig, CHAT, lines), return_exceptions=True)
    assert (error is None, "replica_failed" not in lines[-1]) == (whole, whole)
