"""The rules on a task's items: both rules, other metrics, early stops and the forecast."""

import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks import error_rates
from quantfront.core.evaluation.assessment import (
    assess,
    cannot_pass,
    likeliest_to_fail,
    next_rounds,
)
from quantfront.core.evaluation.benchmark import Task, VerdictPolicy
from quantfront.core.evaluation.intervals import tango
from quantfront.core.evaluation.metrics import Metric
from quantfront.core.evaluation.outcomes import Chunk, Item, Outcomes, Round
from quantfront.core.evaluation.paired import Pairs
from quantfront.core.evaluation.repetition import ends_in_a_loop
from quantfront.core.evaluation.sample_size import (
    cannot_decide,
    holding_out,
    items_needed,
    too_small,
)
from quantfront.core.planning.finalist import finalist
from quantfront.core.planning.state import CandidateState
from quantfront.core.search.headline import recommendation
from tests.support.build import PROTOCOL, answers, flipped, task_benchmark

MEASURED, CERTIFIED = VerdictPolicy(), VerdictPolicy(rule="certified")


def judge(*rounds, policy=MEASURED, **options):
    return assess([task_benchmark(**options)], policy, {"task": rounds})


def in_turn(*flips, n=2000, purpose="close_call"):
    return [flipped(*pair, n, purpose if i else "first", i * n) for i, pair in enumerate(flips)]


def of_values(before, after, **fields):
    return Round(
        purpose="first", baseline=answers(before, **fields), candidate=answers(after, **fields)
    )


def test_independent_items_get_tangos_interval():
    (result,) = judge(flipped(1, 7, 21), available=21, limit=10).benchmarks
    assert (result.method, result.lost, result.gained, result.n) == ("tango", 1, 7, 21)
    assert result.interval_pp == pytest.approx((-51.7, -2.6), abs=0.05)


@pytest.mark.parametrize(
    ("flips", "verdict", "final"),
    [
        ([(10, 10)], "pass", False),
        ([(80, 10)], "fail", False),
        ([(25, 15)], "undecided", False),
        ([(25, 15), (15, 15)], "pass", False),
        ([(25, 15), (30, 15)], "undecided", True),
        ([(25, 15), (30, 15), (0, 30)], "undecided", True),  # an unplanned look wins nothing
        ([(10, 10), (45, 15)], "undecided", True),  # but it can withdraw
        ([(10, 10), (45, 15), (0, 30)], "undecided", True),
        ([(10, 10), (10, 10), (150, 0)], "fail", False),
    ],
)
def test_the_certified_rule(flips, verdict, final):
    assessment = judge(*in_turn(*flips), policy=CERTIFIED, available=8000, items=2000)
    assert (assessment.verdict, assessment.benchmarks[0].final) == (verdict, final)
    assert assessment.is_open == (verdict == "undecided" and not final)


def test_the_error_rate_is_split_over_looks_and_finalists():
    evidence, many = flipped(18, 12, 2000), VerdictPolicy(rule="certified", finalists=12)
    alone = judge(evidence, policy=CERTIFIED, available=2000).benchmarks[0]
    split = judge(evidence, policy=many, available=4000, items=2000).benchmarks[0]
    assert (alone.verdict, alone.certified_pp) == ("pass", alone.interval_pp)
    assert (split.verdict, split.interval_pp) == ("undecided", alone.interval_pp)
    assert split.certified_pp[1] > 1


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 25), st.integers(0, 10)), min_size=3, max_size=4))
def test_an_unplanned_rerun_never_certifies(flips):
    rounds, size = in_turn(*flips, n=200), {"available": 800, "items": 200, "limit": 5}
    verdicts = [
        judge(*rounds[:n], policy=CERTIFIED, **size).verdict for n in range(2, len(flips) + 1)
    ]
    passes = [verdict == "pass" for verdict in verdicts]
    assert passes == sorted(passes, reverse=True)


@pytest.mark.parametrize(("reruns", "verdicts"), [(0, ["pass"] * 2), (2, ["undecided"] * 2)])
def test_a_close_call_gets_as_many_reruns_as_the_target_says(reruns, verdicts):
    rounds, size = in_turn((35, 20), (35, 20)), {"available": 8000, "items": 2000}
    policy = VerdictPolicy(reruns=reruns)
    assert [judge(*rounds[:n], policy=policy, **size).verdict for n in (1, 2)] == verdicts


