"""Choose the candidate to recommend among those that pass."""

from collections.abc import Callable, Sequence

from quantfront.core.evaluation.verdict import Assessment
from quantfront.core.planning.state import CandidateState


def finalist(passes: Sequence[CandidateState]) -> CandidateState | None:
    """The cheapest of the passes whose cost is known. Measured times decide if all have one.

    With generative benchmarks, costs are for each answer, so longer answers count against a pass.
    Among passes whose costs the estimate cannot tell from the lowest, the least damaged wins.
    """
    costs = {
        each.id: cost_per_answer(each.cost, each.assessment)
        for each in passes
        if each.cost is not None
    }
    if not costs:
        return None
    if all(entry.measured for entry in passes):
        return min(passes, key=lambda entry: cost_per_answer(entry.measured or 0, entry.assessment))
    priced = sorted((entry for entry in passes if entry.id in costs), key=lambda e: costs[e.id])
    most = costs[priced[0].id] + priced[0].cost_resolution
    tied = [entry for entry in priced if costs[entry.id] <= most]
    return min(tied, key=_measure_of_damage(tied))


def best_so_far(passes: Sequence[CandidateState]) -> CandidateState | None:
    """The pass that would be recommended now without more work: it needs no confirmation."""
    return finalist([entry for entry in passes if not (entry.to_confirm or entry.pruned)])


def cost_per_answer(cost: float, assessment: Assessment | None) -> float:
    """Scale a cost per token by the length of a candidate's answers against the baseline's."""
    return cost * assessment.length_ratio if assessment else cost


def _measure_of_damage(entries: Sequence[CandidateState]) -> Callable[[CandidateState], float]:
    """A KL divergence that every entry has, as it is far less noisy than a benchmark's drop."""
    general = {entry.id: entry.screen and entry.screen.general_kl for entry in entries}
    if None not in general.values():
        return lambda entry: general[entry.id] or 0
    if all(entry.screen for entry in entries):
        return lambda entry: entry.kl
    return lambda entry: entry.share_of_limit
