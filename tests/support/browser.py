"""Chromium, as the machine has it, and the steps that tests take on the dashboard."""

import shutil
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.support.needs import unavailable

expect.set_options(timeout=20_000)


POLL_MS = 1500
REACTION_MS = 600


@contextmanager
def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        unavailable("Chromium is not on the PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        yield browser
        browser.close()


def new_page(browser):
    """A page with cookies and storage of its own."""
    page = browser.new_page(viewport={"width": 1440, "height": 1000})
    page.set_default_navigation_timeout(120_000)  # a busy machine takes long to parse Plotly
    return page


@contextmanager
def chromium_page():
    with chromium() as browser:
        yield new_page(browser)


def poll(page):
    """Move the page's clock on to its next check for changes, instead of waiting for that."""
    page.clock.fast_forward(POLL_MS)


def hesitate(page):
    """Move the page's clock past the time in which it takes a click or a key for unintended."""
    page.clock.fast_forward(REACTION_MS + 100)


def assert_accessible(page):
    found = Axe().run(page, options={"resultTypes": ["violations"]}).response["violations"]
    serious = [each for each in found if each["impact"] in ("serious", "critical")]
    assert not serious, [(page.url, v["id"], [n["html"] for n in v["nodes"]][:3]) for v in serious]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url


def button(where, name):
    return where.get_by_role("button", name=name)


def dialog(page):
    return page.get_by_role("dialog")


def send(page):
    dialog(page).locator(".primary").click()
    expect(dialog(page)).to_be_hidden()


def decide(page, where, action, reason=""):
    button(where, action).click()
    dialog(page).get_by_label("Reason").fill(reason)
    send(page)


def from_menu(page, menu, item):
    page.locator(".menu > summary", has_text=menu).click()
    page.locator(".menu[open]").get_by_text(item).click()


def log_in(page, name, password):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    button(page, "Log in").click()
