"""In Chromium: each action happens once, on what the person saw, and says what it did."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from quantfront.services.accounts import users
from tests.support import build
from tests.support.browser import (
    assert_accessible,
    button,
    decide,
    dialog,
    from_menu,
    hesitate,
    poll,
    send,
)
from tests.support.scripted import Scripted
from tests.support.waiting import until
from tests.support.workers import drain

PASSWORD = "a long password"


def tracked(api, count):
    """Searches that need no worker, and can be archived."""
    spec = {"objective": "memory", "family": "fp8", "benchmarks": ["quiz"], "mode": "track"}
    for _ in range(count):
        api.create_search(spec | {"model": "org/model"})


def writes_of(page):
    sent = []
    page.on("request", lambda each: each.method != "GET" and sent.append(each.url))
    return sent


def click(page, count=1):
    """Where the pointer is, whatever is there. A `count` of 2 is a double click's second half."""
    page.mouse.down(click_count=count)
    page.mouse.up(click_count=count)


def double_click(page, control, notice):
    """The page is drawn again between the two halves, as it is on a quick server."""
    control.hover()
    page.evaluate(
        "() => { window.drawn = new Promise((go) => document.addEventListener('refreshed', go)) }"
    )
    click(page)
    page.evaluate("async () => { await window.drawn }")
    click(page, 2)
    expect(page.locator("#notice")).to_contain_text(notice)


def row(page, search_id):
    return page.locator("tbody tr", has=page.locator(f"a[href='/searches/{search_id}']"))


def archived(api, count):
    return [key for key in range(1, count + 1) if api.search(key).archived]


def test_a_double_click_or_a_repeated_key_acts_once(page, address, api, workspace, spec):
    api.create_search(spec | {"mode": "review"})
    drain(workspace, Scripted())
    tracked(api, 4)
    sent = writes_of(page)
    page.goto(address)
    double_click(page, button(row(page, 5), "Archive"), "Search 5 is archived.")
    button(row(page, 4), "Archive").focus()
    page.keyboard.press("Enter")
    expect(row(page, 4)).to_have_count(0)
    hesitate(page)  # so that this is no double stroke, and only the focus protects
    page.keyboard.press("Enter")
    assert archived(api, 5) == [4, 5]

    page.goto(f"{address}/searches/1")
    double_click(page, button(page.locator("#proposals li").first, "Dismiss"), "#2 is dismissed.")
    button(page.locator("#proposal-3"), "Approve").click()
    expect(button(page.locator("#proposal-3"), "Approve")).to_have_count(0)  # it is drawn again
    double_click(page, button(page, "Pause"), "The search is paused.")
    page.get_by_label("A note").fill("only once")
    page.keyboard.press("Control+Enter")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#notes li")).to_contain_text(["only once"])
    page.goto(f"{address}/jobs")
    double_click(page, button(page.locator("#jobs"), "Cancel"), "is cancelled.")

    verbs = [re.search(r"(\w+)(\?.*)?$", url)[1] for url in sent]
    assert verbs == ["archived", "archived", "dismiss", "approve", "pause", "notes", "cancel"]
    assert (api.search(1).state, len(list(api.notes(1)))) == ("paused", 1)


def test_a_second_click_does_nothing_while_the_first_is_under_way(page, address, api):
    tracked(api, 2)
    page.goto(address)
    slow = []
    page.route("**/archived", lambda route: slow.append(route))
    button(row(page, 2), "Archive").hover()
    click(page)
    click(page)
    expect(page.locator("[data-busy]")).to_have_count(1)
    # A click that follows the redraw at once comes too soon to have been aimed at the next row.
    page.evaluate("""() => document.addEventListener("refreshed", () => queueMicrotask(() =>
        document.querySelector("tbody button").dispatchEvent(
            new MouseEvent("click", { bubbles: true, detail: 1 }))))""")
    slow[0].continue_()
    expect(page.locator("#notice")).to_contain_text("that click did nothing")
    assert (len(slow), archived(api, 2)) == (1, [2])


def test_a_live_update_never_puts_another_row_under_the_pointer(page, address, api):
    tracked(api, 4)
    page.goto(address)
    button(row(page, 3), "Archive").hover()
    tracked(api, 1)  # a row appears above
    poll(page)
    expect(row(page, 5)).to_have_count(1)
    for key in (4, 5):  # and then two go
        api.set_archived(key, True)
    poll(page)
    expect(page.locator("tbody tr")).to_have_count(3)
    hesitate(page)
    click(page)
    expect(page.locator("#notice")).to_have_text("Search 3 is archived.")
    expect(row(page, 3)).to_have_count(0)  # the page is drawn again after the notice

    button(row(page, 2), "Archive").hover()
    api.set_archived(2, True)  # the row itself goes, and the next takes its place
    poll(page)
    expect(row(page, 2)).to_have_count(0)
    hesitate(page)
    click(page)
    expect(page.locator("#notice")).to_contain_text("that click did nothing")
    assert archived(api, 5) == [2, 3, 4, 5]


