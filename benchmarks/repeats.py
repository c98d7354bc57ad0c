"""How well the interval covers the true drop when each question is answered several times.

Usage: python -m benchmarks.repeats [TRIALS]

Each trial draws new questions. The true drop on them is twice the limit. Damage either lowers every
question's log-odds alike, or breaks as few questions as it takes, so that they are always wrong.
"""

import sys
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit

from benchmarks.sampled_answers import DIFFICULTY_SPREAD, Answers, draw, sampled_benchmark, shifted
from quantfront.core.evaluation.benchmark import Benchmark, VerdictPolicy
from quantfront.core.evaluation.intervals import Floats
from quantfront.core.evaluation.outcomes import Purpose
from quantfront.core.evaluation.sample_size import holding_out

Damage = Literal["even", "few"]

ACCURACY = 0.75
CELLS = ((198, 1, 2.0), (198, 4, 2.0), (198, 16, 2.0), (30, 4, 3.0), (30, 16, 3.0), (30, 64, 3.0))
POLICY = VerdictPolicy(reruns=0)


class Rates(NamedTuple):
    width: float  # of the interval, in pp
    coverage: float
    false_passes: float


def damaged(log_odds: Floats, drop: float, damage: Damage) -> Floats:
    """Each question's chance of a right answer, with a mean that is `drop` lower."""
    chances = expit(log_odds)
    if damage == "even":
        return expit(shifted(log_odds, chances.mean() - drop))
    left_to_lose = drop * len(chances) - (chances.cumsum() - chances)
    return chances - left_to_lose.clip(0, chances)


def passes(answers: Answers, benchmark: Benchmark) -> bool:
    """Whether a search would recommend the candidate, after its stages."""
    purposes: list[Purpose] = ["first"]
    while (result := answers.judged(benchmark, POLICY, purposes)).verdict != "fail":
        if len(purposes) == benchmark.stages:
            break
        purposes.append("confirmation" if result.verdict == "pass" else "close_call")
    return result.verdict == "pass"


def rates(questions: int, repeats: int, limit: float, damage: Damage, trials: int) -> Rates:
    random = np.random.default_rng([questions, repeats, damage == "few"])
    whole = sampled_benchmark("simulated", questions, repeats, limit)
    staged, found = holding_out(whole, POLICY), []
    for _ in range(trials):
        log_odds = shifted(DIFFICULTY_SPREAD * random.normal(size=questions), ACCURACY)
        sides = expit(log_odds), damaged(log_odds, 2 * limit / 100, damage)
        answers = Answers(*(draw(random, chances, repeats) for chances in sides))
        low, high = answers.round(whole, 0).compare().interval_pp or (0, 0)
        found.append((high - low, low <= 2 * limit <= high, passes(answers, staged)))
    return Rates(*np.mean(found, axis=0).tolist())


def when_no_question_may_show_it(questions: int, repeats: int, limit: float, trials: int) -> float:
    """How often a candidate passes that breaks each question with a chance of its own.

    That costs twice the limit on all questions of this kind, but the benchmark's may escape.
    """
    random = np.random.default_rng([questions, repeats])
    staged, count = (
        holding_out(sampled_benchmark("simulated", questions, repeats, limit), POLICY),
        0,
    )
    for _ in range(trials):
        chances = expit(shifted(DIFFICULTY_SPREAD * random.normal(size=questions), ACCURACY))
        is_spared = random.random(questions) >= 2 * limit / 100 / ACCURACY
        sides = chances, chances * is_spared
        count += passes(Answers(*(draw(random, each, repeats) for each in sides)), staged)
    return count / trials


def main(trials: int) -> None:
    print("| Questions | Repeats | Limit | Damage | Width | Coverage | False pass |")
    damages: tuple[Damage, ...] = ("even", "few")
    for (questions, repeats, limit), damage in product(CELLS, damages):
        found = rates(questions, repeats, limit, damage, trials)
        print(
            f"| {questions} | {repeats} | {limit:g} pp | {damage} | {found.width:.1f} pp | "
            f"{found.coverage:.1%} | {found.false_passes:.1%} |",
            flush=True,
        )
    for questions, repeats, limit in (CELLS[2], CELLS[5]):
        share = when_no_question_may_show_it(questions, repeats, limit, trials)
        print(f"With broken questions drawn at random, {questions} × {repeats} passes {share:.1%}.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
