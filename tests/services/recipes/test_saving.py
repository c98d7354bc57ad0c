"""A saved recipe builds the same checkpoint, in its own search and in a new one."""

import shutil
from pathlib import Path

import pytest
import yaml

GPTQ = {"format": "w4a16-nvfp4", "algorithm": "hessian-gptq"}
ONLY_GIVEN = {"budget": {"candidates": 0}}


def given(search):
    return [each for each in search["candidates"] if each["author"]]


def assert_repeats(team, search, candidates, **changes):
    """Each saved file is the same candidate in its own search, and in a new one."""
    files = [team.file(each) for each in candidates]
    for candidate, file in zip(candidates, files, strict=True):
        again = team.post(f"searches/{search['id']}/candidates", {"recipe": file})
        assert (again["outcome"], again["candidate_id"]) == ("repeated", candidate)
    team.post(f"searches/{search['id']}/cancel")
    new = given(team.search(most=1, recipes=files, **ONLY_GIVEN, **changes))
    assert [team.row(each["id"]).identity for each in new] == [
        team.row(each).identity for each in candidates
    ]
    team.post(f"searches/{new[0]['search_id']}/cancel")
    assert not [f for each in new for f in each["findings"] if f["code"].startswith("other-")]
    return new


def test_formats_and_algorithms_are_saved_exactly(team):
    recipes = [
        "fp8",
        "int4-awq",
        {"format": "int4", "symmetric": False, "group_size": 32},
        GPTQ | {"families": {"head": "w8a16"}},
        GPTQ | {"kv_cache": "fp8"},
        GPTQ | {"modules": {"*mlp*": "fp8", "*.0.mlp.*": "bf16"}, "keep_last_blocks": 1},
        "general/ptq/nvfp4_mlp_only-kv_fp8",
        GPTQ | {"protect": 2},
        GPTQ | {"bits": 6, "families": {"head": "fp8"}},
    ]
    search = team.with_sensitivity(recipes=recipes, **ONLY_GIVEN)
    before = given(search)
    assert [each["stage"] for each in before].count("refused") == 0
    after = assert_repeats(team, search, [each["id"] for each in before])
    assert len(after) == len(recipes)
    assert [each["selection"] for each in after[-2:]] == ["sensitivity", "autoquantize"]
    assert [each["name"] for each in after] == [each["name"] for each in before]
    assert "sensitivity" not in team.worker.kinds


@pytest.mark.parametrize(
    "task",
    [[], pytest.param([{"name": "arc_easy", "items": 2000}], marks=pytest.mark.slow)],
    ids=["text", "task"],
)
def test_calibration_is_saved_exactly(team, chats, task):
    benchmarks = [*team.spec["benchmarks"], *task]
    own = [
        {"seed": 3, "samples": 7, "length": 64, "chat_template": True},
        {"data": [chats | {"weight": 3}, "python-docs"]},
        {"data": [{"name": "self-sampled", "weight": 1 / 3}, {"name": "python-docs"}]},
    ]
    recipes = [GPTQ, *(GPTQ | {"calibration": each} for each in own)]
    search = team.search(most=1, recipes=recipes, benchmarks=benchmarks, **ONLY_GIVEN)
    candidates = [each["id"] for each in given(search)]
    # Added to a running search, a recipe's text also holds the model's own, without weight.
    late = {"recipe": GPTQ | {"calibration": {"data": chats}}}
    candidates.append(team.post(f"searches/{search['id']}/candidates", late)["candidate_id"])
    assert len(set(candidates)) == 5
    Path(chats["name"]).unlink()
    usual, *_ = assert_repeats(team, search, candidates, benchmarks=benchmarks)
    assert team.row(usual["id"]).recipe.calibration is None


def test_a_mix_of_the_models_text_and_a_file_is_saved_exactly(team, chats):
    search = team.search(most=1, **ONLY_GIVEN)
    mixed = {"recipe": GPTQ | {"calibration": {"data": ["self-sampled", chats]}}}
    candidate = team.post("searches/1/candidates", mixed)["candidate_id"]
    assert_repeats(team, search, [candidate])

    tuned = team.search(most=1, model=team.model("tuned"), recipes=team.file(candidate))
    before, after = team.text(candidate), team.text(given(tuned)[0]["id"])
    assert after.keys() == {"self-sampled", "chats.jsonl (body)"}
    assert after["chats.jsonl (body)"] == before["chats.jsonl (body)"]
    assert after["self-sampled"][0] == {"verbatim": "tuned wrote 0"} != before["self-sampled"][0]