def test_sampled_answers_are_rerun_with_a_new_seed_and_clustered_by_question():
    benchmark = task_benchmark(available=250, items=100, samples=True)
    assert [(benchmark.span(i).start, benchmark.repeats_in(i).start) for i in (1, 2, 3)] == [
        (100, 0),
        (200, 0),
        (0, 1),
    ]
    assert task_benchmark(available=250, items=100).items_left(3) == 0
    once = judge(flipped(30, 20), samples=True).benchmarks[0]
    twice = judge(flipped(30, 20), flipped(30, 20, purpose="close_call"), samples=True).benchmarks[
        0
    ]
    assert (once.verdict, twice.method, twice.n) == ("undecided", "clustered", 2000)
    assert twice.interval_pp == pytest.approx(once.interval_pp, abs=0.1)  # the same flips again


def test_perplexity_takes_a_relative_limit_and_lower_is_better():
    random, metric = np.random.default_rng(0), Metric.named("perplexity", aggregation="perplexity")
    before, change = random.uniform(2, 3, 100), random.normal(0.03, 0.01, 100)
    worse = judge(of_values(before, before + change), available=100, metric=metric)
    (result,) = worse.benchmarks
    assert (worse.verdict, result.unit) == ("fail", "%")
    assert result.baseline == pytest.approx(math.exp(before.mean()))
    expected = stats.ttest_1samp(change, 0).confidence_interval()
    assert result.interval_pp == pytest.approx(100 * np.expm1(expected))
    assert judge(of_values(before, before - change), available=100, metric=metric).verdict == "pass"


def test_a_score_that_leaves_0_to_1_is_not_read_as_points():
    marks = np.tile([6.0, 8.0], 50)
    (result,) = judge(
        of_values(marks, marks - 0.5), available=100, metric=Metric.named("judge")
    ).benchmarks
    assert (result.unit, result.verdict, round(result.drop_pp, 2)) == ("%", "fail", 7.14)


@pytest.mark.parametrize(
    ("published", "verdict"), [(54.9, "pass"), (55.1, "incomparable"), (0.5, "incomparable")]
)
def test_a_baseline_far_from_its_published_score_blocks_a_pass(published, verdict):
    assessment = judge(flipped(0, 0), published=published)
    assert assessment.verdict == verdict
    assert ("in percent" in assessment.reason) == (published < 1)


def test_a_clear_loser_is_stopped_and_a_partial_run_never_passes():
    benchmarks = [task_benchmark(), task_benchmark("later")]
    lost, sound = flipped(25, 2, 128), flipped(0, 0, 999)
    assert [cannot_pass(benchmarks[0], MEASURED, each) for each in (lost, sound)] == [True, False]
    stopped = assess(benchmarks, MEASURED, {"task": [lost]})
    assert (stopped.verdict, stopped.benchmarks[0].stopped_early) == ("fail", True)
    assert "stopped after 128 of 1,000 items" in stopped.reason
    assert next_rounds(benchmarks, stopped) == {"task": 0, "later": 0}
    for rounds in ({"task": [sound], "later": [flipped(0, 0)]}, {"task": [flipped(0, 0)]}):
        assert assess(benchmarks, MEASURED, rounds).verdict == "incomparable"


def test_early_stopping_spares_candidates_that_pass_by_a_hair():
    random, benchmark = np.random.default_rng(0), task_benchmark()
    orders = (error_rates.shuffled(random, 54, 45, 1000) for _ in range(400))
    stops = [error_rates.stopped_after(each, benchmark, MEASURED, "choices") for each in orders]
    assert np.mean(np.array(stops) < 1000) <= 0.025
    assert error_rates.share_scored(4000, 5, 20) < 0.25


def test_certified_rarely_passes_a_recipe_at_the_limit():
    tally = error_rates.verdicts(1000, 0.05, 1, 600)
    assert 0 < tally["certified", "ever"] <= 0.035 * 600
    assert tally["threshold", "pass"] > 0.4 * 600


