"""Let a checkpoint that was made elsewhere join a portfolio."""

from pathlib import Path

from quantfront.core.base import digest, errors_in
from quantfront.core.checkpoints.destination import Destination
from quantfront.core.steps import Origin
from quantfront.redaction import redact
from quantfront.services import events, inspections, loop, requests, steering, tracking, views
from quantfront.services.actors import Actor
from quantfront.services.errors import Conflict, InvalidInput, Problem
from quantfront.services.queueing import Queue
from quantfront.services.validation import printable
from quantfront.services.workspace import Workspace, lock_search
from quantfront.store.portfolio import Portfolio


def add(
    workspace: Workspace,
    actor: Actor,
    search_id: int,
    new: requests.NewCheckpoint,
    base: Path | None = None,
) -> views.Admission:
    """Files that cannot be read are refused here. All else is for the gates, and goes on record."""
    path, contents = inspections.read_contents(workspace, new.path, base)
    if errors := errors_in(contents.artifact.findings):
        problems = [Problem(field="path", message=f"{e.message} {e.fix}") for e in errors[:20]]
        raise InvalidInput("That is no whole quantized checkpoint.", problems)
    found = inspections.assess(path, contents, Destination())
    origin = Origin(
        folder=found.path,
        fingerprint=found.fingerprint,
        within=None if base else tuple(map(str, workspace.readable_folders)),
        fp8_cache=found.has_fp8_cache,
    )
    identity = digest("external", origin.folder, origin.fingerprint)
    with workspace.db.write() as session:
        search = lock_search(session, search_id)
        steering.must_build(search)
        steering.must_go_on(search)
        rows = Portfolio(session, search).candidates.values()
        if same := next((row for row in rows if row.identity == identity), None):
            message = f"These files are #{same.id}, {same.name}, already."
            return views.Admission(candidate_id=same.id, repeat=True, message=message, findings=())
        if not rows:
            raise Conflict(f"Search {search_id} has no baseline yet. Add this once it has.")
        steering.must_hold(len(rows) + 1)
        name = redact(new.name or printable(Path(origin.folder).name))
        row = tracking.add_row(session, search, identity, name, "external", actor.name)
        row.origin, row.reason = origin, redact(new.reason) or row.reason
        message, ids = f"{name}: {row.reason}", {"candidate_id": row.id}
        events.emit(session, search_id, "candidate.added", message, author=actor.name, **ids)
        Queue(session, search).build(row)
        loop.advance(session, search)
        message = f"Added as #{row.id}."
        return views.Admission(candidate_id=row.id, repeat=False, message=message, findings=())
