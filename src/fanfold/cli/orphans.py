"""On Linux, has this process adopt the orphans among its descendants, so that none can slip out of its family.

Elsewhere they are known only by the mark in their environment, which a program can clear or overwrite.
"""

import contextlib
import ctypes
import gc
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

_SET_CHILD_SUBREAPER = 36
_SECONDS_BETWEEN_LOOKS = 0.1

_has_unknown_children = threading.Event()
"""Set once an `async def` has started a process for which `subprocess` may have no object."""


def adopt_orphans() -> None:
    # The kernel hands orphans to the main thread, and lists the children of each thread apart.
    listing = Path(f"/proc/self/task/{os.getpid()}/children")
    if listing.exists() and ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0) == 0:
        sys.addaudithook(_hear)
        threading.Thread(target=_reap, args=[listing], name="fanfold-orphans", daemon=True).start()


def _hear(event: str, arguments: object) -> None:
    if event in ("os.fork", "os.forkpty", "os.posix_spawn") and threading.current_thread() is threading.main_thread():
        _has_unknown_children.set()


def _reap(listing: Path) -> None:
    """Collect adopted processes as they end, as init would. Never take an exit status that a step is going to read."""
    ended: set[int] = set()
    awaited: set[int] = set()
    while True:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        ended_before, ended = ended, set(filter(_has_ended, map(int, listing.read_text().split())))
        awaited &= ended
        # Whoever is waiting for a child just now collects it long before a second look.
        if lingering := ended & ended_before - awaited:
            if doubtful := set(filter(_may_be_own_child, lingering)):
                awaited |= doubtful if _has_unknown_children.is_set() else doubtful & _known_children()
            for pid in lingering - awaited:
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(pid, os.WNOHANG)


def _has_ended(pid: int) -> bool:
    with contextlib.suppress(ChildProcessError):
        return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    return False


def _may_be_own_child(pid: int) -> bool:
    """A process that this one has started is either in its foreground, or leads one."""
    with contextlib.suppress(ProcessLookupError):
        return os.getsid(pid) in (pid, os.getsid(0))
    return False


def _known_children() -> set[int | None]:
    """Those for which `subprocess` or `multiprocessing` has an object."""
    kinds: list[type] = [subprocess.Popen]
    if forking := sys.modules.get("multiprocessing.popen_fork"):
        kinds.append(forking.Popen)
    for kind in kinds:
        kinds += kind.__subclasses__()
    return {getattr(each, "pid", None) for each in gc.get_referrers(*kinds) if type(each) in kinds}
