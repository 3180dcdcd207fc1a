"""One worker process as the event loop sees it: its socket, its prints and its exit."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import sys

from fanfold.base.values import Json
from fanfold.errors import StepError
from fanfold.steps.processes import messages
from fanfold.steps.processes.child import describe_exit, inherited_environment, watch_exit
from fanfold.steps.processes.prints import Prints

_SCRIPT = os.path.join(os.path.dirname(__file__), "worker_start.py")
_CHUNK_BYTES = 64 * 1024


class WorkerLink:
    def __init__(self, mark: dict[str, str]) -> None:
        """Start the process, or raise `OSError`."""
        self._loop = asyncio.get_running_loop()
        self._unsent = memoryview(b"")
        self._received = bytearray()
        self._reply: asyncio.Future[tuple[bytes, bytes] | None] | None = None
        self.is_ready = True
        """It is alive, and owes no reply."""
        with contextlib.ExitStack() as opened:
            self._socket, theirs = socket.socketpair()
            opened.enter_context(self._socket)
            with theirs:
                self._prints = [opened.enter_context(contextlib.closing(Prints(name))) for name in ("stdout", "stderr")]
                process = subprocess.Popen(
                    [sys.executable, *_interpreter_options(), _SCRIPT, str(theirs.fileno()), *import_path()],
                    stdin=subprocess.DEVNULL,
                    stdout=self._prints[0].descriptor,
                    stderr=self._prints[1].descriptor,
                    pass_fds=[theirs.fileno()],
                    env=inherited_environment() | mark,
                    start_new_session=True,  # Away from the terminal, whose Ctrl-C is for the engine alone.
                )
            self._opened = opened.pop_all()
        self.pid = process.pid
        self.encodings = [prints.encoding for prints in self._prints]
        # The end of the socket is no sign of an exit: a step's fork may hold it open.
        self.exited = watch_exit(process)
        self.exited.add_done_callback(self._release)
        self._socket.setblocking(False)
        self._loop.add_reader(self._socket, self._read)

    async def ask(self, kind: bytes, body: bytes) -> Json:
        """Return the worker's answer, or raise `StepError`."""
        if not self.exited.done():
            self.is_ready = False
            self._reply = self._loop.create_future()
            self._unsent = memoryview(messages.frame(kind, body))
            self._send()
            if self._unsent:
                self._loop.add_writer(self._socket, self._send_more)
            if reply := await self._reply:
                self._reply = None
                return messages.decode_reply(*reply)
        raise _crash(self.exited.result())

    def hang_up(self) -> None:
        """Have an idle worker exit as any program does, flushing its files."""
        self.is_ready = False
        with contextlib.suppress(OSError):  # It is gone already.
            self._socket.shutdown(socket.SHUT_WR)

    def _send(self) -> None:
        try:
            self._unsent = self._unsent[self._socket.send(self._unsent) :]
        except BlockingIOError:
            return
        except OSError:  # It is dying, and its exit will say how.
            self._unsent = memoryview(b"")

    def _send_more(self) -> None:
        self._send()
        if not self._unsent:
            self._unsent = memoryview(b"")  # An empty slice would keep the whole request in memory.
            self._loop.remove_writer(self._socket)

    def _read(self) -> bool:
        """Tell whether there may be more."""
        try:
            chunk = self._socket.recv(_CHUNK_BYTES)
        except BlockingIOError:
            return False
        except OSError:
            chunk = b""
        if not chunk:
            self.is_ready = False
            self._loop.remove_reader(self._socket)
            return False
        self._received += chunk
        if len(self._received) >= messages.HEADER.size:
            kind, length = messages.HEADER.unpack_from(self._received)
            if len(self._received) == messages.HEADER.size + length:
                body = bytes(memoryview(self._received)[messages.HEADER.size :])
                self._received.clear()
                for prints in self._prints:
                    prints.pass_on()
                self.is_ready = self._settle((kind, body))
        return True

    def _settle(self, reply: tuple[bytes, bytes] | None) -> bool:
        if self._reply is None or self._reply.done():
            return False
        self._reply.set_result(reply)
        return True

    def _release(self, exited: object) -> None:
        while self._read():  # A reply that was sent in full still counts.
            pass
        self.is_ready = False
        self._loop.remove_reader(self._socket)
        self._loop.remove_writer(self._socket)
        self._opened.close()
        self._settle(None)


def import_path() -> list[str]:
    return [entry for entry in sys.path if isinstance(entry, str)]  # Python ignores any other.


def _interpreter_options() -> list[str]:
    """Unbuffered, without the script's folder on the path, and otherwise like the engine's interpreter."""
    flags = sys.flags
    inherited = "O" * flags.optimize + "B" * sys.dont_write_bytecode + "E" * flags.ignore_environment
    warnings = [f"-W{option}" for option in sys.warnoptions]
    return [f"-uP{inherited}{'s' * flags.no_user_site}", f"-Xutf8={flags.utf8_mode}", *warnings]


def _crash(code: int) -> StepError:
    message = f"the step's process {describe_exit(code)} before the function returned"
    if code == -signal.SIGKILL:
        message += "; the system may have run out of memory"
    return StepError("Crashed", message, {"exit_code": code})
