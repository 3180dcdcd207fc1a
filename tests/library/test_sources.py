"""`Flow.pages`, `more`, paths that come from flows, and how the columns of `Flow.rows` find their fields."""

import asyncio
import os
import subprocess
import sys
import threading
from collections import Counter
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

import pydantic
import pytest

import fanfold
from fanfold import Flow, Pool, gather


def output(flow, input=None, **options):
    return fanfold.run(flow, input, store="none", **options).output


# Pages

DAY = date(2026, 1, 2)
PAGES = {None: (((1, 2), Decimal("1.10")), (DAY, 0)), (DAY, 0): ([], 0), 0: ([{b"x"}], None)}
ITEMS = [(1, 2), Decimal("1.10"), {b"x"}]


def fetch(cursor):
    return PAGES[cursor]


async def fetch_later(cursor):
    return PAGES[cursor]


@pytest.mark.parametrize("source", [Flow.pages(fetch), Flow.pages(fetch_later), Flow.pages(fetch, run_in="process")])
def test_items_and_cursors_arrive_as_they_were_returned(source):
    assert output(source.map(repr)) == list(map(repr, ITEMS))
    assert output(source) == ITEMS
    assert output(source.then(len)) == 3
    assert output(source.map(len, batch=2)) == [2, 1]


def test_items_start_before_the_listing_ends_and_a_limit_ends_it():
    started = threading.Event()

    def endless(cursor):
        assert cursor is None or started.wait(10)
        return [cursor], (cursor or 0) + 1

    assert output(Flow.pages(endless).map(lambda item: started.set() or item, limit=3)) == [None, 1, 2]


