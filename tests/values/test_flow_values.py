"""Each operation of a `Flow` keeps values exact, in its own process and in one that has only the store."""

import math
import sqlite3
import subprocess
import sys
from contextlib import closing
from decimal import Decimal

import numpy
import pydantic
import pytest
from support.flows import run_timed

import fanfold
from fanfold import Flow, gather
from fanfold.base.forms import json_form


def result(flow):
    return fanfold.run(flow, store="none").output


def python_in(folder, script):
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder.path, env=folder.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_every_operation_passes_a_value_on_as_it_is(folder):
    value = {"{{ a }}": ("{{ 1 }}", Decimal("1.10"), b"\xff", {1: 1j})}
    fixed, file = Flow.of(value), folder.write("inner.yaml", "nodes: {pass: {type: end}}")
    flows = [
        fixed.delay(0).subflow(file),
        fixed.race(lambda same: same),
        fixed.quorum(1, lambda same: same).then(lambda results: results[0]),
        gather(fixed.then(lambda same: same), Flow.of(1).then(abs)).catch(repr).then(lambda pair: pair[0]),
        Flow.of(0).then(lambda zero: 1 / zero).catch(lambda _: value),
        Flow.of([]).reduce(max, value),
        gather(fixed).each(lambda same: same).reduce(lambda _, item: item, None),
    ]
    assert result(gather(*flows)) == (value,) * len(flows)


@pytest.mark.parametrize(
    "verdict", [Decimal(0), Decimal(1), numpy.False_, numpy.True_, (), (0,), set(), math.nan, b"", 0j]
)
def test_a_condition_holds_as_it_does_in_python(verdict):
    assert result(Flow.of(0).branch(lambda _: verdict, lambda zero: zero.then(lambda _: 1))) == bool(verdict)
    passes = Flow.of(0).loop(lambda count: count.then(lambda n: n + 1), while_=lambda n: n == 0 and verdict)
    assert result(passes) == bool(verdict)


def test_a_condition_that_is_neither_true_nor_false_fails():
    error = run_timed(Flow.of(numpy.arange(2)).branch(lambda same: same, lambda same: same))[0].error
    assert "gave a ndarray, not true or false" in error.message


def test_only_equal_constants_make_the_same_workflow():
    def definition(value):
        return Flow.of(value).workflow.definition

    assert definition({"a", "b", (1, 2)}).says_the_same_as(definition({(1, 2), "b", "a"}))
    for one, other in [((1,), [1]), (Decimal(1), "1"), (1, True), (1j, 2j)]:
        assert not definition(one).says_the_same_as(definition(other))


def test_a_set_in_a_model_has_the_same_form_in_every_process():
    class Tagged(pydantic.BaseModel):
        tags: dict[str, list[set[str]]] = pydantic.Field(serialization_alias="Tags")

    assert json_form(Tagged(tags={"a": [set("qwertyuiop")]})) == {"Tags": {"a": [sorted("qwertyuiop")]}}


SHOP = """
    from dataclasses import dataclass
    from decimal import Decimal
    from fanfold import Flow, gather, join

    @dataclass
    class Order:
        total: Decimal

    def place(total): return Order(total)
    def is_paid(order): return order.total
    def ask(pair): return f"Ship {pair}?"
    def ship(order, pair, answer): return repr((order, pair, answer))

    order = Flow.of(Decimal(0)).then(place)
    pair = gather(order, Flow.of({1j}))
    flow = join(ship, order.branch(is_paid, lambda _: Flow.of("paid")), pair, pair.wait("approve", ask))
"""
SHIPPED = "(Order(total=Decimal('0')), (Order(total=Decimal('0')), {1j}), 'yes')"
START = "import fanfold, shop; print(fanfold.run(shop.flow, run_id='r').status)"


def test_a_command_goes_on_with_a_flow_exactly(folder):
    folder.write("shop.py", SHOP)
    assert python_in(folder, START) == "waiting"
    assert "Ship (Order(total=Decimal('0')), {1j})?" in folder.fanfold("show", "r").out
    assert folder.fanfold("signal", "r", "approve", "--data", '"yes"').json == SHIPPED
    assert folder.fanfold("retry", "r", "--rerun", "ship").json == SHIPPED


def test_a_flow_with_a_fixed_value_of_the_scripts_class_needs_the_script(folder):
    script = "import fanfold\nclass Own: ...\nfanfold.run(fanfold.Flow.of(Own()).wait('ask'), run_id='r')"
    python_in(folder, script)
    assert "only its own script" in folder.fanfold("resume", "r").err


def test_a_moved_projects_values_load(folder):
    folder.write("old/shop.py", SHOP)
    python_in(folder, f"import os; os.chdir('old'); {START}")
    (folder.path / "old").rename(folder.path / "new")
    script = """if True:
        import asyncio, os
        os.chdir("new")
        import fanfold, shop

        async def main():
            async with fanfold.Engine() as engine:
                run = await engine.resume("r", flow=shop.flow)
                print((await engine.signal(run, "approve", "yes")).output)

        asyncio.run(main())
    """
    assert python_in(folder, script) == SHIPPED


def test_a_renamed_class_is_an_error_that_names_the_step_and_the_fix(folder):
    folder.write("shop.py", SHOP)
    python_in(folder, START)
    folder.write("shop.py", SHOP.replace("Order", "Purchase"))
    refused = folder.fanfold("resume", "r")
    assert refused.code and "result of place no longer loads" in refused.err and "--rerun place" in refused.err
    folder.fanfold("retry", "r", "--rerun", "place")
    assert folder.fanfold("signal", "r", "approve", "--data", '"yes"').json == SHIPPED.replace("Order", "Purchase")


@pytest.mark.parametrize("make", [bytes, bytes.hex])
def test_a_large_value_is_stored_once(tmp_path, make):
    def size_after(steps, tries):
        store = tmp_path / f"{steps}.db"
        flow = Flow.input().then(lambda seed: make(numpy.random.default_rng(seed).bytes(1 << 20)))
        for _ in range(steps):
            flow = flow.then(lambda same: same)
        for _ in range(tries):
            assert fanfold.run(flow.then(len), 1, store=store, run_id="r", retry=True).output >= 1 << 20
        with closing(sqlite3.connect(store)) as database:
            database.execute("VACUUM")
        return store.stat().st_size

    assert size_after(steps=5, tries=3) < size_after(steps=0, tries=1) + 200_000


def test_a_large_result_is_stored_once_for_all_tries(tmp_path):
    flow, store = Flow.input().then(lambda count: list(range(count))), tmp_path / "runs.db"
    for _ in range(4):
        assert len(fanfold.run(flow, 150_000, store=store, run_id="r", retry=True).output) == 150_000
    with closing(sqlite3.connect(store)) as database:
        database.execute("VACUUM")
    assert store.stat().st_size < 800_000  # Compressed, each copy takes about 400,000 bytes.
