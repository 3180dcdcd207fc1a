"""One running command as the event loop sees it: its pipes and its exit.

asyncio's own subprocesses will not do: cancelled while starting, they kill only the first process,
and they wait for pipes that a background child may hold for ever.
"""

import asyncio
import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Callable
from typing import IO

from fanfold.base import limits
from fanfold.plan.reads import RESERVED_PREFIX

STDERR_BYTES = 32 * 1024
CHUNK_BYTES = limits.MB
"""As much as a pipe can hold, so that one read empties it."""
SECONDS_TO_DIE = 5
"""Bounds the wait for a process that cannot be killed, such as one that became another user."""
STATUS_LOST = (
    "ended, but its exit status was lost, because Python code in fanfold's process calls os.wait() or ignores SIGCHLD; "
    "give such a step `run_in: process`"
)

_open_inputs: set[int] = set()


def _close_inputs_in_fork() -> None:
    """A command sees the end of its input only once every copy of the pipe is closed, and a step's fork has a copy.

    The descriptor is replaced rather than closed, because a file object in the fork still owns its number.
    """
    while _open_inputs:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), _open_inputs.pop(), inheritable=False)


os.register_at_fork(after_in_child=_close_inputs_in_fork)


def inherited_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(RESERVED_PREFIX)}


def watch_exit(process: subprocess.Popen[bytes]) -> asyncio.Future[int | None]:
    """Return a future of the exit code, or of `None` if that is lost. The waiting thread has ended once it is done."""
    loop = asyncio.get_running_loop()
    exited: asyncio.Future[int | None] = loop.create_future()

    def wait() -> None:
        try:
            code = process.returncode = os.waitstatus_to_exitcode(os.waitpid(process.pid, 0)[1])
        except ChildProcessError:  # `Popen.wait` would call this a success.
            code = None
            process.poll()  # This tells the object that its process is gone.
        with contextlib.suppress(RuntimeError):  # The loop is closed, so nobody is waiting.
            loop.call_soon_threadsafe(report, code)

    def report(code: int | None) -> None:
        waiter.join()
        exited.set_result(code)

    waiter = threading.Thread(target=wait, name=f"fanfold-child-{process.pid}", daemon=True)
    waiter.start()
    return exited


def describe_exit(code: int) -> str:
    return f"was ended by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"


class Child:
    def __init__(self, process: subprocess.Popen[bytes], stdin: bytes, on_stderr: Callable[[bytes], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._process = process
        self._unsent = memoryview(stdin)
        self._on_stderr = on_stderr
        self.pid = process.pid
        self.stdout = bytearray()
        self.stderr = bytearray()  # Only its end is kept.
        self.exited = watch_exit(process)
        self.drained: asyncio.Future[None] = self._loop.create_future()  # Done when both outputs are closed.
        self.overflowed: asyncio.Future[None] = self._loop.create_future()  # Done if `stdout` passes the limit.
        self._outputs = [pipe for pipe in (process.stdout, process.stderr) if pipe]
        for pipe in self._outputs:
            os.set_blocking(pipe.fileno(), False)
            self._loop.add_reader(pipe.fileno(), self._read, pipe)
        if process.stdin:
            _open_inputs.add(process.stdin.fileno())
            os.set_blocking(process.stdin.fileno(), False)
            self._loop.add_writer(process.stdin.fileno(), self._write, process.stdin)

    def close_pipes(self) -> None:
        """Read what has been written so far, without waiting for more, and close the pipes."""
        for pipe in list(self._outputs):
            self._read(pipe)
        for pipe in list(self._outputs):
            self._close_output(pipe)
        self._close_input()

    def _read(self, pipe: IO[bytes]) -> None:
        with contextlib.suppress(BlockingIOError):
            if not (chunk := os.read(pipe.fileno(), CHUNK_BYTES)):
                self._close_output(pipe)
            elif pipe is self._process.stderr:
                self._on_stderr(chunk)
                self.stderr += chunk
                del self.stderr[:-STDERR_BYTES]
            elif not self.overflowed.done():
                self.stdout += chunk
                if len(self.stdout) > limits.OUTPUT_BYTES:
                    self.stdout.clear()
                    self.overflowed.set_result(None)

    def _write(self, pipe: IO[bytes]) -> None:
        try:
            self._unsent = self._unsent[os.write(pipe.fileno(), self._unsent) :]
        except BlockingIOError:
            return
        except BrokenPipeError:  # A command need not read all its input.
            self._close_input()
        if not self._unsent:
            self._close_input()

    def _close_input(self) -> None:
        if (pipe := self._process.stdin) and not pipe.closed:
            self._loop.remove_writer(pipe.fileno())
            _open_inputs.discard(pipe.fileno())
            pipe.close()

    def _close_output(self, pipe: IO[bytes]) -> None:
        self._loop.remove_reader(pipe.fileno())
        pipe.close()
        self._outputs.remove(pipe)
        if not self._outputs:
            self.drained.set_result(None)
