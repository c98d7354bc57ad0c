"""A served dashboard, and Chromium to open it in."""

import pytest

from quantfront.cli.server import serving
from quantfront.client import Client
from tests.fixtures.shipping import build, hub, promoted, shelf  # noqa: F401
from tests.support.browser import chromium, new_page
from tests.support.scripted import Scripted
from tests.support.workers import drain


@pytest.fixture
def address(workspace):
    with serving(workspace, "127.0.0.1", [0]) as served:
        yield served


@pytest.fixture
def api(address):
    with Client(address) as client:
        yield client


@pytest.fixture
def faults():
    """Console errors, and requests to other hosts. A test takes out those that it provokes."""
    found = []
    yield found
    assert found == []


@pytest.fixture(scope="package")
def browser():
    """Not for the whole session, since Playwright keeps an event loop running in this thread."""
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser, address, faults):
    with new_page(browser) as page:
        page.clock.install()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda log: log.type == "error" and faults.append(log.text))
        page.on(
            "request",
            lambda sent: sent.url.startswith((address, "data:")) or faults.append(sent.url),
        )
        yield page


@pytest.fixture
def search(api, workspace, spec):
    key = api.create_search(spec).id
    drain(workspace, Scripted())
    return api.search(key)
