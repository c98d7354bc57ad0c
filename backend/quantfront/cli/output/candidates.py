"""Print one candidate, with its scores and its measured speed."""

from collections.abc import Iterator

from quantfront import schemas
from quantfront.cli.output.terminal import drop_cell, write, write_findings, write_table
from quantfront.core.evaluation.speed import Speed, SpeedReport
from quantfront.core.evaluation.verdict import BenchmarkResult
from quantfront.core.units import format_bytes, moment
from quantfront.services.reports import wording


def print_candidate(candidate: schemas.Candidate) -> None:
    verdict = f"{candidate.verdict}, {candidate.evidence_kind}. " if candidate.verdict else ""
    write(f"#{candidate.id} {candidate.name}: {verdict}{candidate.verdict_reason}")
    write_table(
        ("Benchmark", "Baseline", "Candidate", "Drop (95% interval)", "Scores"),
        [
            (
                f"{each.name}\n{wording.metric_of(each)}" if each.questions else each.name,
                each.shown(each.baseline),
                each.shown(each.score),
                drop_cell(each),
                _origin(candidate, each),
            )
            for each in candidate.benchmarks
        ],
    )
    if candidate.served and candidate.served.answered:
        write(f"The candidate passed the smoke check in {candidate.served.server}.")
    if candidate.speed:
        _print_speed(candidate.speed)
    write_findings(candidate.findings)
    if candidate.serve_command:
        write(f"To serve it: {candidate.serve_command}")


def print_candidate_in_full(candidate: schemas.Candidate) -> None:
    """Print a candidate's scores, and all else that a decision on it needs."""
    print_candidate(candidate)
    if candidate.verdict:
        label, meaning = wording.certainty(candidate)
        write(f"{label}. {meaning} {wording.scored(candidate)}")
    details = {"Search": str(candidate.search_id), "Why it was chosen": candidate.reason}
    details |= wording.recipe_of(candidate)
    details |= {name: f"{value:g}" for name, value in candidate.reported.items()}
    details["Unverified"] = (
        f"{', '.join(candidate.unverified)}. {candidate.unverified_reason}"
        if candidate.unverified
        else ""
    )
    details["Checkpoint"] = "pruned" if candidate.pruned else candidate.checkpoint_path or ""
    details["Error"] = candidate.files_problem or ""
    details["Standing"] = candidate.decision or ""
    details["Promoted for"] = ", ".join(candidate.promoted_for)
    for label, value in details.items():
        if value:
            write(f"{label}: {value}")
    write_table(
        ("Decision", "By", "When", "Reason"),
        [
            (
                _action(each),
                each.author,
                moment(each.created_at),
                each.reason,
            )
            for each in candidate.decisions
        ],
    )


def _origin(candidate: schemas.Candidate, result: BenchmarkResult) -> schemas.EvidenceKind:
    if result.served:
        return "served"
    return "imported" if result.imported or candidate.evidence_kind == "imported" else "simulated"


def _action(decision: schemas.Decision) -> str:
    target = f" for {decision.target}" if decision.target else ""
    return f"{decision.action}{target}{', as an override' if decision.override else ''}"


def _print_speed(report: SpeedReport) -> None:
    speed = report.candidate
    load = f"{speed.concurrency} at once" if speed.concurrency else "no set concurrency"
    write(
        f"Measured by {speed.source}: {speed.input_tokens:,.0f} tokens in, "
        f"{speed.output_tokens:,.0f} out, {load}. Times are {speed.statistic}s."
    )
    headings = ("", "Prefill", "Decode", "Output tokens/s", "Candidate's ratio", "Weights", "GPUs")
    write_table(headings, list(_speed_rows(report)))


def _speed_rows(report: SpeedReport) -> Iterator[tuple[str, ...]]:
    def formatted(value: float | None, form: str) -> str:
        return "" if value is None else form.format(value)

    measured: tuple[tuple[str, Speed | None, float | None], ...] = (
        ("Candidate", report.candidate, None),
        ("Baseline", report.baseline, report.to_baseline),
        ("In use today", report.current, report.to_current),
    )
    for label, speed, ratio in measured:
        if speed:
            yield (
                label,
                formatted(speed.prefill_ms, "{:,.1f} ms"),
                formatted(speed.decode_ms, "{:,.2f} ms"),
                f"{speed.output_tokens_per_second:,.1f}",
                formatted(ratio, "{:.2f}×"),
                format_bytes(speed.weights_bytes) if speed.weights_bytes else "",
                formatted(speed.gpus, "{}"),
            )
    if rate := report.estimated_tokens_per_second:
        ratio_text = formatted(report.estimated_to_baseline, "{:.2f}×")
        yield "Estimate, for the target's GPU", "", "", f"{rate:,.1f}", ratio_text, "", ""
