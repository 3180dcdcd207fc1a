"""Works out, without running anything, how much of a retry is already answered."""

from dataclasses import dataclass

from fanfold.machine.requests import Kind
from fanfold.runner.job import Job
from fanfold.runner.replay import give_answer
from fanfold.runner.reuse import Reuse

_TICKS_AT_ONCE = 2000
_MOST_TO_RUN = 50_000
"""Each step that must run keeps its item open, so counting stops here."""


@dataclass(frozen=True, slots=True)
class RetryPlan:
    """What a retry is known to do. Steps that follow one that must run cannot be known yet."""

    reused: int
    to_run: int


def survey(job: Job, reuse: Reuse) -> RetryPlan:
    machine = job.machine(is_survey=True)
    reused = 0
    unanswerable = []
    is_idle = False
    while len(machine.requests) < _MOST_TO_RUN or reuse.has_matches:
        if not reuse.has_matches or len(machine.requests) < _TICKS_AT_ONCE:
            is_idle = machine.advance(machine.tick + _TICKS_AT_ONCE)
        reuse.offer(machine.issued)
        machine.issued.clear()
        machine.withdrawn.clear()
        machine.ledger.changed.clear()
        if (answer := reuse.next_answer()) is not None:
            reused += answer[0].kind is Kind.STEP
            give_answer(machine, *answer)
            is_idle = machine.advance(machine.tick + 10)
        else:
            unanswerable += reuse.take_unanswerable()
            if is_idle:
                break
    return RetryPlan(reused, sum(request.kind is Kind.STEP and request.is_open for request in unanswerable))
