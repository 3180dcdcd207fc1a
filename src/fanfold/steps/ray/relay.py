"""The relay's process: Ray's driver for one folder. It ends with the engine, and its tasks end with it."""

import asyncio
import logging
import pickle
import socket
import sys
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
        self._home = ""
        self._functions: dict[int, wire.Function] = {}
        self._remotes: dict[int, tuple[Any, Any, Any]] = {}
        self._calls: dict[int, tuple[Any, asyncio.Task[None]]] = {}
        self._replies: list[bytes] = []
        self.printed_at = -float("inf")

    def connect(self, to: wire.Connect) -> None:
        self._home = to.folder
        try:
            # Ray can only be told what to leave out, so it is given a folder of links to what it may have.
            with tempfile.TemporaryDirectory(prefix="fanfold-ship-") as links:
                for name in to.files:
                    Path(links, name).parent.mkdir(parents=True, exist_ok=True)
                    Path(links, name).symlink_to(Path(to.folder, name))
                ray.init(to.address, runtime_env={"working_dir": links}, logging_level=logging.ERROR)
        except Exception as exception:
            self._fail(0, StepError("Crashed", str(exception)))
        else:
            wire.send(self._writer, messages.OUTPUT, 0, b"null")

    def define(self, number: int, function: wire.Function) -> None:
        self._functions[number] = function

    def _remote(self, number: int) -> tuple[Any, Any, Any]:
        """Made at the first call, which can then be told if Ray refuses what the function asks for."""
        if number in self._remotes:
            return self._remotes[number]
        function = self._functions[number]
        asked = {"num_cpus": function.cpus, "num_gpus": function.gpus, "memory": function.memory}
        options: dict[str, Any] = {name: amount for name, amount in asked.items() if amount is not None}
        remote = ray.remote(max_retries=0, **options)  # The journal owns the attempts.
        definition = pickle.dumps((function.call, self._home))
        held = definition if isinstance(function.call, str) else ray.put(definition)
        self._remotes[number] = held, remote(task.perform), remote(task.announce_and_perform)
        del self._functions[number]
        return self._remotes[number]

    def call(self, number: int, body: bytes, announces_start: bool) -> None:
        (function,) = wire.FUNCTION_NUMBER.unpack_from(body)
        try:
            definition, plain, announcing = self._remote(function)
            sent = (announcing if announces_start else plain).remote(definition, body)
        except ValueError as exception:  # Such as `gpus: 1.5`.
            message = f"Ray refuses the step: {''.join(map(str, exception.args))}"
            self._fail(number, StepError("ValueError", message, is_retryable=False))
        else:
            self._calls[number] = sent, asyncio.create_task(self._follow(number, sent, announces_start))

    def cancel(self, number: int) -> None:
        if number in self._calls:
            ray.cancel(self._calls[number][0], force=True)

    def cancel_all(self) -> None:
        for number in self._calls:
            self.cancel(number)

    async def _follow(self, number: int, sent: Any, announces_start: bool) -> None:
        try:
            if announces_start:
                await (await anext(sent))
                wire.send(self._writer, wire.STARTED, number)
                sent = await anext(sent)
            reply = await sent
        except Exception as exception:
            self._fail(number, _loss(exception))
            has_printed = not isinstance(exception, ray.exceptions.TaskCancelledError)
        else:
            self._reply(reply[:1], number, reply[2:])
            has_printed = reply[1:2] == task.PRINTED
        del self._calls[number]
        if has_printed:
            self.printed_at = time.monotonic()

    def _reply(self, kind: bytes, number: int, body: bytes) -> None:
        """While many calls are out, replies go in groups, each of which the engine can record in one commit."""
        if not self._replies:
            asyncio.get_running_loop().call_later(_SECONDS_TO_GATHER, self._send_replies)
        self._replies.append(wire.frame(kind, number, body))
        if len(self._replies) >= len(self._calls):
            self._send_replies()

    def _send_replies(self) -> None:
        if not self._writer.is_closing():
            self._writer.write(b"".join(self._replies))
        self._replies.clear()

    def _fail(self, number: int, error: StepError) -> None:
        wire.send(self._writer, messages.ERROR, number, messages.encode_error(error))


def _loss(exception: Exception) -> StepError:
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


async def _serve(descriptor: int) -> None:
    reader, writer = await asyncio.open_connection(sock=socket.socket(fileno=descriptor))
    relay = _Relay(writer)
    while message := await wire.receive(reader):
        kind, number, body = message
        if kind == wire.CONNECT:
            relay.connect(pickle.loads(body))
        elif kind == wire.DEFINE:
            relay.define(number, pickle.loads(body))
        elif kind == wire.CANCEL:
            relay.cancel(number)
        else:
            relay.call(number, body, kind == wire.ANNOUNCED_CALL)
    relay.cancel_all()
    await asyncio.sleep(max(0, relay.printed_at + _SECONDS_FOR_PRINTS - time.monotonic()))
    writer.close()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1])))
