"""Why a request is refused. Each class carries its HTTP status."""

from collections.abc import Sequence

from pydantic import BaseModel


class Problem(BaseModel):
    field: str | None = None
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


class ServiceError(Exception):
    status: int
    code: str

    def __init__(self, message: str, problems: Sequence[Problem] = ()) -> None:
        super().__init__(" ".join([message, *map(str, problems)]))
        self.summary = message
        self.problems = list(problems)


class Forbidden(ServiceError):
    status, code = 403, "forbidden"


class NotFound(ServiceError):
    status, code = 404, "not_found"


class Conflict(ServiceError):
    status, code = 409, "conflict"


class InvalidInput(ServiceError):
    status, code = 422, "invalid_input"
