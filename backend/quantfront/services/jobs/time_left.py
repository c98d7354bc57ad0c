"""Estimate a running search's time left, from the timings of its jobs."""

from sqlalchemy import and_, select
from sqlalchemy.orm import Session

from quantfront import schemas
from quantfront.core.jobs.scheduling import eligible_slots
from quantfront.core.jobs.time_left import JobTiming, forecast
from quantfront.core.planning.state import CandidateState
from quantfront.core.units import counted
from quantfront.services.jobs import slots
from quantfront.services.searches.candidate_states import state_fields
from quantfront.store.models import CandidateRow, JobRow, SearchRow
from quantfront.store.portfolio import Portfolio
from quantfront.store.text_search import mentions

_ONLY_SCREENS = and_(JobRow.kind == "evaluate", mentions(JobRow.request, '"rounds":[]'))


def estimate(session: Session, search_id: int) -> schemas.TimeLeft | None:
    """Return the time left, or None if the search is not running or has measured no rate yet."""
    search = session.get(SearchRow, search_id)
    if not search or search.state != "running":
        return None
    online = slots.online(session)
    built = and_(JobRow.kind == "quantize", JobRow.candidate_id == CandidateRow.id)
    # An open page asks for this often, so the jobs' large requests are not read.
    columns = (JobRow.kind, JobRow.state, JobRow.seconds, JobRow.progress, JobRow.rate)
    jobs = select(*columns, JobRow.needs, _ONLY_SCREENS.label("only_screens"), CandidateRow.setup)
    jobs = jobs.outerjoin(CandidateRow, built)
    timings = [
        JobTiming(
            kind="screen" if job.only_screens else job.kind,
            algorithm=job.setup.algorithm if job.setup else None,
            state=job.state,
            seconds=job.seconds,
            progress=job.progress,
            rate=job.rate,
            is_stuck=job.state == "queued" and not eligible_slots(job.needs, online),
        )
        for job in session.execute(jobs.where(JobRow.search_id == search_id))
    ]
    if screens_first := search.target.screens_first:
        timings += [JobTiming("evaluate", None, "queued")] * _screened(Portfolio(session, search))
    if not (found := forecast(timings, screens_first=screens_first)):
        return None
    left_out = "any jobs that the planner adds later"
    if found.untimed:
        left_out = (
            f"{counted(found.untimed, 'job')} with no measured rate or no worker, and {left_out}"
        )
    covers = f"That is for {counted(found.timed, 'known job')}, and leaves out {left_out}."
    return schemas.TimeLeft(seconds=round(found.seconds), covers=covers)


def _screened(portfolio: Portfolio) -> int:
    """Count the screened candidates that wait for their turn to be scored, and could still win."""
    return sum(
        CandidateState(**state_fields(portfolio, row)).awaits_scoring
        for row in portfolio.candidates.values()
        if row.exempt or row.estimate <= portfolio.skip_threshold
    )
