"""The relay's process: Ray's driver for one folder. It ends with the engine, and its tasks end with it."""

import asyncio
import contextlib
import logging
import pickle
import socket
import tempfile
import time
from pathlib import Path
from typing import Any

import ray

from fanfold.errors import StepError
from fanfold.steps.processes import messages
from fanfold.steps.ray import task, wire

_SECONDS_TO_GATHER = 0.02
_SECONDS_FOR_PRINTS = 2
"""Ray forwards prints a little after the result, and drops them if the driver has left."""


class _Relay:
    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._folder = ""
        self._functions: dict[int, wire.Function] = {}
        self._remotes: dict[int, tuple[Any, Any, Any]] = {}
        self._calls: dict[int, tuple[Any, asyncio.Task[None]]] = {}  # Ray's reference, and the task that awaits it.
        self._replies: list[bytes] = []
        self._timer: asyncio.TimerHandle | None = None
        self._printed_at = -float("inf")

    def handle(self, kind: bytes, number: int, body: bytes) -> None:
        if kind == messages.CONNECT:
            self._connect(number, *pickle.loads(body))
        elif kind == messages.LOAD:
            self._functions[number] = pickle.loads(body)
        elif kind in (messages.CALL, messages.ANNOUNCED_CALL):
            self._call(number, body, kind == messages.ANNOUNCED_CALL)
        elif kind == messages.CANCEL and number in self._calls:
            ray.cancel(self._calls[number][0], force=True)

    async def close(self) -> None:
        for sent, _ in self._calls.values():
            ray.cancel(sent, force=True)
        await asyncio.sleep(max(0, self._printed_at + _SECONDS_FOR_PRINTS - time.monotonic()))
        self._writer.close()

    def _connect(self, number: int, address: str, folder: str, files: list[str]) -> None:
        self._folder = folder
        try:
            # Ray can only be told what to leave out, so it is given a folder of symbolic links to what it may have.
            with tempfile.TemporaryDirectory(prefix="fanfold-ship-") as links:
                for name in files:
                    Path(links, name).parent.mkdir(parents=True, exist_ok=True)
                    Path(links, name).symlink_to(Path(folder, name))
                ray.init(address, runtime_env={"working_dir": links}, logging_level=logging.ERROR)
        except Exception as exception:
            self._fail(number, StepError("Crashed", str(exception)))
        else:
            self._send(messages.pack(messages.OUTPUT, number, b"null"))

    def _remote(self, number: int) -> tuple[Any, Any, Any]:
        """Return a function's definition, and Ray's remote functions for a plain call and for an announced one.

        They are made at the first call, because a `LOAD` gets no reply that could say that Ray refuses the options.
        """
        if number not in self._remotes:
            function = self._functions[number]
            asked = {"num_cpus": function.cpus, "num_gpus": function.gpus, "memory": function.memory}
            options: dict[str, Any] = {name: amount for name, amount in asked.items() if amount is not None}
            remote = ray.remote(max_retries=0, **options)  # Only the engine retries, as it records each attempt.
            definition = pickle.dumps((function.call, self._folder, function.log_levels))
            held = definition if isinstance(function.call, str) else ray.put(definition)
            self._remotes[number] = held, remote(task.perform), remote(task.announce_and_perform)
            del self._functions[number]
        return self._remotes[number]

    def _call(self, number: int, body: bytes, announces_start: bool) -> None:
        try:
            definition, plain, announcing = self._remote(messages.function_of(body))
            sent = (announcing if announces_start else plain).remote(definition, body)
        except ValueError as exception:  # Such as `gpus: 1.5`.
            message = f"Ray refuses the step: {''.join(map(str, exception.args))}"
            self._fail(number, StepError("ValueError", message, is_retryable=False))
        else:
            self._calls[number] = sent, asyncio.create_task(self._follow(number, sent, announces_start))

    async def _follow(self, number: int, sent: Any, announces_start: bool) -> None:
        try:
            if announces_start:
                await (await anext(sent))
                self._send(messages.pack(messages.STARTED, number))
                sent = await anext(sent)
            reply = await sent
        except Exception as exception:
            self._fail(number, _ray_error(exception))
            has_printed = not isinstance(exception, ray.exceptions.TaskCancelledError)
        else:
            self._reply(messages.pack(reply[:1], number, reply[2:]))
            has_printed = reply[1:2] == task.PRINTED
        del self._calls[number]
        if has_printed:
            self._printed_at = time.monotonic()

    def _reply(self, message: bytes) -> None:
        """While many calls are out, replies go in groups, each of which the engine can record in one commit."""
        if not self._replies:
            self._timer = asyncio.get_running_loop().call_later(_SECONDS_TO_GATHER, self._send_replies)
        self._replies.append(message)
        if len(self._replies) >= len(self._calls):
            self._send_replies()

    def _send_replies(self) -> None:
        assert self._timer
        self._timer.cancel()  # Left running, it would cut the next group short.
        self._send(b"".join(self._replies))
        self._replies.clear()

    def _fail(self, number: int, error: StepError) -> None:
        self._send(messages.pack(messages.ERROR, number, messages.encode_error(error)))

    def _send(self, packed: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(packed)


def _ray_error(exception: Exception) -> StepError:
    """A step's own errors come back as replies, so this one is Ray's."""
    if isinstance(exception, ray.exceptions.RayTaskError):
        message = (
            f"Ray's worker cannot load fanfold ({str(exception).strip().splitlines()[-1]}); "
            "install the same version of it on every machine of the cluster"
        )
        return StepError("Crashed", message, is_retryable=False)
    # Ray's own words hold ids, which would keep the failures from being grouped.
    message = f"the step's worker or its machine was lost before the function returned ({type(exception).__name__})"
    return StepError("Crashed", message, traceback=f"{exception}\n")


def serve(descriptor: int) -> None:
    asyncio.run(_serve(descriptor))


async def _serve(descriptor: int) -> None:
    reader, writer = await asyncio.open_connection(sock=socket.socket(fileno=descriptor))
    relay, received = _Relay(writer), bytearray()
    with contextlib.suppress(ConnectionError):  # The engine has died.
        while chunk := await reader.read(messages.READ_BYTES):
            received += chunk
            for message in messages.unpack(received):
                relay.handle(*message)
    await relay.close()
