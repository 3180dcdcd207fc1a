"""Has release 0.1.0 leave hundreds of runs unfinished, and notes what it does when it goes on with a copy of them.

From the top of the repository:

    mkdir /tmp/fanfold-0.1.0
    git archive 1a3a0c8 src tests/support | tar -x -C /tmp/fanfold-0.1.0
    PYTHONPATH=/tmp/fanfold-0.1.0/src:/tmp/fanfold-0.1.0/tests:tests python -m durability.stores.make_runs

It writes runs-0.1.0.tar.xz: a project with its workflows, data and store, and `cases.json`. That has, for each run, its
input, its recorded steps, how and when to go on, and what 0.1.0 then did. A graph's seed is in its steps' arguments.
Run this only to add cases. If today's code fails one, that is a run which someone could not continue.
"""

import asyncio
import contextlib
import copy
import itertools
import json
import logging
import os
import random
import shutil
import sys
import tarfile
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

from durability.stores import old_steps
from durability.stores.going_on import ARCHIVE, NOON, STORE, add_steps, go_on
from support.crashes import crashing
from support.flows import outcome
from support.random_graphs import CHILD, generate
from support.virtual import VirtualLoop, run_virtually

import fanfold

PROJECT = Path("/tmp/project")  # The store records its folder.
TRIALS = "trials/runs.db"
LATER = 100
"""The seconds after noon at which a run is retried or signalled."""

RESUME, RETRY = [["resume"]], [["retry"]]


@dataclass
class Flow:
    name: str
    workflow: dict
    input: object = None

    @property
    def races(self):
        return {name for name, node in self.workflow["nodes"].items() if node.get("mode") in ("any", "quorum")}

    def has_decided_a_race(self, run):
        return any(node.done for node in run.progress.nodes if node.node in self.races)

    def save(self):
        path = Path(f"{self.name}.json")
        path.write_text(json.dumps(self.workflow))
        return path


@dataclass
class Crash:
    """It comes at the first commit with entries for which `when(number, seconds, entries)` holds."""

    when: object = lambda *_: False
    after: bool = False
    commits: list = field(default_factory=list)
    """The seconds after noon of each such commit that reached the disk."""

    def is_due(self, batches):
        if not (entries := [entry for batch in batches for entry in batch.entries]):
            return False
        seconds = batches[0].time - NOON
        is_due = self.when(len(self.commits), seconds, entries)
        self.commits += [seconds] * (self.after or not is_due)
        return is_due


def at_commit(number, after=False):
    return Crash(lambda commit, *_: commit == number, after)


def just_after(moment):
    return Crash(lambda _, seconds, __: seconds >= moment, after=True)


def spread(count, among, dice):
    """One number below `among` from each of `count` equal stretches."""
    return sorted({int((part + dice.random()) * among / count) for part in range(count)} if among else ())


def crashes(count, commits, dice):
    """Crashes all over a run, on either side of a commit. After the last one, nothing would be left to do."""
    last = len(commits) - 1
    return [at_commit(number, number < last and dice.random() < 0.5) for number in spread(count, last + 1, dice)]


