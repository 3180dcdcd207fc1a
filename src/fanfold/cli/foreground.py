"""Drives one run in this process: signals, progress, the closing summary and the exit status."""

import asyncio
import contextlib
import logging
import os
import signal
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NoReturn

import typer

from fanfold.base.forms import shown_form
from fanfold.base.values import encode
from fanfold.cli.console import inert, print_json, reserve_output, say, write_output
from fanfold.cli.logs import LogLevel, capture_logs
from fanfold.cli.options import command_line
from fanfold.cli.progress import show_progress
from fanfold.cli.summary import closing_summary, next_steps
from fanfold.cli.supervisor import Supervisor
from fanfold.engine.engine import Engine
from fanfold.engine.options import RunIn
from fanfold.engine.runs import Run, RunEnded, outcome_report, output_form
from fanfold.errors import StoreError
from fanfold.machine.effects import Item
from fanfold.runner.job import ItemListener
from fanfold.runner.loops import run_and_close
from fanfold.runner.threads import Threads
from fanfold.store.location import resolve_location

_EXIT_STATUSES = {"succeeded": 0, "failed": 1, "interrupted": 1, "cancelled": 3, "waiting": 4}

_STREAMED = ("index", "address", "item", "status", "output", "error", "is_reused")

Begin = Callable[[Engine], Awaitable[Run[Any] | None]]


class Foreground:
    def __init__(
        self,
        store: str | None,
        as_json: bool,
        code_folder: str,
        log_level: LogLevel | None,
        ray: str | None,
        run_in: RunIn | None,
    ) -> None:
        self.output = reserve_output()
        self._capture = capture_logs(log_level)
        self.engine = Engine(store, ray=ray, run_in=run_in)
        self._store = store
        self._as_json = as_json
        self._is_streaming = False
        self._supervisor = Supervisor()
        self._run: Run[Any] | None = None
        logging.getLogger("fanfold").addFilter(lambda record: not getattr(record, "is_in_summary", False))
        # For imports that a step makes by name, or in a process that it starts.
        sys.path.append(code_folder)

    def stream(self) -> ItemListener:
        """Print items as they end, in place of the result."""

        async def print_items(items: list[Item[Any]]) -> None:
            # Not on the loop, where a slow reader would make steps time out.
            lines = b"".join(
                encode({name: shown_form(getattr(item, name)) for name in _STREAMED}) + b"\n" for item in items
            )
            await thread.call(partial(write_output, lines, self.output))

        thread = Threads("stream", most=1)
        self._is_streaming = True
        return print_items

    def advise(self, command: str, run_id: str) -> None:
        """Name the command that goes on with the run, should a signal end this process at once."""
        show_cursor = "\x1b[?25h" if os.isatty(2) else ""
        self._supervisor.last_words = f"{show_cursor}\nto continue: {command_line(self._store, command, run_id)}\n"

    def drive(self, begin: Begin) -> NoReturn:
        with self._supervisor:
            started = time.monotonic()
            was_driven = run_and_close(self._drive(begin))
            raise typer.Exit(0 if self._run is None else self._report(self._run, started if was_driven else None))

    def _report(self, run: Run[Any], started: float | None) -> int:
        """Print how the run has ended, and return the exit status."""
        is_kept = resolve_location(self._store) is not None
        say(closing_summary(run, started and time.monotonic() - started, self._store, is_kept))
        advice = next_steps(run.id, run.status, run.progress, self._store, run.error) if is_kept else []
        self._supervisor.last_words = "".join(f"{inert(line)}\n" for line in advice)
        if self._as_json:
            print_json(outcome_report(run), self.output)
        elif run.status == "succeeded" and not self._is_streaming:
            print_json(output_form(run), self.output)
        stopped_by = self._supervisor.signal if run.status in ("cancelled", "interrupted") else None
        return 128 + stopped_by if stopped_by else _EXIT_STATUSES[run.status]

    async def _drive(self, begin: Begin) -> bool:
        async with self.engine as engine:
            self._run = run = await begin(engine)
            if run is None or run.status != "running":
                return False
            self._stop_on_signal(run)
            try:
                with show_progress(run, self._capture), contextlib.suppress(RunEnded):
                    await run
            except StoreError as error:
                say(f"error: {error}")
                run.status = "interrupted"
            return True

    def _stop_on_signal(self, run: Run[Any]) -> None:
        loop = asyncio.get_running_loop()

        def stop(number: int) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(say, "stopping; press Ctrl-C again to leave at once")
                self.engine.stop("cancelled" if number == signal.SIGINT else "interrupted")

        self.advise("resume", run.id)
        self._supervisor.on_signal = stop
