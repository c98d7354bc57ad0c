"""Decide whether a further import on a benchmark replaces the stored one.

A score that has been judged must stand, or someone could import runs until one passes.
"""

from dataclasses import dataclass
from typing import Literal

from quantfront.core.evaluation.verdict import severity
from quantfront.core.imports.scores import ImportedReport
from quantfront.core.imports.verdict import ImportedVerdict

Succession = Literal["replace", "keep", "refuse"]


@dataclass(frozen=True)
class JudgedRun:
    """A candidate's imported run on one benchmark, with the baseline's run and the verdict."""

    report: ImportedReport
    baseline: ImportedReport
    match: ImportedVerdict

    @property
    def detail(self) -> set[str]:
        """What the verdict could see beyond the two totals."""
        found = {
            "pairs": any(result.is_paired for result in self.match.results),
            "tokens": self.report.length_unit == "tokens",
            "baseline's tokens": self.baseline.length_unit == "tokens",
        }
        return {name for name, is_there in found.items() if is_there}


def for_own_checkpoint(old: JudgedRun, new: JudgedRun) -> Succession:
    """The rule for one of a search's own checkpoints.

    The first whole and comparable run is the one that counts. After it, only a failure is taken, or
    more detail on that same run.
    """
    has_same_runs = (new.report, new.baseline) == (old.report, old.baseline)
    if has_same_runs and new.match.verdict == old.match.verdict:
        return "keep"
    is_failure = new.match.verdict == "fail" and new.match.counts
    if not old.match.is_conclusive:
        # A partial run's clear failure stands until the whole run is there.
        stands = old.match.counts and not (new.match.is_conclusive or is_failure)
        return "refuse" if stands else "replace"
    if is_failure and old.match.verdict != "fail":
        return "replace"
    if not new.report.readings[0].agrees_with(old.report.readings[0]):
        return "refuse"
    has_more, has_less = new.detail > old.detail, not new.detail >= old.detail
    if has_less:
        return "keep"
    if old.match.verdict == "fail":
        is_better = has_more and is_failure and new.match.is_conclusive
    elif old.match.verdict == "pass":
        is_better = has_more or new.match.verdict != "pass"
    else:
        is_repaired = old.match.is_withheld and new.report.has_readings_of(old.report)
        is_better = new.match.is_conclusive and (has_more or is_repaired)
    return "replace" if is_better else "keep"


def for_imported_candidate(old: JudgedRun, new: JudgedRun) -> Succession:
    """The rule for a candidate that has only imported results, and may take another name.

    An incomparable or partial run is replaced. Otherwise the score must be the same, and the new
    run is taken if it adds detail or has a worse verdict.
    """
    was, now = old.report.readings[0], new.report.readings[0]
    is_fuller = not new.match.is_partial or (now.n or 0) > (was.n or 0)
    if old.match.verdict == "incomparable" or (old.match.is_partial and is_fuller):
        return "replace"
    if was.value != now.value:
        return "refuse"
    is_same_run = new.report.has_readings_of(old.report)
    if is_same_run and ("pairs" in old.detail) != ("pairs" in new.detail):
        is_better = "pairs" in new.detail
    elif new.match.verdict == "incomparable":
        # Any run replaces an incomparable one, so that must not take the place of a failure.
        is_better = old.match.verdict == "pass"
    elif is_same_run and old.match.verdict == "undecided" and new.detail >= old.detail:
        is_better = True  # as when the tokenizer that the verdict asked for is added
    else:
        is_better = severity(new.match.verdict) < severity(old.match.verdict)
    return "replace" if is_better else "keep"
