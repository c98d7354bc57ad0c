"""The client's calls for those who run the service."""

from collections.abc import Iterator

from pydantic import BaseModel

from quantfront import schemas
from quantfront.client.connection import Connection
from quantfront.core.jobs.messages import StepKind
from quantfront.core.states import JobState


class _Info(BaseModel):
    version: str


class _Description(BaseModel):
    """The part of a server's OpenAPI document that names its version."""

    info: _Info


class OperationCalls(Connection):
    """Jobs, workers and accounts."""

    def jobs(
        self,
        *,
        state: JobState | None = None,
        kind: StepKind | None = None,
        search_id: int | None = None,
    ) -> Iterator[schemas.Job]:
        filters = {"state": state, "kind": kind, "search_id": search_id}
        return self._pages(schemas.Page[schemas.Job], "/jobs", filters)

    def job(self, job_id: int) -> schemas.Job:
        return self._call(schemas.Job, "GET", f"/jobs/{job_id}")

    def log(self, job_id: int) -> str:
        """Return the end of a job's output."""
        return self._send("GET", f"/jobs/{job_id}/log").text

    def cancel_job(self, job_id: int) -> schemas.Job:
        return self._call(schemas.Job, "POST", f"/jobs/{job_id}/cancel")

    def retry_job(self, job_id: int) -> schemas.Job:
        return self._call(schemas.Job, "POST", f"/jobs/{job_id}/retry")

    def workers(self) -> list[schemas.Worker]:
        return self._call(schemas.Page[schemas.Worker], "GET", "/workers").items

    def me(self) -> schemas.User:
        """Return the user that the token belongs to."""
        return self._call(schemas.User, "GET", "/me")

    def version(self) -> str:
        """Return the version of Quantfront that the server runs."""
        return self._call(_Description, "GET", f"{self._url}/openapi.json").info.version
