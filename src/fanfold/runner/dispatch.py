"""Hands each of the machine's requests to whatever carries it out, with what the journals say about it."""

from collections.abc import Callable
from functools import partial

from fanfold.errors import StepError
from fanfold.machine.effects import Kind, Request
from fanfold.runner import clock
from fanfold.runner.driver import Answer
from fanfold.runner.earlier_calls import EarlierCalls
from fanfold.runner.parts import Parts
from fanfold.runner.replay import History
from fanfold.store.askings import new_id
from fanfold.store.records import Entry

_DEATHS_BEFORE_ALONE = 2


class Dispatcher:
    def __init__(
        self, parts: Parts, earlier: EarlierCalls, reuse: Callable[[Request, Entry, int], bool], suspects_a_crash: bool
    ) -> None:
        self.histories: dict[str, History] = {}
        self._parts, self._earlier, self._reuse, self._suspects_a_crash = parts, earlier, reuse, suspects_a_crash

    def ask(self, requests: list[Request]) -> None:
        """Give each new wait its id. A question that is still open from an earlier try keeps the one that it had."""
        parts, reuse = self._parts, self._parts.scheduler.reuse
        for request in requests:
            if request.kind == Kind.WAIT and request.is_open and request.node not in parts.job.steps:
                if (asking := self.histories.get(request.address, History()).asking) is None:
                    asking = (reuse and reuse.take_asking(request)) or new_id()
                    parts.recorder.asked(request, asking)
                parts.waits.askings[request.address] = asking

    def dispatch(self, requests: list[Request], now: float, driven: float) -> None:
        parts, scheduler = self._parts, self._parts.scheduler
        is_fresh = not (self.histories or self._suspects_a_crash or self._earlier.has_news or scheduler.reuse)
        new = []
        for request in requests:
            if not request.is_open:
                continue
            if is_fresh and request.kind == Kind.STEP and not request.node.nested:
                new.append(request)
                continue
            history = self.histories.pop(request.address, None) or History()
            if request.kind in (Kind.READ, Kind.WRITE):
                parts.files.start(request)
            elif request.node in parts.job.steps:
                self._start_step(request, history)
            else:
                since, since_driven = history.since or (now, driven)
                parts.waits.start(request, since, since_driven, now, driven)
                if request.kind == Kind.WAIT and request.address in parts.waits.open:
                    parts.notices.wait_began(request, since)
        scheduler.submit_new(new)
        self._suspects_a_crash = self._suspects_a_crash and not scheduler.watched
        scheduler.fill_slots()

    def withdraw(self, request: Request) -> None:
        parts = self._parts
        attempt = parts.scheduler.attempts.get(request)
        parts.undoing.cut_off(request, has_begun=attempt is not None and attempt.was_made)
        if attempt is not None and attempt.is_running and not attempt.is_given_up:
            parts.recorder.timings.add_cut_off(request, attempt.started)
        elif request in parts.waits.began:
            parts.recorder.timings.add_cut_off(request, parts.waits.began[request])
        for holder in (parts.scheduler, parts.waits, parts.files):
            holder.withdraw(request)
        parts.notices.wait_ended(request)

    def is_possibly_done(self, request: Request, history: History | None = None) -> bool:
        history, reuse = history or self.histories.get(request.address), self._parts.scheduler.reuse
        return bool((history and history.is_possibly_done) or (reuse and reuse.is_possibly_done(request)))

    def _start_step(self, request: Request, history: History) -> None:
        scheduler, reuse = self._parts.scheduler, self._parts.scheduler.reuse
        if request.kind == Kind.UNDO:
            self._parts.undoing.under_way.add(request)
        elif request.kind == Kind.STEP and request.node.nested and not request.is_cleanup:
            if reuse and (earlier := reuse.deeds.to_replace(request)):
                recorder = self._parts.recorder
                self._parts.tell(lambda: recorder.replace_earlier_call(request, earlier) if request.is_open else None)
                return
            scheduler.undoable[request] = self.is_possibly_done(request, history)
        if reuse and request.kind == Kind.STEP and (crashes := reuse.history_of(request)):
            self._watch(request, history := crashes)
        self._resume_step(request, history)

    def _resume_step(self, request: Request, history: History) -> None:
        parts, scheduler = self._parts, self._parts.scheduler
        if history.success is None and self._earlier.hold(request, partial(self._resume_step, request, history)):
            return
        if (success := history.success or self._earlier.take_result(request, scheduler.is_forced(request))) is not None:
            parts.tell(partial(self._use_late_success, request, success))
        elif history.was_alone:
            message = "the process died each time this step ran, even when no other step was running"
            parts.report(request, clock.now(), lambda: StepError("Crashed", message))
        else:
            if self._suspects_a_crash:
                self._watch(request, history)
            scheduler.submit(request, history.attempts + 1, history.retry_at - clock.now())

    def _watch(self, request: Request, history: History) -> None:
        can_crash = self._parts.job.steps[request.node].can_crash
        self._parts.scheduler.watched[request] = can_crash and history.starts >= _DEATHS_BEFORE_ALONE

    def _use_late_success(self, request: Request, success: Entry) -> Answer | None:
        if request.is_open and self._reuse(request, success, self._parts.recorder.position):
            return request, success, None
        self._parts.scheduler.submit(request)
        return None
