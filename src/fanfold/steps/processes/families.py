"""Finds and kills all the processes that descend from a given one, wherever they have gone.

A descendant can leave its process group and its session, and one whose parent has ended has a new parent. So each
process that fanfold starts gets a *mark* in its environment, which all that it starts inherit. A process belongs to
the family if it has the mark or is in the leader's session, or if its parent belongs.
"""

import contextlib
import os
import select
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

import psutil

from fanfold.steps.processes import KILL_ALL, MARKS

_BUSY = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
_MOST_ROUNDS = 20
_SECONDS_TO_EXEC = 0.05
_SECONDS_BETWEEN_LOOKS = 0.25
_LEADERS_BETWEEN_PRUNINGS = 1000


class Families:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[int, str]] = {}
        """Each process's session and marks. Reading those is what takes time, so it is done once."""

    def kill(self, leaders: Collection[int], marks: Collection[str], ancestor: int | None = None) -> bool:
        """Kill these families, and the descendants of `ancestor` too. Return whether any process was left to kill."""
        # All are stopped before any is killed: a running one could start others, and a dead one orphans its children.
        stopped: set[int] = set()
        try:
            for _ in range(_MOST_ROUNDS):
                if not (found := self._find(leaders, marks, ancestor) - stopped):
                    break
                stopped |= found
                _signal_each(found, signal.SIGSTOP)
        finally:
            _signal_each(stopped, signal.SIGKILL)
        return bool(stopped)

    def _find(self, leaders: Collection[int], marks: Collection[str], ancestor: int | None) -> set[int]:
        def belongs(session: int, its_marks: str) -> bool:
            return session in leaders or (bool(its_marks) and any(mark in its_marks for mark in marks))

        self._seen = {pid: self._seen.get(pid) or _session_and_marks(pid) for pid in psutil.pids()}
        # A match is read again before it counts, since its id may have passed to another process.
        found = {pid for pid, seen in self._seen.items() if belongs(*seen) and belongs(*_session_and_marks(pid))}
        found |= self._seen.keys() & leaders
        if not found and ancestor is None:
            return found
        children: defaultdict[int, list[int]] = defaultdict(list)
        for pid in self._seen:
            with contextlib.suppress(psutil.Error):
                children[psutil.Process(pid).ppid()].append(pid)
        pending = [*found, *filter(_is_younger_than_this, children[ancestor] if ancestor else ())]
        while pending:
            found.add(pid := pending.pop())
            pending += children.pop(pid, ())
        return {pid for pid in found - {os.getpid(), ancestor} if pid and _is_running(pid)}


def _session_and_marks(pid: int) -> tuple[int, str]:
    session = 0
    with contextlib.suppress(psutil.Error, OSError):
        session, process, deadline = os.getsid(pid), psutil.Process(pid), time.monotonic() + _SECONDS_TO_EXEC
        # For a moment while it starts a new program, a process shows no environment.
        while not (environment := process.environ()) and process.status() in _BUSY and time.monotonic() < deadline:
            time.sleep(0.001)
        return session, (environment or process.environ()).get(MARKS, "")
    return session, ""


def _is_younger_than_this(pid: int) -> bool:
    """A process can inherit children, such as those of the shell that became it. No step has started those."""
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).create_time() >= psutil.Process().create_time()
    return False


def _is_running(pid: int) -> bool:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def _signal_each(pids: Collection[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def watch_over(engine: int, mark: str) -> None:
    """Be the watchdog of a `Reaper`: once the engine has gone, kill what it leaves.

    Each line of its input is the id of a process to watch, or `KILL_ALL`, which it answers by closing its output.
    """
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    families, leaders = Families(), list[psutil.Process]()

    def kill(ancestor: int | None) -> bool:
        return families.kill({leader.pid for leader in leaders if leader.is_running()}, [mark], ancestor)

    for line in _lines_until(lambda: os.getppid() != engine):
        if line == KILL_ALL:
            if not kill(engine):
                return
            os.close(1)  # Stay, as a step that has lost its program may start another before the engine exits.
            continue
        with contextlib.suppress(psutil.Error):
            leaders.append(psutil.Process(int(line)))
        if len(leaders) % _LEADERS_BETWEEN_PRUNINGS == 0:
            leaders = [leader for leader in leaders if leader.is_running()]
    kill(None)


def _lines_until(is_orphan: Callable[[], bool]) -> Iterator[bytes]:
    """Yield lines of input until the engine has gone. The pipe may not end then, as a fork may hold it open."""
    unfinished_line = b""
    while True:
        is_last_look = is_orphan()
        if select.select([0], [], [], 0 if is_last_look else _SECONDS_BETWEEN_LOOKS)[0]:
            if not (chunk := os.read(0, 65536)):
                return
            *lines, unfinished_line = (unfinished_line + chunk).split(b"\n")
            yield from lines
        elif is_last_look:
            return
