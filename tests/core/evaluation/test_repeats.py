"""Questions that are answered several times: intervals, stages, advice and the probe of the cap."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import repeats, token_savings
from benchmarks.sampled_answers import Answers, draw, sampled_benchmark
from quantfront.core.evaluation.assessment import assess, due_rounds
from quantfront.core.evaluation.benchmark import VerdictPolicy
from quantfront.core.evaluation.incomplete_answers import cap_too_low
from quantfront.core.evaluation.outcomes import Chunk, Item, Outcomes, Round
from quantfront.core.evaluation.sample_size import cannot_decide, holding_out, too_small
from quantfront.core.evaluation.verdict import Assessment
from tests.support.build import PROTOCOL

POLICY = VerdictPolicy()
GPQA = sampled_benchmark("gpqa", 198, 16, 2)
STAGED = holding_out(GPQA, POLICY)


def width(answers, benchmark):
    low, high = answers.round(benchmark, 0).compare().interval_pp
    return high - low


def alike(benchmark, seed=0):
    """A candidate that gives the baseline's very answers."""
    values = draw(np.random.default_rng(seed), np.full(benchmark.available, 0.7), benchmark.repeats)
    return Answers(values, values)


def outcomes(items):
    return Outcomes(protocol=PROTOCOL, chunks=(Chunk(items=tuple(items), finite=True),))


def test_sampled_repeats_narrow_the_interval_and_copies_of_one_answer_do_not():
    once = sampled_benchmark("gpqa", 198, 1, 2)
    single = alike(once)
    copies = Answers(*(np.tile(side, (16, 1)) for side in (single.before, single.after)))
    assert width(alike(GPQA), GPQA) < width(single, once) / 10
    assert width(copies, GPQA) == pytest.approx(width(single, once))


def test_damage_on_one_question_counts_as_one_question():
    answers = alike(GPQA)
    broken = answers.after.copy()
    broken[:, 0] = 0
    found = Answers(answers.before, broken).round(GPQA, 0).compare()
    assert (found.method, found.n, found.questions) == ("clustered", 3168, 198)
    assert found.interval_pp[0] < 0 < found.drop_pp


@settings(derandomize=True, max_examples=60)
@given(st.integers(16, 3000), st.integers(1, 70), st.sampled_from([None, 16, 100]))
def test_rounds_score_every_answer_once(questions, count, items):
    benchmark = sampled_benchmark("task", questions, count, 3)
    if items:
        benchmark = benchmark.model_copy(update={"items": min(items, questions)})
    else:
        benchmark = holding_out(benchmark, POLICY)
    rounds = range(benchmark.rounds_for_all + 1)
    cells = np.zeros((2 * count, questions), dtype=int)
    for index in rounds:
        span, repeated = benchmark.span(index), benchmark.repeats_in(index)
        cells[repeated.start : repeated.stop, span.start : span.stop] += 1
        left = benchmark.items_left(index) - benchmark.items_left(index + 1)
        assert left == benchmark.size(index) > 0
    assert (cells[:count] == 1).all() and cells.max() == 1


def test_a_pass_is_confirmed_only_with_all_of_its_repeats():
    answers = alike(STAGED)
    first = answers.judged(STAGED, POLICY, ["first"])
    assert (STAGED.stages, first.verdict, first.n, first.confirmed) == (4, "pass", 792, False)
    so_far = Assessment(verdict="pass", reason="", benchmarks=(first,))
    assert due_rounds([STAGED], so_far, so_far.to_confirm, "confirmation") == {"gpqa": range(1, 4)}
    results = [answers.judged(STAGED, POLICY, ["first", *["confirmation"] * n]) for n in (2, 3)]
    assert [(each.confirmed, each.n) for each in results] == [(False, 2376), (True, 3168)]
    assert holding_out(GPQA, VerdictPolicy(rule="certified")).stages == 1


