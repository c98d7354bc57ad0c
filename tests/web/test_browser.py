"""The dashboard in Chromium. The first test is a real search of the tiny model."""

import re

import pytest
from playwright.sync_api import expect

from benchmarks.portfolio_read import fill_quantfront
from quantfront.core.jobs.messages import StepFailure
from quantfront.interop.data.text import BUILT_IN
from quantfront.services.accounts import users
from quantfront.services.jobs import claims
from tests.support.browser import assert_accessible, button, decide, dialog, from_menu, poll, send
from tests.support.checkpoints import made
from tests.support.runs import outcomes, write_run
from tests.support.scripted import Scripted
from tests.support.workers import SLOT, drain

MARKUP = "<img src=x onerror=alert(1)>"
PASSWORD = "a long password"


@pytest.mark.slow
def test_start_a_search_watch_it_then_rerun_reject_and_promote(
    page, address, api, workspace, faults, pinned_model
):
    page.goto(address)
    page.get_by_role("link", name="New search").click()
    page.get_by_label("Model").fill(str(pinned_model))
    page.get_by_role("radio", name=re.compile("^Memory")).check()
    page.get_by_role("radio", name="W4A16 NVFP4").check()
    page.get_by_label("One on each line").fill("python-dosc")
    expect(page.locator("#preview")).to_contain_text("Did you mean 'python-docs'?")
    page.get_by_label("One on each line").fill("")
    text = {
        "name": f"{MARKUP}.txt",
        "mimeType": "text/plain",
        "buffer": BUILT_IN["python-docs"]().encode(),
    }
    page.get_by_label("Or add your own").set_input_files(text)
    yaml = page.get_by_label("as YAML")
    expect(yaml).to_have_value(re.compile("family: w4a16-nvfp4.*uploads", re.S))
    path = page.get_by_label("One on each line").input_value()
    start = yaml.input_value().partition("benchmarks:")[0]
    rest = "limit: 3\nrecipes: [{format: w4a16-nvfp4, bits: 6}]"
    yaml.fill(f"{start}benchmarks: [{{name: '{path}', items: 16}}]\n{rest}")
    expect(page.get_by_label("Limit, in")).to_have_value("3")
    page.get_by_label("Limit, in").fill("4")
    expect(yaml).to_have_value(re.compile("items: 16.*limit: 4.*bits: 6", re.S))
    expect(page.locator("#preview")).to_contain_text("No worker is online")
    drain(workspace)
    page.clock.fast_forward(1000)  # the form asks for its preview again
    expect(page.locator("#preview")).to_contain_text("4.50 bits per weight")
    assert_accessible(page)
    button(page, "Start the search").click()
    page.wait_for_url(f"{address}/searches/1")

    expect(page.get_by_text("No worker is online. Start")).to_be_visible()
    from_menu(page, "More", "Cancel the search")
    send(page)
    button(page, "Resume unfinished jobs").click()
    expect(button(page, "Pause")).to_be_visible()
    page.get_by_label("A note").fill("half a note")
    drain(workspace, most=3)
    poll(page)
    reference = page.locator("#candidate-2")
    expect(reference).to_contain_text("Not scored yet")
    expect(button(reference, "Promote")).to_be_disabled()
    drain(workspace)
    poll(page)
    expect(page.locator("#summary")).to_contain_text("is the cheapest passing recipe")
    expect(page.locator("#summary")).to_contain_text(MARKUP)
    expect(page.get_by_label("A note")).to_have_value("half a note")
    search = api.search(1)
    assert {c.selection for c in search.candidates} == {
        "baseline",
        "reference",
        "preset",
        "autoquantize",
        "manual",
    }
    expect(page.locator("#frontier .plotly-customdata")).to_have_count(len(search.candidates))

    # A decision on what was shown before is refused, and what was typed is kept.
    button(reference, "Promote").click()
    dialog(page).get_by_label("Reason").fill("half typed")
    api.decide(search.candidates[1], "rerun")
    drain(workspace)
    dialog(page).locator(".primary").click()
    expect(dialog(page)).to_contain_text(re.compile("has new evidence.*Nothing was recorded", re.S))
    expect(dialog(page).get_by_label("Reason")).to_have_value("half typed")
    assert ("409" in faults.pop(), api.search(1).promoted) == (True, None)
    assert_accessible(page)
    button(page, "Close").click()
    decide(page, reference, "Rerun")
    drain(workspace)
    assert api.candidate(2).benchmarks[0].unseen.n == 4064

    first_choice = page.locator(f"#candidate-{search.recommended}")
    decide(page, first_choice, "Reject", MARKUP)
    expect(first_choice).to_contain_text(re.compile(f"rejected.*{re.escape(MARKUP)}", re.S))
    drain(workspace)
    decide(page, page.locator("#summary"), f"Promote #{api.search(1).recommended}", "good enough")
    assert api.search(1).promoted == api.search(1).recommended
    expect(page.locator("tr.recommended")).to_contain_text("good enough")

    page.locator("#axes [name=axis]").select_option("bits")
    expect(page.locator("#frontier .xtitle")).to_have_text("Bits per decoder weight")
    reference.locator("td").nth(1).click()
    page.locator("#frontier .point.selected").hover(force=True)
    expect(page.locator("#frontier .hovertext")).to_contain_text(f"{MARKUP}.txt drops")
    (point := page.locator("#frontier .tracebaseline .point")).hover(force=True)
    expect(page.locator("#frontier .hovertext")).to_contain_text("#1 BF16")
    point.click(force=True)
    expect(page.locator("#candidate-1")).to_have_attribute("aria-current", "true")
    page.locator("#picked a").click()
    expect(page.get_by_role("heading", name="#1 BF16")).to_be_visible()

    page.goto(f"{address}/candidates/3")
    flip = next(each for each in api.flips(3, f"{MARKUP}.txt") if each.direction == "lost")
    assert flip.baseline.text == flip.expected != flip.candidate.text
    expect(page.locator("#flips tbody tr").first).to_contain_text(flip.item)
    assert_accessible(page)


