import contextlib
import shutil

import pytest

from modelyard.control.reasons import FAILURES
from modelyard.resources.kinds import INFERENCE_SERVICE, kind_of
from tests.console import rig
from tests.support.console import ConsoleUser, yard_token
from tests.support.waiting import until
from tests.support.yard import local_yard

_QUICK_POLLS = """{
  const usual = setTimeout;
  window.setTimeout = (then, ms) => usual(then, ms === 2000 ? 400 : ms);
}"""


@pytest.fixture(scope="session")
def yard(tmp_path_factory):
    with local_yard(tmp_path_factory.mktemp("console")) as yard:
        yard.apply([*rig.working(yard), rig.broken(yard)], wait=False)
        for obj in rig.offer():
            yard.api("POST", kind_of(obj).path(obj["metadata"]["namespace"]), json=obj).raise_for_status()
        yard.apply(rig.working(yard))
        until(lambda: yard.condition(INFERENCE_SERVICE, "broken").get("reason") in FAILURES)
        yield yard


@pytest.fixture
def user(yard):
    with contextlib.closing(ConsoleUser(yard.console_url, token=yard_token(yard))) as user:
        yield user


@pytest.fixture(scope="session")
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH; scripts/test-console installs it"
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-gpu",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def visitor(browser, yard):
    """Not signed in. A script's error, a breach of the CSP or a call to elsewhere fails the test."""
    faults = []
    with browser.new_context(base_url=yard.console_url, reduced_motion="reduce") as context:
        context.add_init_script(_QUICK_POLLS)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda said: said.text.startswith("Failed to load") or faults.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(yard.console_url) or faults.append(sent.url))
        yield page
    assert not faults


@pytest.fixture
def page(visitor, yard, user):
    code = user.post("/links", json={"token": yard_token(yard)}).json()["code"]
    visitor.goto(f"/#code={code}")
    visitor.get_by_role("link", name="parrot").wait_for()
    return visitor
