"""First guesses: recipes that passed in earlier searches, on a model of the same structure."""

from dataclasses import dataclass, replace

from quantfront.core.planning.proposals import for_this_search, untried_initial_candidates
from quantfront.core.planning.state import EarlierPass, PlannerInput, Proposal
from quantfront.core.quantization.calibration import Calibration


@dataclass(frozen=True)
class Guess:
    """An earlier pass, as this search would build it."""

    origin: EarlierPass
    proposal: Proposal
    is_initial: bool  # the search starts with this recipe anyway


def first_guesses(search: PlannerInput) -> list[Guess]:
    """The earlier passes to begin with, cheapest first, and at most one from each search.

    They take only the part of the budget that the initial candidates leave. The cheapest is built
    at once. The others wait, and are skipped if something cheaper passes.
    """
    if not (search.earlier and search.takes_guesses):
        return []
    initial = {search.identity(each.recipe) for each in untried_initial_candidates(search)}
    spare = search.room - len(initial)
    # If a given recipe lost too much on this model, a cheaper guess would too.
    least = max((each.estimate for each in search.candidates if each.is_too_lossy), default=0)
    found: dict[str, Guess] = {}
    used_searches: set[int] = set()
    for earlier in search.earlier:
        if len(found) == search.target.budget.first_guesses:
            break
        if earlier.search_id in used_searches or not (proposal := _proposal(search, earlier)):
            continue
        recipe = proposal.recipe
        identity = search.identity(recipe)
        is_initial = identity in initial
        is_promising = search.is_worth_trying(recipe) and search.estimate(recipe) > least
        if is_promising and (is_initial or spare > 0 or identity in found):
            used_searches.add(earlier.search_id)
            if identity not in found:
                found[identity] = Guess(earlier, proposal, is_initial)
                spare -= not is_initial
    guesses = sorted(found.values(), key=lambda each: search.estimate(each.proposal.recipe))
    later = [replace(each, proposal=replace(each.proposal, waits=True)) for each in guesses[1:]]
    return [*guesses[:1], *later]


def _proposal(search: PlannerInput, earlier: EarlierPass) -> Proposal | None:
    # With its budget, a mix would count as this search's AutoQuantize candidate, and sensitivity
    # might never be scored. But it was solved from another search's scores.
    calibration = _calibration(search.target.calibration, earlier)
    given = earlier.recipe.but(calibration=calibration, budget=None)
    if not (recipe := for_this_search(search, given)):
        return None
    reason = (
        f"A first guess: it passed as #{earlier.candidate_id} of search {earlier.search_id}, on "
        f"{earlier.model}, which has the same structure."
    )
    return Proposal(earlier.name, earlier.selection, recipe, reason)


def _calibration(usual: Calibration, earlier: EarlierPass) -> Calibration | None:
    """This search's calibration, changed as the earlier pass had changed that of its own search.

    The text is always this search's. None stands for no change.
    """
    own, theirs = earlier.recipe.calibration, earlier.calibration
    if not own or own.text != theirs.text:
        return None
    changed = usual
    if own.weights != theirs.weights:
        changed = changed.reweighted(dict(zip(own.sources, own.weights, strict=True)))
    if own.tokens > theirs.tokens:
        changed = changed.doubled() or changed
    return None if changed == usual else changed
