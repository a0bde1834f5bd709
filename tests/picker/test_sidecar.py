"""The sidecar in the test's loop, between scripted engines."""

import asyncio
import contextlib
import json
from datetime import timedelta
from types import SimpleNamespace

import httpx2
import pytest

from modelyard import pki
from modelyard.http.client import Pool
from modelyard.http.server import Server
from modelyard.http.sockets import listen
from modelyard.http.tls import ServedCertificate
from modelyard.picker.certificates import verified
from modelyard.picker.members import Member
from modelyard.picker.sidecar import Sidecar
from tests.support.waiting import eventually

OFFER = {"remote_host": "prefiller", "remote_block_ids": [1]}
BODY = {"model": "m", "prompt": "Hello", "max_tokens": 50, "stream": True}


class Engine:
    """It gives its `replies` in turn, as a status and JSON, and after those it holds requests."""

    def __init__(self):
        self.requests, self.replies = [], []
        self.server = Server(self)

    def __call__(self, exchange):
        self.requests.append(exchange)
        if self.replies:
            status, content = self.replies.pop(0)
            exchange.respond(status, json.dumps(content).encode())

    def bodies(self):
        return [json.loads(each.body) for each in self.requests]


@pytest.fixture
async def pod():
    async with contextlib.AsyncExitStack() as stack:

        async def started(owner, tls=None):
            sock = listen("127.0.0.1:0")
            owner.port = sock.getsockname()[1]
            owner.address = f"127.0.0.1:{owner.port}"
            await owner.server.start(sock, tls)
            stack.push_async_callback(owner.server.drain, 0)
            return owner

        engine, prefiller, stranger = [await started(Engine()) for _ in range(3)]
        sidecar = await started(Sidecar(Pool("127.0.0.1", engine.port)))
        client = httpx2.AsyncClient(base_url=f"http://{sidecar.address}", trust_env=False, verify=False)
        await stack.enter_async_context(client)
        assert (await client.get("/health")).status_code == 503
        member = Member("prefill", "uid", "127.0.0.1", prefiller.port, 0, {}, ready=True)
        sidecar.set_members({prefiller.address.encode(): member})

        def post(address=prefiller.address, **fields):
            headers = {"x-prefiller-host-port": address, "authorization": "Bearer key"}
            return client.post("/v1/completions?a=b", json=BODY | fields, headers=headers)

        yield SimpleNamespace(**locals())


async def test_the_handshake(pod):
    pod.prefiller.replies, pod.engine.replies = [(200, {"kv_transfer_params": OFFER})], [(200, "text")]
    reply = await pod.post(f"{pod.prefiller.address}, {pod.stranger.address}", kv_transfer_params={"a": 1})
    assert reply.json() == "text"
    [asked] = pod.prefiller.bodies()
    assert (asked["max_tokens"], asked["stream"], asked["kv_transfer_params"]["remote_host"]) == (
        1,
        False,
        None,
    )
    assert pod.engine.bodies() == [BODY | {"kv_transfer_params": OFFER}]
    first, second = pod.prefiller.requests[0], pod.engine.requests[0]
    assert first.header(b"x-request-id") == second.header(b"x-request-id") is not None
    for each in (first, second):
        assert (each.query, each.header(b"authorization")) == (b"a=b", b"Bearer key")
        assert each.header(b"x-prefiller-host-port") is None
    assert (await pod.client.get("/health")).status_code == 200


async def test_only_the_pools_own_addresses_and_ports_may_prefill(pod):
    port = pod.prefiller.port
    for address in (pod.stranger.address, "127.0.0.1", f"localhost:{port}", f"http://127.0.0.1:{port}", "x"):
        reply = await pod.post(address)
        assert (reply.status_code, reply.json()["error"]["code"]) == (403, "foreign_prefiller")
    pod.prefiller.replies, pod.engine.replies = [(200, {})], [(200, {})]
    assert (await pod.post()).is_success
    pod.sidecar.set_members({})
    assert (await pod.post()).status_code == 403
    assert [len(each.requests) for each in (pod.stranger, pod.prefiller, pod.engine)] == [0, 1, 1]


