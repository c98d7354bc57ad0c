"""Import the results in a search's earlier work, once its benchmarks are read."""

from collections.abc import Iterator
from pathlib import Path

from quantfront.formats.errors import FormatError
from quantfront.formats.results.discovery import result_files
from quantfront.services import annotations, imports, requests, surveys
from quantfront.services.actors import Actor
from quantfront.services.comparing import ResultFiles
from quantfront.services.errors import ServiceError
from quantfront.services.inputs import Inputs
from quantfront.services.workspace import Workspace, find
from quantfront.store.models import SearchRow

_NOTE_CHARS = 4000


def take_in(workspace: Workspace, search_id: int) -> None:
    """A note on the search says what became of each file."""
    with workspace.db.read() as session:
        search = find(session, SearchRow, search_id)
    if folder := search.target.earlier_work:
        actor = Actor(search.owner, "member")
        try:
            # The folder was allowed when the search began.
            earlier = surveys.look_through(Inputs(workspace, Path(folder)), folder)
            lines = list(_outcomes(workspace, actor, search, earlier))
        except FormatError as error:
            lines = [str(error)]
        note = requests.NewNote(
            text="\n".join([f"Earlier work in {folder}:", *lines])[:_NOTE_CHARS]
        )
        annotations.add_note(workspace, actor, search_id, note)


def _outcomes(
    workspace: Workspace, actor: Actor, search: SearchRow, earlier: surveys.Earlier
) -> Iterator[str]:
    def inside(path: Path) -> list[Path]:
        return [each for each in result_files(path) if not each.is_symlink()]

    refusals, baselines = {}, earlier.baseline_files(search.source.name)
    for path in sorted(earlier.runs, key=lambda path: path not in baselines):
        files, options = ResultFiles([], inside(path)), requests.ImportOptions()
        if path in baselines and earlier.runs[path][0].is_row:
            own = Path(search.source.name).name.casefold()
            name = next(r.name for r in earlier.runs[path] if Path(r.name).name.casefold() == own)
            options = requests.ImportOptions(baseline_name=name)
        elif path in baselines:
            files = ResultFiles(inside(path), [])
        try:
            imports.add(workspace, actor, search.id, files, options)
        except (FormatError, ServiceError) as error:
            refusals[str(path.relative_to(earlier.folder))] = f"not imported. {error}"
    for each in sorted(earlier.finds, key=lambda each: each.kind == "unrecognised"):
        yield f"{each.path}: {refusals.get(each.path) or f'{each.kind}. {each.detail}'}"
