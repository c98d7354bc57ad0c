"""Read a search's amendments: who changed what, and whether that came after the results."""

from collections.abc import Iterator, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront.core.base import Finding, warning
from quantfront.core.states import HALTED
from quantfront.core.units import counted
from quantfront.schemas.amendments import Amendment
from quantfront.store.amendments import AmendmentRow
from quantfront.store.models import CandidateRow, JobRow, SearchRow

LOOSENED = "loosened-after-results"  # the code of a finding


def of_search(session: Session, search_id: int) -> list[Amendment]:
    """Return a search's amendments, oldest first."""
    query = select(AmendmentRow, JobRow).outerjoin(JobRow, JobRow.id == AmendmentRow.job_id)
    theirs = query.where(AmendmentRow.search_id == search_id).order_by(AmendmentRow.id)
    return [show(row, job) for row, job in session.execute(theirs)]


def show(row: AmendmentRow, job: JobRow | None = None) -> Amendment:
    """Convert an amendment's row to an API object. `job` is the one that reads its tasks."""
    state, problem = row.state, row.problem
    if state == "pending" and job and job.state in HALTED:
        state, problem = "refused", f"Job {job.id} did not read its tasks. {job.message}"
    sentences = [f"By {_signature(row)}:", *(change.text for change in row.changes)]
    if row.reason:
        sentences.append(f"Reason: {row.reason}")
    return Amendment(
        id=row.id,
        state=state,
        author=row.author,
        reason=row.reason,
        created_at=row.created_at,
        changes=row.changes,
        verdicts=row.verdicts,
        scored=row.scored,
        loosened=bool(row.scored) and any(change.loosens for change in row.changes),
        job_id=row.job_id,
        problem=problem,
        summary=" ".join(sentences),
    )


def results_in_view(session: Session, search: SearchRow | None) -> int:
    """Count a search's candidates with results. A clone that has none counts its original's."""
    while search:
        rows = session.scalars(select(CandidateRow).filter_by(search_id=search.id))
        if count := sum(bool(row.verdict or row.screen) for row in rows):
            return count
        search = session.get(SearchRow, search.cloned_from) if search.cloned_from else None
    return 0


def findings(session: Session, search_id: int) -> list[Finding]:
    """Return the warnings that a search's amendments call for."""
    return list(findings_in(of_search(session, search_id)))


def findings_in(history: Sequence[Amendment]) -> Iterator[Finding]:
    """Yield a warning for each loosening after results, and one if the last amendment failed."""
    for each in history:
        if each.state == "applied" and each.loosened:
            yield _loosened(each)
    if history and (last := history[-1]).state == "refused":
        yield warning(
            "amendment-refused",
            f"The amendment by {_signature(last)} was not applied. {last.problem}",
            "The earlier settings still hold. Amend the search again.",
        )


def _loosened(amendment: Amendment) -> Finding:
    sentences = [
        f"The search was amended by {_signature(amendment)}, after results had come for "
        f"{counted(amendment.scored, 'candidate')}.",
        *(change.text for change in amendment.changes if change.loosens),
    ]
    if passes := [f"#{v.candidate_id}" for v in amendment.verdicts if v.after == "pass"]:
        sentences.append(f"That gave a pass to {', '.join(passes)}.")
    if amendment.reason:
        sentences.append(f"Reason: {amendment.reason}")
    return warning(
        LOOSENED,
        " ".join(sentences),
        "Settings that were chosen with the results in view are weaker evidence. Check that they "
        "are what the deployment needs.",
    )


def _signature(amendment: AmendmentRow | Amendment) -> str:
    return f"{amendment.author} on {amendment.created_at:%Y-%m-%d at %H:%M} UTC"
