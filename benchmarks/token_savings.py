"""How many generated tokens a search takes, against scoring each of its candidates in full.

Usage: python -m benchmarks.token_savings [TRIALS]

The planner, the verdict rules and early stopping are the product's own. The answers are simulated,
and both ways see the same ones. docs/measurements.md states the assumptions.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from benchmarks.sampled_answers import DIFFICULTY_SPREAD, Answers, draw, sampled_benchmark, shifted
from quantfront.core.evaluation.assessment import due_rounds, likeliest_to_fail
from quantfront.core.evaluation.benchmark import Benchmark, VerdictPolicy
from quantfront.core.evaluation.early_stopping import chunks_of, is_clear_loser
from quantfront.core.evaluation.outcomes import Purpose, Screen
from quantfront.core.evaluation.output_length import OutputStats, Verbosity
from quantfront.core.evaluation.sample_size import holding_out
from quantfront.core.evaluation.verdict import Assessment, BenchmarkResult, result_of, worst_of
from quantfront.core.planning.planner import Rerun, next_step
from quantfront.core.planning.state import PlannerInput, RecipeCandidate
from quantfront.core.quantization.calibration import Calibration
from quantfront.core.quantization.recipe import Recipe
from quantfront.core.search.spec import Budget, Target
from tests.support import build

# Each benchmark, with the baseline's accuracy and the tokens in an answer.
BENCHMARKS = (
    (sampled_benchmark("GPQA-sized", 198, 16, 2), 0.75, 8000),
    (sampled_benchmark("AIME-sized", 30, 64, 3), 0.85, 15_000),
    (sampled_benchmark("large", 12_000, 1, 1), 0.82, 2500),
)
TOKENS = {benchmark.name: tokens for benchmark, _, tokens in BENCHMARKS}
# The candidates' typical drops as shares of the limits, cheapest first.
FIELDS = {
    "spread": (6, 4, 2.5, 1.5, 0.6, 0.3, 0.15, 0.05),
    "crowded": (2, 1.6, 1.3, 1.0, 0.8, 0.6, 0.4, 0.2),
}
_BETWEEN_BENCHMARKS, _OF_KL = 0.3, 0.4  # the spread of the logarithms
_KL_AT_THE_LIMIT = 0.02
_UNDER_WAY = 256  # answers that a server has begun when a candidate is stopped; all are charged
_IN_FULL = VerdictPolicy(reruns=0)
# The planner proposes nothing here, so the model and the recipes make no difference.
_ANY_MODEL, _ANY_RECIPE = build.structure(blocks=1), Recipe(format="fp8")


class Candidate(NamedTuple):
    answers: dict[str, Answers]
    kl: float
    is_over_a_limit: bool  # by its true drop on the benchmarks' questions


class Trial(NamedTuple):
    share_of_tokens: float
    recommended: int | None  # by a search: the candidate's position
    in_full: int | None
    false_pass: bool
    false_pass_in_full: bool


def draw_candidates(random: np.random.Generator, shares: Sequence[float]) -> list[Candidate]:
    baselines = []
    for benchmark, accuracy, _ in BENCHMARKS:
        log_odds = shifted(DIFFICULTY_SPREAD * random.normal(size=benchmark.available), accuracy)
        baselines.append((log_odds, draw(random, expit(log_odds), benchmark.repeats)))
    candidates = []
    for share in shares:
        own, answers = share * random.lognormal(0, _BETWEEN_BENCHMARKS, len(BENCHMARKS)), {}
        for (benchmark, accuracy, _), (log_odds, before), used in zip(
            BENCHMARKS, baselines, own, strict=True
        ):
            # Damage is uneven: each question moves by an amount of its own.
            uneven = log_odds + 0.3 * np.sqrt(used) * random.normal(size=len(log_odds))
            chances = expit(shifted(uneven, accuracy - used * benchmark.limit / 100))
            answers[benchmark.name] = Answers(before, draw(random, chances, benchmark.repeats))
        kl = _KL_AT_THE_LIMIT * share * random.lognormal(0, _OF_KL)
        candidates.append(Candidate(answers, kl, bool(own.max() >= 1)))
    return candidates


def verdict_in_full(candidate: Candidate) -> str:
    results = [candidate.answers[b.name].judged(b, _IN_FULL, ["first"]) for b, _, _ in BENCHMARKS]
    return worst_of(results).verdict


def _assessment(results: Sequence[BenchmarkResult]) -> Assessment:
    return Assessment(verdict=worst_of(results).verdict, reason="", benchmarks=tuple(results))


@dataclass
class Search:
    """A sweep of given recipes on one worker, whose jobs end at once."""

    candidates: Sequence[Candidate]
    tokens: int = 0
    _entries: list[RecipeCandidate] = field(default_factory=list)
    _purposes: dict[tuple[int, str], list[Purpose]] = field(default_factory=dict)
    _baseline_rounds: set[tuple[str, int]] = field(default_factory=set)

    def __post_init__(self) -> None:
        policy = VerdictPolicy(benchmarks=len(BENCHMARKS))
        self._target = Target(
            objective="memory",
            family="fp8",
            rule="measured",
            benchmarks=tuple(holding_out(benchmark, policy) for benchmark, _, _ in BENCHMARKS),
            calibration=Calibration(sources=(), text="", samples=0, length=0),
            budget=Budget(candidates=0),
        )
        for number in range(len(self.candidates) + 1):
            costs = {"id": number, "estimate": number or 99, "cost": number or 99}
            entry = RecipeCandidate(identity=str(number), recipe=_ANY_RECIPE, by_hand=True, **costs)
            self._entries.append(replace(entry, stage="waiting"))
        results = []
        for benchmark in self._target.benchmarks:
            self._charge_baseline(benchmark, 0)
            own = self.candidates[0].answers[benchmark.name].before
            lengths = OutputStats(answers=1, length=TOKENS[benchmark.name])
            result = Answers(own, own).judged(benchmark, policy, ["first"])
            results.append(result.but(verbosity=Verbosity.of(lengths, lengths)))
        self._change(0, stage="started", selection="baseline", assessment=_assessment(results))

    def recommendation(self) -> int | None:
        while not (step := next_step(PlannerInput(self._target, _ANY_MODEL, self._entries))).stop:
            assert step.builds or step.scores or step.reruns
            for number in step.builds:
                kl = self.candidates[number - 1].kl
                self._change(number, stage="started", screen=Screen(kl=kl, trace_kl=kl))
            for number in step.scores:
                self._change(number, assessment=_assessment(list(self._first_rounds(number))))
            for rerun in step.reruns:
                self._rerun(rerun)
        return step.recommended and step.recommended - 1

    def _first_rounds(self, number: int) -> Iterator[BenchmarkResult]:
        policy, earlier = self._target.verdict_policy, (e.assessment for e in self._entries)
        for benchmark in likeliest_to_fail(self._target.benchmarks, filter(None, earlier)):
            answers, size = self.candidates[number - 1].answers[benchmark.name], benchmark.size(0)
            for chunk in chunks_of(size, "answers")[:-1]:
                if is_clear_loser(
                    part := answers.round(benchmark, 0, chunk.stop), benchmark, policy
                ):
                    self.tokens += (chunk.stop + _UNDER_WAY) * TOKENS[benchmark.name]
                    yield result_of(benchmark, part.compare(), "fail").but(stopped_early=True)
                    return
            yield (result := self._score(number, benchmark, ["first"]))
            if result.verdict == "fail":
                self.tokens += _UNDER_WAY * max(TOKENS.values())  # of the next benchmark
                return

    def _rerun(self, rerun: Rerun) -> None:
        benchmarks, so_far = self._target.benchmarks, self._entries[rerun.candidate].assessment
        assert so_far
        due = due_rounds(benchmarks, so_far, rerun.benchmarks, rerun.purpose)
        results = {result.name: result for result in so_far.benchmarks}
        for benchmark in benchmarks:
            if rounds := due.get(benchmark.name):
                purposes = [rerun.purpose] * len(rounds)
                results[benchmark.name] = self._score(rerun.candidate, benchmark, purposes)
        self._change(rerun.candidate, assessment=_assessment([*results.values()]))

    def _score(self, number: int, benchmark: Benchmark, more: list[Purpose]) -> BenchmarkResult:
        purposes = self._purposes.setdefault((number, benchmark.name), [])
        for index in range(len(purposes), len(purposes) + len(more)):
            self.tokens += benchmark.size(index) * TOKENS[benchmark.name]
            self._charge_baseline(benchmark, index)
        purposes += more
        answers = self.candidates[number - 1].answers[benchmark.name]
        return answers.judged(benchmark, self._target.verdict_policy, purposes)

    def _charge_baseline(self, benchmark: Benchmark, index: int) -> None:
        if (benchmark.name, index) not in self._baseline_rounds:
            self._baseline_rounds.add((benchmark.name, index))
            self.tokens += benchmark.size(index) * TOKENS[benchmark.name]

    def _change(self, number: int, **changes: object) -> None:
        self._entries[number] = replace(self._entries[number], **changes)


def trials_of(name: str, count: int) -> list[Trial]:
    """Run trials in which at least two candidates pass and three fail when scored in full."""
    random, found = np.random.default_rng(sorted(FIELDS).index(name)), []
    one_model = sum(benchmark.size(0) * tokens for benchmark, _, tokens in BENCHMARKS)
    while len(found) < count:
        candidates = draw_candidates(random, FIELDS[name])
        verdicts = list(map(verdict_in_full, candidates))
        if verdicts.count("pass") >= 2 and verdicts.count("fail") >= 3:
            search = Search(candidates)
            chosen = search.recommendation(), verdicts.index("pass")
            wrong = (each is not None and candidates[each].is_over_a_limit for each in chosen)
            found.append(Trial(search.tokens / one_model / (len(candidates) + 1), *chosen, *wrong))
    return found


def main(count: int) -> None:
    print("| Field | Tokens: mean | 90th percentile | Same recommendation | Cheaper | False pass |")
    for name in FIELDS:
        trials = trials_of(name, count)
        shares = [trial.share_of_tokens for trial in trials]
        same = np.mean([t.recommended == t.in_full for t in trials])
        cheaper = sum(t.recommended is not None and t.recommended < t.in_full for t in trials)
        ours, full = np.mean([(t.false_pass, t.false_pass_in_full) for t in trials], axis=0)
        print(
            f"| {name} | {np.mean(shares):.1%} | {np.quantile(shares, 0.9):.1%} | {same:.1%} | "
            f"{cheaper} | {ours:.1%} against {full:.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400)
