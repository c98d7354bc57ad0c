"""Record what a step found."""

from collections import defaultdict

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from quantfront.core import steps
from quantfront.core.base import digest, errors_in
from quantfront.core.evidence import Round
from quantfront.core.verdict import assess
from quantfront.services import events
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
        case steps.SensitivityResult():
            search.sensitivity = result.sensitivity
        case steps.QuantizeResult():
            candidate = session.get_one(CandidateRow, job.candidate_id)
            if candidate.checkpoint and candidate.checkpoint.digest != result.checkpoint.digest:
                candidate.reported = {}  # they were measured on other weights
            candidate.checkpoint, candidate.pruned = result.checkpoint, False
            _reassess(session, search, candidate, artifacts)
            if not candidate.assessment and not errors_in(result.checkpoint.findings):
                Queue(session, search).first_look(candidate)
        case steps.EvaluateResult():
            candidate = session.get_one(CandidateRow, job.candidate_id)
            _add_rounds(session, job, result)
            _reassess(session, search, candidate, artifacts)
            assert candidate.assessment
            outcome = f"{candidate.assessment.verdict}. {candidate.assessment.reason}"
            if candidate.selection == "baseline":
                search.source_folder, outcome = result.source_folder, "scored."
            message = f"{candidate.name}: {outcome}"
            events.emit(session, search.id, "candidate.scored", message, candidate_id=candidate.id)


def _add_rounds(session: Session, job: JobRow, result: steps.EvaluateResult) -> None:
    request = job.request
    assert isinstance(request, steps.EvaluateRequest)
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
        for asked, scored in zip(request.rounds, result.rounds, strict=True)
    )


def _reassess(
    session: Session, search: SearchRow, candidate: CandidateRow, artifacts: Artifacts
) -> None:
    """Only scores of these very files count, so a rebuild that differs starts afresh."""
    assert search.structure
    query = select(RoundRow).filter_by(candidate_id=candidate.id).order_by(RoundRow.index)
    if candidate.checkpoint:
        query = query.filter_by(checkpoint=candidate.checkpoint.digest)
    rounds = defaultdict(list)
    for row in session.scalars(query):
        before, after = artifacts.outcomes(row.baseline), artifacts.outcomes(row.evaluation)
        rounds[row.benchmark].append(Round(purpose=row.purpose, baseline=before, candidate=after))
    benchmarks, vocabulary = search.target.benchmarks, search.structure.vocabulary
    candidate.assessment = assess(benchmarks, rounds, vocabulary) if rounds else None
    candidate.evidence = digest(candidate.evidence, candidate.checkpoint, candidate.assessment)
