"""Kills processes with all that they started: on request, or through a watchdog process when the engine dies.

A *leader* is a process that fanfold starts in a session of its own. `families` says how its descendants are found.
"""

import contextlib
import itertools
import os
import selectors
import subprocess
from collections.abc import Callable
from typing import TYPE_CHECKING

from fanfold.base.interpreter import python_calling
from fanfold.steps.processes import KILL_ALL, MARKS

if TYPE_CHECKING:
    from fanfold.steps.processes.families import Families

_SECONDS_TO_KILL = 5


class Reaper:
    def __init__(self) -> None:
        self._mark = os.urandom(8).hex()  # The mark of each of its leaders begins with this.
        self._numbers = itertools.count()
        self._watched: dict[int, str] = {}  # Each leader's mark, by its process id.
        self._to_kill: dict[int, str] = {}
        self._families: Families | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Start the watchdog, unless it is running."""
        if self._watchdog and self._watchdog.poll() is None:
            return
        self._stop_watchdog()
        self._watchdog = subprocess.Popen(
            python_calling("fanfold.steps.processes.families", "watch_over", os.getpid(), self._mark),
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        for leader in self._watched:
            self.kill_on_death(leader)

    def new_mark(self) -> dict[str, str]:
        """Return what to add to the environment of a process that is about to be started in a session of its own."""
        self.start()
        return {MARKS: f"{os.environ.get(MARKS, '')} {self._mark}.{next(self._numbers)};".lstrip()}

    def watch(self, leader: int, mark: dict[str, str]) -> None:
        self._watched[leader] = mark[MARKS].rpartition(" ")[2]
        self.kill_on_death(leader)

    def kill_soon(self, leader: int, call_soon: Callable[[Callable[[], None]], object]) -> None:
        """Kill a leader's family, even if the leader has ended. Kills that come together share one search."""
        if leader in self._watched:
            if not self._to_kill:
                call_soon(self._kill_now)
            self._to_kill[leader] = self._watched.pop(leader)

    def close(self) -> None:
        """Kill whatever is still watched, and end the watchdog."""
        self._to_kill |= self._watched
        self._watched.clear()
        self._kill_now()
        self._stop_watchdog()

    def kill_descendants(self) -> None:
        """Kill every process that this one has started, and theirs. This is for a process that is about to exit."""
        self.start()
        assert self._watchdog and self._watchdog.stdout
        self._tell(KILL_ALL)
        with selectors.PollSelector() as selector:
            selector.register(self._watchdog.stdout, selectors.EVENT_READ)
            selector.select(_SECONDS_TO_KILL)

    def kill_on_death(self, pid: int) -> None:
        """Have the watchdog kill a process if the engine dies."""
        self._tell(b"%d" % pid)

    def _tell(self, line: bytes) -> None:
        if self._watchdog and self._watchdog.stdin:
            with contextlib.suppress(BrokenPipeError):  # `start` replaces a watchdog that was killed.
                self._watchdog.stdin.write(line + b"\n")

    def _kill_now(self) -> None:
        if self._to_kill:
            from fanfold.steps.processes.families import Families

            leaders, self._to_kill = self._to_kill, {}
            self._families = self._families or Families()
            self._families.kill(leaders.keys(), leaders.values())

    def _stop_watchdog(self) -> None:
        if self._watchdog:
            with self._watchdog as watchdog:
                watchdog.kill()
            self._watchdog = None
