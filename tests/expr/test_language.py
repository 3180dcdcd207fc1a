"""Names, the differences from JavaScript, error messages, and what cannot be reached."""

import random
import subprocess
import sys

import pytest

from fanfold.base.forms import to_json
from fanfold.base.values import encode
from fanfold.expr import (
    ExpressionError,
    ExpressionSyntaxError,
    Read,
    compile_expression,
    compile_template,
    functions,
    is_truthy,
)


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        ("[$input, $acc, $item, $index, current_item, current_index]", ["in", "so far", 21, 3, 21, 3]),
        ("[n, $var.n, $var.missing, $var]", [1, 1, None, {"n": 1}]),
        ("[$output.a.b, $output?.a.b, $output['my-id'], $output.skipped]", [2, 2, 3, None]),
        ("[$run.input.city, $tally.all.total, $step.attempt, $secret.KEY]", ["Oslo", 3, 2, "k"]),
        ("[5].map(n => n + $var.n).concat(n, [6].map(current_item => current_item))", [6, 1, 6]),
        ("{{ {a: {n}} }}", {"a": {"n": 1}}),
    ],
)
def test_names(source, answer, scope):
    data = scope("in", {"n": 1}, "so far", {"a": {"b": 2}, "my-id": 3}, {"KEY": "k"})
    assert compile_expression(source).evaluate(data) == answer
    # The same names can be read inside an arrow function.
    inner = source.removeprefix("{{").removesuffix("}}") if source.startswith("{{") else source
    assert compile_expression(f"[0].map(_ => ({inner}))").evaluate(data) == [answer]


@pytest.mark.parametrize(
    ("source", "reads"),
    [
        ("n + $var.n", [("var", "n")]),
        ("$output.a.b", [("output", "a", "b")]),
        ("$var[k]", [("var",), ("var", "k")]),
        ("user?.tags[0].trim().length", [("var", "user", "tags", "0")]),
        ("rows.map(row => row.a + b) ?? row", [("var", "rows"), ("var", "b"), ("var", "row")]),
        ("rows.sort((a, b) => a.n - b.n)", [("var", "rows")]),
        ("`${current_item.id}` + Math.PI + {n}.n", [("item", "id"), ("var", "n")]),
        ("$secret['A'].trim() + $step.attempt", [("secret", "A"), ("step", "attempt")]),
    ],
)
def test_reads(source, reads):
    assert compile_expression(source).reads == {Read(root, tuple(path)) for root, *path in reads}


@pytest.mark.parametrize(
    ("source", "written"),
    [
        ("[4 / 2, 0.5 + 0.5, 1.0, -0, Math.sqrt(9), 2 ** -1 * 2, Number('3.0')]", "[2,1,1,0,3,1,3]"),
        ("[9007199254740993 + 2, 10 ** 30 / 10 ** 5, 1e18 + 1]", f"[9007199254740995,{10**25},{10**18 + 1}]"),
        (
            "[-(10 ** 30 + 1) % 7, parseInt('9007199254740993'), `${10 ** 22}`]",
            f'[-2,{2**53 + 1},"{10**22}"]',
        ),
        ("JSON.parse(JSON.stringify([10 ** 50 + 1]))", f"[{10**50 + 1}]"),
        (
            "[[true] === [1], [1].includes(true), [true].indexOf(1), {a: 1, b: 2} == {b: 2, a: 1}]",
            "[false,false,-1,true]",
        ),
        (
            "[undefined === null, 0 == null, [[1]].includes([1]), [3, 1, 2].sort()]",
            "[true,false,true,[1,2,3]]",
        ),
        ("Object.groupBy([1, 2, 3], x => x % 2 ? 'odd' : 'even')", '{"odd":[1,3],"even":[2]}'),
    ],
)
def test_exact_answers(source, written, evaluate):
    assert encode(evaluate(source)).decode() == written


def test_truthiness():
    assert all(map(is_truthy, [[], {}, "0", " ", -1, 0.5, True]))
    assert not any(map(is_truthy, [None, False, 0, 0.0, ""]))


