"""The builder."""

import asyncio
import operator
import random
import subprocess
import sys
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest
from support.crashes import crashing, records
from support.flows import run_timed
from support.type_checking import mypy, uses_mypy
from support.virtual import run_virtually

import fanfold
from fanfold import Flow, Pool, gather, join


def result(flow, value=None):
    run, _ = run_timed(flow, value)
    assert run.error is None
    return run.output


def after(seconds, value):
    async def step(_):
        await asyncio.sleep(seconds)
        if isinstance(value, Exception):
            raise value
        return value

    return step


@dataclass
class Row:
    id: int
    name: str


def test_any_callable_is_a_step_named_after_it():
    class Shop:
        def price(self, count):
            return count * 3

        async def __call__(self, price):
            return price + 1

    flow = (
        Flow.input(int)
        .then(Shop().price)
        .then(Shop())
        .then(partial(operator.mul, 2))
        .then(lambda n: -n)
        .then(abs, id="last")
    )
    run, _ = run_timed(flow.then(abs), 2)
    assert (run.output, list(run.steps)) == (14, ["price", "Shop", "mul", "step", "last", "abs"])


def test_independent_work_runs_in_parallel_and_shared_work_once():
    calls = []
    base = Flow.input(int).then(lambda n: calls.append(n) or n)
    flow = join(lambda a, b, c: [a, b, c], base, base.then(after(2, "b")), base.then(after(3, "c")))
    run, seconds = run_timed(gather(flow, join(max, base, Flow.of(9))), 1)
    assert (run.output, calls, seconds) == (([1, "b", "c"], 9), [1], pytest.approx(3))


def test_nested_items_see_the_values_around_them():
    rate = Flow.of(10).then(lambda n: n)

    def per_row(row):
        size = row.then(len)
        return row.each(lambda cell: join(lambda c, s, r: c * r + s, cell, size, rate)).reduce(operator.add, 0)

    assert result(Flow.input().each(per_row), [[1, 2], [], [3]]) == [34, 0, 31]


def test_values_come_back_as_their_types(folder):
    def rename(row: Row) -> Row:
        return Row(row.id + 1, row.name.upper())

    rows = Flow.rows(folder.write("rows.csv", "id,name\n1,a\n2,b\n"), Row)
    assert result(rows.map(rename)) == [Row(2, "A"), Row(3, "B")]
    assert result(rows.map(rename).map(lambda row: row.id).reduce(lambda total, n: total + n, 0)) == 5
    assert result(rows.reduce(lambda longest, row: Row(0, longest.name + row.name), Row(0, ""))) == Row(0, "ab")
    assert result(Flow.paths(folder.path / "*.csv").map(lambda path: path.name)) == ["rows.csv"]
    written = result(rows.each(lambda row: row.then(rename), to=folder.path / "out.csv", concurrency=1))
    assert (written["count"], folder.lines("out.csv")) == (2, ["id,name", "2,A", "3,B"])


def test_a_body_or_a_fixed_value_tells_a_lambda_its_type(folder):
    def next_id(row: Flow[Row]) -> Flow[int]:
        return row.then(lambda row: row.id + 1)

    assert result(Flow.rows(folder.write("rows.csv", "id,name\n1,a\n")).each(next_id)) == [2]
    assert result(Flow.of([(Path("a.txt"), 1)]).map(lambda pair: pair[0].stem)) == ["a"]
    assert result(Flow.of({"k": Row(1, "a")}).then(lambda rows: rows["k"].name)) == "a"


def test_text_stays_text():
    texts = {"{{ key }}": ["{{ 1 + 1 }}", "{{{", "a }} b {", "$input"]}
    assert result(Flow.of(texts)) == texts


def test_race_and_quorum():
    def both(query):
        return gather(query.then(after(1, 1)), query.then(after(2, 2)))

    bodies = (
        both,
        lambda q: q.then(after(0, ValueError())),
        lambda q: q.delay(1).then(after(2, "late")),
        lambda q: q.delay(timedelta(seconds=50)),
    )
    run, seconds = run_timed(Flow.input().race(*bodies), 0)
    assert (list(run.output), seconds) == ([1, 2], pytest.approx(2))
    run, seconds = run_timed(Flow.input().quorum(2, *bodies, rest="finish"), 0)
    assert (run.output[1], seconds) == ("late", pytest.approx(50))


