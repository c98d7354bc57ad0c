"""A search's result in a sentence or two."""

from quantfront.core.comparison import describe_drop
from quantfront.core.objective import Objective
from quantfront.core.serving import Served
from quantfront.core.speed import SpeedReport
from quantfront.core.verdict import Assessment

_COSTS = {
    "memory": "reads {} per token",
    "throughput": "takes an estimated {} per token",
    "custom": "costs {}",
}


def saving(objective: Objective, cost: float, baseline: str, baseline_cost: float | None) -> str:
    text = _COSTS[objective.objective].format(objective.describe(cost))
    if not baseline_cost:
        return text
    change = 1 - cost / baseline_cost
    return f"{text}, {abs(change):.0%} {'less' if change >= 0 else 'more'} than {baseline}"


def recommendation(name: str, costs: str, assessment: Assessment) -> str:
    limiting = assessment.limiting
    assert limiting
    text = (
        f"{name} is the cheapest passing recipe: it {costs}. {limiting.name} limits it, "
        f"with a drop of {describe_drop(limiting)} against {limiting.amount(limiting.limit_pp)}."
    )
    if any(result.close and not result.confirmed for result in assessment.benchmarks):
        text += " It is a close call that could not be confirmed: too few items are left."
    elif assessment.close:
        text += " It is a close call."
    unseen = [
        (result.unseen.drop_pp - result.limit_pp, result.name, result.unseen)
        for result in assessment.benchmarks
        if result.unseen
    ]
    if unseen:
        _, worst, comparison = max(unseen)
        text += f" On unseen items alone, {worst} drops {describe_drop(comparison)}."
    if longer := [r for r in assessment.benchmarks if r.verbosity and r.verbosity.is_longer]:
        ratio, name = max((r.verbosity.ratio, r.name) for r in longer if r.verbosity)
        text += f" But its answers on {name} are {ratio - 1:.0%} longer, which adds to their cost."
    if assessment.unverified:
        text += f" Its results are imported. Unverified: {', '.join(assessment.unverified)}."
    return text


def in_service(served: Served | None, speed: SpeedReport | None) -> str:
    """What a real server showed, to follow a recommendation."""
    if served and served.fault:
        return f" But its deployment is faulty. {served.fault.message}"
    if not (speed and (ratio := speed.to_baseline)):
        return ""
    opening = "Measured in a server, it gives" if ratio >= 1 else "But it serves slower, at"
    return f" {opening} {ratio:.2f}× the baseline's output tokens per second."
