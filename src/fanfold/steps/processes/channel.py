"""Starts a worker or a relay, and exchanges messages with it without blocking the event loop.

It is the process's exit that ends a channel, and not the end of the socket, which a step's fork may hold open.
"""

import asyncio
import contextlib
import itertools
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence

from fanfold.errors import StepError
from fanfold.steps.processes import messages
from fanfold.steps.processes.child import STATUS_LOST, watch_exit
from fanfold.steps.processes.prints import Prints

_BUFFER_BYTES = 256 * 1024
"""Holds replies while nobody listens. By default, macOS has room for only 8 KB."""
_START = (
    "import sys; sys.path[:0] = sys.argv[3:]; "
    "__import__(sys.argv[1], fromlist=['serve']).serve(*map(int, sys.argv[2].split()))"
)


class Channel:
    def __init__(
        self,
        module: str,
        environment: dict[str, str],
        prints: Prints,
        options: Sequence[str] = (),
        path: Sequence[str] = (),
        descriptors: Sequence[int] = (),
    ) -> None:
        """Start a Python with these options and `path` in front of its own, or raise `OSError`.

        It calls the module's `serve` with its end of the socket, and the `descriptors`.
        """
        self._loop = asyncio.get_running_loop()
        self._unsent, self._received = bytearray(), bytearray()
        self._is_listening = False
        self._bytes_read = 0
        self.numbers = itertools.count(1)
        self.is_open = True
        with contextlib.ExitStack() as opened:
            self._prints = opened.enter_context(contextlib.closing(prints))
            self._socket, theirs = socket.socketpair()
            opened.enter_context(self._socket)
            with theirs:
                theirs.setblocking(True)  # It is not if the program has called `socket.setdefaulttimeout`.
                theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
                given = [theirs.fileno(), *descriptors]
                self.process = subprocess.Popen(
                    # -u leaves prints unbuffered, and -P keeps the working folder off the path.
                    [sys.executable, "-uP", *options, "-c", _START, module, " ".join(map(str, given)), *path],
                    stdin=subprocess.DEVNULL,
                    stdout=prints.stdout,
                    stderr=prints.stderr,
                    pass_fds=given,
                    env=environment,
                    start_new_session=True,  # Away from the terminal, whose Ctrl-C is for the engine alone.
                )
            self._opened = opened.pop_all()
        self.exited = watch_exit(self.process)
        self.exited.add_done_callback(self._on_exit)
        self._socket.setblocking(False)
        self._listen(True)

    def send(self, kind: bytes, number: int, body: bytes = b"") -> None:
        self._send_packed(messages.pack(kind, number, body))

    def hang_up(self) -> None:
        """Ask the process to exit as any program does, flushing its files."""
        self.is_open = False
        with contextlib.suppress(OSError):  # It is gone already.
            self._socket.shutdown(socket.SHUT_WR)

    def _deliver(self, kind: bytes, number: int, body: bytes) -> None:
        raise NotImplementedError

    def _fail_the_rest(self) -> None:
        """The process has exited, and all that it said has been delivered."""
        raise NotImplementedError

    def _describe_exit(self, exit_error: Callable[[int], StepError]) -> bytes:
        """Return the body of an `ERROR`. `exit_error` makes an error of the exit code."""
        code = self.exited.result()
        error = StepError("Crashed", f"the step's process {STATUS_LOST}") if code is None else exit_error(code)
        return messages.encode_error(error)

    def _listen(self, is_wanted: bool) -> None:
        """Say whether what the process sends and prints is to wake the loop."""
        if is_wanted != self._is_listening:
            self._is_listening = is_wanted
            self._prints.listen(is_wanted)
            if is_wanted:
                self._loop.add_reader(self._socket, self._read)
            else:
                self._loop.remove_reader(self._socket)

    def _send_packed(self, packed: bytes) -> None:
        self._unsent += packed
        self._write()
        if self._unsent:
            self._loop.add_writer(self._socket, self._write_more)

    def _write(self) -> None:
        try:
            del self._unsent[: self._socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:  # The process is dying, and its exit will say how.
            self._unsent.clear()

    def _write_more(self) -> None:
        self._write()
        if not self._unsent:
            self._loop.remove_writer(self._socket)

    def _read(self) -> bool:
        """Return whether there may be more to read."""
        try:
            chunk = self._socket.recv(messages.READ_BYTES)
        except BlockingIOError:
            return False
        except OSError:
            chunk = b""
        if not chunk:
            self.is_open = False
            self._listen(True)  # It may yet print.
            self._loop.remove_reader(self._socket)
            return False
        self._received += chunk
        self._bytes_read += len(chunk)
        self._prints.pass_on()  # What a step has printed must come before its result.
        for message in messages.unpack(self._received):
            self._deliver(*message)
        return True

    def _on_exit(self, exited: object) -> None:
        while self._read():  # A reply that was sent in full before a crash still counts.
            pass
        self.is_open = False
        self._listen(False)
        self._loop.remove_writer(self._socket)
        self._prints.pass_on()
        self._fail_the_rest()
        self._opened.close()
