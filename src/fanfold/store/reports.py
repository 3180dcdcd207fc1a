"""What an operator asks of a store, answered as JSON values without replaying anything."""

import dataclasses
import datetime

import msgspec

from fanfold.base.text import start_of_bytes
from fanfold.base.values import Json
from fanfold.document.model import UNDO
from fanfold.errors import NotFound
from fanfold.machine.effects import Kind
from fanfold.machine.failures import FailureRecord
from fanfold.plan.addresses import node_at
from fanfold.plan.workflow import restore
from fanfold.store.history import history_of
from fanfold.store.queries import Queries, RunRecord
from fanfold.store.records import FINAL, Event, Progress
from fanfold.store.steps import Step

_LISTED_APART = (
    "open_items",
    "spans",
    "slowest",
    "in_flight",
    "idle",
    "cut_off",
    "unlisted_cut_off",
    "abandoned",
    "wake_at",
)


def error_report(error: FailureRecord | None) -> Json:
    return error and {"type": error.type, "message": error.message, "address": error.address}


def run_heading(record: RunRecord) -> Json:
    times: dict[str, Json] = {"created": _timestamp(record.created), "updated": _timestamp(record.updated)}
    times["wake_at"] = _timestamp(record.wake_at) if record.status == "waiting" and record.wake_at else None
    return {"id": record.id, "workflow": record.workflow, "status": record.status, **times}


def run_report(store: Queries, record: RunRecord, every_failure: bool = False, with_output: bool = True) -> Json:
    """The run's outcome, its earlier tries, and how far its latest one has got."""
    tries = store.tries(record.number)
    tries[-1].status = record.status
    progress = store.progress(record.try_key)
    if record.status != "running":  # The snapshot's steps in flight have died with their process, or are finishing.
        progress.running, progress.finishing = [], len(store.finishing_calls(record.number))
        for node in progress.nodes:
            node.running, node.waiting = 0, node.waiting + node.running
    report = {
        **run_heading(record),
        "output": msgspec.Raw(store.encoded_output(record.try_key)) if with_output else None,
        "output_preview": start_of_bytes(store.encoded_output(record.try_key, 501), 500)
        if record.status == "succeeded"
        else None,
        "traceback": tries[-1].error and tries[-1].error.traceback,
        "error": error_report(tries[-1].error),
        "tries": [
            {"started": _timestamp(each.started), "status": each.status, "error": error_report(each.error)}
            for each in tries
        ],
        **progress_report(progress),
    }
    for cause in report["causes"] if every_failure else ():
        cause["examples"], after = [], 0
        while page := store.failures(record.try_key, after, cause=cause["id"]):
            cause["examples"] += [{"address": each.address, "item": each.item} for each in page]
            after = page[-1].number
    return report


def progress_report(progress: Progress) -> Json:
    report = msgspec.structs.asdict(progress) | {"nodes": [msgspec.structs.asdict(node) for node in progress.nodes]}
    return msgspec.to_builtins({name: part for name, part in report.items() if name not in _LISTED_APART})


def step_report(store: Queries, record: RunRecord, address: str) -> Json:
    """One step's input, attempts, error and output, and how it fared in earlier tries."""
    earlier, latest = history_of(store, store.tries(record.number), address)
    step = latest or _unrecorded_step(store, record, address, is_known=bool(earlier))
    undos = store.all_entries(record.try_key, f"{address}/{UNDO}")
    step.is_undone = any(entry.kind == Kind.UNDO and entry.event == Event.DONE for entry in undos)
    report = {"id": record.id, **_step(step)}
    progress = store.progress(record.try_key)
    if step.status == "unfinished" and address in progress.running and record.status == "running":
        report["status"] = "running"
    if step.status == "unfinished" and record.status in FINAL and _was_cut_off(progress, address):
        report["status"] = "cancelled"
    for wait in progress.waits:
        if step.status == "unfinished" and wait.address == address:
            report |= {"status": "waiting", "message": wait.message, "label": wait.item, "wait_id": wait.id}
    return report | {"earlier_tries": [_step(each) for each in earlier]}


def _was_cut_off(progress: Progress, address: str) -> bool:
    return any(span.address == address for span in progress.cut_off)


def _step(step: Step) -> Json:
    attempts = [each | {key: _timestamp(each[key]) for key in ("started", "ended")} for each in step.attempts]
    return {field.name: getattr(step, field.name) for field in dataclasses.fields(step)} | {"attempts": attempts}


def _unrecorded_step(store: Queries, record: RunRecord, address: str, is_known: bool) -> Step:
    if failure := store.failure_at(record.try_key, address):
        return Step(address, "failed", error={"type": failure.type, "message": failure.message}, label=failure.item)
    if is_known:
        return Step(address)
    plan = restore(store.latest_try(record)[1]).plan
    progress = store.progress(record.try_key)
    node = node_at(plan, address, progress.final_totals())
    if not node.policy.is_recorded:
        raise NotFound(
            f"'{address}' is a {node.type}, and only steps, waits and delays have their output recorded; "
            f"`fanfold show {record.id}` has the counts of every node"
        )
    if record.status in FINAL and not _was_cut_off(progress, address):
        raise NotFound(
            f"run {record.id} has no result at '{address}': that step was skipped, cancelled or never reached"
        )
    return Step(address)


def _timestamp(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat(timespec="milliseconds")
