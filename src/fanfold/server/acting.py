"""The routes that start, stop and mend runs."""

import asyncio
import contextlib
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field

from fanfold.reports import outcome_report
from fanfold.runs import Run, RunFailed
from fanfold.server.access import Role
from fanfold.server.context import Context, needs
from fanfold.server.responses import json_response

router = APIRouter(prefix="/api/runs", tags=["runs"], dependencies=[needs(Role.operator)])

Wait = Annotated[bool, Query(description="Answer only once the run has ended, or waits for a signal.")]

_SECONDS_TO_STOP = 2


class Fields(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class NewRun(Fields):
    workflow: str = Field(description="The stem of a file in the served folder.")
    input: Any = Field({}, description="Any JSON.")
    id: str | None = Field(None, description="Sending the same id, workflow and input again starts no second run.")
    limit: int | None = Field(None, ge=0, description="Take only the first items of the outermost for_each.")


class Retry(Fields):
    rerun: list[str] = Field([], description="Nodes to run again even where they succeeded.")
    handled: bool = Field(False, description="Also run again the failures that were handled.")
    dry_run: bool = Field(False, description="Only answer `{reused, to_run}`.")


class Signal(Fields):
    address: str = Field(description="A wait's address, such as `each[2]/approve`.")
    data: Any = Field(None, description="The wait's output.")
    fail: str | None = Field(None, description="Fail the wait with this message instead.")


@router.post("", status_code=201)
async def start_run(served: Context, new: NewRun, wait: Wait = False) -> Response:
    """Start a run and answer `{id, status, output, error}`: with 201 while it goes on, and 200 once it has stopped."""
    workflow = await run_in_threadpool(served.folder.load, new.workflow)
    run = await served.engine.start(workflow, new.input, run_id=new.id, limit=new.limit)
    return await _outcome(run, wait, status_if_running=201)


@router.post("/{id}/cancel")
async def cancel_run(served: Context, id: str, wait: Wait = False) -> Response:
    """Stop a run, whichever process drives it. It may still be `running` its `on_partial` work when this answers."""
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(served.engine.cancel(id), None if wait else _SECONDS_TO_STOP)
    return await _outcome(await served.engine.get(id), wait=False)


@router.post("/{id}/resume")
async def resume_run(served: Context, id: str, wait: Wait = False) -> Response:
    """Go on with a run as it was recorded."""
    return await _outcome(await served.engine.resume(id, wait=False), wait)


@router.post("/{id}/retry")
async def retry_run(
    served: Context, id: str, retry: Annotated[Retry | None, Body()] = None, wait: Wait = False
) -> Response:
    """Go through a run again with its workflow file and code as they are now, reusing the steps that succeeded."""
    retry = retry or Retry(rerun=[], handled=False, dry_run=False)
    if retry.dry_run:
        return json_response(await served.engine.plan_retry(id, rerun=retry.rerun, handled=retry.handled))
    return await _outcome(await served.engine.retry(id, rerun=retry.rerun, handled=retry.handled, wait=False), wait)


@router.post("/{id}/signal")
async def signal_run(served: Context, id: str, signal: Signal, wait: Wait = False) -> Response:
    """Answer a `wait`, or fail it."""
    run = await served.engine.signal(id, signal.address, signal.data, fail=signal.fail, wait=False)
    return await _outcome(run, wait)


async def _outcome(run: Run[Any], wait: bool, status_if_running: int = 200) -> Response:
    if wait:
        with contextlib.suppress(RunFailed):
            await run
    return json_response(outcome_report(run), status_if_running if run.status == "running" else 200)