class Maker:
    def __init__(self):
        self.cases = []
        self.calls = defaultdict(list)
        self.numbers = itertools.count()

    def drive(self, act, store=STORE, crash=None, seconds=0):
        """Return the run that `act(engine)` gives, or None if it crashes."""

        async def in_engine():
            async with fanfold.Engine(store, resources=self.calls) as engine:
                return await outcome(act(engine))

        crash = crash or Crash()
        with crashing(crash.is_due, after=crash.after):
            return run_virtually(in_engine(), NOON + seconds)[0]
        return None

    def start(self, flow, store=STORE, crash=None, stop=None):
        """Return the new run's id, and the run. `stop` is when to stop it, and as what."""
        run_id = f"{'trial' if store == TRIALS else flow.name}-{next(self.numbers)}"

        async def act(engine):
            run = await engine.start(flow.save(), flow.input, run_id=run_id)
            if stop:
                await asyncio.sleep(stop[0])
                self.calls[run_id].clear()  # What is left is the clean-up.
                engine.stop(stop[1])
            return await run

        return run_id, self.drive(act, store, crash)

    def try_out(self, flow):
        """Return an undisturbed run, and the times of its commits."""
        watch = Crash()
        return self.start(flow, TRIALS, watch)[1], watch.commits

    def keep(self, kind, flow, run_id, seconds, actions=RESUME, cleanup=()):
        run = self.drive(lambda engine: engine.get(run_id))
        assert run.status in (("failed",) if actions == RETRY else ("interrupted", "cancelled", "waiting")), run
        ended = ("succeeded",) if actions == RETRY else ("succeeded", "failed")
        nodes, steps = flow.workflow["nodes"], run.steps.values()
        traits = {
            "decided race": flow.has_decided_a_race(run),
            "clean-up": cleanup,
            "between attempts": any(step.status == "unfinished" for step in steps),
            "running delay": any(node.type == "delay" and node.waiting for node in run.progress.nodes),
            "running join timeout": any(
                {"timeout", "wait_timeout_ms"} & nodes.get(join.address.rpartition("/")[2], {}).keys()
                for join in run.progress.joins
            ),
        }
        self.cases.append(
            {
                "id": run_id,
                "kind": kind,
                "workflow": f"{flow.name}.json",
                "input": flow.input,
                "left": run.status,
                "traits": [trait for trait, holds in traits.items() if holds],
                "recorded": [step.address for step in steps if step.status in ended and step.address not in cleanup],
                "seconds_after_noon": seconds,
                "actions": actions,
            }
        )

    def crashed(self, kind, flow, crash, down=0, actions=RESUME):
        """With no time `down`, no timer is overdue. One that is would tie with the steps that start again."""
        run_id, run = self.start(flow, crash=crash)
        assert run is None, f"{run_id} did not crash"
        self.keep(kind, flow, run_id, max(crash.commits, default=0) + down, actions)

    def crashed_all_over(self, kind, flow, count, dice):
        for crash in crashes(count, self.try_out(flow)[1], dice):
            self.crashed(kind, flow, crash)

    def stopped(self, kind, flow, moment, status, crash=None):
        run_id, _ = self.start(flow, crash=crash, stop=(moment, status))
        self.keep(kind, flow, run_id, moment, cleanup={address for address, *_ in self.calls[run_id]})


# Random graphs


def random_flow(seed, races, name):
    graph = generate(seed, races=races)
    for node in graph.workflow["nodes"].values():
        if node["type"] == "python":
            node.update(call="old_steps:roll", args={"seed": seed, **node["args"]})
        elif node["type"] == "workflow":
            node["file"] = "child.json"
    return Flow(f"{name}{seed}", graph.workflow, graph.input)


def random_crashes(maker, dice):
    for kind, races, name in (("crashed", False, "calm"), ("crashed with races", True, "racy")):
        flows = (random_flow(seed, races, name) for seed in range(500))
        for flow in itertools.islice((flow for flow in flows if len(maker.try_out(flow)[1]) >= 8), 26):
            maker.crashed_all_over(kind, flow, 4, dice)
    # Few graphs get as far as deciding a gate's race, so look for those that do.
    flows = (random_flow(seed, True, "gated") for seed in range(500, 1000))
    for flow in itertools.islice((flow for flow in flows if decides_a_race(maker, flow)), 24):
        maker.crashed_all_over("crashed with races", flow, 5, dice)


def decides_a_race(maker, flow):
    return flow.races and flow.has_decided_a_race(maker.try_out(flow)[0])


def random_stops(maker, dice):
    flows = (random_flow(seed, True, "stopped") for seed in range(1000, 2000))
    for flow in itertools.islice((flow for flow in flows if "on_partial" in json.dumps(flow.workflow)), 24):
        commits = maker.try_out(flow)[1]
        moments = [dice.uniform(0, commits[-1]) for _ in range(6)]
        cleanups = {moment: maker.calls[maker.start(flow, TRIALS, stop=(moment, "cancelled"))[0]] for moment in moments}
        for moment in sorted(moments, key=lambda moment: not cleanups[moment])[:2]:
            maker.stopped("stopped", flow, moment, dice.choice(["cancelled", "interrupted"]))


def random_retries(maker, dice):
    flows = (random_flow(seed, seed % 3 > 0, "failing") for seed in range(2000, 3000))
    trials = ((flow, *maker.try_out(flow)) for flow in flows)
    failing = (flow for flow, run, commits in trials if run.status == "failed" and len(commits) > 5)
    for number, flow in enumerate(itertools.islice(failing, 24)):
        edited = copy.deepcopy(flow)
        for node in edited.workflow["nodes"].values() if number % 4 else ():
            if node["type"] == "python":
                node.update(retries=3, retry_delay=0)

        def failed(store, flow=flow, edited=edited):
            run_id, _ = maker.start(flow, store)
            edited.save()
            return run_id, lambda engine: engine.retry(run_id)

        watch = Crash()
        maker.drive(failed(TRIALS)[1], TRIALS, watch, LATER)
        for crash in crashes(2, watch.commits, dice):
            run_id, retry = failed(STORE)
            maker.drive(retry, STORE, crash, LATER)
            maker.keep("crashed in a retry", flow, run_id, max(crash.commits, default=LATER))
        maker.keep("failed", flow, failed(STORE)[0], LATER, RETRY)


