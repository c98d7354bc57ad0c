"""Play a whole search through the planner, with made-up scores in place of jobs."""

from dataclasses import replace

from quantfront.core.evaluation.assessment import assess
from quantfront.core.planning.allocation import usable_formats
from quantfront.core.planning.planner import next_step
from quantfront.core.planning.state import PlannerInput, Proposal, RecipeCandidate
from quantfront.core.quantization.recipe import module_formats
from tests.support import build

CLEAR_PASS, CLOSE_PASS, CLEAR_FAIL = (0, 0), (130, 100), (300, 100)


def decoder_only(**shape):
    """A model whose head no runtime is known to quantize, so that the planner leaves it alone."""
    return build.structure(**shape).model_copy(update={"model_type": "unheard_of"})


class Search:
    """`flips(search, recipe, purpose, benchmark)` gives the tokens lost and gained of 4,000."""

    def __init__(self, flips, model=None, shipped=(), earlier=(), run=True, **options):
        self.target, self.model = build.target(**options), model or decoder_only()
        self.flips, self.shipped, self.earlier = flips, shipped, earlier
        self.scores, self.scorings, self.seconds = None, 0, 0
        self.entries, self.proposals, self.rounds = [], [], []
        self.log = []  # each scoring in turn, as the candidate's id and the purpose
        if run:
            self.finish()

    @property
    def planner_input(self):
        return PlannerInput(
            self.target,
            self.model,
            tuple(self.entries),
            self.scores,
            self.shipped,
            worker_seconds=self.seconds,
            earlier=self.earlier,
        )

    @property
    def names(self):
        return [proposal.name for proposal in self.proposals]

    @property
    def best(self):
        return self.proposals[self.plan.recommended]

    def bits(self, recipe):
        return self.planner_input.cost(recipe).bits

    def finish(self, steps=200):
        for _ in range(steps):
            self.plan = next_step(self.planner_input)
            if self.plan.stop:
                return
            for proposal in self.plan.proposals:
                self.score(self.add(proposal), "first")
            for index in self.plan.builds:
                self.change(index, stage="started")
                self.score(index, "first")
            for index in self.plan.scores:
                self.score(index, "first")
            for rerun in self.plan.reruns:
                self.score(rerun.candidate, rerun.purpose)
            if self.plan.needs_sensitivity:
                self.scores = build.sensitivity(self.model, usable_formats(self.target, self.model))
                self.scorings += 1
        assert steps < 200, "The search did not end."

    def add(self, proposal, **state):
        recipe, estimate = proposal.recipe, self.planner_input.estimate(proposal.recipe)
        cost = self.target.total(estimate, {})
        self.entries.append(
            RecipeCandidate(
                id=len(self.entries),
                identity=self.planner_input.identity(recipe),
                recipe=recipe,
                estimate=estimate,
                cost=cost,
                cost_resolution=estimate * self.planner_input.resolution(recipe),
                selection=proposal.selection,
                **state,
            )
        )
        self.proposals.append(proposal)
        self.rounds.append({benchmark.name: [] for benchmark in self.target.benchmarks})
        return len(self.entries) - 1

    def by_hand(self, recipe, exempt=False):
        return self.add(
            Proposal("", "manual", recipe, ""), stage="waiting", by_hand=True, exempt=exempt
        )

    def score(self, index, purpose):
        self.seconds += 60
        self.log.append((index, purpose))
        for name, rounds in self.rounds[index].items():
            flips = self.flips(self, self.entries[index].recipe, purpose, name) if index else (0, 0)
            rounds.append(build.paired(*flips, purpose))
        self.change(
            index,
            assessment=assess(
                self.target.benchmarks, self.target.verdict_policy, self.rounds[index]
            ),
        )

    def change(self, index, **changes):
        self.entries[index] = replace(self.entries[index], **changes)

    def purposes(self, index):
        return [paired.purpose for paired in self.rounds[index]["text"]]


def passing(condition, outcome=CLEAR_PASS):
    return lambda search, recipe, *_: (
        outcome if condition(recipe, search.bits(recipe)) else CLEAR_FAIL
    )


def passing_from(least, outcome=CLEAR_PASS):
    return passing(lambda recipe, bits: bits >= least, outcome)


def by_score(search, recipe, *_):
    """Losses in line with the summed sensitivity, which Hessian GPTQ cuts to a third."""
    scores, formats = build.sensitivity(search.model).scores, module_formats(recipe, search.model)
    total = sum(
        scores[group][formats[members[0].name]] for group, members in search.model.groups().items()
    )
    return 100 + round(total * (0.6 if recipe.algorithm == "hessian-gptq" else 1.8)), 100
