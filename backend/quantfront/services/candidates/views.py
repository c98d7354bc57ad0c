"""Convert candidates' and decisions' rows to the objects that the API and the pages show."""

from collections.abc import Iterable, Sequence

from quantfront import schemas
from quantfront.core.base import errors_in
from quantfront.core.deployment.runtime_rules import needs_marlin
from quantfront.core.evaluation.outcomes import COLLAPSE_KL, Screen
from quantfront.core.evaluation.verdict import BenchmarkResult
from quantfront.core.quantization.formats import FORMATS
from quantfront.core.search.frontier import frontier
from quantfront.core.states import HALTED, Stage, Standing
from quantfront.services.candidates.decisions import (
    has_same_figures,
    obstacles,
    rerun_items,
    why_unverified,
)
from quantfront.services.searches.controls import approve_obstacle
from quantfront.store.artifacts.blobs import StoreUnavailable
from quantfront.store.artifacts.store import Artifacts
from quantfront.store.models import CandidateRow, DecisionRow
from quantfront.store.portfolio import Portfolio

_UNSTARTED: dict[Stage, str] = {
    "proposed": "Proposed. The candidate waits to be approved or dismissed.",
    "waiting": "Not begun: cheaper candidates go first, while worker time is left.",
    "dismissed": "Dismissed.",
}
_ONLY_SCREENED = (
    "Not scored. It passed the KL screen, and is scored only if no cheaper candidate passes. Rerun "
    "it to score it now."
)


def show(
    portfolio: Portfolio, rows: Iterable[CandidateRow], artifacts: Artifacts
) -> list[schemas.Candidate]:
    """Convert candidates' rows to API objects, marking those on the search's Pareto frontier."""
    points = {
        row.id: (cost, limiting.share_of_limit)
        for row in portfolio.candidates.values()
        if row.assessment
        and row.assessment.verdict != "incomparable"
        and not portfolio.is_rejected(row.id)
        and (limiting := row.assessment.limiting)
        and (cost := portfolio.cost(row)) is not None
    }
    best = frontier(points)
    return [_candidate(portfolio, row, artifacts, row.id in best) for row in rows]


def _candidate(
    portfolio: Portfolio, row: CandidateRow, artifacts: Artifacts, on_frontier: bool
) -> schemas.Candidate:
    checkpoint, is_baseline = row.checkpoint, row.selection == "baseline"
    results = row.assessment.benchmarks if row.assessment else ()
    limiting = row.assessment.limiting if row.assessment else None
    judged = None if is_baseline else row.assessment
    path = artifacts.checkpoint_address(checkpoint) if checkpoint and not row.pruned else None
    promoted_for = sorted(portfolio.promotions_of(row.id))
    is_chosen = promoted_for or row.id == portfolio.search.recommended_id
    served, speed = row.served, portfolio.speed(row)
    return schemas.Candidate(
        id=row.id,
        search_id=row.search_id,
        name=row.name,
        selection=row.selection,
        reason=row.reason,
        stage=portfolio.stage(row),
        author=row.author,
        parent_id=row.parent_id,
        axis=row.axis,
        coverage=row.coverage,
        families=row.families or {},
        bits=row.bits,
        active_bytes=row.active_bytes,
        cost=portfolio.cost(row),
        estimates=row.cost,
        reported=row.reported,
        per_answer=_per_answer(portfolio, row, results),
        setup=row.setup,
        calibration_tokens=checkpoint.calibration_tokens if checkpoint else None,
        checkpoint_path=portfolio.search.source_folder if is_baseline else path or row.location,
        pruned=row.pruned,
        files_problem=files_problem(row, artifacts) if is_chosen else None,
        checkpoint_digest=checkpoint.digest if checkpoint else None,
        findings=tuple(
            finding
            for part in (row, checkpoint, judged, served, speed)
            if part
            for finding in part.findings
        )
        + portfolio.failed_verifications.findings(checkpoint),
        fault=row.fault,
        serve_command=_command_to_serve(portfolio, row, path, artifacts) if path else None,
        served=served,
        speed=speed,
        verdict=row.verdict,
        verdict_reason=judged.reason if judged else _why_no_verdict(portfolio, row),
        close=bool(judged and judged.close),
        confirmed=bool(results) and all(result.confirmed for result in results),
        benchmarks=tuple(map(_against_itself, results)) if is_baseline else results,
        kl=row.screen.kl if row.screen else None,
        general_kl=row.screen.general_kl if row.screen else None,
        trace_kl=row.screen.trace_kl if row.screen else None,
        screened_out=bool(row.screen and row.screen.stops and not row.assessment),
        evidence_kind=_evidence_kind(row),
        unverified=row.unverified,
        unverified_reason=why_unverified(row),
        scored_on=row.assessment.scored_on if row.assessment else (),
        awaits_imports=judged.awaits if judged else (),
        limiting_benchmark=limiting.name if limiting else None,
        on_frontier=on_frontier,
        decision=standing(portfolio, row.id),
        promoted_for=promoted_for,
        default_target=portfolio.default_target,
        decisions=[show_decision(each, row) for each in portfolio.decisions_of[row.id]],
        evidence=row.evidence_version,
        obstacles={
            action: obstacles(portfolio, row, action) for action in ("promote", "rerun", "reject")
        },
        approve_obstacle=approve_obstacle(portfolio, row) if row.stage in _UNSTARTED else None,
        can_override=obstacles(portfolio, row, "promote")
        != obstacles(portfolio, row, "promote", override=True),
        rerun_items=sum(rerun_items(portfolio, row).values()),
        job_ids=[job.id for job in portfolio.jobs_of[row.id]],
    )


