"""Masks what the programs of Python steps print, which would go past `sys.stderr` and straight to the terminal.

In a run that has secrets, such a program writes to a pipe that leads to its step's log. To put a pipe under the
command's own descriptors instead would catch more, but C code that filled it while holding the GIL would hang the run.
"""

import codecs
import contextlib
import os
import select
import subprocess
import threading
from functools import partial, wraps
from typing import Any

from fanfold.steps.current import running_step
from fanfold.steps.logs import Log, pass_on
from fanfold.steps.processes.child import CHUNK_BYTES
from fanfold.steps.secrets import ALL_SECRETS

_show = partial(pass_on, "stderr")


def capture_programs() -> None:
    start, system, pid = subprocess.Popen.__init__, os.system, os.getpid()

    @wraps(start)
    def start_captured(
        self: Any, args: Any, bufsize: int = -1, executable: Any = None, stdin: Any = None,
        stdout: Any = None, stderr: Any = None, *rest: Any, **options: Any,
    ) -> None:  # fmt: skip
        with contextlib.ExitStack() as opened:
            if (_is_shown(stdout) or _is_shown(stderr)) and (log := _log_to_mask_with(pid)):
                ours, theirs = os.pipe()
                opened.callback(os.close, theirs)
                _Pipe(ours, log).listen()
                stdout, stderr = (theirs if _is_shown(stream) else stream for stream in (stdout, stderr))
            start(self, args, bufsize, executable, stdin, stdout, stderr, *rest, **options)

    @wraps(system)
    def system_captured(command: Any) -> int:
        if _log_to_mask_with(pid) is None:
            return system(command)
        code = subprocess.call(os.fspath(command), shell=True, close_fds=False)
        return -code if code < 0 else code << 8  # It gives a status as `os.wait` does.

    subprocess.Popen.__init__, os.system = start_captured, system_captured  # type: ignore[method-assign]


def _is_shown(stream: Any) -> bool:
    """Whether this `stdout` or `stderr` of a `Popen` leads to the command's own."""
    return (stream.fileno() if hasattr(stream, "fileno") else stream) in (None, 1, 2)


def _log_to_mask_with(command_pid: int) -> Log | None:
    if os.getpid() != command_pid:  # A fork may end before its program does, and leave nobody to read the pipe.
        return None
    if step := running_step.get(None):
        return None if step.secrets is None else step.open_log()
    if not ALL_SECRETS.are_needed:
        return None
    # It may be started by a thread that a step has made, and there is no telling which step. So its log is not kept.
    log = Log(ALL_SECRETS)
    log.finish()
    return log


class _Pipe:
    def __init__(self, descriptor: int, log: Log) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor, self._log = descriptor, log
        self._pass_on = partial(log.write, f"pipe {descriptor}", show=_show)
        self._own_log = Log(ALL_SECRETS)
        """It holds an unfinished line back until the program ends, which may be after its step has."""
        self._decode = codecs.getincrementaldecoder("utf-8")("backslashreplace").decode
        self._reading = threading.Lock()
        self._has_ended = False

    def listen(self) -> None:
        self._log.before_finishing.add(self._read)
        threading.Thread(target=self._read_to_the_end, name="fanfold-program", daemon=True).start()

    def _read(self) -> None:
        with self._reading, contextlib.suppress(BlockingIOError):
            for _ in range(0 if self._has_ended else 2):  # The first read empties the pipe, and the next finds its end.
                chunk = os.read(self._descriptor, CHUNK_BYTES)
                self._own_log.write("", self._decode(chunk, not chunk), self._pass_on)
                if not chunk:
                    self._own_log.finish()
                    self._has_ended = True
                    return

    def _read_to_the_end(self) -> None:
        poll = select.poll()
        poll.register(self._descriptor, select.POLLIN)
        while not self._has_ended:
            poll.poll()
            self._read()
        os.close(self._descriptor)
        self._log.before_finishing.discard(self._read)
        if self._log.has_finished:  # The program has outlasted its step.
            self._log.finish()
