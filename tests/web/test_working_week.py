"""In Chromium: shipping, amending, cloning, comparing and deleting, and what an admin manages."""

import re

import pytest
import yaml
from playwright.sync_api import expect

from quantfront.interop.data.text import BUILT_IN
from quantfront.services.accounts import sessions, users
from quantfront.services.errors import Unauthorized
from quantfront.services.webhooks import sender
from tests.fixtures.api import PASSWORD
from tests.services.webhooks.conftest import list_receivers, receiver  # noqa: F401
from tests.support.browser import (
    assert_accessible,
    button,
    dialog,
    from_menu,
    hesitate,
    log_in,
    poll,
    send,
)
from tests.support.runs import outcomes, write_run
from tests.support.scripted import Scripted
from tests.support.waiting import until
from tests.support.workers import drain

pytestmark = pytest.mark.slow


def test_promote_for_two_targets_publish_go_back_and_release(
    page, address, api, search, shelf, hub, faults
):
    best = search.recommended
    api.decide(api.candidate(2), "promote", "The safe choice.")
    api.decide(api.candidate(2), "promote", target="edge")
    page.goto(f"{address}/searches/1")
    button(page.locator("#summary"), f"Promote #{best} in its place").click()
    expect(dialog(page)).to_contain_text("It replaces #2")
    dialog(page).get_by_label("Target").fill("Lab B200")
    expect(dialog(page)).to_contain_text("for lab-b200, and replaces nothing")
    dialog(page).get_by_label("Target").fill("edge")
    expect(dialog(page)).to_contain_text(re.compile("It replaces #2.*for edge", re.S))
    assert_accessible(page)
    send(page)
    expect(page.locator("#notice")).to_have_text(f"#{best} is promoted for edge.")
    held = {each.target: each.candidate_id for each in api.promotions(current=True)}
    assert held == {"vllm": 2, "edge": best}
    expect(page.locator("#summary .badge")).to_have_text(["promoted for vllm", "promoted for edge"])
    assert_accessible(page)

    page.goto(f"{address}/promoted")
    edge = page.get_by_role("group", name="edge")
    button(edge, "Download").click()
    dialog(page).get_by_text("Single files").click()
    assert_accessible(page)
    with page.expect_download() as download:
        dialog(page).get_by_role("link", name="model.safetensors").click()
    assert download.value.path().stat().st_size == api.files(best).checkpoint_bytes
    button(dialog(page), "Close").click()

    button(edge, "Publish").click()
    dialog(page).get_by_label("Or a folder").fill(str(shelf.parent / "other"))
    dialog(page).locator(".primary").click()
    expect(dialog(page).locator(".problem")).to_contain_text("Folder: ")
    assert "422" in faults.pop()
    assert_accessible(page)
    dialog(page).get_by_label("Or a folder").fill(str(shelf / "ours"))
    send(page)
    until(lambda: api.publication(1).state == "succeeded")
    poll(page)
    expect(edge).to_contain_text(f"published {shelf / 'ours'}")
    assert (shelf / "ours" / "README.md").exists()
    assert_accessible(page)

    button(edge, "Go back to this").click()
    expect(dialog(page)).to_contain_text(f"It replaces #{best}")
    send(page)
    expect(edge.locator(".big")).to_contain_text("#2 ")
    assert_accessible(page)
    hesitate(page)
    button(edge, "Release its files").click()
    expect(dialog(page)).to_contain_text(f"Release the files of #{best}?")
    assert_accessible(page)
    send(page)
    expect(edge).to_contain_text("files released")
    assert (api.candidate(best).pruned, api.promoted(search.model, "edge").candidate.id) == (
        True,
        2,
    )
    page.goto(f"{address}/candidates/2")
    with page.expect_download() as download:
        page.get_by_role("link", name="Save the recipe").click()
    assert download.value.path().read_text() == api.saved_recipe(2).yaml
    assert_accessible(page)


