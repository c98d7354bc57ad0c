"""Report whether an inference runtime can load the checkpoint in a folder. Nothing is stored."""

from pathlib import Path

from sqlalchemy import select

from quantfront import schemas
from quantfront.core.checkpoints.contents import Contents
from quantfront.core.checkpoints.inspection import group_tensors, inspect
from quantfront.core.deployment.destination import Destination
from quantfront.interop.checkpoints.reader import read_checkpoint
from quantfront.services.caller import REMOTE, Caller
from quantfront.services.checkpoints import verifications
from quantfront.services.inputs import Inputs
from quantfront.services.workspace import Workspace
from quantfront.store.models import IntegrationRow

_MAX_NOTES = 20


def inspect_path(
    workspace: Workspace, asked: schemas.NewInspection, caller: Caller = REMOTE
) -> schemas.InspectionResult:
    """Report whether a runtime can load a checkpoint, with what earlier integrations found.

    The report includes the checks that these files have failed, and people's notes on checkpoints
    of the same structure.
    """
    found = assess(*read_contents(workspace, asked.path, caller), asked)
    same_structure = select(IntegrationRow).filter_by(structure=found.structure)
    decided = same_structure.where(IntegrationRow.outcome.is_not(None)).order_by(
        IntegrationRow.id.desc()
    )
    with workspace.db.read() as session:
        notes = tuple(map(_note, session.scalars(decided.limit(_MAX_NOTES))))
        failures = verifications.findings_for(session, found.path, found.fingerprint)
    return found.model_copy(update={"notes": notes, "findings": failures + found.findings})


def assess(path: Path, contents: Contents, asked: Destination) -> schemas.InspectionResult:
    """Report whether a runtime can load a parsed checkpoint, and the command to serve it."""
    destination = Destination.of(asked)
    report, folder = inspect(contents, destination), str(path if path.is_dir() else path.parent)
    return schemas.InspectionResult(
        **dict(report), path=folder, serve_command=report.command_for(folder)
    )


def read_contents(workspace: Workspace, entry: str, caller: Caller) -> tuple[Path, Contents]:
    """Read the checkpoint at a path that a request names, if the caller may read there."""
    inputs = Inputs(workspace, caller)
    with inputs.checking("path"):
        path = inputs.path(entry)
        contents = group_tensors(read_checkpoint(path, may_read=inputs.may_read))
    inputs.finish("request")
    return path, contents


def _note(row: IntegrationRow) -> schemas.IntegrationNote:
    assert row.outcome and row.decided_by and row.decided_at
    return schemas.IntegrationNote(
        integration_id=row.id,
        folder=row.folder,
        runtime=row.report.destination.runtime,
        fallbacks=tuple(each.id for each in row.report.fallbacks),
        outcome=row.outcome,
        note=row.note or "",
        author=row.decided_by,
        created_at=row.decided_at,
    )
