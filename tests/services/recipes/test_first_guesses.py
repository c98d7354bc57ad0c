"""Recipes that have passed are offered to later searches of the same structure."""

import pytest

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
    etag = team.client.get("/api/v1/candidates/2").headers["ETag"]
    rejection = {"action": "reject", "reason": "Rambles."}
    team.post("candidates/2/decisions", rejection, headers={"If-Match": etag})
    team.post("searches/2/cancel")
    assert offered(team) == []
