"""A channel on which every request gets one reply. Those still unanswered when the process exits get an error."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from fanfold.errors import StepError
from fanfold.steps.processes import messages
from fanfold.steps.processes.channel import Channel
from fanfold.steps.processes.prints import Prints


@dataclass(slots=True)
class Request:
    number: int
    reply: asyncio.Future[tuple[bytes, bytes]]  # Its kind and its body.
    on_start: Callable[[], None] | None = None  # Called if a `STARTED` comes first.


class Link(Channel):
    def __init__(self, module: str, environment: dict[str, str], exit_error: Callable[[int], StepError]) -> None:
        super().__init__(module, environment, Prints())
        self._exit_error = exit_error
        self.unanswered: dict[int, Request] = {}

    def ask(self, kind: bytes, body: bytes) -> Request:
        request = Request(next(self.numbers), self._loop.create_future())
        self.unanswered[request.number] = request
        self.send(kind, request.number, body)
        if self.exited.done():
            self._deliver(messages.ERROR, request.number, self._describe_exit(self._exit_error))
        return request

    def _deliver(self, kind: bytes, number: int, body: bytes) -> None:
        if kind == messages.STARTED:
            if on_start := self.unanswered[number].on_start:
                on_start()
        elif not (reply := self.unanswered.pop(number).reply).cancelled():
            reply.set_result((kind, body))

    def _fail_the_rest(self) -> None:
        for number in list(self.unanswered):
            self._deliver(messages.ERROR, number, self._describe_exit(self._exit_error))
