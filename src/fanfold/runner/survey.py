"""Works out, without running anything, how much of a retry is already answered."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from fanfold.errors import StepError
from fanfold.machine.machine import Machine
from fanfold.machine.requests import Kind, Request
from fanfold.runner.job import Job
from fanfold.runner.overflow import DiskOverflow
from fanfold.runner.replay import TICKS_AT_ONCE, give_answer
from fanfold.runner.reuse import Reuse
from fanfold.runner.transfers import read

_MOST_TO_RUN = 50_000
"""Each step that must run keeps its item open, so counting stops here."""


@dataclass(frozen=True, slots=True)
class RetryPlan:
    """What a retry is known to do. Steps that follow one that must run cannot be known yet."""

    reused: int
    to_run: int


def survey(job: Job, reuse: Reuse) -> RetryPlan:
    """This blocks."""
    with contextlib.closing(DiskOverflow(job.setup, keeps_rows=False)) as overflow:
        return _count(job.machine(overflow, is_survey=True), reuse, Path(job.setup.folder))


def _count(machine: Machine, reuse: Reuse, folder: Path) -> RetryPlan:
    reused = 0
    to_run: list[Request] = []
    while len(machine.requests) < _MOST_TO_RUN:
        if machine.advance(machine.tick + TICKS_AT_ONCE) and not machine.issued:
            break
        while True:
            reuse.offer(machine.issued)
            machine.issued.clear()
            if (answer := reuse.next_answer()) is None:
                break
            reused += answer[0].kind == Kind.STEP
            give_answer(machine, *answer)
            while machine.has_tasks:
                machine.advance(machine.tick + 1)
        for request in reuse.take_unanswerable():
            if request.kind == Kind.STEP:
                to_run.append(request)
            elif request.kind == Kind.READ and request.is_open and "feed" not in request.argument:
                with contextlib.suppress(StepError):  # The retry itself will report it.
                    machine.answer(request, read(request.argument, folder))
        machine.forget_reports()
    return RetryPlan(reused, sum(request.is_open for request in to_run))
