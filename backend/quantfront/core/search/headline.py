"""A search's result in a sentence or two."""

from collections.abc import Sequence

from quantfront.core.deployment.objective import Objective
from quantfront.core.evaluation.comparison import describe_drop
from quantfront.core.evaluation.serving import Served
from quantfront.core.evaluation.speed import SpeedReport
from quantfront.core.evaluation.verdict import Assessment, BenchmarkResult

_COSTS = {
    "memory": "reads {} per token",
    "throughput": "takes an estimated {} per token",
    "custom": "costs {}",
}


def saving(
    objective: Objective,
    cost: float,
    baseline: str,
    baseline_cost: float | None,
    *,
    is_measured: bool = False,
) -> str:
    """A phrase for the cost and the saving, such as "reads 2 GB per token, 60% less than BF16"."""
    phrase = "takes a measured {} per token" if is_measured else _COSTS[objective.objective]
    text = phrase.format(objective.describe(cost))
    if not baseline_cost:
        return text
    change = 1 - cost / baseline_cost
    return f"{text}, {abs(change):.0%} {'less' if change >= 0 else 'more'} than {baseline}"


def recommendation(
    name: str,
    costs: str,
    assessment: Assessment,
    cheaper_rejected: Sequence[int] = (),
    tied: Sequence[int] = (),
) -> str:
    """The sentences that recommend a candidate, with its worst benchmark and any doubts.

    `costs` is a phrase such as "reads 2 GB per token". `cheaper_rejected` holds the ids of cheaper
    passing candidates that people rejected, and `tied` those whose lower cost the estimate cannot
    tell from this one's.
    """
    limiting = assessment.limiting
    assert limiting
    among = " that was not rejected" if cheaper_rejected else ""
    rank = "the least damaged of the cheapest passes" if tied else "the cheapest passing recipe"
    text = (
        f"{name} is {rank}{among}: it {costs}. {limiting.name} limits it, "
        f"with a drop of {describe_drop(limiting)} against {limiting.amount(limiting.limit_pp)}."
    )
    text += _doubts(assessment.benchmarks)
    unseen = [(result, result.unseen) for result in assessment.benchmarks if result.unseen]
    if unseen:
        worst, comparison = max(unseen, key=lambda pair: pair[1].drop_pp / pair[0].limit_pp)
        text += f" On unseen items alone, {worst.name} drops {describe_drop(comparison)}."
    if tied:
        numbers = ", ".join(f"#{number}" for number in tied)
        text += f" The estimate cannot tell its cost from that of {numbers}."
    if cheaper_rejected:
        numbers = ", ".join(f"#{number}" for number in cheaper_rejected)
        text += f" Cheaper and passing, but rejected: {numbers}."
    if longer := [r for r in assessment.benchmarks if r.verbosity and r.verbosity.is_longer]:
        ratio, name = max((r.verbosity.ratio, r.name) for r in longer if r.verbosity)
        text += f" But its answers on {name} are {ratio - 1:.0%} longer, which adds to their cost."
    if assessment.unverified:
        names = ", ".join(result.name for result in assessment.benchmarks if result.imported)
        which = f" on {names}" if assessment.own else ""
        text += f" Its results{which} are imported. Unverified: {', '.join(assessment.unverified)}."
    return text


def _doubts(results: Sequence[BenchmarkResult]) -> str:
    """Sentences on the benchmarks whose pass is within noise of the limit, or of unknown noise."""
    close = [result for result in results if result.close and result.interval_pp]
    groups = {
        " It is a close call on {}.": [result for result in close if result.confirmed],
        " It is a close call on {} that could not be confirmed on unseen items.": [
            result for result in close if not result.confirmed
        ],
        " The uncertainty on {} is unknown.": [r for r in results if not r.interval_pp],
    }
    return "".join(
        sentence.format(", ".join(result.name for result in group))
        for sentence, group in groups.items()
        if group
    )


def in_service(served: Served | None, speed: SpeedReport | None) -> str:
    """Sentences to append to a recommendation, on a fault or the speed seen in a real server."""
    if served and served.fault:
        return f" But its deployment is faulty. {served.fault.message}"
    if not (speed and (ratio := speed.to_baseline)):
        return ""
    opening = "Measured in a server, it gives" if ratio >= 1 else "But it serves slower, at"
    text = f" {opening} {ratio:.2f}× the baseline's output tokens per second."
    for whose, run in (("its", speed.candidate), ("the baseline's", speed.baseline)):
        if run and run.failed:
            text += f" But {run.failed:,} of {whose} {run.failed + run.requests:,} requests failed."
    return text
