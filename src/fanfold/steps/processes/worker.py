"""Inside a worker process: loads functions and calls them, one at a time, until the engine hangs up."""

import contextlib
import gc
import inspect
import io
import os
import pickle
import select
import struct
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextvars import Context
from functools import cache, cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from fanfold.base.importing import forget_if_edited
from fanfold.base.pickling import Pickler
from fanfold.errors import StepError
from fanfold.steps.current import StepInfo, running_step
from fanfold.steps.log_records import Forwarder
from fanfold.steps.processes import messages
from fanfold.steps.processes.transcript import Said
from fanfold.steps.python.function import PythonFunction, end_fork, step_error
from fanfold.steps.python.outputs import encode_output
from fanfold.steps.tracing import continue_trace

if TYPE_CHECKING:
    import asyncio

_PIECE_LENGTH = select.PIPE_BUF - 64


def serve(descriptor: int, permits: int) -> None:
    gc.freeze()  # What has been imported so far need not be searched for garbage, least of all at exit.
    os.set_inheritable(descriptor, False)
    os.set_inheritable(permits, False)
    sys.modules["__main__"] = ModuleType("__main__")  # It stands for the user's script, which is not run here.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    functions, mark = Functions(), b""
    outputs = os.dup(1), os.dup(2)  # A step may point its own elsewhere.
    with functions.cleanup, contextlib.suppress(ConnectionError), open(descriptor, "wb") as replies:
        for kind, number, body in _claimed_requests(descriptor, permits):
            began = time.perf_counter()
            load: messages.Load | None = pickle.loads(body) if kind == messages.LOAD else None
            mark = load.record_mark.encode() if load else mark
            for output in outputs:
                os.write(output, b"%b#%d\n" % (mark, number))  # `prints.py` reads this.
            try:
                kind, body = messages.OUTPUT, _load(functions, load) if load else functions.call(body)
            except BaseException as exception:
                kind, body = messages.ERROR, functions.encode_error(step_error(exception))
            replies.write(messages.pack(kind, number, messages.SECONDS.pack(time.perf_counter() - began) + body))
            replies.flush()


def _claimed_requests(descriptor: int, permits: int) -> Iterator[tuple[bytes, int, bytes]]:
    """Yield each request, except for the calls whose permits the engine has taken back."""
    received, permit = bytearray(), 0  # The permit that it holds may be for a later call than the one at hand.
    while chunk := os.read(descriptor, messages.READ_BYTES):
        received += chunk
        for kind, number, body in messages.unpack(received):
            if kind == messages.LOAD:
                permit = number  # The call for which a function is loaded needs no other.
            elif permit < number:
                try:
                    [permit] = messages.PERMIT.unpack(os.read(permits, messages.PERMIT.size))
                except BlockingIOError:  # A permit is written before its call, so this one has been taken back.
                    continue
                except struct.error:  # The pipe has ended, so the engine has gone.
                    return
            if permit == number:
                yield kind, number, body


def _load(functions: "Functions", load: messages.Load) -> bytes:
    functions.loaded = {used: functions.loaded[used] for used in load.still_used}
    _adopt_surroundings(load)
    forget_if_edited(Path(load.folder))
    functions.load(load.number, load.call, load.folder)
    return b""


class Functions:
    """The functions that a worker has loaded, by their numbers. Ray's workers use this too."""

    def __init__(self, take_said: Callable[[], Said] = list) -> None:
        self._take_said = take_said
        self.loaded: dict[int, tuple[PythonFunction, Pickler]] = {}
        self.pickler: Pickler | None = None
        self._step: StepInfo | None = None
        """Both are those of the latest call."""
        self.cleanup = contextlib.ExitStack()

    @property
    def is_fetching_credential(self) -> bool:
        return self._step is not None and self._step.is_credential

    def load(self, number: int, call: str | bytes, folder: str, engine_folder: str | None = None) -> None:
        function: Any = call
        if not isinstance(call, str):
            from fanfold.steps.processes import pickling

            function = pickling.loads(call, folder, engine_folder)
        self.loaded[number] = PythonFunction(function, Path(folder)), Pickler(folder, is_in_worker=True)

    def call(self, body: bytes) -> bytes:
        """Return the reply. A step that forks may return twice, and only the original process may reply."""
        pid = os.getpid()
        try:
            output = Context().run(self._call, body)
        except BaseException as exception:
            if os.getpid() != pid:
                end_fork(exception)
            raise
        if os.getpid() != pid:
            end_fork(None)
        return output

    def _call(self, body: bytes) -> bytes:
        function, self.pickler = self.loaded[messages.function_of(body)]
        argument, passing, step = messages.decode_call(body, self.pickler)
        running_step.set(step)
        continue_trace(step)
        self._step = step
        output = function.invoke(argument, passing)
        if inspect.isawaitable(output):
            output, exception = self._loop.run_until_complete(_outcome(output))
            if exception is not None:
                raise exception
        encoded = encode_output(output, self.pickler, passing.is_in_file)
        self._step = None
        return messages.encode_result(encoded, step, self._take_said())

    def encode_error(self, error: StepError) -> bytes:
        step, self._step = self._step, None
        return messages.encode_error(error, self.pickler, step, self._take_said())

    @cached_property
    def _loop(self) -> "asyncio.AbstractEventLoop":
        """All calls share one loop, since a module may keep a client that is bound to it."""
        import asyncio

        return self.cleanup.enter_context(asyncio.Runner()).get_loop()


async def _outcome(pending: Awaitable[object]) -> tuple[object, BaseException | None]:
    """Return the exception, because asyncio itself would act on a `SystemExit` or a `CancelledError`."""
    try:
        return await pending, None
    except BaseException as exception:
        return None, exception


def _adopt_surroundings(load: messages.Load) -> None:
    sys.path[:] = load.path
    sys.argv[:] = load.argv
    os.chdir(load.working_folder)
    for name in os.environ.keys() - load.environment.keys():
        del os.environ[name]
    os.environ.update(load.environment)
    _forwarder(load.record_mark).adopt(load.log_levels)


@cache
def _forwarder(mark: str) -> Forwarder:
    return Forwarder(partial(_send_record, os.dup(2), mark))  # A step may point standard error elsewhere.


def _send_record(descriptor: int, mark: str, line: str) -> None:
    """`prints.py` puts the pieces together again."""
    for start in range(0, len(line), _PIECE_LENGTH):
        ending = "+" if (end := start + _PIECE_LENGTH) < len(line) else "."
        os.write(descriptor, f"{mark}{os.getpid()}{ending}{line[start:end]}\n".encode())
