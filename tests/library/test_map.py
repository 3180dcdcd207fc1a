"""`fanfold.map`, `amap` and `stream`."""

import asyncio
import contextlib
import copy
import datetime
import enum
import itertools
import logging
import pickle
import sqlite3
import subprocess
import sys
import threading
from collections import namedtuple
from collections.abc import Awaitable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy
import pandas
import pydantic
import pytest
from support.virtual import run_virtually

import fanfold


def double(number):
    return number * 2


async def nap(seconds):
    await asyncio.sleep(seconds)
    return seconds


async def counting(count):
    for number in range(count):
        await asyncio.sleep(0)
        yield number


@pytest.mark.parametrize("count", [0, 1, 1000, 2500])
@pytest.mark.parametrize("make", [range, lambda count: list(range(count)), lambda count: iter(range(count)), counting])
def test_any_iterable_in_order(make, count):
    assert fanfold.map(double, make(count)) == [number * 2 for number in range(count)]


def test_an_iterator_that_works_only_in_its_own_thread():
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        assert fanfold.map(sum, database.execute("VALUES (1, 2), (3, 4), (5, 6)")) == [3, 7, 11]


@dataclass
class Point:
    x: int


def test_items_and_results_keep_their_types():
    def shift(point) -> Point:
        return Point(point.x + 1)

    assert fanfold.map(shift, [Point(1), Point(2)]) == [Point(2), Point(3)]
    assert fanfold.map(lambda path: path.suffix, iter([Path("a.txt")])) == [".txt"]


@dataclass
class Spot(Point):
    file: Path

    def __post_init__(self):
        self.x += 1


class Model(pydantic.BaseModel):
    day: datetime.date


class Corner(enum.Enum):
    TOP = (0, 1)


Pair = namedtuple("Pair", "left right")
MIXED = [
    *(Path("a"), "http://a//b", None, Point(1), Spot(1, Path("b")), {"x": 1}, (), Pair(Path("c"), 1), Corner.TOP),
    *([Path("d"), Path("e")], {"at": datetime.datetime(2020, 1, 2), "n": 1}, Model(day="2020-01-02")),
]


async def one_by_one(items):
    for item in items:
        yield item


@pytest.mark.parametrize("make", [list, iter, one_by_one])
@pytest.mark.parametrize("function", [repr, "{!r}".format, partial(lambda _, item: repr(item), 0)])
def test_any_callable_gets_each_item_as_it_was_given(function, make):
    assert fanfold.map(function, make(MIXED), store="none") == [*map(repr, MIXED)]


def test_an_annotation_makes_more_of_an_item_but_never_less():
    async def show(point: Point):
        return repr(point)

    assert fanfold.map(show, [{"x": 1}, MIXED[4]]) == ["Point(x=1)", repr(MIXED[4])]


def test_items_keep_their_types_in_other_processes():
    def name(path: Path):
        return path.name

    in_processes = partial(fanfold.map, run_in="process", concurrency=1)
    items = [Path("a"), "b", (1,)]
    assert in_processes(repr, items) == [*map(repr, items)]
    assert in_processes(name, iter(items[:2])) == ["a", "b"]
    assert in_processes(repr, iter(items)) == [*map(repr, items)]


def test_an_iterator_may_change_what_it_has_yielded():
    def rows():
        row = {}
        for row["n"] in range(4):
            yield row

    assert fanfold.map(lambda row: row["n"], rows()) == [0, 1, 2, 3]


def test_an_array_is_gone_through_as_by_a_for_loop():
    for items in (numpy.array([[1, 2], [3, 4]]), numpy.array(["2030-01-01"], "datetime64[ns]"), pandas.Series([1.5])):
        assert fanfold.map(repr, items) == [*map(repr, items)]


def test_a_data_frame_gives_its_rows():
    frame = pandas.DataFrame({"x": [1, 2], "at": pandas.to_datetime(["2030-01-01", "2030-01-02"])})
    assert fanfold.map(lambda row: row, frame) == frame.to_dict("records")
    with pytest.raises(fanfold.InputError, match="two columns called 'x'"):
        fanfold.map(repr, frame.set_axis(["x", "x"], axis=1))


def test_a_result_is_what_was_returned_whatever_its_annotation(caplog):
    results = [Point(1), None, Spot(1, Path("a")), {"x": 1}]

    def pick(index) -> Awaitable[Point]:
        return asyncio.sleep(0, results[index])

    assert (fanfold.map(pick, range(4)), caplog.text) == (results, "")


