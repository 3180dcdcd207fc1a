"""Starts a worker or a relay, and exchanges messages with it without blocking the event loop.

Every request gets one reply. Those still unanswered when the process exits get an error. It is the exit that counts,
and not the end of the socket, which a step's fork may hold open.
"""

import asyncio
import contextlib
import itertools
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fanfold.errors import StepError
from fanfold.steps.processes import messages
from fanfold.steps.processes.child import STATUS_LOST, watch_exit
from fanfold.steps.processes.prints import Prints

_START = "import sys; sys.path[:0] = sys.argv[3:]; __import__(sys.argv[1], fromlist=['serve']).serve(int(sys.argv[2]))"


@dataclass(slots=True)
class Request:
    number: int
    reply: asyncio.Future[tuple[bytes, bytes]]  # Its kind and its body.
    on_start: Callable[[], None] | None = None  # Called if a `STARTED` comes first.


class Link:
    def __init__(
        self,
        module: str,
        environment: dict[str, str],
        exit_error: Callable[[int], StepError],
        options: Sequence[str] = (),
        path: Sequence[str] = (),
    ) -> None:
        """Start a Python with these options and `path` in front of its own, or raise `OSError`.

        It calls the module's `serve` with its end of the socket. `exit_error` makes an error of its exit code.
        """
        self._loop = asyncio.get_running_loop()
        self._exit_error = exit_error
        self._unsent, self._received = bytearray(), bytearray()
        self.numbers = itertools.count(1)
        self.unanswered: dict[int, Request] = {}
        self.is_open = True
        with contextlib.ExitStack() as opened:
            self._socket, theirs = socket.socketpair()
            opened.enter_context(self._socket)
            with theirs:
                theirs.setblocking(True)  # It is not if the program has called `socket.setdefaulttimeout`.
                self.prints = opened.enter_context(contextlib.closing(Prints()))
                self.process = subprocess.Popen(
                    # -u leaves prints unbuffered, and -P keeps the working folder off the path.
                    [sys.executable, "-uP", *options, "-c", _START, module, str(theirs.fileno()), *path],
                    stdin=subprocess.DEVNULL,
                    stdout=self.prints.stdout,
                    stderr=self.prints.stderr,
                    pass_fds=[theirs.fileno()],
                    env=environment,
                    start_new_session=True,  # Away from the terminal, whose Ctrl-C is for the engine alone.
                )
            self._opened = opened.pop_all()
        self.exited = watch_exit(self.process)
        self.exited.add_done_callback(self._on_exit)
        self._socket.setblocking(False)
        self._loop.add_reader(self._socket, self._read)

    def ask(self, kind: bytes, body: bytes) -> Request:
        request = Request(next(self.numbers), self._loop.create_future())
        self.unanswered[request.number] = request
        self.send(kind, request.number, body)
        if self.exited.done():
            self._fail(request.number)
        return request

    def send(self, kind: bytes, number: int, body: bytes = b"") -> None:
        self._unsent += messages.pack(kind, number, body)
        self._write()
        if self._unsent:
            self._loop.add_writer(self._socket, self._write_more)

    def hang_up(self) -> None:
        """Ask the process to exit as any program does, flushing its files."""
        self.is_open = False
        with contextlib.suppress(OSError):  # It is gone already.
            self._socket.shutdown(socket.SHUT_WR)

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
            self._loop.remove_reader(self._socket)
            return False
        self._received += chunk
        self.prints.pass_on()  # What a step has printed must come before its result.
        for message in messages.unpack(self._received):
            self._deliver(*message)
        return True

    def _deliver(self, kind: bytes, number: int, body: bytes) -> None:
        if kind == messages.STARTED:
            if on_start := self.unanswered[number].on_start:
                on_start()
        elif not (reply := self.unanswered.pop(number).reply).cancelled():
            reply.set_result((kind, body))

    def _fail(self, number: int) -> None:
        code = self.exited.result()
        error = StepError("Crashed", f"the step's process {STATUS_LOST}") if code is None else self._exit_error(code)
        self._deliver(messages.ERROR, number, messages.encode_error(error))

    def _on_exit(self, exited: object) -> None:
        while self._read():  # A reply that was sent in full before a crash still counts.
            pass
        self.is_open = False
        self._loop.remove_reader(self._socket)
        self._loop.remove_writer(self._socket)
        self._opened.close()
        for number in list(self.unanswered):
            self._fail(number)