def test_the_benchmark_that_others_failed_goes_first_unless_it_generates():
    slow = task_benchmark("slow").model_copy(update={"task": Task(source="slow", generates=True)})
    benchmarks = [slow, task_benchmark("easy"), task_benchmark("hard")]
    rounds = {"slow": [flipped(90, 0)], "easy": [flipped(0, 0)], "hard": [flipped(60, 0)]}
    failed = assess(benchmarks, MEASURED, rounds)
    orders = [[b.name for b in likeliest_to_fail(benchmarks, seen)] for seen in ([], [failed])]
    assert orders == [["easy", "hard", "slow"], ["hard", "easy", "slow"]]


def test_the_forecast():
    assert items_needed(0.05, 0.01) == pytest.approx(7.85 * 0.05 / 0.01**2, rel=1e-3)
    finding = too_small(task_benchmark(available=1319), MEASURED)
    assert "3,925 items" in finding.message
    assert "1.8 pp" in finding.fix
    assert not too_small(task_benchmark(available=1319, limit=1.8), MEASURED)
    (result,) = judge(flipped(105, 95, 4000), available=4000, limit=0.5).benchmarks
    assert result.items_needed == pytest.approx(7.85 * 0.05 / 0.0025**2, rel=0.03)


@pytest.mark.parametrize(
    ("lost", "gained", "n", "verdict"),
    [
        (5, 5, 200, "undecided"),
        (25, 25, 1000, "pass"),
        (29, 21, 1000, "undecided"),
        (30, 20, 1000, "fail"),
    ],
)
def test_a_measured_pass_must_rule_out_twice_the_limit(lost, gained, n, verdict):
    assessment = judge(flipped(lost, gained, n), available=n)
    assert (assessment.verdict, assessment.is_open) == (verdict, False)
    assert assessment.is_imprecise == (verdict == "undecided")