def test_a_recipe_and_its_searchs_data_outlive_that_search(team, chats):
    team.search(most=1, recipes=[GPTQ], calibration={"data": chats, "samples": 5})
    file, identity = team.file(2), team.row(2).identity
    team.post("searches/1/cancel")
    team.client.delete("/api/v1/searches/1").raise_for_status()
    Path(chats["name"]).unlink()
    (again,) = given(team.search(most=1, recipes=file))
    assert team.row(again["id"]).identity == identity


@pytest.mark.slow
def test_another_server_reads_the_data_by_name(team, chats):
    team.search(most=1, recipes=[GPTQ], calibration={"data": [chats, "python-code"]})
    recipe = team.saved(2)["recipe"]
    team.post("searches/1/cancel")
    shutil.rmtree(team.workspace.artifacts.root / "text")
    refusal = team.refusal("searches", team.spec | {"recipes": [recipe]})
    assert "does not hold the copy of chats.jsonl (body)" in refusal
    (lost,) = [each for each in recipe["calibration"]["data"] if "chats" in each["name"]]
    lost |= chats
    (again,) = given(team.search(most=1, recipes=[recipe]))
    assert team.row(again["id"]).identity == team.row(2).identity


@pytest.mark.slow
def test_stored_text_that_a_new_benchmark_scores_is_left_out(team):
    team.search(most=1, recipes=[GPTQ | {"calibration": {"data": "python-code"}}])
    team.post("searches/1/cancel")
    new = team.search(most=1, recipes=team.file(2), benchmarks=["python-code"])
    scored = set(team.workspace.artifacts.text(new["target"]["benchmarks"][0]["text"]))
    assert scored & set(team.text(2)["python-code"])
    assert not scored & set(team.text(given(new)[0]["id"])["python-code"])


def test_a_search_without_the_models_text_says_so(team, chats):
    team.search(most=1, recipes=[GPTQ], calibration={"samples": 64})
    team.post("searches/1/cancel")
    spec = team.spec | {"recipes": team.file(2)}
    assert "no `calibration.data`" in team.refusal(
        "searches", spec | {"calibration": {"data": chats}}
    )
    (short,) = given(team.search(most=1, recipes=team.file(2)))
    assert "calibration: {samples: 64, length: 256}" in short["findings"][0]["fix"]


def test_a_plan_takes_the_file_and_keys_beside_it_change_it(team):
    search = team.with_sensitivity(recipes=[GPTQ | {"bits": 6}], **ONLY_GIVEN)
    (mixed,), file = given(search), team.file(2)
    team.post("searches/1/cancel")
    saved = team.saved(2)
    assert yaml.safe_load(saved["yaml"]) == saved["recipe"]
    plan = team.answer("plans", {"model": team.spec["model"], "recipe": file})
    assert (plan["ok"], plan["algorithm"], plan["bits"]) == (True, "hessian-gptq", mixed["bits"])
    changed = {"base": file, "families": {"attention": "bf16"}}
    plan = team.answer("plans", {"model": team.spec["model"], "recipe": changed})
    assert plan["coverage"]["attention"].keys() == {"bf16"}
    assert "fp8" in plan["coverage"]["mlp"]
    mistyped = {"format": "fp8", "groups": {"model.layers.9.mlp.down_proj": "bf16"}}
    plan = team.answer("plans", {"model": team.spec["model"], "recipe": mistyped})
    assert (plan["ok"], plan["findings"][0]["code"]) == (False, "unknown-group")


def test_what_has_no_recipe_is_not_saved(team):
    team.search(most=1, recipes=[{"format": "fp8", "families": {"router": "fp8"}}])
    for candidate, reason in ((1, "as released"), (2, "was refused")):
        response = team.client.get(f"/api/v1/candidates/{candidate}/saved-recipe")
        assert (response.status_code, reason in response.text) == (409, True)
