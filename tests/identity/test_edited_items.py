"""Lists of items are edited at random between tries, while calls fail, replies are lost and the engine crashes.

The oracle says by itself *who* each item is. Every result and every answer carries the name of the one that it was made
for, and a bank on the loopback interface applies each idempotency key once. Set `SEEDS` to a range, such as `0:500`,
to try more.
"""

import asyncio
import contextlib
import http.client
import itertools
import json
import os
import random
import re
from collections import Counter
from pathlib import Path

import pytest
from support.crashes import crashing
from support.flows import outcome, python
from support.http_server import Reply, serve
from support.virtual import run_virtually

import fanfold
from fanfold.runner.reuse.comparing import Comparison

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:15").split(":")))
NAP_SECONDS = 0.5
TRIES = 5


def text(value):
    return json.dumps(value, sort_keys=True)


def numbered(names):
    """Equal names are told apart by their order."""
    seen = Counter()
    return [f"{name} no. {seen.update([name]) or seen[name]}" for name in names]


class Bank:
    """Applies a key once, and gives the same receipt for it ever after."""

    def __init__(self):
        self.receipts = {}

    def respond(self, request):
        asked = json.loads(request.body)
        receipt = self.receipts.setdefault(request.headers["Idempotency-Key"], asked["call"])
        return None if asked["loses_reply"] else Reply(receipt)


@pytest.fixture(scope="module")
def bank():
    bank = Bank()
    with serve(bank.respond) as server:
        bank.port = server.server_port
        yield bank


async def pay(what):
    return fanfold.current_step().resources.pay(what)


async def racer():
    story = fanfold.current_step().resources
    call = story.note_call(None)
    await asyncio.sleep(story.random.uniform(0.001, 0.002))
    return call


def workflow(is_table, has_key, has_wait):
    each = {"file": "rows.jsonl"} if is_table else {"items": "{{ rows }}"}
    nodes = {
        "each": {"type": "for_each", "as": "row", **each, **({"key": "$item.id"} if has_key else {})},
        "reserve": python(pay, args={"what": "a machine"}, save="reserved"),
        "charge": python(pay, args={"what": ["{{ row.id }}", "{{ row.sum }}"]}, save="charged"),
        "blank": {"type": "transform", "value": 0},
        "ask": ({"type": "wait"} if has_wait else {"type": "transform", "value": 0}) | {"save": "answer"},
        "again": {"type": "transform", "value": 0},
        "nap": {"type": "delay", "duration": NAP_SECONDS},
        "race": {"type": "split"},
        "hare": python(racer),
        "first": {"type": "gate", "mode": "any", "rest": "cancel", "save": "raced"},
        "parts": {"type": "for_each", "items": "{{ row.parts }}"},
        "ship": python(pay, args={"what": "a box"}),
        "shipped": {"type": "collect"},
        "pack": {"type": "transform", "value": "{{ [reserved, charged, answer, raced.results[0].data, $input] }}"},
        "all": {"type": "collect"},
    }
    edges = [" -> ".join(nodes), "race -> tortoise -> first"]
    return fanfold.load({"nodes": nodes | {"tortoise": python(racer)}, "edges": edges})


