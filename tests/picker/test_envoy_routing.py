"""What callers get from Envoy, the picker and the engines together."""

import asyncio
import itertools
import json
import random
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import httpx2
import openai
import pytest

from benchmarks.harness.processes import free_ports
from benchmarks.picker import envoy
from modelyard.resources.kinds import INFERENCE_MODEL_REWRITE, INFERENCE_OBJECTIVE, INFERENCE_POOL, POD
from tests.support.mirror_engine import mirror_engine
from tests.support.picker_rig import complete, host_of, sample_sum
from tests.support.simulator import expected_text
from tests.support.waiting import until

pytestmark = pytest.mark.envoy

A, B, MIRROR, DEAD = (f"127.0.0.{number}" for number in range(2, 6))
# It stands for whatever limits a request to some endpoints. Gateways give a list, or one text.
SUBSETS = """
function envoy_on_request(handle)
  local value = handle:headers():get("x-subset")
  if value == nil then return end
  if handle:headers():get("x-as-list") then value = {value, "nothing"} end
  local metadata = handle:streamInfo():dynamicMetadata()
  metadata:set("envoy.lb.subset_hint", "x-gateway-destination-endpoint-subset", value)
end"""


def long_prompt(seed):
    return random.Random(seed).randbytes(2000).hex()


@pytest.fixture(scope="module")
def yard(shared_rig):
    """Two simulators in one pool, and a mirror in another."""
    rig = shared_rig
    [events] = free_ports(1)
    publishing = json.dumps({"enable_kv_cache_events": True, "endpoint": f"tcp://*:{events}"})
    for host in (A, B):
        rig.simulator(host, "--kv-events-config", publishing)
    mirror = rig.stack.enter_context(mirror_engine(MIRROR, rig.port))
    pool, mirrors = rig.pool({A: {}, B: {}}), rig.pool({MIRROR: {}})
    picker, mirrors_picker = rig.picker(pool), rig.picker(mirrors)
    hints = envoy.extension("lua", "filters.http.lua.v3.Lua", default_source_code={"inline_string": SUBSETS})
    client, buffered, chunkwise = rig.envoy(
        [A, B],
        envoy.picker_cluster([("127.0.0.1", picker.port)], tls={}),
        [hints, envoy.picker_filter()],
        [envoy.picker_filter(request_body_mode="BUFFERED")],
        [envoy.picker_filter(response_body_mode="STREAMED")],
    )
    mirrored = rig.front([MIRROR], mirrors_picker)
    until(picker.is_ready)
    rig.await_hosts(A, B)
    return SimpleNamespace(**locals())


def at_rest(picker):
    return until(lambda: not picker.metric("request_running") and not picker.metric("inflight_requests"))


def test_the_openai_client_gets_whole_and_streamed_replies(yard):
    client = openai.OpenAI(base_url=f"{yard.client.base_url}/v1", api_key="none", http_client=yard.client)
    messages = [{"role": "user", "content": "Hello"}]
    whole = client.chat.completions.create(model="simulated", messages=messages, max_tokens=20)
    chunks = client.chat.completions.create(model="simulated", messages=messages, max_tokens=20, stream=True)
    streamed = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert whole.choices[0].message.content == streamed == expected_text(messages, 20)
    assert [model.id for model in client.models.list()] == ["simulated"]


def test_a_stream_is_passed_on_as_it_comes(yard):
    with yard.mirrored.stream("POST", "/v1/completions", json={}, headers={"x-hold": "stream"}) as reply:
        lines = reply.iter_lines()
        assert next(lines) == "first"
        assert yard.mirrors_picker.metric("inflight_requests") == 1
        yard.mirror.turns.release()
        assert list(lines) == ["last"]
    at_rest(yard.mirrors_picker)


def test_a_caller_that_leaves_is_no_longer_load(yard):
    with yard.mirrored.stream("POST", "/v1/completions", json={}, headers={"x-hold": "stream"}):
        assert yard.mirrors_picker.metric("inflight_requests") == 1
    at_rest(yard.mirrors_picker)
    yard.mirror.turns.release()


