"""The backend for `--server`, which calls that server's API through the Python client."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from quantfront import schemas
from quantfront.cli.backend import spec_uploads
from quantfront.cli.options import CAP_BELONGS_TO_WORKERS
from quantfront.cli.output import progress
from quantfront.cli.output.terminal import say
from quantfront.client import Client
from quantfront.core.evaluation.benchmark import BenchmarkSpec
from quantfront.core.evaluation.speed import SpeedSide
from quantfront.core.search.spec import PlanSpec, Spec
from quantfront.interop.checkpoints.download import Progress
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

    def how_to_follow(self, search_id: int) -> str:
        return f"To follow the search, run: quantfront wait {search_id}"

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

    def survey(self, folder: str) -> schemas.Survey:
        return self.api.survey(folder)

    def import_results(
        self,
        search_id: int,
        options: schemas.ImportOptions,
        *,
        baseline: Path | None,
        candidate: Path | None,
        tokenizer: Path | None = None,
    ) -> schemas.Import:
        given = options.model_dump(exclude_defaults=True)
        return self.api.import_results(
            search_id, candidate, baseline=baseline, tokenizer=tokenizer, **given
        )

    def import_speeds(
        self, candidate_id: int, files: Mapping[SpeedSide, Path]
    ) -> schemas.Candidate:
        return self.api.import_speeds(
            candidate_id,
            files.get("candidate"),
            baseline=files.get("baseline"),
            current=files.get("current"),
        )

    def add_checkpoint(self, search_id: int, request: schemas.NewCheckpoint) -> schemas.Admission:
        return self.api.add_checkpoint(
            search_id, request.path, name=request.name, reason=request.reason
        )

    def queue_check(self, candidate_id: int, request: schemas.NewCheck) -> schemas.Job:
        return self.api.check(candidate_id, request.model_dump(mode="json"))

    def checks(self, candidate_id: int) -> list[schemas.ServerCheck]:
        return list(self.api.checks(candidate_id))

    def inspect(self, request: schemas.NewInspection) -> schemas.InspectionResult:
        return self.api.inspect(request.model_dump(mode="json"))

    def adapt(self, request: schemas.NewIntegration) -> schemas.Integration:
        return self.api.adapt(request.model_dump(mode="json"))

    def integration(self, integration_id: int) -> schemas.Integration:
        return self.api.integration(integration_id)

    def integration_plan(self, integration_id: int) -> str:
        return self.api.integration_plan(integration_id)

    def queue_verification(self, integration_id: int, request: schemas.NewVerification) -> int:
        return self.api.verify(integration_id, request.model_dump(mode="json")).id

    def choose(self, integration_id: int, choice: schemas.NewChoice) -> schemas.Integration:
        return self.api.choose(integration_id, choice.outcome, choice.note)


@contextmanager
def connect(url: str, token: str | None) -> Iterator[HttpBackend]:
    """Yield a backend for the server at `url`, and close its connections afterwards."""
    if not url.startswith(("http://", "https://")):
        raise InvalidInput("--server must start with http:// or https://.")
    with Client(url, token) as client:
        yield HttpBackend(client, url)


def _with_local_files_inlined(spec: PlanSpec) -> dict[str, Any]:
    """Return a plan request that holds the content of the local config and recipe that it names."""
    body = spec.model_dump(mode="json", exclude_unset=True)
    if spec.model and Path(spec.model).exists():
        path = Path(spec.model)
        config = path / "config.json" if path.is_dir() else path
        body["config"] = read_config_file(config, body.pop("model"))
    if spec.recipe.base and is_recipe_file(spec.recipe.base):
        recipe = read_recipe_file(Path(spec.recipe.base))
        body["recipe"] = recipe.model_dump(mode="json", exclude_unset=True)
    return body
