"""Errors as JSON: `{error, message, hint}`. None repeats the request's content."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from kappadex.schema import errors
from kappadex.schema.validation import Report, explain_problems

_STATUS = {
    errors.TooLarge: 413,
    errors.BadInput: 422,
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Refused: 409,
    errors.Damaged: 409,
    errors.BadDocument: 422,
    errors.Outage: 503,
}


class ErrorBody(Report):
    error: str
    message: str
    hint: str | None = None


ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    code: {"model": ErrorBody} for code in {400, *_STATUS.values()}
}


def error_response(error: errors.KappadexError) -> Response:
    kind = next(kind for kind in _STATUS if isinstance(error, kind))
    headers = {errors.Unauthorized: {"WWW-Authenticate": "Bearer"}, errors.Outage: {"Retry-After": "1"}}.get(
        kind
    )
    return _response(
        _STATUS[kind], ErrorBody(error=kind.__name__, message=error.message, hint=error.hint), headers
    )


def add_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(errors.KappadexError)
    async def explained(request: Request, error: errors.KappadexError) -> Response:
        return error_response(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        return error_response(errors.BadInput(explain_problems(error.errors())))

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        kind = {404: errors.NotFound, 413: errors.TooLarge}.get(error.status_code, errors.BadInput)
        return _response(
            error.status_code, ErrorBody(error=kind.__name__, message=error.detail), error.headers
        )


def _response(status: int, body: ErrorBody, headers: Mapping[str, str] | None) -> Response:
    return Response(json.dumps(dict(body)), status, headers, "application/json")
