"""Taking finished items over whole changes nothing but the time and the room that a try takes.

One workflow is straight. Its twin has a condition that always holds, and so goes through every node of every item.
Both are put through the same tries, edits and crashes, and must then agree on all that a user can see.
Set `SEEDS` to a range, such as `0:500`, to try more.
"""

import contextlib
import csv
import itertools
import os
import random
import sqlite3
from collections import Counter
from pathlib import Path

import pytest
from support.crashes import crashing
from support.flows import chain, outcome, python
from support.virtual import run_virtually

import fanfold
from fanfold.store import listings, reports
from fanfold.store.store import Store

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:12").split(":")))
TRIES = 5
TOLERANT = {"type": "collect", "tolerate": "all"}
FLAGS = ("is_exact", "has_two_steps", "has_handler", "is_streamed", "reads_index")


async def step(row, note=None):
    """The result says which call it came from."""
    info = fanfold.current_step()
    twin, node = info.resources, info.address.rpartition("/")[2]
    made = f"{info.address} in try {twin.number}"
    twin.calls[info.address, twin.keys.setdefault(info.idempotency_key, made)] += 1
    if (node, row["name"]) in twin.broken:
        raise ValueError("broken")
    return (made, row["name"]) if twin.is_exact else {"made": made, "name": row["name"]}


def at_commit(number):
    commits = itertools.count()
    return lambda batches: next(commits) == number


class Twin:
    def __init__(self, folder, is_straight, shape):
        folder.mkdir()
        self.folder, self.store, self.is_straight, self.shape = folder, folder / "runs.db", is_straight, shape
        self.is_exact, self.number, self.keys = shape["is_exact"], 0, {}

    def flow(self, label):
        shape = self.shape
        each = {"type": "for_each", **({"label": label} if label else {}), **shape["each"]}
        nodes = {"each": each, "first": python(step, args={"row": "{{ $item }}", "note": "{{ $var.note }}"})}
        edges = ["each -> first"]
        if shape["has_two_steps"]:
            nodes["between"] = {"type": "transform", "value": ["{{ $input }}", "{{ $index }}" * shape["reads_index"]]}
            nodes["second"] = python(step, args={"row": "{{ $item }}", "note": "{{ $input }}"})
            edges.append("first -> between -> second")
        edges.append({"from": list(nodes)[-1], "to": "all"} | ({} if self.is_straight else {"when": "$index >= 0"}))
        if shape["has_handler"]:
            nodes["instead"] = {"type": "transform", "value": {"made": "by hand", "name": "none"}}
            edges.append("first.error -> instead -> all")
        return {"nodes": nodes | {"all": {"type": "collect", **shape["all"]}}, "edges": edges}

    def go(self, rows, note, label, broken, rerun, crashes):
        """Make the next try, and return all that can be seen of it."""
        self.number, self.broken, self.calls, streamed = self.number + 1, broken, Counter(), []
        with open(self.folder / "rows.csv", "w", newline="") as file:
            csv.writer(file).writerows([("name", "size"), *(row.values() for row in rows)])
        flow, value = self.flow(label), {"note": note, "rows": rows if "items" in self.shape["each"] else None}

        async def note_items(items):
            streamed.extend(items)

        async def drive(is_resume):
            streamed.clear()
            on_items = note_items if self.shape["is_streamed"] else None
            async with fanfold.Engine(self.store, resources=self) as engine:
                if is_resume:
                    return await outcome(engine.resume("r", flow=flow, on_items=on_items))
                rerun_now = {"rerun": rerun} if self.number > 1 else {}
                return await outcome(engine.run(flow, value, run_id="r", retry=True, on_items=on_items, **rerun_now))

        with contextlib.chdir(self.folder):
            recorded = set()
            for number, commits in enumerate([*crashes, None]):
                before = self.calls.copy()
                with crashing(at_commit(commits), after=True):
                    run, _ = run_virtually(drive(is_resume=number > 0))
                assert recorded.isdisjoint(address for address, _ in self.calls - before)
                recorded = self.recorded()
        return self.seen(run) | {"streamed": sorted(streamed, key=lambda item: item.index)}

    def recorded(self):
        with contextlib.closing(Store(self.store)) as store:
            entries = store.all_entries(store.get("r").try_key)
            return {entry.address for entry in entries if entry.event == "done" and entry.kind == "step"}

    def seen(self, run):
        with contextlib.closing(Store(self.store)) as store:
            record = store.get("r")
            items = listings.list_items(store, record, None, None, None, 10**6, None)["items"]
            report = reports.run_report(store, record)
            failures = listings.list_failures(store, record, None, None, None, 10**6, None)["failures"]
        is_refused = run.error is not None and run.error.type == "Conflict"
        files = {path.name: path.read_text() for path in self.folder.glob("*.jsonl")}
        if is_refused:  # How far it had got by then is a matter of timing.
            return {"refused": run.error.message}
        return {
            "outcome": (run.status, run.output, run.error and run.error.message, files),
            "calls": sorted(self.calls),
            "steps": {name: (s.status, s.input, s.output, s.label, s.is_reused) for name, s in run.steps.items()},
            "items": sorted(items, key=str),
            "failures": sorted(failure["address"] for failure in failures),
            "counts": [report[name] for name in ("nodes", "closed_edges", "reused", "tolerated", "handled")],
        }


def random_shape(chance):
    source = chance.choice([{"file": "rows.csv"}, {"file": "rows.csv"}, {"items": "$var.rows"}])
    joins = [{}, {"tolerate": "all"}, {"tolerate": "all", "to": "out.jsonl", "errors_to": "errors.jsonl"}]
    flags = {name: chance.random() < 0.4 for name in FLAGS}
    return flags | {"each": source | chance.choice([{}, {}, {"key": "$item.name"}]), "all": chance.choice(joins)}