def random_waits(maker, dice):
    for seed in range(3000, 3030):
        flow = random_flow(seed, seed % 2 > 0, "asking")
        nodes = flow.workflow["nodes"]
        steps = [name for name, node in nodes.items() if node["type"] == "python"]
        for name in dice.sample(steps, (len(steps) + 3) // 4):
            nodes[name] = {"type": "wait"} | {key: value for key, value in nodes[name].items() if key == "save"}
        run, signals = maker.try_out(flow)[0], []
        while run.status == "waiting":
            address = dice.choice(run.progress.waits).address
            signals.append(["signal", address, old_steps.answer(seed, address)])
            run = send(maker, run.id, signals[-1], TRIALS)
        for answered in spread(2, len(signals), dice):
            run_id, _ = maker.start(flow)
            for signal in signals[:answered]:
                send(maker, run_id, signal)
            actions = signals[answered:]
            if dice.random() < 0.25:  # The signal is stored, and the process dies before it has used it.
                send(maker, run_id, actions[0], crash=at_commit(0))
                actions = RESUME + actions[1:]
            maker.keep("waiting", flow, run_id, LATER, actions)


def send(maker, run_id, signal, store=STORE, crash=None):
    return maker.drive(lambda engine: engine.signal(run_id, *signal[1:]), store, crash, LATER)


# Written workflows


def nap(seconds, value="{{ $input }}", tuning=None, **arguments):
    arguments = {"seconds": seconds, "value": value, **arguments}
    return {"type": "python", "call": "old_steps:nap", "args": arguments, **(tuning or {})}


def written(name, *edges, top_level=None, **nodes):
    return Flow(name, {"nodes": nodes, "edges": list(edges), **(top_level or {})})


def timers(maker, dice):
    """`tick` ends at 4 s and the crash follows. Who wins then shows how much of its time each timer had left."""
    go, tick, tell = {"type": "start"}, nap(4, "tick"), nap(1)
    first = {"type": "gate", "mode": "any", "rest": "cancel"}
    for seconds, down in itertools.product((2, 5, 7), (0, 3, 60)):
        flow = written(
            f"delay{seconds}-down{down}",
            "go -> pause -> first -> tell",
            "go -> tick -> rival -> first",
            go=go,
            pause={"type": "delay", "duration": 10},
            tick=tick,
            # Once the delay is overdue, a step here would start in the instant that it is cancelled.
            rival=nap(seconds) if down < 6 else {"type": "wait"},
            first=first,
            tell=tell,
        )
        maker.crashed("timers", flow, just_after(4), down)
    for type, seconds, down in itertools.product(("collect", "gate"), (5, 7), (0, 60)):
        flow = written(
            f"timeout-{type}{seconds}",
            "go -> tick -> rival -> both -> tell",
            "go -> quick -> both",
            f"both.{'on_timeout' if type == 'gate' else 'error'} -> late",
            go=go,
            tick=tick,
            rival=nap(seconds),
            quick=nap(1, "quick"),
            both={"type": type, "timeout": 10},
            tell=tell,
            late=tell,
        )
        maker.crashed("timers", flow, just_after(4), down)
    edges, ask = ("go -> tick, ask", "ask -> tell", "ask.error -> late"), {"type": "wait", "timeout": 10}
    flow = written("deadline", *edges, go=go, tick=tick, ask=ask, tell=tell, late=tell)
    for down in (3, 60):
        maker.crashed("timers", flow, just_after(4), down, [["signal", "ask", "yes"]])


def attempts(maker, dice):
    """Item `n` fails `n` times, which for the last is once too often."""
    flow = written(
        "attempts",
        "each -> flaky -> all",
        each={"type": "for_each", "range": 5},
        flaky=nap("{{ 1 + $item / 7 }}", failures="{{ $item }}", tuning={"retries": 3, "retry_delay": 2}),
        all={"type": "collect", "tolerate": 1},
    )
    maker.crashed_all_over("attempts", flow, 12, dice)
    for moment in (2, 6):
        maker.stopped("attempts", flow, moment, "cancelled")


def cleanups(maker, dice):
    """One step succeeds during the stop, and a crash may cut the clean-up short."""
    flow = written(
        "cleanup",
        "each -> work -> all -> tell",
        "all.on_partial -> undo -> report",
        each={"type": "for_each", "items": [1, 3, 5]},
        work=nap("{{ $item }}", is_stubborn="{{ $item === 3 }}"),
        all={"type": "gate"},
        tell=nap(1),
        undo=nap(1),
        report=nap(1),
    )
    for status, crash in (("cancelled", None), ("interrupted", None), ("interrupted", just_after(3))):
        maker.stopped("stopped", flow, 2, status, crash)


def files(maker, dice):
    # Long enough to be read in several chunks. Only every 200th row has work to do, and one has too many fields.
    rows = [f"{number:04},{number % 7}" + ",spare" * (number == 1234) for number in range(2400)]
    Path("stock.csv").write_text("\n".join(["sku,count", *rows, ""]))
    Path("parts").mkdir()
    for name in "abcd":
        Path("parts", f"{name}.jsonl").write_text("".join(f'{{"part": "{name}{n}"}}\n' for n in range(3)))
    roll = {"type": "python", "call": "old_steps:roll", "args": {"seed": 0, "risk": 0.3, "item": "{{ $item }}"}}
    outputs = {"to": "out/{{ $run.id }}/results.jsonl", "errors_to": "out/{{ $run.id }}/errors.jsonl"}
    table = written(
        "table",
        {"from": "each", "to": "work", "when": "$index % 200 === 0"},
        "work -> all -> tell",
        each={"type": "for_each", "file": "stock.csv", "concurrency": 3},
        work=roll,
        all={"type": "collect", "tolerate": "all", **outputs},
        tell=nap(1),
    )
    parts = written(
        "parts",
        "paths -> rows -> work -> of_file -> all -> tell",
        paths={"type": "for_each", "glob": "parts/*.jsonl", "concurrency": 2},
        rows={"type": "for_each", "file": "{{ $item }}"},
        work=roll,
        of_file={"type": "collect", "tolerate": "all", "to": "out/{{ $run.id }}/{{ $index }}.jsonl"},
        all={"type": "collect"},
        tell=nap(1),
    )
    for kind, flow in (("item file", table), ("glob", parts)):
        maker.crashed_all_over(kind, flow, 6, dice)
        maker.stopped(kind, flow, 1, "interrupted")
        for after in (False, True):  # A results file is in place, and that is on record or not.
            writes = Crash(lambda _, __, entries: any(entry.kind == "write" for entry in entries), after)
            maker.crashed(kind, flow, writes)


def large(maker, dice):
    """All answers come in one instant, so 0.1.0 gave most of them to a machine that was still busy with others.

    The longer branch then loses races that it wins in an idle machine. Each crash comes once those answers are on disk.
    """

    def racing(name, items, join, failures=0, rest="finish", window=None):
        return written(
            name,
            "each -> fork -> long -> longer -> longest -> first -> winner -> all -> tell",
            "fork -> short -> first",
            "all.error -> mourn",
            top_level={"concurrency": 2 * items},
            each={"type": "for_each", "range": items, "concurrency": window or items},
            fork={"type": "split"},
            long=nap(1, None, failures=failures),
            longer={"type": "transform", "value": 1},
            longest={"type": "transform", "value": 2},
            short=nap(1, None, failures=failures),
            first={"type": "gate", "mode": "any", "rest": rest},
            winner={"type": "transform", "value": "{{ $input.results[0].nodeId }}"},
            all=join,
            tell=nap(1),
            mourn=nap(1, "{{ [$input, $tally.all] }}"),
        )

    collect = {"type": "collect"}
    # The machine has yet to work out most winners; and it has done so, and the next step is in flight.
    maker.crashed("large", racing("ties", 3000, collect), just_after(1))
    maker.crashed("large", racing("cancelled-ties", 2000, collect, rest="cancel"), Crash(lambda _, at, __: at > 1.5))
    quorum = {"type": "gate", "mode": "quorum", "expected_count": 1200, "rest": "cancel"}
    maker.crashed("large", racing("quorum", 2000, quorum), just_after(1))
    fail_fast, now_and_then = collect | {"fail_fast": True, "tolerate": 25}, "{{ $index % 50 === 0 ? 1 : 0 }}"
    maker.crashed("large", racing("fail-fast", 2000, fail_fast, failures=now_and_then), just_after(1))
    # Two windows of ties are on record. The items that are still to come have no ties.
    waves = racing("waves", 2100, collect, window=1000)
    for name, seconds in (("long", "1 + $index / 4096"), ("short", "1 + ($index + $index % 2 - 0.5) / 4096")):
        waves.workflow["nodes"][name]["args"]["seconds"] = f"{{{{ $index < 2000 ? 1 : {seconds} }}}}"
    maker.crashed("large", waves, just_after(2))


def changed_rules(maker, dice):
    """0.1.0 allowed the first one's path and refused the other's second write. Later releases do the opposite."""
    ending = {"ask": {"type": "wait"}, "tell": nap(1, "{{ [$output.all, $tally.all, $input] }}")}
    mirror = written(
        "mirror",
        "paths -> rows -> work -> file -> all -> ask -> tell",
        paths={"type": "for_each", "items": ["/a.jsonl"]},
        rows={"type": "for_each", "range": 2},
        work=nap(1),
        file={"type": "collect", "to": "mirror{{ $item }}"},
        all={"type": "collect"},
        **ending,
    )
    passes = written(
        "passes",
        "twice -> rows -> work -> file -> all -> ask -> tell",
        twice={"type": "loop", "range": 2, "fail_fast": False},
        rows={"type": "for_each", "range": 2},
        work=nap(1),
        file={"type": "collect", "to": "out/{{ $run.id }}/pass.jsonl"},
        all={"type": "collect", "tolerate": "all"},
        **ending,
    )
    for kind, flow in (("path from data", mirror), ("file written twice", passes)):
        maker.keep(kind, flow, maker.start(flow)[0], LATER, [["signal", "ask", "yes"]])


# What 0.1.0 does next


def go_on_in_a_copy(cases):
    with tempfile.TemporaryDirectory() as scratch:
        return go_on(shutil.copytree(PROJECT, Path(scratch, "project")), cases)


def shaken(dice):
    """Make every timer a little late, so that those which are due in one instant ring in any order."""
    call_at = VirtualLoop.call_at

    def call_a_little_later(loop, when, *arguments, **options):
        return call_at(loop, max(when, loop.time()) + dice.uniform(0, 1e-7), *arguments, **options)

    return mock.patch.object(VirtualLoop, "call_at", call_a_little_later)


def with_outcomes(cases, dice):
    """Leave out any run whose outcome hangs on a tie that is still to come, as either order would be right."""
    outcomes, unsteady = go_on_in_a_copy(cases), set()
    for _ in range(6):
        with shaken(dice):
            unsteady |= {run_id for run_id, other in go_on_in_a_copy(cases).items() if other != outcomes[run_id]}
    print("left out for a tie:", sorted(unsteady))
    for case in cases:
        done = case["outcome"] = outcomes[case["id"]]
        assert done.get("status") in ("succeeded", "failed"), (case["id"], done)
        called = {address for address, *_ in done["calls"]}
        if case["actions"] == RETRY:  # A step runs again if its arguments have come out different.
            case["recorded"] = [address for address in case["recorded"] if address not in called]
        assert called.isdisjoint(case["recorded"]), case["id"]
    return [case for case in cases if case["id"] not in unsteady]


def pack():
    def anonymous(member):
        member.uid, member.gid, member.uname, member.gname, member.mtime = 0, 0, "", "", 0
        return member

    with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
        for path in sorted(path for path in Path().rglob("*") if path.is_file()):
            for private in (sys.prefix, sys.base_prefix, ARCHIVE.parent):
                assert os.fsencode(f"{private}/") not in path.read_bytes(), f"{path} names {private}"
            archive.add(path, filter=anonymous)


def main():
    assert Path(fanfold.__file__).with_name("drives.py").exists(), f"this is not release 0.1.0\n\n{__doc__}"
    logging.disable()
    PROJECT.mkdir()
    try:
        with contextlib.chdir(PROJECT):
            add_steps(PROJECT)
            shutil.copy(CHILD, "child.json")
            maker = Maker()
            randoms = (random_crashes, random_stops, random_retries, random_waits)
            for add in (*randoms, timers, attempts, cleanups, files, large, changed_rules):
                add(maker, random.Random(add.__name__))
            cases = with_outcomes(maker.cases, random.Random(0))
            Path("cases.json").write_text(json.dumps(cases, separators=(",", ":")))
            for folder in (Path(TRIALS).parent, *Path("out").glob("trial-*")):
                shutil.rmtree(folder)
            for unused in {path.name for path in Path().glob("*.json")} - {case["workflow"] for case in cases}:
                if unused not in ("cases.json", "child.json"):
                    os.remove(unused)
            os.remove("old_steps.py")
            pack()
    finally:
        shutil.rmtree(PROJECT)
    print(len(cases), "runs in", ARCHIVE.stat().st_size, "bytes")
    for counted in ([case["kind"] for case in cases], [trait for case in cases for trait in case["traits"]]):
        print(dict(Counter(counted)))


if __name__ == "__main__":
    main()