def test_an_amendment_is_previewed_and_then_shown_in_the_history(
    page, address, api, workspace, search, faults
):
    page.goto(f"{address}/searches/1")
    button(page, "Amend").click()
    limit = dialog(page).get_by_label("Limit on python-docs")
    limit.fill("90")
    button(dialog(page), "Preview").click()
    expect(dialog(page).locator(".problem")).to_contain_text("Limit on python-docs, in pp: ")
    assert "422" in faults.pop()
    limit.fill("8")
    limit.press("Enter")
    expect(dialog(page)).to_contain_text("loosened from 1 pp to 8 pp")
    limit.fill("9")
    expect(button(dialog(page), "Amend the search")).to_be_hidden()  # until this is previewed too
    dialog(page).get_by_label("Worker minutes").fill("600")
    button(dialog(page), "Preview").click()
    expect(dialog(page).locator(".verdicts")).to_contain_text(re.compile("#3 .*fail → "))
    dialog(page).get_by_label("Reason").fill("The product tolerates it.")
    assert api.search(1).history == []
    assert_accessible(page)
    send(page)
    (amendment,) = api.search(1).history
    changed = [(each.field, each.after) for each in amendment.changes]
    assert changed == [("limits.python-docs", 9), ("budget.worker_minutes", 600)]
    drain(workspace, Scripted())
    poll(page)
    expect(page.locator("#summary")).to_contain_text("Loosened after the results came.")
    expect(page.locator("#amendments")).to_contain_text("The product tolerates it.")

    button(page, "Amend").click()
    dialog(page).get_by_text("Add benchmarks").click()
    dialog(page).get_by_label("Benchmarks to add").fill("{name: python-code, items: 20, limit: 7}")
    button(dialog(page), "Preview").click()
    expect(dialog(page)).to_contain_text("python-code is added, with a limit of 7 pp")
    send(page)
    drain(workspace, Scripted())
    poll(page)
    expect(page.locator("#columns")).to_contain_text("python-code")
    expect(page.locator("#summary")).to_contain_text("is the cheapest passing recipe")
    assert_accessible(page)
    page.goto("about:blank")
    page.set_content(api.export(1, "report.html"))
    assert_accessible(page)


def test_a_benchmark_is_swapped_for_an_uploaded_file(page, address, api, workspace, spec):
    api.create_search(spec | {"recipes": ["fp8"], "budget": {"candidates": 0}})
    drain(workspace, Scripted())
    page.goto(f"{address}/searches/1")
    button(page, "Amend").click()
    dialog(page).get_by_label("Remove python-docs").check()
    dialog(page).get_by_text("Add benchmarks").click()
    text = BUILT_IN["python-code"]()[:200_000].encode()
    file = {"name": "ours.txt", "mimeType": "text/plain", "buffer": text}
    dialog(page).get_by_label("Or your own").set_input_files(file)
    expect(dialog(page).get_by_label("Benchmarks to add")).to_have_value(re.compile("ours.txt$"))
    button(dialog(page), "Preview").click()
    expect(dialog(page)).to_contain_text("python-docs is removed")
    assert_accessible(page)
    send(page)
    assert [each.name for each in api.search(1).target.benchmarks] == ["ours.txt"]


def test_an_override_is_repeated_for_another_target_and_published_to_the_hub(
    page, address, api, workspace, spec, hub
):
    api.create_search(spec | {"recipes": ["w4a16-nvfp4"], "budget": {"candidates": 0}})
    drain(workspace, Scripted())
    api.decide(api.candidate(2), "promote", "A trial.", override=True)
    page.goto(f"{address}/candidates/2")
    button(page, "Promote for another target").click()
    dialog(page).get_by_label("Target").fill("edge")
    dialog(page).get_by_label("Override the verdict").check()
    dialog(page).get_by_label("Reason").fill("Another trial.")
    assert_accessible(page)
    send(page)
    assert api.promoted(spec["model"], "edge").decision.override

    button(page, "Publish").click()
    dialog(page).get_by_label("Repository").fill("acme/trial")
    send(page)
    until(lambda: api.publication(1).state == "succeeded")
    poll(page)
    expect(page.locator("#shipping")).to_contain_text(re.compile("acme/trial.*Private", re.S))
    assert_accessible(page)


