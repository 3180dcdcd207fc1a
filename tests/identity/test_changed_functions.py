"""A function that has changed is neither passed over nor rerun in silence, and a repeated `map` stays cheap."""

import asyncio
import contextlib
import sqlite3
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path

import pytest
from identity.tries import for_ever
from support.crashes import crashing, records
from support.flows import mapped, python

import fanfold
from fanfold import Flow, join


def scaling(tries, factor):
    async def scale(number):
        await (for_ever() if tries.broken == ["stuck"] and number == 2 else tries.step(number))
        return number * factor

    return scale


def rewritten(tries, factor):
    async def scale(number):
        await (for_ever() if tries.broken == ["stuck"] and number == 2 else tries.step(number))
        return number * factor * 10

    scale.__qualname__ = scaling(tries, factor).__qualname__
    return scale


def leave_a_try(tries, status):
    """The first of two items succeeds, whatever becomes of the run."""
    flow = mapped(python(scaling(tries, 1)), {"concurrency": 1})

    async def cancel(engine):
        run = await engine.start(flow, [1, 2], run_id="r")
        await asyncio.sleep(1)
        await engine.cancel(run)

    if status == "cancelled":
        tries.do(cancel, broken=["stuck"])
    else:
        with crashing(records("each[1]/work" if status == "interrupted" else "nowhere")):
            tries.run(flow, [1, 2], broken=[2] if status == "failed" else [])


def changed(tries, change):
    return mapped(python(rewritten(tries, 1) if change == "source" else scaling(tries, 10)))


@pytest.mark.parametrize(
    ("status", "change"), [("failed", "source"), ("failed", "data"), ("interrupted", "data"), ("cancelled", "data")]
)
def test_a_change_that_keeps_the_results_says_so(tries, caplog, status, change):
    leave_a_try(tries, status)
    run = tries.run(changed(tries, change), [1, 2])
    assert run.output == [1, 20]
    [note] = run.progress.notes
    assert "1 result from before" in note
    assert ("definition of" if change == "source" else "`factor`") in note


@pytest.mark.parametrize("choice", ["keep", "rerun"])
@pytest.mark.parametrize(
    ("status", "change"),
    [("succeeded", "source"), ("succeeded", "data"), ("interrupted", "source"), ("cancelled", "source")],
)
def test_a_change_in_doubt_is_left_to_the_user(tries, status, change, choice):
    leave_a_try(tries, status)
    with pytest.raises(fanfold.Conflict, match=r'changed.*on_change="keep".*on_change="rerun"'):
        tries.run(changed(tries, change), [1, 2])
    assert tries.calls == []
    output = tries.run(changed(tries, change), [1, 2], on_change=choice).output
    assert output[0] == (1 if choice == "keep" else 10)
    assert (tries.run(changed(tries, change), [1, 2]).output, tries.calls) == (output, [])


def test_retry_always_keeps(tries):
    leave_a_try(tries, "succeeded")
    assert tries.do(lambda engine: engine.retry("r", flow=changed(tries, "source"))).output == [1, 2]


def test_a_map_with_a_changed_closure(tries, caplog):
    tries.map([1, 2], scaling(tries, 1))
    with pytest.raises(fanfold.Conflict, match="`factor`"):
        tries.map([1, 2], scaling(tries, 10))
    assert tries.map([1, 2, 3], scaling(tries, 10), on_change="keep") == [1, 2, 30]
    assert "2 results from before" in caplog.text


def test_rerun_also_reaches_an_item_that_comes_back_later(tries):
    tries.map([1, 2], scaling(tries, 1))
    tries.map([1], scaling(tries, 10), on_change="rerun")
    assert tries.map([1, 2], scaling(tries, 10)) == [10, 20]


def test_a_changed_lambda(tries):
    tries.map([1], lambda number: number + 1)
    with pytest.raises(fanfold.Conflict):
        tries.map([1], lambda number: number + 2)


@dataclass
class Model:
    name: str


class Client:
    pass


async def with_setting(tries, number, setting):
    return await tries.step(number)


@pytest.mark.parametrize(
    "pair", [(1, 2), ([1], [2]), (Path("a"), Path("b")), (date(2030, 1, 1), date(2030, 1, 2)), (Model("a"), Model("b"))]
)
def test_the_data_of_a_partial_counts_as_arguments(tries, pair):
    results = [tries.map([1], partial(with_setting, tries, setting=setting)) for setting in (*pair, *pair)]
    assert results == [["#1"], ["#2"], ["#1"], ["#2"]]


def test_a_client_in_a_partial_does_not_count(tries):
    assert [tries.map([1], partial(with_setting, tries, setting=Client())) for _ in range(2)] == [["#1"]] * 2


def test_a_repeated_map_reads_only_its_latest_tries(tries):
    for count in range(1, 9):
        tries.map(range(count))
    with contextlib.closing(sqlite3.connect(tries.store)) as database:
        marks = [mark for (mark,) in database.execute("SELECT is_superseded FROM tries ORDER BY key")]
    assert marks == [1] * 6 + [0] * 2


POISON = """
    import os, fanfold

    def work(number):
        if number in (1, 3):
            os._exit(9)
        return number

    print(fanfold.map(work, range(5), run_id="r", return_exceptions=True))
"""


def test_a_repeated_map_finds_the_items_that_kill_its_process(folder):
    script = folder.write("script.py", POISON)
    for _ in range(8):
        ended = subprocess.run(
            [sys.executable, script], cwd=folder.path, env=folder.env, capture_output=True, text=True
        )
        if ended.returncode != 9:
            break
    assert (ended.returncode, ended.stdout.count("Crashed")) == (0, 2), ended.stderr
    assert all(part in ended.stdout for part in ("[0, ", ", 2, ", ", 4]"))


def test_resume_always_keeps(tries):
    leave_a_try(tries, "interrupted")
    flow = mapped(python(rewritten(tries, 1)), {"concurrency": 1})
    assert tries.do(lambda engine: engine.resume("r", flow=flow)).output == [1, 20]


def test_fixed_data_counts_in_a_join_of_a_function_that_takes_no_keywords(tmp_path):
    calls = []

    def pay(*amounts, to, fee):
        calls.append((to, fee))

    for to, fee in [(["ada"], 0), (["ada"], 0), (["bob"], 0), (["bob"], 1)]:
        flow = join(partial(pay, to=to, fee=fee), Flow.of(1), Flow.of(2))
        fanfold.run(flow, run_id="r", retry=True, store=tmp_path / "store.db")
    assert calls == [(["ada"], 0), (["bob"], 0), (["bob"], 1)]
