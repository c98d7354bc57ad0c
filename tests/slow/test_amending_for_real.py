"""Amending and cloning a search of a tiny model, with the real steps."""

import csv

import pytest

from quantfront.schemas.amendments import NewAmendment, NewClone
from quantfront.services.actors import local_user
from quantfront.services.caller import LocalCaller
from quantfront.services.searches import amendments, cloning, lifecycle, queries
from quantfront.services.validation import parse_spec
from tests.support.workers import drain

pytestmark = pytest.mark.usefixtures("on_cpu")


def test_added_questions_and_text_are_scored_on_the_same_checkpoint(
    workspace, pinned_model, tmp_path
):
    with (tmp_path / "words.csv").open("w", newline="") as stream:
        rows = ([f"Rule {n} of this list returns", "the", "qzj", "xkq", "A"] for n in range(60))
        csv.writer(stream).writerows([["Question", "A", "B", "C", "Answer"], *rows])
    spec = {"model": str(pinned_model), "objective": "memory", "family": "fp8", "limit": 5}
    spec |= {"benchmarks": [{"name": "python-docs", "items": 16}], "budget": {"candidates": 1}}
    actor = local_user()
    first = lifecycle.create_or_resume(workspace, actor, parse_spec(spec), tmp_path)
    drain(workspace)
    before = queries.get_search(workspace, first)

    added = [{"name": "words.csv", "limit": 20}, {"name": "python-code", "items": 16}]
    amendments.amend(workspace, actor, first, NewAmendment(add=added), caller=LocalCaller(tmp_path))
    drain(workspace)
    after = queries.get_search(workspace, first)
    was, now = before.candidates[1], after.candidates[1]
    assert (after.history[0].state, after.recommended, now.confirmed) == ("applied", now.id, True)
    assert [each.name for each in now.benchmarks] == ["python-docs", "python-code", "words.csv"]
    assert (now.checkpoint_path, now.benchmarks[0]) == (was.checkpoint_path, was.benchmarks[0])

    second = cloning.clone(workspace, actor, first, NewClone())
    drain(workspace)
    twin = queries.get_search(workspace, second).candidates[1]
    assert (twin.checkpoint_digest, twin.benchmarks) == (now.checkpoint_digest, now.benchmarks)
