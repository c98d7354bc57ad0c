"""A real search of the tiny model, watched and decided in Chromium."""

import re
import shutil

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from quantfront.cli.server import serving
from quantfront.client import Client
from quantfront.formats.text import BUILT_IN
from quantfront.services import accounts
from tests.support.needs import unavailable
from tests.support.runs import outcomes, write_run
from tests.support.scripted import Scripted
from tests.support.workers import drain

REFUSAL = re.compile("status of (401|409)")
MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=20_000)


@pytest.fixture
def address(workspace):
    with serving(workspace, "127.0.0.1", [0]) as served:
        yield served


@pytest.fixture
def page(address):
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (chromium := next(filter(None, map(shutil.which, names)), None)):
        unavailable("Chromium is not on the PATH.")
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1440, "height": 1000})
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda log: log.type == "error" and faults.append(log.text))
        page.on("request", lambda sent: sent.url.startswith("http") and faults.append(sent.url))
        yield page
        browser.close()
    assert [
        fault for fault in faults if not fault.startswith(address) and not REFUSAL.search(fault)
    ] == []


def decide(page, row, action, reason=""):
    row.get_by_role("button", name=action).click()
    page.get_by_label("Reason").fill(reason)
    page.locator("#decision-submit").click()
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_watch_a_search_then_rerun_reject_and_promote(
    page, address, workspace, tiny_model, tmp_path
):
    page.goto(address)
    expect(page.get_by_text("No searches yet")).to_be_visible()
    text = tmp_path / f"{MARKUP}.txt"
    text.write_text(BUILT_IN["python-docs"]())
    spec = {
        "model": str(tiny_model),
        "objective": "memory",
        "family": "w4a16-nvfp4",
        "benchmarks": [{"name": str(text), "items": 16}],
        "limit": 4,
        "recipes": [{"format": "w4a16-nvfp4", "bits": 6}],
    }
    api = httpx2.Client(base_url=f"{address}/api/v1", trust_env=False)
    api.post("/searches", json=spec).raise_for_status()
    page.get_by_role("link", name=str(tiny_model)).click()
    expect(page.get_by_text("No worker is online")).to_be_visible()
    page.get_by_role("button", name="Cancel the search").click()
    page.get_by_role("button", name="Resume unfinished jobs").click()
    expect(page.get_by_text("No worker is online")).to_be_visible()

    drain(workspace, most=3)
    reference = page.locator("#candidate-2")
    expect(reference).to_contain_text("Not scored yet")
    expect(reference.get_by_role("button", name="Promote")).to_be_disabled()
    drain(workspace)
    expect(page.locator("#summary")).to_contain_text("is the cheapest passing recipe")
    expect(page.locator("#summary")).to_contain_text(MARKUP)
    search = api.get("/searches/1").json()
    selections = {candidate["selection"] for candidate in search["candidates"]}
    assert selections == {"baseline", "reference", "preset", "autoquantize"}
    expect(page.locator("#frontier .textpoint")).to_have_count(len(search["candidates"]))
    page.locator("#frontier .tracebaseline .point").click(force=True)
    expect(page.locator("#candidate-1")).to_have_class("selected")

    # Half-typed text outlives an update, and a decision on what was shown before is refused.
    reference.get_by_role("button", name="Promote").click()
    page.get_by_label("Reason").fill("half typed")
    rerun = {"action": "rerun", "evidence": search["candidates"][1]["evidence"]}
    api.post("/candidates/2/decisions", json=rerun).raise_for_status()
    drain(workspace)
    expect(reference).to_contain_text("on 2,032 unseen")
    page.locator("#decision-submit").click()
    expect(page.locator("#decision-error")).to_contain_text("new evidence")
    expect(page.get_by_label("Reason")).to_have_value("half typed")
    page.get_by_role("button", name="Close").click()

    decide(page, reference, "Rerun")
    drain(workspace)
    expect(reference).to_contain_text("on 4,064 unseen")

    first_choice = page.locator(f"#candidate-{search['recommended']}")
    decide(page, first_choice, "Reject", MARKUP)
    expect(first_choice).to_contain_text(re.compile(f"rejected.*{re.escape(MARKUP)}", re.S))
    drain(workspace)
    decide(page, page.locator("#summary"), "Promote", "good enough")
    search = api.get("/searches/1").json()
    assert search["promoted"] == search["recommended"]
    expect(page.locator("tr.recommended")).to_contain_text("good enough")

    reference.get_by_role("link", name="Logs").click()
    expect(page.get_by_role("heading", name="Logs of FP8 reference")).to_be_visible()


def test_log_in_decide_and_log_out(page, address, workspace, spec):
    httpx2.post(f"{address}/api/v1/searches", json=spec, trust_env=False).raise_for_status()
    drain(workspace, Scripted())
    for role in ("viewer", "member"):
        accounts.add_user(workspace, role, role, "a long password")
        page.goto(f"{address}/searches/1")
        page.get_by_label("Name").fill(role)
        page.get_by_label("Password").fill("a long password")
        page.keyboard.press("Enter")
        if role == "viewer":
            expect(page.locator("#summary").get_by_role("button")).to_be_disabled()
        else:
            decide(page, page.locator("#summary"), "Promote")
            expect(page.locator("tr.recommended")).to_contain_text("by member")
        page.get_by_role("button", name="Log out").click()
        expect(page.get_by_role("heading", name="Log in")).to_be_visible()


def test_review_proposals_and_pause(page, address, workspace, spec):
    body = spec | {"mode": "review"}
    httpx2.post(f"{address}/api/v1/searches", json=body, trust_env=False).raise_for_status()
    drain(workspace, Scripted())
    page.goto(f"{address}/searches/1")
    page.locator("#candidate-3").get_by_role("button", name="Dismiss").click()
    expect(page.locator("#candidate-3")).to_contain_text("Dismissed.")
    page.locator("#candidate-2").get_by_role("button", name="Approve").click()
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#summary")).to_contain_text("Paused.")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#summary")).to_contain_text("Searching.")
    drain(workspace, Scripted())
    expect(page.locator("#candidate-4")).to_contain_text("#3 has no usable score, so")


def test_an_import_is_promoted_with_an_acknowledgement(page, address, tmp_path):
    spec = {"model": "org/bf16", "objective": "memory", "family": "fp8", "benchmarks": ["quiz"]}
    with Client(address) as client:
        search = client.create_search(spec | {"mode": "track"})
        page.goto(f"{address}/searches/{search.id}")
        client.import_results(
            search.id,
            write_run(tmp_path / "fp8", outcomes(5, 5)),
            baseline=write_run(tmp_path / "bf16", outcomes()),
            figures={"active_gb": 9},
        )
        page.locator("#summary").get_by_role("button", name="Promote").click()
        expect(page.get_by_role("dialog")).to_contain_text("unverified: checkpoint")
        page.get_by_role("button", name="Acknowledge and promote").click()
        expect(page.locator("tr.recommended")).to_contain_text("promoted")
        assert client.promoted("org/bf16").decision.acknowledged == ("checkpoint",)


def test_the_api_docs_work_without_another_host(page, address):
    page.goto(f"{address}/docs")
    expect(page.get_by_text("Create Search")).to_be_visible()
