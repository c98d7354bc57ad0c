"""Recipes that have passed are offered to later searches of the same structure."""

import pytest

from tests.support.decisions import decide

CHEAP = {"name": "Cheap", "format": "w4a16-nvfp4", "families": {"mlp": "fp8"}}
SAFE = {"name": "Safe", "format": "fp8", "keep_last_blocks": 1}


@pytest.fixture
def passed(team):
    def run(recipe):
        search = team.search(recipes=[recipe], budget={"candidates": 0})
        assert search["recommended"]

    return run


def offered(team, **changes):
    preview = team.answer("previews", team.spec | changes)
    return [(each["name"], each["search_id"]) for each in preview["first_guesses"]]


def test_the_cheapest_guess_is_built_first_and_a_dearer_one_is_skipped(team, passed):
    passed(CHEAP)
    passed(SAFE)
    tuned = team.model("tuned")
    assert offered(team, model=tuned) == [("Cheap", 1), ("Safe", 2)]
    search = team.search(model=tuned, budget={"candidates": 4})
    _, cheap, safe, *others = search["candidates"]
    assert (cheap["name"], cheap["verdict"], cheap["author"]) == ("Cheap", "pass", None)
    assert "passed as #2 of search 1" in cheap["reason"]
    assert (safe["name"], safe["stage"]) == ("Safe", "skipped")
    assert [each["selection"] for each in others[:2]] == ["reference", "preset"]
    assert len(others) == 3, "a skipped guess takes nothing from the budget"


def test_only_what_the_new_search_could_use_is_offered(team, passed):
    passed(CHEAP)
    assert offered(team) == [("Cheap", 1)]
    assert offered(team, family="int8") == []
    assert offered(team, budget={"first_guesses": 0}) == []
    assert offered(team, budget={"candidates": 2}) == []
    wider = team.search(most=2, model=team.model("wider"))
    assert [each["selection"] for each in wider["candidates"]] == [
        "baseline",
        "reference",
        "preset",
    ]
    seen = team.client.get("/api/v1/candidates/2").json()
    decide(team.client, seen, "reject", reason="Rambles.").raise_for_status()
    team.post("searches/1/cancel", status=(200, 409))
    team.post("searches/2/cancel")
    assert offered(team) == []


@pytest.mark.slow
def test_a_promoted_allocation_comes_first_and_the_search_goes_on_if_it_fails(team, passed):
    passed({"name": "Mixed", "format": "w4a16-nvfp4", "bits": 6.5})
    seen = team.client.get("/api/v1/candidates/2").json()
    decide(team.client, seen, "promote").raise_for_status()
    passed(CHEAP)
    search = team.search(
        model=team.model("tuned"),
        budget={"first_guesses": 1},
        flips=lambda bits, _: (0, 0) if bits >= 7 else (300, 100),
    )
    guess = search["candidates"][1]
    assert (guess["name"], guess["verdict"]) == ("Mixed", "fail")
    assert team.row(guess["id"]).resolved_recipe == team.row(2).resolved_recipe
    assert "Cheap" not in [each["name"] for each in search["candidates"]]
    assert 7 <= team.row(search["recommended"]).bits < 7.5
