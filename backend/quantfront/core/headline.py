"""A search's result in a sentence or two."""

from quantfront.core.objective import Objective
from quantfront.core.verdict import Assessment, describe_drop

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
        f"with a drop of {describe_drop(limiting)} against {limiting.limit_pp:g} pp."
    )
    if any(result.close and not result.confirmed for result in assessment.benchmarks):
        text += " It is a close call that could not be confirmed: too few passages are left."
    elif assessment.close:
        text += " It is a close call."
    unseen = [
        (result.unseen.drop_pp - result.limit_pp, result.name, result.unseen)
        for result in assessment.benchmarks
        if result.unseen
    ]
    if unseen:
        _, worst, comparison = max(unseen)
        text += f" On unseen passages alone, {worst} drops {describe_drop(comparison)}."
    return text