def test_the_advice_of_an_undecided_result_is_enough_to_pass():
    (result,) = judge(flipped(5, 5, 200), available=200).benchmarks
    assert f"a limit of 1.8 pp, or probably on about {result.items_needed:,} items" in result.reason
    assert judge(flipped(5, 5, 200), available=200, limit=1.8).verdict == "pass"
    assert judge(flipped(5, 5, 200), available=200, limit=1.7).verdict == "undecided"
    n = result.items_needed
    assert judge(flipped(n // 40, n // 40, n), available=n).verdict == "pass"


@pytest.mark.parametrize("policy", [MEASURED, CERTIFIED, CERTIFIED.among(12)])
@pytest.mark.parametrize("n", [30, 188, 189, 380, 381, 900])
def test_a_benchmark_is_refused_just_when_the_baselines_own_answers_would_not_pass(policy, n):
    error = cannot_decide(task_benchmark(available=n), policy)
    assert bool(error) == (judge(flipped(0, 0, n), policy=policy, available=n).verdict != "pass")
    if error:
        least, limit = re.findall(r"[\d.]*\d", error.fix.replace(",", ""))
        assert not cannot_decide(task_benchmark(available=int(least)), policy)
        assert not cannot_decide(task_benchmark(available=n, limit=float(limit)), policy)


@pytest.mark.parametrize(
    ("n", "limit", "policy", "first"),
    [
        (2376, 1, MEASURED, 1584),
        (1319, 1, MEASURED, 1319),
        (1319, 2, MEASURED, 880),
        (45, 50, MEASURED, 45),
        (2376, 1, CERTIFIED, 2376),
        (14_042, 1, CERTIFIED, 9362),
        (14_042, 1, VerdictPolicy(rule="certified", reruns=0), 14_042),
    ],
)
def test_a_third_is_held_out_if_the_rest_can_decide(n, limit, policy, first):
    kept = holding_out(task_benchmark(available=n, limit=limit), policy)
    assert (kept.span(0), kept.items_left(1)) == (range(first), n - first)
    assert kept.rounds == 1 or kept.span(1) == range(first, n)


def of_lengths(before, after):
    def side(lengths):
        items = (
            Item(id=f"t/{i}", value=i % 2, length=length, cut_off=False)
            for i, length in enumerate(lengths)
        )
        return Outcomes(protocol=PROTOCOL, chunks=(Chunk(items=tuple(items), finite=True),))

    return Round(purpose="first", baseline=side(before), candidate=side(after))


@pytest.mark.parametrize(
    ("factor", "limit", "verdict"),
    [(1.2, 5, "fail"), (1.2, 25, "pass"), (1.05, 5, "pass"), (0.7, 5, "pass")],
)
def test_answers_that_are_clearly_too_long_fail_at_equal_accuracy(factor, limit, verdict):
    before = [100 + 20 * (i % 50) for i in range(1000)]
    after = [round(factor * length) + (-30, 0, 30)[i % 3] for i, length in enumerate(before)]
    assessment = judge(of_lengths(before, after), policy=VerdictPolicy(length_limit=limit))
    assert (assessment.verdict, assessment.benchmarks[0].drop_pp) == (verdict, 0)
    assert ("20.0% longer" in assessment.reason) == (verdict == "fail")


def test_a_few_long_answers_are_a_warning_and_no_failure():
    assessment = judge(of_lengths([100] * 1000, [100] * 998 + [16_000] * 2))
    assert (assessment.verdict, [each.code for each in assessment.findings]) == (
        "pass",
        ["verbose"],
    )
    assert "32% longer" in recommendation("X", "costs 1", assessment)


def test_failed_requests_of_the_baseline_do_not_make_a_candidate_too_long():
    (result,) = judge(of_lengths([0] * 100 + [100] * 900, [100] * 1000)).benchmarks
    assert result.verbosity.growth == (0, 0)


def test_passes_are_ranked_by_cost_per_answer():
    def entry(number, cost, length):
        assessment = judge(of_lengths([100] * 1000, [length] * 1000))
        return CandidateState(id=number, estimate=cost, cost=cost, assessment=assessment)

    assert finalist([entry(1, 100, 100), entry(2, 98, 104)]).id == 1
    assert finalist([entry(1, 100, 100), entry(2, 95, 104)]).id == 2


def talking(values, length, cut_off=0):
    outcomes = answers(values, length=length, cut_off=False)
    items = [
        item.model_copy(update={"cut_off": i < cut_off}) for i, item in enumerate(outcomes.items)
    ]
    return outcomes.model_copy(
        update={"chunks": (outcomes.chunks[0].model_copy(update={"items": items}),)}
    )


def test_more_answers_cut_off_is_shown_with_advice():
    before, after = talking([0] + [1] * 19, 100, 1), talking([0] * 8 + [1] * 12, 110, 8)
    assessment = judge(Round(purpose="first", baseline=before, candidate=after), available=20)
    (finding,) = assessment.findings
    assert "40% of its answers hit the token cap, against 5%" in finding.message
    assert "higher token cap" in finding.fix
    assert "try a higher cap first" in assessment.reason


@pytest.mark.parametrize(
    ("text", "loops"),
    [
        ("So. " + "The graph of y is 1. " * 9 + "The gra", True),
        ("!" * 200, True),
        ("Add 1. Add 1. Add 1. Done.", False),
        ("The graph of y is 1. " * 9 + "So the answer is 3, as was to be shown.", False),
        (" ".join(f"Step {i} adds {i} to the sum." for i in range(30)), False),
        ("", False),
    ],
)
def test_loops(text, loops):
    assert ends_in_a_loop(text) == loops


def test_flips_not_yet_seen_widen_an_interval_by_what_they_could_weigh():
    def upper(values, weights, metric="acc"):
        pairs = Pairs(Metric.named(metric), values, values, weights, np.arange(len(values)))
        return pairs.compare().interval_pp[1]

    right = np.arange(2000) % 2.0
    few = 100 * tango(0, 0, 20)[1]
    assert upper(right, (np.arange(2000) < 20) * 1.0) == pytest.approx(few)
    assert upper(right, np.where(np.arange(2000) < 20, 99.0, 1.0)) == pytest.approx(
        100 * tango(0, 0, 40)[1]
    )
    assert upper(right[:20], np.ones(20), "rougeL") == pytest.approx(2 * few)


def test_a_percentage_out_of_100_and_an_error_under_1_keep_their_units():
    right = np.arange(100) % 2 * 100.0
    (points,) = judge(
        of_values(right, right), available=100, metric=Metric.named("exact")
    ).benchmarks
    assert (points.unit, points.baseline, points.method) == ("pp", 50, "tango")
    errors, metric = np.linspace(0.02, 0.04, 100), Metric.named("gap", higher_is_better=False)
    assert judge(of_values(errors, 1.3 * errors), available=100, metric=metric).verdict == "fail"
