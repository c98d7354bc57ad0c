"""The planner: a pure function from a search's results so far to what it should do next.

It keeps no state of its own, so a search can be resumed at any point.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from quantfront.core.base import Finding, errors_in
from quantfront.core.evaluation.outcomes import Purpose
from quantfront.core.evaluation.sample_size import cannot_decide
from quantfront.core.planning import comparisons
from quantfront.core.planning.finalist import best_so_far, finalist
from quantfront.core.planning.first_guesses import first_guesses
from quantfront.core.planning.moves import Move
from quantfront.core.planning.proposals import (
    next_moves,
    release_variants,
    untried_initial_candidates,
)
from quantfront.core.planning.release_cap import check_family_saves
from quantfront.core.planning.scoring_order import SCREENED_AHEAD, most_promising_first
from quantfront.core.planning.state import (
    CandidateState,
    PlannerInput,
    Proposal,
    RecipeCandidate,
    is_out_of_time,
    is_skipped,
    skip_threshold,
)
from quantfront.core.quantization.naming import baseline_name
from quantfront.core.quantization.recipe import baseline_recipe
from quantfront.core.units import counted

_NO_SENSITIVITY = "Sensitivity was not scored. Resume the search to go on."
_ALL_FAILED_A_GATE = "Every checkpoint failed a gate, so none was scored."


@dataclass(frozen=True)
class Rerun:
    """A request to score a candidate on further items of some benchmarks."""

    candidate: int
    benchmarks: list[str]
    purpose: Purpose


@dataclass(frozen=True)
class Stop:
    """The state that the search should stop in, and the reason to show for it."""

    state: Literal["waiting", "finished", "blocked", "failed"]
    reason: str


@dataclass(frozen=True)
class PlannerStep:
    """What the service should do next for a search. An empty step means: wait for running jobs."""

    proposals: list[Proposal] = field(default_factory=list)
    reruns: list[Rerun] = field(default_factory=list)
    builds: list[int] = field(default_factory=list)  # ids of candidates to build or rebuild
    needs_sensitivity: bool = False
    recommended: int | None = None
    stop: Stop | None = None
    scores: list[int] = field(default_factory=list)  # ids of screened candidates to score


def next_step(search: PlannerInput) -> PlannerStep:
    """Decide what to propose, build or rerun next, or that the search should stop."""
    if not search.entries:
        policy = search.target.verdict_policy
        for benchmark in search.target.benchmarks:
            if error := cannot_decide(benchmark, policy):
                return PlannerStep(stop=Stop("blocked", f"{error.message} {error.fix}"))
        # A user's own recipe may be buildable where the preset is not, so wait for those first.
        if not search.drafts_wait and (blocked := _blocked_by_preset(search)):
            return PlannerStep(stop=blocked)
        name, reason = baseline_name(search.structure), "Every candidate is compared with this."
        return PlannerStep([Proposal(name, "baseline", baseline_recipe(search.structure), reason)])
    baseline = search.entries[0]
    if baseline.assessment is None:
        failed = Stop("failed", "The baseline could not be scored. Resume the search to retry.")
        return PlannerStep(stop=failed if baseline.halted else None)
    if baseline.verdict == "incomparable":
        return PlannerStep(stop=Stop("blocked", baseline.assessment.reason))

    candidates = search.candidates
    reruns = [_close_call(entry) for entry in search.contenders if entry.awaits_rerun]
    unsettled = sum(entry.unsettled for entry in search.contenders)
    out_of_time = is_out_of_time(search.target, search.worker_seconds)
    threshold = skip_threshold(
        search.target, (entry.cost for entry in search.contenders if entry.is_good)
    )
    live = [
        e
        for e in candidates
        if not (e.rejected or is_skipped(e.stage, e.exempt, e.estimate, threshold))
    ]
    waiting = sorted((e for e in live if e.stage == "waiting"), key=lambda entry: entry.estimate)
    # Start only as many as can run at once: if a cheap one passes, the rest need not be built.
    free_slots = 0 if out_of_time else max(search.slots - unsettled, 0)
    screened = [
        e for e in search.contenders if e.awaits_scoring and (e.exempt or e.estimate <= threshold)
    ]
    unscreened = sum(e.busy and not (e.screen or e.assessment) for e in search.contenders)
    may_build = free_slots
    if search.target.screens_first and not out_of_time:
        may_build = max(SCREENED_AHEAD, search.slots) - len(screened) - unscreened
    builds = [entry.id for i, entry in enumerate(waiting) if i < may_build or entry.exempt]
    proposals = [] if out_of_time or search.rests_on_given_recipes else _opening(search)
    needs_sensitivity = search.drafts_wait and not search.sensitivity_halted
    scores = []
    if out_of_time:  # what is built whatever the budget is also scored
        scores = [entry.id for entry in screened if entry.exempt]
    elif not (proposals or builds or unscreened):  # any of those may be more promising
        scores = [e.id for e in most_promising_first(screened, search.contenders)[:free_slots]]
    if proposals or builds or scores or unsettled or needs_sensitivity:
        # A sweep may take long, so its first pass is confirmed without waiting for its end.
        if len(waiting) > len(builds) and not best_so_far(search.passes):
            reruns += _early_confirmation(search)
        return PlannerStep(proposals, reruns, builds, needs_sensitivity, scores=scores)
    return _when_idle(search, live, out_of_time)


def _when_idle(search: PlannerInput, live: list[RecipeCandidate], out_of_time: bool) -> PlannerStep:
    """The step once no candidate is due to be built or scored: a move, or the search's end.

    `live` holds the candidates that are neither rejected nor skipped.
    """
    candidates, budget = search.candidates, search.target.budget
    if out_of_time:
        spent = f"The budget of {budget.worker_minutes:g} minutes of worker time is spent."
        return _conclude(search, spent + _best_untried(search))
    if any(entry.stage == "proposed" for entry in live):
        if not best_so_far(search.passes) and (confirmation := _early_confirmation(search)):
            return PlannerStep(reruns=confirmation)
        return PlannerStep(stop=Stop("waiting", "Proposals wait to be approved or dismissed."))
    if not budget.candidates:
        return _conclude(search, "The budget is 0 candidates, so only given recipes are built.")
    if search.rests_on_given_recipes:
        return _conclude(search, _why_nothing_else(search))
    if not search.room:
        spent = f"The budget of {counted(budget.candidates, 'candidate')} is spent."
        return _conclude(search, spent + _best_untried(search))
    # Stop at a failed job. A retry may succeed, and going on would spend budget on worse recipes.
    for entry in candidates:
        if entry.halted and not (
            entry.by_hand or entry.rejected or entry.is_good or entry.is_too_lossy
        ):
            return _conclude(search, _did_not_finish(entry))
    if _all_failed_a_gate(candidates) and math.isinf(search.best_passing_cost):
        return PlannerStep(stop=Stop("blocked", _ALL_FAILED_A_GATE))
    return _go_on(search)


def _go_on(search: PlannerInput) -> PlannerStep:
    """Make the next move, or first confirm the best pass. Conclude if no move is worth making."""
    moves = next_moves(search)
    if not (choice := _choose(search, moves)):
        return _conclude(search, _nothing_left(search, moves))
    step, is_quick_win = choice
    if step.needs_sensitivity and search.sensitivity_halted:
        return _conclude(search, _NO_SENSITIVITY)
    # A pass that the next move will probably beat soon is not confirmed, if another one is.
    if not (is_quick_win and best_so_far(search.passes)):
        if confirmation := _early_confirmation(search):
            return PlannerStep(reruns=confirmation)
        # With one slot nothing else could run, and the result may change the next move.
        leader = finalist(search.passes)
        if leader and leader.busy and leader.to_confirm and search.slots == 1:
            return PlannerStep()
    return step


def _choose(search: PlannerInput, moves: list[Move]) -> tuple[PlannerStep, bool] | None:
    """The step that makes the best move, and whether that will probably give a cheaper pass soon.

    The budget's last candidates are kept for an AutoQuantize and a manual one, if both still fit.
    """
    worthwhile = [move for move in moves if move.is_worth_its_work(search)]
    can_compare = comparisons.can_compare(search)
    owes_autoquantize = can_compare and not search.has_autoquantize
    owes_manual = can_compare and not search.has_manual
    first = worthwhile
    if search.room == owes_autoquantize + owes_manual:
        first = [
            move
            for move in worthwhile
            if (owes_autoquantize and move.is_autoquantize) or (owes_manual and move.is_manual)
        ]
    if not first:
        if owes_autoquantize and not search.sensitivity:
            return PlannerStep(needs_sensitivity=True), False
        if owes_autoquantize and (proposal := comparisons.autoquantize_comparison(search)):
            return PlannerStep([proposal]), False
        if owes_manual and (proposal := comparisons.manual_comparison(search)):
            return PlannerStep([proposal]), False
    if not (move := next(iter(first or worthwhile), None)):
        return None
    if not move.proposal:
        return PlannerStep(needs_sensitivity=True), False
    return PlannerStep([move.explained(search)]), move.is_quick_win


def _early_confirmation(search: PlannerInput) -> list[Rerun]:
    """The rerun that confirms the best pass while the search goes on, if it is due and can run.

    Generated answers cost too much to confirm a pass that may yet be beaten.
    """
    leader = None if search.target.screens_first else finalist(search.passes)
    if not (leader and leader.to_confirm) or leader.busy or leader.halted or leader.pruned:
        return []
    return [Rerun(leader.id, leader.to_confirm, "confirmation")]


def _best_untried(search: PlannerInput) -> str:
    """A sentence to append, on the move that would come next and its saving, if there is one."""
    initial = [
        Move(each.name, each, search.estimate(each.recipe), chance=1, work=1)
        for each in reversed(untried_initial_candidates(search))
    ]
    saving = (move for move in (*initial, *next_moves(search)) if move.saving(search) > 0)
    if not (move := next(saving, None)):
        return ""
    return f" The best untried move, “{move.name}”, {move.describe_saving(search)}."


def check_savings(search: PlannerInput) -> tuple[Finding, ...]:
    """Report that the search's formats make no decoder layer of a quantized release cheaper.

    That is an error, unless the output head or the KV cache is left to save on.
    """
    findings = check_family_saves(search.target.preset, search.structure, search.target)
    if not (findings and release_variants(search)):
        return findings
    (finding,) = findings
    message = f"{finding.message} So the search varies only the output head and the KV cache."
    return (finding.model_copy(update={"severity": "warning", "message": message}),)


def _nothing_left(search: PlannerInput, moves: list[Move]) -> str:
    has_pass = math.isfinite(search.best_passing_cost)
    ending = "Nothing cheaper is left to try" if has_pass else "Nothing else is left to try"
    if moves:
        ending = "What is left saves too little, or is too unlikely to pass, to be worth its work"
    dismissed = [
        f"#{entry.id}"
        for entry in search.candidates
        if entry.stage == "dismissed" and entry.estimate < search.best_passing_cost
    ]
    if dismissed:
        ending += f", apart from what was dismissed: {', '.join(dismissed)}"
    ending += f".{_best_untried(search)}" if moves else "."
    return " ".join([ending, *(f"{f.message} {f.fix}" for f in check_savings(search))])


def _blocked_by_preset(search: PlannerInput) -> Stop | None:
    if not search.target.budget.candidates:  # the preset will not be built
        return None
    errors = errors_in(check_savings(search) or search.errors(search.capped(search.target.preset)))
    return Stop("blocked", f"{errors[0].message} {errors[0].fix}") if errors else None


def _opening(search: PlannerInput) -> list[Proposal]:
    """The first guesses and the initial candidates that are still to be proposed."""
    guesses = [guess.proposal for guess in first_guesses(search) if not guess.is_initial]
    return [*guesses, *untried_initial_candidates(search)][: search.room]


def _why_nothing_else(search: PlannerInput) -> str:
    """The reason to show for a search that stops after its given recipes."""
    if search.passes:
        return (
            "A given recipe passes, so nothing else was tried. To look for a cheaper one, search "
            "without `budget.recipes_first`."
        )
    halted = next((entry for entry in search.contenders if entry.is_open), None)
    return _did_not_finish(halted) if halted else _NO_SENSITIVITY


def _did_not_finish(entry: CandidateState) -> str:
    advice = "Resume the search, or reject that candidate to go on without it."
    return f"A job for #{entry.id} did not finish. {advice}"


def _close_call(entry: CandidateState) -> Rerun:
    assert entry.assessment
    names = [result.name for result in entry.assessment.benchmarks if result.verdict == "undecided"]
    return Rerun(entry.id, names, "close_call")


def _conclude(search: PlannerInput, ending: str) -> PlannerStep:
    """End a search by recommending its cheapest passing candidate, or say what must come first.

    The user may still have to report cost figures, and the pass must hold on unseen items. `ending`
    is the reason to show for stopping.
    """
    if not (passes := search.passes):
        return PlannerStep(stop=_without_a_pass(search, ending))
    costs = {entry.id: entry.cost for entry in passes if entry.cost is not None}
    if unpriced := [
        f"#{entry.id}"
        for entry in passes
        if entry.cost is None and entry.estimate < skip_threshold(search.target, costs.values())
    ]:
        figures = ", ".join(search.target.cost.reported)
        return PlannerStep(stop=Stop("waiting", f"Report {figures} for {', '.join(unpriced)}."))
    best = finalist(passes)
    assert best
    # The cheapest of several noisy passes is likely a lucky one, so it must pass again.
    if not best.to_confirm and not best.pruned:
        if best.assessment and (names := ", ".join(best.assessment.awaits)):
            ask = f"Import the results of #{best.id} on {names}. It passes every other benchmark."
            return PlannerStep(stop=Stop("waiting", ask))
        return PlannerStep(recommended=best.id, stop=Stop("finished", ending))
    if best.halted:
        return PlannerStep(
            stop=Stop(
                "failed",
                "The job that confirms the cheapest passing recipe did not finish. "
                "Resume the search to retry it.",
            )
        )
    if best.busy:
        return PlannerStep()
    if best.pruned:
        return PlannerStep(builds=[best.id])
    return PlannerStep(reruns=[Rerun(best.id, best.to_confirm, "confirmation")])


def _without_a_pass(search: PlannerInput, ending: str) -> Stop:
    candidates = search.candidates
    running = [entry for entry in candidates if entry.stage == "started" and not entry.rejected]
    if search.sensitivity_halted or any(
        entry.halted and not entry.is_too_lossy for entry in running
    ):
        return Stop("failed", ending)
    if _all_failed_a_gate(candidates):
        return Stop("blocked", _ALL_FAILED_A_GATE)
    all_refused = all(entry.stage == "refused" for entry in search.contenders)
    if all_refused and (blocked := _blocked_by_preset(search)):
        return blocked
    return Stop("finished", ending)


def _all_failed_a_gate(candidates: Sequence[RecipeCandidate]) -> bool:
    started = [entry for entry in candidates if entry.stage == "started"]
    return bool(started) and not any(
        e.verdict or e.screen or e.halted or e.rejected for e in started
    )
