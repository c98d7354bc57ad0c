"""Results from elsewhere, sent as files."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import APIRouter, Form, Response, UploadFile
from pydantic import BaseModel, Field

from quantfront.api.routes.common import Caller, Work
from quantfront.formats.errors import FormatError
from quantfront.services import comparing, imports, requests, views
from quantfront.services.comparing import ResultFiles
from quantfront.services.errors import InvalidInput
from quantfront.services.validation import printable

router = APIRouter(tags=["results"])

_MULTIPART = Form(media_type="multipart/form-data")
_NAME_BYTES = 250


class _Files(BaseModel):
    baseline: list[UploadFile] = Field(default=[], description="Results, with their samples.")
    candidate: list[UploadFile] = []
    tokenizer: UploadFile | None = Field(default=None, description="To count output tokens.")


class ImportForm(requests.ImportOptions, _Files):
    pass


class CompareForm(requests.CompareOptions, _Files):
    baseline: list[UploadFile] = Field(min_length=1, description="Results, with their samples.")
    candidate: list[UploadFile] = Field(min_length=1)


@router.post(
    "/searches/{search_id}/imports",
    status_code=201,
    responses={200: {"model": views.Import, "description": "All of it was there already."}},
)
def import_results(
    workspace: Work,
    actor: Caller,
    search_id: int,
    form: Annotated[ImportForm, _MULTIPART],
    response: Response,
) -> views.Import:
    """Add runs to the portfolio: all of them, or none. The baseline's is kept for later imports."""
    with _on_disk(form) as files:
        done = imports.add(workspace, actor, search_id, files, form)
    if not done.baseline and all(each.repeat for each in done.candidates):
        response.status_code = 200
    return done


@router.post("/comparisons")
def compare(form: Annotated[CompareForm, _MULTIPART]) -> views.RunComparison:
    """Judge one run against another. Nothing is stored."""
    with _on_disk(form) as files:
        return comparing.compare(files, form)


@contextmanager
def _on_disk(form: _Files) -> Iterator[ResultFiles]:
    with TemporaryDirectory() as scratch:

        def save(uploads: Sequence[UploadFile], side: str) -> list[Path]:
            return [_save(each, Path(scratch, str(i), side)) for i, each in enumerate(uploads)]

        try:
            yield ResultFiles(
                save(form.baseline, "baseline"),
                save(form.candidate, "candidate"),
                save([form.tokenizer], "tokenizer")[0] if form.tokenizer else None,
            )
        except FormatError as error:
            raise InvalidInput(printable(str(error).replace(scratch, ""), 2000)) from error


def _save(upload: UploadFile, folder: Path) -> Path:
    """Under its own name, which says what it holds."""
    name = printable(PureWindowsPath(upload.filename or "").name, _NAME_BYTES + 1)
    if not name.strip(".") or len(name.encode()) > _NAME_BYTES:
        raise FormatError(f"Each file needs a name of 1 to {_NAME_BYTES} bytes.")
    folder.mkdir(parents=True)
    with (folder / name).open("wb") as stream:
        shutil.copyfileobj(upload.file, stream)
    return folder / name
