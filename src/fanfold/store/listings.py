"""Lists a run's items, steps and failures a page at a time, at a cost that hardly depends on the run's size."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from fanfold.base.text import start_of_bytes
from fanfold.base.values import Json, encode
from fanfold.document.model import UNDO
from fanfold.errors import InputError
from fanfold.machine.effects import Kind
from fanfold.plan.addresses import node_at_path
from fanfold.plan.model import Plan, PlanNode
from fanfold.store.queries import OUTSIDE_ITEMS, JournalFilter, Queries, RunRecord, outermost_index
from fanfold.store.records import FINAL, Entry, Event
from fanfold.store.steps import RECORDED_KINDS

_PREVIEW_BYTES = 200
_CURSOR = re.compile(r"(\d{1,19})\.(\d{1,9})")
_PLAIN_TEXT = re.compile(r"[ !#-\[\]-~]+")
"""What JSON writes as it is, and every database can put in lower case."""
_EVENTS = {"succeeded": (Event.DONE,), "failed": (Event.FAILED, Event.STUCK)}
_STATUSES = {Event.DONE: "succeeded", Event.LATE: "cancelled", Event.WITHDRAWN: "cancelled"}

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
    label: str | None = None,
) -> Json:
    """With `under`, only the items directly inside that one. `label` is any part of their labels, in any case."""
    start, sought = _parse_cursor(after), _folded(label)
    mention = max(_PLAIN_TEXT.findall(label or ""), key=len, default="").lower()

    def is_wanted(address: str) -> bool:
        return under is None or (address.startswith(f"{under}/") and address.count("[", len(under)) == 1)

    def open_items() -> Iterator[_Placed]:
        for position, item in enumerate(store.progress(run.try_key).open_items):
            state = "waiting" if item.is_asking or run.status == "waiting" else "running"
            is_sought = sought in _folded(item.item)
            if node in (None, item.node) and status in (None, state) and is_wanted(item.address) and is_sought:
                yield 0, position, {"address": item.address, "item": item.item, "node": item.node, "status": state}

    def rows() -> Iterator[_Placed]:
        if run.status not in FINAL:
            yield from open_items()
        ended = store.item_groups(run.try_key, start[0], node, status, under, mention)
        for row_id, row_node, row_status, groups in ended:
            position = 0
            for stem, numbers, labels in groups:
                first = max(0, start[1] - position) if row_id == start[0] else 0
                places: Iterable[int] = range(first, len(numbers)) if is_wanted(stem) else ()
                if sought:
                    places = [at for at in places if sought in _folded(labels[at])] if labels else ()
                for at in places:
                    item = {"address": f"{stem}{numbers[at]}]", "item": labels[at] if labels else None}
                    yield row_id, position + at, {**item, "node": row_node, "status": row_status}
                position += len(numbers)

    return _page("items", rows(), start, most)


def _folded(label: str | None) -> str:
    """A capital sigma has another lower case at the end of a word, which is also where a part of a label ends."""
    return (label or "").lower().replace("\N{GREEK SMALL LETTER FINAL SIGMA}", "\N{GREEK SMALL LETTER SIGMA}")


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
    is_outside = node is not None and node in plan.nodes and is_outside_items(plan.nodes[node])
    events = _EVENTS[status] if status else (*_EVENTS["succeeded"], *_EVENTS["failed"])
    return page_of_steps(store, run, plan, events, most, start, node, under, is_outside)


def is_outside_items(node: PlanNode) -> bool:
    return not node.region.item_region.is_item


def page_of_steps(
    store: Queries,
    run: RunRecord,
    plan: Plan,
    events: tuple[str, ...],
    most: int,
    start: tuple[int, int] = (0, 0),
    node: str | None = None,
    under: str | None = None,
    is_outside: bool = False,
) -> Json:
    wanted = JournalFilter(
        topic=node and encode(node).decode(),
        mention=encode(f"{under}/").decode()[:-1] if under else "",
        index=OUTSIDE_ITEMS if is_outside else outermost_index(under) if under and "[" in under else None,
        has_failures=events == _EVENTS["failed"],
    )
    rows = (
        (row_id, position, entry)
        for row_id, entries in store.journal_rows(run.try_key, start[0], wanted)
        for position, entry in enumerate(entries)
        if entry.event in events and entry.kind in RECORDED_KINDS and node in (None, entry.node)
        if (under is None or entry.address.startswith(f"{under}/")) and not (is_outside and "[" in entry.address)
    )
    page = _page("steps", rows, start, most)
    undone = _undone(store, run, start[0], page["steps"]) if plan.has_undo else set()
    return page | {"steps": [_step_row(entry) | {"is_undone": entry.address in undone} for entry in page["steps"]]}


def _undone(store: Queries, run: RunRecord, start: int, steps: list[Entry]) -> set[str]:
    addresses = {f"{step.address}/{UNDO}": step.address for step in steps if step.event == Event.DONE}
    indexes = set(map(outermost_index, addresses))
    wanted = JournalFilter(f'/{UNDO}"', index=min(indexes) if len(indexes) == 1 else None)
    return {
        addresses[entry.address]
        for _, entries in (store.journal_rows(run.try_key, start, wanted) if addresses else ())
        for entry in entries
        if entry.address in addresses and entry.kind == Kind.UNDO and entry.event == Event.DONE
    }


def list_failures(
    store: Queries, run: RunRecord, cause: str | None, node: str | None, under: str | None, most: int, after: str | None
) -> Json:
    start = _parse_cursor(after)
    failures = store.failures(run.try_key, max(start[0] - 1, 0), most + 1, cause=cause, node=node, under=under)
    names = ("address", "item", "node", "type", "message", "cause", "is_handled")
    return _page(
        "failures", ((each.number, 0, {name: getattr(each, name) for name in names}) for each in failures), start, most
    )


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
    error = None if entry.event in (Event.DONE, Event.LATE) else entry.value()
    preview = f"{error['type']}: {error['message']}".encode() if error else entry.output
    return {
        "address": entry.address,
        "item": entry.label,
        "node": entry.node,
        "status": _STATUSES.get(entry.event, "failed"),
        "started": entry.started,
        "ended": entry.ended,
        "attempt": entry.attempt,
        "is_reused": bool(entry.origin),
        "input_preview": start_of_bytes(entry.input, _PREVIEW_BYTES),
        "preview": start_of_bytes(preview, _PREVIEW_BYTES),
    }
