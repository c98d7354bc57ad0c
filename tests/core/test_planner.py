"""Whole searches, played out against a made-up relation between bits and lost tokens."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quantfront.core.cost import cost_of
from quantfront.core.planner import Entry, plan
from quantfront.core.recipe import identity
from quantfront.core.verdict import assess
from tests.support import build

MODEL = build.structure()
CLEAR_PASS, CLOSE_PASS, CLEAR_FAIL = (0, 0), (130, 100), (300, 100)


class Search:
    def __init__(self, flips, **options):
        self.target = build.target(**options)
        self.flips = flips
        self.scores = None
        self.entries, self.names, self.bits, self.rounds = [], [], [], []
        self.finish()

    def finish(self):
        for _ in range(100):
            self.plan = plan(self.target, MODEL, self.scores, self.entries)
            if self.plan.stop:
                return
            for proposal in self.plan.proposals:
                self.add(proposal)
            for rerun in self.plan.reruns:
                self.score(rerun.candidate, rerun.purpose)
            if self.plan.needs_sensitivity:
                self.scores = build.sensitivity(MODEL)
        pytest.fail("The search did not end.")

    def add(self, proposal):
        cost = cost_of(proposal.recipe, MODEL)
        key = identity(proposal.recipe, MODEL, self.target.calibration)
        self.entries.append(Entry(len(self.entries), key, cost.active_bytes))
        self.names.append(proposal.name)
        self.bits.append(cost.bits)
        self.rounds.append([])
        self.score(len(self.entries) - 1, "first")

    def score(self, index, purpose):
        flips = self.flips(self.bits[index], purpose) if index else (0, 0)
        self.rounds[index].append(build.paired(*flips, purpose))
        assessment = assess(self.target.benchmarks, {"text": self.rounds[index]}, 1000)
        self.change(index, assessment=assessment)

    def change(self, index, **changes):
        self.entries[index] = replace(self.entries[index], **changes)

    def purposes(self, index):
        return [paired.purpose for paired in self.rounds[index]]


def passing_from(least, outcome=CLEAR_PASS):
    return lambda bits, purpose: outcome if bits >= least else CLEAR_FAIL


def test_the_first_portfolio_homes_in_on_the_limit():
    search = Search(passing_from(5.6))
    assert search.names == [
        "BF16",
        "FP8 reference",
        "W4A16 NVFP4 preset",
        "W4A16 NVFP4, attention in FP8",
        "W4A16 NVFP4, MLP in FP8",
        "AutoQuantize 6.25 bits",
        "AutoQuantize 5.5 bits",
        "AutoQuantize 6 bits",
    ]
    assert search.plan.recommended == 7
    assert search.purposes(7) == ["first", "confirmation"]
    assert search.purposes(1) == ["first"]


def test_a_close_finalist_is_rerun_and_then_confirmed():
    search = Search(passing_from(5.6, CLOSE_PASS))
    assert search.purposes(search.plan.recommended) == ["first", "close_call", "confirmation"]


def test_a_lucky_finalist_gives_way_to_the_next():
    def flips(bits, purpose):
        return CLEAR_FAIL if bits < 7 and purpose == "confirmation" else CLEAR_PASS

    search = Search(flips)
    assert search.bits[search.plan.recommended] >= 7
    assert search.entries[2].verdict == "fail"


def test_budgets_rise_above_fp8_when_it_fails():
    search = Search(passing_from(9))
    assert 9 <= search.bits[search.plan.recommended] < 16


def test_nothing_is_recommended_when_nothing_passes():
    search = Search(lambda bits, purpose: CLEAR_FAIL)
    assert (search.plan.recommended, search.plan.stop.state) == (None, "finished")


def test_the_fp8_family_builds_its_preset_once_and_can_recommend_it():
    search = Search(passing_from(8), family="fp8")
    assert search.names[1:4] == ["FP8 reference", "FP8, attention in BF16", "FP8, MLP in BF16"]
    assert search.plan.recommended == 1


def test_a_spent_budget_stops_the_search_and_skips_the_scoring_pass():
    search = Search(passing_from(8), candidates=2)
    assert (len(search.names), search.scores) == (3, None)
    assert "budget" in search.plan.stop.reason


def test_a_rejected_finalist_is_replaced_by_a_confirmed_one():
    search = Search(passing_from(5.6))
    search.change(7, rejected=True)
    search.finish()
    assert search.plan.recommended == 5
    assert search.purposes(5) == ["first", "confirmation"]


def test_a_finalist_whose_confirmation_crashed_is_not_recommended():
    search = Search(passing_from(5.6))
    search.change(7, rejected=True)
    search.change(5, halted=True)
    search.finish()
    assert (search.plan.recommended, search.plan.stop.state) == (None, "failed")


@settings(max_examples=25)
@given(st.randoms(use_true_random=True), st.integers(1, 12))
def test_any_search_ends_on_its_cheapest_confirmed_pass(random, budget):
    search = Search(lambda bits, purpose: (random.randrange(90, 190), 100), candidates=budget)
    candidates = search.entries[1:]
    passes = [entry for entry in candidates if entry.verdict == "pass"]
    assert len({entry.identity for entry in search.entries}) == len(search.entries) <= budget + 1
    assert all(entry.verdict != "undecided" for entry in candidates)
    if passes:
        best = search.entries[search.plan.recommended]
        assert best.active_bytes == min(entry.active_bytes for entry in passes)
        assert best in passes
        assert "confirmation" in search.purposes(best.id)
    else:
        assert search.plan.recommended is None
