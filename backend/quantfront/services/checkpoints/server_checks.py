"""Check candidates in real inference servers, and import speeds that were measured elsewhere."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront import schemas
from quantfront.core.base import digest, errors_in
from quantfront.core.deployment.destination import Destination
from quantfront.core.evaluation.serving import Served, Servers
from quantfront.core.evaluation.speed import OWN_SOURCE, Speed, SpeedSide
from quantfront.core.jobs.messages import ServedRoundRequest, ServeRequest, ServeResult
from quantfront.core.states import HALTED
from quantfront.interop.results.speed_results import read_speeds
from quantfront.schemas import PageParams
from quantfront.services import events
from quantfront.services.actors import Actor
from quantfront.services.caller import REMOTE, Caller
from quantfront.services.candidates import assess
from quantfront.services.checkpoints.endpoints import servers_for
from quantfront.services.errors import Conflict, InvalidInput
from quantfront.services.jobs import state as job_state
from quantfront.services.jobs.enqueue import JobQueue
from quantfront.services.paging import page_of
from quantfront.services.searches import controls, loop
from quantfront.services.workspace import Workspace, find, lock_search_of
from quantfront.store.artifacts.store import Artifacts
from quantfront.store.columns import now
from quantfront.store.models import CandidateRow, JobRow, SearchRow, ServingRow
from quantfront.store.portfolio import Portfolio

_RESUMES_WITHIN = timedelta(days=1)


def check(
    workspace: Workspace,
    actor: Actor,
    candidate_id: int,
    asked: schemas.NewCheck,
    caller: Caller = REMOTE,
) -> int:
    """Queue a job that checks a candidate in a server, and return the job's id."""
    named: dict[SpeedSide, str | None] = {
        "candidate": asked.endpoint,
        "baseline": asked.baseline_endpoint,
        "current": asked.current_endpoint,
    }
    with workspace.db.write() as session:
        candidate = find(session, CandidateRow, candidate_id)
        search = lock_search_of(session, candidate)
        controls.must_go_on(search)
        if obstacle := _obstacle(Portfolio(session, search), candidate):
            raise Conflict(f"{candidate.name} cannot be checked in a server. {obstacle}")
        target = search.target
        servers = servers_for(workspace.settings, target.runtime, named, asked.flags, caller)
        if servers.is_started_by_worker:  # the search's baseline may fit only as the spec says
            endpoints = target.servers.endpoints | servers.endpoints
            servers = Servers(endpoints=endpoints, flags=servers.flags or target.servers.flags)
        else:
            sm = Destination(gpu=asked.endpoint_gpu).sm
            servers = servers.model_copy(update={"endpoint_sm": sm})
        rounds = [
            ServedRoundRequest(benchmark=each, index=index, purpose=purpose)
            for each in (target.benchmarks if asked.evaluate else ())
            for index, purpose in enumerate(assess.purposes_so_far(session, candidate, each.name))
        ]
        title = f"Check {candidate.name} in a server"
        nonce = _interrupted_check(session, candidate, servers)
        queue = JobQueue(session, search)
        job = queue.serve(candidate, title, servers, rounds, measures_speed=asked.speed)
        if nonce:
            job.request = job.request.model_copy(update={"nonce": nonce})
        session.flush()
        ids = {"candidate_id": candidate.id, "job_id": job.id}
        events.emit(session, search.id, "job.queued", f"{title}.", author=actor.name, **ids)
        loop.advance(session, search)
        return job.id


def record(
    session: Session, search: SearchRow, job: JobRow, result: ServeResult, artifacts: Artifacts
) -> None:
    """Store the result of testing a candidate in an inference server, and recompute its verdict."""
    request, served = job.request, result.served
    assert isinstance(request, ServeRequest)
    candidate = session.get_one(CandidateRow, job.candidate_id)
    row = ServingRow(
        candidate_id=candidate.id,
        job_id=job.id,
        checkpoint=request.checkpoint.digest,
        continues=request.continues,
        servers=request.servers,
        served=served,
        rounds=result.rounds,
    )
    session.add(row)
    # A follow-up job that only scores more rounds keeps the first check's result, unless it found
    # a fault or the first check did.
    was_faulty = candidate.served and candidate.served.fault
    if served.replaces(candidate.served) and (served.fault or was_faulty or not request.continues):
        candidate.served = served
    if served.speeds.get("candidate"):
        # A baseline from another check may have run on other hardware, so replace every side.
        _replace_speeds(
            candidate, OWN_SOURCE, dict.fromkeys(candidate.speeds or (), ()) | served.speeds
        )
    before = candidate.assessment
    assess.reassess(session, search, candidate, artifacts)
    # A rerun on unverified servers counts only if it is worse. One that adds nothing must fail, or
    # the planner would ask for it for ever. Its retry scores the same rounds.
    if request.continues and (not result.rounds or candidate.assessment == before):
        row.rounds = ()
        causes = (each.message for each in served.findings)
        job_state.move(session, job, "failed", " ".join(["The rerun does not count.", *causes]))
    message = f"{candidate.name}: {_summary(served, candidate, bool(row.rounds))}"
    events.emit(session, search.id, "candidate.served", message, candidate_id=candidate.id)


