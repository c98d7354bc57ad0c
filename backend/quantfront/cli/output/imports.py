"""Print a comparison of two evaluation runs, and what an import added."""

from collections.abc import Sequence
from functools import partial

from rich.table import Table
from rich.text import Text

from quantfront import schemas
from quantfront.cli.output.terminal import (
    VERDICT_COLOURS,
    drop_cell,
    fits,
    new_table,
    plain,
    report,
    standard_output,
    write,
    write_findings,
)
from quantfront.core.evaluation.output_length import Verbosity
from quantfront.core.evaluation.verdict import BenchmarkResult
from quantfront.services.reports import wording


def report_import(result: schemas.Import, as_json: bool, is_preview: bool = False) -> None:
    """Print what an import added, or in a preview would add, as text or JSON."""
    report(result, as_json, partial(_print_import, is_preview=is_preview))


def print_comparison(result: schemas.RunComparison) -> None:
    write(f"{result.candidate} against {result.baseline}")
    if result.benchmarks:
        wide = _wide_table(result.benchmarks)
        standard_output().print(wide if fits(wide) else _narrow_table(result.benchmarks))
    for each in result.benchmarks:
        if each.verbosity:
            write(f"{each.name}: {_describe_output_length(each.verbosity)}")
        if each.items_needed and each.verdict == "undecided" and each.items_needed > (each.n or 0):
            write(f"{each.name}: at this drop, about {each.items_needed:,} items would decide.")
            if each.method == "unpaired":
                write("Far fewer may do if you give both runs' samples, which pair the items.")
    write_findings(result.findings)
    if result.unverified:
        write(f"Unverified: {', '.join(result.unverified)}.")
    write(f"{result.verdict.capitalize()}. {result.reason}")


def _wide_table(results: Sequence[BenchmarkResult]) -> Table:
    scores = ("Baseline", "Candidate", "Drop (95% interval)")
    table = new_table("Benchmark", "Metric", *scores, "n", "Lost", "Gained", "Verdict")
    for each in results:
        table.add_row(
            plain(each.name),
            plain(wording.metric_of(each)),
            each.shown(each.baseline),
            each.shown(each.score),
            drop_cell(each),
            *("" if count is None else f"{count:,}" for count in (each.n, each.lost, each.gained)),
            _verdict_cell(each),
        )
    return table


def _narrow_table(results: Sequence[BenchmarkResult]) -> Table:
    table = new_table("Benchmark", "Baseline,\ncandidate", "Drop (95% interval)", "Verdict")
    for each in results:
        counts = {"n": each.n, "lost": each.lost, "gained": each.gained}
        known = ", ".join(
            f"{name} {count:,}" for name, count in counts.items() if count is not None
        )
        table.add_row(
            plain(f"{each.name}\n{wording.metric_of(each)}"),
            f"{each.shown(each.baseline)}\n{each.shown(each.score)}",
            f"{drop_cell(each)}\n{known}",
            _verdict_cell(each),
        )
    return table


def _verdict_cell(result: BenchmarkResult) -> Text:
    verdict = f"{result.verdict}, close" if result.close else result.verdict
    return Text(verdict, VERDICT_COLOURS[result.verdict])


def _describe_output_length(verbosity: Verbosity) -> str:
    before, after = verbosity.baseline, verbosity.candidate
    parts = [f"{verbosity.unit} per answer {before.length:.0f} → {after.length:.0f}"]
    for name, was, now in (
        ("empty", before.empty, after.empty),
        ("unfinished", before.unfinished, after.unfinished),
        ("looping", before.loops, after.loops),
        ("cut off", before.cut_off, after.cut_off),
    ):
        if was is not None and now is not None:
            parts.append(f"{name} {was:.0%} → {now:.0%}")
    if before.cut_off is None or after.cut_off is None:
        parts.append("cut off: unknown without --tokenizer and a stated token cap")
    return f"{'; '.join(parts)}."


def _print_import(result: schemas.Import, is_preview: bool) -> None:
    if result.baseline:
        verb = "would be" if is_preview else "is"
        write(f"The baseline {verb} stored for {', '.join(result.baseline)}.")
    elif not result.candidates and not result.baseline_changes:
        write("The baseline was there already.")
    if result.baseline_changes:
        write(f"The baseline: {'; '.join(result.baseline_changes)}.")
    for each in result.candidates:
        number = f"#{each.candidate_id} " if each.candidate_id else ""
        if each.joined:
            joined = "would join" if is_preview else "joined"
            subject = (
                f"The results {'had already joined' if each.repeat else joined} {number}{each.name}"
            )
        else:
            subject = f"{number}{each.name}{' was there already' if each.repeat else ''}"
        write(f"{subject}: {each.verdict}. {each.reason}")
        if each.figures:
            figures = ", ".join(f"{name} {value:.15g}" for name, value in each.figures.items())
            write(f"  Cost figures: {figures}.")
        if each.changes:
            write(f"  Changes: {'; '.join(each.changes)}.")
    write_findings(result.findings)
    if is_preview:
        write("This is a preview. Nothing was stored.")
