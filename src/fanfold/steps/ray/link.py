"""One relay as the event loop sees it."""

import asyncio
import contextlib
import itertools
import pickle
import socket
import subprocess
import sys
from collections.abc import Callable

from fanfold.base.values import Json
from fanfold.errors import StepError
from fanfold.steps.processes import messages
from fanfold.steps.processes.child import SECONDS_TO_DIE, inherited_environment, watch_exit
from fanfold.steps.processes.prints import Prints
from fanfold.steps.ray import wire

_DEFAULTS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DEDUP_LOGS": "0",  # Ray would take similar lines from different steps for repeats.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_COLOR_PREFIX": "0",
}
_SECONDS_TO_EXIT = 10


class Link:
    def __init__(self) -> None:
        """Start the process, or raise `OSError`."""
        self._numbers = itertools.count(1)
        self._functions: dict[wire.Function, int] = {}
        self._replies: dict[int, asyncio.Future[tuple[bytes, bytes]]] = {}
        self._on_start: dict[int, Callable[[], None]] = {}
        with contextlib.ExitStack() as opened:
            self._socket, theirs = socket.socketpair()
            opened.enter_context(self._socket)
            with theirs:
                prints = [opened.enter_context(contextlib.closing(Prints(name))) for name in ("stdout", "stderr")]
                self._process = subprocess.Popen(
                    [sys.executable, "-uP", "-m", "fanfold.steps.ray.relay", str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=prints[0].descriptor,
                    stderr=prints[1].descriptor,
                    pass_fds=[theirs.fileno()],
                    env=_DEFAULTS | inherited_environment(),
                    start_new_session=True,
                )
            self._opened = opened.pop_all()
        self._exited = watch_exit(self._process)
        self._listener: asyncio.Task[None] | None = None

    @property
    def is_lost(self) -> bool:
        return self._listener is not None and self._listener.done()

    @property
    def is_idle(self) -> bool:
        return not self._replies

    async def connect(self, to: wire.Connect) -> None:
        reader, self._writer = await asyncio.open_connection(sock=self._socket)
        self._opened.callback(self._writer.close)
        self._listener = asyncio.create_task(self._listen(reader))
        messages.decode_reply(*await self._ask(wire.CONNECT, 0, pickle.dumps(to)))

    async def call(
        self, function: wire.Function, argument: Json, by_keyword: bool, on_start: Callable[[], None] | None
    ) -> Json:
        """Make one attempt, and return the step's output or raise `StepError`."""
        if (key := self._functions.get(function)) is None:
            key = self._functions[function] = next(self._numbers)
            wire.send(self._writer, wire.DEFINE, key, pickle.dumps(function))
        number = next(self._numbers)
        body = wire.FUNCTION_NUMBER.pack(key) + messages.encode_call(key, argument, by_keyword)
        if on_start is not None:
            self._on_start[number] = on_start
        reply = self._ask(wire.ANNOUNCED_CALL if on_start else wire.CALL, number, body)
        try:
            return messages.decode_reply(*await asyncio.shield(reply))
        finally:
            self._on_start.pop(number, None)
            if not reply.done():
                wire.send(self._writer, wire.CANCEL, number)
                await asyncio.wait([reply], timeout=SECONDS_TO_DIE)

    async def close(self, at_once: bool = False) -> None:
        try:
            if self._listener is not None and not at_once and not self.is_lost:
                self._writer.write_eof()
                await asyncio.wait([self._exited], timeout=_SECONDS_TO_EXIT)
        finally:
            self._process.kill()
            await asyncio.wait(filter(None, [self._exited, self._listener]), timeout=SECONDS_TO_DIE)
            self._opened.close()

    def _ask(self, kind: bytes, number: int, body: bytes) -> asyncio.Future[tuple[bytes, bytes]]:
        reply = self._replies[number] = asyncio.get_running_loop().create_future()
        wire.send(self._writer, kind, number, body)
        return reply

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        while message := await wire.receive(reader):
            kind, number, body = message
            if kind != wire.STARTED:
                self._settle(number, kind, body)
            elif on_start := self._on_start.get(number):
                on_start()
        lost = messages.encode_error(StepError("Crashed", "the connection to the Ray cluster was lost"))
        for number in list(self._replies):
            self._settle(number, messages.ERROR, lost)

    def _settle(self, number: int, kind: bytes, body: bytes) -> None:
        if not (reply := self._replies.pop(number)).done():
            reply.set_result((kind, body))
