"""Runs the `async def` steps that have no `await` in them, many in one task.

A task is what lets a step be cancelled while it waits. These never wait, and a task takes longer than most of them do.
"""

import asyncio
from collections.abc import Callable
from contextvars import Context
from typing import Any

_Call = tuple[Context, Callable[[asyncio.Task[None], Any, Any], None], Any, Any]
"""An attempt's context, the method that makes it, and what that is given after the task."""


class SharedTask:
    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._task: asyncio.Task[None]

    @property
    def has_calls(self) -> bool:
        return bool(self._calls)

    def submit(self, call: _Call) -> None:
        """The call is made in the loop's next round."""
        if not self._calls:
            # The loop's task factory may be eager, and would begin it before it has a call.
            self._task = asyncio.Task(self._make_calls())
        self._calls.append(call)

    async def _make_calls(self) -> None:
        task, calls, self._calls = self._task, self._calls, []
        for context, function, invoke, argument in calls:
            context.run(function, task, invoke, argument)
