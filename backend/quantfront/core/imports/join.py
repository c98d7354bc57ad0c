"""Join the results that were imported for a search's own checkpoint to its candidate's verdict.

An import can settle only a benchmark that the spec marks as imported. On any other, it can take a
pass away and never grant one.
"""

from collections.abc import Mapping, Sequence

from quantfront.core.base import Finding, warning
from quantfront.core.evaluation.comparison import describe_drop
from quantfront.core.evaluation.verdict import Assessment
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
        if match and match.counts and not match.is_withheld:
            unverified = (_NEVER_SEEN, *match.unverified)
            counted.append(match.model_copy(update={"unverified": unverified}))
        else:
            awaited[name] = _not_counted("unscored", name, match)
    for name, match in extra.items():
        if not match.counts or match.verdict == "undecided":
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


def _not_counted(code: str, name: str, match: ImportedVerdict | None) -> Finding:
    if not match:
        fix = "Run it on this checkpoint and on the baseline, and import both runs."
        return warning(code, f"No results on {name} are imported yet.", fix)
    partial = (each.message for each in match.findings if each.code == "partial-run")
    cause = next(partial, match.reason)
    if match.results and (drop := describe_drop(match.results[0])) not in cause:
        cause += f" The drop is {drop}."
    fix = "Fix that and import them again."
    if match.is_conclusive:
        fix = "The score stands. Its samples, or a tokenizer, can still be imported."
    return warning(code, f"The imported results on {name} do not count. {cause}", fix)