def test_coroutines_as_for_gather_are_refused_with_the_fix():
    with pytest.raises(fanfold.InputError, match="makes the calls itself"):
        fanfold.map(nap, [nap(0), nap(0)])


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda error: pickle.loads(pickle.dumps(error))])
def test_a_failure_can_be_copied_and_pickled(duplicate):
    with pytest.raises(fanfold.RunFailed) as failure:
        fanfold.map(lambda item: 6 // item, [2, 0])
    twin = duplicate(failure.value)
    assert (str(twin), twin.run.error) == (str(failure.value), failure.value.run.error)
    assert twin.run.steps["each[0]/step"].output == 3


def test_a_script_that_forgets_a_stream_still_exits():
    script = "import fanfold, itertools; left = iter(fanfold.stream(abs, itertools.count())); next(left)"
    ended = subprocess.run([sys.executable, "-W", "error", "-c", script], capture_output=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_concurrency_rate_retries_and_timeout():
    def seconds(function, items, **options):
        return run_virtually(fanfold.amap(function, items, store="none", **options))[1]

    async def slow_at_first(item):
        await asyncio.sleep(100 if fanfold.current_step().attempt == 1 else 0)

    assert seconds(nap, [1] * 10, concurrency=5) == pytest.approx(2)
    assert seconds(nap, [1] * 2000, concurrency=2000) == pytest.approx(1)
    assert 4 <= seconds(nap, [0] * 10, rate="2/s") < 4.2
    assert seconds(
        slow_at_first, [1], timeout=datetime.timedelta(seconds=3), retries=1, retry_delay=0
    ) == pytest.approx(3)


def test_the_same_run_id_runs_only_what_is_new_or_failed():
    calls, broken = [], {2}

    def work(item):
        calls.append(item)
        if item in broken:
            raise KeyError(item)
        return item * 10

    with pytest.raises(fanfold.RunFailed, match=r"each\[1\]/work") as failure:
        fanfold.map(work, [1, 2, 3], run_id="job")
    assert isinstance(failure.value.__cause__, KeyError)
    broken.clear(), calls.clear()
    assert (fanfold.map(work, iter([1, 2, 3]), run_id="job"), calls) == ([10, 20, 30], [2])
    assert (fanfold.map(work, [4, 3, 1], run_id="job"), calls) == ([40, 30, 10], [2, 4])
    assert fanfold.map(double, [1], run_id="job") == [2]
    assert sorted(fanfold.stream(work, [1, 5], run_id="job")) == [10, 50]
    assert calls == [2, 4, 5]


def test_a_run_id_of_other_work_is_refused():
    fanfold.run({"nodes": {"go": {"type": "start"}}}, run_id="taken")
    with pytest.raises(fanfold.Conflict, match="another"):
        fanfold.map(double, [1], run_id="taken")


def test_tolerated_failures_give_no_result_and_are_logged(caplog):
    with caplog.at_level(logging.WARNING):
        assert fanfold.map(lambda item: 6 // item, [1, 0, 2], tolerate=1) == [6, 3]
    assert "1 of the items failed" in caplog.text
    assert "ZeroDivisionError" in caplog.text


def test_an_iterable_that_breaks_or_yields_what_cannot_be_pickled_fails_the_run():
    def breaking():
        yield 1
        raise OSError("the disk is gone")

    with pytest.raises(fanfold.RunFailed, match="the disk is gone") as failure:
        fanfold.map(double, breaking())
    assert isinstance(failure.value.__cause__, OSError)
    with pytest.raises(fanfold.RunFailed, match=r"items\[1\] is of type lock"):
        fanfold.map(double, iter([1, threading.Lock()]))


@pytest.mark.parametrize(
    ("function", "items", "options", "said"),
    [
        (double, "abc", {}, "put it in a list"),
        (double, 5, {}, "such as a list"),
        (double, [1, {"a": threading.Lock()}], {}, r"items\[1\]\.a is of type lock"),
        (double, [1], {"key": "id"}, "key needs a function"),
        (double, [1], {"label": nap}, "not an async one"),
        (double, [1], {"batch": 0}, "at least 1"),
        (double, [1], {"rate": "1/s", "pool": fanfold.Pool("api")}, "give the rate to the Pool"),
        (lambda a, b: a, [1], {}, "functools.partial"),
        (lambda: 1, [1], {}, "does not fit"),
        ([1], double, {}, "needs a function"),
        (double, [1], {"retry": 3}, "did you mean 'retries'"),
        (double, [1], {"rate": "fast"}, "20/s"),
        (double, [1], {"concurrency": 0}, "at least 1"),
    ],
)
def test_misuse_raises_at_once_with_the_fix(function, items, options, said):
    with pytest.raises(fanfold.InputError, match=said):
        fanfold.map(function, items, **options)
    assert not Path(".fanfold").exists()


def test_a_closure_in_other_processes():
    factor = 3
    assert fanfold.map(lambda item: item * factor, [1, 2], run_in="process") == [3, 6]


def test_a_progress_bar_only_when_asked_for_or_watched(capsys):
    fanfold.map(double, [1, 2])
    assert capsys.readouterr().err == ""
    fanfold.map(double, [1, 2], progress=True)
    assert capsys.readouterr().err.endswith("double: 2 of 2\n")


def test_a_stream_yields_as_items_finish():
    async def scenario():
        results = [result async for result in fanfold.stream(nap, [3, 1, 2], store="none")]
        stream = fanfold.stream(nap, [2, "x"], tolerate=1, store="none").items()
        return results, [(item.index, item.status, item.output) async for item in stream]

    assert run_virtually(scenario())[0] == ([1, 2, 3], [(1, "failed", None), (0, "succeeded", 2)])


def test_a_stream_does_not_wait_for_an_iterator_to_fill_a_chunk():
    answered = threading.Event()

    async def conversation():
        yield 1
        await asyncio.to_thread(answered.wait, 30)
        yield 2 if answered.is_set() else None

    assert [(result, answered.set()) for result in fanfold.stream(double, conversation())] == [(2, None), (4, None)]


def test_a_stream_that_fails_first_gives_what_succeeded():
    results = []
    with pytest.raises(fanfold.RunFailed):
        results.extend(fanfold.stream(lambda item: 6 // item, [1, 0, 2]))
    assert sorted(results) == [3, 6]


def test_leaving_an_endless_stream_cancels_its_run(folder):
    threads, numbers = threading.active_count(), itertools.count()
    assert len(list(itertools.islice(fanfold.stream(nap, (0 for _ in numbers), run_id="r"), 5))) == 5
    assert (threading.active_count(), next(numbers) < 10_000) == (threads, True)
    assert folder.fanfold("runs", "--json").json[0]["status"] == "cancelled"
    refused = folder.fanfold("resume", "r")
    assert (refused.code, "from a script" in refused.err) == (2, True)
