"""The console's API, on a real yard."""

import contextlib
import json
import socket
from http.client import HTTPConnection

import httpx2
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

from modelyard.console.app import make_app
from modelyard.console.gateway_metrics import GatewayMetrics
from modelyard.console.playground import KEY_HEADER
from modelyard.console.server import Site
from modelyard.console.sessions import HEADER
from modelyard.resources.kinds import INFERENCE_GRAPH, INFERENCE_SERVICE
from tests.console.rig import MARKUP, parrot
from tests.support.console import ConsoleUser, model_status, sign_in_link, yard_token
from tests.support.graphs import graph, node
from tests.support.waiting import until

pytestmark = pytest.mark.slow

CHAT = {"model": "talker", "messages": [{"role": "user", "content": "hello"}]}


def log_of(user, service):
    (replica,) = user.service(service)["replicas"]["items"]
    return user.service(service, "/log", pod=replica["name"], container=replica["telling"])["text"]


@contextlib.contextmanager
def in_process(yard):
    """A console as the chart runs it, signed in."""
    site = Site(yard.kubeconfig, yard.url, httpx2.URL(yard.metrics_url).netloc.decode())
    app = make_app(site)
    # The console is served with no lifespan events, and the client sends them.
    with TestClient(Starlette(routes=[Mount("", app)]), "http://localhost") as client:
        client.headers[HEADER] = client.post("/api/session", json={"token": yard_token(yard)}).json()[
            "session"
        ]
        yield client


def test_a_clusters_console_has_no_links_to_sign_others_in_with(yard):
    with in_process(yard) as client:
        assert client.post("/api/links", json={"token": yard_token(yard)}).status_code == 404


def test_a_gateway_that_is_left_out_of_the_charts_is_named(yard, monkeypatch):
    usual = GatewayMetrics._addresses
    with socket.socket() as deaf, in_process(yard) as client:
        deaf.bind(("127.0.0.1", 0))

        async def addresses(metrics):
            return [*await usual(metrics), f"127.0.0.1:{deaf.getsockname()[1]}"]

        monkeypatch.setattr(GatewayMetrics, "_addresses", addresses)
        shown = client.get("/api/services/isvc/default/parrot/counters").json()
    assert (len(shown["counters"]), shown["notes"]) == (
        1,
        ["only 1 of 2 gateways answered, so the figures are low"],
    )


def test_a_link_signs_in_once_and_holds_no_token(yard):
    link = sign_in_link(yard)
    url, _, code = link.partition("/#code=")
    assert (url, yard_token(yard) in link) == (yard.console_url, False)
    assert url in yard.log.read_text()
    with contextlib.closing(ConsoleUser(url, code=code)) as user:
        assert user.read("/session")["user"] == "modelyard-admin"
        assert user.post("/session", json={"code": code}).status_code == 401
        assert user.post("/links", json={"token": "made-up"}).status_code == 401
        user.delete("/session")
        assert user.get("/services").status_code == 401


def test_a_token_is_taken_as_people_paste_it(yard, user):
    token = yard_token(yard)
    for pasted in (f" {token}\r\n", f"Bearer {token}"):
        assert user.post("/session", json={"token": pasted}).status_code == 201
    for pasted, cause in [
        ("", "one word"),
        (f"{token}\nx: y", "one word"),
        ("é", "one word"),
        ("x", "accept"),
    ]:
        assert cause in user.post("/session", json={"token": pasted}).json()["error"]
    assert user.post("/session", content=b"{").status_code == 400
    assert user.post("/session", json={"token": "x" * 70_000}).status_code == 413


def test_neither_half_of_a_session_is_enough(yard, user):
    cookie = user.signed_in.headers["set-cookie"]
    assert {"HttpOnly", "SameSite=strict", "Path=/api"} <= set(cookie.split("; "))
    assert yard_token(yard) not in cookie + user.signed_in.text
    halves = {"Cookie": cookie.partition(";")[0]}, {HEADER: user.headers[HEADER]}

    def status(headers):
        return httpx2.get(f"{yard.console_url}/api/services", headers=headers, trust_env=False).status_code

    assert [*map(status, halves), status(halves[0] | halves[1])] == [401, 401, 200]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example"}, 421),
        ({"Host": "localhost.example"}, 421),
        ({"Host": "[::1"}, 421),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_other_names_and_sites_are_refused(user, headers, status):
    assert (
        user.post(user.path("isvc/parrot", "/actions"), json={"verb": "stop"}, headers=headers).status_code
        == status
    )
    assert not user.service("isvc/parrot")["stopped"]