def edit(chance, rows, new_row):
    at = chance.randrange(len(rows))
    match chance.choice(["mend", "mend", "replace", "append", "insert", "delete", "swap", "copy"]):
        case "mend":
            rows[at] = rows[at] | {"size": str(chance.randrange(3))}
        case "replace":
            rows[at] = new_row()
        case "append":
            rows.append(new_row())
        case "insert":
            rows.insert(at, new_row())
        case "delete" if len(rows) > 1:
            del rows[at]
        case "swap":
            rows[at], rows[-1] = rows[-1], rows[at]
        case "copy":
            rows[at] = chance.choice(rows)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_straight_workflow_and_its_twin_agree(seed, tmp_path):
    chance = random.Random(seed)
    shape, size = random_shape(chance), 1150 if seed % 12 == 0 else chance.choice([4, 12, 150])
    names = chance.choice([3, size, 10**6])
    twins = Twin(tmp_path / "straight", True, shape), Twin(tmp_path / "walked", False, shape)

    def new_row():
        return {"name": f"n{chance.randrange(names)}", "size": str(chance.randrange(3))}

    rows, note, label = [new_row() for _ in range(size)], "a", chance.choice([None, "$item.name"])
    for _ in range(TRIES):
        broken = {
            (chance.choice(["first", "second"]), row["name"]) for row in chance.choices(rows, k=chance.randrange(4))
        }
        rerun = chance.choice([[]] * 5 + [["each[0]"], ["first"], ["each[0]/first"]])
        crashes = chance.choices(range(3 + size // 50), k=chance.choice([0, 0, 1, 2]))
        straight, walked = (twin.go(rows, note, label, broken, rerun, crashes) for twin in twins)
        for name in walked:
            assert straight.get(name) == walked[name], name
        if "refused" in walked:
            return
        for _ in range(chance.choice([0, 0, 1, 1, 3])):
            edit(chance, rows, new_row)
        note = chance.choice([note] * 7 + ["b"])
        label = chance.choice([label] * 7 + ["$item.size"])


def journal_bytes(store):
    with contextlib.closing(sqlite3.connect(store)) as database:
        return database.execute("SELECT sum(length(entries) + coalesce(length(packed), 0)) FROM journal").fetchone()[0]


def test_a_retry_stores_only_what_is_new(tries):
    rows = [f"row {number},{number}" for number in range(3000)]
    flow = tries.flow(file="rows.csv")
    Path("rows.csv").write_text("\n".join(["name,size", *rows]))
    tries.run(flow, broken=["each[1700]/work"])
    before = journal_bytes(tries.store)
    rows[1700] = "row 1700,0"
    Path("rows.csv").write_text("\n".join(["name,size", *rows]))
    run = tries.run(flow)
    assert (run.status, tries.calls, run.progress.reused) == ("succeeded", [{"name": "row 1700", "size": "0"}], 2999)
    assert [step.is_reused for step in run.steps.values()].count(True) == 2999
    assert journal_bytes(tries.store) < before * 1.1


@pytest.mark.parametrize("source", ["file", "key", "map"])
def test_rows_that_only_shift_are_not_stored_again(tries, source):
    rows = [{"name": f"row {number}"} for number in range(2500)]

    def go():
        if source == "map":
            return tries.map(rows)
        Path("rows.csv").write_text("\n".join(["name", *(row["name"] for row in rows)]))
        return tries.run(tries.flow(file="rows.csv", **({"key": "$item.name"} if source == "key" else {}))).output

    first, deleted = go(), rows[3]
    results, before = dict(zip((row["name"] for row in rows), first, strict=True)), journal_bytes(tries.store)
    for at in (3, 1200, 2000):
        del rows[at]
        rows[at // 2 : at // 2] = new = [{"name": f"new {at} {number}"} for number in range(2)]
        for row, result in zip(rows, go(), strict=True):
            assert results.setdefault(row["name"], result) == result
        assert sorted(tries.calls, key=str) == new
    assert journal_bytes(tries.store) < before * 1.3
    rows.append(deleted)
    assert (go()[-1], tries.calls) == (first[3], [])


@pytest.mark.parametrize("key", [{}, {"key": "$item.name"}])
@pytest.mark.parametrize("change", ["mend a bad line", "delete one of two equal rows", "move a row up", "delete many"])
def test_one_change_does_not_have_the_rows_after_it_stored_again(tries, change, key):
    rows = [f"row {number},{number}" for number in range(2500)]
    rows[3], rows[5] = "row 3,has,too many fields", rows[2000]
    flow = chain(each={"type": "for_each", "file": "rows.csv", **key}, work=tries.node(), all=TOLERANT)
    Path("rows.csv").write_text("\n".join(["name,size", *rows]))
    first, before = tries.run(flow).output, journal_bytes(tries.store)
    match change:
        case "mend a bad line":
            rows[3], expected = "row 3,3", [*first[:3], "#2500", *first[3:]]
        case "delete one of two equal rows":
            del rows[5]
            expected = [*first[:4], *first[5:1999], first[4], *first[2000:]]
        case "move a row up":
            rows.insert(0, rows.pop())
            expected = [first[-1], *first[:-1]]
        case "delete many":
            del rows[10:400]
            expected = [*first[:9], *first[399:]]
    Path("rows.csv").write_text("\n".join(["name,size", *rows]))
    assert tries.run(flow).output == expected
    assert journal_bytes(tries.store) < before * 1.3
