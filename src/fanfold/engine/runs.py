"""A run, as the caller of the Python API sees it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Generator, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

from fanfold.base.values import Json
from fanfold.errors import Conflict, FanfoldError
from fanfold.machine.failures import FailureRecord
from fanfold.store.records import Entry, Progress, Status
from fanfold.store.reports import error_report
from fanfold.store.steps import Step, gather_steps

T = TypeVar("T", covariant=True)


@dataclass(eq=False)
class Run(Generic[T]):
    """One run of a workflow. Await one that is still running to get it back once it has ended or waits."""

    id: str
    status: Status
    _output: Json = field(repr=False)
    error: FailureRecord | None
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
    id: str, status: Status, output: Any, error: FailureRecord | None, progress: Progress, entries: list[Entry]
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


def outcome_report(run: Run[Any]) -> Json:
    return {"id": run.id, "status": run.status, "output": run.output, "error": error_report(run.error)}
