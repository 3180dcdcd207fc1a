"""Drives one run in this process: signals, progress, the closing summary and the exit status."""

import asyncio
import contextlib
import os
import signal
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from types import FrameType
from typing import Any, NoReturn

import msgspec
import typer

from fanfold.cli.console import print_json, reserve_output, say, write_output
from fanfold.cli.options import command_line
from fanfold.cli.progress import show_progress
from fanfold.cli.summary import closing_summary
from fanfold.engine import Engine
from fanfold.errors import StoreError
from fanfold.machine.items import Item
from fanfold.options import RunIn
from fanfold.reports import outcome_report
from fanfold.runner.job import ItemListener
from fanfold.runner.threads import Threads
from fanfold.runs import Run, RunFailed
from fanfold.steps.reaper import kill_descendants
from fanfold.store.location import resolve_location

_EXIT_STATUSES = {"succeeded": 0, "failed": 1, "interrupted": 1, "cancelled": 3, "waiting": 4}

Begin = Callable[[Engine], Awaitable[Run[Any] | None]]


class Session:
    def __init__(
        self, store: str | None, as_json: bool, code_folder: str, ray: str | None, run_in: RunIn | None
    ) -> None:
        self.output = reserve_output()
        self.engine = Engine(store, ray=ray, run_in=run_in)
        self._store = store
        self._as_json = as_json
        self._is_streaming = False
        self._signal: int | None = None
        self._run: Run[Any] | None = None
        # For imports that a step makes by name, or in a process that it starts.
        sys.path.append(code_folder)

    def stream(self) -> ItemListener:
        """Print items as they end, in place of the result."""

        async def print_items(items: list[Item[Any]]) -> None:
            # Not on the loop, where a slow reader would make steps time out.
            await thread.call(partial(write_output, msgspec.json.Encoder().encode_lines(items), self.output))

        thread = Threads("stream", most=1)
        self._is_streaming = True
        return print_items

    def drive(self, begin: Begin) -> NoReturn:
        started = time.monotonic()
        was_driven = asyncio.run(self._drive(begin))
        run = self._run
        if run is None:
            raise typer.Exit(0)
        was_stopped = run.status in ("cancelled", "interrupted")
        if was_driven and was_stopped:
            kill_descendants()  # A step in a thread cannot be stopped, but what it started can.
        is_kept = resolve_location(self._store) is not None
        say(closing_summary(run, time.monotonic() - started if was_driven else None, self._store, is_kept))
        if self._as_json:
            print_json(outcome_report(run), self.output)
        elif run.status == "succeeded" and not self._is_streaming:
            print_json(run.output, self.output)
        raise typer.Exit(128 + self._signal if self._signal and was_stopped else _EXIT_STATUSES[run.status])

    async def _drive(self, begin: Begin) -> bool:
        async with self.engine as engine:
            self._catch_signals(engine)
            self._run = run = await begin(engine)
            if run is None or run.status != "running":
                return False
            try:
                with show_progress(run), contextlib.suppress(RunFailed):
                    await run
            except StoreError as error:
                say(f"error: {error}")
                run.status = "interrupted"
            return True

    def _catch_signals(self, engine: Engine) -> None:
        loop = asyncio.get_running_loop()

        # Not the loop's own handlers: the second signal must work even while a step blocks the loop.
        def on_signal(number: int, frame: FrameType | None) -> None:
            if self._signal is not None or self._run is None or loop.is_closed():
                self._leave_at_once(number)
            self._signal = number
            loop.call_soon_threadsafe(say, "stopping; press Ctrl-C again to leave at once")
            engine.stop("cancelled" if number == signal.SIGINT else "interrupted")

        signal.signal(signal.SIGINT, on_signal)
        signal.signal(signal.SIGTERM, on_signal)

    def _leave_at_once(self, number: int) -> NoReturn:
        if self._run is not None:
            show_cursor = "\x1b[?25h" if os.isatty(2) else ""
            os.write(2, f"{show_cursor}\nto continue: {command_line(self._store, 'resume', self._run.id)}\n".encode())
        kill_descendants()
        os._exit(128 + number)