async def test_a_caller_cannot_name_a_host_in_the_body(pod):
    pod.engine.replies = [(200, {})]
    assert (await pod.post("", kv_transfer_params=OFFER)).is_success
    assert pod.engine.bodies() == [BODY]
    reply = await pod.client.post("/v1/completions", content=b'{"kv_transfer_params": NaN}')
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, "invalid_body")


async def test_a_pod_with_both_roles_computes_another_sidecars_prefill(pod):
    pod.prefiller.replies, pod.engine.replies = [(200, {})], [(200, {}), (200, {})]
    await pod.post()
    await pod.client.post("/v1/completions", content=pod.prefiller.requests[0].body)
    assert pod.engine.bodies()[1]["kv_transfer_params"]["do_remote_decode"]


@pytest.mark.parametrize("fault", [(500, {}), (400, {}), (200, {}), "gone"])
async def test_after_a_failed_prefill_the_engine_gets_the_whole_request(pod, fault):
    pod.prefiller.replies, pod.engine.replies = [fault], [(200, "text")]
    if fault == "gone":
        await pod.prefiller.server.drain(0)
    assert (await pod.post()).json() == "text"
    assert pod.engine.bodies() == [BODY]


async def test_after_a_failed_transfer_the_request_is_sent_once_more_unsplit(pod):
    pod.prefiller.replies, pod.engine.replies = [(200, {"kv_transfer_params": OFFER})], [(500, 1), (500, 2)]
    reply = await pod.post()
    assert (reply.status_code, reply.json()) == (500, 2)
    assert pod.engine.bodies() == [BODY | {"kv_transfer_params": OFFER}, BODY]


async def test_a_prefiller_is_trusted_by_what_the_authoritys_file_holds_now(pod, tmp_path, caplog):
    day, certificate = timedelta(days=1), ServedCertificate()
    old, new = pki.new_authority("old", day), pki.new_authority("new", day)
    pair = pki.issue(new, ["elsewhere"], day)
    certificate.load(pair.certificate, pair.key)
    (tmp_path / "ca.crt").write_bytes(old.certificate)
    prefiller = await pod.started(Engine(), certificate.context)
    sidecar = await pod.started(Sidecar(Pool("127.0.0.1", pod.engine.port), verified(tmp_path)))
    sidecar.set_members({b"p:1": Member("prefill", "uid", "127.0.0.1", prefiller.port, 0, {}, ready=True)})
    prefiller.replies, pod.engine.replies = [(200, {"kv_transfer_params": OFFER})], [(200, {}), (200, {})]
    url, headers = f"http://{sidecar.address}/v1/completions", {"x-prefiller-host-port": "p:1"}

    await pod.client.post(url, json=BODY, headers=headers)
    assert "certificate verify failed" in caplog.text
    (tmp_path / "ca.crt").write_bytes(new.certificate)
    await pod.client.post(url, json=BODY, headers=headers)
    assert pod.engine.bodies() == [BODY, BODY | {"kv_transfer_params": OFFER}]


async def test_a_caller_that_leaves_ends_its_prefill(pod):
    caller = asyncio.create_task(pod.post())
    await eventually(lambda: pod.prefiller.requests)
    caller.cancel()
    await eventually(lambda: pod.prefiller.requests[0].closed)
    assert not pod.engine.requests


async def test_an_engine_that_dies_breaks_its_stream_and_then_gives_502(pod):
    caller = asyncio.create_task(pod.post(""))
    (await eventually(lambda: pod.engine.requests))[0].start(200, b"", b"data: 1\n\n")
    await pod.engine.server.drain(0)
    with pytest.raises(httpx2.RemoteProtocolError):
        await caller
    reply = await pod.post("")
    assert (reply.status_code, reply.json()["error"]["code"]) == (502, "engine_failed")
