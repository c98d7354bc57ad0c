"""Judge a search's candidates again under amended settings, and bring its jobs in line.

Judging reads every candidate's scores, so it is first done with no lock held, on rows that are
changed only in memory. The outcome is stored if the search has not changed meanwhile.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront.core.base import digest
from quantfront.core.evaluation.verdict import Assessment
from quantfront.core.jobs import messages
from quantfront.core.search.amendment import (
    Change,
    Edit,
    VerdictChange,
    changes_between,
    judges_alike,
    score_renames,
)
from quantfront.core.search.spec import Target
from quantfront.core.states import ACTIVE
from quantfront.services.actors import Actor
from quantfront.services.candidates.assess import reassess
from quantfront.services.jobs import state as job_state
from quantfront.services.jobs.enqueue import JobQueue
from quantfront.services.searches import amendment_requests, history, rescoring
from quantfront.services.specs.resolve import PinnedSpec
from quantfront.services.workspace import find
from quantfront.store.artifacts.store import Artifacts
from quantfront.store.columns import now
from quantfront.store.database import Database
from quantfront.store.models import CandidateRow, JobRow, ReportRow, RoundRow, SearchRow, ServingRow
from quantfront.store.portfolio import Portfolio


@dataclass(frozen=True)
class Trial:
    """What an edit would make of a search, as of one of its versions."""

    version: int
    edit: Edit
    target: Target
    changes: tuple[Change, ...]
    assessments: dict[int, Assessment | None]  # by candidate, for those that change
    verdicts: tuple[VerdictChange, ...]
    scored: int  # how many candidates have results


def try_out(database: Database, artifacts: Artifacts, search_id: int, edit: Edit) -> Trial:
    """Work out an edit's effect and store nothing. Raises `InvalidInput` if it is not allowed."""
    with database.read() as session:
        session.autoflush = False
        search = find(session, SearchRow, search_id)
        portfolio, before = Portfolio(session, search, with_recipes=True), search.target
        edit, lost = amendment_requests.fitted(edit, portfolio, artifacts)
        after = edit.applied_to(before)
        amendment_requests.check(before, after, edit)
        _set_target(session, search, after)
        rows, assessments, verdicts = portfolio.candidates.values(), {}, []
        promoted = {each.candidate_id for each in portfolio.promotions}
        scored = history.results_in_view(session, search)
        for row in () if judges_alike(before, after) else rows:
            if not (was := row.assessment):
                continue
            verdict = row.verdict
            reassess(session, search, row, artifacts)
            row.assessment = rescoring.as_unfinished(row.assessment)
            if row.assessment != was:
                assessments[row.id] = row.assessment
            if row.verdict != verdict:
                verdicts.append(
                    VerdictChange(
                        candidate_id=row.id,
                        name=row.name,
                        before=verdict,
                        after=row.verdict,
                        promoted=row.id in promoted,
                    )
                )
        changes = changes_between(before, after, lost)
        return Trial(search.version, edit, after, changes, assessments, tuple(verdicts), scored)


def store(session: Session, actor: Actor, search: SearchRow, trial: Trial) -> None:
    """Apply a trial's result. Call this with the search locked, and at the trial's version."""
    before = search.target
    _set_target(session, search, trial.target)
    _update_fingerprint(search, trial.edit)
    if judges_alike(before, trial.target):
        return
    # The spec that began the search must not resume it, and report a pass by other limits.
    search.fingerprint, search.amended_at = "", now()
    portfolio = Portfolio(session, search)
    for candidate_id, assessment in trial.assessments.items():
        row = portfolio.candidates[candidate_id]
        row.assessment, row.evidence_version = assessment, digest(row.evidence_version, assessment)
    for jobs in portfolio.jobs_of.values():
        if jobs and jobs[-1].state != "succeeded" and not jobs[-1].for_amendment:
            _update_job(session, actor, jobs[-1], before, trial.target)
    loosens = any(change.loosens for change in trial.changes)
    for row in portfolio.candidates.values():
        if loosens:
            rescoring.lift_ceiling(row)
        rescoring.schedule(JobQueue(session, search), portfolio, row)
    if search.state == "cancelled":  # resuming it queues these
        for job in Portfolio(session, search).jobs:
            if job.state in ACTIVE:
                job_state.mark_cancelled(session, job, actor)


def _set_target(session: Session, search: SearchRow, target: Target) -> None:
    """Change a search's settings, so that no benchmark finds scores that are not its own."""
    leaving, returning = score_renames(search.target, target)
    search.target = target
    for renames in filter(None, (leaving, returning)):  # in turn, as a round's name is unique
        _rename_scores(session, search.id, renames)


def _rename_scores(session: Session, search_id: int, renames: Mapping[str, str]) -> None:
    theirs = select(CandidateRow.id).filter_by(search_id=search_id)
    rounds = select(RoundRow).where(RoundRow.candidate_id.in_(theirs))
    reports = select(ReportRow).where(ReportRow.candidate_id.in_(theirs))
    rows: list[RoundRow | ReportRow] = [
        *session.scalars(rounds.where(RoundRow.benchmark.in_(renames))),
        *session.scalars(reports.where(ReportRow.benchmark.in_(renames))),
    ]
    for row in rows:
        row.benchmark = renames[row.benchmark]
    for check in session.scalars(select(ServingRow).where(ServingRow.candidate_id.in_(theirs))):
        check.rounds = tuple(
            each.model_copy(update={"benchmark": renames.get(each.benchmark, each.benchmark)})
            for each in check.rounds
        )


def _update_fingerprint(search: SearchRow, edit: Edit) -> None:
    """Let the spec that has the same edit resume the search, if that spec can be worked out."""
    unread = search.unread_target
    known = {each.name for each in unread.all_benchmarks} if unread else set()
    if not unread or edit.added or not known >= {*edit.limits, *edit.removed}:
        search.unread_target = search.amended_fingerprint = None
        return
    search.unread_target = unread = edit.applied_to(unread)
    search.amended_fingerprint = PinnedSpec(search.source, unread, search.mode, []).fingerprint


def _update_job(session: Session, actor: Actor, job: JobRow, before: Target, after: Target) -> None:
    """Give an unfinished job the amended benchmarks, and restart it if its result would be wrong.

    A job that only has an outdated limit runs on, since `rescoring.follow_up` adds what it skips.
    """
    request = job.request
    update: dict[str, object]
    match request:
        case messages.ProfileRequest():
            tasks = tuple(each for each in after.benchmarks if each.task)
            update, is_outdated = {"tasks": tasks}, tasks != request.tasks
        case messages.SampleRequest():
            texts = tuple(each.text for each in after.benchmarks if each.text)
            update, is_outdated = {"scored": texts}, not set(texts) <= set(request.scored)
        case messages.EvaluateRequest() | messages.ServeRequest():
            leaving, _ = score_renames(before, after)
            staying = {each.name: each for each in after.benchmarks if each.name not in leaving}
            rounds = tuple(
                each.model_copy(update={"benchmark": staying[each.benchmark.name]})
                for each in request.rounds
                if each.benchmark.name in staying
            )
            update, is_outdated = {"rounds": rounds}, len(rounds) < len(request.rounds)
            if is_outdated and not rounds:
                message = "The search was amended, and nothing is left for this job to score."
                job_state.move(session, job, "succeeded", message, actor.name)
        case _:
            return
    job.request = request.model_copy(update=update)
    if is_outdated and job.state == "running":
        message = "The search was amended, so the job starts again. Its finished work is reused."
        job_state.move(session, job, "queued", message, actor.name)
