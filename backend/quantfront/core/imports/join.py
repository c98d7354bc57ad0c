"""Join the results that were imported for a search's own checkpoint to its candidate's verdict.

An import can settle only a benchmark that the spec marks as imported. On any other, it can take a
pass away and never grant one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from quantfront.core.base import Finding, warning
from quantfront.core.evaluation.comparison import describe_drop
from quantfront.core.evaluation.verdict import Assessment
from quantfront.core.imports.scores import ImportedReport
from quantfront.core.imports.verdict import ImportedVerdict, combine, unscored

_NEVER_SEEN = "checkpoint"  # always unverified, since nothing proves which weights a run loaded


def beside_ours(name: str) -> str:
    """The name of an imported result on a benchmark that workers score too."""
    return f"{name} (imported)"


def alone(benchmarks: Sequence[str], matches: Mapping[str, ImportedVerdict]) -> Assessment:
    """Assess a candidate that has only imported results. It must pass every benchmark."""
    found = combine([matches.get(name) or unscored(name) for name in benchmarks])
    return found.model_copy(update={"unverified": (_NEVER_SEEN, *found.unverified)})


def join(
    own: Assessment,
    required: Mapping[str, ImportedVerdict | None],
    extra: Mapping[str, ImportedVerdict],
) -> Assessment:
    """Give a candidate the worst of its own verdict and the imported ones.

    `required` has each benchmark that the spec marks as imported, with None if it has no results
    yet. `extra` has the imports on benchmarks that workers score too.
    """
    if not (required or extra):
        return own
    counted: list[ImportedVerdict] = []
    awaited: dict[str, Finding] = {}
    findings: list[Finding] = []
    for name, match in required.items():
        if match and _counts(match) and not _is_withheld(match):
            unverified = (_NEVER_SEEN, *match.unverified)
            counted.append(match.model_copy(update={"unverified": unverified}))
        else:
            awaited[name] = _not_counted("unscored", name, match)
    for name, match in extra.items():
        if not _counts(match) or match.verdict == "undecided":
            findings.append(_not_counted("import-not-counted", name, match))
            continue
        results = tuple(each.but(name=beside_ours(each.name)) for each in match.results)
        # The candidate's pass does not rest on an extra one, so that leaves nothing to acknowledge.
        counted.append(match.model_copy(update={"results": results, "unverified": ()}))
    # Scores that a candidate still lacks here could not lift an imported failure.
    is_moot = own.unscored and any(each.verdict == "fail" for each in counted)
    ours = ImportedVerdict(
        verdict="undecided" if is_moot else own.verdict,
        reason=own.reason,
        results=own.benchmarks,
        findings=own.findings,
        unverified=own.unverified,
    )
    marked = (
        each.model_copy(update={"reason": f"{each.reason} These scores are imported."})
        for each in counted
    )
    whole = combine([ours, *marked])
    if whole.verdict in ("pass", "undecided"):
        findings += awaited.values()
    changes: dict[str, object] = {
        "verdict": whole.verdict,
        "reason": whole.reason,
        "benchmarks": whole.benchmarks,
        "findings": (*whole.findings, *findings),
        "unverified": whole.unverified,
        "unscored": () if is_moot else own.unscored,
        "own": own,
    }
    if whole.verdict == "pass" and awaited:
        reason = " ".join([*(each.message for each in awaited.values()), "All else passes."])
        changes |= {"verdict": "undecided", "reason": reason, "awaits": tuple(awaited)}
    return own.model_copy(update=changes)


@dataclass(frozen=True)
class JudgedRun:
    """A checkpoint's imported run on one benchmark, with the baseline's run and the verdict."""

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


def succession(old: JudgedRun, new: JudgedRun) -> Literal["replace", "keep", "refuse"]:
    """Decide what a further import on the same checkpoint and benchmark does to the stored one.

    The first whole and comparable run is the one that counts, or someone could import runs until
    one passes. After it, only a failure is taken, or more detail on that same run.
    """
    if (new.report, new.baseline, new.match.verdict) == (
        old.report,
        old.baseline,
        old.match.verdict,
    ):
        return "keep"
    is_failure = new.match.verdict == "fail" and _counts(new.match)
    if not _is_conclusive(old.match):
        # A partial run's clear failure stands until the whole run is there.
        stands = _counts(old.match) and not (_is_conclusive(new.match) or is_failure)
        return "refuse" if stands else "replace"
    if is_failure and old.match.verdict != "fail":
        return "replace"
    if not new.report.readings[0].agrees_with(old.report.readings[0]):
        return "refuse"
    has_more, has_less = new.detail > old.detail, not new.detail >= old.detail
    if has_less:
        return "keep"
    if old.match.verdict == "fail":
        is_better = has_more and is_failure and _is_conclusive(new.match)
    elif old.match.verdict == "pass":
        is_better = has_more or new.match.verdict != "pass"
    else:
        is_mended = _is_withheld(old.match) and new.report.has_readings_of(old.report)
        is_better = _is_conclusive(new.match) and (has_more or is_mended)
    return "replace" if is_better else "keep"


def _is_conclusive(match: ImportedVerdict) -> bool:
    """Whether both runs are comparable and whole, and the candidate's answers are its own."""
    codes = {finding.code for finding in match.findings}
    may_be_cached = "shared-cache" in codes and match.verdict == "undecided"
    return not (match.verdict == "incomparable" or "partial-run" in codes or may_be_cached)


def _counts(match: ImportedVerdict) -> bool:
    """Whether the run is conclusive, or fails by more than noise although it is partial."""
    is_clear = any(each.verdict == "fail" and not each.close for each in match.results)
    return _is_conclusive(match) or (match.verdict == "fail" and is_clear)


def _is_withheld(match: ImportedVerdict) -> bool:
    """Whether a fault in the evaluation, such as cut-off answers, leaves the verdict undecided.

    A more accurate recipe would not mend that, so the planner must not take it for a failure.
    """
    is_noisy = any(each.imprecise or each.items_needed for each in match.results)
    return match.verdict == "undecided" and not is_noisy


def _not_counted(code: str, name: str, match: ImportedVerdict | None) -> Finding:
    if not match:
        fix = "Run it on this checkpoint and on the baseline, and import both runs."
        return warning(code, f"No results on {name} are imported yet.", fix)
    partial = (each.message for each in match.findings if each.code == "partial-run")
    cause = next(partial, match.reason)
    if match.results and (drop := describe_drop(match.results[0])) not in cause:
        cause += f" The drop is {drop}."
    fix = "Mend that and import them again."
    if _is_conclusive(match):
        fix = "The score stands. Its samples, or a tokenizer, can still be imported."
    return warning(code, f"The imported results on {name} do not count. {cause}", fix)