@pytest.mark.parametrize("size", [0, 62_000, 6 * 2**20])
def test_large_bodies_pass_unchanged_both_ways(yard, size):
    body = b'{"prompt": "%b"}' % random.Random(0).randbytes(max(0, size - 14) // 2).hex().encode()
    assert yard.mirrored.post("/v1/completions", content=body).content == body
    parts = (body[start : start + 100_000] for start in range(0, len(body), 100_000))
    assert yard.mirrored.post("/v1/completions", content=parts).content == body
    yard.mirror.requests.clear()


def test_an_upload_passes_and_a_body_past_the_limit_does_not(yard):
    audio = random.Random(0).randbytes(200_000)
    assert audio in yard.mirrored.post("/v1/audio/transcriptions", files={"file": audio}).content
    reply = yard.mirrored.post("/v1/completions", content=(bytes(2**20) for _ in range(65)))
    assert (reply.status_code, reply.json()["error"]["code"]) == (413, "body_too_large")


async def test_a_burst_on_a_new_connection_is_served(rig, yard):
    """Envoy opens more streams than the picker's settings allow, if it has yet to read them."""
    port = rig.front([A, B], yard.picker).base_url.port
    callers = [await asyncio.open_connection("127.0.0.1", port) for _ in range(300)]
    body = b'{"model": "simulated", "prompt": "Hello", "max_tokens": 1}'
    for _, writer in callers:
        writer.write(
            b"POST /v1/completions HTTP/1.1\r\nhost: x\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)
        )
    assert {await reader.readline() for reader, _ in callers} == {b"HTTP/1.1 200 OK\r\n"}
    for _, writer in callers:
        writer.close()


def test_a_prefix_returns_to_its_replica(yard):
    homes = {seed: host_of(complete(yard.client, long_prompt(seed))) for seed in range(16)}
    assert set(homes.values()) == {A, B}
    for seed in random.Random(0).choices(range(16), k=32):
        reply = complete(yard.client, long_prompt(seed) + " and more")
        assert host_of(reply) == homes[seed]
        assert reply.json()["usage"]["prompt_tokens_details"]["cached_tokens"] > 900


def test_kv_events_tell_of_a_prefix_that_the_picker_never_saw(rig, yard):
    events = {"kvEventsConfig": {"podDiscoveryConfig": {"socketPort": yard.events}}}
    config = {"plugins": [{"type": "precise-prefix-cache-scorer", "parameters": events}]}
    picker = rig.picker(yard.pool, config=config)
    client = rig.front([A, B], picker)

    engines, seeds = {host: rig.client(f"http://{host}:{rig.port}") for host in (A, B)}, itertools.count(1000)

    def warm(host):
        """Until the picker has subscribed, events are lost."""
        known, prompt = picker.metric("prefix_indexer_size"), long_prompt(next(seeds))
        assert complete(engines[host], prompt).is_success
        return until(lambda: picker.metric("prefix_indexer_size") >= known + 60, 0.5) and prompt

    for host in (A, B, B, A, A, B, A, B):
        assert host_of(complete(client, until(partial(warm, host)))) == host


@pytest.mark.parametrize("form", [{}, {"x-as-list": "true"}])
def test_a_subset_hint_limits_the_choice(rig, yard, form):
    for subset, host in [(f"{A}:{rig.port}", A), (f"{B}:{rig.port}", B), (A, A), (B, B)]:
        assert host_of(complete(yard.client, long_prompt("subset"), {"x-subset": subset} | form)) == host
        assert host_of(yard.client.get("/v1/models", headers={"x-subset": subset} | form)) == host
    for subset in ("", f"{A}:1", MIRROR):
        reply = complete(yard.client, headers={"x-subset": subset} | form)
        assert (reply.status_code, reply.json()["error"]["code"]) == (503, "no_replica")


def test_envoy_retries_at_a_fallback_which_then_has_the_load(rig, yard):
    config = {"plugins": [{"type": "random-picker", "parameters": {"maxNumOfEndpoints": 2}}]}
    rig.stack.enter_context(socket.socket()).bind((DEAD, rig.port))
    picker = rig.picker(rig.pool({DEAD: {}, MIRROR: {}}), config=config)
    retries = {"retry_policy": {"retry_on": "connect-failure", "retry_back_off": {"base_interval": "0.001s"}}}
    # Left to itself, Envoy would also retry at the simulators, which are not in this pool.
    client = rig.front([DEAD, A, B, MIRROR], picker, retries)
    yard.mirror.requests.clear()
    assert {host_of(complete(client)) for _ in range(24)} == {MIRROR}
    orders = {headers["x-gateway-destination-endpoint"] for headers, _ in yard.mirror.requests}
    assert orders == {f"{DEAD}:{rig.port},{MIRROR}:{rig.port}", f"{MIRROR}:{rig.port},{DEAD}:{rig.port}"}
    at_rest(picker)


def test_callers_cannot_steer(rig, yard):
    elsewhere = f"{A}:{rig.port}"
    headers = {"x-gateway-destination-endpoint": elsewhere, "x-prefiller-host-port": elsewhere}
    reply = complete(yard.mirrored, headers=headers, kv_transfer_params={"remote_host": A})
    assert host_of(reply) == MIRROR
    assert "kv_transfer_params" not in reply.json()
    got = yard.mirror.requests[-1][0]
    assert got.get_all("x-gateway-destination-endpoint") == [f"{MIRROR}:{rig.port}"]
    assert got["x-prefiller-host-port"] is None


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b'{"model": ', {}, 400, "not a JSON object"),
        (b'{"model": 7}', {}, 400, "`model` must be a model's name"),
        (b"\x1f\x8b", {"content-encoding": "gzip"}, 415, "must not be compressed"),
    ],
)
def test_a_bad_body_is_refused_with_its_cause(yard, body, headers, status, cause):
    reply = yard.client.post("/v1/completions", content=body, headers=headers)
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/json")
    assert cause in reply.json()["error"]["message"]


