"""A web service that starts a run for each request, and finishes them after a restart.

RENDERER_URL=... uvicorn service:app
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
from fastapi import FastAPI, HTTPException, Request
from pydantic import BaseModel

import fanfold


class Report(BaseModel):
    title: str


async def render(report: Report) -> str:
    client: aiohttp.ClientSession = fanfold.current_step().resources
    async with client.post("/render", json=report.model_dump()) as response:
        return await response.text()


publish = fanfold.Flow.input(Report).then(render, retries=3, timeout="5m")


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, fanfold.Engine]]:
    connector = aiohttp.TCPConnector(limit=500)
    async with (
        aiohttp.ClientSession(os.environ["RENDERER_URL"], connector=connector, raise_for_status=True) as client,
        fanfold.Engine(resources=client, recover=True) as engine,
    ):
        yield {"engine": engine}


app = FastAPI(lifespan=lifespan)


@app.post("/reports", status_code=202)
async def start(report: Report, request: Request) -> dict[str, str]:
    run = await request.state.engine.start(publish, report)
    return {"id": run.id}


@app.get("/reports/{run_id}")
async def look(run_id: str, request: Request) -> dict[str, str | None]:
    try:
        run = await request.state.engine.get(run_id)
    except fanfold.NotFound:
        raise HTTPException(404) from None
    return {"status": run.status, "page": run.output}