def test_every_route_needs_a_session(yard):
    one = "/services/isvc/default/parrot"
    reads = ["/services", "/keys", "/subscriptions", "/usage"]
    reads += [one + rest for rest in ("", "/manifest", "/events", "/log", "/counters")]
    writes = [
        ("POST", "/keys"),
        ("DELETE", "/keys/x"),
        ("POST", f"{one}/actions"),
        ("POST", f"{one}/calls/infer"),
    ]
    with httpx2.Client(base_url=f"{yard.console_url}/api", trust_env=False, verify=False) as stranger:
        for method, path in [*(("GET", path) for path in reads), *writes]:
            assert stranger.request(method, path).status_code == 401, path


def test_a_failure_has_its_cause_and_its_log(user):
    listed = {each["name"]: each for each in user.read("/services")["services"]}
    assert (listed["parrot"]["state"], listed["broken"]["state"]) == ("Ready", "Failed")
    assert MARKUP in listed["broken"]["message"]
    assert any(each["type"] == "Warning" for each in user.service("isvc/broken", "/events")["items"])
    assert log_of(user, "isvc/parrot") == f"{MARKUP}\nlistening\n"
    assert "no InferenceService absent" in user.get(user.path("isvc/absent")).json()["error"]


def test_a_model_gets_no_credential_and_cannot_speak_for_the_console(user):
    for service in ("isvc/parrot", "isvc/closed", "isvc/parrot"):
        reply = user.call(service, "predict", {"status": 401})
        assert model_status(reply) == 401
        assert not {"authorization", "cookie", HEADER} & set(reply.json()["headers"])
        assert reply.headers["content-type"] == "application/octet-stream"
        assert "set-cookie" not in reply.headers
    given = user.call("isvc/parrot", "predict", {}, headers={KEY_HEADER: "made-up"})
    assert "authorization" not in given.json()["headers"]
    assert model_status(user.call("isvc/closed", "predict", {})) == 200
    assert model_status(user.call("isvc/closed", "predict", {}, headers={KEY_HEADER: "made-up"})) == 401


def test_the_playground_reaches_only_the_service_that_it_names(user):
    assert user.call("isvc/private", "predict", {}).status_code == 403
    assert user.call("isvc/parrot", "load", {}).status_code == 404
    for model in ("../../../private/v1/models/private", "a/b", "a?b", ".."):
        assert user.call("isvc/parrot", "predict", {}, params={"model": model}).status_code == 400
    assert user.call("isvc/parrot", "infer", {}, params={"model": "b"}).json()["path"] == "/v2/models/b/infer"
    assert user.call("isvc/parrot", "predict", "x" * 2**22).status_code == 413


def test_a_reply_streams_and_ends_when_its_reader_leaves(user):
    with user.stream("POST", user.path("isvc/closed", "/calls/predict"), json={"endless": True}) as reply:
        assert next(reply.iter_lines()) == "begun"
    until(lambda: "the caller left" in log_of(user, "isvc/closed"))


def test_a_call_ends_when_its_caller_leaves_before_the_reply(yard, user):
    before = log_of(user, "isvc/closed").count("waiting")
    sent = user.build_request("POST", user.path("isvc/closed", "/calls/predict"), json={"silent": True})
    with contextlib.closing(HTTPConnection(sent.url.host, sent.url.port)) as connection:
        connection.request("POST", sent.url.path, sent.content, dict(sent.headers))
        until(lambda: log_of(user, "isvc/closed").count("waiting") > before)
    until(lambda: "it left before any reply" in log_of(user, "isvc/closed"))
    assert "Traceback" not in yard.log.read_text()


