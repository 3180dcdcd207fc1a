"""A run, as the caller of the Python API sees it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Generator, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar, cast

from fanfold.errors import Conflict, FanfoldError
from fanfold.machine.requests import Kind
from fanfold.records import Entry, Event, Progress, RunError, Status
from fanfold.values import Json, decode

T = TypeVar("T", covariant=True)

RECORDED_KINDS = (Kind.STEP, Kind.DELAY, Kind.WAIT)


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
    """`{attempt, started, ended, error}` for each that ended. Times are in seconds since 1970."""
    is_reused: bool = False
    """Its result was taken over from an earlier try."""


def gather_steps(entries: Iterable[Entry]) -> dict[str, Step]:
    steps: dict[str, Step] = {}
    of_cleanup: set[str] = set()
    for entry in entries:
        address = entry.address
        if entry.kind not in RECORDED_KINDS or entry.event == Event.STARTED:
            continue
        if address not in steps or (address in of_cleanup and not entry.is_cleanup):
            steps[address] = Step(address)
        (of_cleanup.add if entry.is_cleanup and entry.event != Event.LATE else of_cleanup.discard)(address)
        step, value = steps[address], decode(entry.output)
        if entry.event == Event.LATE and step.attempts and step.attempts[-1]["started"] == entry.started:
            step.output = value  # The attempt had timed out, and is listed already.
            continue
        is_success = entry.event in (Event.DONE, Event.LATE)
        step.input, step.label, step.is_reused = decode(entry.input), entry.label, bool(entry.origin)
        step.output, step.error = (value, None) if is_success else (None, value)
        step.attempts.append(
            {"attempt": entry.attempt, "started": entry.started, "ended": entry.ended, "error": step.error}
        )
        step.status = _STEP_STATUSES[entry.event]
    return steps


_STEP_STATUSES: dict[str, Literal["succeeded", "failed", "unfinished", "cancelled"]] = {
    Event.DONE: "succeeded",
    Event.FAILED: "failed",
    Event.RETRYING: "unfinished",
    Event.LATE: "cancelled",
}


@dataclass(eq=False)
class Run(Generic[T]):
    """One run of a workflow. Await one that is still running to get it back once it has ended or waits."""

    id: str
    status: Status
    _output: Json = field(repr=False)
    error: RunError | None
    _progress: Callable[[], Progress] = field(repr=False)
    _entries: Callable[[], Iterable[Entry]] = field(repr=False)
    _settle: Callable[[Run[Any]], Awaitable[None]] = field(repr=False)
    _rebuild: Callable[[Json], Any] | None = field(default=None, repr=False)

    @property
    def output(self) -> T:
        """The result, once it has succeeded; until then None."""
        if self._rebuild is not None and self.status == "succeeded":
            self._output, self._rebuild = self._rebuild(self._output), None
        return cast(T, self._output)

    @property
    def progress(self) -> Progress:
        """Counts for each node, failures by cause, and what open joins wait for."""
        return self._progress()

    @property
    def steps(self) -> dict[str, Step]:
        """The recorded steps by address, read from the store."""
        return gather_steps(self._entries()) if self.status == "running" else self._final_steps

    @cached_property
    def _final_steps(self) -> dict[str, Step]:
        return gather_steps(self._entries())

    def __await__(self) -> Generator[Any, None, Run[T]]:
        vars(self).pop("_final_steps", None)
        yield from self._settle(self).__await__()
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is the run as it stands now, without its engine."""
        return _detached, (self.id, self.status, self.output, self.error, self.progress, list(self._entries()))


def _detached(
    id: str, status: Status, output: Any, error: RunError | None, progress: Progress, entries: list[Entry]
) -> Run[Any]:
    async def settle(run: Run[Any]) -> None:
        if run.status == "failed":
            raise RunFailed(run)
        if run.status == "running":
            raise Conflict(f"this is a copy of run {id}, and cannot follow it; await `engine.get({id!r})`")

    return Run(id, status, output, error, lambda: progress, lambda: entries, settle)


class RunFailed(FanfoldError):
    """A run has failed. `run` is that run, and `__cause__` the step's own exception, if it was raised here."""

    def __init__(self, run: Run[Any]) -> None:
        error = run.error
        assert error is not None
        place = f" at {error.address}" if error.address else ""
        item = f" (item {error.item})" if error.item else ""
        super().__init__(f"run {run.id} failed{place}{item}: {error.type}: {error.message}")
        self.run = run

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.run,), vars(self)
