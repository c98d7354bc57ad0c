"""The backend for `--server`, which calls that server's API through the Python client."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from quantfront import schemas
from quantfront.cli.backend import spec_uploads
from quantfront.cli.options import CAP_BELONGS_TO_WORKERS
from quantfront.cli.output import progress
from quantfront.cli.output.hints import on_server
from quantfront.cli.output.terminal import say
from quantfront.cli.paths import absolute
from quantfront.client import Client
from quantfront.core.evaluation.benchmark import BenchmarkSpec
from quantfront.core.search.spec import PlanSpec, Spec
from quantfront.interop.checkpoints.download import Progress
from quantfront.interop.checkpoints.draft_weights import known_draft_size
from quantfront.interop.model_source import read_config_file
from quantfront.services.errors import InvalidInput
from quantfront.services.specs.recipe_drafts import is_recipe_file, read_recipe_file


class HttpBackend:
    """Runs commands through a server's API. The `Backend` protocol documents the methods."""

    def __init__(self, client: Client, url: str) -> None:
        self.api = client
        self._url = url.rstrip("/")

    def must_run_jobs_here(self) -> None:
        raise InvalidInput(CAP_BELONGS_TO_WORKERS)

    def start_search(
        self,
        spec: Spec,
        spec_folder: Path,
        *,
        key: str | None = None,
        memory_gb: float | None = None,
    ) -> int:
        search_id = spec_uploads.create_search(self.api, spec, spec_folder, key).id
        say(f"Search {search_id} is at {self._url}/searches/{search_id}")
        return search_id

    def follow_search(
        self,
        search_id: int,
        own_job_id: int | None = None,
        *,
        timeout: float | None = None,
        memory_gb: float | None = None,
    ) -> schemas.Search:
        deadline = progress.deadline_after(timeout)
        # Only a server that has answered once is waited for, so that a wrong URL fails at once.
        if (search := self.api.search(search_id)).state != "running":
            return search
        say("The search goes on in the server if you stop this command.")
        return progress.follow_search(lambda: self.api.poll(search_id, deadline), deadline=deadline)

    def follow_job(self, job_id: int) -> schemas.Job:
        return progress.follow_job(lambda: self.api.job(job_id))

    def how_to_review(self, search_id: int) -> str:
        return f"To review the search in a browser, open {self._url}/searches/{search_id}"

    def readable_benchmarks(self, benchmarks: Sequence[BenchmarkSpec]) -> tuple[BenchmarkSpec, ...]:
        return spec_uploads.LocalFiles(self.api, Path.cwd()).benchmarks(benchmarks)

    def publish(
        self, candidate_id: int, request: schemas.NewPublication, progress: Progress
    ) -> schemas.Publication:
        return self.api.publish(candidate_id, **request.model_dump())

    def plan(self, spec: PlanSpec) -> schemas.Plan:
        return self.api.plan(_with_local_files_inlined(spec))

    def inspect(self, request: schemas.NewInspection) -> schemas.InspectionResult:
        return self.api.inspect(request.model_dump(mode="json"))


@contextmanager
def connect(url: str, token: str | None) -> Iterator[HttpBackend]:
    """Yield a backend for the server at `url`, and close its connections afterwards."""
    if not url.startswith(("http://", "https://")):
        raise InvalidInput("--server must start with http:// or https://.")
    with Client(url, token) as client, on_server(url):
        yield HttpBackend(client, url)


def _with_local_files_inlined(spec: PlanSpec) -> dict[str, Any]:
    """Return a plan request that holds the content of the local config and recipe that it names."""
    body = spec.model_dump(mode="json", exclude_unset=True)
    if spec.model and os.path.exists(path := absolute(spec.model, Path.cwd())):  # noqa: PTH110
        config = path / "config.json" if path.is_dir() else path
        body["config"] = read_config_file(config, body.pop("model"))
        if draft := known_draft_size(config):
            # The list of an MoE block's matrices would exceed the limit on a request's size.
            body["draft_size"] = draft.model_dump(exclude={"matrices"})
    if spec.recipe.base and is_recipe_file(spec.recipe.base):
        recipe = read_recipe_file(Path(spec.recipe.base))
        body["recipe"] = recipe.model_dump(mode="json", exclude_unset=True)
    return body
