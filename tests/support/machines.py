"""Feeds a machine directly, with no engine, event loop or store, and checks its invariants after every transition.

A transition is one answer, one task, one idle_task's turn or one stop. The invariants are in `machine_invariants.py`.
"""

import json
import sys

from support.machine_invariants import Invariants, plain

import fanfold
from fanfold.errors import StepError
from fanfold.machine.effects import Held
from fanfold.machine.machine import Machine
from fanfold.machine.other_files import OtherFiles
from fanfold.machine.state import MachineSettings

STEP = {"type": "python", "call": "nowhere:nothing"}
"""A step whose argument is its input. Nothing ever calls it."""


class InMemory(Held):
    def __init__(self, value):
        self.value = value

    def read(self):
        return self.value


def new_machine(workflow, value=None, *, open_items=1000, is_fed=False):
    settings = MachineSettings(cpus=2, open_items=open_items, is_fed=is_fed)
    return Machine(fanfold.load(workflow).plan, "run", value, settings, InMemory, OtherFiles(), streams_items=True)


class Transcript:
    """All of a machine's effects, in a form that does not depend on how often they were taken."""

    def __init__(self):
        self.open = {}
        """The open requests, by address."""
        self.failures = {}
        """The latest record of each, by number."""
        self.ended_items = {}
        self.requests, self.withdrawn, self.streamed_items, self.rows, self.closed_files = [], [], [], [], []
        self.outcome = None

    def add(self, effects):
        for name in ("requests", "withdrawn", "streamed_items", "rows", "closed_files"):
            getattr(self, name).extend(getattr(effects, name))
        requests = [*self.open.values(), *effects.requests]
        self.open = {request.address: request for request in requests if request.is_open}
        self.failures |= {failure.number: failure for failure in effects.failures}
        for key, items in effects.ended_items.items():
            self.ended_items.setdefault(key, []).extend(items.indexes)
        self.outcome = effects.outcome or self.outcome

    def as_data(self):
        return plain(vars(self))


class Fed:
    """A machine under test. `run`, `answer`, `fail` and `stop` bring it to rest, and return its effects as lines."""

    def __init__(self, workflow, value=None, **settings):
        self.transcript = Transcript()
        self.invariants = Invariants()
        self._lines = []
        with self.invariants.watching():
            self.machine = new_machine(workflow, value, **settings)
        self.invariants.attach(self.machine)
        self._check()

    @property
    def open(self):
        return self.transcript.open

    @property
    def snapshot(self):
        return self.machine.snapshot([])

    # Single transitions

    def step(self):
        """Do one task, or give one idle_task its turn."""
        following = self.machine.work_done + 1
        with self.invariants.watching():
            self.machine.advance(following, following)
        assert self.machine.work_done == following
        self._check()

    def give(self, address, value=None, error=None):
        request = self.open[address]
        self.invariants.answering(request, error)
        with self.invariants.watching():
            self.machine.answer(request, value, error)
        self._check()

    def interrupt(self, aborts=False):
        self.invariants.stopping()
        with self.invariants.watching():
            self.machine.abort(spares_batches=False) if aborts else self.machine.stop()
        self._check()

    def _check(self):
        effects = self.machine.take_effects()
        self.remaining = self.machine.advance(0, 0)
        self.invariants.check(effects, self.remaining)
        self.transcript.add(effects)
        self._lines += describe(effects)

    # Going on until it rests

    def run(self, most=sys.maxsize):
        for _ in range(most):
            if self.remaining == "nothing":
                self.invariants.check_that_effects_have_not_changed()
                break
            self.step()
        lines, self._lines = self._lines, []
        return lines

    def answer(self, address, value=None):
        self.give(address, value)
        return self.run()

    def fail(self, address):
        self.give(address, error=StepError("Broken", "on purpose"))
        return self.run()

    def stop(self):
        self.interrupt()
        return self.run()


def describe(effects):
    """One line for each effect. A failure comes again whenever more becomes of it."""
    for failure in effects.failures:
        fate = " handled" if failure.is_handled else f" taken by {failure.taken_by}" if failure.taken_by else ""
        yield f"failure {failure.address} {failure.type}{fate}"
    for request in effects.withdrawn:
        yield f"withdraw {request.address}" + (f" after {request.cut_off_after:g} s" if request.cut_off_after else "")
    for items in effects.ended_items.values():
        yield from (f"item {items.stem}{index}] {items.status}" for index in items.indexes)
    for file, row in ((file, row) for file, rows in effects.rows.items() for row in rows):
        yield f"row {file.path} {json.dumps(plain(row))}"
    for file in effects.closed_files:
        yield f"close {file.path}"
    for request in effects.requests:
        argument = json.dumps(plain(request.argument))
        yield f"{'clean-up ' * request.is_cleanup}{request.kind} {request.address} {argument}"
    if outcome := effects.outcome:
        error = outcome.error
        yield f"FAILED {error.address} {error.type}" if error else f"SUCCEEDED {json.dumps(outcome.output)}"
