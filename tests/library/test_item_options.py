"""The options that `map`, `Flow.map` and `Flow.each` share, and `return_exceptions`."""

import asyncio
import os
import threading
from dataclasses import dataclass
from datetime import timedelta

import pytest
from support.flows import run_timed
from support.virtual import run_virtually

import fanfold
from fanfold import Flow, Pool, join
from fanfold.api.outcomes import Lineup, Outcomes
from fanfold.base.pickling import Pickler


def by_map(function, items, **options):
    return fanfold.amap(function, items, store="none", **options)


async def by_flow_map(function, items, **options):
    return (await fanfold.arun(Flow.of(items).map(function, **options), store="none")).output


async def by_each(function, items, **options):
    return (await fanfold.arun(Flow.of(items).each(lambda item: item.then(function), **options), store="none")).output


@pytest.fixture(params=[by_map, by_flow_map, by_each])
def mapped(request):
    """Gives the results, and the seconds that they took on a virtual clock."""
    return lambda *arguments, **options: run_virtually(request.param(*arguments, **options))


async def invert(number):
    return 6 // number


async def invert_all(numbers):
    return tuple(6 // number for number in numbers)


def test_batches_line_up_with_items_unless_told_not_to(mapped):
    assert mapped(invert_all, [1, 2, 3], batch=2)[0] == [6, 3, 2]
    assert mapped(invert_all, [1, 2, 3], batch=2, flatten=False)[0] == [(6, 3), (2,)]
    assert mapped(len, [1, 2, 3], batch=2)[0] == [2, 1]
    assert mapped(invert_all, [[1, 2], [3], [0]], flatten=True, limit=2)[0] == [6, 3, 2]


def test_failed_items_are_labelled_tolerated_and_written(mapped, folder):
    assert mapped(invert, [1, 0], tolerate=1, errors_to=folder.path / "bad.jsonl")[0] == [6]
    assert "ZeroDivisionError" in folder.lines("bad.jsonl")[0]
    with pytest.raises(fanfold.RunFailed, match=r"\(item number 0\)"):
        mapped(invert, [1, 0], label=lambda number: f"number {number}")
    with pytest.raises(fanfold.RunFailed, match="ExpressionError: label: the function lambda failed: KeyError"):
        mapped(invert, [1], label=lambda number: {}[number])


def test_a_cost_is_a_function_of_the_value(mapped):
    pool = Pool("api", rate="6/s")
    assert mapped(invert, [1] * 3, pool=pool, cost=lambda number: number)[1] < 1
    assert 2 <= mapped(invert, [6] * 3, pool=pool, cost=lambda number: number)[1] < 2.2


@dataclass
class Row:
    id: int


def test_functions_for_settings_get_what_their_step_does(folder):
    rows = Flow.rows(folder.write("rows.csv", "id\n0\n"), Row)
    assert run_timed(rows.map(lambda row: 1 / row.id, label=lambda row: f"row {row.id + 1}"))[0].error.item == "row 1"

    async def nap(seconds, row):
        await asyncio.sleep(seconds)

    slow = join(
        nap, Flow.of(9), Flow.of(Row(2)), timeout=lambda _, row: timedelta(seconds=row.id), retries=lambda *_: 0
    )
    run, seconds = run_timed(slow)
    assert (run.error.type, seconds) == ("Timeout", pytest.approx(2))
    asking = Flow.of(Row(3)).delay(lambda row: row.id).wait("ask", lambda row: f"{{{{ {row} }}}}")
    run, seconds = run_timed(asking)
    assert ([wait.message for wait in run.progress.waits], seconds) == (["{{ Row(id=3) }}"], pytest.approx(3))


def test_a_flow_is_portable_only_if_the_functions_for_its_settings_are():
    assert Flow.input().map(abs, key=repr).workflow.definition.is_portable
    assert not Flow.input().map(abs, key=lambda item: item).workflow.definition.is_portable


def test_the_builders_own_nodes_are_noted():
    flow = fanfold.gather(Flow.input().map(abs), Flow.of(1).wait("ask")).catch(repr)
    workflow = flow.workflow
    assert workflow.plan.nodes.keys() - workflow.definition.built.builder_nodes == {"each", "abs", "ask", "repr"}


def kinds(results):
    return [type(each) if isinstance(each, BaseException) else each for each in results]


@pytest.mark.parametrize("run_in", ["thread", "process"])
def test_a_failed_items_place_holds_its_exception(run_in, caplog):
    options = {"return_exceptions": True, "run_in": run_in, "run_id": "r"}
    for _ in range(2):
        assert kinds(fanfold.map(lambda n: 6 // n, [1, 0, "x", 2], **options)) == [6, ZeroDivisionError, TypeError, 3]
    assert caplog.text == ""


def test_a_failed_batch_has_an_exception_for_each_member():
    options = {"batch": 2, "return_exceptions": True}
    items, failed = [1, 0, 1, threading.Lock(), 2, 3], ZeroDivisionError
    assert kinds(fanfold.map(invert_all, iter(items), **options)) == [failed, failed, 6, ValueError, 3, 2]
    assert kinds(fanfold.stream(invert_all, [1, 0, 2], concurrency=1, **options)) == [failed, failed, 3]
    (batch,) = fanfold.stream(invert_all, [1, 2], batch=2).items()
    assert (batch.item, batch.output) == ([1, 2], (6, 3))


def test_outcomes_are_in_the_items_order_however_they_were_batched():
    lineup, failure = Lineup(Outcomes(True, True, True), Pickler(".")), KeyError()
    lineup.note_order(["a", "new", "b"])
    earlier = fanfold.Item(0, "each[0]", ["a", "b"], "succeeded", ["A", "B"], None)
    asyncio.run(lineup.add([earlier, fanfold.Item(1, "each[1]", ["new"], "failed", None, {}, exception=failure)]))
    assert lineup.results() == ["A", failure, "B"]


def test_a_failure_that_raised_nothing_gets_a_fitting_exception():
    results, _ = run_virtually(by_map(asyncio.sleep, [0, 9], timeout=1, return_exceptions=True))
    assert kinds(results) == [None, TimeoutError]
    (crash,) = fanfold.map(os._exit, [3], run_in="process", return_exceptions=True)
    assert isinstance(crash, fanfold.FanfoldError) and str(crash).startswith("Crashed: ")


def test_a_stream_writes_its_failed_items(folder):
    assert list(fanfold.stream(invert, [0, 1], tolerate=1, errors_to="bad.jsonl")) == [6]
    assert len(folder.lines("bad.jsonl")) == 1


@pytest.mark.parametrize("run_in", ["thread", "process"])
def test_a_batch_with_the_wrong_number_of_results_fails(run_in):
    options = {"batch": 2, "return_exceptions": True, "run_in": run_in}
    results = fanfold.map(lambda numbers: [number for number in numbers if number], [1, 0, 2, 3], **options)
    assert kinds(results) == [ValueError, ValueError, 2, 3]
    assert "returned a list of 1 for a batch of 2" in str(results[0])
    assert kinds(fanfold.map(len, [1], **options)) == [ValueError]
    assert fanfold.map(len, [1], flatten=False, **options) == [1]
