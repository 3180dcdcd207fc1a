"""Takes a snapshot of how far a run has got, for readers."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from fanfold.base.values import preview
from fanfold.document.model import ITEM_SPLITS
from fanfold.machine.counts import Meter
from fanfold.machine.joins import Join
from fanfold.machine.machine import Machine
from fanfold.machine.requests import Kind, Request
from fanfold.machine.variables import ABSENT
from fanfold.runner.timings import Timings
from fanfold.store.records import Cause, JoinProgress, NodeProgress, OpenItem, Progress, WaitProgress

_MOST_JOINS = 50
_MOST_AWAITED = 10
_MOST_WAITS = 1000
_MOST_RUNNING = 100


def snapshot(
    machine: Machine, running: Iterable[Request], causes: list[Cause], timings: Timings, driven_seconds: float
) -> Progress:
    running = list(running)
    running_by_node = Counter(request.node_path for request in running)
    meters = list(machine.site.all_meters())
    waits = [request for request in machine.requests.values() if request.kind == Kind.WAIT]
    return Progress(
        nodes=[_node(meter, running_by_node.get(meter.path, 0)) for meter in meters],
        causes=causes,
        joins=[_join(join) for join in islice(machine.open_joins, _MOST_JOINS)],
        open_joins=len(machine.open_joins),
        waits=[
            WaitProgress(wait.address, wait.argument["message"], wait.frame.item_name()) for wait in waits[:_MOST_WAITS]
        ],
        open_waits=len(waits),
        running=[request.address for request in running[:_MOST_RUNNING]],
        open_items=_open_items(machine),
        closed_edges=dict(machine.site.closed_edges),
        spans=list(timings.spans.values()),
        slowest=timings.slowest,
        samples={each.path: preview(each.latest_output, 500) for each in meters if each.latest_output is not ABSENT},
        notes=[f"{address}: {note}" for address, notes in machine.notes.items() for note in notes],
        handled=machine.ledger.handled,
        tolerated=machine.ledger.tolerated,
        skipped_items=sum(
            meter.branches.skipped for meter in meters if meter.branches and meter.node.type in ITEM_SPLITS
        ),
        driven_seconds=driven_seconds,
    )


def _open_items(machine: Machine) -> list[OpenItem]:
    by_node: dict[str, list[OpenItem]] = {}
    for opening in machine.open_splits:
        if opening.has_items:
            path = opening.frame.meters[opening.node.number].path
            listed = by_node.setdefault(path, [])
            frames = islice(opening.open.values(), _MOST_RUNNING - len(listed))
            listed += [OpenItem(path, frame.prefix[:-1], frame.item_name()) for frame in frames]
    return [item for listed in by_node.values() for item in listed]


def _node(meter: Meter, running: int) -> NodeProgress:
    runs, branches, path, node_type = meter.runs, meter.branches, meter.path, meter.node.type
    if branches is None or node_type not in ITEM_SPLITS:
        return NodeProgress(
            path,
            node_type,
            runs.done,
            running,
            runs.open - running,
            runs.failed,
            runs.skipped,
            runs.cancelled,
        )
    if not (runs.open or runs.done or runs.cancelled or branches.total):
        return NodeProgress(path, node_type, failed=runs.failed, skipped=runs.skipped)
    is_total_final = runs.open + runs.done + runs.cancelled == 1 and meter.knows_total
    estimate = max(meter.estimate, branches.total) if meter.estimate and runs.open else None
    unopened = branches.total - branches.open - branches.done - branches.failed - branches.skipped - branches.cancelled
    return NodeProgress(
        *(path, node_type, branches.done, branches.open, unopened, branches.failed),
        *(branches.skipped, branches.cancelled, branches.total, is_total_final, estimate),
    )


def _join(join: Join) -> JoinProgress:
    awaited = list(islice(join.awaited(), _MOST_AWAITED))
    return JoinProgress(
        join.address,
        join.node.type,
        join.succeeded,
        join.failed,
        join.skipped,
        join.total,
        join.needed,
        awaited,
    )
