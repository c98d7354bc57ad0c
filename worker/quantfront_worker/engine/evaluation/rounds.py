"""Score rounds a chunk at a time, and stop as soon as the rest could change nothing."""

from collections.abc import Iterator, Sequence

from quantfront.core.evaluation.assessment import cannot_pass
from quantfront.core.evaluation.benchmark import VerdictPolicy
from quantfront.core.evaluation.incomplete_answers import cap_too_low
from quantfront.core.evaluation.outcomes import Outcomes, Round
from quantfront.core.jobs.messages import RoundRequest, RoundResult
from quantfront_worker.engine.evaluation.eval_run import EvalRun
from quantfront_worker.engine.evaluation.progress import Progress

# Each round's result, or None if it was not scored, and whether scoring was stopped.
Scored = tuple[list[RoundResult | None], bool]


def earlier_rounds(rounds: Sequence[RoundRequest]) -> list[RoundRequest]:
    """Return the rounds of the same benchmarks that came before these, which a verdict pools."""
    firsts = {each.benchmark.name: each for each in sorted(rounds, key=lambda each: -each.index)}
    return [
        RoundRequest(benchmark=first.benchmark, index=index)
        for first in firsts.values()
        for index in range(first.index)
    ]


def score_baseline(runs: Sequence[EvalRun], progress: Progress) -> Scored:
    """Score the baseline alone. Stops if a token cap spoils too many of its answers.

    The first chunk of every generative benchmark comes before the rest of any.
    """
    generative = [run for run in runs if run.benchmark.generates]
    for most in (1, None):
        for run in generative:
            run.prefetch(_missing(run, most))
        for run in generative:
            for count, so_far in _growing(run, progress, most):
                if count < len(run.keys) and cap_too_low(run.benchmark, so_far.items):
                    part = _result(run, run, count)
                    return [part if each is run else None for each in runs], True
    return score_pairs(runs, runs, None, progress)


def score_pairs(
    baseline_runs: Sequence[EvalRun],
    candidate_runs: Sequence[EvalRun],
    stop_by: VerdictPolicy | None,
    progress: Progress,
) -> Scored:
    """Score a candidate beside a baseline that is scored already.

    With `stop_by`, stop once a pass is impossible. That is checked after each chunk of items, even
    a cached one or one from the middle of a wave. So a resumed job and a streamed model stop at the
    same item.
    """
    results: list[RoundResult | None] = [None] * len(candidate_runs)
    for run in candidate_runs:
        run.prefetch(run.missing())
    for position, (baseline, run) in enumerate(zip(baseline_runs, candidate_runs, strict=True)):
        if not stop_by:
            run.score_all(run.missing(), progress)
        failed_at = _first_failure(baseline, run, stop_by, progress) if stop_by else None
        results[position] = _result(baseline, run, failed_at or len(run.keys))
        if failed_at:
            return results, True
    return results, False


def _first_failure(
    baseline: EvalRun, run: EvalRun, stop_by: VerdictPolicy, progress: Progress
) -> int | None:
    """Score a run until it cannot pass, and return how many chunks that took. None if it may."""
    both = zip(_growing(baseline, progress), _growing(run, progress), strict=True)
    for (count, before), (_, after) in both:
        if run.benchmark.metric.aggregation == "corpus":  # it is judged only as a whole
            if count < len(run.keys):
                continue
            outcomes = run.evaluated.artifacts.outcomes
            before, after = (outcomes(each.evaluation(count)) for each in (baseline, run))
        so_far = Round(purpose="first", baseline=before, candidate=after)
        if cannot_pass(run.benchmark, stop_by, so_far):
            return count
    return None


def _growing(
    run: EvalRun, progress: Progress, most: int | None = None
) -> Iterator[tuple[int, Outcomes]]:
    """Score a run's first `most` chunks, or all. After each, yield their count and outcomes."""
    artifacts, missing, chunks = run.evaluated.artifacts, _missing(run, most), []
    scoring = run.scoring(missing, progress)
    for index, key in enumerate(run.keys[:most]):
        if index in missing:
            next(scoring)
        chunks.append(artifacts.chunk(artifacts.chunk_ref(key)))
        yield index + 1, Outcomes(protocol=run.protocol, chunks=tuple(chunks))


def _missing(run: EvalRun, most: int | None) -> list[int]:
    return [index for index in run.missing() if most is None or index < most]


def _result(baseline: EvalRun, candidate: EvalRun, count: int) -> RoundResult:
    return RoundResult(baseline=baseline.evaluation(count), candidate=candidate.evaluation(count))
