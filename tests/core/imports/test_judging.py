"""What an imported run is held to, besides the drop in the metric that decides."""

import pytest

from quantfront.core.evaluation.benchmark import Benchmark, Task
from quantfront.core.evaluation.metrics import Metric
from quantfront.core.evaluation.outcomes import Item
from quantfront.core.evaluation.paired import Scores
from quantfront.core.imports.judging import match
from quantfront.core.imports.scores import ImportedReport, ImportedScore, Side
from quantfront.core.imports.verdict import ImportPolicy


def score(metric="acc", value=0.5, **fields):
    return ImportedScore(task="quiz", metric=Metric.named(metric), value=value, n=9000, **fields)


def totals(*readings):
    return Side(ImportedReport(readings=readings))


def judged(before, after, allowed=(), **task):
    policy = ImportPolicy(rule="measured", decides_close_calls=True, allowed=allowed)
    benchmark = Benchmark(name="quiz", limit=2, task=Task(source="quiz", **task))
    return match(benchmark, policy, before, after)


def test_a_candidate_must_agree_with_the_spec_where_the_baseline_states_nothing():
    zero_shot, five_shot = (totals(score(protocol={"num_fewshot": each})) for each in "05")
    found = judged(totals(score()), zero_shot, fewshot=5)
    assert (found.verdict, "num_fewshot (5 against 0)" in found.reason) == ("incomparable", True)
    assert judged(totals(score()), five_shot, fewshot=5).verdict == "pass"
    assert judged(five_shot, zero_shot, ("num_fewshot",), fewshot=5).verdict == "pass"


def test_a_low_error_rate_that_clearly_rises_fails_as_a_second_metric():
    found = judged(*(totals(score(), score("error_rate", each)) for each in (0.01, 0.2)))
    assert (found.verdict, found.results[1].drop_pp) == ("fail", 19)


@pytest.mark.parametrize(("length", "verdict"), [(10, "pass"), (15, "fail")])
def test_length_is_judged_where_items_have_no_scores_of_their_own(length, verdict):
    def side(length):
        items = (Item(id=str(i), value=0, weight=0, length=length) for i in range(20))
        return Side(totals(score("bleu", 30)).report, {"bleu": Scores.of(items).sorted()})

    assert judged(side(10), side(length)).verdict == verdict
