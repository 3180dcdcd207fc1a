"""Decides when and how a live run is left.

- A *stop* withdraws every request. The run ends once the work after each `on_partial` is done, or has had its time.
- A *halt*, by `Stop` or a budget, starts nothing new, and becomes a stop once the steps under way have ended.
- An *abort* is a stop that also throws the run's work away: for `cancel --undo`, for the run's timeout, and once
  nothing more can happen but for an undo that has failed. It is recorded, so a resume goes on with it.
- A run that needs only signals is left `waiting`. One that also needs timers may be *parked*, which is the same.
- Before a run fails or halts, `on_failure` is told.
"""

import asyncio
import math
from collections.abc import Callable
from functools import partial

import msgspec

from fanfold.base.exact import encode_exactly
from fanfold.errors import StepError
from fanfold.machine.effects import Kind, Outcome
from fanfold.machine.failures import TIMEOUT, FailureRecord
from fanfold.runner import clock
from fanfold.runner.deadline import Deadline
from fanfold.runner.parts import Parts
from fanfold.runner.undoing import UNDONE
from fanfold.store.records import Abort, Ending, Status
from fanfold.store.reports import error_report

_CLEANUP_SECONDS = 30.0
_SECONDS_TO_FINISH = 10.0
"""What `cancel --undo` gives the steps in flight that have an `undo`."""
_MOST_CAUSES_TOLD = 20


