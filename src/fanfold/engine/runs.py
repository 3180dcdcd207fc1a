"""A run, as the caller of the Python API sees it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Generator, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

from fanfold.base.exact import NO_PICKLES, Encoded, decode_exactly, has_pickles
from fanfold.base.values import Json, decode
from fanfold.errors import Conflict, FanfoldError
from fanfold.machine.failures import FailureRecord
from fanfold.plan.workflow import Workflow
from fanfold.store.queries import RunRecord
from fanfold.store.records import Entry, Progress, Status
from fanfold.store.reports import error_report
from fanfold.store.steps import Step, gather_steps

T = TypeVar("T", covariant=True)

NO_RESULT: Encoded = b"null", NO_PICKLES


@dataclass(eq=False)
class Run(Generic[T]):
    """One run of a workflow. Await one that is still running to get it back once it has ended or waits."""

    id: str
    status: Status
    _result: Encoded = field(repr=False)
    error: FailureRecord | None
    _progress: Callable[[], Progress] = field(repr=False)
    _entries: Callable[[], Iterable[Entry]] = field(repr=False)
    _settle: Callable[[Run[Any]], Awaitable[None]] = field(repr=False)
    _workflow: Workflow | None = field(default=None, repr=False)
    """Without it, the result is given in its JSON form."""

    @property
    def output(self) -> T:
        """The result, once it has succeeded; until then None."""
        return cast(T, self._output if self.status == "succeeded" else None)

    @cached_property
    def _output(self) -> Any:
        if (workflow := self._workflow) is None:
            return output_form(self)
        value = decode_exactly(*self._result, workflow.pickler)
        try:
            value = workflow.python_value(value) if has_pickles(self._result[1]) else value
        except Exception as exception:
            raise Conflict(
                f"the recorded result of run {self.id} no longer loads ({type(exception).__name__}: {exception}); "
                "put its class back, or retry the run with --rerun and the step that made it"
            ) from None
        return workflow.rebuild_output(value, self.progress.other_files) if workflow.rebuild_output else value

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


@dataclass(frozen=True, slots=True)
class ListedRun:
    """A run as `Engine.runs` lists it. `Engine.get` gives the rest."""

    id: str
    workflow: str
    status: Status
    created: datetime
    updated: datetime


def listed_run(record: RunRecord) -> ListedRun:
    created, updated = (datetime.fromtimestamp(seconds, UTC) for seconds in (record.created, record.updated))
    return ListedRun(record.id, record.workflow, record.status, created, updated)


def _detached(
    id: str, status: Status, output: Any, error: FailureRecord | None, progress: Progress, entries: list[Entry]
) -> Run[Any]:
    async def settle(run: Run[Any]) -> None:
        raise_if_unsuccessful(run)
        if run.status == "running":
            raise Conflict(f"this is a copy of run {id}, and cannot follow it; await `engine.get({id!r})`")

    run: Run[Any] = Run(id, status, NO_RESULT, error, lambda: progress, lambda: entries, settle)
    vars(run)["_output"] = output
    return run


class RunEnded(FanfoldError):
    """A run has ended with an error. `run` is that run."""

    _verb = "ended"

    def __init__(self, run: Run[Any]) -> None:
        error = run.error
        assert error is not None
        place = f" at {error.address}" if error.address else ""
        item = f" (item {error.item})" if error.item else ""
        super().__init__(f"run {run.id} {self._verb}{place}{item}: {error.type}: {error.message}")
        self.run = run

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.run,), vars(self)


class RunFailed(RunEnded):
    """A run has failed. `run` is that run, and `__cause__` the step's own exception, if it was raised here."""

    _verb = "failed"


class Stopped(RunEnded):
    """A step has raised `Stop`, or a budget is spent. `run` is that run, which is cancelled and can go on."""

    _verb = "was stopped"


def raise_if_unsuccessful(run: Run[Any], cause: BaseException | None = None) -> None:
    if run.error is None or run.status not in ("failed", "cancelled"):
        return
    error = Stopped(run) if run.status == "cancelled" else RunFailed(run)
    if getattr(cause, "__traceback__", None) is None and run.error.traceback:  # It was raised in another process.
        error.add_note(run.error.traceback)
    raise error from cause


def outcome_report(run: Run[Any]) -> Json:
    return {"id": run.id, "status": run.status, "output": output_form(run), "error": error_report(run.error)}


def output_form(run: Run[Any]) -> Json:
    """The JSON form of a run's result, for which nothing is unpickled."""
    return decode(run._result[0])
