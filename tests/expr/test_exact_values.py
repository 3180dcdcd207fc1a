"""An expression sees the JSON form of a value that it looks at, and leaves one that it passes on exact."""

import dataclasses
import datetime
import enum
import math
import os
import random
from decimal import Decimal
from pathlib import PurePosixPath

import numpy as np
import pydantic
import pytest
from expr.test_against_node import FORMS, generate, some_value

from fanfold.base import limits
from fanfold.base.exact import Exact, carry, form_of, load
from fanfold.base.pickling import Pickler
from fanfold.base.values import encode
from fanfold.expr import ExpressionError, compile_expression, compile_template, functions, is_truthy, to_text
from fanfold.expr.evaluation import Evaluation, weigh

PICKLER = Pickler(".")
PRICE, DAY = Decimal("1.10"), datetime.date(2026, 1, 2)


@dataclasses.dataclass
class Pair:
    a: object
    b: object


class Model(pydantic.BaseModel):
    a: object


class Level(enum.IntEnum):
    NONE = 0
    LOW = 1
    HIGH = 2


class Word(enum.Enum):
    EMPTY = ""
    A = "a"
    LENGTH = "length"


class Opaque:
    pass


def exact(value):
    return carry(value, PICKLER)


def twin(rng, value):
    """Return a Python value of another type, whose form is the given value or one of its kind."""
    if type(value) is list:
        items = [rng.choice([item, twin(rng, item)]) for item in value]
        return set(value) if all(type(item) is str for item in value) and rng.random() < 0.5 else tuple(items)
    if type(value) is dict:
        members = {int(key) if key in ("1", "7") else key: twin(rng, member) for key, member in value.items()}
        return rng.choice([members, members, Pair(members.get("a"), members.get("b")), Model(a=value.get("a"))])
    if type(value) is str:
        return rng.choice([*[np.str_(value)] * 5, *Word, PRICE, DAY, value.encode()])
    if type(value) is int:
        return rng.choice([np.int64(value), Level(value % 3)])
    return math.nan if value is None else np.array(value)[()]


def with_twins(rng, value):
    if rng.random() < 0.6:
        return exact(twin(rng, value))
    if type(value) is list:
        return [with_twins(rng, item) for item in value]
    return {key: with_twins(rng, member) for key, member in value.items()} if type(value) is dict else value


def outcome(function, *arguments):
    try:
        return encode(function(*arguments))
    except ExpressionError as error:
        return str(error)


def agree(scope, template, data, whole=None):
    """Assert that exact values and their forms give the same answer or the same error, and say if it is an answer."""
    scopes = [scope(whole or data, data), scope(form_of(whole or data), form_of(data))]
    for each in scopes:
        each.secrets["KEY"] = "hidden"
    for function in (template.evaluate, template.late_inputs):
        assert outcome(function, scopes[0]) == outcome(function, scopes[1]), data
    return type(outcome(template.evaluate, scopes[1])) is bytes


@pytest.fixture
def rng():
    return random.Random(int(os.environ.get("SEED", 1)))


@pytest.fixture
def pools(rng):
    return {kind: [with_twins(rng, some_value(rng, kind)) for _ in range(60)] for kind in FORMS}


def test_generated_expressions_see_forms(rng, pools, scope):
    names = {f"a_{kind}": kind for kind in FORMS} | {f"$input.a_{kind}": kind for kind in FORMS}
    for _ in range(1500):
        source, _ = generate(rng, rng.choice(list(FORMS)), rng.randint(1, 3), names)
        data = {f"a_{kind}": rng.choice(pool) for kind, pool in pools.items()}
        agree(scope, compile_expression(source), data, exact(load(data)) if rng.random() < 0.2 else None)


def calls_of(name, builtin, written):
    for count in range(builtin.least, min(builtin.most, 3) + 1):
        for callback in ("x => x", "(x, y) => x ?? y", "x => z", "Number", "(x, y) => y - x"):
            arguments = ["p", "q", "r"][:count]
            if (position := functions.CALLBACK_POSITIONS.get(name, count)) < count:
                arguments[position] = callback
            yield f"{written}({', '.join(arguments)})"


