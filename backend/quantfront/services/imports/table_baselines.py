"""Check that an imported table of scores was measured like the baseline it is compared with."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from quantfront.core.base import Finding, warning
from quantfront.core.imports import baseline_rows
from quantfront.core.imports.scores import ImportedScore
from quantfront.core.quantization.releases import ReleaseFormat
from quantfront.interop.results.benchmark_scores import readings_like
from quantfront.interop.results.run import Run

NOT_COMPARABLE = (
    "The table was measured differently, so its rows cannot be judged against this baseline. "
    "Judge them against the table's own baseline, in another search or comparison."
)


@dataclass(frozen=True)
class TableCheck:
    """The rows of a table of scores that are its own baseline, or a reason to refuse it."""

    own_rows: list[Run]  # the table's baseline rows, which are not imported as candidates
    findings: tuple[Finding, ...] = ()
    refusal: str | None = None


def check_table(
    rows: Sequence[Run],
    baseline: Sequence[tuple[ImportedScore, float]],
    models: Collection[str],
    baseline_name: str | None,
    candidate_name: str | None,
    released: Collection[ReleaseFormat] = (),
) -> TableCheck:
    """Find a table's baseline rows, and check that they agree with the real baseline.

    `baseline` lists the baseline's deciding score and the limit for each benchmark. `models` are
    the names that the baseline is known by, and `released` its formats if it is quantized.
    """
    others = [row for row in rows if row.name.casefold() != (candidate_name or "").casefold()]
    own = [row for row in others if row.name.casefold() == (baseline_name or "").casefold()]
    own = own or [
        row for row in others if baseline_rows.names_the_baseline(row.name, models, released)
    ]
    if not own:
        unclear = [row for row in others if not baseline_rows.names_a_format(row.name, released)]
        message = (
            "The candidate's table has no row for the baseline, so nothing shows that the two were "
            "measured in the same way."
        )
        fix = "If they were measured together, add that row, or give its name."
        finding = warning("no-baseline-row", message, fix)
        refusal = _possible_baseline(unclear, rows, baseline) if len(rows) > 1 else None
        return TableCheck([], (finding,), refusal)
    gaps = [_disagreement(row, baseline) for row in own]
    agreeing = [row for row, gap in zip(own, gaps, strict=True) if not gap]
    # A baseline row with no score on these benchmarks trivially agrees, so it must not outweigh
    # another baseline row that disagrees.
    if any(gaps) and not any(_pairs(row, baseline) for row in agreeing):
        return TableCheck([], refusal=f"{next(filter(None, gaps))} {NOT_COMPARABLE}")
    if refusal := _possible_baseline(own, rows, baseline):
        return TableCheck([], refusal=refusal)
    if baseline_name:
        return TableCheck(agreeing)
    message = f"The table's {', '.join(row.name for row in agreeing)} is taken for the baseline."
    fix = "To judge that row as a candidate, give its name."
    return TableCheck(agreeing, (warning("baseline-row", message, fix),))


def _possible_baseline(
    suspects: Sequence[Run], rows: Sequence[Run], baseline: Sequence[tuple[ImportedScore, float]]
) -> str | None:
    """Return a reason to refuse a table of scores if it may have its own, higher-scoring baseline.

    `suspects` are the rows that could be that baseline. Such a row matters only if a candidate that
    passes now could fail against it.
    """
    for ours, limit in baseline:
        scores = {row.name: found[0] for row in rows if (found := readings_like(row, ours))}
        # Of the rows that pass, the lowest is the first to fail against a higher baseline.
        passing = (each for each in scores.values() if baseline_rows.drop(ours, each) < limit)
        lowest = max(passing, key=partial(baseline_rows.drop, ours), default=ours)
        for name in (row.name for row in suspects if row.name in scores):
            gap = baseline_rows.disagreement(name, scores[name], ours)
            if gap and baseline_rows.could_hide_a_loss(scores[name], ours, lowest, limit):
                return (
                    f"{gap} If that row is the table's own baseline, its rows cannot be judged "
                    "against this one. If it is a candidate, add the baseline's row to the table, "
                    "and give that row's name."
                )
    return None


def _disagreement(row: Run, baseline: Sequence[tuple[ImportedScore, float]]) -> str | None:
    gaps = (baseline_rows.disagreement(row.name, *pair) for pair in _pairs(row, baseline))
    return next(filter(None, gaps), None)


def _pairs(
    row: Run, baseline: Sequence[tuple[ImportedScore, float]]
) -> list[tuple[ImportedScore, ImportedScore]]:
    """Pair a row's score with the baseline's, on each benchmark that the row has."""
    found = ((readings_like(row, ours), ours) for ours, _ in baseline)
    return [(theirs[0], ours) for theirs, ours in found if theirs]