@pytest.mark.parametrize(("lost", "verdict"), [(55, "undecided"), (75, "fail")])
def test_a_close_call_fails_once_the_last_stage_could_not_save_it(lost, verdict):
    before = alike(STAGED).before
    after = before.ravel().copy()
    three_stages = np.random.default_rng(1).permutation(2376)
    right, wrong = (three_stages[after[three_stages] == value] for value in (1, 0))
    after[right[: lost + 150]], after[wrong[:150]] = 0, 1
    answers = Answers(before, after.reshape(before.shape))
    result = answers.judged(STAGED, POLICY, ["first", "close_call", "close_call"])
    assert (result.verdict, result.close) == (verdict, True)


def test_only_the_riskiest_close_call_gets_more_repeats():
    other = STAGED.model_copy(update={"name": "other"})
    close = alike(STAGED).judged(STAGED, POLICY, ["first"]).but(verdict="undecided")
    results = (close, close.but(name="other", drop_pp=1.9))
    so_far = Assessment(verdict="undecided", reason="", benchmarks=results)
    assert due_rounds([STAGED, other], so_far, ["gpqa", "other"], "close_call") == {
        "other": range(1, 2)
    }


def test_answers_pair_only_with_the_same_repeat():
    benchmark = sampled_benchmark("task", 20, 2, 20)
    items = [Item(id=f"t/{q}", repeat=r, value=(q + r) % 2) for r in (0, 1) for q in range(20)]
    shifted = [item.model_copy(update={"repeat": item.repeat + 2}) for item in items]
    verdicts = [
        assess(
            [benchmark],
            POLICY,
            {"task": [Round(purpose="first", baseline=outcomes(items), candidate=outcomes(each))]},
        ).verdict
        for each in (items, shifted)
    ]
    assert verdicts == ["pass", "incomparable"]


def test_the_advice_names_enough_repeats():
    def aime(count):
        return holding_out(sampled_benchmark("aime", 30, count, 1), POLICY)

    assert "`repeats: 7`" in cannot_decide(aime(1), POLICY).fix
    assert cannot_decide(aime(6), POLICY) and not cannot_decide(aime(7), POLICY)
    assert "`repeats: 393`" in too_small(aime(64), POLICY).fix
    assert not too_small(aime(393), POLICY)


@pytest.mark.parametrize(
    ("cut_off", "fields", "advice"),
    [
        (5, {}, None),
        (12, {}, "the cap of 256 tokens cut off 12 of its first 16. Raise generation.max_tokens"),
        (12, {"loops": True}, "12 of them loop, which a higher cap would not end"),
        (16, {"value": 1}, None),
    ],
)
def test_a_cap_that_spoils_the_baselines_first_answers_blocks(cut_off, fields, advice):
    spoiled = {"value": 0, "cut_off": True, "length": 256} | fields
    items = [
        Item(id=f"t/{q}", **(spoiled if q < cut_off else {"value": 1, "cut_off": False}))
        for q in range(16)
    ]
    if not advice:
        assert cap_too_low(STAGED, items) is None
        return
    part = Round(purpose="first", baseline=outcomes(items), candidate=outcomes(items))
    judged = assess([STAGED], POLICY, {"gpqa": [part]})
    assert (judged.verdict, advice in judged.reason) == ("incomparable", True)


@pytest.mark.parametrize("damage", ["even", "few"])
def test_the_interval_covers_the_true_drop(damage):
    found = repeats.rates(30, 16, 3, damage, trials=200)
    assert found.coverage >= 0.93 and found.false_passes <= 0.04


@pytest.mark.slow
def test_a_search_recommends_as_full_scoring_does_from_a_third_of_the_tokens():
    trials = token_savings.trials_of("spread", 30)
    assert np.mean([trial.share_of_tokens for trial in trials]) < 1 / 3
    assert np.mean([trial.recommended == trial.in_full for trial in trials]) >= 0.9
    assert all(trial.recommended is None or trial.recommended >= trial.in_full for trial in trials)
