"""What to do next, as a pure function of what is known. It keeps no state, so it can resume."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from quantfront.core.allocation import Sensitivity, allocate
from quantfront.core.base import errors_in
from quantfront.core.evidence import Purpose
from quantfront.core.gates import gate_plan
from quantfront.core.number_formats import FORMATS, ladder
from quantfront.core.recipe import Recipe, identity
from quantfront.core.spec import Target
from quantfront.core.states import Selection
from quantfront.core.structure import FAMILY_LABELS, Structure
from quantfront.core.verdict import Assessment, Verdict

_BUDGETS_TRIED = 3
_BUDGET_STEP = 0.25


@dataclass(frozen=True)
class Entry:
    """A candidate as the planner sees it."""

    id: int
    identity: str
    active_bytes: int
    assessment: Assessment | None = None
    busy: bool = False  # a job of its own is queued or running
    halted: bool = False  # its last job failed or was cancelled
    rejected: bool = False
    pruned: bool = False

    @property
    def verdict(self) -> Verdict | None:
        return self.assessment.verdict if self.assessment else None

    @property
    def awaits_rerun(self) -> bool:
        return self.verdict == "undecided" and not (self.busy or self.halted or self.rejected)

    @property
    def unsettled(self) -> bool:
        return self.awaits_rerun or (self.busy and self.verdict in (None, "undecided"))


@dataclass(frozen=True)
class Proposal:
    name: str
    selection: Selection
    recipe: Recipe
    reason: str
    parent: int | None = None
    axis: str | None = None


@dataclass(frozen=True)
class Rerun:
    candidate: int
    benchmarks: list[str]
    purpose: Purpose


@dataclass(frozen=True)
class Stop:
    state: Literal["finished", "blocked", "failed"]
    reason: str


@dataclass(frozen=True)
class Plan:
    proposals: list[Proposal] = field(default_factory=list)
    reruns: list[Rerun] = field(default_factory=list)
    needs_sensitivity: bool = False
    rebuild: int | None = None
    recommended: int | None = None
    stop: Stop | None = None


def plan(
    target: Target,
    structure: Structure,
    sensitivity: Sensitivity | None,
    portfolio: Sequence[Entry],
    *,
    sensitivity_halted: bool = False,
) -> Plan:
    if errors := errors_in(gate_plan(Recipe(format=target.family), structure)):
        return Plan(stop=Stop("blocked", f"{errors[0].message} {errors[0].fix}"))
    if not portfolio:
        reason = "The unquantized model, which every candidate is compared with."
        return Plan([Proposal(structure.float_label, "baseline", Recipe(format="bf16"), reason)])
    baseline, *candidates = portfolio
    if baseline.assessment is None:
        failed = Stop("failed", "The baseline could not be scored.")
        return Plan(stop=failed if baseline.halted else None)
    if baseline.verdict == "incomparable":
        return Plan(stop=Stop("blocked", baseline.assessment.reason))

    known = _Known(target, structure, portfolio)
    room = target.budget.candidates - len(candidates)
    wanted = known.untried(_fixed_recipes(known))
    if not wanted and sensitivity:
        wanted = known.untried(_autoquantize_recipes(known, sensitivity))
    proposals = wanted[:room]
    needs_sensitivity = not (sensitivity or sensitivity_halted) and room > len(wanted)
    reruns = [_close_call(entry) for entry in candidates if entry.awaits_rerun]
    if proposals or needs_sensitivity or any(entry.unsettled for entry in candidates):
        return Plan(proposals, reruns, needs_sensitivity)
    ending = "The budget of candidates is spent." if not room else "All planned recipes were tried."
    return _conclude(candidates, ending)


def _close_call(entry: Entry) -> Rerun:
    assert entry.assessment
    names = [result.name for result in entry.assessment.benchmarks if result.verdict == "undecided"]
    return Rerun(entry.id, names, "close_call")


def _conclude(candidates: Sequence[Entry], ending: str) -> Plan:
    passes = [entry for entry in candidates if entry.verdict == "pass" and not entry.rejected]
    if not passes:
        running = [entry for entry in candidates if not entry.rejected]
        if any(entry.halted and entry.verdict != "fail" for entry in running):
            return Plan(stop=Stop("failed", ending))
        if running and not any(entry.verdict for entry in candidates):
            return Plan(stop=Stop("blocked", "Every checkpoint failed a gate, so none was scored."))
        return Plan(stop=Stop("finished", ending))
    finalist = min(passes, key=lambda entry: entry.active_bytes)
    assert finalist.assessment
    # The cheapest of several noisy passes is likely a lucky one, so it must pass again.
    unconfirmed = finalist.assessment.to_confirm
    if not unconfirmed and not finalist.pruned:
        return Plan(recommended=finalist.id, stop=Stop("finished", ending))
    if finalist.halted:
        return Plan(stop=Stop("failed", "The cheapest pass could not be confirmed."))
    if finalist.busy:
        return Plan()
    if finalist.pruned:
        return Plan(rebuild=finalist.id)
    return Plan(reruns=[Rerun(finalist.id, unconfirmed, "confirmation")])


class _Known:
    """The portfolio, looked up by what a recipe resolves to."""

    def __init__(self, target: Target, structure: Structure, portfolio: Sequence[Entry]) -> None:
        self.target = target
        self.structure = structure
        self._entries = {entry.identity: entry for entry in portfolio}

    def entry(self, recipe: Recipe) -> Entry | None:
        return self._entries.get(self._identity(recipe))

    def untried(self, proposals: Iterator[Proposal]) -> list[Proposal]:
        new: dict[str, Proposal] = {}
        for proposal in proposals:
            if (key := self._identity(proposal.recipe)) not in self._entries:
                new.setdefault(key, proposal)
        return list(new.values())

    def _identity(self, recipe: Recipe) -> str:
        return identity(recipe, self.structure, self.target.calibration)


def _fixed_recipes(known: _Known) -> Iterator[Proposal]:
    primary, fallback = ladder(known.target.family)[:2]
    label = FORMATS[primary].label
    yield Proposal(
        "FP8 reference",
        "reference",
        Recipe(format="fp8"),
        "ModelOpt's FP8 preset, the safe choice.",
    )
    preset = Recipe(format=primary)
    yield Proposal(f"{label} preset", "preset", preset, "ModelOpt's preset, the family's cheapest.")
    if not (parent := known.entry(preset)):
        return
    families = dict.fromkeys(m.family for m in known.structure.modules if m.quantizable)
    kept = known.structure.float_label if fallback == "bf16" else FORMATS[fallback].label
    for family in families:
        yield Proposal(
            f"{label}, {FAMILY_LABELS[family]} in {kept}",
            "manual",
            Recipe(format=primary, families={family: fallback}),
            f"Shows how much of the preset's drop comes from {FAMILY_LABELS[family]} layers.",
            parent.id,
            "modules",
        )


def _autoquantize_recipes(known: _Known, sensitivity: Sensitivity) -> Iterator[Proposal]:
    """Replay a bisection on the bit budget as far as the verdicts go, and yield its next step."""
    formats = ladder(known.target.family)
    reference, parent = known.entry(Recipe(format="fp8")), known.entry(Recipe(format=formats[0]))
    if not reference or not parent or reference.unsettled:
        return
    low = FORMATS[formats[0]].bits
    reference_bounds = reference.verdict != "fail" and formats[0] != "fp8"
    high = FORMATS["fp8" if reference_bounds else "bf16"].bits
    for _ in range(_BUDGETS_TRIED):
        bits = round((low + high) / 2 / _BUDGET_STEP) * _BUDGET_STEP
        recipe = allocate(known.structure, sensitivity, formats, bits)
        if not (entry := known.entry(recipe)):
            reason = f"Halves the range of {low:g} to {high:g} bits in which the limit is sought."
            name = f"AutoQuantize {bits:g} bits"
            yield Proposal(name, "autoquantize", recipe, reason, parent.id, "budget")
            return
        # A failed job or a failed gate says nothing about which way the limit lies.
        if entry.verdict in (None, "undecided") and not entry.rejected:
            return
        low, high = (low, bits) if entry.verdict == "pass" else (bits, high)
        parent = entry