class Endings:
    def __init__(self, parts: Parts) -> None:
        self.outcome: Outcome | None = None
        self.open_requests = 0
        self.asked: Ending | None = None
        """How a stop is to leave the run."""
        self.is_stopping = False
        self.abort: Abort | None = None
        self.timed_out_after: float | None = None
        self._parts, self._loop = parts, asyncio.get_running_loop()
        self._halted_by: FailureRecord | None = None
        self._is_abort_due = False
        self._alert_cut_short_by: Ending | None = None
        self._times_out_at = math.inf
        self._alarms: list[asyncio.TimerHandle | Deadline] = []

    def close(self) -> None:
        while self._alarms:
            self._alarms.pop().cancel()

    @property
    def has_timers(self) -> bool:
        return bool(self._alarms or self._parts.waits.timers)

    # Asking for an end

    def start_clock(self) -> None:
        if (seconds := self._parts.job.plan.document.timeout) is not None and self.abort is None:
            self._times_out_at = self._loop.time() + seconds - self._parts.waits.driven_seconds
            self._alarms.append(Deadline(self._times_out_at, partial(self._time_out, seconds)))

    def _time_out(self, seconds: float) -> None:
        error = FailureRecord(TIMEOUT, f"the run did not finish within its timeout of {seconds:g} s")
        self.timed_out_after = seconds
        if not self._parts.job.plan.has_undo:
            self.stop("failed", error)
            self._parts.tell(lambda: None)
        elif not self._parts.machine.is_over:  # Otherwise it has failed already, and is only undoing.
            self._ask_for_abort(Abort("failed", error), 0)

    def stop(self, status: Status, error: FailureRecord | None = None) -> None:
        """This may be called from a signal handler."""
        if self._parts.notices.alert is not None and error is None:
            self._alert_cut_short_by = Ending(status)
        if self.asked is None:
            self.asked = Ending(status, error=error)
            self._parts.recorder.doubts_failures = True

    def halt(self, reason: FailureRecord) -> None:
        self._halted_by = self._halted_by or reason
        self._parts.waits.timers.close()  # No join may time out for want of a step that is not let through.

    def cancel_and_undo(self) -> None:
        error = FailureRecord(UNDONE, "the run was cancelled, and its work was undone")
        self._ask_for_abort(Abort("cancelled", error), _SECONDS_TO_FINISH)

    def _ask_for_abort(self, abort: Abort, seconds_to_finish: float) -> None:
        """It goes by way of the news, so that a replay finds the machine where it was."""

        def begin() -> None:
            if not self.is_stopping and self.outcome is None:
                self._parts.recorder.mark_abort(abort)
                self._parts.machine.abort(abort.spares_batches)
                self.go_on_with(abort, seconds_to_finish)

        if not self._is_abort_due:
            self._is_abort_due = True
            self._parts.tell(begin)

    def go_on_with(self, abort: Abort, seconds_to_finish: float = _SECONDS_TO_FINISH) -> None:
        self.abort, self._is_abort_due, self._parts.recorder.is_stopped = abort, True, True
        self._begin_cleaning()
        self._alarms.append(self._loop.call_later(seconds_to_finish, self._cut_off_unwanted))

    def _cut_off_unwanted(self) -> None:
        scheduler, error = self._parts.scheduler, StepError(TIMEOUT, "the run was stopped before it had finished")
        for request, is_possibly_done in list(scheduler.undoable.items()):
            if request.is_open and (is_possibly_done or request in scheduler.attempts):
                scheduler.undoable[request], request.cut_off_after = False, self.timed_out_after
                scheduler.withdraw(request)
                self._parts.report(request, clock.now(), lambda: error)

    # Bringing it about

    @property
    def is_halting(self) -> bool:
        return self._parts.scheduler.is_halted and self.outcome is None

    @property
    def has_work(self) -> bool:
        """Whether `move_on` would do anything."""
        return self._must_begin_stopping or self._has_halted or self._is_stuck

    def move_on(self, is_quiet: bool) -> bool:
        """Return whether the machine has been stopped. If it `is_quiet`, it is at rest and there is no news."""
        if is_quiet and self._has_halted:
            self.stop("cancelled", self._halted_by)
        elif is_quiet and self._is_stuck:
            self._ask_for_abort(Abort("failed", self._parts.undoing.failures[0], spares_batches=True), 0)
        if not self._must_begin_stopping:
            return False
        self.is_stopping = True
        self._parts.recorder.mark_stop(self._parts.waits.driven_seconds)
        self._parts.machine.stop()
        self._begin_cleaning()
        return True

    @property
    def _must_begin_stopping(self) -> bool:
        return self.asked is not None and not self.is_stopping and self.outcome is None

    @property
    def _has_halted(self) -> bool:
        return self.is_halting and not (self._parts.scheduler.has_steps_under_way or self._parts.undoing.under_way)

    @property
    def _is_stuck(self) -> bool:
        waits, stuck = self._parts.waits, self._parts.undoing.stuck
        if not stuck or self._is_abort_due or self.is_stopping:
            return False
        return self.open_requests == len(stuck) + len(waits.open) + waits.timers.count(Kind.TIMEOUT)

    def _begin_cleaning(self) -> None:
        self.close()
        self._alarms.append(self._loop.call_later(_CLEANUP_SECONDS, self._give_up_cleaning))
        self._parts.scheduler.go_on()

    def _give_up_cleaning(self) -> None:
        self._parts.machine.stop(keeps_undoing=True)
        self._parts.tell(lambda: None)  # Any news makes the driver take the effects of that.

    # The end itself

    def due(self) -> Ending | None:
        """Say how the run is to be left, if nothing more can come of its machine."""
        ending = self._reached()
        return self._alert_cut_short_by if ending and self._parts.notices.alert else ending

    def _reached(self) -> Ending | None:
        undoing = self._parts.undoing
        if self.is_stopping:
            return None if self.open_requests else self.asked
        if self.abort is not None:
            if self.open_requests > len(undoing.stuck):
                return None
            return (
                Ending("failed", error=undoing.failures[0])
                if undoing.stuck
                else Ending(self.abort.status, error=self.abort.error)
            )
        if self.outcome is not None:
            form, pickles = encode_exactly(self.outcome.output)
            error = self.outcome.error
            return Ending("failed", error=error) if error else Ending("succeeded", form, pickles=pickles)
        return None if self._is_abort_due or self._parts.notices.are_reminding else self._waiting()

    def _waiting(self) -> Ending | None:
        waits, reminders, parks_after = self._parts.waits, self._parts.notices.timers, self._parts.job.parks_after
        if not waits.timers and not reminders:
            return Ending("waiting") if 0 < len(waits.open) == self.open_requests else None
        if parks_after is None or self.open_requests > len(waits.open) + len(waits.timers) or self.is_halting:
            return None
        seconds = min(waits.timers.earliest, reminders.earliest, self._times_out_at) - self._loop.time()
        # This comes last, since it goes through all the timers.
        if seconds <= parks_after or self.open_requests > waits.count():
            return None
        return Ending("waiting", wake_at=clock.now() + seconds)

    def alert_before(self, ending: Ending) -> Callable[[], None] | None:
        """If `on_failure` has yet to be told of this ending, record that, and return what starts it once committed."""
        parts, error = self._parts, ending.error
        if error is None or (ending.status, error.type) == ("cancelled", UNDONE) or not parts.notices.can_alert:
            return None
        causes = [
            {
                "node": cause.node,
                "type": cause.type,
                "message": cause.message,
                "count": cause.count,
                "examples": msgspec.to_builtins(cause.examples),
            }
            for cause in parts.recorder.causes.commonest_first()[:_MOST_CAUSES_TOLD]
        ]
        run = {"id": parts.job.run_id, "workflow": parts.job.workflow.name, "status": ending.status}
        request, start = parts.notices.begin_alert(run | {"error": error_report(error), "causes": causes})
        parts.recorder.notice_due(request)
        return start
