"""Random workflows with `undo`, whose steps act on a ledger that lies outside the store.

The ledger behaves like a service that honours idempotency keys. A call takes effect as soon as it begins, which is the
worst case for one that is cut off. Each value carries a receipt, so the ledger sees what was made from what. A step
that runs again gives the same value, so only the keys can tell a retry's work from what was undone.
"""

import asyncio
import itertools
import random
from dataclasses import dataclass, field
from pathlib import Path

from support.oracle_undo import reached
from support.random_graphs import CHILD, generate
from support.random_steps import Broken, Steps

import fanfold

UNDOING_CHILD = str(Path(__file__).with_name("random_undoing_child.json"))
RECEIPT = "message"
"""The one field of a value that has no bearing on what the next step answers."""


@dataclass(eq=False)
class Entry:
    """What one idempotency key has done. Moments are counted, since many fall on one instant."""

    address: str
    arguments: dict
    made_from: list
    """The receipts in its input."""
    rests_on: set
    """The entries behind those, however far back, as they were when it began."""
    began: int
    has_returned: bool = False
    undo_keys: set = field(default_factory=set)
    undo_began: int | None = None
    undone: int | None = None
    times_undone: int = 0

    @property
    def has_undo(self):
        return "has_undo" in self.arguments


def receipts(value):
    """Variables are left out: a branch that loses may have written to them."""
    if isinstance(value, list):
        return [receipt for part in value for receipt in receipts(part)]
    if not isinstance(value, dict) or "count" in value:
        return []
    return [value[RECEIPT]] if "pause" in value and RECEIPT in value else receipts(list(value.values()))


@dataclass
class Ledger(Steps):
    undo_seconds: float = 0
    undo_risk: float = 0
    is_mended: bool = False
    entries: dict = field(default_factory=dict)
    by_receipt: dict = field(default_factory=dict)
    """The latest entry that has given each."""
    failed_undos: set = field(default_factory=set)
    faults: list = field(default_factory=list)
    """An assertion in a step would only fail that step."""
    moments: itertools.count = field(default_factory=itertools.count)

    def answer(self, address, arguments):
        answer = super().answer(address, arguments)
        return super().answer(address, arguments | {"risk": 0}) if self.is_mended and not answer else answer

    async def step(self, **arguments):
        current = fanfold.current_step()
        address, key = current.address, current.idempotency_key
        given = receipts(arguments.get("input"))
        rests_on = self.behind(given)
        entry = self.entries.get(key) or Entry(address, arguments, given, rests_on, next(self.moments))
        if not entry.has_returned:  # A call that was cut off is completed, and rests on what has been done since.
            entry.rests_on = rests_on
        if entry.undo_began is not None:
            self.faults.append(f"{address} is called with a key that was undone")
        self.faults += [f"{address} rests on {each.address}, which was undone" for each in rests_on if each.undo_began]
        if self.answer(address, arguments):
            self.entries[key] = entry
        answer = await super().step(**arguments)
        entry.has_returned = True
        receipt = f"{address} {answer['id']}"
        self.by_receipt[receipt] = entry
        return answer | {RECEIPT: receipt}

    def behind(self, given):
        return {self.by_receipt[receipt] for receipt in reached(given, lambda each: self.by_receipt[each].made_from)}

    async def undo(self, output):
        current, entry = fanfold.current_step(), self.by_receipt[output[RECEIPT]]
        if current.address.removesuffix(".earlier") != f"{entry.address}/undo":
            self.faults.append(f"{current.address} is given the output of {entry.address}")
        entry.undo_keys.add(current.idempotency_key)
        entry.undo_began = entry.undo_began or next(self.moments)
        if self.undo_seconds:
            await asyncio.sleep(self.undo_seconds * self.duration(current.address))
        if random.Random(f"{self.seed} {entry.address} fails").random() < self.undo_risk:
            self.failed_undos.add(current.address)
            raise Broken(f"{current.address} is broken")
        entry.undone = entry.undone or next(self.moments)
        entry.times_undone += 1

    def standing(self):
        return [entry for entry in self.entries.values() if entry.has_undo and not entry.undone]


async def step(**arguments):
    return await Steps.latest.step(**arguments)


async def undo(output):
    return await Steps.latest.undo(output)


def generate_with_undo(seed, *, races=None):
    """The graph of that seed, in which most steps have an undo."""
    graph = generate(seed, races=races, open_ended=seed % 3 == 0)
    dice = random.Random(f"undo {seed}")
    share = dice.choice([0.4, 0.8, 1])
    for node in graph.workflow["nodes"].values():
        if node["type"] == "python":
            node["call"] = step
            if dice.random() < share:
                node["args"]["has_undo"] = True
                node["undo"] = {"type": "python", "call": undo}
        elif node["type"] == "for_each":
            if "pages" in node:
                node["pages"]["step"]["call"] = step
            if dice.random() < 0.25:
                node["all_or_nothing"] = True
        elif node.get("file") == CHILD:
            node["file"] = UNDOING_CHILD
    return with_new_ledger(graph)


def with_new_ledger(graph, **settings):
    graph.steps = Ledger(graph.steps.seed, schedule=0, **settings)
    return graph
