"""The client's calls for those who run the service."""

from collections.abc import Iterator
from urllib.parse import quote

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
    """Jobs, workers, accounts and webhooks."""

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

    def allocations(self) -> Iterator[schemas.Allocation]:
        """List the Slurm jobs that the server submitted, newest first."""
        return self._pages(schemas.Page[schemas.Allocation], "/allocations", {})

    def me(self) -> schemas.User:
        """Return the user that the token belongs to."""
        return self._call(schemas.User, "GET", "/me")

    def users(self) -> list[schemas.User]:
        """List all users, with any lock after failed logins. Only an admin may."""
        return self._call(schemas.Page[schemas.User], "GET", "/users").items

    def tokens(self, user: str | None = None) -> list[schemas.Token]:
        """List your own tokens or, as an admin, those of `user`."""
        return self._call(schemas.Page[schemas.Token], "GET", _tokens_path(user)).items

    def revoke_token(self, token_id: int, user: str | None = None) -> None:
        """Revoke one of your own tokens or, as an admin, one of `user`."""
        self._send("DELETE", f"{_tokens_path(user)}/{token_id}")

    def unlock(self, user: str) -> None:
        """Lift the lock that failed logins put on a user."""
        self._send("DELETE", f"/users/{_segment(user)}/lock")

    def locked_addresses(self) -> list[schemas.LockedAddress]:
        """List the IP addresses from which nobody can log in, after too many failures."""
        return self._call(schemas.Page[schemas.LockedAddress], "GET", "/locked-addresses").items

    def unlock_address(self, address: str) -> None:
        self._send("DELETE", f"/locked-addresses/{_segment(address)}")

    def webhook_receivers(self) -> list[schemas.Receiver]:
        return self._call(schemas.Page[schemas.Receiver], "GET", "/webhooks").items

    def page_of_deliveries(self, wanted: schemas.DeliveryFilter) -> schemas.Page[schemas.Delivery]:
        """Return one page of the deliveries of webhooks, newest first."""
        path, params = "/webhooks/deliveries", wanted.model_dump(exclude_defaults=True)
        return self._call(schemas.Page[schemas.Delivery], "GET", path, params=params)

    def test_webhook(self, receiver: str) -> schemas.Delivery:
        """Queue a test message for one receiver."""
        return self._call(schemas.Delivery, "POST", f"/webhooks/{_segment(receiver)}/test")

    def retry_delivery(self, delivery_id: int) -> None:
        self._send("POST", f"/webhooks/deliveries/{delivery_id}/retry")

    def version(self) -> str:
        """Return the version of Quantfront that the server runs."""
        return self._call(_Description, "GET", f"{self._url}/openapi.json").info.version


def _tokens_path(user: str | None) -> str:
    return "/tokens" if user is None else f"/users/{_segment(user)}/tokens"


def _segment(name: str) -> str:
    """Escape a name for a URL's path. Dots too, since ".." would lead to another route."""
    return quote(name, safe="").replace(".", "%2E")
