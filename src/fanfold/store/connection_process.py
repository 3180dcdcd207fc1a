"""Keeps a connection in a small process of its own, out of the reach of steps.

Steps are other people's code in the engine's process, and a connection there would not be safe from them:

- A process loses all its POSIX locks on a file when it closes any descriptor of that file. So a step that only reads
  a SQLite store, as a backup does, would drop the locks that keep other processes from corrupting it.
- A step that holds the GIL would stop the heartbeat by which PostgreSQL knows that the engine is alive.
- A step that forks would copy the connection, perhaps in the middle of a transaction.
"""

import contextlib
import marshal
import os
import selectors
import subprocess
from typing import Any

from fanfold.base.interpreter import python_calling
from fanfold.store import connection_host
from fanfold.store.connection import DatabaseError, NoSuchRow, TransactionLost
from fanfold.store.connection_host import HEADER_BYTES, Call, framed

PIPE_BYTES = 16 * 1024
"""What an empty pipe holds on every system."""

_ERRORS = {error.__name__: error for error in (DatabaseError, NoSuchRow, TransactionLost, ImportError)}
_SECONDS_TO_CLOSE = 5


class ConnectionProcess:
    def __init__(self, *opening: object) -> None:
        """Start the process, and have it call `open_connection` with these arguments."""
        try:
            self._process = subprocess.Popen(
                python_calling(connection_host.__name__, "serve", os.getpid()),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,  # Away from the terminal, whose Ctrl-C and Ctrl-Z are for the engine alone.
            )
        except OSError as error:
            raise DatabaseError(f"cannot start the process that holds the store: {error}") from None
        assert self._process.stdin and self._process.stdout
        self._requests, self.replies = self._process.stdin, self._process.stdout
        try:
            self._send(framed(opening))
            self.finish_calls()
        except BaseException:
            self._end()
            raise

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def make_calls(self, calls: list[Call]) -> Any:
        self._send(framed(calls))
        return self.finish_calls()

    def start_calls(self, calls: list[Call]) -> bool:
        """Send the calls if that cannot block. Once `replies` is readable, neither can `finish_calls`."""
        if is_small := len(frame := framed(calls)) <= PIPE_BYTES:
            self._send(frame)
        return is_small

    def finish_calls(self) -> Any:
        try:
            error_name, result = marshal.loads(self.replies.read(int.from_bytes(self.replies.read(HEADER_BYTES))))
        except EOFError:
            self._end()
            # `Popen` gives 0 for a status that a step has taken or discarded.
            status = f" with status {self._process.returncode}" if self._process.returncode else ""
            raise DatabaseError(
                f"the process that holds the store has ended{status}; "
                "a step may have killed it, the system may have run out of memory, or Python cannot be started here"
            ) from None
        except BaseException:
            self._end()  # After a Ctrl-C, the reply would be taken for that of the next call.
            raise
        if error_name:
            raise _ERRORS[error_name](result)
        return result

    def hurry(self) -> None:
        """This may be called from any thread, also during a call."""
        self._process.send_signal(connection_host.HURRY)

    def close(self) -> None:
        try:
            if self.is_alive:
                self._send(framed(None))
                with selectors.PollSelector() as selector:
                    selector.register(self.replies, selectors.EVENT_READ)
                    selector.select(_SECONDS_TO_CLOSE)
        finally:
            self._end()

    def _send(self, frame: bytes) -> None:
        with contextlib.suppress(BrokenPipeError):  # The end of the replies will tell.
            self._requests.write(frame)
            self._requests.flush()

    def _end(self) -> None:
        with contextlib.suppress(BrokenPipeError), self._process:
            self._process.kill()
