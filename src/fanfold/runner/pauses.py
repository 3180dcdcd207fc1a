"""The requests that only wait: delays, timeouts, and waits for a signal."""

import asyncio
from collections.abc import Callable

from fanfold.machine.failures import TIMEOUT, Fault
from fanfold.machine.requests import Kind, Request
from fanfold.runner import clock
from fanfold.runner.timers import Timers
from fanfold.store.records import Message

Answer = Callable[[Request, float, Message | Fault | bytes], None]
"""Takes a request, when it began, and its signal, fault or output."""


class Pauses:
    def __init__(self, answer: Answer) -> None:
        self.timers = Timers(self._due)
        self.waits: dict[str, tuple[Request, float]] = {}
        self._answer = answer
        self._loop = asyncio.get_running_loop()
        self._signals: dict[str, Message] = {}
        self._driven_origin = self._loop.time()

    @property
    def driven_seconds(self) -> float:
        """How long the run has been driven, over all the processes that drove it. Timeouts count this."""
        return self._loop.time() - self._driven_origin

    @driven_seconds.setter
    def driven_seconds(self, seconds: float) -> None:
        self._driven_origin = self._loop.time() - seconds

    def start(self, request: Request, since: float, since_driven: float, now: float, driven: float) -> None:
        """`since` and `now` are by the wall clock, and the other two are the same moments in time driven."""
        if request.kind == Kind.TIMEOUT:
            return self.timers.add(request, self._driven_origin + since_driven + request.argument)
        seconds = request.argument
        if request.kind == Kind.WAIT:
            seconds = request.argument["timeout"]
            self.waits[request.address] = request, since
            if self._deliver(request.address):
                return None
        if seconds is not None:
            self.timers.add(request, self._driven_origin + driven + seconds - (now - since))
        return None

    def signal(self, message: Message) -> None:
        """A signal that comes early is kept until its wait starts."""
        self._signals[message.address] = message
        self._deliver(message.address)

    def withdraw(self, request: Request) -> None:
        self.timers.discard(request)
        if request.kind == Kind.WAIT:
            self.waits.pop(request.address, None)

    def _deliver(self, address: str) -> bool:
        if address not in self.waits or address not in self._signals:
            return False
        (request, since), message = self.waits[address], self._signals.pop(address)
        timeout = request.argument["timeout"]
        if timeout is not None and message.sent > since + timeout:
            return False  # The time ran out while no process was there to notice.
        self.withdraw(request)
        self._answer(request, since, message)
        return True

    def _due(self, request: Request) -> None:
        if request.kind == Kind.WAIT:
            fault = Fault(TIMEOUT, f"no signal came within {request.argument['timeout']:g} s")
            self._answer(request, self.waits.pop(request.address)[1], fault)
        else:
            self._answer(request, clock.now() - request.argument, b"null")
