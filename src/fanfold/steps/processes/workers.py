"""`run_in: process`: calls Python functions in worker processes, which are reused and can be killed."""

import asyncio
import os
import pickle
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fanfold.base.quantities import count_cpus
from fanfold.base.values import Json
from fanfold.errors import StepError
from fanfold.steps.processes import messages
from fanfold.steps.processes.child import SECONDS_TO_DIE, inherited_environment
from fanfold.steps.processes.link import WorkerLink, import_path
from fanfold.steps.processes.reaper import Reaper

_SECONDS_TO_EXIT = 2
"""How long an idle worker has for its `atexit` handlers and its threads when the engine closes."""


class ProcessFunction:
    """A function in the form in which workers get it. A name is imported only there; a callable is copied now."""

    def __init__(self, call: str | Callable[..., Any], folder: Path) -> None:
        self.folder = os.path.abspath(folder)
        self.call: str | bytes
        if isinstance(call, str):
            self.call = call
        else:
            from fanfold.steps.processes.pickling import pack

            self.call = pack(call)


class _Worker(WorkerLink):
    """Knows which functions its process has loaded."""

    def __init__(self, mark: dict[str, str]) -> None:
        super().__init__(mark)
        self._mark = mark
        self.keys: weakref.WeakKeyDictionary[ProcessFunction, int] = weakref.WeakKeyDictionary()
        self._held_keys: set[int] = set()

    async def load(self, function: ProcessFunction) -> int:
        key = id(function)
        used_keys = set(self.keys.values())
        load = messages.Load(
            key=key,
            call=function.call,
            folder=function.folder,
            unused_keys=list(self._held_keys - used_keys),
            path=import_path(),
            argv=sys.argv,
            working_folder=os.getcwd(),
            environment=inherited_environment() | self._mark,
            encodings=self.encodings,
        )
        self._held_keys = used_keys | {key}
        await self.ask(messages.LOAD, pickle.dumps(tuple(load)))
        self.keys[function] = key
        return key


class Processes:
    """One engine's workers."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._reaper = Reaper()
        self._turns = asyncio.Semaphore(count_cpus())
        self._workers: set[_Worker] = set()
        self._idle: list[_Worker] = []
        self._is_closed = False

    async def run(
        self, function: ProcessFunction, argument: Json, by_keyword: bool, on_start: Callable[[], None]
    ) -> Json:
        """Make one attempt, and return the step's output or raise `StepError`.

        `on_start` is called once a worker is free and has the function ready.
        """
        async with self._turns:
            worker = self._take_worker()
            try:
                key = worker.keys.get(function) or await worker.load(function)
                request = messages.encode_call(key, argument, by_keyword)
                on_start()
                return await worker.ask(messages.CALL, request)
            finally:
                if worker.is_ready:
                    self._idle.append(worker)
                elif not worker.exited.done():
                    self._reaper.kill_soon(worker.pid, self._loop.call_soon)
                    await asyncio.wait([worker.exited], timeout=SECONDS_TO_DIE)

    async def close(self) -> None:
        self._is_closed = True
        try:
            for worker in self._idle:
                worker.hang_up()
            if self._idle:
                await asyncio.wait([worker.exited for worker in self._idle], timeout=_SECONDS_TO_EXIT)
        finally:
            self._reaper.close()
            if self._workers:
                await asyncio.wait([worker.exited for worker in self._workers], timeout=SECONDS_TO_DIE)

    def _take_worker(self) -> _Worker:
        if self._is_closed:
            raise StepError("Crashed", "the engine was closed before the step could start", is_retryable=False)
        while self._idle:
            if (worker := self._idle.pop()).is_ready:
                return worker
        try:
            mark = self._reaper.new_mark()
            worker = _Worker(mark)
        except OSError as error:
            raise StepError("Crashed", f"cannot start a process for the step: {error}") from None
        self._reaper.watch(worker.pid, mark)
        self._workers.add(worker)
        worker.exited.add_done_callback(lambda _: self._bury(worker))
        return worker

    def _bury(self, worker: _Worker) -> None:
        self._workers.remove(worker)
        self._reaper.kill_soon(worker.pid, self._loop.call_soon)  # For the children that it left.
