"""What the parts of a live run share."""

from collections.abc import Callable
from dataclasses import dataclass

from fanfold.base.exact import Encoded
from fanfold.errors import StepError
from fanfold.machine.effects import Request
from fanfold.machine.machine import Machine
from fanfold.runner.driver import Answer
from fanfold.runner.file_requests import FileRequests
from fanfold.runner.job import Job
from fanfold.runner.notices import Notices
from fanfold.runner.recorder import Recorder
from fanfold.runner.scheduler import Scheduler
from fanfold.runner.undoing import Undoing
from fanfold.runner.waits import Waits


@dataclass(eq=False, slots=True)
class Parts:
    job: Job
    machine: Machine
    """A later try replaces it before it has done anything, once the earlier ones have been read."""
    recorder: Recorder
    scheduler: Scheduler
    waits: Waits
    files: FileRequests
    notices: Notices
    undoing: Undoing
    tell: Callable[[Callable[[], Answer | None]], None]
    """Adds to the run's news."""

    def report(self, request: Request, started: float, answer: Callable[[], Encoded | StepError]) -> None:
        self.tell(lambda: self.recorder.answer(request, started, answer()) if request.is_open else None)
