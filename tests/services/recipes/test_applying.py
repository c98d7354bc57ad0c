"""Applying a candidate's recipe to another model."""

import shutil
from pathlib import Path

import pytest

from quantfront.services.jobs import claims
from tests.support.workers import SLOT

MIXED = {
    "name": "Winner",
    "format": "w4a16-nvfp4",
    "algorithm": "hessian-gptq",
    "groups": {f"model.layers.{block}.mlp.gate_proj+up_proj": "fp8" for block in range(3)},
    "kv_cache": "fp8",
}
APPLY = "candidates/2/applications"


@pytest.fixture
def first(team):
    """Call this to store a search whose candidate #2 has the recipe `MIXED`."""

    def run(recipe=MIXED, **changes):
        search = team.search(most=1, recipes=[recipe], **{"budget": {"candidates": 0}} | changes)
        team.post("searches/1/cancel")
        return search

    return run


def test_only_the_recipe_is_built_on_text_that_the_fine_tune_writes(team, first):
    before = first(limit=0.9, rule="certified", runtime="sglang")["target"]
    body = {"model": team.model("more-tokens"), "name": "Tuned"}
    started = team.post(APPLY, body, headers={"Idempotency-Key": "k"})
    search = team.work(started)
    assert (search["state"], search["name"]) == ("finished", "Tuned")
    _, only = search["candidates"]
    assert (only["name"], only["verdict"], search["recommended"]) == (
        "Winner",
        "pass",
        only["id"],
    )
    assert "#2 in search 1" in only["reason"]
    assert "nothing else was tried" in search["stop_reason"]
    assert (team.worker.kinds.count("quantize"), "sensitivity" in team.worker.kinds) == (1, False)
    assert team.row(only["id"]).resolved_recipe == team.row(2).resolved_recipe
    old, new = team.text(2), team.text(only["id"])
    assert new["python-docs"] == old["python-docs"]
    assert [each["verbatim"].split()[0] for each in new["self-sampled"]] == ["more-tokens"] * len(
        old["self-sampled"]
    )
    after = search["target"]
    assert (after["rule"], after["runtime"]) == ("certified", "sglang")
    assert after["benchmarks"] == [before["benchmarks"][0] | {"chance": 1 / 1024}]
    assert team.post(APPLY, body, headers={"Idempotency-Key": "k"})["id"] == search["id"]


@pytest.mark.parametrize("kind", ["amount", "data", pytest.param("task", marks=pytest.mark.slow)])
def test_on_its_own_model_it_is_the_same_recipe(team, first, chats, kind):
    changes = {
        "amount": {"calibration": {"samples": 40, "length": 64, "seed": 2}},
        "data": {"calibration": {"data": chats}},
        "task": {"benchmarks": [{"name": "arc_easy", "limit": 2, "published": 50}]},
    }[kind]
    before = first(**changes)["target"]
    Path(chats["name"]).unlink()
    search = team.work(team.post(APPLY, {"model": team.spec["model"]}), most=1)
    assert team.row(search["candidates"][1]["id"]).identity == team.row(2).identity
    assert search["target"]["benchmarks"] == [before["benchmarks"][0] | {"published": None}]
    if kind == "task":  # its prompts depend on the tokenizer and the chat template
        (asked,) = team.worker.requests[0].tasks
        assert (asked.task.spare, asked.text, asked.items) == ("", "", 0)


def test_the_search_goes_on_if_the_recipe_fails(team, first):
    first()
    started = team.post(APPLY, {"model": team.model("tuned"), "candidates": 2})
    search = team.work(started, flips=lambda bits, _: (0, 0) if bits >= 8 else (300, 100))
    _, applied, *later = search["candidates"]
    assert (applied["name"], applied["verdict"]) == ("Winner", "fail")
    assert [each["selection"] for each in later] == ["reference", "preset"]
    assert team.worker.kinds[2:6] == ["evaluate", "quantize", "evaluate", "quantize"]
    assert (search["state"], search["recommended"]) == ("finished", later[0]["id"])


def test_a_failed_job_is_no_failed_recipe(team, first):
    first()
    search = team.work(team.post(APPLY, {"model": team.model("tuned")}), most=2)
    team.post(f"jobs/{claims.claim(team.workspace, SLOT).job_id}/cancel")
    search = team.work(search)
    assert (search["state"], len(search["candidates"])) == ("failed", 2)
    assert "A job for #4 did not finish" in search["stop_reason"]


def test_another_structure_is_refused_at_once_if_its_config_shows_it(team, first):
    first(model=team.model("base", num_hidden_layers=3, vocab_size=1000))
    refusal = team.refusal(APPLY, {"model": team.model("deeper", num_hidden_layers=4)})
    assert "another structure" in refusal
    assert "num_hidden_layers is 4, not 3" in refusal
    team.post(APPLY, {"model": team.model("tuned", num_hidden_layers=3, vocab_size=1024)})


def test_another_structure_is_otherwise_refused_before_any_work(team, first):
    first()
    file = team.file(2)
    shutil.rmtree(team.spec["model"])
    wider = team.model("wider")
    search = team.work(team.post(APPLY, {"model": wider}))
    assert (search["state"], team.worker.kinds) == ("blocked", ["profile"])
    assert "3 blocks of 196,608 weights in all, and this is" in search["stop_reason"]
    # Beside the planner's recipes, only the saved one is refused.
    _, refused = team.search(most=1, model=wider, recipes=file)["candidates"]
    assert (refused["stage"], refused["findings"][0]["code"]) == ("refused", "other-structure")
