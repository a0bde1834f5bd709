"""The console's pages, in Chromium, on a real yard."""

import json
import math
import re

import pytest

from modelyard.resources.kinds import INFERENCE_SERVICE
from tests.console.rig import MARKUP, create, parrot
from tests.support.console import yard_token
from tests.support.waiting import until

pytestmark = pytest.mark.browser


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def shows_markup_as_text(expect, part):
    expect(part).to_contain_text(MARKUP)
    expect(part.page.locator("body script, img[src=x]")).to_have_count(0)


def test_signing_in_and_out(visitor, yard, expect):
    page = visitor
    page.goto("/#code=used")
    expect(page.get_by_role("alert")).to_contain_text("has been used or has expired")
    page.goto("/#/isvc/default/parrot")
    page.get_by_label("Token").fill("made-up")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("does not accept this token")
    page.get_by_label("Token").fill(yard_token(yard))
    page.keyboard.press("Enter")
    expect(button(page, "Stop")).to_be_visible()
    assert yard_token(yard) not in page.evaluate("JSON.stringify(localStorage)")

    page.context.clear_cookies()
    expect(page.get_by_role("alert")).to_contain_text("session has ended")
    page.get_by_label("Token").fill(yard_token(yard))
    page.keyboard.press("Enter")
    button(page, "Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert page.context.cookies() == []


def test_causes_logs_and_manifests_are_text(page, expect):
    first = page.get_by_role("row").nth(1)
    expect(first).to_contain_text(re.compile("broken.*Failed"))
    shows_markup_as_text(expect, first)
    first.click()
    shows_markup_as_text(expect, page.locator(".notice"))
    page.get_by_role("link", name="Read its log").click()
    shows_markup_as_text(expect, page.get_by_label("Log", exact=True))
    page.get_by_label("Filter lines").fill("no such line")
    expect(page.get_by_text("No line matches")).to_be_visible()
    for tab, card in (("Events", "Conditions"), ("Manifest", "Manifest")):
        page.get_by_role("link", name=tab).click()
        shows_markup_as_text(expect, page.get_by_role("region", name=card))


def test_empty_and_error_states(page, expect):
    page.route("**/api/services?*", lambda route: route.abort())
    page.get_by_label("Namespace").fill("unused")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.get_by_role("link", name="parrot")).to_be_visible()
    page.unroute_all()
    expect(page.get_by_text("Nothing is served in unused")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    for address, text in [
        ("isvc/default/absent", "there is no InferenceService absent"),
        ("isvc/default/private/playground", "It is private"),
        ("isvc/default/broken/playground", "It is not serving"),
        ("constructor", "There is no such page"),
    ]:
        page.goto(f"/#/{address}")
        expect(page.get_by_text(text)).to_be_visible()


def test_the_keyboard_is_enough(page, expect):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    page.emulate_media(color_scheme="dark")
    dark = background()
    page.keyboard.press("t")
    assert background() == light != dark

    page.keyboard.type("jj")
    with page.expect_response("**/api/services?*"):
        pass
    expect(page.get_by_role("link", name="closed")).to_be_focused()
    page.keyboard.type("/parr\n")
    expect(button(page, "Stop")).to_be_visible()
    page.keyboard.press("j")
    expect(page.get_by_role("link", name="Playground")).to_have_attribute("aria-current", "page")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Light or dark")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.reload()
    expect(page.get_by_label("Request body")).to_be_visible()
    assert background() == light


def test_a_form_is_made_from_the_models_metadata(page, expect):
    page.goto("/#/isvc/default/parrot/playground")
    shows_markup_as_text(expect, page.locator("legend").first)
    page.get_by_label("Value", exact=True).fill(MARKUP)
    page.get_by_label("Value 2").fill(str(2**62 + 1))
    page.keyboard.press("Enter")
    shows_markup_as_text(expect, page.locator(".answer"))
    heard = json.loads(page.locator(".answer").text_content())
    assert heard["path"] == "/v2/models/parrot/infer"
    assert [(each["shape"], each["data"]) for each in heard["body"]["inputs"]] == [
        ([1], [MARKUP]),
        ([1, 2], [0, 2**62 + 1]),
    ]
    page.get_by_label("Request body").fill("{")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("not JSON")


def test_a_chat_streams_text_and_is_charted_and_counted(page, user, expect):
    page.goto("/#/llmisvc/default/talker/playground")
    page.get_by_label("API key").fill("sk-oai-made_up")
    page.get_by_label("Message").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("403")
    expect(page.get_by_label("Message")).to_have_value(MARKUP)
    page.get_by_label("API key").clear()
    page.get_by_label("Message").press("Enter")
    answer = page.locator(".turn.assistant").last
    expect(answer).to_contain_text(re.compile(r"First token in .* left of the quota"))
    shows_markup_as_text(expect, answer)

    with page.expect_response("**/counters"):
        page.get_by_role("link", name="Overview").click()
    user.call(
        "llmisvc/talker",
        "chat",
        {"model": "talker", "messages": [{"role": "user", "content": "hi"}], "stream": True},
    )
    for chart in ("Requests", "Latency", "First token", "Output tokens"):
        expect(page.get_by_role("figure", name=chart)).to_contain_text("Peak")
    page.keyboard.press("u")
    expect(page.get_by_role("row", name="modelyard-admin")).to_be_visible()


def test_rates_survive_a_gateway_that_restarts_or_joins(page):
    def counters(requests, quick):
        return {"requests": requests, "latency:0.1": quick, "latency:0.3": requests, "latency:+Inf": requests}

    readings = [
        [100, {"a": counters(1000, 1000)}],
        [102, {"a": counters(1020, 1000), "b": counters(5000, 0)}],
        [104, {"a": counters(6, 6), "b": counters(5002, 2)}],
        [200, {"a": counters(9000, 6)}],
    ]
    measure = """async (readings) => {
      const { record, rate, quantile } = await import("/js/series.js");
      const points = readings.map((reading) => record("test", ...reading)).at(-1);
      return [points.map(rate("requests")), points.map(quantile("latency", 0.5))];
    }"""
    assert page.evaluate(measure, readings) == [
        pytest.approx([10, 4, math.nan], nan_ok=True),
        pytest.approx([0.2, 0.05, math.nan], nan_ok=True),
    ]


def test_an_engines_rate_is_for_the_time_between_its_own_readings(page):
    readings = [[100, {"e": {"tokens": 0, "readAt": 100}}], [101, {"e": {"tokens": 20, "readAt": 102}}]]
    measure = """async (readings) => {
      const { record, rate } = await import("/js/series.js");
      return readings.map((reading) => record("engine", ...reading)).at(-1).map(rate("tokens"));
    }"""
    assert page.evaluate(measure, readings) == [10]


def test_a_phone_shows_every_tab_and_whose_a_quota_is(page, expect):
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto("/#/isvc/default/parrot/manifest")
    expect(page.get_by_role("link", name="Manifest")).to_be_in_viewport(ratio=1)
    page.goto("/#/keys")
    assert page.get_by_text("ann, modelyard-admin").bounding_box()["width"] >= 100
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_graph_lights_up_the_path_taken(page, expect):
    page.goto("/#/ig/default/graph")
    shows_markup_as_text(expect, page.locator(".canvas"))
    for side in ("left", "right"):
        page.get_by_label("Request body").fill(json.dumps({side: 1}))
        button(page, "Send").click()
        expect(page.locator(".step.lit > title")).to_have_text([MARKUP, "both/1", f"{side} if {side}"])


def test_promoting_rolling_back_stopping_and_starting(page, yard, expect):
    def confirm(verb):
        button(page, verb).click()
        button(page.get_by_role("dialog"), verb).click()

    path, canary = (
        f"{INFERENCE_SERVICE.path('default')}/changing",
        parrot(yard, "changing", "2", canaryTrafficPercent=25),
    )
    create(yard, parrot(yard, "changing"))
    try:
        until(lambda: yard.condition(INFERENCE_SERVICE, "changing", "UpToDate").get("status") == "True")
        yard.api(
            "PATCH", path, json=canary, headers={"Content-Type": "application/merge-patch+json"}
        ).raise_for_status()
        page.goto("/#/isvc/default/changing")
        split, state = page.get_by_role("region", name="Traffic split"), page.locator("h1 + .pill")
        expect(split).to_contain_text("25%")
        confirm("Promote")
        expect(split).to_contain_text("100%")
        confirm("Roll back")
        expect(page.get_by_role("status")).to_contain_text("going back to revision 1")
        confirm("Stop")
        expect(state).to_have_text("Stopped")
        button(page, "Start").click()
        expect(state).to_have_text("Ready")
        assert yard.post("/default/changing/predict", {}).json()["version"] == "1"
    finally:
        yard.api("DELETE", path)


def test_a_key_is_shown_once_and_revoked(page, yard, expect):
    page.keyboard.press("a")
    expect(page.get_by_text("5,000 tokens in 1 h")).to_be_visible()
    button(page, "New key").click()
    page.keyboard.insert_text(MARKUP)
    page.keyboard.press("Tab")
    page.keyboard.type("nobody\n")
    expect(page.get_by_role("alert")).to_contain_text("nobody has no subscription")
    page.get_by_role("textbox", name="User").fill("ann")
    button(page, "Create").click()
    key = page.get_by_role("dialog", name="Your new key").locator("code").text_content()
    button(page, "Done").click()
    row = page.get_by_role("row", name=MARKUP)
    shows_markup_as_text(expect, row)
    expect(page.get_by_text(key)).to_have_count(0)

    row.get_by_role("button").click()
    button(page, "Revoke").click()
    expect(row).to_contain_text("Revoked")
    assert (
        yard.post(
            "/default/talker/v1/completions", {"model": "talker"}, headers={"x-api-key": key}
        ).status_code
        == 403
    )
