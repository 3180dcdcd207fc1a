"""The routes that only look at runs."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from fanfold.base.values import Json, encode
from fanfold.errors import FanfoldError
from fanfold.plan.addresses import node_at_path
from fanfold.plan.graph import graph_of
from fanfold.server.context import Context, Served
from fanfold.server.parameters import Filter, Limit
from fanfold.server.responses import REFUSALS, json_response
from fanfold.store import listings
from fanfold.store.queries import RunRecord
from fanfold.store.reports import run_report, step_report
from fanfold.store.store import Store
from fanfold.store.timeline import timeline

router = APIRouter(prefix="/api/runs", tags=["runs"], responses=REFUSALS)

After = Annotated[Filter, Query(description="The `next` of the page before.")]
Node = Annotated[Filter, Query(description="A node's id; inside a sub-workflow, as in `sub/step`.")]
Under = Annotated[Filter, Query(description="An item's address, such as `each[17]`.")]

_POLL_SECONDS = 0.2
_POLLS_BETWEEN_PINGS = 10
"""The page takes a stream that stays silent for a server that is suspended."""


@router.get("/{id}")
def get_run(served: Context, id: str, output: bool = True) -> Response:
    """`{id, status, output, error}`, with counts for each node, failures by cause, open joins and open waits."""
    return json_response(_report(served, id, output))


@router.get("/{id}/events", response_class=StreamingResponse, responses={200: {"content": {"text/event-stream": {}}}})
async def watch_run(served: Context, id: str) -> Response:
    """A `run` event with the report, less `output`, whenever that changes, until the run ends or is cancelled."""
    first = await run_in_threadpool(_report, served, id, False)

    async def events() -> AsyncIterator[bytes]:
        report, sent, quiet_polls = first, None, 0
        while not served.closing.is_set():
            quiet_polls += 1
            if report != sent:
                sent, quiet_polls = report, 0
                yield b"event: run\ndata: %s\n\n" % encode(report)
            elif quiet_polls % _POLLS_BETWEEN_PINGS == 0:
                yield b": still here\n\n"
            if report["status"] in ("succeeded", "failed", "cancelled") and not report["finishing"]:
                return
            await asyncio.sleep(_POLL_SECONDS)
            try:
                report = await run_in_threadpool(_report, served, first["id"], False)
            except FanfoldError:  # It was pruned, or the store is gone; asking again will say which.
                return

    # A long step sends no report, so the page lets its clocks run, and must know how far its own time is off.
    headers = {"X-Accel-Buffering": "no", "Fanfold-Time": str(time.time())}
    return StreamingResponse(events(), media_type="text/event-stream", headers=headers)


@router.get("/{id}/graph")
def get_graph(served: Context, id: str) -> Response:
    """The nodes and edges of the workflow that the run's latest try uses."""
    with served.readers.borrow() as store:
        run = store.named(id)
        reported = {node.node for node in store.progress(run.try_key).nodes}
        plan = served.plan_of(store, run)
        return json_response(graph_of(plan, reported) | {"has_undo": plan.has_undo})


@router.get("/{id}/outputs")
def get_outputs(served: Context, id: str) -> Response:
    """For a run started with `sample`, the start of the JSON that each node last gave: `{outputs}`."""
    with served.readers.borrow() as store:
        return json_response({"outputs": store.progress(store.named(id).try_key).samples})


@router.get("/{id}/items")
def list_items(
    served: Context,
    id: str,
    node: Node = None,
    status: Literal["running", "waiting", "done", "failed", "skipped"] | None = None,
    label: Annotated[Filter, Query(max_length=1000, description="A part of an item's label, in any case.")] = None,
    under: Under = None,
    limit: Limit = 100,
    after: After = None,
) -> Response:
    """The items of `for_each` and `loop` nodes, in the order in which they ended: `{items, next}`."""
    with served.readers.borrow() as store:
        run = _run_with(served, store, id, node)
        return json_response(listings.list_items(store, run, node, status, under, limit, after, label))


@router.get("/{id}/steps")
def list_steps(
    served: Context,
    id: str,
    node: Node = None,
    status: Literal["succeeded", "failed"] | None = None,
    under: Under = None,
    limit: Limit = 100,
    after: After = None,
) -> Response:
    """The steps, waits and delays that have ended, in that order: `{steps, next}`."""
    with served.readers.borrow() as store:
        run = store.named(id)
        plan = served.plan_of(store, run)
        return json_response(listings.list_steps(store, run, plan, node, status, under, limit, after))


@router.get("/{id}/step")
def get_step(served: Context, id: str, address: str) -> Response:
    """One step's input, attempts, error and output."""
    with served.readers.borrow() as store:
        return json_response(step_report(store, store.named(id), address))


@router.get("/{id}/failures")
def list_failures(
    served: Context,
    id: str,
    cause: Annotated[Filter, Query(description="The id of one of the report's `causes`.")] = None,
    node: Node = None,
    under: Under = None,
    limit: Limit = 100,
    after: After = None,
) -> Response:
    """The failures of any node, in the order in which they happened: `{failures, next}`."""
    with served.readers.borrow() as store:
        run = _run_with(served, store, id, node)
        return json_response(listings.list_failures(store, run, cause, node, under, limit, after))


@router.get("/{id}/timeline")
def get_timeline(served: Context, id: str, under: Under = None) -> Response:
    """When steps ran, when each node was at work, and the slowest steps."""
    with served.readers.borrow() as store:
        run = store.named(id)
        return json_response(timeline(store, run, served.plan_of(store, run), under))


def _run_with(served: Served, store: Store, name: str, node: str | None) -> RunRecord:
    """A misspelt node is refused, since an empty list would pass for an answer."""
    run = store.named(name)
    if node is not None:
        node_at_path(served.plan_of(store, run), node, "node")
    return run


def _report(served: Served, name: str, with_output: bool) -> Json:
    with served.readers.borrow() as store:
        return run_report(store, store.named(name), with_output=with_output)