def test_every_function_and_method_sees_forms(rng, pools, scope):
    pools["text"] += [exact(Decimal("0.5")), exact(Word.A)]
    pools["list"] += [exact((("a", PRICE), [Level.LOW, DAY]))] * 10
    owners = {str: "text", list: "list", int: "number", float: "number", bool: "boolean", dict: "object"}
    cases = [(name, builtin, name, "any") for name, builtin in functions.FUNCTIONS.items()]
    for name, by_type in functions.METHODS.items():
        cases += [(name, builtin, f"owner.{name}", owners[kind]) for kind, builtin in by_type.items()]
    kinds = [*pools, "number", "number", "text", "text"]
    for name, builtin, written, owner in cases:
        answers = 0
        for source in dict.fromkeys(calls_of(name, builtin, written)):
            template = compile_expression(source)
            for _ in range(60):
                data = {key: rng.choice(pools[rng.choice(kinds)]) for key in "pqrz"}
                answers += agree(scope, template, data | {"owner": rng.choice(pools[owner])})
        assert answers, written


OTHER_SOURCES = [
    *(f"p {symbol} q" for symbol in ("+", "-", "**", "<", "==", "===", "in", "??", "&&")),
    *("+p", "p[q]", "p?.[q]", "p.trim", "p.hasOwnProperty", "p.a.hasOwnProperty", "Math.max(...p)", "({[p]: q, ...q})"),
    *("[p].map(({a, ...rest}) => [a, rest])", "[p].map(([a, ...rest]) => [a, rest])", "Array.from({length: p})"),
    *("[p, q].reduce(Math.max)", "[p, q].sort()", "[p, q].sort((a, b) => a.localeCompare(b))"),
    *("[p, q].sort((a, b) => a < b ? -1 : 1)", "[[p, q, p]].map(all => all.map(x => all.indexOf(x)))"),
    *("[$secret.KEY, p == q, p in q]", "[$secret.KEY, p.a, p[0], q.length]"),
]


@pytest.mark.parametrize(
    ("text", "form"),
    [
        *((f"{{{{ {source} }}}}", "text") for source in OTHER_SOURCES),
        *((text, form) for text in ("{{ p }}", "{{ p }}/{{ q }}") for form in ("text", "url", "path")),
    ],
)
def test_other_syntax_sees_forms(text, form, rng, pools, scope):
    template = compile_template(text, form=form)
    for _ in range(150):
        agree(scope, template, {key: rng.choice(pools[rng.choice(list(pools))]) for key in "pq"})


def test_exported_functions_see_forms(pools):
    for pool in pools.values():
        for value in pool:
            assert is_truthy(value) is is_truthy(form_of(value))
            assert outcome(to_text, value) == outcome(to_text, form_of(value))


PASSING_ON = [
    *("x", "$input.a", "$input.b[0]", "[x][0]", "({...$input, c: 1}).a", "[...$input.b][0]", "x ?? 1", "null ?? x"),
    *("true ? x : 1", "0 || x", "xs.map(y => y)[0]", "xs.filter(y => y != null)[0]", "xs.find(y => y !== null)"),
    *("xs.slice(0)[0]", "[].concat(x)[0]", "[].concat(xs)[0]", "xs.at(0)", "xs.reverse()[1]", "[xs].flat(2)[0]"),
    *("xs.flatMap(y => y)[0]", "xs.reduce(y => y)", "[1].reduce(y => y, x)", "[1].reduceRight(y => y, x)"),
    *("[1].with(0, x)[0]", "[].toSpliced(0, 0, x)[0]", "xs.sort((a, b) => 0)[0]", "Array.from(xs)[0]"),
    *("Object.values($input)[0]", "Object.fromEntries(Object.entries($input)).a", "Object.assign({}, $input).a"),
    *("Object.groupBy(xs, y => 'k').k[0]", "[$input].map(({b: [y]}) => y)[0]"),
]


