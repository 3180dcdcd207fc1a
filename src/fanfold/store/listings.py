"""Lists a run's items, steps and failures a page at a time, at a cost that hardly depends on the run's size."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import msgspec

from fanfold.base.text import start_of_bytes
from fanfold.base.values import Json, encode
from fanfold.errors import InputError
from fanfold.plan.addresses import node_at_path
from fanfold.plan.model import Plan, PlanNode
from fanfold.store.queries import OUTSIDE_ITEMS, JournalFilter, Queries, RunRecord, outermost_index
from fanfold.store.records import FINAL, Entry, Event
from fanfold.store.steps import RECORDED_KINDS

_PREVIEW_BYTES = 200
_STEPS_IN_A_TIMELINE = 300
_CURSOR = re.compile(r"(\d{1,19})\.(\d{1,9})")

_Placed = tuple[int, int, Json]
"""A listed row, behind the id of the stored row that it is in and its position there."""


def list_items(
    store: Queries,
    run: RunRecord,
    node: str | None,
    status: str | None,
    under: str | None,
    most: int,
    after: str | None,
) -> Json:
    """With `under`, only the items directly inside that one."""
    start = _parse_cursor(after)

    def is_wanted(address: str) -> bool:
        return under is None or (address.startswith(f"{under}/") and address.count("[", len(under)) == 1)

    def running() -> Iterator[_Placed]:
        for position, item in enumerate(store.progress(run.try_key).open_items):
            if node in (None, item.node) and is_wanted(item.address):
                yield 0, position, {**msgspec.structs.asdict(item), "status": "running"}

    def rows() -> Iterator[_Placed]:
        if status in (None, "running") and run.status not in FINAL:
            yield from running()
        for row_id, row_node, row_status, groups in store.item_groups(run.try_key, start[0], node, status, under):
            position = 0
            for stem, numbers, labels in groups:
                first = max(0, start[1] - position) if row_id == start[0] else 0
                for at in range(first, len(numbers)) if is_wanted(stem) else ():
                    item = {"address": f"{stem}{numbers[at]}]", "item": labels[at] if labels else None}
                    yield row_id, position + at, {**item, "node": row_node, "status": row_status}
                position += len(numbers)

    return _page("items", rows(), start, most)


def list_steps(
    store: Queries,
    run: RunRecord,
    plan: Plan,
    node: str | None,
    status: str | None,
    under: str | None,
    most: int,
    after: str | None,
) -> Json:
    start = _parse_cursor(after)
    if node is not None and not node_at_path(plan, node, "node").policy.is_recorded:
        return _page("steps", (), start, most)
    is_outside_items = node is not None and node in plan.nodes and _is_outside_items(plan.nodes[node])
    return _steps(store, run, most, start, node, status, under, is_outside_items)


def _is_outside_items(node: PlanNode) -> bool:
    return not node.region.item_region.is_item


def _steps(
    store: Queries,
    run: RunRecord,
    most: int,
    start: tuple[int, int] = (0, 0),
    node: str | None = None,
    status: str | None = None,
    under: str | None = None,
    is_outside_items: bool = False,
) -> Json:
    failed = [Event.FAILED, Event.STUCK]
    events = {"succeeded": [Event.DONE], "failed": failed}.get(status or "", [Event.DONE, *failed])
    wanted = JournalFilter(
        mention=encode(f"{under}/").decode()[:-1] if under else node and encode(node).decode(),
        index=OUTSIDE_ITEMS if is_outside_items else outermost_index(under) if under and "[" in under else None,
        has_failures=status == "failed",
    )
    rows = (
        (row_id, position, entry)
        for row_id, entries in store.journal_rows(run.try_key, start[0], wanted)
        for position, entry in enumerate(entries)
        if entry.event in events and entry.kind in RECORDED_KINDS and node in (None, entry.node)
        if (under is None or entry.address.startswith(f"{under}/")) and not (is_outside_items and "[" in entry.address)
    )
    page = _page("steps", rows, start, most)
    return page | {"steps": list(map(_step_row, page["steps"]))}


def list_failures(
    store: Queries, run: RunRecord, cause: str | None, node: str | None, under: str | None, most: int, after: str | None
) -> Json:
    start = _parse_cursor(after)
    failures = store.failures(run.try_key, max(start[0] - 1, 0), most + 1, cause=cause, node=node, under=under)
    names = ("address", "item", "node", "type", "message", "cause", "is_handled")
    return _page(
        "failures", ((each.number, 0, {name: getattr(each, name) for name in names}) for each in failures), start, most
    )


def timeline(store: Queries, run: RunRecord, plan: Plan, under: str | None) -> Json:
    page = _steps(store, run, _STEPS_IN_A_TIMELINE, under=under)
    steps, progress = page["steps"], store.progress(run.try_key)
    recording = (node for node in plan.nodes.values() if node.policy.is_recorded or node.subplan)
    if page["next"] and under is None and any(map(_is_outside_items, recording)):
        outside = _steps(store, run, _STEPS_IN_A_TIMELINE, is_outside_items=True)
        steps = [step for step in steps if "[" in step["address"]] + outside["steps"]
    return {
        "steps": steps,
        "is_complete": page["next"] is None,
        "slowest": [msgspec.structs.asdict(span) for span in progress.slowest],
        "spans": [{"node": span.node, "started": span.started, "ended": span.ended} for span in progress.spans],
    }


def _parse_cursor(cursor: str | None) -> tuple[int, int]:
    if cursor is None:
        return 0, 0
    if (match := _CURSOR.fullmatch(cursor)) and int(match[1]) < 2**62:
        return int(match[1]), int(match[2])
    raise InputError("`after` must be the `next` of an earlier page")


def _page(name: str, rows: Iterable[_Placed], start: tuple[int, int], most: int) -> Json:
    found = list(islice((row for row in rows if row[:2] >= start), most + 1))
    following = f"{found[most][0]}.{found[most][1]}" if len(found) > most else None
    return {name: [row for _, _, row in found[:most]], "next": following}


def _step_row(entry: Entry) -> Json:
    error = entry.error()
    return {
        "address": entry.address,
        "item": entry.label,
        "node": entry.node,
        "status": "failed" if error else "succeeded",
        "started": entry.started,
        "ended": entry.ended,
        "attempt": entry.attempt,
        "is_reused": bool(entry.origin),
        "input_preview": start_of_bytes(entry.input, _PREVIEW_BYTES),
        "preview": start_of_bytes(f"{error.type}: {error.message}".encode() if error else entry.output, _PREVIEW_BYTES),
    }
