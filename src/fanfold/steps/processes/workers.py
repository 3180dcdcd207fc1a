"""`run_in: process`: calls Python functions in worker processes, which are reused and can be killed.

- Calls wait in one line. A worker gets the next when it is idle, or, while calls are short, several ahead.
- A worker answers each call as it ends. While it has a *queue* of them, it is *left alone* between looks, which come
  every few milliseconds. To wake and commit for each answer would cost the engine as much as a short call takes.
- A queue is taken back if the call in front of it is slow, crashes or is cancelled, or if another worker is idle.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from contextvars import Context, copy_context
from typing import Any

from fanfold.base.quantities import count_cpus
from fanfold.errors import StepError
from fanfold.steps.processes import messages
from fanfold.steps.processes.child import SECONDS_TO_DIE
from fanfold.steps.processes.reaper import Reaper
from fanfold.steps.processes.worker_link import Call, ProcessFunction, WorkerLink
from fanfold.steps.python.arguments import Passing
from fanfold.steps.python.function import NotBegun

__all__ = ["ProcessFunction", "Processes"]

_SECONDS_TO_EXIT = 2
"""How long an idle worker has for its `atexit` handlers and its threads when the engine closes."""
_SECONDS_AHEAD = 0.02
"""How much work a worker is given at once. A call that takes longer than this is slow."""
_MOST_CALLS_AHEAD = 64
_LEAST_SECONDS_ALONE = 0.0015
"""A worker whose queue is shorter than this is heard at once."""
_MOST_SECONDS_ALONE = 0.01
_PART_DONE_ALONE = 0.6
"""The rest of its queue keeps a worker busy while its answers are committed and more calls come."""
_WEIGHT_OF_LATEST_CALL = 1 / 8


class Processes:
    """One engine's workers."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._reaper = Reaper()
        self._cores = count_cpus()
        self._workers: list[WorkerLink] = []
        self._waiting: deque[Call] = deque()
        self._usual_seconds = _SECONDS_AHEAD
        """A moving average of how long calls take. They count as slow until several have been short."""
        self._will_hand_out = self._is_closed = False
        self._next_look: asyncio.TimerHandle | None = None
        self._looked_at = 0.0

    @property
    def concurrency(self) -> int:
        """How many calls it has a use for: those in the workers' hands, and as many again in line."""
        return 2 * self._cores * self._calls_a_worker()

    async def run(
        self, function: ProcessFunction, passing: Passing, argument: Any, on_start: Callable[[], None]
    ) -> Any:
        """Make one attempt, and return the step's output or raise `StepError`.

        `on_start` is called once a worker has loaded the function and begun the call.
        """
        body = messages.encode_call(function.number, function.pickler, passing, argument)
        call = Call(function, body, copy_context(), on_start, self._loop.create_future())
        self._waiting.append(call)
        self._hand_out_soon()
        try:
            await call.answered
        except asyncio.CancelledError:
            if call.worker is not None:
                call.worker.take_back()
            if call.reply is None:  # One that has ended after all keeps its result, so that it is not made again.
                await self._stop(call)
                raise
        assert call.reply is not None
        return messages.decode_result(*call.reply, function.pickler, passing)

    def recall(self, function: ProcessFunction) -> None:
        """Have `run` raise `NotBegun` for each call of a function that no worker has begun."""
        for worker in self._workers:
            worker.take_back()
        for call in self._waiting:
            if call.function is function and not call.answered.done():
                call.answered.set_exception(NotBegun())

    async def close(self) -> None:
        self._is_closed = True
        self._hand_out_soon()
        try:
            if idle := [worker for worker in self._workers if not worker.calls]:
                for worker in idle:
                    worker.leave_alone(False)  # It may print more than a pipe holds as it exits.
                    worker.hang_up()
                await asyncio.wait([worker.exited for worker in idle], timeout=_SECONDS_TO_EXIT)
        finally:
            self._reaper.close()
            if self._workers:
                await asyncio.wait([worker.exited for worker in self._workers], timeout=SECONDS_TO_DIE)

    # What workers say

    def call_ended(self, seconds: float) -> None:
        usual = self._usual_seconds
        self._usual_seconds = min(usual + (seconds - usual) * _WEIGHT_OF_LATEST_CALL, _SECONDS_AHEAD)
        self._hand_out_soon()

    def put_back(self, calls: list[Call]) -> None:
        self._waiting.extendleft(reversed(calls))
        self._hand_out_soon()

    # Handing out

    def _hand_out_soon(self) -> None:
        """Calls that come in one turn of the loop are sent together."""
        if not self._will_hand_out:
            self._will_hand_out = True
            self._loop.call_soon(self._hand_out, context=Context())

    def _hand_out(self) -> None:
        self._will_hand_out = False
        workers = [worker for worker in self._workers if worker.is_open and not self._is_closed]
        self._share_waiting_calls(workers)
        has_idle_core = len(workers) < self._cores or not all(worker.calls for worker in workers)
        if has_idle_core:
            for worker in workers:
                if len(worker.calls) > 1:
                    worker.take_back()
        self._plan_next_look(workers)

    def _share_waiting_calls(self, workers: list[WorkerLink]) -> None:
        """Give each to the worker that has fewest. Any that is started is added to `workers`."""
        most, takers = self._calls_a_worker(), [worker for worker in workers if not self._is_held_up(worker)]
        while self._waiting:
            call = self._waiting.popleft()
            if call.answered.done():
                continue
            worker = min(takers, key=lambda worker: len(worker.calls), default=None)
            try:
                if (worker is None or worker.calls) and len(workers) < self._cores:
                    workers.append(worker := self._start_worker())
                if worker is None or not worker.has_room_for(call, most):
                    self._waiting.appendleft(call)
                    break
                worker.give(call)
            except Exception as exception:  # The working folder may have gone, for one.
                call.answered.set_exception(exception)
        for worker in takers:
            worker.send_calls()

    def _plan_next_look(self, workers: list[WorkerLink]) -> None:
        """Leave alone the workers that have long queues, and set a time to look before any of those runs out."""
        now = self._loop.time()
        due = self._looked_at + _MOST_SECONDS_ALONE
        for worker in workers:
            queued_seconds = (len(worker.calls) - 1) * self._usual_seconds
            if queued_seconds > _LEAST_SECONDS_ALONE:
                worker.alone_until = now + queued_seconds
                due = min(due, now + queued_seconds * _PART_DONE_ALONE)
            elif now < worker.alone_until:  # More calls will probably come by then.
                due = min(due, worker.alone_until)
            worker.leave_alone(now < worker.alone_until)
        if self._next_look is not None:
            self._next_look.cancel()
        if any(len(worker.calls) > 1 or now < worker.alone_until for worker in self._workers):
            self._next_look = self._loop.call_at(due, self._look)

    def _look(self) -> None:
        self._looked_at = self._loop.time()
        for worker in self._workers:
            worker.look()
            if self._is_held_up(worker) or not worker.is_open:
                worker.take_back()
        self._hand_out_soon()

    def _calls_a_worker(self) -> int:
        return int(_SECONDS_AHEAD / max(self._usual_seconds, _SECONDS_AHEAD / _MOST_CALLS_AHEAD))

    def _is_held_up(self, worker: WorkerLink) -> bool:
        return bool(worker.calls) and self._loop.time() > worker.busy_since + _SECONDS_AHEAD

    # Starting and killing

    def _start_worker(self) -> WorkerLink:
        if self._is_closed:
            raise StepError("Crashed", "the engine was closed before the step could start", is_retryable=False)
        try:
            worker = WorkerLink(self, mark := self._reaper.new_mark())
        except OSError as error:
            raise StepError("Crashed", f"cannot start a process for the step: {error}") from None
        self._reaper.watch(worker.process.pid, mark)
        self._workers.append(worker)
        worker.exited.add_done_callback(lambda _: self._on_exit(worker))
        return worker

    async def _stop(self, call: Call) -> None:
        """Only killing its worker can stop a call that has begun."""
        if (worker := call.worker) is not None:
            worker.is_open = False
            self._reaper.kill_soon(worker.process.pid, self._loop.call_soon)
            self._hand_out_soon()
            await asyncio.wait([worker.exited], timeout=SECONDS_TO_DIE)

    def _on_exit(self, worker: WorkerLink) -> None:
        self._workers.remove(worker)
        self._reaper.kill_soon(worker.process.pid, self._loop.call_soon)  # It may have left children.
        self._hand_out_soon()