def test_values_are_shared_and_never_changed(evaluate):
    rows = [{"n": 2}, {"n": 1}]
    assert evaluate("$input", rows) is rows
    assert evaluate("$input.sort((a, b) => a.n - b.n)", rows)[0] is rows[1]
    evaluate("[$input.reverse(), $input.with(0, 1), $input.toSpliced(0), Object.assign($input[0], {n: 3})]", rows)
    assert rows == [{"n": 2}, {"n": 1}]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("$input.total > 1000", "null > 1000 needs two numbers or two texts; give a missing value a default"),
        ("count * 2", '"5" * 2 needs two numbers; convert text with Number'),
        ("count == 5", '"5" and 5 have different types'),
        ("true == 1", "different types"),
        ("count < 6", '"5" < 6'),
        ("-count", 'needs a number, not "5"'),
        ("+count", 'needs a number, not "5"'),
        ("count + null", '"5" + null'),
        ("count + true", '"5" + true'),
        ("true + 1", "true + 1"),
        ("[1] + [2]", "[...a, ...b]"),
        ("`${null}`", "null cannot be put inside text"),
        ("`${[1]}`", "JSON.stringify"),
        ("5 % 0", "5 % 0 is a division by zero"),
        ("1e308 * 10", "too large"),
        ("10 ** 400 / 3", "too large"),
        ("(-8) ** 0.5", "not a finite number"),
        ("0 ** -1", "not a finite number"),
        ("Math.sqrt(-1)", "Math.sqrt(-1) is not a finite number"),
        ("Math.abs(count)", 'Math.abs needs a number, not "5"'),
        ("Math.max([1])", "Math.max(...list)"),
        ("Math.max(...[])", "infinite"),
        ("Math.abs(...[])", "takes 1 argument, not 0"),
        ("Number('1e999')", "too large"),
        ("Number('1_0')", "not a number"),
        ("parseInt('x')", 'no number in "x"'),
        ("cuont", "no variable 'cuont'; did you mean 'count'?"),
        ("item", "did you mean '$item'?"),
        ("True", "write true, false or null"),
        (
            "$input.user.name",
            "$input.user is null, so it has no name; if it may be missing, write $input.user?.name",
        ),
        ("($input.user?.a).b", "is null"),
        ("$input[null]", "a key is text or a number"),
        ("count.map(x => x)", '"5" has no method map'),
        ("count.trim", "call it"),
        ("count.includes(5)", "includes needs text, not 5"),
        ("count.slice('1')", "slice needs a number"),
        ("[].reduce((a, b) => a)", "initial value"),
        ("[1, 2].sort((a, b) => a > b)", "must give a number"),
        ("[{}, {}].sort((a, b) => a.n - b.n)", "null - null"),
        ("[...$input.rows]", "null is not a list"),
        ("JSON.parse('{a}')", "not JSON, from character 2"),
        ("JSON.parse('[NaN]')", "no NaN"),
        ("JSON.parse('1e999')", "too large"),
        ("'я'.localeCompare('a')", "only the Latin alphabet"),
        ("'😀'.slice(1)", "half of a character"),
        ("['😀'[0]]", "half of a character"),
        ("{['😀'[0]]: 1}", "half of a character"),
        (r"""JSON.parse('"\\ud800"')""", "half of a character"),
        ("$secret.KEY", "KEY is not set"),
    ],
)
def test_an_error_quotes_the_expression_and_shows_the_values(source, words, evaluate):
    with pytest.raises(ExpressionError) as caught:
        evaluate(source, {}, count="5")
    assert source in str(caught.value)
    assert words in str(caught.value)


@pytest.mark.parametrize("source", ["$secret.KEY * 2", "JSON.parse($secret.KEY.slice(1))", "`${[$secret.KEY]}`"])
def test_an_error_shows_no_part_of_a_secret(source, scope):
    with pytest.raises(ExpressionError) as caught:
        compile_expression(source).evaluate(scope(secrets={"KEY": "hunter2" * 30}))
    assert "hunter" not in str(caught.value)


