"""Why a request is refused. Each class carries its HTTP status."""

from collections.abc import Sequence

from pydantic import BaseModel

from quantfront.redaction import redact


class Problem(BaseModel):
    field: str | None = None
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


class Error(BaseModel):
    code: str
    message: str
    problems: list[Problem]


class ErrorResponse(BaseModel):
    error: Error


class ServiceError(Exception):
    status: int
    code: str

    def __init__(self, message: str, problems: Sequence[Problem] = ()) -> None:
        # A message may quote its input, and people paste tokens in odd places.
        self.problems = [
            Problem(field=problem.field and redact(problem.field), message=redact(problem.message))
            for problem in problems
        ]
        super().__init__(" ".join([redact(message), *map(str, self.problems)]))


class Unauthorized(ServiceError):
    status, code = 401, "unauthorized"


class Forbidden(ServiceError):
    status, code = 403, "forbidden"


class NotFound(ServiceError):
    status, code = 404, "not_found"


class Conflict(ServiceError):
    status, code = 409, "conflict"


class InvalidInput(ServiceError):
    status, code = 422, "invalid_input"


class TooLarge(ServiceError):
    status, code = 413, "too_large"


class Throttled(ServiceError):
    status, code = 429, "throttled"


class Unavailable(ServiceError):
    status, code = 503, "unavailable"