@pytest.mark.slow
def test_fork_and_compare(page, address, api, workspace, search):
    page.goto(f"{address}/candidates/3")
    button(page, "Fork this recipe").click()
    dialog(page).get_by_label("Change").select_option("mlp")
    dialog(page).locator("[data-axis=mlp] select").select_option("bf16")
    expect(page.locator("#fork-cost")).to_contain_text(re.compile(r"MLP in BF16.*→.*\+\d+%", re.S))
    assert_accessible(page)
    send(page)
    key = len(search.candidates) + 1
    expect(page.get_by_role("heading", name=f"#{key} W4A16 NVFP4, MLP in BF16")).to_be_visible()
    drain(workspace, Scripted())
    poll(page)
    expect(page.locator("#head")).to_contain_text(api.candidate(key).verdict)

    page.goto(f"{address}/searches/1")
    expect(button(page, "to compare")).to_be_disabled()
    for each in (3, key):
        page.get_by_label(f"Compare #{each}", exact=True).check()
    button(page, "Compare these 2").click()
    expect(page.locator("table")).to_contain_text("MLP down, in blocks 0–")
    expect(page.locator("table")).not_to_contain_text(re.compile("attention|Algorithm"))


def test_decide_by_keyboard_replace_and_override(page, address, api, search):
    api.decide(api.candidate(search.recommended), "promote")
    page.goto(f"{address}/searches/1?sort=id")
    expect(page.locator("[aria-sort]")).to_have_text("Candidate")
    page.keyboard.type("jp")
    expect(dialog(page)).to_contain_text(f"It replaces #{search.recommended}")
    page.keyboard.type("proper, exact")  # none of these letters is a command here
    page.keyboard.press("Control+Enter")
    expect(dialog(page)).to_be_hidden()
    assert api.promoted(search.model).decision.reason == "proper, exact"
    page.keyboard.type("jo")

    button(page, "Override").click()
    expect(dialog(page)).to_contain_text("The verdict is fail")
    dialog(page).get_by_label("Reason").fill("a trial")
    dialog(page).get_by_label("Override the verdict").check()
    send(page)
    expect(page.locator("#head")).to_contain_text("promoted")
    page.get_by_role("link", name="Promoted").click()
    expect(page.locator(".big")).to_contain_text(re.compile(r"#3.*fail\s+override", re.S))
    expect(page.locator(".history > li")).to_have_count(3)


