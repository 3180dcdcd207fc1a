"""The budget stops every blow-up, and lets honest work through."""

import random
import subprocess
import sys

import pytest

from fanfold.expr import ExpressionError, closures, compile_template, evaluation

DATA = {"few": list(range(60)), "many": list(range(10_000))}
SHARED = "few.reduce(a => [a, a], [1])"


@pytest.fixture
def small_budget(monkeypatch):
    """Using up the real budget takes seconds. One test does, and the rest have a hundredth of it."""
    for module in (evaluation, closures):
        monkeypatch.setattr(module, "OPERATIONS", module.OPERATIONS // 100)


@pytest.mark.usefixtures("small_budget")
@pytest.mark.parametrize(
    "source",
    [
        "many.map(a => many.map(b => a + b))",
        "many.map(a => many.map(String))",
        "many.map(a => many)",
        "many.some(a => many.includes(-1))",
        "many.some(a => many.slice().length < 0)",
        "many.some(a => many.join() === '')",
        "many.some(a => many.sort((x, y) => y - x) === 0)",
        "many.some(a => many.sort((x, y) => x + y) === 0)",
        "['é'.repeat(1e5)].map(text => many.map(a => text.length))",
        "['a'.repeat(1e5)].map(text => many.map(a => text.includes('b')))",
        "[10 ** 3999].map(huge => many.map(a => huge % 7))",
        "[10 ** 3999].map(huge => many.map(a => huge + a))",
        "[Object.fromEntries(many.map(a => [a, a]))].map(o => many.some(a => ({a, ...o}).a < 0))",
        r"('a' + '\u0301\u0327'.repeat(1e4)).normalize()",
        SHARED,
        f"{SHARED}.flat(99)",
        f"String({SHARED})",
        f"JSON.stringify({SHARED})",
        f"{SHARED} === {SHARED}",
        f"[{SHARED}].includes({SHARED})",
    ],
)
def test_too_many_operations(source, evaluate):
    with pytest.raises(ExpressionError, match="500,000 operations"):
        evaluate(source, **DATA)


def test_the_real_budget_of_operations(evaluate):
    with pytest.raises(ExpressionError, match="50,000,000 operations"):
        evaluate("many.some(a => many.some(b => many.some(c => c < 0)))", **DATA)


MEASURE = """
import resource, sys, types
from fanfold.expr import ExpressionError, compile_expression
scope = types.SimpleNamespace(variables={"few": list(range(60)), "many": list(range(10_000))})
for source in sys.argv[1:]:
    try:
        compile_expression(source).evaluate(scope)
    except ExpressionError as error:
        print(error)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10))
"""


def test_too_large():
    sources = [
        "'x'.repeat(1e10)",
        "'x'.padStart(1e10)",
        "few.reduce(s => s + s, 'x')",
        "few.reduce(s => `${s}${s}`, '😀')",
        "few.reduce(s => [...s, ...s], [1]).length",
        "many.join('x'.repeat(1e6))",
        "['x'.repeat(1e6)].map(s => many.map(a => s))",
        "['x'.repeat(1e6)].map(s => many.map(a => s + a).length)",
        "'x'.repeat(1e8).split('')",
        "'a'.repeat(1e5).replaceAll('a', '$`')",
        "'a'.repeat(1e5).replaceAll('a', 'b'.repeat(1e5))",
        "Array.from({length: 1e9})",
        "JSON.parse('[' + '[],'.repeat(2e7) + '1]')",
    ]
    # A program starts with the peak of the process that it replaces, so a small one has to stand in between.
    shell = ["sh", "-c", '"$@" || exit', "sh"]
    done = subprocess.run([*shell, sys.executable, "-c", MEASURE, *sources], capture_output=True, text=True, check=True)
    *errors, peak_megabytes = done.stdout.splitlines()
    assert ["256 MB" in error for error in errors] == [True] * len(sources)
    assert int(peak_megabytes) < 256 + 100  # The interpreter needs some too.


def test_large_data_counts_in_an_expression_without_functions(evaluate, scope):
    text = "x" * 30_000_000
    assert len(evaluate("$input + $input", text)) == 60_000_000
    with pytest.raises(ExpressionError, match="256 MB"):
        evaluate("[" + "$input + 1," * 100 + "]", text)
    with pytest.raises(ExpressionError, match="256 MB"):
        compile_template("{{ $input }}" * 100).evaluate(scope(text))


@pytest.mark.parametrize(
    ("source", "limit"),
    [
        ("few.reduce(n => n * n, 3)", "4,000 digits"),
        ("9 ** 9 ** 9", "4,000 digits"),
        ("Number('9'.repeat(5000))", "4,000 digits"),
        ("many.reduce(a => [a], [])", "200 deep"),
        ("many.reduce(a => [a], []).flat(Infinity)", "200 deep"),
        ("JSON.stringify(many.reduce(a => ({a}), 1))", "200 deep"),
        ("many.reduce(a => [a], []) === many.reduce(a => [a], [])", "200 deep"),
        ("JSON.parse('['.repeat(201) + ']'.repeat(201))", "200 deep"),
        ("JSON.parse('['.repeat(1e5) + ']'.repeat(1e5))", "200 deep"),
    ],
)
def test_other_limits(source, limit, evaluate):
    with pytest.raises(ExpressionError, match=limit):
        evaluate(source, **DATA)


def test_a_million_items(evaluate):
    numbers = random.Random(1).choices(range(10**6), k=10**6)
    source = "$input.map(x => x * 2).filter(x => x > 9).sort((a, b) => b - a).reduce((a, x, i) => a + x * i, 0)"
    ordered = sorted((x * 2 for x in numbers if x * 2 > 9), reverse=True)
    assert evaluate(source, numbers) == sum(x * i for i, x in enumerate(ordered))


@pytest.mark.parametrize(
    ("source", "length"),
    [
        ("many.reduce((all, x) => [...all, x], [])", 10_000),
        ("many.reduce((all, x) => all + '1234567890', '')", 100_000),
        ("Object.keys(many.slice(6000).reduce((all, x) => ({...all, [x]: x}), {}))", 4000),
        ("many.filter(x => 'x'.repeat(1e5).length)", 10_000),
    ],
)
def test_memory_that_is_no_longer_held_does_not_count(source, length, evaluate):
    assert len(evaluate(source, **DATA)) == length


@pytest.mark.usefixtures("small_budget")
def test_each_evaluation_has_its_own_budget(evaluate):
    for _ in range(10):
        assert evaluate("many.filter(x => x < 5).length", **DATA) == 5