def files_problem(row: CandidateRow, artifacts: Artifacts) -> str | None:
    """Return a message on how a candidate's checkpoint is damaged, or None if it is not.

    This may hash large files, so do not call it inside a database transaction.
    """
    if not row.checkpoint or row.pruned:
        return None
    try:
        damage = artifacts.damage(row.checkpoint)
    except StoreUnavailable as error:  # the rest of a page needs only the database
        return f"The checkpoint's files cannot be checked now. {error}"
    return damage and f"{damage} Rebuild the checkpoint before you serve it."


def show_decision(decision: DecisionRow, row: CandidateRow) -> schemas.Decision:
    return schemas.Decision(
        action=decision.action,
        target=decision.target,
        author=decision.author,
        reason=decision.reason,
        override=decision.override,
        acknowledged=decision.acknowledged,
        verdict=decision.assessment.verdict if decision.assessment else None,
        figures=decision.reported or {},
        stale=decision.assessment != row.assessment or not has_same_figures(decision, row),
        created_at=decision.created_at,
    )


def _evidence_kind(row: CandidateRow) -> schemas.EvidenceKind:
    if row.kind == "imported":
        return "imported"
    judged = row.assessment
    is_served = judged and (judged.check_id or any(result.served for result in judged.benchmarks))
    return "served" if is_served else "simulated"


def _command_to_serve(
    portfolio: Portfolio, row: CandidateRow, path: str, artifacts: Artifacts
) -> str | None:
    """As `serve_command`, but a checkpoint in a bucket is first pulled, which verifies it."""
    if not artifacts.is_remote:
        return serve_command(portfolio, row, path)
    folder = f"./candidate-{row.id}"
    command = serve_command(portfolio, row, folder)
    return command and f"quantfront pull {row.id} {folder} && {command}"


def serve_command(portfolio: Portfolio, row: CandidateRow, path: str) -> str | None:
    """Return the command that serves a checkpoint, or None if its files failed a check (a gate).

    If the verdict came from a server, the command has that server's flags. Otherwise it has the
    flags of the latest server check, if that server answered.
    """
    flags = row.served.flags if row.served and row.served.answered else ()
    if row.assessment and row.assessment.check_id:
        flags = row.assessment.server_flags
    command = portfolio.destination.serve_command(
        path, row.has_fp8_cache, flags, _needs_marlin(row, portfolio.destination.runtime)
    )
    return None if row.gate_errors else command


def _needs_marlin(row: CandidateRow, runtime: str) -> bool:
    if runtime == "sglang" and row.setup and row.families and row.setup.dialect == "modelopt":
        labels = row.families.get("routed_experts", {})
        schemes = [each.scheme for each in FORMATS.values() if each.label in labels]
        return any(scheme and scheme.method == "w4a16-nvfp4" for scheme in schemes)
    return bool(row.checkpoint and needs_marlin(row.checkpoint.findings))


def _against_itself(result: BenchmarkResult) -> BenchmarkResult:
    """Return the baseline's result without an interval, since its drop is zero by definition."""
    unjudged = {"reason": "", "final": False, "items_needed": None, "certified_pp": None}
    return result.but(
        interval_pp=(0.0, 0.0), close=False, imprecise=False, verdict="pass", **unjudged
    )


def _per_answer(
    portfolio: Portfolio, row: CandidateRow, results: Sequence[BenchmarkResult]
) -> schemas.AnswerCost | None:
    """Return a candidate's cost per answer, on the benchmark where its answers grew the most."""
    output_stats = {result.name: result.verbosity for result in results if result.verbosity}
    if not output_stats:
        return None
    name, stats = max(output_stats.items(), key=lambda each: each[1].ratio)
    cost, baseline = map(portfolio.cost, (row, next(iter(portfolio.candidates.values()))))
    scaled = portfolio.answer_cost(row)
    return schemas.AnswerCost(
        benchmark=name,
        length_ratio=stats.ratio,
        cost=cost * stats.candidate.length if cost is not None and stats.unit == "tokens" else None,
        cost_ratio=scaled / baseline if scaled is not None and baseline else None,
    )


def _why_no_verdict(portfolio: Portfolio, row: CandidateRow) -> str:
    if row.assessment:
        return "The baseline is not judged."
    if errors := errors_in(row.findings):
        return f"Refused: {errors[0].message} {errors[0].fix}"
    if reason := portfolio.skip_reason(row):
        return f"Skipped. {reason}"
    if unstarted := _UNSTARTED.get(portfolio.stage(row)):
        return unstarted
    if errors := row.gate_errors:
        return f"Blocked by a gate: {errors[0].message}"
    job = portfolio.last_job(row.id)
    if row.screen and job and job.state == "succeeded":
        return _why_screened_out(row.screen) if row.screen.stops else _ONLY_SCREENED
    if job is None or job.state not in HALTED:
        return "Not scored yet."
    return f"The candidate's job did not finish, which says nothing about the recipe. {job.message}"


def _why_screened_out(screen: Screen) -> str:
    if screen.kl is None:
        return "Screened out: its KL divergence from the baseline is not finite."
    worst = max(screen.kl, screen.divergence)
    if screen.ceiling and worst <= COLLAPSE_KL:
        return (
            f"Screened out: its KL divergence is {screen.divergence:.3f}, and this search's "
            f"results predict a clear failure above {screen.ceiling:.3f}. Rerun it to score it "
            "anyway."
        )
    return f"Screened out: a KL divergence of {worst:.1f} from the baseline is a collapse."


def standing(portfolio: Portfolio, candidate_id: int) -> Standing | None:
    """Return whether a candidate is promoted, replaced or rejected. None if it is none of them."""
    if candidate_id not in portfolio.standing:
        return None
    if portfolio.is_rejected(candidate_id):
        return "rejected"
    return "promoted" if portfolio.promotions_of(candidate_id) else "replaced"