def test_counters_are_a_services_own(user):
    counted = [("isvc/parrot", "requests"), ("isvc/parrot", "errors"), ("isvc/parrot", "latency:+Inf")]
    counted += [("isvc/private", "requests")]
    user.call("isvc/parrot", "predict", {})
    since = user.service("isvc/parrot", "/counters")["time"]
    until(lambda: user.service("isvc/parrot", "/counters")["time"] > since)
    before = [user.total(*each) for each in counted]
    for status in (200, 404, 500):
        user.call("isvc/parrot", "predict", {"status": status})
    until(
        lambda: [user.total(*each) - old for each, old in zip(counted, before, strict=True)] == [3, 1, 3, 0]
    )


def test_a_namesake_is_not_listed_with_the_others_traffic(yard, user):
    def listed():
        return {each["kind"]: each for each in user.read("/services")["services"] if each["name"] == "parrot"}

    namesake, graphs = graph(node("Sequence", "closed")), INFERENCE_GRAPH.path("default")
    yard.api("POST", graphs, json=namesake | {"metadata": {"name": "parrot"}}).raise_for_status()
    try:
        until(lambda: listed()["ig"]["reason"] == "NameConflict")
        assert (len(listed()["isvc"]["counters"]), listed()["ig"]["counters"]) == (1, {})
    finally:
        yard.api("DELETE", f"{graphs}/parrot")


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_graph_tells_the_steps_that_it_took(user, side):
    reply = user.call("ig/graph", "graph", {side: 1})
    assert model_status(reply) == 200
    assert json.loads(reply.headers["x-modelyard-path"]) == [f"root/{side}", f"both/{MARKUP}", "both/1"]
    assert not any("authorization" in each["headers"] for each in reply.json().values())


def test_a_canary_is_promoted_and_rolled_back(yard, user):
    def versions():
        return {user.call("isvc/changing", "predict", {}).json()["version"] for _ in range(4)}

    def weights():
        (split,) = user.service("isvc/changing")["route"]["split"]
        return sorted(each["weight"] for each in split["targets"] if each["weight"])

    yard.apply(parrot(yard, "changing"))
    try:
        assert "has no canary" in user.act("isvc/changing", "promote").json()["error"]
        assert "no earlier revision" in user.act("isvc/changing", "undo").json()["error"]
        yard.apply(parrot(yard, "changing", "2", canaryTrafficPercent=25))
        assert (weights(), versions()) == ([25, 75], {"1", "2"})
        user.act("isvc/changing", "promote").raise_for_status()
        until(lambda: (weights(), versions()) == ([100], {"2"}))
        history = user.service("isvc/changing")["revisions"]["items"]
        assert [(each["number"], each["restorable"]) for each in history] == [(2, False), (1, True)]
        assert "Change your manifest" in user.act("isvc/changing", "undo", revision=1).json()["message"]
        until(lambda: versions() == {"1"})
    finally:
        yard.api("DELETE", f"{INFERENCE_SERVICE.path('default')}/changing")


def test_a_key_is_made_used_counted_and_revoked(yard, user):
    assert "no subscription" in user.post("/keys", json={"name": "a", "user": "nobody"}).json()["error"]
    key = user.post("/keys", json={"name": "for ann", "user": "ann", "expiresIn": "1d"}).json()["key"]
    used = user.call("llmisvc/talker", "chat", CHAT, headers={KEY_HEADER: key}).json()["usage"][
        "total_tokens"
    ]
    (line,) = (each for each in user.read("/usage", days=2)["items"] if each["user"] == "ann")
    assert (line["totalTokens"], float(line["cost"])) == (used, used / 2)
    assert user.get("/usage", params={"by": "price"}).status_code == 400

    (listed,) = (each for each in user.read("/keys")["items"] if each["name"] == "for ann")
    user.delete(f"/keys/{listed['id']}").raise_for_status()
    assert model_status(user.call("llmisvc/talker", "chat", CHAT, headers={KEY_HEADER: key})) == 403
    audited = map(json.loads, (yard.state / "audit.jsonl").read_text().splitlines())
    assert [each["by"] for each in audited if each["audit"] == "key.revoked"] == ["modelyard-admin"]
