"""Imported runs that answer each question several times, and their sampling settings."""

import json

import numpy as np
import pytest

from quantfront.core.evaluation.benchmark import Benchmark, Generation, Task
from quantfront.core.evaluation.metrics import Metric
from quantfront.core.evaluation.outcomes import Item
from quantfront.core.evaluation.paired import Scores
from quantfront.core.imports.judging import match
from quantfront.core.imports.scores import ImportedReport, ImportedScore, Side
from quantfront.core.imports.verdict import ImportPolicy

POLICY = ImportPolicy(rule="measured", decides_close_calls=True)
METRIC = Metric.named("exact_match")


def side(table, *, samples=True, **protocol):
    """A run whose `table` has a row for each question, with the items in a random order."""
    items = [
        Item(id=f"quiz/{question}", repeat=repeat, value=value)
        for (question, repeat), value in np.ndenumerate(table.astype(float))
    ]
    np.random.default_rng(int(table.sum())).shuffle(items)
    reading = ImportedScore(
        task="quiz",
        metric=METRIC,
        value=table.mean(),
        n=len(table),
        repeats=table.shape[1],
        tool="a harness",
        protocol={name: json.dumps(value) for name, value in protocol.items()},
    )
    by_metric = {METRIC.label: Scores.of(items).sorted()} if samples else {}
    return Side(ImportedReport(readings=(reading,)), by_metric)


def answers(repeats, questions=120, seed=0):
    return np.random.default_rng(seed).random((questions, repeats)) < 0.6


def judged(before, after, limit=2, **task):
    benchmark = Benchmark(name="quiz", limit=limit, task=Task(source="quiz", **task))
    return match(benchmark, POLICY, before, after)


def test_repeats_pair_by_question_and_narrow_the_interval():
    def result(repeats):
        before = answers(repeats)
        after = before ^ (np.random.default_rng(1).random(before.shape) < 0.05)
        (found,) = judged(side(before), side(after)).results
        assert (found.lost, found.gained) == ((before & ~after).sum(), (after & ~before).sum())
        return found

    once, often = result(1), result(16)
    assert (often.n, often.questions, often.repeats, often.verdict) == (1920, 120, 16, "pass")
    assert np.ptp(often.interval_pp) < np.ptp(once.interval_pp) / 3


def test_damage_to_a_few_questions_is_as_uncertain_as_those_questions():
    before = answers(16)
    spread, clustered = before.copy(), before.copy()
    clustered[:3] = False
    rows = np.flatnonzero(before[:, 0])[: before[:3].sum()]
    spread[rows, 0] = False
    (even,), (uneven,) = (judged(side(before), side(each)).results for each in (spread, clustered))
    assert even.drop_pp == pytest.approx(uneven.drop_pp)
    assert uneven.interval_pp[1] > even.interval_pp[1] + 0.8


def test_greedy_repeats_that_differ_by_rounding_count_once():
    table = np.repeat(answers(1, 60), 16, axis=1)
    table[0, 0] ^= True
    greedy, sampled = (side(table, sampling={"temperature": each}) for each in ("0", "0.6"))
    assert judged(sampled, sampled).verdict == "pass"
    (result,) = judged(greedy, greedy).results
    assert (result.verdict, result.n) == ("undecided", 60)


def test_unequal_repeats_are_refused_with_the_cause():
    found = judged(side(answers(8)), side(answers(4)))
    assert found.verdict == "incomparable"
    assert "baseline has 8 answers to each question and the candidate has 4" in found.reason
    totals = judged(side(answers(8), samples=False), side(answers(4), samples=False))
    assert "repeats (8 against 4)" in totals.reason


@pytest.mark.parametrize(
    ("table", "repeats", "words"),
    [
        (answers(4), 8, "Only 4 of the 8 repeats"),
        (answers(64, 10), 64, "10 items are too few"),
        (np.ones((15, 1)), 1, "15 items are too few"),
    ],
)
def test_too_few_repeats_or_questions_cannot_pass(table, repeats, words):
    found = judged(side(table), side(table), limit=25, repeats=repeats)
    assert (found.verdict, words in found.reason) == ("undecided", True)


def test_sampling_settings_and_template_variables_are_checked_where_recorded():
    table, usual = answers(4), {"temperature": "0.6", "top_p": "0.95", "top_k": "20"}
    asked = {
        "generation": Generation(min_p=0, presence_penalty=1.5),
        "chat_template_kwargs": {"enable_thinking": True},
    }
    silent = side(table, sampling=usual)
    found = judged(silent, silent, **asked)
    assert found.verdict == "pass"
    assert {"min_p", "presence_penalty", "enable_thinking"} <= set(found.unverified)

    sampling = usual | {"min_p": "0.0", "presence_penalty": "1.5"}
    stated = side(table, sampling=sampling, chat_template_kwargs={"enable_thinking": True})
    found = judged(stated, stated, **asked)
    assert (found.verdict, "min_p" in found.unverified) == ("pass", False)
    assert "presence_penalty (1.5 against not set)" in judged(stated, silent).reason

    direct = side(table, sampling=sampling, chat_template_kwargs={"enable_thinking": False})
    assert "chat_template_kwargs" in judged(stated, direct).reason
    assert "enable_thinking (true against false)" in judged(direct, direct, **asked).reason
