"""Write a finished job's result to the database."""

from collections.abc import Sequence

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from quantfront.core.base import errors_in
from quantfront.core.evaluation.benchmark import Benchmark, VerdictPolicy
from quantfront.core.evaluation.sample_size import holding_out
from quantfront.core.jobs import messages
from quantfront.core.quantization.calibration import Calibration
from quantfront.services import events
from quantfront.services.candidates.assess import reassess
from quantfront.services.checkpoints import server_checks, verifications
from quantfront.services.jobs.enqueue import JobQueue
from quantfront.services.searches import amendments, rescoring
from quantfront.services.specs import calibration_data
from quantfront.services.workspace import Workspace
from quantfront.store.artifacts.store import Artifacts
from quantfront.store.models import CandidateRow, JobRow, ProfileRow, RoundRow, SearchRow


def mix_calibration(
    workspace: Workspace, job_id: int, result: messages.StepResult
) -> Calibration | None:
    """Return a search's final calibration if this is its sample job. Call it with no lock held.

    Nothing else changes a search's calibration while that job runs.
    """
    if not isinstance(result, messages.SampleResult):
        return None
    with workspace.db.read() as session:
        search = session.scalar(select(SearchRow).join(JobRow).where(JobRow.id == job_id))
    if not search:  # it was deleted
        return None
    calibration = search.target.calibration
    return calibration_data.with_general_text(calibration, result, workspace.artifacts)


def record(
    session: Session,
    job: JobRow,
    result: messages.StepResult,
    artifacts: Artifacts,
    calibration: Calibration | None,
) -> None:
    """Store a finished job's result, and recompute its candidate's verdict if it has one.

    `calibration` is what `mix_calibration` returned for this result.
    """
    if isinstance(result, messages.VerifyResult):
        verifications.record(session, job.id, result.verification)
        return
    if job.search_id is None:
        assert isinstance(result, messages.ProfileResult)
        session.execute(
            update(ProfileRow).filter_by(job_id=job.id).values(structure=result.structure)
        )
        return
    search = session.get_one(SearchRow, job.search_id)
    match result:
        case messages.ProfileResult() if job.for_amendment:
            assert isinstance(job.request, messages.ProfileRequest)
            read = _read(job.request.tasks, search.target.verdict_policy, result)
            amendments.record_tasks(session, job, read, artifacts)
        case messages.ProfileResult():
            search.structure, search.shipped = result.structure, result.shipped
            _pin_tasks(search, result, artifacts)
        case messages.SampleResult():
            assert calibration
            search.target = search.target.model_copy(update={"calibration": calibration})
            search.drafts = calibration_data.following_default(search.drafts, calibration)
        case messages.SensitivityResult():
            search.sensitivity = result.sensitivity
        case messages.QuantizeResult() | messages.AdmitResult():
            candidate = session.get_one(CandidateRow, job.candidate_id)
            _take_checkpoint(search, candidate, result)
            reassess(session, search, candidate, artifacts)
            if not (candidate.assessment or candidate.gate_errors):
                queue = JobQueue(session, search)
                (queue.screen if search.target.screens_first else queue.first_look)(candidate)
        case messages.EvaluateResult():
            candidate = session.get_one(CandidateRow, job.candidate_id)
            _add_rounds(session, job, result)
            if result.screen or errors_in(result.findings):
                candidate.screen = result.screen
            if result.served and result.served.replaces(candidate.served):
                candidate.served = result.served
            if checkpoint := candidate.checkpoint:
                findings = tuple(dict.fromkeys(checkpoint.findings + result.findings))
                candidate.checkpoint = checkpoint.model_copy(update={"findings": findings})
            else:
                search.source_folder, candidate.findings = result.source_folder, result.findings
            reassess(session, search, candidate, artifacts)
            message = f"{candidate.name}: {_outcome(candidate)}"
            events.emit(session, search.id, "candidate.scored", message, candidate_id=candidate.id)
        case messages.ServeResult():
            server_checks.record(session, search, job, result, artifacts)
    rescoring.follow_up(session, search, job)


