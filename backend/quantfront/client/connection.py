"""How the client talks to a server: requests, errors, pages, uploads and safe retries."""

import math
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, TypeVar

import httpx2
from pydantic import BaseModel, ValidationError

from quantfront import schemas
from quantfront.core.base import digest
from quantfront.schemas import ErrorResponse, Problem

SchemaT = TypeVar("SchemaT", bound=BaseModel)

POLL_SECONDS = 2
_PAGE_SIZE = 1000
_RESTART_SECONDS = 120
_LEAST_READ_SECONDS = 10


class ApiError(Exception):
    """A request was refused or failed. `status` is None if the server could not be reached."""

    def __init__(
        self, status: int | None, code: str, message: str, problems: Sequence[Problem] = ()
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.problems = list(problems)


class Connection:
    """The HTTP connection that all of the client's calls share."""

    def __init__(self, url: str, token: str | None = None, *, timeout: float = 300) -> None:
        if token and not _fits_a_header(token.strip()):
            message = "The token holds a character that no token has. Copy it again."
            raise ApiError(401, "unauthorized", message)
        headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        self._url = url.rstrip("/")
        try:
            base_url = httpx2.URL(f"{self._url}/api/v1")
        except httpx2.InvalidURL:
            message = "The server's URL is not valid. It must look like https://host:8000."
            raise ApiError(None, "unreachable", message) from None
        self._http = httpx2.Client(base_url=base_url, headers=headers, timeout=timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def _upload(
        self,
        model: type[SchemaT],
        path: str,
        paths: Sequence[tuple[str, Path]],
        data: Mapping[str, Any],
    ) -> SchemaT:
        if not paths:
            raise ApiError(422, "invalid_input", "Give at least one file of results.")
        with ExitStack() as opened:
            files = [(key, (p.name, opened.enter_context(p.open("rb")))) for key, p in paths]
            return self._call(model, "POST", path, data=data, files=files)

    def _create(self, model: type[SchemaT], path: str, body: object, key: str | None) -> SchemaT:
        """POST with an idempotency key, which makes one retry safe if no response arrives."""
        key = key or uuid.uuid4().hex
        headers = {"Idempotency-Key": key if _fits_a_header(key) else digest(key)}
        try:
            return self._call(model, "POST", path, json=body, headers=headers)
        except ApiError as error:
            if error.status is not None:
                raise
            return self._call(model, "POST", path, json=body, headers=headers)

    def _read_despite_restarts(
        self, model: type[SchemaT], path: str, deadline: float = math.inf
    ) -> SchemaT:
        """GET, and retry while the server is down, for two minutes or until `deadline`."""
        deadline = min(deadline, time.monotonic() + _RESTART_SECONDS)
        while True:
            timeout = max(deadline - time.monotonic(), _LEAST_READ_SECONDS)
            try:
                return self._call(model, "GET", path, timeout=timeout)
            except ApiError as error:
                is_outage = error.status is None or error.status >= 500
                if not is_outage or time.monotonic() > deadline:
                    raise
            time.sleep(POLL_SECONDS)

    def _pages(
        self, model: type[schemas.Page[SchemaT]], path: str, filters: Mapping[str, object]
    ) -> Iterator[SchemaT]:
        wanted = given(**filters)
        offset, total = 0, 1
        while offset < total:
            page = self._call(
                model, "GET", path, params=wanted | {"offset": offset, "limit": _PAGE_SIZE}
            )
            yield from page.items
            offset, total = offset + _PAGE_SIZE, page.total

    def _call(self, model: type[SchemaT], method: str, path: str, **options: Any) -> SchemaT:
        return self._parse(model, self._send(method, path, **options).text)

    def _parse(self, model: type[SchemaT], text: str) -> SchemaT:
        try:
            return model.model_validate_json(text, extra="ignore")  # a newer server may add fields
        except ValidationError as error:
            message = (
                f"{self._url} gave an answer that this client cannot read. Check that it is a "
                "Quantfront server of the same version."
            )
            raise ApiError(200, "unreadable", message) from error

    def _send(
        self, method: str, path: str, stream: bool = False, **options: Any
    ) -> httpx2.Response:
        try:
            response = self._http.send(
                self._http.build_request(method, path, **options), stream=stream
            )
            if response.is_success:
                return response
            error = ErrorResponse.model_validate_json(response.read()).error
        except httpx2.TransportError as fault:
            raise ApiError(
                None, "unreachable", f"{self._url} cannot be reached: {fault}"
            ) from fault
        except ValidationError:
            message = f"{self._url} answered with status {response.status_code}."
            raise ApiError(response.status_code, "unreadable", message) from None
        raise ApiError(response.status_code, error.code, error.message, error.problems)


def given(**values: object) -> dict[str, Any]:
    """Return the values that are not None, for a query or a body."""
    return {name: value for name, value in values.items() if value is not None}


def _fits_a_header(text: str) -> bool:
    return text.isascii() and text.isprintable() and text == text.strip()
