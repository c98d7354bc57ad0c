"""Decide which webhooks a transaction causes, and queue them in that transaction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import event, select
from sqlalchemy.orm import Session

from quantfront.core.states import HELD, SearchState
from quantfront.core.units import counted
from quantfront.redaction import redact
from quantfront.schemas.webhooks import (
    MessageType,
    WaitingFor,
    WebhookData,
    WebhookJob,
    WebhookPromotion,
    WebhookSearch,
)
from quantfront.services.searches import overviews
from quantfront.services.webhooks import outbox
from quantfront.store.models import CandidateRow, DecisionRow, EventRow, JobRow, SearchRow
from quantfront.store.portfolio import Portfolio

_ENDED: tuple[SearchState, ...] = ("finished", "blocked", "failed", "cancelled")
_EVENTS = "webhook_events"
_MOST_MESSAGE_CHARS = 4000


@dataclass(frozen=True)
class _Message:
    kind: MessageType
    subject: object  # identifies the event, so that it is announced once
    data: WebhookData


def consider(session: Session, row: EventRow) -> None:
    """Queue the webhooks that an event calls for, just before its transaction commits.

    By then the transaction has made all of its changes, so a message describes their result.
    """
    if _EVENTS not in session.info:
        event.listen(session, "before_commit", _queue_for_events)
    session.info.setdefault(_EVENTS, []).append(row)


def job_failed(session: Session, job: JobRow) -> None:
    """Queue the webhook for a job that has just failed. It need not be part of a search."""
    if names := outbox.receivers(session):
        search = session.get(SearchRow, job.search_id) if job.search_id else None
        text = f"{job.title} failed. {job.message}"
        data = _data(search, text, f"/jobs/{job.id}", job=WebhookJob.model_validate(job))
        outbox.add(session, names, "job.failed", data, (job.id, job.finished_at))


def _queue_for_events(session: Session) -> None:
    rows: list[EventRow] = session.info[_EVENTS]
    if not (names := outbox.receivers(session)):
        return
    search_ids = {row.search_id for row in rows}
    for search in session.scalars(select(SearchRow).where(SearchRow.id.in_(search_ids))).all():
        own = [row for row in rows if row.search_id == search.id]
        for message in _messages(session, search, own):
            # A restored or emptied database hands out the same ids again, but not the same times.
            subject = (search.id, search.created_at, message.subject)
            outbox.add(session, names, message.kind, message.data, subject)


def _messages(session: Session, search: SearchRow, rows: Sequence[EventRow]) -> Iterator[_Message]:
    for row in rows:
        if row.kind == "candidate.decided":
            yield from _promotion(session, search, row.candidate_id)
    changes = [row for row in rows if row.kind == "search.state"]
    if changes and search.state in _ENDED:
        yield _Message("search.finished", changes[-1].created_at, _data(search, search.headline))
    if search.state not in HELD and (search.state != "running" or search.mode == "review"):
        yield from _waiting_decision(Portfolio(session, search))


def _promotion(session: Session, search: SearchRow, candidate_id: int | None) -> Iterator[_Message]:
    decisions = select(DecisionRow).filter_by(candidate_id=candidate_id)
    decision = session.scalar(decisions.order_by(DecisionRow.id.desc()).limit(1))
    if not decision or decision.action != "promote":
        return
    candidate = session.get_one(CandidateRow, decision.candidate_id)
    promotion = WebhookPromotion(
        candidate_id=candidate.id,
        target=decision.target,
        author=decision.author,
        reason=decision.reason,
        verdict=decision.assessment.verdict if decision.assessment else None,
        override=decision.override,
        acknowledged=decision.acknowledged,
        checkpoint_digest=decision.checkpoint,
    )
    text = f"{decision.author} promoted #{candidate.id}, {candidate.name}, for {decision.target}."
    data = _data(search, text, f"/candidates/{candidate.id}", promotion=promotion)
    yield _Message("candidate.promoted", (decision.id, decision.created_at), data)


def _waiting_decision(portfolio: Portfolio) -> Iterator[_Message]:
    """Yield a message for each thing that a person must decide, with what makes it a new one."""
    search, rows = portfolio.search, portfolio.candidates

    def waiting(what: WaitingFor, text: str, subject: object) -> _Message:
        return _Message("decision.waiting", (what, subject), _data(search, text, waiting_for=what))

    if proposals := [row for row in rows.values() if portfolio.stage(row) == "proposed"]:
        # Approving or dismissing some of the proposals does not make the rest new.
        newest = max(row.id for row in rows.values() if row.author is None or row in proposals)
        yield waiting(
            "approval", f"Approve or dismiss {counted(len(proposals), 'proposal')}.", newest
        )
    if search.state == "running" or search.plan_due_at is not None:
        return  # the recommendation may still change
    if search.state == "waiting" and not proposals and len(rows) > 1:
        yield waiting("results", search.stop_reason or search.headline, max(rows))
    for candidate_id, doubt in overviews.doubtful_promotions(portfolio).items():
        yield waiting("review", doubt, (candidate_id, rows[candidate_id].evidence_version))
    best = rows.get(search.recommended_id or 0)
    if best and not overviews.was_weighed(portfolio, best):
        yield waiting(
            "promotion", f"Promote or reject #{best.id}.", (best.id, best.evidence_version)
        )


def _data(search: SearchRow | None, text: str, url: str = "", **parts: Any) -> WebhookData:
    """Return a message's data. It links to the search's page unless `url` names another."""
    about = None
    if search:
        url = url or f"/searches/{search.id}"
        about = WebhookSearch(
            id=search.id,
            name=search.name,
            model=search.source.name,
            owner=search.owner,
            state=search.state,
            recommended=search.recommended_id,
        )
    message = redact(text).strip()[:_MOST_MESSAGE_CHARS]
    return WebhookData(message=message, url=url, search=about, **parts)