@pytest.mark.parametrize(("value", "expected"), [([1], "some"), ([], "none"), ({}, "none"), ("x", "some"), (0, "none")])
def test_branch_runs_one_side_and_judges_as_python_does(value, expected):
    outer = Flow.of("outer")
    flow = Flow.input().branch(
        lambda v: v, lambda _: outer.then(lambda _: "some"), lambda _: outer.then(lambda _: "none")
    )
    run, _ = run_timed(gather(flow), value)
    assert (run.output, len(run.steps)) == ((expected,), 2)


def test_a_loop_in_each_item():
    def collatz(number):
        return number.branch(lambda n: n % 2, lambda n: n.then(lambda n: 3 * n + 1)).then(lambda n: n // 2)

    assert result(Flow.input().each(lambda n: n.loop(collatz, while_=lambda n: n > 2)), [1, 6, 7]) == [1, 2, 2]
    assert run_timed(Flow.of(1).loop(lambda n: n, while_=bool, max_passes=3))[0].error.type == "MaxPasses"


def test_catch_covers_the_work_that_only_its_value_needs():
    def told(failure):
        return failure["node"], failure["type"]

    broken = Flow.input().then(after(0, KeyError("x")), id="broken")
    assert result(broken.then(str).catch(told)) == ("broken", "KeyError")
    assert result(broken.catch(told, LookupError)) == ("broken", "KeyError")
    assert result(gather(broken, Flow.of(1).then(str)).catch(told, "KeyError")) == ("broken", "KeyError")
    assert result(Flow.of([1, 0]).map(lambda n: 1 / n, id="invert").catch(told)) == ("invert", "ZeroDivisionError")
    assert result(broken.catch(told, OSError).catch(lambda _: "outer")) == "outer"
    assert run_timed(gather(broken, broken.then(str).catch(told)))[0].error.address == "broken"


def test_an_approval_and_a_compensation():
    paid = Flow.input(int).then(lambda cents: f"paid {cents}")
    flow = paid.wait("approve", "Ship it?").recover(
        lambda why: join(lambda p, w: f"refund {p}: {w['message']}", paid, why)
    )

    async def scenario():
        async with fanfold.Engine("none") as engine:
            run = await engine.run(flow, 5)
            return run.status, (await engine.signal(run, "approve", fail="fraud")).output

    assert run_virtually(scenario())[0] == ("waiting", "refund paid 5: fraud")


def test_subflows(folder):
    file = folder.write("inner.yaml", 'nodes: {twice: {type: transform, value: "{{ $input * 2 }}"}}')
    assert result(Flow.input().subflow(lambda n: n.then(abs)).subflow(file), -4) == 8


def test_steps_share_a_pool():
    api = Pool("api", concurrency=1)
    flow = gather(*(Flow.input().then(after(1, n), pool=api) for n in range(3)))
    assert run_timed(flow)[1] == pytest.approx(3)


def random_body(dice, depth):
    """A body made at random, beside the plain Python function that computes the same."""
    if not depth or dice.random() < 0.1:
        return dice.choice([(lambda v: v.then(lambda n: n + 1), lambda n: n + 1)] * 3 + [(lambda v: v, lambda n: n)])
    (first, f), (second, g) = random_body(dice, depth - 1), random_body(dice, depth - 1)

    def twice(state):
        return gather(state.then(lambda s: s[0] + 1), first(state.then(lambda s: s[1])))

    return dice.choice(
        [
            (lambda v: second(first(v)), lambda n: g(f(n))),
            (lambda v: join(lambda a, b, c: a + 2 * b - c, first(v), second(v), v), lambda n: f(n) + 2 * g(n) - n),
            (
                lambda v: v.then(lambda n: [n, 1]).each(lambda item: join(operator.add, first(item), v)).then(sum),
                lambda n: f(n) + f(1) + 2 * n,
            ),
            (lambda v: v.race(lambda same: same.delay(9), first), f),
            (lambda v: v.branch(lambda n: n % 2, first, lambda _: second(v)), lambda n: f(n) if n % 2 else g(n)),
            (
                lambda v: v.then(lambda n: [0, n]).loop(twice, while_=lambda s: s[0] < 2).then(lambda s: s[1]),
                lambda n: f(f(n)),
            ),
            (
                lambda v: first(v).then(lambda n: n // (n % 2)).recover(lambda _: second(v)),
                lambda n: f(n) if f(n) % 2 else g(n),
            ),
        ]
    )


@pytest.mark.parametrize("first_seed", range(0, 120, 30))
def test_any_nesting_computes_what_plain_python_does(first_seed):
    for seed in range(first_seed, first_seed + 30):
        body, function = random_body(random.Random(seed), 3)
        assert result(body(Flow.input()), seed) == function(seed), seed


def test_a_long_chain():
    flow = Flow.input()
    for _ in range(1500):
        flow = flow.then(abs)
    assert result(flow, -1) == 1


def escaped():
    inside = []
    Flow.input().each(lambda item: inside.append(item) or item)
    return inside[0].then(str)


@pytest.mark.parametrize(
    ("build", "said"),
    [
        (lambda: 1 if Flow.input() else 0, "`branch`"),
        (lambda: list(Flow.input()), "`each`"),
        (lambda: Flow.input().then(lambda a, b: a), "does not fit"),
        (lambda: Flow.input().then(str, retrys=1), "did you mean 'retries'"),
        (lambda: Flow.input().each(lambda item: item + 1), r"value\.then"),
        (lambda: Flow.input().each(repr), "returned a str"),
        (lambda: Flow.of("abc").map(str), "is text"),
        (lambda: Flow.input().each(lambda item: (item.then(print), item)[1]), "nothing uses the value of 'print'"),
        (lambda: join(max, Flow.input(), 3), r"Flow\.of"),
        (lambda: Flow.input().quorum(3, lambda value: value), "has 1"),
        (lambda: Flow.input().catch(str).workflow, "nothing to cover"),
        (lambda: Flow.input().then(str, id="a").then(str, id="a").workflow, "two nodes"),
        (lambda: Flow.input().then(lambda n: n).to_yaml(), "cannot be imported"),
        (lambda: Flow.input().map(str, tolerat=1), "did you mean 'tolerate'"),
        (lambda: Flow.input().map(str, key=len).to_yaml(), "needs an expression"),
        (lambda: Flow.of([1j]).to_yaml(), "of type complex"),
        (lambda: Flow.of([sys.stdout]), r"the value\[0\].* cannot be pickled"),
        (lambda: Flow.input().branch(bool, lambda value: value, Flow.of(1)), "not a Flow"),
        (escaped, "inside a body"),
    ],
)
def test_misuse_raises_at_once_with_the_fix(build, said):
    with pytest.raises(fanfold.InputError, match=said):
        build()


def test_a_flow_of_closures_resumes_when_it_is_built_and_run_again(tmp_path):
    calls = []

    def build():
        return (
            Flow.input().then(lambda n: calls.append("first") or n).then(lambda n: calls.append("second") or Path("a"))
        )

    with crashing(records("step"), after=True):
        run_timed(build(), 1, tmp_path / "runs.db", run_id="r")
    assert (run_timed(build(), 1, tmp_path / "runs.db", run_id="r")[0].output, calls) == (
        Path("a"),
        ["first", "second"],
    )


def test_a_flow_written_out_runs_on_the_command_line_and_draws_itself(folder):
    folder.write("maths.py", "def add(a, b): return a + b\ndef half(n): return n / 2\ndef is_big(n): return n > 2")
    script = """
        from fanfold import Flow, gather, join
        from maths import add, half, is_big
        total = Flow.input().each(lambda n: join(add, n, n.then(half, timeout="5s"))).reduce(add, 0)
        flow = gather(total.loop(lambda n: n.then(half), while_=is_big), Flow.of(["1e3", "no", "0o7"]))
        open("flow.yaml", "w").write(flow.to_yaml())
        print(flow._repr_markdown_())
    """
    drawn = subprocess.run(
        [sys.executable, folder.write("build.py", script)], cwd=folder.path, capture_output=True, text=True
    )
    assert drawn.stdout.startswith("```mermaid\nflowchart TD"), drawn.stderr
    assert "fanfold.builder.folding:fold" in (folder.path / "flow.yaml").read_text(), "stored runs know it by this name"
    assert folder.fanfold("run", "flow.yaml", "--input", "[2, 6]").json == [1.5, ["1e3", "no", "0o7"]]


TYPED = """
    from typing import assert_type
    import fanfold
    from fanfold import Flow, gather, join

    async def size(text: str) -> int: return len(text)
    def shout(text: str) -> str: return text
    def pair(text: str, size: int) -> bytes: return b""
    def describe(text: Flow[str]) -> Flow[bytes]: return join(pair, text, text.then(size))

    text, texts = Flow.input(str), Flow.input(list[str])
    assert_type(fanfold.run(texts.each(describe)).output, list[bytes])
    assert_type(texts.map(size).reduce(lambda total, n: total + n, 0), Flow[int])
    assert_type(text.race(lambda t: t.then(size), lambda t: t.delay(1).then(len)), Flow[int])
    assert_type(text.quorum(1, describe), Flow[list[bytes]])
    assert_type(text.then(size).catch(lambda failure: failure["message"]), Flow[int | str])
    assert_type(text.branch(size, describe, lambda t: t.then(size)), Flow[bytes | int])
    assert_type(text.loop(lambda t: t.then(shout), while_=lambda t: t.islower()), Flow[str])
    assert_type(gather(text, text.then(size)), Flow[tuple[str, int]])
    assert_type(fanfold.map(size, ["a"], retries=1), list[int])
    assert_type(next(iter(fanfold.stream(shout, ["a"]))), str)

    def sizes(texts: list[str]) -> list[int]: return []
    async def later_sizes(texts: list[str]) -> list[int]: return []

    assert_type(fanfold.map(size, ["a"], return_exceptions=True), list[int | BaseException])
    assert_type(fanfold.map(sizes, ["a"], batch=2, key=lambda text: text.lower()), list[int])
    assert_type(fanfold.map(later_sizes, ["a"], batch=2, cost=len), list[int])
    assert_type(texts.map(later_sizes, batch=2, tolerate=1), Flow[list[int]])
    assert_type(texts.each(lambda batch: batch.then(sizes), batch=2), Flow[list[int]])
    fanfold.map(sizes, ["a"], batch=2, flatten=False, return_exceptions=True)
    text.wait("ask", lambda text: text.upper())

    def page(cursor: int | None) -> tuple[list[str], int | None]: return [], None
    async def later_page(cursor: str | None) -> tuple[tuple[int, ...], None]: return (), None

    assert_type(Flow.pages(page, retries=1).map(size, more=lambda n: {str(n)}), Flow[list[int]])
    assert_type(Flow.pages(later_page), Flow[list[int]])
    assert_type(Flow.rows(text, str).each(describe, to=text, sheet="a").then(lambda file: file["count"]), Flow[int])

    text.then(size).then(shout)  # wrong
    texts.then(size)  # wrong
    Flow.pages(sizes)  # wrong
    Flow.rows(texts)  # wrong
    join(pair, text, text)  # wrong
    texts.each(shout)  # wrong
    text.then(size).each(describe)  # wrong
    fanfold.map(size, [1])  # wrong
    fanfold.map(size, ["a"], batch=2)  # wrong
    fanfold.map(size, ["a"], retrys=1)  # wrong
"""


@uses_mypy
def test_mypy_infers_results_and_rejects_miswiring(folder):
    script = folder.write("typed.py", TYPED)
    checked = mypy(script.name)
    rejected = {int(line.split(":")[1]) for line in checked.stdout.splitlines() if ": error:" in line}
    wrong = {number for number, line in enumerate(script.read_text().splitlines(), 1) if "# wrong" in line}
    assert rejected == wrong, checked.stdout


def test_a_flow_with_a_problem_is_not_written_even_if_python_is_optimising():
    script = "import fanfold; fanfold.Flow.input().delay('soon').to_yaml()"
    ended = subprocess.run([sys.executable, "-B", "-O", "-c", script], capture_output=True, text=True, check=False)
    assert "WorkflowError" in ended.stderr
