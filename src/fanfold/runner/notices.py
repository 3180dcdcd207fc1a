"""Runs the nested steps that only tell somebody: a wait's `remind`, and the workflow's `on_failure`.

- The machine knows nothing of them, and their failures change nothing. They are recorded like clean-up steps, which a
  replay passes over.
- Each firing has a number, which is in its address and so in its idempotency key. One that a crash cuts short is made
  again under the same number.
- A wait's nth reminder is due n intervals after the wait began. Of several that are overdue, only the last is made.
"""

import asyncio
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable

from fanfold.base.exact import as_container
from fanfold.base.values import Json
from fanfold.document.model import ON_FAILURE, REMIND
from fanfold.errors import StepError
from fanfold.machine.effects import Kind, Request
from fanfold.machine.scope import NodeScope
from fanfold.runner import clock
from fanfold.runner.job import Job
from fanfold.runner.scheduler import Scheduler
from fanfold.runner.timers import Timers
from fanfold.store.records import Entry, Event, Progress

_FINISHED = (Event.DONE, Event.FAILED, Event.LATE)
_NOTE = re.compile(r"(?P<address>.+?)\.\d+ failed: ")


class Notices:
    def __init__(self, job: Job, scheduler: Scheduler) -> None:
        self.timers = Timers(self._remind)
        """Each stands for a wait's next reminder."""
        self.alert: Request | None = None
        """The firing of `on_failure` that is under way."""
        self.counts: Counter[tuple[str, bool]] = Counter()
        """By node, and by whether they failed."""
        self.notes: dict[str, str] = {}
        """The latest failure of each node."""
        self.earlier_notes: dict[str, str] = {}
        """The same from before the run was last left. The caller has been told of these already."""
        self._job, self._scheduler, self._loop = job, scheduler, asyncio.get_running_loop()
        self._waits: dict[Request, tuple[float, float, int]] = {}
        """For each wait that reminds: since when it is open, its interval, and the number of its last reminder."""
        self._reminders: dict[Request, Request] = {}
        """Those under way, by their wait."""
        self._recorded: dict[str, Entry] = {}
        self._alerts = 0
        self._has_alerted = False
        self._numbers = itertools.count(-(2**32), -1)  # They are apart from those of the machine and of credentials.

    @property
    def are_reminding(self) -> bool:
        return bool(self._reminders)

    def go_on_from(self, latest: dict[str, Entry], alert: Entry | None, progress: Progress) -> None:
        """The first two are as in `Replay`."""
        self._recorded = latest
        paths = {entry.node for entry in latest.values()}
        for node in progress.nodes:
            if node.node in paths:
                self.counts.update({(node.node, False): node.done, (node.node, True): node.failed})
        for note in progress.notes:
            if (failure := _NOTE.match(note)) and (entry := latest.get(failure["address"])):
                self.earlier_notes[entry.node] = note
        if alert is not None:
            self._resume_alert(latest[ON_FAILURE], alert)

    def ended(self, request: Request, error: StepError | None) -> None:
        request.is_open = False
        self.counts[request.node_path, error is not None] += 1
        if error is not None:
            self.earlier_notes.pop(request.node_path, None)
            self.notes[request.node_path] = f"{request.address} failed: {error.type}: {error.message}"
        if request is self.alert:
            self.alert = None
        for wait in [wait for wait, reminder in self._reminders.items() if reminder is request]:
            del self._reminders[wait]
            self._set_timer(wait)

    # Reminders

    def wait_began(self, wait: Request, since: float) -> None:
        if REMIND in wait.node.nested and wait.scope is not None:
            last = self._recorded.pop(f"{wait.address}/{REMIND}", None)
            made = _number_of(last) - (last.event not in _FINISHED) if last else 0
            self._waits[wait] = since, wait.node.tuning.evaluate(wait.scope)[f"{REMIND}.every"], made
            self._set_timer(wait)

    def wait_ended(self, wait: Request) -> None:
        if self._waits.pop(wait, None):
            self.timers.discard(wait)
            if reminder := self._reminders.pop(wait, None):
                reminder.is_open = False
                self._scheduler.withdraw(reminder)

    def _set_timer(self, wait: Request) -> None:
        since, every, made = self._waits[wait]
        if (made + 1) * every < (wait.argument["timeout"] or math.inf):
            self.timers.add(wait, self._loop.time() + since + (made + 1) * every - clock.now())

    def _remind(self, wait: Request) -> None:
        since, every, made = self._waits[wait]
        if clock.now() - since >= (wait.argument["timeout"] or math.inf):
            return
        number = max(made + 1, int((clock.now() - since) / every))
        self._waits[wait] = since, every, number
        where = (f"{each}/{REMIND}.{number}" for each in (wait.address, wait.place))
        path = f"{wait.node_path}/{REMIND}"
        self._reminders[wait] = reminder = Request(
            Kind.NOTICE, next(where), next(where), None, str(self._job.settings.try_number), wait.node.nested[REMIND],
            path, wait.order, wait.label, next(self._numbers), wait.scope, True,
        )  # fmt: skip
        self._submit(reminder)

    # on_failure

    def _resume_alert(self, last: Entry, due_entry: Entry) -> None:
        """Take note of the latest firing, and go on with it if it was cut short."""
        self._alerts, due = _number_of(last), due_entry.value()
        self._has_alerted = due["status"] == "failed"  # A try may stop many times, but fails once.
        if last.event not in _FINISHED and self._job.plan.on_failure is not None:
            self._submit(self._new_alert(due))

    @property
    def can_alert(self) -> bool:
        return self._job.plan.on_failure is not None and not self._has_alerted and self.alert is None

    def begin_alert(self, report: Json) -> tuple[Request, Callable[[], None]]:
        """Return its request, and what starts it once it is on disk that it is due."""
        self._alerts, self._has_alerted = self._alerts + 1, True
        alert = self._new_alert(report)
        return alert, lambda: self._submit(alert)

    def _new_alert(self, report: Json) -> Request:
        job, address = self._job, f"{ON_FAILURE}.{self._alerts}"
        assert job.plan.on_failure is not None
        variables = members if type(members := as_container(job.bound_input)) is dict else {}
        run = {"id": job.run_id, "input": job.bound_input}
        scope = NodeScope(report, variables, None, 0, run, {}, {}, job.settings.environment, job.other_files)
        self.alert = Request(
            Kind.NOTICE, address, address, report, str(job.settings.try_number), job.plan.on_failure, ON_FAILURE, (),
            None, next(self._numbers), scope, True,
        )  # fmt: skip
        return self.alert

    def _submit(self, request: Request) -> None:
        self._scheduler.submit(request)
        self._scheduler.fill_slots()


def _number_of(entry: Entry) -> int:
    return int(entry.address.rpartition(".")[2])