def list_checks(
    workspace: Workspace, candidate_id: int, page: PageParams
) -> schemas.Page[schemas.ServerCheck]:
    query = select(ServingRow).filter_by(candidate_id=candidate_id).order_by(ServingRow.id.desc())
    with workspace.db.read() as session:
        find(session, CandidateRow, candidate_id)
        rows, total = page_of(session, query, page)
    items = [
        schemas.ServerCheck(**dict(row.served), job_id=row.job_id, created_at=row.created_at)
        for row in rows
    ]
    return schemas.Page(items=items, total=total)


def import_speeds(
    workspace: Workspace, actor: Actor, candidate_id: int, files: Mapping[SpeedSide, Sequence[Path]]
) -> None:
    """Store a candidate's speeds from the result files of serving benchmark tools.

    They replace the speeds that were imported earlier from the same tool.
    """
    read = {role: [s for path in paths for s in read_speeds(path)] for role, paths in files.items()}
    if not (sources := {speed.source for speeds in read.values() for speed in speeds}):
        raise InvalidInput(
            "Give a result for the candidate, the baseline or the current deployment."
        )
    with workspace.db.write() as session:
        candidate = find(session, CandidateRow, candidate_id)
        search, before = lock_search_of(session, candidate), candidate.speeds
        if candidate.selection == "baseline" or not (
            candidate.checkpoint or candidate.kind == "imported"
        ):
            raise Conflict(
                f"{candidate.name} is the baseline, or has not been built. Import speed results "
                "for a candidate that has a checkpoint or imported scores."
            )
        if not (read.get("candidate") or (before and before.get("candidate"))):
            raise InvalidInput(
                f"{candidate.name} has no speed yet. Give its own result too, so that there is "
                "something to compare the other speeds with."
            )
        for source in sorted(sources):
            of_source = {
                role: [s for s in each if s.source == source] for role, each in read.items()
            }
            _replace_speeds(
                candidate, source, {role: each for role, each in of_source.items() if each}
            )
        if digest(candidate.speeds) != digest(before):
            message = f"{candidate.name}: speed from {' and '.join(sorted(sources))}."
            ids = {"candidate_id": candidate.id}
            events.emit(session, search.id, "candidate.served", message, author=actor.name, **ids)
            loop.advance(session, search)


def _replace_speeds(
    row: CandidateRow, source: str, new: Mapping[SpeedSide, Sequence[Speed]]
) -> None:
    speeds_by_role = dict(row.speeds or {})
    for role, speeds in new.items():
        speeds_by_role[role] = (
            *speeds,
            *(each for each in speeds_by_role.get(role, ()) if each.source != source),
        )
    row.speeds = speeds_by_role


def _interrupted_check(session: Session, candidate: CandidateRow, servers: Servers) -> str | None:
    """Return the cache key (nonce) of a candidate's last check in these servers, to resume it.

    Returns None unless that check was interrupted within the last day. A new check with the same
    nonce reuses the scores that the endpoints have returned so far.
    """
    recent = select(JobRow).filter_by(candidate_id=candidate.id, kind="serve")
    recent = recent.where(JobRow.finished_at > now() - _RESUMES_WITHIN)
    for job in session.scalars(recent.order_by(JobRow.id.desc())).all():
        if isinstance(job.request, ServeRequest) and job.request.servers == servers:
            found = session.scalars(select(ServingRow.served).filter_by(job_id=job.id)).all()
            if any(each.fault for each in found):
                return None
            was_cut_short = job.state in HALTED or any(each.was_interrupted for each in found)
            return job.request.nonce if was_cut_short else None
    return None


def _obstacle(portfolio: Portfolio, candidate: CandidateRow) -> str | None:
    """Return why the candidate cannot be checked in a server, or None if it can."""
    if not candidate.checkpoint or candidate.pruned:
        return "The candidate has no quantized files here."
    if errors := candidate.gate_errors:
        return f"The candidate failed a gate: {errors[0].message}"
    return "A job for it is still queued or running." if portfolio.is_busy(candidate.id) else None


def _summary(served: Served, candidate: CandidateRow, was_scored: bool) -> str:
    if errors := errors_in(served.findings):
        return errors[0].message
    verdict = f" Its verdict is {candidate.verdict or 'still open'}." if was_scored else ""
    return f"it passed the smoke check in {served.server}.{verdict}"
