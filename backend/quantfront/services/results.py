"""Record what a step found."""

from collections import defaultdict

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from quantfront.core import steps
from quantfront.core.assessment import NOT_FINITE, assess
from quantfront.core.base import digest, errors_in
from quantfront.core.evidence import Round
from quantfront.core.verdict import Assessment
from quantfront.services import events, mixing
from quantfront.services.queueing import Queue
from quantfront.store.artifacts import Artifacts
from quantfront.store.models import CandidateRow, JobRow, ProfileRow, RoundRow, SearchRow


def record(session: Session, job: JobRow, result: steps.StepResult, artifacts: Artifacts) -> None:
    if job.search_id is None:
        assert isinstance(result, steps.ProfileResult)
        session.execute(
            update(ProfileRow).filter_by(job_id=job.id).values(structure=result.structure)
        )
        return
    search = session.get_one(SearchRow, job.search_id)
    match result:
        case steps.ProfileResult():
            search.structure, search.shipped = result.structure, result.shipped
            _pin_tasks(search, result, artifacts)
        case steps.SensitivityResult():
            search.sensitivity = result.sensitivity
        case steps.QuantizeResult():
            candidate = session.get_one(CandidateRow, job.candidate_id)
            if candidate.checkpoint and candidate.checkpoint.digest != result.checkpoint.digest:
                candidate.reported, candidate.screen = {}, None  # they were of other weights
            candidate.checkpoint, candidate.pruned = result.checkpoint, False
            _reassess(session, search, candidate, artifacts)
            if not candidate.assessment and not errors_in(result.checkpoint.findings):
                Queue(session, search).first_look(candidate)
        case steps.EvaluateResult():
            candidate = session.get_one(CandidateRow, job.candidate_id)
            _add_rounds(session, job, result)
            candidate.screen = result.screen or candidate.screen
            _reassess(session, search, candidate, artifacts)
            judged = candidate.assessment
            outcome = f"{judged.verdict}. {judged.reason}" if judged else "screened out."
            if candidate.selection == "baseline":
                search.source_folder, outcome = result.source_folder, "scored."
                candidate.findings = result.findings
            message = f"{candidate.name}: {outcome}"
            events.emit(session, search.id, "candidate.scored", message, candidate_id=candidate.id)


def _pin_tasks(search: SearchRow, result: steps.ProfileResult, artifacts: Artifacts) -> None:
    unread, benchmarks = search.target, []
    for asked in unread.benchmarks:
        text = [asked.model_copy(update={"chance": 1 / result.structure.vocabulary})]
        benchmarks += (
            [t.benchmark for t in result.tasks if t.asked == asked.name] if asked.task else text
        )
    read = unread.model_copy(update={"benchmarks": tuple(benchmarks)})
    search.drafts = mixing.drafts_with_tasks(search.drafts, unread, read, artifacts)
    calibration = mixing.with_tasks(unread.calibration, unread, read, artifacts)
    search.target = read.model_copy(update={"calibration": calibration})


def _add_rounds(session: Session, job: JobRow, result: steps.EvaluateResult) -> None:
    request = job.request
    assert isinstance(request, steps.EvaluateRequest)
    answered = list(zip(request.rounds, result.rounds, strict=False))
    for asked, scored in answered:
        if not asked.index:  # a whole first round takes the place of one that was cut short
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


def _reassess(
    session: Session, search: SearchRow, candidate: CandidateRow, artifacts: Artifacts
) -> None:
    """Only scores of these very files count, so a rebuild that differs starts afresh."""
    query = select(RoundRow).filter_by(candidate_id=candidate.id).order_by(RoundRow.index)
    if candidate.checkpoint:
        query = query.filter_by(checkpoint=candidate.checkpoint.digest)
    rounds = defaultdict(list)
    for row in session.scalars(query):
        before, after = artifacts.outcomes(row.baseline), artifacts.outcomes(row.evaluation)
        rounds[row.benchmark].append(Round(purpose=row.purpose, baseline=before, candidate=after))
    target = search.target
    rows = select(func.count()).where(CandidateRow.search_id == search.id)
    standard = target.standard.among(session.scalars(rows).one() - 1 + len(search.drafts))
    candidate.assessment = assess(target.benchmarks, standard, rounds) if rounds else None
    if candidate.screen and candidate.screen.kl is None:
        candidate.assessment = Assessment(
            verdict="incomparable", reason=f"In the screen, {NOT_FINITE}."
        )
    candidate.evidence = digest(candidate.evidence, candidate.checkpoint, candidate.assessment)