def test_other_body_modes(yard):
    assert "must be FULL_DUPLEX_STREAMED" in complete(yard.buffered).json()["error"]["message"]
    assert complete(yard.chunkwise).json()["choices"][0]["text"] == expected_text("Hello", 4)


def test_a_rewrite_splits_by_weight_and_the_caller_sees_its_own_name(rig, yard):
    targets = [{"weight": 1, "modelRewrite": "v1"}, {"weight": 1, "modelRewrite": "a-longer-v2"}]
    rule = {"matches": [{"model": {"value": "public"}}], "targets": targets}
    rig.create(INFERENCE_MODEL_REWRITE, "split", spec={"poolRef": {"name": yard.mirrors}, "rules": [rule]})

    def served(model, headers=None):
        assert complete(yard.mirrored, headers=headers, model=model).json()["model"] == model
        return json.loads(yard.mirror.requests[-1][1])["model"]

    until(lambda: served("public") != "public")
    assert {served("public") for _ in range(24)} == {"v1", "a-longer-v2"}
    assert served("another") == "another"
    assert served("public", {"x-llm-d-model-name-rewrite": "v3"}) == "v3"
    rig.api.delete(INFERENCE_MODEL_REWRITE, "split")
    until(lambda: served("public") == "public")


def with_objectives(rig, config, **priorities):
    pool = rig.pool({MIRROR: {}})
    for name, priority in priorities.items():
        rig.create(INFERENCE_OBJECTIVE, name, spec={"poolRef": {"name": pool}, "priority": priority})
    picker = rig.picker(pool, config=config)
    return picker, rig.front([MIRROR], picker)


def test_a_full_pool_sheds_only_negative_priorities(rig, yard):
    picker, client = with_objectives(rig, {"plugins": [{"type": "queue-scorer"}]}, batch=-1)
    batch = {"x-llm-d-inference-objective": "batch"}
    assert complete(client, headers=batch).is_success
    yard.mirror.waiting = 50
    try:
        until(lambda: complete(client, headers=batch).status_code == 429)
        reply = complete(client, headers={"x-gateway-inference-objective": "batch"})
        assert reply.headers["x-llm-d-request-dropped-reason"] == "rejected-saturated"
        assert (reply.json()["error"]["type"], reply.headers["retry-after"]) == ("rate_limit_error", "1")
        assert complete(client).is_success
        assert picker.metric("request_error_total", error_code="ResourceExhausted", priority="-1") == 2
        assert picker.metric("average_queue_size") == 50
    finally:
        yard.mirror.waiting = 0
    until(lambda: complete(client, headers=batch).is_success)