class Story:
    """One run, the edits to its list, and what the oracle knows of it."""

    def __init__(self, seed, bank):
        self.random, self.bank = random.Random(seed), bank
        self.is_table, self.has_key = seed % 3 == 0, seed % 2 == 0
        self.has_wait = self.random.random() < 0.6
        self.flow = workflow(self.is_table, self.has_key, self.has_wait)
        self.fresh = itertools.count(100)
        self.columns = []
        self.rows = [self.new_row() for _ in range(self.random.randint(2, 4))]
        self.removed = []
        self.is_calm = False
        self.faults = []
        """A step that raised would only fail its item, so what it finds wrong is listed here."""
        self.keys, self.recorded, self.winners, self.answered = {}, set(), {}, set()
        self.napped, self.done, self.lists = set(), set(), []

    # Editing the list

    def new_row(self):
        cells = {name: next(self.fresh) for name in ("id", "sum", "note", *self.columns)}
        return {"origin": next(self.fresh), "cells": cells | {"parts": ["x"]}}

    def edit(self):
        # Without a key, which row of a table is mended is beyond doubt only if nothing else happens to the table.
        for _ in range(1 if self.is_table and not self.has_key else self.random.randint(1, 3)):
            edits = [self.insert, self.delete, self.put_back, self.reorder, self.duplicate, self.add_column]
            self.random.choice([*edits, self.change, self.change, self.nest])(self.random.randrange(len(self.rows)))

    def insert(self, at):
        self.rows.insert(at, self.new_row())

    def delete(self, at):
        if len(self.rows) > 1:
            self.removed.append(self.rows.pop(at))

    def put_back(self, at):
        if self.removed:
            self.rows.insert(at, self.removed.pop())

    def reorder(self, at):
        self.random.shuffle(self.rows)

    def duplicate(self, at):
        self.rows.insert(self.random.randrange(len(self.rows) + 1), dict(self.rows[at]))

    def add_column(self, at):
        self.columns.append(f"extra{len(self.columns)}")
        for row in self.rows + self.removed:
            row["cells"] = row["cells"] | {self.columns[-1]: row["origin"]}

    def change(self, at):
        self.replace(at, {self.random.choice(["sum", "note"]): next(self.fresh)})

    def nest(self, at):
        self.replace(at, {"parts": [*self.random.choices("xyz", k=self.random.randint(1, 3))]})

    def replace(self, at, cells):
        row = self.rows[at]
        if self.is_table and not self.has_key:
            # Of equal rows, the order says which is gone, and the place which is mended. The two may disagree.
            if sum(other["origin"] == row["origin"] for other in self.rows + self.removed) > 1:
                return
            cells = {"note": next(self.fresh)} | cells  # No row is ever changed back into what another has been.
        is_mended = self.names()[at] not in self.done
        self.rows[at] = {"origin": row["origin"] if is_mended else next(self.fresh), "cells": row["cells"] | cells}

    # The oracle

    def names(self):
        if self.has_key:
            return numbered(row["cells"]["id"] for row in self.rows)
        return numbered(row["origin"] if self.is_table else text(row["cells"]) for row in self.rows)

    def call_at(self, address, what):
        """Return who calls, which step, and with what."""
        index, *part = map(int, re.findall(r"\[(\d+)]", address))
        inner = [numbered(self.rows[index]["cells"]["parts"])[at] for at in part]
        return text([self.names()[index], *inner, address.rpartition("/")[2], what])

    def question_at(self, index):
        return text([self.names()[index], self.rows[index]["cells"]])

    def note_call(self, what):
        address = fanfold.current_step().address
        if (call := self.call_at(address, what)) in self.recorded:
            self.faults.append(f"it had succeeded, and ran again: {call}")
        name = json.loads(call)[0]
        if what is None and name not in self.napped and asyncio.get_running_loop().time() < NAP_SECONDS * 0.9:
            self.faults.append(f"it took another's delay: {name}")
        if what is None and name in self.winners:
            self.faults.append(f"its race was decided, and ran again: {name}")
        return call

    def pay(self, what):
        call, key = self.note_call(what), fanfold.current_step().idempotency_key
        if self.keys.setdefault(call, key) != key:
            self.faults.append(f"it was sent under two keys: {call}")
        if type(what) is list and self.edited_from(call):
            self.faults.append(f"it repeated the call of an item that it may have been: {call}")
        luck = 1 if self.is_calm else self.random.random()
        if luck < 0.08:
            raise ConnectionError("it never left")
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.bank.port)) as connection:
            body = text({"call": call, "loses_reply": luck < 0.16})
            connection.request("POST", "/", body, {"Idempotency-Key": key})
            return connection.getresponse().read().decode()

    def edited_from(self, call):
        """Return the items that are gone, were never there beside the caller, and have made the same call."""
        name, *rest = json.loads(call)
        gone = {each for names in self.lists for each in names} - set(self.names())
        apart = gone - {each for names in self.lists if name in names for each in names}
        return [] if self.has_key else [other for other in apart if text([other, *rest]) in self.recorded]

    def check_result(self, index, output):
        reserved, charged, answer, winner, shipped = output
        cells, name, at = self.rows[index]["cells"], self.names()[index], f"each[{index}]"
        assert reserved == self.call_at(f"{at}/reserve", "a machine"), "another's result"
        assert charged == self.call_at(f"{at}/charge", [cells["id"], cells["sum"]]), "another's result"
        boxes = [self.call_at(f"{at}/parts[{part}]/ship", "a box") for part in range(len(cells["parts"]))]
        assert shipped == boxes, "another's result"
        assert answer == (self.question_at(index) if self.has_wait else 0), "another's answer"
        assert (json.loads(winner)[0], self.winners.setdefault(name, winner)) == (name, winner), "another's race"

    def learn_from(self, run):
        """Take note of what the store holds, which after a crash is less than what has happened."""
        shipped = Counter()
        for address, step in run.steps.items():
            index, node = int(re.findall(r"\d+", address)[0]), address.rpartition("/")[2]
            if step.status == "succeeded" and node in ("reserve", "charge", "ship"):
                assert step.output == self.call_at(address, step.input["what"]), "another's result"
                self.recorded.add(step.output)
                shipped[index] += node == "ship"
            elif step.status == "succeeded" and node == "ask":
                assert step.output == self.question_at(index), "another's answer"
                self.answered.add(step.output)
            elif node == "nap":  # One that has begun goes on by the wall clock.
                self.napped.add(self.names()[index])
        self.done = {self.names()[at] for at, count in shipped.items() if count == len(self.rows[at]["cells"]["parts"])}
        assert not self.faults

    def check_stop(self, run):
        """A stop needs an item that is gone, for which the same call had succeeded."""
        cells = self.rows[int(re.match(r"each\[(\d+)]/charge", run.error.message)[1])]["cells"]
        calls = [call for call in map(json.loads, self.recorded) if call[-1] == [cells["id"], cells["sum"]]]
        assert not self.has_key
        assert {name for name, *_ in calls} - set(self.names())

    # Trying

    def in_engine(self, action):
        async def scenario():
            async with fanfold.Engine("runs.db", resources=self) as engine:
                return await outcome(action(engine))

        return run_virtually(scenario(), wall_clock=1e9)

    async def hear(self, items):
        self.ended += [item for item in items if item.status == "succeeded"]

    async def see_through(self, engine, beginning):
        run = await beginning
        while run.status == "waiting" and (self.is_calm or self.random.random() < 0.85):
            wait = self.random.choice(run.progress.waits)
            question = self.question_at(int(re.findall(r"\d+", wait.address)[0]))
            assert question not in self.answered, "it was answered, and asked again"
            run = await engine.signal("r", wait.id, question)
        return run

    def try_once(self):
        cells, self.ended = [row["cells"] for row in self.rows], []
        Path("rows.jsonl").write_text("".join(f"{text(each)}\n" for each in cells))
        value, options = {} if self.is_table else {"rows": cells}, {"on_items": self.hear}
        self.lists.append(self.names())
        commits, last = itertools.count(), self.random.randrange(1, 12)
        may_crash = not self.is_calm and self.random.random() < 0.35

        def begin(engine):
            return self.see_through(engine, engine.run(self.flow, value, run_id="r", retry=True, **options))

        def resume(engine):
            return self.see_through(engine, engine.resume("r", flow=self.flow, **options))

        with crashing(lambda _: may_crash and next(commits) == last, after=self.random.random() < 0.5) as crashed:
            self.in_engine(begin)
        if crashed and (self.random.random() < 0.5 or (self.is_table and not self.has_key)):
            self.in_engine(self.inspect)
            self.in_engine(resume)
        return self.in_engine(self.inspect)[0]

    async def inspect(self, engine):
        self.learn_from(run := await engine.get("r"))
        for item in self.ended:
            self.check_result(item.index, item.output)
        for index, output in enumerate(run.output or ()):
            self.check_result(index, output)
        if run.status == "failed" and run.error.type == "Conflict":
            self.check_stop(run)
        elif run.status == "failed":
            assert not self.is_calm
            assert run.error.type in ("ConnectionError", "RemoteDisconnected")
        return run

    def tell(self):
        for number in range(TRIES):
            self.is_calm = number == TRIES - 1
            run = self.try_once()
            if not self.is_calm:
                self.edit()
        assert len(run.output or ()) == len(self.rows) or run.error.type == "Conflict"
        applied = Counter(self.bank.receipts.values())
        assert max(applied.values()) == 1, "an effect was applied twice"


def tell(seed, bank, folder):
    folder.mkdir()
    bank.receipts.clear()
    with contextlib.chdir(folder):
        Story(seed, bank).tell()


@pytest.mark.parametrize("seed", SEEDS)
def test_results_answers_and_effects_stay_with_their_items(seed, bank, tmp_path):
    tell(seed, bank, tmp_path / "story")


def test_matching_by_position_is_noticed(bank, tmp_path, monkeypatch):
    monkeypatch.setattr(Comparison, "digest", lambda self, item, position: f"at {position}")
    for seed in (2, 4, 6):
        with pytest.raises(AssertionError, match=r"another's|ran again|two keys"):
            tell(seed, bank, tmp_path / str(seed))