@pytest.mark.parametrize(
    ("source", "message", "fix"),
    [
        ("", "empty", ""),
        ("1 +", "not finished, at the end of `1 +`", "missing value"),
        ("a b", "unexpected 'b', at character 3 of `a b`", ""),
        ("'open", "no closing '", ""),
        ("`a${1}", "no closing `", ""),
        ("$inptu.a", "no '$inptu'", "'$input'"),
        ("a.toUppercase()", "no method 'toUppercase'", "'toUpperCase'"),
        ("Math.flor(1)", "no function 'Math.flor'", "'Math.floor'"),
        ("len(a)", "no function 'len'", ".length"),
        ("a.push(1)", "no method 'push'", "[...list, item]"),
        ("a = 1", "cannot assign", "==="),
        ("a.b += 1", "cannot assign", "set node"),
        ("a++", "cannot assign", "set node"),
        ("a and b", "unexpected 'and'", "&&"),
        ("a | upper", "unexpected '|'", "no filters"),
        ("Math.random()", "Math.random", "resumes"),
        ("Date.now()", "Date", "resumes"),
        ("new Date()", "new", "resumes"),
        ("a.replace(/x/g, '')", "regular expressions", "replaceAll"),
        ("-Infinity", "Infinity", "finite"),
        ("$output", "literal name", "$output.NAME"),
        ("$tally[id]", "literal name", "hyphen"),
        ("Object.keys($secret)", "literal name", "$secret.NAME"),
        ("[x => x]", "arrow function can only", ""),
        ("a.includes(x => x)", "arrow function can only", ""),
        ("a.map(f)", "map needs a function", "x => x.id"),
        ("a.map(x => {id: x})", "block", "({id: x})"),
        ("a.map(x => { return x })", "statements", "one expression"),
        ("a.map((x, x) => x)", "two parameters", ""),
        ("a.map((x.y) => x)", "a parameter is a name", ""),
        ("a.trim(1)", "takes 0 arguments, not 1", ""),
        ("a ?? b || c", "cannot be mixed", "parentheses"),
        ("-2 ** 2", "ambiguous", "parentheses"),
        ("typeof a === 'undefined'", "typeof never", "null"),
        ("[1, , 2]", "missing before this comma", ""),
        ("007", "starts with 0", "quote"),
        ("1e999", "limit", ""),
        (r"'\ud800'", "surrogate", ""),
        (r"'\u12'", "not an escape", "write two"),
        ("{{ a }} > {{ b }}", "more than one expression", "without {{ }}"),
        ("1 < {{ b }}", "unexpected {{", "leave out"),
        pytest.param("1" + " + 1" * 2500, "10,000 characters", "python step", id="long"),
        pytest.param("(" * 4000 + "1" + ")" * 4000, "100 deep", "earlier node", id="parentheses"),
        pytest.param("!" * 9000 + "a", "100 deep", "earlier node", id="signs"),
        pytest.param("a.map((" + "[" * 4000 + "]" * 4000 + ") => 1)", "100 deep", "earlier", id="parameters"),
    ],
)
def test_a_syntax_error_says_where_and_how_to_mend_it(source, message, fix):
    with pytest.raises(ExpressionSyntaxError) as caught:
        compile_expression(source)
    assert message in caught.value.message
    assert len(caught.value.message) < 500
    assert fix in (caught.value.fix or "")
    assert caught.value.path == ()


def test_long_is_not_deep(evaluate):
    assert evaluate("+".join(["1"] * 5000)) == 5000
    assert evaluate(" || ".join(f"n === {n}" for n in range(700)), n=699) is True
    assert evaluate("'a'" + ".trim()" * 1400) == "a"
    assert encode(evaluate("[" * 99 + "1" + "]" * 99)).count(b"[") == 99


@pytest.mark.parametrize("name", ["__class__", "__proto__", "__globals__", "constructor", "prototype", "real", "items"])
def test_no_python_attribute_can_be_reached(name, evaluate):
    for owner in ("'a'", "[1]", "({})", "(1)", "(1.5)", "true", "$var", "$input", "$run"):
        assert (
            evaluate(f"[{owner}.{name}, {owner}[key], [{owner}].map(({{{name}}}) => {name})[0]]", {}, key=name)
            == [None] * 3
        )
        with pytest.raises(ExpressionSyntaxError):
            compile_expression(f"{owner}.{name}()")
    for source in (
        f"Math.{name}",
        f"String.{name}",
        f"Math.abs.{name}",
        f"{name}()",
        "a[key]()",
        "(x => x).a",
    ):
        with pytest.raises(ExpressionSyntaxError):
            compile_expression(source)
    assert evaluate(f"{{{name}: 1}}") == {name: 1}


