"""When a run's attempts were at work: those in its journal, and those that only its snapshot knows."""

import time

import msgspec

from fanfold.base.values import Json
from fanfold.plan.model import Plan
from fanfold.store.listings import is_outside_items, page_of_steps
from fanfold.store.queries import Queries, RunRecord
from fanfold.store.records import Event, Progress, Span

_MOST_STEPS = 300
_ENDS_OF_ATTEMPTS = (Event.DONE, Event.FAILED, Event.RETRYING, Event.LATE, Event.WITHDRAWN, Event.STUCK)


def timeline(store: Queries, run: RunRecord, plan: Plan, under: str | None) -> Json:
    # The snapshot is read first, so that a step which ends meanwhile is in both and not in neither.
    progress = store.progress(run.try_key)
    page = page_of_steps(store, run, plan, _ENDS_OF_ATTEMPTS, _MOST_STEPS, under=under)
    steps = page["steps"]
    recording = (node for node in plan.nodes.values() if node.policy.is_recorded or node.subplan)
    if page["next"] and under is None and any(map(is_outside_items, recording)):
        outside = page_of_steps(store, run, plan, _ENDS_OF_ATTEMPTS, _MOST_STEPS, is_outside=True)
        steps = [step for step in steps if "[" in step["address"]] + outside["steps"]
    unrecorded = _unrecorded(run, progress)
    # A delay's entry has the start that its length implies, so that is known by its address alone.
    attempts = {(step["address"], step["started"]) for step in steps}
    succeeded = {step["address"] for step in steps if step["status"] == "succeeded"}
    steps += [
        step
        for step in unrecorded
        if (step["address"], step["started"]) not in attempts
        if step["status"] != "waiting" or step["address"] not in succeeded
        if under is None or step["address"].startswith(f"{under}/")
    ]
    return {
        "steps": steps,
        "is_complete": page["next"] is None and _lists_all(progress),
        "slowest": [msgspec.structs.asdict(span) for span in progress.slowest],
        "spans": _spans(progress.spans, unrecorded),
    }


def _unrecorded(run: RunRecord, progress: Progress) -> list[Json]:
    def rows(spans: list[Span], status: str, ended: float | None = None) -> list[Json]:
        return [msgspec.structs.asdict(span) | {"status": status, "ended": ended or span.ended} for span in spans]

    cancelled, now = rows(progress.cut_off, "cancelled"), time.time()
    if run.status not in ("running", "waiting"):
        return cancelled + rows(progress.in_flight + progress.idle, "unfinished")
    running = progress.in_flight if run.status == "running" else []
    return cancelled + rows(running, "running", now) + rows(progress.idle, "waiting", now)


def _lists_all(progress: Progress) -> bool:
    nodes = [node for node in progress.nodes if node.total is None]
    running = sum(node.running for node in nodes)
    idle = progress.open_waits + sum(node.waiting for node in nodes if node.type == "delay")
    return not progress.unlisted_cut_off and running <= len(progress.in_flight) and idle <= len(progress.idle)


def _spans(recorded: list[Span], unrecorded: list[Json]) -> list[Json]:
    spans: dict[str, Json] = {}
    for part in [*map(msgspec.structs.asdict, recorded), *unrecorded]:
        span = spans.setdefault(part["node"], {name: part[name] for name in ("node", "started", "ended")})
        span["started"], span["ended"] = min(span["started"], part["started"]), max(span["ended"], part["ended"])
    return list(spans.values())
