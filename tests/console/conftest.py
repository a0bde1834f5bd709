import contextlib
import shutil

import pytest

from modelyard.control.reasons import FAILURES
from modelyard.resources.kinds import INFERENCE_SERVICE
from tests.console import rig
from tests.support.console import ConsoleUser, yard_token
from tests.support.waiting import until
from tests.support.yard import local_yard

_QUICK_POLLS = """{
  const usual = setTimeout;
  window.setTimeout = (then, ms) => usual(then, ms === 2000 ? 400 : ms);
}"""
_RESET = """() => new Promise((done) => {
  for (const name of ["namespace", "theme"]) localStorage.removeItem(`modelyard.${name}`);
  document.documentElement.dataset.theme = "";
  document.querySelector("dialog")?.close();
  document.getElementById("toasts").replaceChildren();
  addEventListener("hashchange", () => done(), { once: true });
  location.hash = "#/between-tests";
})"""


@pytest.fixture(scope="session")
def yard(tmp_path_factory):
    with local_yard(tmp_path_factory.mktemp("console")) as yard:
        for obj in (*rig.working(yard), rig.broken(yard), *rig.offer()):
            rig.create(yard, obj)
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


@pytest.fixture(scope="module")
def tab(browser, yard):
    """One for all tests, as opening it costs more than most of them. It has a list of `faults`."""
    with browser.new_context(base_url=yard.console_url, reduced_motion="reduce") as context:
        context.add_init_script(_QUICK_POLLS)
        page = context.new_page()
        page.faults = faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: said.text.startswith("Failed to load") or faults.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(yard.console_url) or faults.append(sent.url))
        yield page


@pytest.fixture
def checked_tab(tab):
    """A script's error, a breach of the CSP or a call to elsewhere fails the test."""
    tab.faults.clear()
    yield tab
    tab.unroute_all()
    tab.emulate_media(color_scheme="light")
    tab.set_viewport_size({"width": 1280, "height": 720})
    tab.evaluate(_RESET)
    assert not tab.faults


@pytest.fixture
def visitor(checked_tab):
    """Not signed in."""
    checked_tab.goto("about:blank")
    checked_tab.context.clear_cookies()
    return checked_tab


@pytest.fixture
def page(checked_tab, yard, user):
    """Signed in, at the list."""
    if checked_tab.context.cookies():
        checked_tab.goto("/#/")
    else:
        checked_tab.goto(f"/#code={user.post('/links', json={'token': yard_token(yard)}).json()['code']}")
    checked_tab.get_by_role("link", name="parrot").wait_for()
    return checked_tab