def _take_checkpoint(
    search: SearchRow,
    candidate: CandidateRow,
    result: messages.QuantizeResult | messages.AdmitResult,
) -> None:
    """Give a candidate its new checkpoint. If the weights changed, discard the old measurements."""
    checkpoint = result.checkpoint
    if (before := candidate.checkpoint) and before.digest == checkpoint.digest:
        # The files are the same, so the errors found when they were loaded still apply.
        findings = tuple(dict.fromkeys((*checkpoint.findings, *candidate.gate_errors)))
        checkpoint = checkpoint.model_copy(update={"findings": findings})
    elif before:  # these were measured on other weights
        candidate.reported = {}
        candidate.screen = candidate.served = candidate.speeds = None
    candidate.checkpoint, candidate.pruned = checkpoint, False
    if isinstance(result, messages.AdmitResult) and (admitted := result.admitted):
        candidate.cost, candidate.coverage = admitted.cost, admitted.coverage
        candidate.families = admitted.families
        candidate.bits, candidate.active_bytes = admitted.cost.bits, admitted.cost.active_bytes
        candidate.estimate = search.target.estimate(admitted.cost.figures)


def _outcome(candidate: CandidateRow) -> str:
    if candidate.selection == "baseline":
        return "scored."
    if errors := candidate.gate_errors:
        return f"blocked by a gate. {errors[0].message}"
    if judged := candidate.assessment:
        return f"{judged.verdict}. {judged.reason}"
    return (
        "passed the KL screen."
        if candidate.screen and not candidate.screen.stops
        else "screened out."
    )


def _pin_tasks(search: SearchRow, result: messages.ProfileResult, artifacts: Artifacts) -> None:
    """Update a search's benchmarks and calibration data, now that a worker has read the tasks."""
    unread = search.target
    benchmarks = _read(unread.benchmarks, unread.verdict_policy, result)
    read = unread.model_copy(update={"benchmarks": tuple(benchmarks)})
    search.drafts = calibration_data.drafts_with_tasks(search.drafts, unread, read, artifacts)
    calibration = calibration_data.with_tasks(unread.calibration, unread, read, artifacts)
    search.target = read.model_copy(update={"calibration": calibration})


def _read(
    unread: Sequence[Benchmark], policy: VerdictPolicy, result: messages.ProfileResult
) -> list[Benchmark]:
    """Complete benchmarks with what the profile job has read.

    An lm-eval task may expand into several benchmarks. A text benchmark gets its chance level,
    which is one over the vocabulary size.
    """
    benchmarks = []
    for asked in unread:
        if asked.task:
            own = [task.benchmark for task in result.tasks if task.asked == asked.name]
            benchmarks += own if asked.items else [holding_out(each, policy) for each in own]
        else:
            benchmarks.append(asked.model_copy(update={"chance": 1 / result.structure.vocabulary}))
    return benchmarks


def _add_rounds(session: Session, job: JobRow, result: messages.EvaluateResult) -> None:
    request = job.request
    assert isinstance(request, messages.EvaluateRequest)
    pairs = zip(request.rounds, result.rounds, strict=False)
    answered = [(asked, scored) for asked, scored in pairs if scored]
    for asked, scored in answered:
        if not asked.index:  # a complete first round replaces one that was stopped early
            same = {"checkpoint": scored.candidate.checkpoint, "benchmark": asked.benchmark.name}
            session.execute(
                delete(RoundRow).filter_by(candidate_id=job.candidate_id, index=0, **same)
            )
    session.add_all(
        RoundRow(
            candidate_id=job.candidate_id,
            checkpoint=scored.candidate.checkpoint,
            benchmark=asked.benchmark.name,
            index=asked.index,
            purpose=request.purpose,
            baseline=scored.baseline,
            evaluation=scored.candidate,
        )
        for asked, scored in answered
    )