@pytest.mark.slow
def test_log_in_and_manage_accounts(page, address, workspace, search):
    def log_in(name, then):
        page.goto(address + then)
        page.get_by_label("Name").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        assert_accessible(page)
        page.keyboard.press("Enter")
        expect(page).to_have_url(address + then)

    def log_out():
        page.get_by_role("button", name="Log out", exact=True).click()
        expect(page.get_by_role("heading", name="Log in")).to_be_visible()

    users.add_user(workspace, "admin", "admin", PASSWORD)
    log_in("admin", "/account")
    for role in ("viewer", "member"):
        button(page, "Add a user").click()
        dialog(page).get_by_label("Name").fill(role)
        dialog(page).get_by_label("Role").select_option(role)
        dialog(page).get_by_label("password").fill(PASSWORD)
        send(page)
    button(page, "Create a token").click()
    expect(page.locator("[data-secret] code")).to_contain_text("qf_")
    secret = page.locator("[data-secret] code").inner_text()
    assert users.authenticate(workspace, secret, "bearer").name == "admin"
    assert_accessible(page)
    button(page, "Revoke").click()
    expect(page.locator("#tokens")).to_contain_text("revoked")
    log_out()
    log_in("viewer", "/searches/1?sort=-cost")
    expect(button(page.locator("#summary"), "Promote")).to_be_disabled()
    log_out()
    log_in("member", "/searches/1")
    decide(page, page.locator("#summary"), "Promote")
    expect(page.locator("tr.recommended")).to_contain_text("by member")


@pytest.mark.slow
def test_steer_tag_and_archive(page, address, api, workspace, spec):
    api.create_search(spec | {"mode": "review"})
    drain(workspace, Scripted())
    page.goto(address)
    page.get_by_role("link", name=spec["model"]).click()
    button(page.locator("#proposal-3"), "Dismiss").click()
    expect(page.locator("#candidate-3")).to_contain_text("Dismissed.")
    button(page.locator("#proposal-2"), "Approve").click()
    button(page, "Pause").click()
    expect(page.locator("#summary")).to_contain_text("Paused.")
    button(page, "Resume").click()
    expect(page.locator("#summary")).to_contain_text("Searching.")
    drain(workspace, Scripted())
    poll(page)
    expect(page.locator("tr.recommended")).to_have_id("candidate-2")
    expect(page.locator("#summary")).to_contain_text("apart from what was dismissed: #3.")
    expect(page.locator("#proposal-4")).to_have_count(0)
    for kind in ("A recipe", "A sweep"):
        before = len(api.search(1).candidates)
        from_menu(page, "Add", kind)
        send(page)
        assert len(api.search(1).candidates) > before
    drain(workspace, Scripted())
    api.set_tags(1, ["theirs"])
    poll(page)
    expect(page.locator("#head")).to_contain_text("theirs")
    from_menu(page, "More", "Tags")
    expect(dialog(page).get_by_label("Tags")).to_have_value("theirs")
    dialog(page).get_by_label("Tags").fill("Nightly, small")
    send(page)
    with page.expect_download() as download:
        from_menu(page, "Export", "as CSV")
    assert download.value.suggested_filename == "search-1-portfolio.csv"

    page.get_by_role("link", name="nightly").click()
    button(page, "Archive").click()
    expect(page.get_by_text("No search matches")).to_be_visible()
    page.get_by_label("Archived").check()
    expect(button(page, "Restore")).to_be_visible()


def test_a_log_is_live_and_its_job_is_retried_and_cancelled(page, address, api, workspace, spec):
    api.create_search(spec)
    claim = claims.claim(workspace, SLOT)
    page.goto(f"{address}/jobs")
    page.get_by_role("link", name="Profile the model").click()
    (log := workspace.artifacts.work.log_file(1, 1)).parent.mkdir(parents=True, exist_ok=True)
    log.write_text(MARKUP)
    poll(page)
    expect(page.get_by_role("log")).to_contain_text(MARKUP)
    claims.fail(workspace, claim, StepFailure(message="Disk full."))
    poll(page)
    button(page, "Retry").click()
    button(page, "Cancel").click()
    expect(page.locator("h1")).to_contain_text("cancelled")


