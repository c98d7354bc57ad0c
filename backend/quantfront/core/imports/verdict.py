"""An imported run's verdict on one benchmark, and the settings that it was reached by."""

import math
from collections.abc import Sequence

from pydantic import Field

from quantfront.core.base import Finding, Frozen, absent, warning
from quantfront.core.evaluation.benchmark import DEFAULT_LENGTH_LIMIT, Rule
from quantfront.core.evaluation.verdict import Assessment, BenchmarkResult, Verdict, severity
from quantfront.core.imports.scores import SHARED_CACHE


class ImportPolicy(Frozen):
    """The settings that imported results are judged by."""

    rule: Rule
    finalists: int = 1
    length_limit: float = DEFAULT_LENGTH_LIMIT
    decides_close_calls: bool  # if false, a close call is left `undecided`
    allowed: tuple[str, ...] = ()  # protocol fields that may differ


class ImportedVerdict(Frozen):
    """An imported run's verdict on one benchmark. `results` is empty if none was computed."""

    verdict: Verdict
    reason: str
    results: tuple[BenchmarkResult, ...] = ()
    findings: tuple[Finding, ...] = ()
    unverified: tuple[str, ...] = ()
    # The settings that a stored verdict was reached by. Null in those from before revision 0006.
    policy: ImportPolicy | None = Field(default=None, exclude_if=absent(None))

    @property
    def allowed(self) -> tuple[str, ...]:
        """The settings that the importer allowed to differ between the two runs."""
        if self.policy:
            return self.policy.allowed
        # A setting that differed is listed as unverified only if it was allowed. A shared cache is
        # always listed, and leaves a pass standing only if it was allowed.
        return tuple(f for f in self.unverified if f != SHARED_CACHE or self.verdict == "pass")

    @property
    def is_partial(self) -> bool:
        """Whether either run scored fewer items or repeats than it should have."""
        return any(finding.code == "partial-run" for finding in self.findings)

    @property
    def is_conclusive(self) -> bool:
        """Whether both runs are comparable and whole, and the candidate's answers are its own."""
        shares_a_cache = any(finding.code == "shared-cache" for finding in self.findings)
        may_be_cached = shares_a_cache and self.verdict == "undecided"
        return not (self.verdict == "incomparable" or self.is_partial or may_be_cached)

    @property
    def counts(self) -> bool:
        """Whether the run is conclusive, or fails by more than noise although it is partial."""
        is_clear = any(each.verdict == "fail" and not each.close for each in self.results)
        return self.is_conclusive or (self.verdict == "fail" and is_clear)

    @property
    def is_withheld(self) -> bool:
        """Whether a fault in the evaluation, such as cut-off answers, leaves the verdict undecided.

        A more accurate recipe would not fix that, so the planner must not take it for a failure.
        """
        is_noisy = any(each.imprecise or each.items_needed for each in self.results)
        return self.verdict == "undecided" and not is_noisy

    def is_outdated(self, limit: float, now: ImportPolicy) -> bool:
        """Whether the limit, the rule or the share of the error rate has changed since."""
        if any(result.limit_pp != limit for result in self.results):
            return True
        if then := self.policy:
            is_wider = now.rule == "certified" and now.finalists > then.finalists
            return is_wider or (then.rule, then.length_limit) != (now.rule, now.length_limit)
        return any(
            bool(result.certified_pp) != (now.rule == "certified")
            or (result.verbosity and now.length_limit != DEFAULT_LENGTH_LIMIT)
            for result in self.results
        )


def unscored(name: str) -> ImportedVerdict:
    """The verdict on a benchmark that the candidate has no score on."""
    message = f"The candidate has no score on {name}."
    finding = warning("unscored", message, "Score it, or leave that benchmark out.")
    return ImportedVerdict(verdict="undecided", reason=message, findings=(finding,))


def combine(matches: Sequence[ImportedVerdict]) -> Assessment:
    """Merge the verdicts on single benchmarks into an assessment. The worst one decides."""

    def badness(each: ImportedVerdict) -> tuple[int, float]:
        used = max((result.share_of_limit for result in each.results), default=math.inf)
        return severity(each.verdict), -used

    worst = min(matches, key=badness)
    return Assessment(
        verdict=worst.verdict,
        reason=worst.reason,
        benchmarks=tuple(result for each in matches for result in each.results),
        findings=tuple(dict.fromkeys(finding for each in matches for finding in each.findings)),
        unverified=tuple(dict.fromkeys(field for each in matches for field in each.unverified)),
    )