def test_a_note_that_is_sent_again_after_a_lost_answer_is_saved_once(page, address, api, faults):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    tracked(api, 1)
    page.goto(f"{address}/searches/1")
    page.route("**/notes", lose_the_answer, times=1)
    page.get_by_label("A note").fill("mine")
    button(page, "Add the note").click()
    expect(page.get_by_text("The server does not answer")).to_be_visible()
    button(page, "Add the note").click()
    expect(page.locator("#notice")).to_have_text("The note is added.")
    assert ([note.text for note in api.notes(1)], "ERR_FAILED" in faults.pop()) == (["mine"], True)


@pytest.mark.slow
def test_a_stale_page_changes_only_what_its_author_changed(page, address, api, search, faults):
    api.set_tags(1, ["old", "a, b"])
    page.goto(f"{address}/searches/1")
    from_menu(page, "More", "Tags")
    api.set_tags(1, ["old", "a, b", "theirs"])
    poll(page)
    expect(page.locator("#head")).to_contain_text("theirs")
    dialog(page).get_by_label("Tags").fill("a, b, Mine")
    send(page)
    assert api.search(1).tags == ["a, b", "mine", "theirs"]
    expect(page.locator("#head")).to_contain_text("mine")
    from_menu(page, "More", "Tags")
    api.set_tags(1, ["later"])
    poll(page)
    expect(page.locator("#head")).to_contain_text("later")
    button(dialog(page), "Close").click()
    expect(page.locator("#tags input")).to_have_value("later")

    api.report_figures(2, {"p99_ms": 40, "watts": 300, "dollars": 2})
    page.goto(f"{address}/candidates/2")
    button(page, "Report figures").click()
    api.report_figures(2, {"p99_ms": 41, "watts": 300, "dollars": 2, "ttft_ms": 9})
    dialog(page).get_by_label("watts").fill("0")
    dialog(page).get_by_label("dollars").fill("")
    send(page)
    assert api.candidate(2).reported == {"p99_ms": 41, "watts": 0, "ttft_ms": 9}

    api.decide(api.candidate(2), "rerun")
    api.pause(1)
    page.route("**/pulse", lambda route: None)  # the page learns nothing more
    page.goto(f"{address}/searches/1")
    api.cancel(1)
    button(page, "Resume").click()
    expect(page.locator("h1")).to_contain_text("cancelled")
    assert (api.search(1).state, "409" in faults.pop()) == ("cancelled", True)


@pytest.mark.slow
def test_a_reset_from_an_older_page_changes_only_the_password(page, address, workspace):
    for name in ("chief", "leaver"):
        users.add_user(workspace, name, "admin", PASSWORD)
    page.goto(f"{address}/account")
    page.get_by_label("Name").fill("chief")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    button(page, "Change leaver").click()
    users.change_user(workspace, "leaver", role="viewer", disabled=True)
    dialog(page).get_by_label("New password").fill("another password")
    send(page)
    leaver = users.list_users(workspace)[1]
    assert (leaver.role, leaver.disabled) == ("viewer", True)
    expect(page.locator("#users")).to_contain_text("disabled")
    page.get_by_role("link", name="Activity").click()
    expect(page.locator("tbody tr").first).to_contain_text(re.compile("reset.*chief", re.S))


def test_the_form_takes_what_was_typed_before_its_script_loaded(page, address):
    held = []
    page.route("**/spec.js*", lambda route: held.append(route))
    page.goto(f"{address}/new", wait_until="commit")
    page.get_by_label("Model").fill("some/model")
    page.get_by_role("radio", name="W4A16 NVFP4").check()
    until(lambda: page.wait_for_timeout(10) or held)[0].continue_()
    expect(page.get_by_label("as YAML")).to_have_value("model: some/model\nfamily: w4a16-nvfp4\n")


@pytest.mark.slow
def test_the_new_search_form_keeps_what_was_typed(page, address, api, spec, faults):
    page.goto(f"{address}/new")
    yaml, names = page.get_by_label("as YAML"), page.get_by_label("One on each line")
    text = (
        f"model: {spec['model']}\nobjective: custom\ncost: {{estimated: {{active_gb: 2}}}}\n"
        "family: fp8\nbenchmarks:\n- {name: python-cod, limit: 3, items: 30}\n"
        "- {name: python-docs, items: 20}\n"
    )
    yaml.fill(broken := text.replace("\nfamily", "\n  family"))
    page.get_by_label("Limit, in").fill("2")
    expect(page.locator("#yaml-problem")).to_contain_text("changes to the form are kept")
    expect(yaml).to_have_value(broken)
    yaml.fill(text)
    expect(yaml).to_have_value(re.compile("items: 20.*limit: 2", re.S))
    faults[:] = [each for each in faults if "422" not in each]

    names.fill("")
    names.press_sequentially("python-code\npython-docs")
    page.get_by_role("radio", name=re.compile("^Memory")).check()
    page.get_by_role("radio", name=re.compile("^Custom")).check()
    sent = writes_of(page)
    for field, keys in (("Model", "Enter"), ("Limit, in", "Control+Enter")):
        page.get_by_label(field).press(keys)
    button(page, "Start the search").dblclick()
    expect(page.locator("#notice")).to_have_text("Search 1 has started.")
    target = api.search(1).target
    assert [(each.name, each.limit, each.items) for each in target.benchmarks] == [
        ("python-code", 3, 30),
        ("python-docs", 2, 20),
    ]
    assert (target.figure_weights, sum(url.endswith("/searches") for url in sent)) == (
        {"active_gb": 2},
        1,
    )