@pytest.mark.parametrize("source", PASSING_ON)
@pytest.mark.parametrize("value", [PRICE, Pair(DAY, 1), Opaque()], ids=lambda value: type(value).__name__)
def test_what_is_passed_on_stays_exact(source, value, evaluate):
    answer = load(evaluate(source, exact(Pair(value, (value,))), x=exact(value), xs=exact((value, 1))))
    assert type(answer) is type(value)
    assert type(value) is Opaque or answer == value


@pytest.mark.parametrize("comparison", ["", "(a, b) => a < b ? -1 : 1", "(a, b) => Number(a) - Number(b) + 0"])
@pytest.mark.parametrize("items", [(Decimal(2), PRICE), (Level.HIGH, Level.LOW)])
def test_sorted_items_stay_exact(comparison, items, evaluate):
    assert repr(load(evaluate(f"$input.sort({comparison})", exact(items)))) == repr(sorted(items))


def test_a_whole_url_or_path_is_text(scope):
    data = scope(exact(PurePosixPath("out/a")))
    assert [compile_template("{{ $input }}", form=form).evaluate(data) for form in ("url", "path")] == ["out/a"] * 2
    assert compile_template("{{ $input }}").evaluate(data) is data.input


@pytest.mark.parametrize(
    "source",
    ["x + 1", "-x", "!x", "x.a", "x === 1", "`${x}`", "[...x]", "typeof x", "[x].join()", "JSON.stringify($input)"],
)
def test_needing_content_that_has_no_form_names_the_type(source, evaluate):
    with pytest.raises(ExpressionError, match=r"cannot evaluate .* is of type Opaque"):
        evaluate(source, exact(Pair(Opaque(), 1)), x=exact(Opaque()))


def test_text_needs_a_form(scope):
    value = exact(Opaque())
    for form in ("url", "path"):
        with pytest.raises(ExpressionError, match=r"`\$input`: a value is of type Opaque"):
            compile_template("{{ $input }}", form=form).evaluate(scope(value))
    for function in (to_text, is_truthy):
        with pytest.raises(ExpressionError, match="of type Opaque"):
            function(value)


def test_the_rest_of_a_value_needs_no_form(evaluate):
    source = "[$input.b, $input.a == null, $input.a === null, !$input, Object.keys($input)]"
    assert evaluate(source, exact(Pair(Opaque(), 1))) == [1, False, False, False, ["a", "b"]]
    rows = exact([Pair(2, Opaque()), Pair(1, Opaque())])
    assert evaluate("$input.sort((x, y) => x.a - y.a || x.b - y.b).map(x => x.a)", rows) == [1, 2]


def test_a_list_too_large_for_a_form_is_still_flattened(evaluate, monkeypatch):
    monkeypatch.setattr(limits, "OUTPUT_BYTES", 10)
    assert load(evaluate("[$input].flat()", exact((PRICE,) * 5))) == [PRICE] * 5


def test_a_value_that_no_longer_loads(evaluate, scope):
    lost = Exact(b"cgone_module\nGone\n.", b'{"a":1}', None, PICKLER)
    assert evaluate("[$input ?? 1].flat()", lost) == [lost]
    assert to_text(lost) == '{"a":1}'
    with pytest.raises(ExpressionError, match=r"no longer loads .*gone_module.*--rerun"):
        evaluate("$input.a", lost)
    assert compile_expression("$secret.KEY + $input.a").late_inputs(scope(lost)) == [None]


def test_an_exact_value_weighs_as_much_as_its_form(evaluate):
    value = exact(("a" * limits.MB,))
    assert weigh(Evaluation(), value) == len(value.form)
    with pytest.raises(ExpressionError, match="size budget"):
        evaluate("Array.from({length: 300}, () => $input)", value)
