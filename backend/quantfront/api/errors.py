"""Every refusal has the same JSON shape."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from quantfront.services.errors import InvalidInput, Problem, ServiceError
from quantfront.services.validation import problems_in


class Error(BaseModel):
    code: str
    message: str
    problems: list[Problem]


class ErrorResponse(BaseModel):
    error: Error


def error_response(
    status: int,
    code: str,
    message: str,
    problems: Sequence[Problem] = (),
    headers: Mapping[str, str] | None = None,
) -> JSONResponse:
    body = ErrorResponse(error=Error(code=code, message=message, problems=list(problems)))
    return JSONResponse(body.model_dump(), status, headers)


def refusal(error: ServiceError) -> JSONResponse:
    return error_response(error.status, error.code, str(error), error.problems)


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(ServiceError)
    def refused(_: Request, error: ServiceError) -> JSONResponse:
        return refusal(error)

    @app.exception_handler(RequestValidationError)
    def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        errors = error.errors()
        if errors[0]["type"] == "json_invalid" or tuple(errors[0]["loc"]) == ("body",):
            message = "The body must be a JSON object, sent with Content-Type: application/json."
            return refusal(InvalidInput(message))
        problems = problems_in([{**item, "loc": item["loc"][1:]} for item in errors])
        return refusal(InvalidInput("The request is not valid.", problems))

    @app.exception_handler(HTTPException)
    def unrouted(_: Request, error: HTTPException) -> JSONResponse:
        code = HTTPStatus(error.status_code).name.lower()
        return error_response(error.status_code, code, f"{error.detail}.", headers=error.headers)
