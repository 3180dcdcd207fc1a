"""Inside a worker process: loads functions and calls them, one at a time, until the engine hangs up."""

import contextlib
import inspect
import io
import os
import pickle
import sys
from collections.abc import Awaitable
from contextvars import Context
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from fanfold.base.values import decode
from fanfold.errors import FanfoldError
from fanfold.steps.current import StepInfo, running_step
from fanfold.steps.processes import messages
from fanfold.steps.python.function import PythonFunction, encode_output, end_fork, step_error
from fanfold.steps.python.importing import forget_if_edited

if TYPE_CHECKING:
    import asyncio


def serve(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    sys.modules["__main__"] = ModuleType("__main__")  # Stands for the user's script, which is never run again.
    with (
        contextlib.closing(Functions()) as functions,
        contextlib.suppress(ConnectionError),
        open(descriptor, "rb") as requests,
        open(descriptor, "wb", closefd=False) as replies,
    ):
        while header := requests.read(messages.HEADER.size):
            kind, length = messages.HEADER.unpack(header)
            reply = functions.answer(kind, requests.read(length))
            replies.write(reply)
            replies.flush()


class Functions:
    def __init__(self) -> None:
        self._loaded: dict[int, PythonFunction] = {}
        self._cleanup = contextlib.ExitStack()

    def answer(self, kind: bytes, body: bytes) -> bytes:
        try:
            if kind == messages.CALL:
                return messages.frame(messages.OUTPUT, self.call(body))
            self._load(messages.Load(*pickle.loads(body)))
            return messages.frame(messages.OUTPUT, b"null")
        except BaseException as exception:
            return messages.frame(messages.ERROR, messages.encode_error(step_error(exception)))

    def __contains__(self, key: int) -> bool:
        return key in self._loaded

    def add(self, key: int, call: str | bytes, folder: Path, home: str | None = None) -> None:
        """If `folder` is a copy, `home` is where the engine has it."""
        if isinstance(call, str):
            self._loaded[key] = PythonFunction(call, folder)
        else:
            from fanfold.steps.processes.pickling import unpack

            self._loaded[key] = PythonFunction(unpack(call, (home, str(folder)) if home else None), folder)

    def call(self, body: bytes) -> bytes:
        pid = os.getpid()
        try:
            output = Context().run(self._call, body)
        except BaseException as exception:
            if os.getpid() != pid:
                end_fork(exception)
            raise
        return output if os.getpid() == pid else end_fork(None)

    def close(self) -> None:
        self._cleanup.close()

    def _load(self, load: messages.Load) -> None:
        for key in load.unused_keys:
            self._loaded.pop(key, None)
        _adopt_surroundings(load)
        folder = Path(load.folder)
        forget_if_edited(folder)
        self.add(load.key, load.call, folder)

    def _call(self, body: bytes) -> bytes:
        key, argument, by_keyword, identity = decode(body)
        running_step.set(_StepInWorker(*identity))
        output = self._loaded[key].invoke(argument, by_keyword)
        if inspect.isawaitable(output):
            output, exception = self._loop.run_until_complete(_outcome(output))
            if exception is not None:
                raise exception
        return encode_output(output)

    @cached_property
    def _loop(self) -> "asyncio.AbstractEventLoop":
        """One for all calls, since a module may keep a client that is bound to it."""
        import asyncio

        return self._cleanup.enter_context(asyncio.Runner()).get_loop()


async def _outcome(pending: Awaitable[object]) -> tuple[object, BaseException | None]:
    """Keep an exception from the task, which treats `SystemExit` and `CancelledError` as its own affair."""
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
    for stream, encoding in zip((sys.stdout, sys.stderr), load.encodings, strict=True):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


class _StepInWorker(StepInfo):
    def __init__(self, run_id: str, address: str, attempt: int, idempotency_key: str) -> None:
        self.run_id = run_id
        self.address = address
        self.attempt = attempt
        self._idempotency_key = idempotency_key

    @property
    def idempotency_key(self) -> str:
        return self._idempotency_key

    @property
    def resources(self) -> Any:
        raise FanfoldError(
            "current_step().resources cannot be read with `run_in: process` or `ray`, as resources stay in the "
            "engine's process; make what the step needs in its own module, or use `run_in: thread`"
        )
