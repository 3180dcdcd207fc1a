"""What a step type is. `docs/extending.md` has an example."""

import inspect
from collections.abc import Awaitable, Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Protocol

from fanfold.base.exact import Encoded
from fanfold.base.pickling import Pickler
from fanfold.base.values import Json
from fanfold.document.node_types import StepSettings
from fanfold.document.settings import check_declared, setting_names
from fanfold.files.writer import Writer
from fanfold.machine.other_files import OtherFiles
from fanfold.plan.model import Plan, PlanNode
from fanfold.plan.workflow import Workflow
from fanfold.steps.python.outputs import encode_output


@dataclass(frozen=True, slots=True)
class Surroundings:
    """The run for which a step is bound."""

    workflow: Workflow
    writer: Writer
    """Its `folder` is what relative paths start from."""
    run_in: str | None
    """Where every Python step runs, whatever its node says."""
    ray: str | None
    store_file: Path | None
    in_thread: Callable[[Callable[[], Any]], Awaitable[Any]]
    other_files: OtherFiles = field(default_factory=OtherFiles)


class Capacity(Hashable, Protocol):
    @property
    def concurrency(self) -> int:
        """How many attempts may be under way. It may change whenever one ends."""


@dataclass(frozen=True, slots=True)
class BoundStep:
    """The code that performs one node in one run."""

    invoke: Callable[..., Any]
    """Takes a request's argument, and makes one attempt. Returns the output, or an awaitable of it."""
    needs_thread: bool = False
    never_waits: bool = False
    """It is an `async def` that runs to its end at once, and so needs no task of its own."""
    announces_start: bool = False
    """It may have to wait for a worker, so `invoke` also takes a function to call when the attempt really starts."""
    can_crash: bool = True
    """It runs code that might kill the engine's process, so it is a suspect if that dies while it runs."""
    is_fake: bool = False
    limits: Capacity | None = None
    """Unless the node has a pool, it shares this with all the engine's steps that have the same."""
    recall: Callable[[], None] | None = None
    """Ends the attempts that still wait for their calls to begin, each with `NotBegun`."""
    prepare: Callable[[], Awaitable[object]] | None = None
    """Called before the run is recorded or goes on, so that it can be refused."""
    written_path: Callable[[Json], str | None] | None = None
    """Tells from a recorded output which file the step wrote with the run's writer."""
    invoke_exactly: Callable[..., Any] | None = None
    """Only a Python function has this. It stands in for `invoke` when the argument is more than plain JSON."""
    function: object = None
    """The user's function, if it is at hand in this process."""
    describe_code: Callable[[], str] | None = None
    """Gives a digest of the user's code, if that is not."""
    encode_output: Callable[[object], Encoded] = encode_output
    pickler: Pickler | None = None
    """What `encode_output` pickles with, if it keeps more than JSON."""
    convert_old_output: Callable[[Json], Any] | None = None
    """Turns an output that 0.1.0 recorded, and so is only JSON, into what the function says that it returns."""


class StepType:
    """An engine makes one when it first needs it, and uses it for all its runs."""

    Settings: ClassVar[type[StepSettings]]

    def run(self, settings: dict[str, Json], folder: Path) -> Any:
        """Make one attempt, and return the output. A plain `def` runs in a thread, and an `async def` on the loop.

        `settings` are those that were written, with their expressions worked out. Relative paths start from `folder`.
        An exception fails the attempt, and `fanfold.Fatal` fails the step without a retry.
        """
        raise NotImplementedError

    def bind(self, node: PlanNode, plan: Plan, run: Surroundings) -> BoundStep:
        """A type that needs more than `run` offers overrides this instead. A `StepError` refuses the run."""
        return BoundStep(partial(self.run, folder=run.writer.folder), not inspect.iscoroutinefunction(self.run))

    async def close(self) -> None:
        """The engine is closing."""

    @classmethod
    def check_declaration(cls, name: str, others: Iterable[type]) -> None:
        check_declared(cls.Settings, StepSettings, setting_names(StepSettings))
