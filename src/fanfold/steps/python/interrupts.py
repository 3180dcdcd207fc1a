"""Tells when a signal has reached the programs that a Python step has started.

Ctrl-C in a terminal, like a service manager's SIGTERM, goes to all of a program's processes. A step in a thread then
finds its own program gone, and may well return half of that program's output as if it were all. So a step that starts
a program gets a *canary*: an idle process in the same process group, which any such signal kills too.
"""

import atexit
import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

from fanfold.errors import StepError

_STARTS_A_PROGRAM = frozenset({"subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "os.forkpty"})
_SENT_TO_GROUPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class _Canary:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            ["/bin/cat"], bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self._asking = threading.Lock()
        atexit.register(self._close)

    def fatal_signal(self) -> int | None:
        """Asking for an echo is exact, where `poll` would miss a process that has its signal but has not yet run."""
        assert self._process.stdin and self._process.stdout
        with self._asking:
            with contextlib.suppress(OSError, ValueError):
                if self._process.stdin.write(b".") and self._process.stdout.read(1):
                    return None
            self._close()
            return -self._process.returncode

    def _close(self) -> None:
        with self._process:
            self._process.kill()


class _Call(threading.local):
    needs_canary = False
    canary: _Canary | None = None


_call = _Call()
_shared: list[_Canary] = []
"""The latest one, which serves all steps for as long as it lives."""
_starting = threading.Lock()


def call_unless_interrupted(function: Callable[..., Any], *arguments: object) -> Any:
    """Return what a step's function returns, but fail if a signal may have cut that short."""
    _call.needs_canary, _call.canary = True, None
    try:
        output = function(*arguments)
    finally:
        _call.needs_canary = False
    # A dead canary gives 0 if a step has taken or discarded its status, and then any signal may have been the cause.
    if _call.canary and (number := _call.canary.fatal_signal()) in (0, *_SENT_TO_GROUPS):
        cause = f"signal {number}" if number else "a signal"
        message = f"{cause} reached the programs that the step started, so its result may be cut short"
        raise StepError("Interrupted", message)
    return output


def _hear(event: str, arguments: object) -> None:
    if event in _STARTS_A_PROGRAM and _call.needs_canary:
        _call.needs_canary = False
        with _starting, contextlib.suppress(OSError):
            if not _shared or _shared[0].fatal_signal() is not None:
                _shared[:] = [_Canary()]
            _call.canary = _shared[0]


def _start_afresh() -> None:
    """A fork must not share its parent's canary, or a lock that another thread held."""
    global _starting
    _starting, _call.canary = threading.Lock(), None
    _shared.clear()


sys.addaudithook(_hear)
os.register_at_fork(after_in_child=_start_afresh)
