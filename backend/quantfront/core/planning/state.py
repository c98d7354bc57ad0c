"""The planner's input: a snapshot of a search and its candidates."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from quantfront.core.base import Finding, errors_in
from quantfront.core.deployment.cost import Cost
from quantfront.core.deployment.model_support import builds_quantized, model_types
from quantfront.core.deployment.modelopt_rules import ShippedRecipe
from quantfront.core.evaluation.outcomes import COLLAPSE_KL, Screen
from quantfront.core.evaluation.verdict import Assessment, Verdict
from quantfront.core.planning import kl_ceiling
from quantfront.core.planning.extras import Extras
from quantfront.core.planning.release_cap import capped
from quantfront.core.quantization.calibration import Calibration
from quantfront.core.quantization.formats import FORMATS, FormatName
from quantfront.core.quantization.naming import format_label
from quantfront.core.quantization.recipe import Recipe, baseline_recipe, overrides
from quantfront.core.search.recipe_spec import Axis
from quantfront.core.search.resolution import CostedRecipe, Resolver
from quantfront.core.search.sensitivity import Sensitivity
from quantfront.core.search.spec import Target
from quantfront.core.states import Selection, Stage
from quantfront.core.structure import Structure

_COLLAPSE_SHARE = 10  # of the limit; what a collapsed model is taken to lose


@dataclass(frozen=True, kw_only=True)
class CandidateState:
    """A candidate as the planner sees it."""

    id: int
    estimate: float  # its estimated cost by the objective
    cost: float | None  # the estimate plus the user's reported figures; None until all are in
    cost_resolution: float = 0  # the estimate cannot tell a cost this much higher from its own
    measured: float | None = None  # its measured time per token, if measurements rank the passes
    stage: Stage = "started"
    selection: Selection = "manual"
    by_hand: bool = False  # added by a user, not by the planner
    exempt: bool = False  # built even if it costs more than the cheapest passing recipe
    assessment: Assessment | None = None
    busy: bool = False  # a job of its own is queued or running
    halted: bool = False  # its last job failed or was cancelled
    rejected: bool = False
    built: bool = False  # it has, or had, a checkpoint
    pruned: bool = False  # its checkpoint's files were deleted
    blocked: bool = False  # its checkpoint failed a gate, such as the generation smoke test
    screen: Screen | None = None

    @property
    def verdict(self) -> Verdict | None:
        """The verdict to plan with. It is a pass while only imported results are missing.

        Those take hours of GPU time, so they are asked for only once the cheapest pass is known.
        """
        if not self.assessment:
            return None
        return "pass" if self.assessment.may_pass else self.assessment.verdict

    @property
    def is_good(self) -> bool:
        """True if the candidate passes, and nobody has rejected it."""
        return self.verdict == "pass" and not self.rejected

    @property
    def outcome(self) -> str:
        """A clause such as "#3 fails", which opens the reason for the planner's next proposal."""
        if self.rejected:
            return f"#{self.id} was rejected"
        if self.is_too_lossy:
            how = {"fail": "fails", "undecided": "cannot be certified"}
            return f"#{self.id} {how.get(self.verdict or '', 'failed the KL screen')}"
        return f"#{self.id} has no usable score"

    @property
    def is_too_lossy(self) -> bool:
        """True if the candidate's scores rule it out, with no rerun left that could change that."""
        if self.assessment:
            return self.verdict in ("fail", "undecided") and not self.assessment.is_open
        return bool(self.screen and self.screen.stops)

    @property
    def was_cut_short(self) -> bool:
        """True if scoring stopped early on some benchmark."""
        results = self.assessment.benchmarks if self.assessment else ()
        return any(result.stopped_early for result in results)

    @property
    def kl(self) -> float:
        return self.screen.divergence if self.screen else math.inf

    @property
    def excess(self) -> float:
        """The worst benchmark's drop minus its limit, in pp. Infinite without a valid score."""
        results = (
            self.assessment.benchmarks if self.assessment and self.verdict != "incomparable" else ()
        )
        return max((result.drop_pp - result.limit_pp for result in results), default=math.inf)

    @property
    def share_of_limit(self) -> float:
        """The share of its limit that the limiting benchmark's drop uses up.

        It is at least 1 without a pass. If only the KL screen was run, it is inferred from that.
        """
        if self.selection == "baseline":
            return 0
        limiting = self.assessment.limiting if self.assessment else None
        if limiting and self.verdict != "incomparable":
            return max(limiting.share_of_limit, 0 if self.is_good else 1)
        if not (self.is_too_lossy and self.screen):
            return 1
        if self.screen.ceiling and self.kl <= COLLAPSE_KL:
            return kl_ceiling.MARGIN * self.kl / self.screen.ceiling
        return _COLLAPSE_SHARE

    @property
    def to_confirm(self) -> list[str]:
        """The benchmarks on which a pass must still hold on unseen items."""
        return self.assessment.to_confirm if self.assessment else []

    @property
    def awaits_rerun(self) -> bool:
        is_open = self.assessment is not None and self.assessment.is_open
        return is_open and not (self.busy or self.halted or self.rejected)

    @property
    def awaits_scoring(self) -> bool:
        """True if the candidate has passed the KL screen, and no job scores it yet."""
        is_screened = bool(
            self.screen and not (self.screen.stops or self.assessment or self.blocked)
        )
        is_idle = not (self.busy or self.halted or self.rejected or self.pruned)
        # One that an amendment has set back to `waiting` takes its turn among the builds.
        return is_screened and is_idle and self.stage == "started"

    @property
    def unsettled(self) -> bool:
        """True while the candidate's verdict depends on a running job or a rerun that is due."""
        return self.awaits_rerun or (self.busy and self.verdict in (None, "undecided"))

    @property
    def is_open(self) -> bool:
        """True if the candidate may still pass, once its jobs have run or were retried."""
        is_due = self.stage == "waiting" or self.unsettled or self.awaits_scoring
        return not self.rejected and (is_due or (self.halted and not self.is_too_lossy))


