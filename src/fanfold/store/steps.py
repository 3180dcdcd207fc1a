"""What the journal says about each step, put together for those who look at a run."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from fanfold.base.values import Json, decode
from fanfold.machine.effects import Kind
from fanfold.store.records import FROM_CACHE, Entry, Event

RECORDED_KINDS = (Kind.STEP, Kind.UNDO, Kind.NOTICE, Kind.DELAY, Kind.WAIT)


@dataclass(slots=True)
class Step:
    """What is recorded of one step, delay or wait."""

    address: str
    status: Literal["succeeded", "failed", "unfinished", "cancelled"] = "unfinished"
    input: Json = None
    output: Json = None
    error: Json = None
    """`{type, message, ...}`, if it failed."""
    label: str | None = None
    attempts: list[dict[str, Json]] = field(default_factory=list)
    """`{attempt, started, ended, error, log}` for each that ended. Times are in seconds since 1970."""
    is_reused: bool = False
    """Its result was taken over from an earlier try."""
    is_cached: bool = False
    """Its result came from the cache, or from an equal call that was under way."""
    is_undone: bool = False
    """It succeeded, and then its `undo` did."""


def gather_steps(entries: Iterable[Entry]) -> dict[str, Step]:
    steps: dict[str, Step] = {}
    of_cleanup: set[str] = set()
    for entry in entries:
        address = entry.address
        if entry.kind not in RECORDED_KINDS or entry.event not in _STEP_STATUSES:
            continue
        if address not in steps or (address in of_cleanup and not entry.is_cleanup):
            steps[address] = Step(address)
        (of_cleanup.add if entry.is_cleanup and entry.event != Event.LATE else of_cleanup.discard)(address)
        step, value = steps[address], decode(entry.output)
        if entry.event == Event.LATE and step.attempts and step.attempts[-1]["started"] == entry.started:
            step.output, step.attempts[-1]["log"] = value, entry.log  # It had timed out, and is listed already.
            continue
        is_success = entry.event in (Event.DONE, Event.LATE)
        step.input, step.label, step.is_reused = decode(entry.input), entry.label, bool(entry.origin)
        step.output, step.error = (value, None) if is_success else (None, value)
        step.is_cached = entry.attempt == FROM_CACHE
        if entry.event == Event.DONE and entry.kind == Kind.UNDO and (undone := steps.get(address.rpartition("/")[0])):
            undone.is_undone = True
        if not step.is_cached:
            times = {"started": entry.started, "ended": entry.ended}
            step.attempts.append({"attempt": entry.attempt, **times, "error": step.error, "log": entry.log})
        step.status = _STEP_STATUSES[entry.event]
    return steps


_STEP_STATUSES: dict[str, Literal["succeeded", "failed", "unfinished", "cancelled"]] = {
    Event.DONE: "succeeded",
    Event.FAILED: "failed",
    Event.RETRYING: "unfinished",
    Event.LATE: "cancelled",
    Event.WITHDRAWN: "cancelled",
    Event.STUCK: "failed",
}
