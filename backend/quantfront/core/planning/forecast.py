"""Predict from a search's results whether a recipe will pass, and how much work it takes."""

import math
from collections import defaultdict
from functools import cached_property
from statistics import NormalDist

import numpy as np

from quantfront.core.planning.damage import damage, decoder_damage
from quantfront.core.planning.extras import Extras, decoder_key
from quantfront.core.planning.state import PlannerInput, RecipeCandidate
from quantfront.core.quantization.algorithms import ALGORITHMS
from quantfront.core.quantization.recipe import Recipe

_CHANCES = (0.05, 0.95)  # the prior is too rough to be surer than this, either way
_NOISE, _PRIOR_ERROR = 0.25, 0.5  # standard deviations of a log share
_SLIGHT = 0.01  # keeps a logarithm finite where there is no damage
# Counts as one more result, so that a search with few has a slope: FP8 uses a third of the limit.
_USUAL_DAMAGE, _USUAL_SHARE = 0.03, 0.33
_RECENT = 20  # how many of the latest results set the slope

# Work is first counted in tokens that the model reads once.
_ITEM_TOKENS = 200  # in a passage or a multiple-choice question
_ANSWER_TOKENS = 10_000  # a generated answer takes as long as reading this many
_ROUNDS = 2  # a candidate's first scoring, and a rerun or its confirmation
_FITTING = 7  # for each calibration token of GPTQ or of sensitivity, as timed on a CPU
# Quick benchmarks must not make calibration look too expensive to try. So a build with the search's
# own calibration counts as at most this many scorings.
_MOST_FITTING = 3


class Forecast:
    """What a search's results so far say about recipes that are not built yet."""

    def __init__(self, search: PlannerInput) -> None:
        self._search = search

    def share_of_limit(self, expected: float, parent: RecipeCandidate) -> float:
        """The share of the limit that a variant of `parent` with this `damage` should use up.

        With more damage than the parent, the share rises as it has over all results. With less, it
        falls on a straight line to the baseline, by way of the cheapest pass if that has the same
        main format.
        """
        start, share = self._damage(parent), parent.share_of_limit
        if expected >= start:
            return share + self._slope * (expected - start)
        points = [(0.0, 0.0), (start, share)]
        best = self._search.best
        if best and best.recipe.format == parent.recipe.format and self._damage(best) < start:
            points.insert(1, (self._damage(best), best.share_of_limit))
        damages, shares = zip(*points, strict=True)
        return float(np.interp(expected, damages, shares))

    def chance(self, expected: float, parent: RecipeCandidate) -> float:
        """The chance that a variant of `parent` with this `damage` passes.

        Its share of the limit is taken to be log-normal, with the noise of the parent's score and
        the prior's error, which grows with the size of the change.
        """
        change = math.log((expected + _SLIGHT) / (self._damage(parent) + _SLIGHT))
        error = NormalDist(sigma=math.hypot(_NOISE, _PRIOR_ERROR * change))
        share, (least, most) = max(self.share_of_limit(expected, parent), _SLIGHT), _CHANCES
        return min(max(error.cdf(-math.log(share)), least), most)

    def is_ruled_out(self, recipe: Recipe) -> bool:
        """True if a candidate failed that has no more damage in its decoder, head or KV cache.

        That is one with the same decoder, or one whose head or KV cache made a better decoder fail.
        """
        extras = Extras.of(recipe)
        same = self._by_decoder.get(decoder_key(recipe), ())
        if any(each.is_too_lossy and Extras.of(each.recipe).is_within(extras) for each in same):
            return True
        return any(
            each.is_too_lossy
            and Extras.of(each.recipe).is_within(extras)
            and decoder_damage(self._search, each.recipe) < decoder_damage(self._search, recipe)
            for each in self.spoiled
        )

    @cached_property
    def spoiled(self) -> list[RecipeCandidate]:
        """The candidates that did not pass, though their decoder does with other extras."""
        return [
            each
            for same in self._by_decoder.values()
            if any(each.is_good for each in same)
            for each in same
            if not each.is_good
        ]

    def work(self, recipe: Recipe, *, is_new_mix: bool = False) -> float:
        """The work of building and scoring a recipe, in units of one candidate's scoring.

        A decoder that was built before is not calibrated again, since its blocks are cached.
        """
        is_cached = not is_new_mix and decoder_key(recipe) in self._by_decoder
        if is_cached or not ALGORITHMS[recipe.algorithm].needs_text:
            return 1
        usual = self._search.target.calibration
        own = recipe.calibration or usual
        return 1 + self.fitting_work * own.tokens / usual.tokens

    @cached_property
    def fitting_work(self) -> float:
        """The work of fitting a decoder, or of scoring sensitivity, on the usual calibration."""
        target = self._search.target
        scored = sum(
            each.items
            * len(each.repeats_in(0))
            * (_ANSWER_TOKENS if each.generates else _ITEM_TOKENS)
            for each in target.benchmarks
        )
        return min(_FITTING * target.calibration.tokens / max(_ROUNDS * scored, 1), _MOST_FITTING)

    def _damage(self, entry: RecipeCandidate) -> float:
        if entry.id not in self._damages:
            self._damages[entry.id] = damage(self._search, entry.recipe)
        return self._damages[entry.id]

    @cached_property
    def _damages(self) -> dict[int, float]:
        return {}

    @cached_property
    def _slope(self) -> float:
        scored = [each for each in self._search.candidates if each.is_good or each.is_too_lossy]
        shares = sum(each.share_of_limit for each in scored[-_RECENT:])
        return (_USUAL_SHARE + shares) / (_USUAL_DAMAGE + sum(map(self._damage, scored[-_RECENT:])))

    @cached_property
    def _by_decoder(self) -> dict[str, list[RecipeCandidate]]:
        found = defaultdict(list)
        for entry in self._search.candidates:
            if entry.stage == "started":
                found[decoder_key(entry.recipe)].append(entry)
        return dict(found)