def test_name_clone_compare_across_searches_and_delete(page, address, api, workspace, search):
    page.goto(f"{address}/searches/1")
    from_menu(page, "More", "Name it")
    dialog(page).get_by_label("Name").fill("Nightly <b>")
    assert_accessible(page)
    send(page)
    expect(page.locator("h1")).to_contain_text("Nightly <b>")
    from_menu(page, "More", "Clone")
    dialog(page).get_by_label("Name of the clone").fill("Nightly on B200")
    dialog(page).locator("[data-key=gpu]").select_option("B200")
    dialog(page).get_by_label("Limit on every").fill("2")
    assert_accessible(page)
    send(page)
    expect(page.locator("#head")).to_contain_text("a clone of search 1")
    drain(workspace, Scripted())
    clone = api.search(2)
    assert (clone.target.gpu, clone.target.benchmarks[0].limit) == ("B200", 2)

    page.goto(f"{address}/candidates/{search.recommended}")
    from_menu(page, "Compare", "With any candidate")
    dialog(page).get_by_role("combobox").select_option(str(clone.recommended))
    assert_accessible(page)
    send(page)
    expect(page.locator("thead")).to_contain_text(re.compile("Search 1.*Search 2", re.S))
    expect(page.locator("tr", has_text="Limit on python-docs")).to_contain_text("1 pp2 pp")
    assert_accessible(page)

    api.set_archived(1)
    page.goto(f"{address}/?text=NIGHTLY")
    expect(page.locator("#searches")).to_contain_text("1 archived search matches too.")
    assert_accessible(page)
    page.get_by_role("link", name="Show it").click()
    page.get_by_role("link", name="Nightly <b>").click()
    from_menu(page, "More", "Rename")
    dialog(page).get_by_label("Name").fill("")
    send(page)
    expect(page.locator("h1")).to_contain_text(search.model)
    from_menu(page, "More", "Delete")
    expect(dialog(page)).to_contain_text(f"This removes {len(search.candidates)} candidates")
    assert_accessible(page)
    send(page)
    expect(page.locator("#notice")).to_have_text("Search 1 is deleted.")
    assert [each.id for each in (*api.searches(), *api.searches(archived=True))] == [2]


def test_the_form_sets_each_benchmarks_protocol_and_shows_first_guesses(
    page, address, workspace, spec, search
):
    page.goto(f"{address}/new")
    text, names = page.get_by_label("as YAML"), page.get_by_label("One on each line")
    text.fill(yaml.safe_dump(spec))
    expect(page.locator("#preview")).to_contain_text(re.compile("reading|parameters"))
    drain(workspace, Scripted())
    poll(page)
    expect(page.locator("#first-guesses")).to_contain_text(f"#{search.recommended} ")
    assert_accessible(page)

    text.fill("benchmarks: [aime, {name: gpqa, harness: {name: inspect, args: {cot: true}}}]")
    page.get_by_text("Repeats, thinking").click()
    aime, gpqa = (page.get_by_role("group", name=name, exact=True) for name in ("aime", "gpqa"))
    expect(gpqa.get_by_label("Harness")).to_have_value("inspect")
    gpqa.get_by_label("Harness").select_option("nemo")
    aime.get_by_label("Repeats").press_sequentially("64")
    aime.get_by_label("Thinking").select_option("false")
    names.fill("quiz\naime\ngpqa")
    expect(aime.get_by_label("Repeats")).to_have_value("64")
    page.get_by_role("group", name="quiz", exact=True).get_by_label("run elsewhere").check()
    page.get_by_label("Score in").select_option("runtime")
    expect(text).to_have_value(re.compile("score_in"))
    assert yaml.safe_load(text.input_value()) == {
        "benchmarks": [
            {"name": "quiz", "imported": True},
            {"name": "aime", "repeats": 64, "chat_template_kwargs": {"enable_thinking": False}},
            {"name": "gpqa", "harness": {"name": "nemo", "args": {"cot": True}}},
        ],
        "score_in": "runtime",
    }
    assert_accessible(page)


def test_imported_results_join_a_candidate_and_longer_answers_fail_it(
    page, address, api, workspace, spec, tmp_path
):
    quiz = {"name": "quiz", "imported": True}
    only = {"recipes": ["fp8"], "budget": {"candidates": 0}}
    api.create_search(spec | only | {"benchmarks": [*spec["benchmarks"], quiz]})
    drain(workspace, Scripted())
    page.goto(f"{address}/searches/1")
    expect(page.locator("#candidate-2")).to_contain_text("awaited")
    assert_accessible(page)
    page.get_by_role("link", name="Import the results of #2").click()
    expect(page.get_by_label("Results of")).to_have_value("2")
    for side, words in (("candidate", 12), ("baseline", 10)):
        answer = " ".join(f"word{n}" for n in range(words))
        run = write_run(tmp_path / side, outcomes(*[words - 10] * 2), answers=[answer] * 2000)
        page.get_by_label(f"The {side}’s files").set_input_files(list(run.iterdir()))
    button(page, "Preview").click()
    expect(page.locator("#preview")).to_contain_text("join the verdict of #2")
    assert_accessible(page)
    button(page, "Import the results of #2").click()
    expect(page.locator("#candidate-2")).to_contain_text(re.compile("fail.*longer answers", re.S))
    assert_accessible(page)
    page.goto(f"{address}/candidates/2")
    expect(page.locator("#scores")).to_contain_text("too long: +20% against the baseline’s")
    page.locator("#flips [name=benchmark]").select_option("quiz")
    expect(page.locator("#flips tbody tr").first).to_contain_text("Question 0")
    assert_accessible(page)


