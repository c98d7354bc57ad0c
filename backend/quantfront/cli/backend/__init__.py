"""The interface that commands are written against, and the choice of its implementation.

`local` calls the services in this process, and `http` calls a server's API. This module imports
neither until a command runs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from pathlib import Path

    from quantfront import schemas
    from quantfront.cli.backend.local_api import LocalApi
    from quantfront.client import Client
    from quantfront.core.evaluation.benchmark import BenchmarkSpec
    from quantfront.core.search.spec import PlanSpec, Spec
    from quantfront.interop.checkpoints.download import Progress


class Backend(Protocol):
    """What a command can ask of Quantfront, whether that runs here or on a server.

    A path inside a request is read where the backend runs. A `Path` argument is on this machine.
    """

    @property
    def api(self) -> Client | LocalApi:
        """The calls that need nothing else of a backend, under the Python client's names."""

    def must_run_jobs_here(self) -> None:
        """Refuse `--memory-gb` if workers run the jobs, and not this process."""

    def start_search(
        self,
        spec: Spec,
        spec_folder: Path,
        *,
        key: str | None = None,
        memory_gb: float | None = None,
    ) -> int:
        """Start a search, and return its id. Relative paths in the spec start at `spec_folder`.

        A server starts nothing new for a `key` that it has seen. Without a server, the search
        with the same spec is resumed. A search that cannot keep to `memory_gb` is refused.
        """

    def follow_search(
        self,
        search_id: int,
        own_job_id: int | None = None,
        *,
        timeout: float | None = None,
        memory_gb: float | None = None,
    ) -> schemas.Search:
        """Show a search's progress until it stops, or for `timeout` seconds.

        `own_job_id` is a job that this command queued. In single-user mode no other process would
        run that job, so it is cancelled if the command ends first. `memory_gb` caps the jobs that
        this process runs.
        """

    def follow_job(self, job_id: int) -> schemas.Job:
        """Show the progress of a job that this command queued, until the job ends."""

    def how_to_review(self, search_id: int) -> str:
        """Return a sentence that says how to open the search in the dashboard."""

    def readable_benchmarks(self, benchmarks: Sequence[BenchmarkSpec]) -> tuple[BenchmarkSpec, ...]:
        """Put the benchmarks' files where the backend can read them, and name them so."""

    def publish(
        self, candidate_id: int, request: schemas.NewPublication, progress: Progress
    ) -> schemas.Publication:
        """Publish a promoted checkpoint. A server only queues it, and returns at once."""

    def plan(self, spec: PlanSpec) -> schemas.Plan:
        """Estimate a recipe's cost, after waiting for a worker to read the model's structure."""

    def inspect(self, request: schemas.NewInspection) -> schemas.InspectionResult:
        """Assess a checkpoint for a runtime. Nothing is stored."""


@contextmanager
def open_backend(server: str | None, token: str | None) -> Iterator[Backend]:
    """Yield the HTTP backend if a server is named, and the local one otherwise."""
    if server:
        from quantfront.cli.backend.http import connect

        with connect(server, token) as backend:
            yield backend
    else:
        from quantfront.cli.backend.local import LocalBackend

        with closing(LocalBackend()) as local:
            yield local
