"""JSON responses, and the status that each of fanfold's errors has."""

from collections.abc import Mapping

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from fanfold.errors import Conflict, FanfoldError, NotFound, RunBusy, StoreError
from fanfold.values import Json, encode, printable

_STATUSES = ((NotFound, 404), (Conflict | RunBusy, 409), (StoreError, 503), (FanfoldError, 422))
_TYPES = {400: "BadRequest", 401: "Unauthorized", 403: "Forbidden", 404: "NotFound", 413: "TooLarge"}


def json_response(value: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode(value), status, headers, "application/json")


def error_response(
    status: int, message: str, kind: str | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    error = {"type": kind or _TYPES.get(status, "Error"), "message": printable(message)}
    return json_response({"error": error}, status, headers)


def answer_errors_in_json(app: FastAPI) -> None:
    @app.exception_handler(FanfoldError)
    async def refused(request: Request, error: FanfoldError) -> Response:
        status = next(status for kind, status in _STATUSES if isinstance(error, kind))
        return error_response(status, str(error), type(error).__name__)

    @app.exception_handler(HTTPException)
    async def unserved(request: Request, error: HTTPException) -> Response:
        return error_response(error.status_code, error.detail, headers=error.headers)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        problems = (f"{'.'.join(map(str, each['loc']))[:100]}: {each['msg']}" for each in error.errors()[:10])
        is_json = "json" in request.headers.get("content-type", "json")
        advice = "" if is_json else "; send JSON, with Content-Type: application/json"
        return error_response(422, "; ".join(problems) + advice, "InputError")

    @app.exception_handler(Exception)
    async def broken(request: Request, error: Exception) -> Response:
        return error_response(500, "the server failed; its log has the details")
