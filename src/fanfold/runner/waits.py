"""The requests that only wait: delays, timeouts, and waits for a signal."""

import asyncio
from collections.abc import Callable

from fanfold.base.exact import Encoded
from fanfold.errors import StepError
from fanfold.machine.effects import Kind, Request
from fanfold.machine.failures import TIMEOUT
from fanfold.runner import clock
from fanfold.runner.timers import Timers
from fanfold.store.records import NULL, Message


class Waits:
    def __init__(self, report: Callable[[Request, float, Encoded | StepError], None]) -> None:
        """`report` takes a request, when it began, and its output or error."""
        self.timers = Timers(self._due)
        self.open: dict[str, tuple[Request, float]] = {}
        """Each `wait` that has no signal yet, and since when, by address."""
        self.askings: dict[str, str] = {}
        """The id of each wait that has been asked and not yet answered, by address."""
        self.began: dict[Request, float] = {}
        """When each open wait and delay did."""
        self._report = report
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

    def count(self) -> int:
        """A `wait` that has a timeout is both open and a timer."""
        return len(self.open) + len(self.timers) - self.timers.count(Kind.WAIT)

    def start(self, request: Request, since: float, since_driven: float, now: float, driven: float) -> None:
        """`since` and `now` are by the wall clock, and the other two are the same moments in time driven."""
        seconds = request.argument["timeout"] if request.kind == Kind.WAIT else request.argument
        if request.kind == Kind.TIMEOUT:
            self.timers.add(request, self._driven_origin + since_driven + seconds)
        elif seconds is not None:
            self.timers.add(request, self._driven_origin + driven + seconds - (now - since))
        if request.kind != Kind.TIMEOUT:
            self.began[request] = since
        if request.kind == Kind.WAIT:
            self.open[request.address] = request, since
            self._deliver(request.address)

    def signal(self, message: Message) -> None:
        """A signal that comes early is kept until its wait starts."""
        self._signals[message.address] = message
        self._deliver(message.address)

    def withdraw(self, request: Request) -> None:
        self.timers.discard(request)
        self.began.pop(request, None)
        if request.kind == Kind.WAIT:
            self.open.pop(request.address, None)
            self.askings.pop(request.address, None)

    def _deliver(self, address: str) -> None:
        if address not in self.open or address not in self._signals:
            return
        (request, since), message = self.open[address], self._signals.pop(address)
        timeout = request.argument["timeout"]
        if timeout is None or message.sent <= since + timeout:  # The time may have run out while no process was there.
            self.withdraw(request)
            failure = message.failure
            self._report(
                request, since, (bytes(message.data), NULL) if failure is None else StepError("Failed", failure)
            )

    def _due(self, request: Request) -> None:
        if request.kind == Kind.WAIT:
            error = StepError(TIMEOUT, f"no signal came within {request.argument['timeout']:g} s")
            self._report(request, self.open[request.address][1], error)
            self.withdraw(request)
        else:
            self.began.pop(request, None)
            self._report(request, clock.now() - request.argument, (b"null", NULL))
