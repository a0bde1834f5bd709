"""Running the picker: restarts, elections, health and certificates."""

import socket
import ssl
from datetime import timedelta
from functools import partial

import grpc
import httpx2
import pytest

from benchmarks.harness.processes import free_ports
from benchmarks.picker import envoy
from modelyard import pki
from modelyard.kube.election import LEASE
from tests.support.mirror_engine import mirror_engine
from tests.support.picker_rig import NOT_SERVING, SERVING, complete, health, host_of, is_listening
from tests.support.simulator import metric
from tests.support.waiting import until

pytestmark = pytest.mark.envoy

MIRROR, PREFILL, DECODE = (f"127.0.0.{number}" for number in range(2, 5))
DAY = timedelta(days=1)
# As a Service's endpoints do in a cluster, these take a picker that is not ready out of use.
WHILE_READY = {
    "common_lb_config": {"healthy_panic_threshold": {"value": 0}},
    "health_checks": [
        {
            "grpc_health_check": {"service_name": "envoy.service.ext_proc.v3.ExternalProcessor"},
            **dict.fromkeys(("interval", "no_traffic_interval"), "0.1s"),
            **dict.fromkeys(("healthy_threshold", "unhealthy_threshold"), 1),
            "timeout": "30s",
        }
    ],
}


@pytest.fixture
def mirror(rig):
    return rig.stack.enter_context(mirror_engine(MIRROR, rig.port))


def is_picked(client, mirror):
    return complete(client).is_success and mirror.requests[-1][0]["x-gateway-destination-endpoint"]


def open_stream(rig, client):
    request = client.stream("POST", "/v1/completions", json={}, headers={"x-hold": "stream"})
    lines = rig.stack.enter_context(request).iter_lines()
    assert next(lines) == "first"
    return lines


def write_certificate(folder, authority):
    pair = pki.issue(authority, ["localhost"], DAY)
    for name, content in {
        "tls.key": pair.key,
        "tls.crt": pair.certificate,
        "ca.crt": authority.certificate,
    }.items():
        (folder / name).write_bytes(content)
    return pair.certificate.decode()


def trusting(authority):
    return {"validation_context": {"trusted_ca": {"inline_string": authority.certificate.decode()}}}


def test_a_crash_and_a_restart_under_each_failure_mode(rig, mirror):
    pool, ports = rig.pool({MIRROR: {}}), free_ports(3)
    picker = rig.picker(pool, "--secure-serving=false", ports=ports)
    cluster = envoy.picker_cluster([("127.0.0.1", picker.port)]) | WHILE_READY
    clients = fail_open, fail_close = rig.envoy(
        [MIRROR], cluster, [envoy.picker_filter(fail_open=True)], [envoy.picker_filter()]
    )
    [unaware] = rig.envoy(
        [MIRROR], envoy.picker_cluster([("127.0.0.1", picker.port)]), [envoy.picker_filter(fail_open=True)]
    )
    until(lambda: all(is_picked(each, mirror) for each in (*clients, unaware)))
    streams = [open_stream(rig, each) for each in clients]

    picker.process.kill()
    # Envoy keeps no copy of what it gave the picker, so in neither mode can it go on with a stream.
    for lines in streams:
        with pytest.raises(httpx2.RemoteProtocolError):
            next(lines)
    # Nor with a body that comes before it has learnt of the crash.
    with socket.create_connection(("127.0.0.1", unaware.base_url.port), 30) as caller:
        caller.sendall(b"POST /v1/completions HTTP/1.1\r\nhost: x\r\ncontent-length: 2\r\n\r\n{}")
        assert caller.recv(12) == b"HTTP/1.1 500"
    until(lambda: complete(fail_open).is_success)
    served = len(mirror.requests)
    for _ in range(10):
        assert complete(fail_open, "unpicked").json()["prompt"] == "unpicked"
        assert mirror.requests[-1][0]["x-gateway-destination-endpoint"] is None
        assert complete(fail_close).status_code == 500
    assert len(mirror.requests) == served + 10

    rig.picker(pool, "--secure-serving=false", ports=ports)
    until(lambda: all(is_picked(each, mirror) for each in clients))


