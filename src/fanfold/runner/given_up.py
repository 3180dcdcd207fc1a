"""Keeps track of a run's attempts that have been given up, and whose code has yet to return. See `attempts.py`."""

import asyncio
import logging
import math
from collections.abc import Callable

from fanfold.runner.attempts import Attempt

_logger = logging.getLogger("fanfold")

_SECONDS_TO_UNWIND = 5.0
_SECONDS_FOR_UNWANTED_CALLS = 60.0


class GivenUp:
    def __init__(self, run_id: str, abandon_task: Callable[[asyncio.Task[None]], None]) -> None:
        self.finishing: dict[Attempt, None] = {}
        """Those that are in threads."""
        self.unwinding: dict[Attempt, None] = {}
        """Those whose tasks have yet to end."""
        self.abandoned: dict[str, tuple[int, str]] = {}
        """For each node, how many of its attempts were abandoned, and the address of the first."""
        self._run_id, self._abandon_task = run_id, abandon_task

    def add(self, attempt: Attempt) -> None:
        if attempt.is_running:
            (self.finishing if attempt.is_in_thread else self.unwinding)[attempt] = None

    def remove(self, attempt: Attempt) -> None:
        self.finishing.pop(attempt, None)
        self.unwinding.pop(attempt, None)

    def abandon(self, attempt: Attempt, is_worth_a_warning: bool) -> None:
        request = attempt.request
        count, first = self.abandoned.get(request.node_path, (0, request.address))
        self.abandoned[request.node_path] = count + 1, first
        if not count and is_worth_a_warning:
            _logger.warning("run %s: %s", self._run_id, describe_abandoned(1, first))
        if attempt.task is not None:
            self._abandon_task(attempt.task)

    def notes(self) -> list[str]:
        return [describe_abandoned(*abandoned) for abandoned in self.abandoned.values()]

    def lose_patience(self) -> None:
        """Calls that nobody wants, such as the losers of races, must not keep other steps from a slot for ever."""
        for attempt in self.finishing:
            if attempt.abandon_at == math.inf:
                attempt.give_up(_SECONDS_FOR_UNWANTED_CALLS)

    async def close(self) -> None:
        """If a commit has failed, cancelled steps still need a moment to clean up."""
        if tasks := [attempt.task for attempt in self.unwinding if attempt.task]:
            for task in (await asyncio.wait(tasks, timeout=_SECONDS_TO_UNWIND))[1]:
                self._abandon_task(task)


def describe_abandoned(count: int, first_address: str) -> str:
    others = f", like {count - 1:,} more of its node's attempts" if count > 1 else ""
    return (
        f"{first_address} would not stop and was abandoned{others}; "
        "give the step `run_in: process`, where it can be killed"
    )
