"""One running command as the event loop sees it: its pipes and its exit.

asyncio's own subprocesses will not do: cancelled while starting, they kill only the first process,
and they wait for pipes that a background child may hold for ever.
"""

import asyncio
import contextlib
import os
import subprocess
import threading
from collections.abc import Callable
from typing import IO

from fanfold import limits

STDERR_BYTES = 32 * 1024
_CHUNK_BYTES = limits.MB
"""As much as a pipe can hold, so that one read empties it."""


class Child:
    def __init__(self, process: subprocess.Popen[bytes], stdin: bytes) -> None:
        self._loop = asyncio.get_running_loop()
        self._process = process
        self._unsent = memoryview(stdin)
        self.pid = process.pid
        self.stdout = bytearray()
        self.stderr = bytearray()
        """Only its end."""
        self.exited: asyncio.Future[int] = self._loop.create_future()
        self.drained: asyncio.Future[None] = self._loop.create_future()
        """Done when both outputs are closed."""
        self.overflowed: asyncio.Future[None] = self._loop.create_future()
        self._waiter = threading.Thread(target=self._wait, name=f"fanfold-command-{self.pid}", daemon=True)
        self._waiter.start()
        self._readers: dict[IO[bytes], Callable[[bytes], None]] = {}
        for pipe, keep in ((process.stdout, self._keep_stdout), (process.stderr, self._keep_stderr)):
            assert pipe
            self._readers[pipe] = keep
            os.set_blocking(pipe.fileno(), False)
            self._loop.add_reader(pipe.fileno(), self._read, pipe)
        if process.stdin:
            os.set_blocking(process.stdin.fileno(), False)
            self._loop.add_writer(process.stdin.fileno(), self._write, process.stdin)

    def close_pipes(self) -> None:
        """Take what has been written so far, and let go."""
        for pipe in list(self._readers):
            self._read(pipe)
        for pipe in list(self._readers):
            self._close_output(pipe)
        self._close_input()

    def _wait(self) -> None:
        code = self._process.wait()
        with contextlib.suppress(RuntimeError):  # The loop is closed, so nobody is waiting.
            self._loop.call_soon_threadsafe(self._report_exit, code)

    def _report_exit(self, code: int) -> None:
        self._waiter.join()
        self.exited.set_result(code)

    def _read(self, pipe: IO[bytes]) -> None:
        with contextlib.suppress(BlockingIOError):
            if chunk := os.read(pipe.fileno(), _CHUNK_BYTES):
                self._readers[pipe](chunk)
            else:
                self._close_output(pipe)

    def _keep_stdout(self, chunk: bytes) -> None:
        if not self.overflowed.done():
            self.stdout += chunk
            if len(self.stdout) > limits.OUTPUT_BYTES:
                self.stdout.clear()
                self.overflowed.set_result(None)

    def _keep_stderr(self, chunk: bytes) -> None:
        self.stderr += chunk
        del self.stderr[:-STDERR_BYTES]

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
            pipe.close()

    def _close_output(self, pipe: IO[bytes]) -> None:
        self._loop.remove_reader(pipe.fileno())
        pipe.close()
        del self._readers[pipe]
        if not self._readers:
            self.drained.set_result(None)
