"""Kills processes with all that they started, on request or when the engine dies.

Each process must lead a session of its own (`start_new_session=True`). Run as a script, this file is
the watchdog that outlives the engine, so it imports only the standard library.
"""

import contextlib
import os
import select
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

_SECONDS_BETWEEN_LOOKS = 0.25


class Reaper:
    """One engine's watchdog, started with the first process that it has to watch."""

    def __init__(self) -> None:
        self._leaders: set[int] = set()
        self._doomed: set[int] = set()
        self._watchdog: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Have the watchdog running. Call this before starting a process, so that none goes unwatched."""
        if self._watchdog and self._watchdog.poll() is None:
            return
        self._stop_watchdog()
        self._watchdog = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, str(os.getpid())],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
        for leader in self._leaders:
            self._tell(leader)

    def watch(self, leader: int) -> None:
        self._leaders.add(leader)
        self._tell(leader)

    def forget(self, leader: int) -> None:
        """Call this once the process has ended, as its id may then be given to another."""
        self._leaders.discard(leader)
        self._tell(-leader)

    def kill_soon(self, leader: int, call_soon: Callable[[Callable[[], None]], object]) -> None:
        """Kill a process and its descendants. Those doomed together share one look at the process table."""
        if not self._doomed:
            call_soon(self._kill_doomed)
        self._doomed.add(leader)

    def close(self) -> None:
        """Kill whatever is still watched, and end the watchdog."""
        kill_families(self._leaders)
        self._leaders.clear()
        self._stop_watchdog()

    def _kill_doomed(self) -> None:
        kill_families(self._doomed)
        self._doomed.clear()

    def _tell(self, number: int) -> None:
        if self._watchdog and self._watchdog.stdin:
            with contextlib.suppress(BrokenPipeError):  # `start` replaces a watchdog that was killed.
                self._watchdog.stdin.write(b"%d\n" % number)

    def _stop_watchdog(self) -> None:
        if self._watchdog:
            with self._watchdog as watchdog:
                watchdog.kill()
            self._watchdog = None


def signal_group(group: int, number: int = signal.SIGKILL) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def kill_families(leaders: Collection[int]) -> None:
    """Kill these processes and their descendants, even those that moved to a group of their own.

    It reads the whole process table, so pass many at once.
    """
    if not leaders:
        return
    groups = set(leaders)
    for group in groups:
        signal_group(group, signal.SIGSTOP)  # Hold them still: a child is traced through its parent.
    try:
        groups |= related_groups(leaders)
    except OSError:  # With no table to read, the groups that are known must still go.
        pass
    finally:
        for group in groups:
            signal_group(group)


def kill_descendants() -> None:
    """Kill every process that this one started, and theirs. They may share its group, so one by one."""
    children: defaultdict[int, list[int]] = defaultdict(list)
    with contextlib.suppress(OSError):
        for process, parent, _, _ in _process_table():
            children[parent].append(process)
    pending = children[os.getpid()]
    while pending:
        process = pending.pop()
        pending += children[process]
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(process, signal.SIGKILL)


def related_groups(leaders: Collection[int]) -> set[int]:
    """Return the process groups of these processes' descendants, and of all else in their sessions."""
    followers: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for process, parent, group, session in _process_table():
        followers[parent].append((process, group))
        followers[session].append((process, group))
    groups = set()
    pending = list(leaders)
    while pending:
        for process, group in followers.pop(pending.pop(), ()):
            groups.add(group)
            pending.append(process)
    return groups


def _process_table() -> Iterator[tuple[int, int, int, int]]:
    """Yield each process's id, parent, group and session."""
    if sys.platform == "linux":
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb", 0) as stat:
                parent, group, session = map(int, stat.read().rpartition(b")")[2].split()[1:4])
                yield int(name), parent, group, session
    else:
        listing = subprocess.run(["/bin/ps", "-A", "-opid=", "-oppid=", "-opgid="], capture_output=True)
        for line in listing.stdout.splitlines():
            process, parent, group = map(int, line.split())
            with contextlib.suppress(OSError):
                yield process, parent, group, os.getsid(process)


def _watch_over(engine: int) -> None:
    """Read `ID` to watch and `-ID` to forget until the engine is gone, then kill what is watched."""
    leaders: set[int] = set()
    unfinished_line = b""
    while True:
        # A fork of the engine may keep the pipe open after it, so look at the parent too.
        is_orphan = os.getppid() != engine
        if select.select([0], [], [], 0 if is_orphan else _SECONDS_BETWEEN_LOOKS)[0]:
            if not (chunk := os.read(0, 65536)):
                break
            *lines, unfinished_line = (unfinished_line + chunk).split(b"\n")
            for number in map(int, lines):
                (leaders.add if number > 0 else leaders.discard)(abs(number))
        elif is_orphan:
            break
    kill_families(leaders)


if __name__ == "__main__":
    _watch_over(int(sys.argv[1]))
