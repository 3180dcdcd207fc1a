"""The routes that find runs."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response

from fanfold.base.values import printable
from fanfold.server.context import Context, Served
from fanfold.server.parameters import Filter, Limit
from fanfold.server.responses import REFUSALS, json_response
from fanfold.store.records import Status
from fanfold.store.reports import run_heading
from fanfold.store.store import Store

router = APIRouter(prefix="/api", tags=["runs"], responses=REFUSALS)


@router.get("/runs")
def list_runs(
    served: Context,
    workflow: Filter = None,
    status: Status | None = None,
    id: Annotated[Filter, Query(description="Any part of a run's id.")] = None,
    since: Annotated[datetime | None, Query(description="Only runs started at this time or later.")] = None,
    before: Annotated[datetime | None, Query(description="Only runs started before this time.")] = None,
    limit: Limit = 100,
    after: Annotated[int | None, Query(ge=0, lt=2**62, description="The `next` of the page before.")] = None,
) -> Response:
    """Every run in the store, the newest first: `{runs, next}`."""
    with served.readers.borrow() as store:
        name = workflow and _run_name(served, store, printable(workflow))
        found = store.runs(limit + 1, name, status, after, id and printable(id), _seconds(since), _seconds(before))
    following = str(found[limit - 1].number) if len(found) > limit else None
    return json_response({"runs": list(map(run_heading, found[:limit])), "next": following})


@router.get("/workflow-names")
def list_workflow_names(served: Context) -> Response:
    """What runs have or would have as their `workflow`, whether or not it is in the served folder: `{names}`."""
    with served.readers.borrow() as store:
        recorded = store.workflow_names()
    return json_response({"names": sorted({*recorded, *(each["run_name"] for each in served.folder.summaries())})})


def _run_name(served: Served, store: Store, name: str) -> str:
    """A file may give its runs a name other than its stem. The stem stands for that only if it names nothing else."""
    if store.runs(1, name):
        return name
    run_names: dict[str, str] = {each["name"]: each["run_name"] for each in served.folder.summaries()}
    return name if name in run_names.values() else run_names.get(name, name)


def _seconds(time: datetime | None) -> float | None:
    return None if time is None else time.replace(tzinfo=time.tzinfo or UTC).timestamp()