@pytest.mark.slow
def test_each_point_of_a_sweep_and_each_fork_reports_its_outcome(
    page, address, api, workspace, spec
):
    api.create_search(spec)
    worker = Scripted()
    worker.structure = build.structure(tied=False)
    drain(workspace, worker)
    page.goto(f"{address}/searches/1")
    from_menu(page, "Add", "A sweep")
    dialog(page).get_by_label("Grid").fill("format: [w4a16-nvfp4, fp8-channel]")
    dialog(page).locator(".primary").click()
    expect(dialog(page)).to_contain_text("No new recipe was queued: 1 there already, 1 skipped.")
    assert_accessible(page)
    dialog(page).get_by_label("Grid").fill("algorithm: [max, mse]")
    dialog(page).get_by_label("Skip recipes").uncheck()
    send(page)
    expect(page.locator("#outcome li")).to_contain_text([re.compile("there already.*#3"), "added"])

    page.goto(f"{address}/candidates/3")
    button(page, "Fork this recipe").click()
    dialog(page).get_by_label("Change").select_option("format")
    dialog(page).locator(".primary").click()
    expect(dialog(page).locator(".problem")).to_contain_text("resolves to #2")
    dialog(page).get_by_label("Change").select_option("head")
    send(page)
    expect(page.locator("#outcome")).to_contain_text(re.compile("added.*output head in FP8"))
    expect(page.locator("#record")).to_contain_text("Output head: BF16 → FP8")


def test_a_button_that_cannot_work_says_why(page, address, api, workspace, spec):
    api.create_search(spec | {"mode": "review"})
    drain(workspace, Scripted())
    api.approve(2)
    api.cancel(1)
    sent = writes_of(page)
    for path, where, name in (("jobs", "#jobs", "Retry"), ("searches/1", "#proposal-3", "Approve")):
        page.goto(f"{address}/{path}")
        expect(greyed := button(page.locator(where), name)).to_be_disabled()
        greyed.click(force=True)
        expect(page.locator("#notice")).to_contain_text("is cancelled")
    assert sent == []


@pytest.mark.slow
def test_an_open_page_follows_the_promotion_and_its_files(
    page, address, api, workspace, spec, search
):
    api.decide(api.candidate(2), "promote")
    page.goto(f"{address}/searches/1")
    shutil.rmtree(api.candidate(2).checkpoint_path)
    poll(page)
    expect(page.locator("#summary")).to_contain_text("It cannot be served.")
    api.create_search(spec | {"limit": 2})
    drain(workspace, Scripted())
    api.decide(successor := api.candidate(api.search(2).recommended), "promote")
    poll(page)
    expect(page.locator("#candidate-2")).to_contain_text("replaced")
    page.goto(f"{address}/promoted")
    shutil.rmtree(successor.checkpoint_path)
    poll(page)
    expect(page.locator("#promotions")).to_contain_text("It cannot be served.")


@pytest.mark.slow
def test_freeing_disk_space_removes_only_what_it_listed(page, address, api, search):
    page.goto(f"{address}/searches/1")
    decide(page, page.locator("#candidate-3"), "Reject")
    expect(page.locator("#frontier .tracerejected .point")).to_have_count(1)
    from_menu(page, "More", "Free disk space")
    expect(dialog(page)).to_contain_text("#3 W4A16 NVFP4")
    listed = [int(each[1:]) for each in dialog(page).locator(".id").all_inner_texts()]
    assert_accessible(page)
    api.decide(api.candidate(search.recommended), "reject")  # it could go too, but was not listed
    send(page)
    expect(page.locator("#notice")).to_contain_text("Removed the weights of #")
    pruned = [each.id for each in api.search(1).candidates if each.pruned]
    assert 3 in pruned and set(pruned) <= set(listed) and search.recommended not in listed


def test_a_list_is_drawn_again_only_when_it_has_changed(page, address, api):
    tracked(api, 1)
    page.goto(address)
    asked = []
    page.on("request", lambda each: each.url.endswith(".svg") or asked.append(each.url))
    for _ in range(2):
        with page.expect_request_finished(lambda each: each.url.endswith("/pulse")):
            poll(page)
    assert set(asked) == {f"{address}/searches/pulse"}
    api.set_tags(1, ["fresh"])
    poll(page)
    expect(page.get_by_role("link", name="fresh")).to_be_visible()