def test_a_page_takes_the_options_of_a_step():
    calls = Counter()

    def flaky(cursor):
        calls[cursor] += 1
        return [1 // (calls[cursor] - 1)] if cursor else [], None if cursor else "b"

    options = {"retries": lambda cursor: int(cursor == "b"), "retry_delay": 0, "pool": Pool("shop", concurrency=1)}
    assert output(Flow.pages(flaky, **options)) == [1]
    with pytest.raises(fanfold.RunFailed, match="Timeout: page 1"):
        output(Flow.pages(lambda _: asyncio.sleep(9), timeout=0.01))
    assert output(Flow.pages(flaky).map(abs), fakes={"each/pages": ([-4], None)}) == [4]


@pytest.mark.parametrize("page", [None, [1, 2, 3], [1, 2], ("ab", None), ({"a": 1}, None), {"items": [], "next": 1}])
def test_a_page_must_be_a_pair(page):
    with pytest.raises(fanfold.RunFailed, match=r"page 1: lambda must return \(items, next_cursor\)"):
        output(Flow.pages(lambda _: page).map(repr))


def test_a_changed_fetch_is_noticed():
    fanfold.run(Flow.pages(lambda _: ([1], None)).map(abs), run_id="r")
    changed = Flow.pages(lambda _: ([2], None)).map(abs)
    with pytest.raises(fanfold.Conflict, match="each/pages"):
        fanfold.run(changed, run_id="r", retry=True)
    assert fanfold.run(changed, run_id="r", retry=True, on_change="rerun").output == [2]


def test_pages_can_be_written_as_a_file(folder):
    folder.write("shop_pages.py", "def fetch(cursor):\n    return ([-2], None) if cursor else ([-1], 'b')\n")
    code = "import fanfold, shop_pages; print(fanfold.Flow.pages(shop_pages.fetch).map(abs).to_yaml())"
    folder.write("flow.yaml", subprocess.check_output([sys.executable, "-c", code], text=True))
    assert folder.fanfold("run", "flow.yaml").json == [1, 2]


KILLED = """
    import os, sys
    from datetime import date
    import fanfold
    from fanfold import Flow

    def call(value):
        if value in ("e", date(2026, 1, 2)) and not os.path.exists("died"):
            open("died", "w").close()
            os._exit(9)
        print(value, file=sys.stderr)

    def fetch(cursor):
        call(cursor)
        day = cursor.day + 1 if cursor else 1
        return [(day,)], date(2026, 1, day) if day < 4 else None

    def visit(name):
        call(name)
        return name, set("abcdefgh")

    options = {"more": lambda page: page[1], "concurrency": 1}
    if sys.argv[1] == "map":
        print(*(name for name, _ in fanfold.map(visit, iter("c"), run_id="r", **options)))
    else:
        flow = Flow.pages(fetch).map(repr) if sys.argv[1] == "pages" else Flow.of(["c"]).map(visit, **options)
        print(*(each if type(each) is str else each[0] for each in fanfold.run(flow, run_id="r").output))
"""


@pytest.mark.parametrize(
    ("way", "results", "calls"),
    [
        ("pages", "(1,) (2,) (3,) (4,)", "2026-01-02 2026-01-03"),
        ("map", "c a b d e f g h", "e f g h"),
        ("flow", "c a b d e f g h", "e f g h"),
    ],
)
def test_a_killed_run_goes_on_where_it_was(folder, way, results, calls):
    command = [sys.executable, folder.write("killed.py", KILLED), way]
    first, second = (
        subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert (first.returncode, second.stdout.strip(), second.stderr.split()) == (9, results, calls.split())


# More


def by_map(function, items, **options):
    return fanfold.map(function, iter(items), store="none", **options)


def by_stream(function, items, **options):
    return list(fanfold.stream(function, items, store="none", **options))


def by_flow(function, items, **options):
    return output(Flow.of(items).map(function, **options))


def by_each(function, items, **options):
    return output(Flow.of(items).each(lambda item: item.then(function), **options))


@pytest.mark.parametrize("mapped", [by_map, by_stream, by_flow, by_each])
def test_results_give_more_items(mapped):
    def grown(more, function=lambda item: item, items=(1,), **options):
        return mapped(function, list(items), more=more, concurrency=1, **options)

    for kind in (list, tuple, set, iter):
        assert grown(lambda n, kind=kind: kind([2 * n, 2 * n + 1, 1]) if n < 3 else None) == [1, 2, 3, 4, 5]
    assert grown(lambda n: [n + 1], limit=4) == [1, 2, 3, 4]
    assert grown(lambda n: [n + 1], key=lambda n: n % 3) == [1, 2, 3]
    assert grown(lambda _: [(DAY, 1), Decimal(2)]) == [1, (DAY, 1), Decimal(2)]
    assert grown(lambda _: [0, 2], lambda n: 6 // n, tolerate=1) == [6, 3]
    with pytest.raises(fanfold.RunFailed, match=r"more: .* returned one str; return a list"):
        grown(lambda _: "link")
    with pytest.raises(fanfold.InputError, match="more and batch"):
        grown(list, batch=2)
    with pytest.raises(fanfold.InputError, match="more needs a function"):
        grown("$input")


def test_a_repeated_map_runs_only_what_failed_and_what_comes_of_it():
    calls, broken = [], [2]

    def visit(number):
        calls.append(number)
        return 1 // 0 if number in broken else number

    options = {"more": lambda n: [2 * n, 2 * n + 1] if n < 4 else (), "concurrency": 1, "run_id": "r"}
    first = fanfold.map(visit, [1], return_exceptions=True, **options)
    assert [each if type(each) is int else None for each in first] == [1, None, 3, 6, 7]
    calls.clear(), broken.clear()
    for _ in range(2):
        assert sorted(fanfold.map(visit, [1], return_exceptions=True, **options)) == [1, 2, 3, 4, 5, 6, 7]
    assert calls == [2, 4, 5]


# Paths and columns


@dataclass
class Order:
    order_id: int
    note: str | None = None


@pytest.mark.parametrize("kind", [str, Path])
def test_paths_come_from_flows(folder, kind):
    path = Flow.input()
    rows = Flow.rows(path, Order)
    written = rows.each(lambda row: row.then(lambda row: row.order_id), to=path.then(lambda p: kind(f"{p}.jsonl")))
    file = kind(folder.write("a/orders.csv", "Order ID,Note\n1,\n"))
    assert output(rows, file) == [Order(1)]
    assert output(written, file)["count"] == 1
    assert folder.lines("a/orders.csv.jsonl") == ["1"]
    folder.write("a/other.csv", "order_id\n2\n")
    each_file = Flow.paths(Flow.of("a/*.csv")).each(lambda path: Flow.rows(path, Order).map(lambda row: row.order_id))
    assert output(each_file) == [[1], [2]]
    assert output(Flow.of([3]).each(lambda n: n, to=Flow.of(kind("n.json"))))["path"] == "n.json"
    with pytest.raises(fanfold.RunFailed, match="file"):
        output(rows, 7)


class Model(pydantic.BaseModel, extra="forbid"):
    order_id: int
    remark: str | None = pydantic.Field(alias="NOTE")


def total(so_far: int, order: Order):
    return so_far + order.order_id


def test_columns_find_their_fields(folder):
    rows = Flow.rows(folder.write("orders.csv", "Order ID,Note\n1,\n2,b\n"), Order)
    assert output(rows.map(lambda row: row, key=lambda row: row.order_id)) == [Order(1), Order(2, "b")]
    assert output(rows.map(lambda some: [row.order_id for row in some], batch=2, run_in="process")) == [1, 2]
    assert output(rows.each(lambda row: gather(row, row.then(lambda _: 0))))[1] == (Order(2, "b"), 0)
    assert output(rows.reduce(total, 0)) == 3
    assert output(Flow.rows("orders.csv", Model))[0] == Model(order_id=1, NOTE=None)
    assert output(Flow.rows(folder.write("orders.jsonl", '{"orderId": 1}\n'), Order)) == [Order(1)]
    assert output(Flow.rows("orders.csv"))[0].keys() == {"Order ID", "Note"}


def test_an_exact_column_wins_and_an_ambiguous_one_is_refused(folder):
    assert output(Flow.rows(folder.write("a.csv", "Order ID,order_id\n1,2\n"), Order)) == [Order(2)]
    with pytest.raises(fanfold.RunFailed, match="'Order ID' and 'OrderId' both match the field 'order_id' of Order"):
        output(Flow.rows(folder.write("b.csv", "Order ID,OrderId\n1,2\n"), Order).map(lambda row: row))