def test_one_replica_leads_and_hands_over_while_its_streams_finish(rig, mirror):
    pool = rig.pool({MIRROR: {}})
    pickers = [rig.picker(pool, "--ha-enable-leader-election", "--drain-timeout=1m") for _ in range(2)]
    cluster = envoy.picker_cluster([("127.0.0.1", each.port) for each in pickers], tls={}) | WHILE_READY
    [client] = rig.envoy([MIRROR], cluster, [envoy.picker_filter()])
    until(lambda: all(is_listening("127.0.0.1", e.port) and e.metric("ready_endpoints") for e in pickers))
    until(partial(is_picked, client, mirror))
    standby, leader = sorted(pickers, key=lambda each: each.is_ready())
    for service in ("readiness", "", "envoy.service.ext_proc.v3.ExternalProcessor"):
        assert [health(each.health_port, service) for each in (leader, standby)] == [SERVING, NOT_SERVING]
    assert health(standby.health_port, "liveness") == SERVING
    with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
        health(leader.health_port, "another")
    assert rig.api.names(LEASE) == [f"epp-{rig.api.namespace}-{pool}.llm-d.ai"]
    lines = open_stream(rig, client)
    assert not standby.metric("request_total")

    leader.process.terminate()
    # Sooner than the Lease would expire.
    until(standby.is_ready, 12)
    assert health(leader.health_port, "readiness") == NOT_SERVING
    until(lambda: is_picked(client, mirror) and standby.metric("request_total"))
    until(lambda: not is_listening("127.0.0.1", leader.port))
    mirror.turns.release()
    assert list(lines) == ["last"]
    assert leader.process.wait(30) == 0


def test_a_renewed_certificate_is_served_while_streams_go_on(rig, mirror, tmp_path):
    old, new = pki.new_authority("old", DAY), pki.new_authority("new", DAY)
    write_certificate(tmp_path, old)
    picker = rig.picker(rig.pool({MIRROR: {}}), f"--cert-path={tmp_path}", "--enable-cert-reload=true")
    before, after = (
        rig.envoy(
            [MIRROR],
            envoy.picker_cluster([("127.0.0.1", picker.port)], trusting(each)),
            [envoy.picker_filter()],
        )[0]
        for each in (old, new)
    )
    until(picker.is_ready)
    lines = open_stream(rig, before)
    assert complete(after).status_code == 500

    renewed = write_certificate(tmp_path, new)
    until(lambda: ssl.get_server_certificate(("127.0.0.1", picker.port)) == renewed)
    assert is_picked(after, mirror)
    mirror.turns.release()
    assert list(lines) == ["last"]


def test_prefill_and_decode_with_tls_on_every_hop(rig, tmp_path):
    """With the flags that the controller gives."""
    authority, [engine_port] = pki.new_authority("pool", DAY), free_ports(1)
    write_certificate(tmp_path, authority)
    pool = rig.pool({PREFILL: {"llm-d.ai/role": "prefill"}, DECODE: {"llm-d.ai/role": "decode"}})
    files = "--ssl-certfile", tmp_path / "tls.crt", "--ssl-keyfile", tmp_path / "tls.key"
    rig.simulator(PREFILL, *files)
    rig.simulator("127.0.0.1", *files, "--inter-token-latency=10ms", port=engine_port)
    switches = ("secure-proxy", "prefiller-use-tls", "decoder-use-tls", "enable-ssrf-protection")
    rig.sidecar(
        pool, DECODE, engine_port, f"--cert-path={tmp_path}", *(f"--{each}=true" for each in switches)
    )
    picker = rig.picker(pool, f"--cert-path={tmp_path}", "--model-server-metrics-scheme=https")
    cluster = envoy.picker_cluster([("127.0.0.1", picker.port)], trusting(authority))
    [client] = rig.envoy([PREFILL, DECODE], cluster, [envoy.picker_filter()], tls=trusting(authority))
    sidecar = rig.client(f"https://{DECODE}:{rig.port}")
    rig.await_hosts(PREFILL, DECODE)
    until(lambda: is_listening("127.0.0.1", engine_port) and sidecar.get("/health").is_success)
    until(picker.is_ready)

    assert host_of(complete(client, "word " * 800)) == DECODE
    assert metric(sidecar.get("/metrics").text, "external_prefix_cache_hits_total") > 990
    # The picker can read the engines' load too.
    long = {"model": "simulated", "prompt": "Hello", "max_tokens": 100_000, "stream": True}
    with client.stream("POST", "/v1/completions", json=long):
        until(lambda: picker.metric("average_kv_cache_utilization"))
