"""`fanfold.map`, `amap` and `stream`."""

import asyncio
import contextlib
import itertools
import logging
import sqlite3
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.virtual import run_virtually

import fanfold


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FANFOLD_STORE", raising=False)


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


def test_concurrency_rate_retries_and_timeout():
    def seconds(function, items, **options):
        return run_virtually(fanfold.amap(function, items, store="none", **options))[1]

    async def slow_at_first(item):
        await asyncio.sleep(100 if fanfold.current_step().attempt == 1 else 0)

    assert seconds(nap, [1] * 10, concurrency=5) == pytest.approx(2)
    assert seconds(nap, [1] * 2000, concurrency=2000) == pytest.approx(1)
    assert 4 <= seconds(nap, [0] * 10, rate="2/s") < 4.2
    assert seconds(slow_at_first, [1], timeout=3, retries=1, retry_delay=0) == pytest.approx(3)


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


def test_an_iterable_that_breaks_or_yields_what_is_not_json_fails_the_run():
    def breaking():
        yield 1
        raise OSError("the disk is gone")

    with pytest.raises(fanfold.RunFailed, match="the disk is gone") as failure:
        fanfold.map(double, breaking())
    assert isinstance(failure.value.__cause__, OSError)
    with pytest.raises(fanfold.RunFailed, match=r"items\[1\] is of type object"):
        fanfold.map(double, iter([1, object()]))


@pytest.mark.parametrize(
    ("function", "items", "options", "said"),
    [
        (double, "abc", {}, "put it in a list"),
        (double, 5, {}, "such as a list"),
        (double, [1, {2}], {}, r"items\[1\] is of type set"),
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