def test_flow_control_queues_by_priority_and_in_turns(rig, yard):
    config = {
        "plugins": [{"type": "concurrency-detector", "parameters": {"maxConcurrency": 1}}],
        "featureGates": ["flowControl"],
        "flowControl": {"maxRequests": 4},
    }
    picker, client = with_objectives(rig, config, urgent=1, spare=-1)
    yard.mirror.requests.clear()
    with ThreadPoolExecutor(6) as threads:

        def send(prompt, gauge, **headers):
            headers = {f"x-llm-d-inference-{key.replace('_', '-')}": value for key, value in headers.items()}
            before = picker.metric(gauge)
            reply = threads.submit(complete, client, prompt, headers | {"x-hold": "reply"})
            until(lambda: picker.metric(gauge) > before)
            return reply

        try:
            replies = [send("first", "inflight_requests")]
            with pytest.raises(httpx2.ReadTimeout):
                client.post("/v1/completions", json={"prompt": "gone"}, timeout=0.2)
            until(lambda: picker.metric("request_error_total", error_code="Cancelled"))
            replies += [
                send(each, "flow_control_queue_size", fairness_id=each[0]) for each in ("a1", "a2", "b1")
            ]
            replies.append(send("urgent", "flow_control_queue_size", objective="urgent"))
            assert complete(client, headers={"x-llm-d-inference-objective": "spare"}).status_code == 429
        finally:
            yard.mirror.turns.release(5)
        assert all(reply.result().is_success for reply in replies)
    assert [each["prompt"] for each in yard.mirror.bodies()] == ["first", "urgent", "a1", "b1", "a2"]
    assert picker.metric("flow_control_requests_total", outcome="Dispatched") == 5
    assert picker.metric("flow_control_requests_total", outcome="RejectedCapacity") == 1
    at_rest(picker)


def test_the_picker_follows_the_pool_down_to_no_endpoints(rig, yard):
    pool = rig.pool({})
    picker = rig.picker(pool)
    client = rig.front([A, B], picker)

    def is_refused():
        reply = complete(client)
        return reply.status_code == 503 and reply.headers["x-llm-d-request-dropped-reason"]

    assert is_refused() == "rejected-no-endpoints"
    assert client.get("/v1/models").json()["error"]["message"] == f"no pod of the pool {pool} is ready"
    rig.add_pod(pool, B, annotations={"llm-d.ai/active-ports": "1"})
    rig.add_pod(pool, A)
    assert until(lambda: host_of(complete(client))) == A
    assert picker.metric("ready_endpoints") == 1
    rig.set_ready(pool, A, False)
    until(is_refused)
    rig.api.patch(POD, f"{pool}-{B}", "merge", {"metadata": {"annotations": None}})
    assert until(lambda: host_of(complete(client))) == B
    rig.api.patch(INFERENCE_POOL, pool, "merge", {"spec": {"selector": {"matchLabels": {"pool": yard.pool}}}})
    until(lambda: picker.metric("ready_endpoints") == 2)
    rig.api.delete(INFERENCE_POOL, pool)
    until(is_refused)
    assert not picker.is_ready()


def test_metrics_have_llm_ds_names(yard):
    tenant = {"x-llm-d-inference-fairness-id": "tenant"}
    assert complete(
        yard.client, "x" * 400, tenant, stream=True, stream_options={"include_usage": True}
    ).is_success
    assert complete(yard.client, headers=tenant, model="made-up").status_code == 404
    at_rest(yard.picker)
    page, labels = yard.picker.page(), {"model_name": "simulated", "fairness_id": "tenant", "priority": "0"}
    wanted = {
        "llm_d_epp_request_total": 1,
        "inference_objective_request_total": 1,
        "llm_d_epp_request_duration_seconds_count": 1,
        "llm_d_epp_request_ttft_seconds_count": 1,
        "llm_d_epp_request_streaming_tpot_seconds_count": 1,
        "llm_d_epp_request_input_tokens_sum": 100,
        "llm_d_epp_request_output_tokens_sum": 4,
    }
    assert {name: sample_sum(page, name, **labels) for name in wanted} == wanted
    assert sample_sum(page, "llm_d_epp_request_error_total", error_code="ModelServerClientError") == 1
    assert sample_sum(page, "inference_pool_ready_pods", name=yard.pool) == 2
    assert "made-up" not in page