def test_repeats_are_shown_by_question(page, address, api, workspace, spec, tmp_path):
    def seeded_runs(name, lost_by_seed):
        (whole := tmp_path / name).mkdir()
        for seed, lost in enumerate(lost_by_seed):
            settings = {"gen_kwargs": {"temperature": 0.6}, "torch_seed": seed}
            values, answers = outcomes(lost, 0, 200), [f"answer {seed}"] * 200
            run = write_run(whole / "one", values, model=name, answers=answers, config=settings)
            for path in run.iterdir():
                path.rename(whole / path.name.replace(".678", f".{seed}"))
        return whole

    quiz = {"name": "quiz", "imported": True, "repeats": 4, "limit": 3}
    only = {"recipes": ["fp8"], "budget": {"candidates": 0}}
    api.create_search(spec | only | {"benchmarks": [*spec["benchmarks"], quiz]})
    drain(workspace, Scripted())
    ours, theirs = seeded_runs("fp8", [2, 1, 1, 0]), seeded_runs("bf16", [0] * 4)
    api.import_results(1, ours, baseline=theirs, candidate_id=2)
    page.goto(f"{address}/candidates/2?benchmark=quiz")
    expect(page.locator("#scores")).to_contain_text(re.compile("avg@4: .* 800 answers to 200 q"))
    counts = page.locator("#flips tbody").get_by_text("answers right")
    expect(counts).to_have_text([f"{right} of 4 answers right" for right in (4, 1, 4, 3)])
    assert_accessible(page)


def test_an_undecided_candidate_is_promoted_with_an_acknowledgement(
    page, address, api, workspace, spec
):
    api.create_search(spec | {"recipes": ["fp8"], "budget": {"candidates": 0}, "reruns": 0})
    drain(workspace, Scripted(lambda bits, index: (1200, 1175)))
    page.goto(f"{address}/candidates/2")
    button(page.locator("#head"), "Promote").click()
    expect(dialog(page)).to_contain_text("The verdict is undecided. Its scores are too noisy")
    dialog(page).locator(".primary").click()
    assert api.search(1).promoted is None
    assert_accessible(page)
    dialog(page).get_by_label("I acknowledge").check()
    send(page)
    assert api.promoted(spec["model"]).decision.acknowledged == ("accuracy",)


def test_an_admin_revokes_a_token_lifts_a_lock_and_resends_a_webhook(
    page,
    address,
    workspace,
    receiver,  # noqa: F811
):
    for name, role in (("chief", "admin"), ("member", "member")):
        users.add_user(workspace, name, role, PASSWORD)
    secret = users.create_token(workspace, "member", "nightly CI")
    for _ in range(5):
        with pytest.raises(Unauthorized):
            sessions.log_in(workspace, "member", "a wrong password", "127.0.0.1")
    page.goto(f"{address}/account")
    log_in(page, "chief", PASSWORD)
    page.get_by_text("1 active token").click()
    assert_accessible(page)
    button(page.locator("#users"), "Revoke").click()
    expect(page.locator("#users")).to_contain_text("revoked")
    button(page, "Lift the lock").click()
    expect(page.locator("#users")).not_to_contain_text("Locked")
    assert users.authenticate(workspace, secret, "bearer") is None
    assert sessions.log_in(workspace, "member", PASSWORD, "127.0.0.1")

    receiver.answers = [(503, {})]
    page.get_by_role("main").get_by_role("link", name="Webhooks").click()
    for action, outcome in (("Send a test", "503"), ("Send it now", "delivered 2 attempts")):
        button(page, action).click()
        expect(page.locator("#notice")).to_contain_text(re.compile("queued|due"))
        until(lambda: page.locator("[data-busy]").count() == 0)
        sender.flush(workspace)
        poll(page)
        expect(page.locator("#deliveries tbody")).to_contain_text(outcome)
        assert_accessible(page)
    assert len(receiver.messages("webhook.test")) == 2