@dataclass(frozen=True, kw_only=True)
class RecipeCandidate(CandidateState):
    """A candidate that was built from a recipe, so that other recipes can be derived from it."""

    identity: str
    recipe: Recipe


@dataclass(frozen=True)
class Proposal:
    """A recipe to try, with the reason shown to users and the candidate that it varies."""

    name: str
    selection: Selection
    recipe: Recipe
    reason: str
    parent: int | None = None
    axis: Axis | None = None
    exempt: bool = False  # built and scored for comparison, whatever its cost and KL divergence
    waits: bool = False  # built only when a slot is free, and if nothing cheaper has passed by then


@dataclass(frozen=True, kw_only=True)
class EarlierPass:
    """A candidate that passed in an earlier search, on a model of the same structure."""

    candidate_id: int
    search_id: int
    model: str
    name: str
    selection: Selection
    recipe: Recipe
    calibration: Calibration  # the default of its own search


@dataclass(frozen=True)
class PlannerInput:
    """Everything about a search that the planner's next step depends on."""

    target: Target
    structure: Structure
    entries: Sequence[RecipeCandidate] = ()  # the baseline first
    sensitivity: Sensitivity | None = None
    shipped: Sequence[ShippedRecipe] = ()  # the recipes that ModelOpt ships for this model
    sensitivity_halted: bool = False  # the sensitivity job failed or was cancelled
    drafts_wait: bool = False  # users' recipes are waiting for the baseline or for sensitivity
    worker_seconds: float = 0
    slots: int = 1
    foreign: Sequence[CandidateState] = ()  # checkpoints that were made elsewhere
    earlier: Sequence[EarlierPass] = ()  # the most promising first; read only if `takes_guesses`

    @property
    def candidates(self) -> Sequence[RecipeCandidate]:
        return self.entries[1:]

    @property
    def contenders(self) -> list[CandidateState]:
        """Every candidate that could be recommended, whether it was built here or elsewhere."""
        return [*self.candidates, *self.foreign]

    @cached_property
    def passes(self) -> list[CandidateState]:
        return [entry for entry in self.contenders if entry.is_good]

    @cached_property
    def room(self) -> int:
        """How many more candidates the budget lets the planner propose."""
        spent = sum(
            not (entry.by_hand or entry.stage == "dismissed" or self._is_passed_over(entry))
            for entry in self.candidates
        )
        return max(self.target.budget.candidates - spent, 0)

    @cached_property
    def has_proposed(self) -> bool:
        """True once the planner has proposed a candidate other than the baseline."""
        return not all(entry.by_hand for entry in self.candidates)

    @cached_property
    def rests_on_given_recipes(self) -> bool:
        """True while `recipes_first` holds the planner back: a given recipe passes, or yet may."""
        if not self.target.budget.recipes_first or self.has_proposed:
            return False
        return self.drafts_wait or any(entry.is_good or entry.is_open for entry in self.contenders)

    @property
    def takes_guesses(self) -> bool:
        """True if the planner is about to make its first proposals, which may be earlier passes."""
        has_room = bool(self.target.budget.first_guesses and self.room)
        return has_room and not (self.has_proposed or self.rests_on_given_recipes)

    @cached_property
    def has_autoquantize(self) -> bool:
        """True if AutoQuantize chose some candidate's formats. A dismissed candidate counts."""
        return any(e.recipe.budget is not None and e.stage != "refused" for e in self.candidates)

    @cached_property
    def has_manual(self) -> bool:
        """True if some candidate was chosen by hand or by rule, without sensitivity scores."""
        return any(
            entry.selection == "manual" and not entry.recipe.groups and entry.stage != "refused"
            for entry in self.candidates
        )

    @cached_property
    def best(self) -> RecipeCandidate | None:
        """The passing candidate with the lowest estimated cost, among those with a recipe."""
        good = (entry for entry in self.candidates if entry.is_good)
        return min(good, key=lambda entry: entry.estimate, default=None)

    @cached_property
    def best_passing_cost(self) -> float:
        """The lowest estimated cost of any passing candidate, or infinity if none passes."""
        return min((each.estimate for each in self.passes), default=math.inf)

    @cached_property
    def cost_to_beat(self) -> float:
        """As `best_passing_cost`, but a quantized release counts as a pass."""
        if not self.structure.is_quantized:
            return self.best_passing_cost
        return min(self.best_passing_cost, self.estimate(baseline_recipe(self.structure)))

    @cached_property
    def rival(self) -> CandidateState:
        """What a move's saving is against: whatever sets `cost_to_beat`, or else the baseline."""
        baseline = self.entries[0]
        passes = [baseline, *self.passes] if self.structure.is_quantized else self.passes
        return min(passes, key=lambda entry: entry.estimate, default=baseline)

    @cached_property
    def head_formats(self) -> tuple[FormatName, ...]:
        """The formats to try for the output head. Empty unless the runtime can quantize it."""
        structure = self.structure
        types = model_types(structure.model_type, structure.text_model_type)
        can_head = any(m.family == "head" and m.quantizable for m in structure.modules)
        if not (can_head and builds_quantized(self.target.runtime, types, "head")):
            return ()
        return tuple(name for name in self.target.allowed_formats if FORMATS[name].scheme)

    @cached_property
    def preset(self) -> Recipe:
        """The target's preset recipe, with the group size that it gets on this model."""
        preset = self.target.preset
        return self.capped(preset.but(group_size=self.resolve(preset).resolved.group_size))

    def capped(self, recipe: Recipe) -> Recipe:
        """The recipe, with `source` wherever its format saves nothing on a quantized release."""
        return capped(recipe, self.structure, self.target)

    def uniform(self, recipe: Recipe) -> Recipe:
        """The recipe with its main format on the whole decoder, as far as that saves anything."""
        return self.capped(
            recipe.but(families={}, groups={}, modules={}, keep_first_blocks=0, keep_last_blocks=0)
        )

    def is_uniform(self, recipe: Recipe) -> bool:
        """True if the recipe has its main format on the whole decoder, whatever its extras."""
        plain = Extras().on(recipe)
        return plain == self.uniform(plain)

    def describe_extras(self, recipe: Recipe, parent: RecipeCandidate) -> str:
        """A sentence to append, on the extras that a recipe has beyond its parent's, if any."""
        own, theirs, parts = Extras.of(recipe), Extras.of(parent.recipe), []
        if own.head and own.head != theirs.head:
            parts.append(f"the output head in {format_label(own.head, self.structure)}")
        if own.kv_cache == "fp8" != theirs.kv_cache:
            parts.append("an FP8 KV cache")
        return f" It also has {' and '.join(parts)}." if parts else ""

    def has_overrides(self, recipe: Recipe) -> bool:
        """True if the recipe fixes a module's format, beyond what `capped` keeps as released.

        The output head does not count, since AutoQuantize would not choose its format anyway.
        """
        plain = Extras().on(recipe)
        return overrides(plain, self.structure) != overrides(self.uniform(plain), self.structure)

    def entry(self, recipe: Recipe) -> RecipeCandidate | None:
        """The existing candidate that builds the same checkpoint as `recipe`, if any."""
        return self._by_identity.get(self.identity(recipe))

    def resolve(self, recipe: Recipe) -> CostedRecipe:
        """Resolve and price a recipe. The result is cached, since the planner asks often."""
        return self._resolver(recipe)

    def identity(self, recipe: Recipe) -> str:
        return self.resolve(recipe).identity

    def cost(self, recipe: Recipe) -> Cost:
        return self.resolve(recipe).cost

    def estimate(self, recipe: Recipe) -> float:
        return self.target.estimate(self.cost(recipe).figures)

    def resolution(self, recipe: Recipe) -> float:
        """The smallest share of the recipe's cost that the estimate can tell from nothing."""
        return self.target.resolution(self.cost(recipe).figures)

    def errors(self, recipe: Recipe) -> tuple[Finding, ...]:
        return errors_in(self.resolve(recipe).findings)

    def is_worth_trying(self, recipe: Recipe) -> bool:
        """True if the recipe is new, can be built, and costs less than `cost_to_beat`."""
        is_cheaper = self.estimate(recipe) < self.cost_to_beat
        return is_cheaper and not self.entry(recipe) and not self.errors(recipe)

    def _is_passed_over(self, entry: CandidateState) -> bool:
        """True if a candidate waits for a build that a cheaper pass has made needless."""
        is_waiting = entry.stage == "waiting" and not (entry.exempt or entry.built)
        return is_waiting and entry.estimate > self.best_passing_cost

    @cached_property
    def _resolver(self) -> Resolver:
        return Resolver(self.structure, self.target)

    @cached_property
    def _by_identity(self) -> dict[str, RecipeCandidate]:
        return {entry.identity: entry for entry in self.entries}


def skip_threshold(target: Target, costs_of_passes: Iterable[float | None]) -> float:
    """The estimated cost above which a candidate that has not started is not worth building.

    It is the lowest full cost of a passing candidate. Figures that the user reports only add to an
    estimate, so a candidate whose estimate is higher cannot win.
    """
    costs = [cost for cost in costs_of_passes if cost is not None and target.is_estimated]
    return min(costs, default=math.inf)


def is_out_of_time(target: Target, worker_seconds: float) -> bool:
    return worker_seconds >= 60 * (target.budget.worker_minutes or math.inf)


def is_skipped(stage: Stage, exempt: bool, estimate: float, threshold: float) -> bool:
    """True if an unstarted candidate is estimated to cost more than the cheapest passing one.

    `threshold` is that passing cost. An `exempt` candidate is built whatever it costs.
    """
    return stage in ("proposed", "waiting") and not exempt and estimate > threshold
