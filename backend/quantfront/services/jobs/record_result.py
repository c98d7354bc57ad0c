"""Write a finished job's result to the database."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import delete, update
from sqlalchemy.orm import Session, undefer

from quantfront.core.base import errors_in
from quantfront.core.evaluation.benchmark import Benchmark, VerdictPolicy
from quantfront.core.evaluation.outcomes import ChunkRef
from quantfront.core.evaluation.sample_size import holding_out
from quantfront.core.jobs import messages
from quantfront.core.planning.recipe_drafts import RecipeDraft
from quantfront.core.search.spec import Target
from quantfront.services import events
from quantfront.services.candidates.assess import chunks_to_judge, reassess
from quantfront.services.checkpoints import server_checks, verifications
from quantfront.services.jobs.enqueue import JobQueue
from quantfront.services.searches import amendments, rescoring
from quantfront.services.specs import calibration_data
from quantfront.services.workspace import Workspace
from quantfront.store.artifacts.store import Artifacts, NotReadAhead
from quantfront.store.models import CandidateRow, JobRow, ProfileRow, RoundRow, SearchRow


@dataclass(frozen=True)
class Prepared:
    """All that recording a result needs from the artifact store, read before the lock is taken."""

    scores: Artifacts
    # For a job that changes its search's target or drafts: those as they were, and as they become.
    before: tuple[Target, list[RecipeDraft]] | None = None
    after: tuple[Target, list[RecipeDraft]] | None = None

    def apply_to(self, search: SearchRow) -> None:
        if not self.after or self.before != (search.target, list(search.drafts)):
            raise NotReadAhead
        search.target, search.drafts = self.after


def prepare(
    workspace: Workspace, job_id: int, result: messages.StepResult, *, thorough: bool
) -> Prepared:
    """Do the reading and writing of files for `record`. Call it with no lock held.

    `thorough` also reads the imported scores of the job's candidate, which are seldom needed.
    """
    artifacts, refs, search = workspace.artifacts, [], None
    with workspace.db.read() as session:
        session.autoflush = False
        job = session.get(JobRow, job_id)
        if job and job.state == "running" and job.candidate_id:
            candidate = session.get_one(CandidateRow, job.candidate_id)
            if isinstance(result, messages.QuantizeResult | messages.AdmitResult):
                candidate.checkpoint = result.checkpoint  # only in memory
            refs = chunks_to_judge(session, candidate, imported=thorough) + _chunks_in(result)
        elif job and job.state == "running" and job.search_id and not job.for_amendment:
            search = session.get_one(SearchRow, job.search_id, options=[undefer(SearchRow.drafts)])
    scores = artifacts.read_ahead(refs)
    if search and isinstance(result, messages.ProfileResult):
        after = _with_tasks(search, result, artifacts)
    elif search and isinstance(result, messages.SampleResult):
        after = _with_general_text(search, result, artifacts)
    else:
        return Prepared(scores)
    return Prepared(scores, (search.target, list(search.drafts)), after)


def _chunks_in(result: messages.StepResult) -> list[ChunkRef]:
    if not isinstance(result, messages.EvaluateResult | messages.ServeResult):
        return []
    rounds = [each for each in result.rounds if each]
    return [ref for each in rounds for ref in (*each.baseline.chunks, *each.candidate.chunks)]


def record(
    session: Session,
    job: JobRow,
    result: messages.StepResult,
    artifacts: Artifacts,
    prepared: Prepared,
) -> None:
    """Store a finished job's result, and recompute its candidate's verdict if it has one.

    `artifacts` is used only after the commit. Raises `NotReadAhead` if the search has changed since
    `prepare` in a way that matters.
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
            prepared.apply_to(search)
        case messages.SampleResult():
            prepared.apply_to(search)
        case messages.SensitivityResult():
            search.sensitivity = result.sensitivity
        case messages.QuantizeResult() | messages.AdmitResult():
            candidate = session.get_one(CandidateRow, job.candidate_id)
            _take_checkpoint(search, candidate, result)
            reassess(session, search, candidate, prepared.scores)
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
            reassess(session, search, candidate, prepared.scores)
            message = f"{candidate.name}: {_outcome(candidate)}"
            events.emit(session, search.id, "candidate.scored", message, candidate_id=candidate.id)
        case messages.ServeResult():
            server_checks.record(session, search, job, result, prepared.scores)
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


def _with_tasks(
    search: SearchRow, result: messages.ProfileResult, artifacts: Artifacts
) -> tuple[Target, list[RecipeDraft]]:
    """Return a search's target and drafts, now that a worker has read the tasks."""
    unread = search.target
    benchmarks = _read(unread.benchmarks, unread.verdict_policy, result)
    read = unread.model_copy(update={"benchmarks": tuple(benchmarks)})
    drafts = calibration_data.drafts_with_tasks(search.drafts, unread, read, artifacts)
    calibration = calibration_data.with_tasks(unread.calibration, unread, read, artifacts)
    return read.model_copy(update={"calibration": calibration}), drafts


def _with_general_text(
    search: SearchRow, result: messages.SampleResult, artifacts: Artifacts
) -> tuple[Target, list[RecipeDraft]]:
    """Return a search's target and drafts, now that a worker has sampled the model."""
    calibration = calibration_data.with_general_text(search.target.calibration, result, artifacts)
    drafts = calibration_data.following_default(search.drafts, calibration)
    return search.target.model_copy(update={"calibration": calibration}), drafts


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