@pytest.mark.slow
def test_an_import_is_previewed_then_promoted_with_an_acknowledgement(page, address, api, tmp_path):
    spec = {"model": "org/bf16", "objective": "memory", "family": "fp8", "benchmarks": ["quiz"]}
    api.create_search(spec | {"mode": "track", "length_limit": 250})
    page.goto(f"{address}/searches/1")
    page.get_by_role("link", name="Import results").click()
    run = write_run(tmp_path / "fp8", outcomes(5, 5), answers=["a b c"] * 2000)
    page.get_by_label("The candidate’s files").set_input_files(list(run.iterdir()))
    baseline = write_run(tmp_path / "bf16", outcomes())
    page.get_by_label("The baseline’s files").set_input_files(list(baseline.iterdir()))
    page.get_by_label("Its cost figures").fill("active_gb=9")
    button(page, "Preview").click()
    expect(page.locator("#preview")).to_contain_text(re.compile("pass.*quiz drops 0.00 pp"))
    assert len(api.search(1).candidates) == 1
    assert_accessible(page)
    page.get_by_label("Candidate’s name").fill("Ours")
    expect(button(page, "Import 1")).to_be_hidden()  # until this is previewed too
    button(page, "Preview").click()
    button(page, "Import 1 candidate").click()

    expect(page.locator("tr.recommended")).to_contain_text("+200%")  # its answers' length
    button(page.locator("#summary"), "Promote").click()
    dialog(page).get_by_label("unverified: checkpoint").check()
    assert_accessible(page)
    send(page)
    assert api.promoted("org/bf16").decision.acknowledged == ("checkpoint",)


@pytest.mark.slow
def test_inspect_adapt_verify_and_choose(page, address, api, workspace, tmp_path):
    page.goto(f"{address}/inspect")
    page.get_by_label("Folder").fill(str(folder := made(tmp_path / "theirs")))
    button(page, "Inspect").click()
    button(page, "Adapt and verify").click()
    dialog(page).get_by_label("Your reason to proceed").fill("It is small.")
    send(page)
    button(page, "Verify…").click()
    send(page)
    drain(workspace, Scripted())
    poll(page)
    button(page, "Adopt, skip or revise").click()
    dialog(page).get_by_role("radio", name="Adopt").check()
    dialog(page).get_by_label("Note").fill("Nothing to watch for.")
    send(page)
    assert api.integration(1).outcome == "adopt"
    assert_accessible(page)
    page.goto(f"{address}/inspect?path={folder}")
    expect(page.get_by_text("Nothing to watch for.")).to_be_visible()
    assert_accessible(page)


@pytest.mark.slow
@pytest.mark.parametrize(("theme", "width"), [("light", 390), ("dark", 1440)])
def test_every_page_is_accessible_and_fits(page, address, api, search, theme, width):
    api.decide(api.candidate(search.recommended), "promote", "Within the limit.")
    page.emulate_media(color_scheme=theme)
    page.set_viewport_size({"width": width, "height": 900})
    paths = "/ /new /searches/1#candidate-3 /candidates/5 /compare?ids=3&ids=5 /promoted /inspect"
    for (
        path
    ) in f"{paths} /import /jobs /jobs/4 /activity?limit=20 /account /webhooks /glossary".split():
        policy = page.goto(address + path).headers["content-security-policy"]
        assert policy.startswith("default-src 'self';") and "script-src" not in policy
        assert_accessible(page)
    page.set_content(api.export(1, "report.html"))
    assert_accessible(page)


@pytest.mark.slow
def test_a_large_portfolio_is_paged_sorted_and_selected_without_the_server(
    page, address, workspace
):
    fill_quantfront(workspace, 1000)
    page.goto(f"{address}/searches/1")
    expect(page.locator("#frontier .plotly-customdata")).to_have_count(1000)
    asked, shown = [], page.locator("#rows > tr:visible")
    page.on("request", lambda sent: sent.url.endswith(("/pulse", ".svg")) or asked.append(sent.url))
    expect(shown.nth(1)).to_have_id("candidate-1000")
    button(page, "Active bytes").click()
    expect(shown.nth(1)).to_have_id("candidate-2")
    page.evaluate("location.hash = '#candidate-700'")
    expect(page.locator("#candidate-700")).to_be_visible()
    expect(shown.first).to_have_id("candidate-1")
    assert (shown.count(), asked) == (26, [])


def test_the_theme_is_remembered(page, address):
    page.goto(address)
    button(page, "light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 20, 25)")


@pytest.mark.slow
def test_the_api_docs_work_without_another_host(page, address):
    page.goto(f"{address}/docs")
    expect(page.get_by_text("Create Search")).to_be_visible()
