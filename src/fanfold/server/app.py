"""Puts the routes, the guard and the page together."""

from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.convertors import PathConvertor, register_url_convertor

from fanfold.server import acting, finding, health, recorded, saving, watching
from fanfold.server.access import Tokens
from fanfold.server.context import Served
from fanfold.server.guard import Guard
from fanfold.server.parameters import Fields
from fanfold.server.responses import answer_errors_in_json, json_response

_PAGE = Path(__file__).with_name("page")


class _ViewPath(PathConvertor):
    """Any path of the page's own."""

    regex = "(?!(?:api|assets)(?:/|$)).*"


register_url_convertor("fanfold_view", _ViewPath())


class Login(Fields):
    code: str


def make_app(served: Served, tokens: Tokens, hosts: Collection[str]) -> Guard:
    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(title="fanfold", version=version("fanfold"), docs_url=None, redoc_url=None, redirect_slashes=False)
    app.state.served = served
    answer_errors_in_json(app)
    # The guard checks the token. This only says so in the description.
    described = [Depends(HTTPBearer(auto_error=False))]
    for router in (finding.router, watching.router, recorded.router, acting.router, saving.router):
        app.include_router(router, dependencies=described)

    @app.get("/api/me", dependencies=described)
    async def get_role(request: Request) -> Response:
        """The token's role: `viewer`, `operator` or `editor`."""
        return json_response({"role": request.scope["role"].name})

    store_health = health.Health(served.engine)

    @app.head(health.PATH, include_in_schema=False)
    @app.get(health.PATH, responses={503: {"description": "The store does not answer."}})
    async def get_health() -> Response:
        """Whether the store answers. It needs no token."""
        is_good = await store_health.is_good()
        return json_response({"status": "ok" if is_good else "unavailable"}, 200 if is_good else 503)

    @app.post("/login", include_in_schema=False)
    async def log_in(login: Login) -> Response:
        if (token := tokens.trade(login.code)) is None:
            raise HTTPException(401, "this link has expired; enter a token instead")
        return json_response({"token": token})

    @app.get("/{view:fanfold_view}", include_in_schema=False)
    async def get_page(view: str) -> Response:
        return FileResponse(_PAGE / "index.html")

    app.mount("/assets", StaticFiles(directory=_PAGE / "assets", check_dir=False))
    return Guard(app, tokens, hosts)
