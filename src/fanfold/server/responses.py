"""JSON responses, and the status that each of fanfold's errors has."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from fanfold.base.values import Json, encode, printable
from fanfold.errors import Conflict, FanfoldError, NotFound, RunBusy, StoreError

_STATUSES = ((NotFound, 404), (Conflict | RunBusy, 409), (StoreError, 503), (FanfoldError, 422))
_TYPES = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    413: "TooLarge",
}
_PLAINER = {
    "Not Found": "there is nothing at this path; /openapi.json lists the routes",
    "Method Not Allowed": "this path does not take that method; /openapi.json lists the routes",
    "There was an error parsing the body": "the body is not UTF-8, or has too deep a value or too long a number",
}
"""For the framework's own messages."""
_MOST_CHARACTERS = 20_000


class Reason(BaseModel):
    type: str
    message: str


class Refusal(BaseModel):
    error: Reason


REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "model": Refusal,
        "description": "400 or 422: bad input. 401: no valid token. 403: too low a role, or a foreign host or origin. "
        "404: no such thing. 409: the present state does not allow this. 413: too large a body.",
    },
    503: {"model": Refusal, "description": "The store cannot be read or written."},
}
"""A router's `responses`, for /openapi.json."""


def json_response(value: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode(value), status, headers, "application/json")


def error_response(
    status: int, message: str, kind: str | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    error = {"type": kind or _TYPES.get(status, "Error"), "message": printable(message[:_MOST_CHARACTERS])}
    return json_response({"error": error}, status, headers)


def answer_errors_in_json(app: FastAPI) -> None:
    @app.exception_handler(FanfoldError)
    async def refused(request: Request, error: FanfoldError) -> Response:
        status = next(status for kind, status in _STATUSES if isinstance(error, kind))
        return error_response(status, str(error), type(error).__name__)

    @app.exception_handler(HTTPException)
    async def unserved(request: Request, error: HTTPException) -> Response:
        return error_response(error.status_code, _PLAINER.get(error.detail, error.detail), headers=error.headers)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        problems = map(_problem, error.errors()[:10])
        is_json = "json" in request.headers.get("content-type", "json")
        advice = "" if is_json else "; send JSON, with Content-Type: application/json"
        return error_response(422, "; ".join(problems) + advice, "InputError")

    @app.exception_handler(Exception)
    async def broken(request: Request, error: Exception) -> Response:
        return error_response(500, "the server failed; its log has the details")


def _problem(error: Mapping[str, Any]) -> str:
    if error["type"] == "json_invalid":
        return f"the body is not valid JSON at character {error['loc'][1] + 1}: {error['ctx']['error']}"
    return f"{'.'.join(map(str, error['loc']))[:100]}: {error['msg']}"
