"""Routes that compare or import uploaded evaluation results."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, Response, UploadFile
from pydantic import BaseModel, Field

from quantfront import schemas
from quantfront.api.routing import CurrentUser, CurrentWorkspace
from quantfront.api.uploads import MULTIPART, temporary_files
from quantfront.services.imports import comparisons
from quantfront.services.imports import store as import_store
from quantfront.services.imports.comparisons import ResultFiles

router = APIRouter(tags=["imports"])

_BASELINE_FILES = "The baseline's results files, with their files of samples."
_CANDIDATE_FILES = "The candidate's results files, with their files of samples."


class _Files(BaseModel):
    baseline: list[UploadFile] = Field(default=[], description=_BASELINE_FILES)
    candidate: list[UploadFile] = Field(default=[], description=_CANDIDATE_FILES)
    tokenizer: UploadFile | None = Field(
        default=None, description="A tokenizer.json, to count output tokens."
    )


class ImportForm(schemas.ImportOptions, _Files):
    """The files and options of an import."""


class CompareForm(schemas.CompareOptions, _Files):
    """The files and options of a comparison."""

    baseline: list[UploadFile] = Field(min_length=1, description=_BASELINE_FILES)
    candidate: list[UploadFile] = Field(min_length=1, description=_CANDIDATE_FILES)


@router.post(
    "/searches/{search_id}/imports",
    status_code=201,
    responses={
        200: {
            "model": schemas.Import,
            "description": "Nothing was added: this is a preview, or was imported before.",
        }
    },
)
def import_results(
    workspace: CurrentWorkspace,
    actor: CurrentUser,
    search_id: int,
    form: Annotated[ImportForm, MULTIPART],
    response: Response,
) -> schemas.Import:
    """Add evaluation runs to a search as candidates. Either all are stored, or none.

    A run of one of the search's own checkpoints joins that candidate's verdict instead. The
    baseline's run is kept for later imports.
    """
    with _on_disk(form) as files:
        result = import_store.add(workspace, actor, search_id, files, form)
    if form.preview or (not result.baseline and all(each.repeat for each in result.candidates)):
        response.status_code = 200
    return result


@router.post("/comparisons")
def compare(form: Annotated[CompareForm, MULTIPART]) -> schemas.RunComparison:
    """Judge a quantized model's evaluation run against its baseline's. Nothing is stored."""
    with _on_disk(form) as files:
        return comparisons.compare(files, form)


@contextmanager
def _on_disk(form: _Files) -> Iterator[ResultFiles]:
    with temporary_files() as save:
        yield ResultFiles(
            save(form.baseline, "baseline"),
            save(form.candidate, "candidate"),
            save([form.tokenizer], "tokenizer")[0] if form.tokenizer else None,
        )
