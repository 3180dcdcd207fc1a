"""`run_in: process`: calls Python functions in worker processes, which are reused and can be killed."""

import asyncio
import os
import pickle
import signal
import sys
import weakref
from collections.abc import Callable
from contextvars import Context, copy_context
from pathlib import Path
from typing import Any

from fanfold.base.pickling import Pickler
from fanfold.base.quantities import count_cpus
from fanfold.errors import StepError
from fanfold.steps.log_records import current_levels
from fanfold.steps.processes import messages
from fanfold.steps.processes.child import SECONDS_TO_DIE, describe_exit, inherited_environment
from fanfold.steps.processes.link import Link
from fanfold.steps.processes.prints import RECORD_MARK
from fanfold.steps.processes.reaper import Reaper
from fanfold.steps.python.arguments import Passing

_SECONDS_TO_EXIT = 2
"""How long an idle worker has for its `atexit` handlers and its threads when the engine closes."""


class ProcessFunction:
    """A function as workers get it: a name for them to import, or a callable that is pickled now."""

    def __init__(self, call: str | Callable[..., Any], folder: Path) -> None:
        self.folder = os.path.abspath(folder)
        self.pickler = Pickler(folder)
        self.call: str | bytes
        if isinstance(call, str):
            self.call = call
        else:
            from fanfold.steps.processes import pickling  # cloudpickle loads slowly.

            self.call = pickling.dumps(call)


class _Worker:
    def __init__(self, mark: dict[str, str]) -> None:
        module, environment = "fanfold.steps.processes.worker", inherited_environment() | mark
        self.link = Link(module, environment, _exit_error, _interpreter_options(), _import_path())
        self.mark = mark
        self.functions: weakref.WeakKeyDictionary[ProcessFunction, int] = weakref.WeakKeyDictionary()
        """The number of each function that it has loaded and that the engine still holds."""

    async def load(self, function: ProcessFunction) -> int:
        load = messages.Load(
            call=function.call,
            folder=function.folder,
            still_used=list(self.functions.values()),
            path=_import_path(),
            argv=sys.argv,
            working_folder=os.getcwd(),
            environment=inherited_environment() | self.mark,
            log_levels=current_levels(),
            record_mark=RECORD_MARK,
        )
        request = self.link.ask(messages.LOAD, pickle.dumps(load))
        messages.check_reply(*await request.reply)
        self.functions[function] = request.number
        return request.number


class Processes:
    """One engine's workers."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._reaper = Reaper()
        self._free_cores = asyncio.Semaphore(count_cpus())
        self._workers: set[_Worker] = set()
        self._idle: list[_Worker] = []
        self._is_closed = False

    async def run(
        self, function: ProcessFunction, passing: Passing, argument: Any, on_start: Callable[[], None]
    ) -> Any:
        """Make one attempt, and return the step's output or raise `StepError`.

        `on_start` is called once a worker is free and has the function ready.
        """
        async with self._free_cores:
            worker = self._take_worker()
            link = worker.link
            link.prints.belong_to(copy_context())
            try:
                number = worker.functions.get(function) or await worker.load(function)
                call = messages.encode_call(number, function.pickler, passing, argument)
                on_start()
                return messages.decode_result(*await link.ask(messages.CALL, call).reply, function.pickler, passing)
            finally:
                if link.is_open and not link.unanswered:
                    link.prints.belong_to(Context())
                    self._idle.append(worker)
                elif not link.exited.done():  # Only killing the worker can stop a call that was cancelled.
                    self._reaper.kill_soon(link.process.pid, self._loop.call_soon)
                    await asyncio.wait([link.exited], timeout=SECONDS_TO_DIE)

    async def close(self) -> None:
        self._is_closed = True
        try:
            for worker in self._idle:
                worker.link.hang_up()
            if self._idle:
                await asyncio.wait([worker.link.exited for worker in self._idle], timeout=_SECONDS_TO_EXIT)
        finally:
            self._reaper.close()
            if self._workers:
                await asyncio.wait([worker.link.exited for worker in self._workers], timeout=SECONDS_TO_DIE)

    def _take_worker(self) -> _Worker:
        if self._is_closed:
            raise StepError("Crashed", "the engine was closed before the step could start", is_retryable=False)
        while self._idle:
            if (worker := self._idle.pop()).link.is_open:
                return worker
        try:
            worker = _Worker(self._reaper.new_mark())
        except OSError as error:
            raise StepError("Crashed", f"cannot start a process for the step: {error}") from None
        self._reaper.watch(worker.link.process.pid, worker.mark)
        self._workers.add(worker)
        worker.link.exited.add_done_callback(lambda _: self._on_exit(worker))
        return worker

    def _on_exit(self, worker: _Worker) -> None:
        self._workers.remove(worker)
        self._reaper.kill_soon(worker.link.process.pid, self._loop.call_soon)  # It may have left children.


def _import_path() -> list[str]:
    return [entry for entry in sys.path if isinstance(entry, str)]  # Python ignores any other.


def _interpreter_options() -> list[str]:
    """Return the options that make a worker's interpreter behave like the engine's."""
    flags = sys.flags
    options = ["-O"] * flags.optimize + ["-B"] * sys.dont_write_bytecode
    options += ["-E"] * flags.ignore_environment + ["-s"] * flags.no_user_site
    return [*options, f"-Xutf8={flags.utf8_mode}", *(f"-W{option}" for option in sys.warnoptions)]


def _exit_error(code: int) -> StepError:
    message = f"the step's process {describe_exit(code)} before the function returned"
    if code == -signal.SIGKILL:
        message += "; the system may have run out of memory"
    return StepError("Crashed", message, {"exit_code": code})