def test_data_cannot_shape_an_error_message(evaluate):
    with pytest.raises(ExpressionError, match=r"\{0.__class__\}"):
        evaluate("$input * 2", "{0.__class__}")


def give_json_or_one_of_the_two_errors(compile_source, source, data):
    """Return whether there was a value."""
    try:
        value = compile_source(source).evaluate(data)
    except (ExpressionError, ExpressionSyntaxError) as error:
        str(error).encode()
        return False
    assert to_json(value) == value, source
    encode(value)
    return True


def test_fuzzed_source(scope):
    rng = random.Random(5)
    pieces = [
        *"()[]{}.,:?!+-*/%<>=`'\"\\$ \n01aé²😀\0\ud800",
        "{{",
        "}}",
        "${",
        "=>",
        "...",
        "?.",
        "??",
        "**",
        "e9",
    ]
    pieces += ["a", "$input", "$output", "Math", "null", " in ", ".map(", ".sort(", "0x", "\\u{", "String"]
    seeds = ["a.map(([x, ...y], {z}) => `${x}!` + 1.5e3)", "{a, [a[0]]: 'x', ...a}?.a ?? -Math.max(...a)"]
    seeds += ["a.sort((x, y) => x < y ? -1 : 1).join('-')", "$output['b'] === null && a.length ** 2 > 1"]
    values = 0
    for _ in range(3000):
        source = rng.choice(seeds)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(source) + 1)
            source = source[:at] + rng.choice(pieces) + source[at + rng.randrange(4) :]
        data = scope(variables={"a": ["bc", "a"]})
        values += give_json_or_one_of_the_two_errors(compile_expression, source, data)
        give_json_or_one_of_the_two_errors(compile_template, "x{{" + source.replace("\ud800", "") + "}}", data)
    assert values > 50


def test_every_function_with_awkward_arguments(scope):
    rng = random.Random(6)
    awkward = [None, True, 0, 1, -1, 2.0, 0.5, 36, 1e300, -1e300, 5e-324, 2**63, 10**3999, -(10**3999)]
    awkward += [
        "",
        "a",
        "😀é",
        "1e999",
        "9" * 5000,
        "%ff",
        "$`",
        [],
        [2, 1],
        ["b", "a"],
        [[], None],
        [[1, 2]],
    ]
    awkward += [[10**3999, 0.5], {}, {"length": 2, "0": 1}, {"length": 1e300}, {"²": 1, "9" * 5000: 2}]
    callbacks = [
        "x => x",
        "(x, y) => x - y",
        "(x, y) => y.localeCompare(x)",
        "([x]) => b",
        "Math.pow",
        "String",
    ]
    sources = [f"a {symbol} b" for symbol in ["+", "-", "*", "/", "%", "**", "<", "==", "in"]] + [
        "a[b]",
        "[...a]",
        "{...a, [b]: -c}",
    ]
    for name in (*functions.FUNCTIONS, *functions.METHODS):
        for count in range(4):
            arguments = list("bcd"[:count])
            position = functions.CALLBACK_POSITIONS.get(name, count)
            for callback in [*callbacks, "c"] if position < count else [None]:
                arguments[position : position + 1] = [callback] if callback else []
                sources.append(f"{'a.' * (name in functions.METHODS)}{name}({', '.join(arguments)})")
    values = 0
    for source in sources:
        try:
            template = compile_expression(source)
        except ExpressionSyntaxError:
            continue
        for _ in range(100):
            data = scope(variables={name: rng.choice(awkward) for name in "abcd"})
            values += give_json_or_one_of_the_two_errors(lambda compiled: compiled, template, data)
    assert values > 3000


def test_the_parser_is_not_imported_until_there_is_an_expression():
    script = "import sys, fanfold.expr as e; e.compile_template({'a': ['b']}); print('lark' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"
