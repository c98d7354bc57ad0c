"""The cost of a whole answer, by which candidates are ranked."""

from quantfront.core.evaluation.verdict import Assessment


def cost_per_answer(cost: float, assessment: Assessment | None) -> float:
    """Scale a cost per token by the length of a candidate's answers against the baseline's."""
    return cost * assessment.length_ratio if assessment else cost
