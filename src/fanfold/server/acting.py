"""The routes that start, stop and mend runs."""

import asyncio
import contextlib
from collections.abc import Awaitable
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from fanfold.base.forms import checked_json
from fanfold.engine.runs import Run, RunEnded, outcome_report
from fanfold.errors import RunBusy
from fanfold.server.access import Role
from fanfold.server.context import Context, Served, needs
from fanfold.server.parameters import Fields
from fanfold.server.responses import REFUSALS, Reason, json_response
from fanfold.store.records import Status

router = APIRouter(prefix="/api/runs", tags=["runs"], dependencies=[needs(Role.operator)], responses=REFUSALS)

Wait = Annotated[bool, Query(description="Answer only once the run has ended, or waits for a signal.")]

_SECONDS_TO_STOP = 2


class NewRun(Fields):
    workflow: str = Field(description="The stem of a file in the served folder.")
    input: Any = Field({}, description="Any JSON.")
    id: str | None = Field(None, description="Sending the same id, workflow and input again starts no second run.")
    limit: int | None = Field(None, ge=0, description="Take only the first items of the outermost for_each.")
    sample: bool = Field(False, description="Keep the start of each node's latest output, for `/outputs`.")


class InputCheck(Fields):
    workflow: str = Field(description="The stem of a file in the served folder.")
    input: dict[str, Any] = Field({}, description="A value for each of its inputs.")


class Cancel(Fields):
    undo: bool = Field(False, description="Also undo what its steps have done.")


class Resume(Fields):
    budget: dict[str, float] = Field({}, description="Another budget for each of these pools.")


class Retry(Resume):
    rerun: list[str] = Field([], description="Nodes, or addresses like `each[17]`, to run again where they succeeded.")
    handled: bool = Field(False, description="Also run again the failures that were handled.")
    input: Any = Field(None, description="Takes the place of the run's input.")
    dry_run: bool = Field(False, description="Only answer `{reused, to_run}`.")


class Signal(Fields):
    address: str = Field(description="A wait's id, or its address such as `each[2]/approve`.")
    data: Any = Field(None, description="The wait's output.")
    fail: str | None = Field(None, description="Fail the wait with this message instead.")


class RunReason(Reason):
    address: str | None


class Outcome(BaseModel):
    id: str
    status: Status
    output: Any
    error: RunReason | None


class RetryPlan(BaseModel):
    reused: int
    to_run: int
    undoes_first: bool = False


@router.post(
    "",
    status_code=201,
    response_model=Outcome,
    response_description="The run is under way.",
    responses={200: {"model": Outcome, "description": "The run has ended, has been stopped, or waits for a signal."}},
)
async def start_run(served: Context, new: NewRun, wait: Wait = False) -> Response:
    """Start a run and answer `{id, status, output, error}`: with 201 while it goes on, and 200 once it has stopped."""
    workflow = await run_in_threadpool(served.folder.load, new.workflow)
    value = checked_json(new.input, "the input")
    try:
        run = await served.engine.start(workflow, value, run_id=new.id, limit=new.limit, sample=new.sample)
    except RunBusy:  # It is the same work, and another request or process got there first.
        assert new.id is not None
        run = await served.engine.get(new.id)
    return await _outcome(served, run, wait, status_if_running=201)


@router.post("/check")
def check_input(served: Context, check: InputCheck) -> Response:
    """Start nothing, and say in plain words what is wrong with each of a workflow's inputs: `{problems}`."""
    from fanfold.document.plain_problems import plain_problems  # jsonschema would slow every start of the server.

    inputs = served.folder.load(check.workflow).plan.document.inputs
    return json_response({"problems": plain_problems(inputs, checked_json(check.input, "the input"))})


@router.post("/{id}/cancel", response_model=Outcome)
async def cancel_run(
    served: Context, id: str, cancel: Annotated[Cancel | None, Body()] = None, wait: Wait = False
) -> Response:
    """Stop a run, whichever process drives it. It may still be `running` its `on_partial` work when this answers."""
    await _wait_for(
        served, id, served.engine.cancel(id, undo=bool(cancel and cancel.undo)), None if wait else _SECONDS_TO_STOP
    )
    return await _outcome(served, await served.engine.get(id), wait=False)


@router.post("/{id}/resume", response_model=Outcome)
async def resume_run(
    served: Context, id: str, resume: Annotated[Resume | None, Body()] = None, wait: Wait = False
) -> Response:
    """Go on with a run as it was recorded."""
    return await _outcome(
        served, await served.engine.resume(id, budget=resume.budget if resume else None, wait=False), wait
    )


@router.post("/{id}/retry", response_model=Outcome | RetryPlan)
async def retry_run(
    served: Context, id: str, retry: Annotated[Retry | None, Body()] = None, wait: Wait = False
) -> Response:
    """Go through a run again with its workflow file and code as they are now, reusing the steps that succeeded."""
    retry = retry or Retry.model_validate({})
    value = checked_json(retry.input, "the input")
    if retry.dry_run:
        return json_response(await served.engine.plan_retry(id, rerun=retry.rerun, handled=retry.handled, input=value))
    run = await served.engine.retry(
        id, rerun=retry.rerun, handled=retry.handled, input=value, budget=retry.budget, wait=False
    )
    return await _outcome(served, run, wait)


@router.post("/{id}/signal", response_model=Outcome)
async def signal_run(served: Context, id: str, signal: Signal, wait: Wait = False) -> Response:
    """Answer a `wait`, or fail it."""
    run = await served.engine.signal(id, signal.address, signal.data, fail=signal.fail, wait=False)
    return await _outcome(served, run, wait)


async def _outcome(served: Served, run: Run[Any], wait: bool, status_if_running: int = 200) -> Response:
    if wait:
        with contextlib.suppress(RunEnded):
            await _wait_for(served, run.id, run)
    return json_response(outcome_report(run), status_if_running if run.status == "running" else 200)


async def _wait_for(served: Served, run_id: str, work: Awaitable[object], seconds: float | None = None) -> None:
    """A server that is closing stops its own runs, and cannot wait for those that other processes drive."""
    task, closing = asyncio.ensure_future(work), asyncio.ensure_future(served.closing.wait())
    try:
        await asyncio.wait([task, closing], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if task.done() or (closing.done() and served.engine.drives(run_id)):
            await task
    finally:
        task.cancel()
        closing.cancel()
