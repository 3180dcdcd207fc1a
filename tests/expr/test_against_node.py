"""Generated expressions give the answers that Node gives.

Each expression is generated in two spellings: the real one, and one for Node in which every
operation goes through `op`. That runs JavaScript's own operation, and notes when one of the four
documented differences applies. There must be an error just where Node threw or noted a difference.
"""

import json
import math
import os
import random
import shutil
import subprocess

import pytest

from fanfold.base.values import encode, same
from fanfold.expr import ExpressionError, compile_expression

JUDGE = r"""
const fs = require("fs"), util = require("util");
const kind = v => v == null ? "null" : Array.isArray(v) ? "list" : typeof v;
const scalar = v => ["string", "number", "boolean"].includes(kind(v));
const plain = v => JSON.parse(JSON.stringify(v ?? null));
const equal = (a, b) => util.isDeepStrictEqual(plain(a), plain(b));
const every = (values, ...kinds) => values.every(v => kinds.includes(kind(v)));
let notes;

// What each argument must be for JavaScript not to convert it. A capital letter may be left out.
const takes = {
  string: {at: "N", charAt: "N", charCodeAt: "N", codePointAt: "N", endsWith: "sN", includes: "sN",
    indexOf: "sN", lastIndexOf: "sN", padEnd: "NS", padStart: "NS", repeat: "n", replace: "st",
    replaceAll: "st", slice: "NN", split: "SN", startsWith: "sN", substr: "NN", substring: "NN"},
  list: {at: "N", flat: "N", join: "S", slice: "NN", with: "N", toSpliced: "NN"},
  number: {toFixed: "N", toPrecision: "N"},
};
const letters = {n: ["number"], s: ["string"], N: ["number", "null"], S: ["string", "null"],
  t: ["string", "number"]};

function converts(name, values) {
  const [a, b] = values;
  if (["-", "*", "/", "%", "**", "negate"].includes(name) || name.startsWith("Math."))
    return !every(values, "number");
  if (name === "+") return !every(values, "number", "string");
  if (["<", "<=", ">", ">="].includes(name)) return !every(values, "number") && !every(values, "string");
  if (name === "[]" || name === "key") return !every([values.at(-1)], "number", "string");
  if (name === "``") return !values.every(scalar);
  if (name.startsWith("parse")) return !every([a], "number", "string");
  if (name === "JSON.parse") return kind(a) !== "string";
  if (name === ".join" && kind(a) === "list" && !a.every(scalar)) return true;
  if (name === ".sort" && b === undefined && kind(a) === "list") return a.length > 1 && !every(a, "string")
    && !(every(a, "number") && equal([...a].sort(), [...a].sort((x, y) => x - y)));
  if (name === ".concat" && kind(a) === "string") return !every(values, "string", "number");
  const wanted = takes[kind(a)]?.[name.slice(1)] ?? "";
  return values.slice(1).some((v, i) => wanted[i] && !letters[wanted[i]].includes(kind(v)));
}

function op(name, operation, ...values) {
  if (converts(name, values)) notes.add("converts");
  const [a, b] = values;
  // Lists and objects are equal by value.
  if (["===", "!==", "==", "!="].includes(name)) {
    if (name.length === 2 && a != null && b != null && typeof a !== typeof b) notes.add("converts");
    return equal(a, b) === name.startsWith("=");
  }
  if ([".includes", ".indexOf", ".lastIndexOf"].includes(name) && kind(a) === "list") {
    if (values.length > 2 && !every([values[2]], "number", "null")) notes.add("converts");
    values = [a.map(item => equal(item, b)), true, ...values.slice(2)];
  }
  // undefined is null, so a null argument is one that was left out.
  if (takes[kind(a)]?.[name.slice(1)] && !(kind(a) === "list" && [".with", ".toSpliced"].includes(name)))
    values = values.map(v => v ?? undefined);
  if ([".sort", ".reverse"].includes(name) && kind(a) === "list") values[0] = [...a];
  const answer = operation(...values) ?? null;
  if (typeof answer === "number" && !Number.isFinite(answer)) notes.add("not finite");
  // Integers stay exact, which JavaScript's do not.
  else if (typeof answer === "number" && Math.abs(answer) >= 2 ** 53) notes.add("inexact");
  return answer;
}

const run = (source, data) => new Function("op", "$input", ...Object.keys(data), `return (${source})`)(
  op, data, ...Object.values(data));
const wellFormed = v => typeof v === "string" ? v.isWellFormed()
  : v === null || typeof v !== "object" || Object.entries(v).every(pair => pair.every(wellFormed));

console.log(JSON.stringify(JSON.parse(fs.readFileSync(0, "utf8")).map(([source, data]) => {
  notes = new Set();
  try {
    const value = run(source, data) ?? null;
    if (!wellFormed(value)) return {notes: [...notes, "half a character"]};
    return {value, notes: [...notes]};
  } catch (error) {
    return {notes: [...notes, "throws"]};
  }
})));
"""

NUMBERS = [0, 1, 2, 3, -1, -2, 5, 7, 10, 255, 0.5, 1.5, 2.5, -0.5, -2.5, 0.1, 1.005, 1e-7, 1.5e-5, 1234.5678]
TEXTS = [
    "",
    "a",
    "b",
    "ab",
    "a,b,,c",
    " pad\t",
    "Hello World",
    "10",
    "-3.5e2x",
    "0x1F",
    " 12 ",
    "ÄßİΣ",
    "a😀b",
]
TEXTS += ["😀", "\uffff", "$&-$$-$`-$'", 'q"\\\n', "aaa", "length", "1", "\ufeffx\x85"]

# A form is (operation, source, kinds of its operands). A kind with `=>` is an arrow function.
FORMS = {
    "number": [
        *((symbol, f"(% {symbol} %)", "number", "number") for symbol in "+-*/"),
        ("%", "(% %% %)", "number", "number"),
        ("negate", "(- %)", "number"),
        *((f"Math.{name}", f"Math.{name}(%)", "number") for name in ("abs", "ceil", "floor", "round")),
        *((f"Math.{name}", f"Math.{name}(%)", "number") for name in ("sign", "sqrt", "trunc")),
        ("Math.max", "Math.max(%, %)", "number", "number"),
        ("Math.min", "Math.min(%, %, %)", "number", "number", "number"),
        ("Number", "Number(%)", "any"),
        ("parseInt", "parseInt(%)", "text"),
        ("parseInt", "parseInt(%, 16)", "text"),
        ("parseFloat", "parseFloat(%)", "text"),
        ("length", "%.length", "text"),
        ("length", "%.length", "list"),
        *((f".{name}", f"%.{name}(%)", "text", "number") for name in ("charCodeAt", "codePointAt")),
        *((f".{name}", f"%.{name}(%)", "text", "text") for name in ("indexOf", "lastIndexOf")),
        *((f".{name}", f"%.{name}(%, %)", "text", "text", "number") for name in ("indexOf", "lastIndexOf")),
        *((f".{name}", f"%.{name}(%)", "list", "any") for name in ("indexOf", "lastIndexOf")),
        *((f".{name}", f"%.{name}(%, %)", "numbers", "number", "number") for name in ("indexOf", "lastIndexOf")),
        *((f".{name}", f"%.{name}(%)", "numbers", "x:number=>boolean") for name in ("findIndex", "findLastIndex")),
        (".reduce", "%.reduce(%)", "numbers", "x:number,y:number=>number"),
        (".reduce", "%.reduce(%, %)", "numbers", "x:number,y:number,i:number=>number", "number"),
        (".reduceRight", "%.reduceRight(%, %)", "numbers", "x:number,y:number=>number", "number"),
    ],
    "text": [
        ("+", "(% + %)", "text", "text"),
        ("+", "(% + %)", "text", "number"),
        ("+", "(% + %)", "number", "text"),
        ("``", "`<${%}|${%}>`", "text", "number"),
        ("String", "String(%)", "any"),
        ("typeof", "(typeof %)", "any"),
        ("JSON.stringify", "JSON.stringify(%)", "any"),
        ("JSON.stringify", "JSON.stringify(%, null, 2)", "any"),
        ("[]", "%[%]", "text", "number"),
        *((f".{name}", f"%.{name}()", "text") for name in ("trim", "trimStart", "trimEnd", "toWellFormed")),
        *((f".{name}", f"%.{name}()", "text") for name in ("toUpperCase", "toLowerCase", "normalize")),
        *((f".{name}", f"%.{name}(%)", "text", "small") for name in ("at", "charAt", "slice", "repeat")),
        *((f".{name}", f"%.{name}(%, %)", "text", "number", "number") for name in ("slice", "substring", "substr")),
        *((f".{name}", f"%.{name}(%, %)", "text", "small", "text") for name in ("padStart", "padEnd")),
        *((f".{name}", f"%.{name}(%, %)", "text", "text", "text") for name in ("replace", "replaceAll")),
        (".concat", "%.concat(%, %)", "text", "text", "number"),
        (".join", "%.join(%)", "list", "text"),
        (".join", "%.join()", "numbers"),
        *((f".{name}", f"%.{name}(%)", "number", "small") for name in ("toFixed", "toPrecision")),
    ],
    "boolean": [
        *((symbol, f"(% {symbol} %)", kind, kind) for symbol in ("<", "<=", ">", ">=") for kind in ("number", "text")),
        *(
            (symbol, f"(% {symbol} %)", kind, kind)
            for symbol in ("===", "!==", "==", "!=")
            for kind in ("any", "number")
        ),
        ("!", "(!%)", "any"),
        *((name, f"{name}(%)", "any") for name in ("Boolean", "Array.isArray", "Number.isInteger", "isNaN")),
        *((f".{name}", f"%.{name}(%)", "text", "text") for name in ("includes", "startsWith", "endsWith")),
        *((f".{name}", f"%.{name}(%, %)", "text", "text", "number") for name in ("includes", "startsWith", "endsWith")),
        (".includes", "%.includes(%)", "list", "any"),
        *((f".{name}", f"%.{name}(%)", "numbers", "x:number,i:number=>boolean") for name in ("some", "every")),
    ],
    "numbers": [
        ("list", "[%, %, %,]", "number", "number", "number"),
        ("list", "[...%, %]", "numbers", "number"),
        (".map", "%.map(%)", "numbers", "x:number,i:number=>number"),
        (".filter", "%.filter(%)", "numbers", "y:number=>any"),
        (".flatMap", "%.flatMap(%)", "numbers", "y:number=>numbers"),
        (".reverse", "%.reverse()", "numbers"),
        (".sort", "%.sort()", "numbers"),
        (".slice", "%.slice(%, %)", "numbers", "number", "number"),
        (".with", "%.with(%, %)", "numbers", "small", "number"),
        (".toSpliced", "%.toSpliced(%, %, %)", "numbers", "number", "number", "number"),
    ],
    "texts": [
        ("list", "[...%]", "text"),
        (".split", "%.split(%)", "text", "text"),
        (".split", "%.split(%, %)", "text", "text", "small"),
        (".sort", "%.sort()", "texts"),
        (".map", "%.map(%)", "texts", "w:text=>text"),
        (".map", "%.map(String)", "list"),
        ("Object.keys", "Object.keys(%)", "object"),
    ],
    "list": [
        ("list", "[%, %]", "any", "any"),
        (".concat", "%.concat(%, %)", "list", "any", "list"),
        (".flat", "%.flat()", "list"),
        (".flat", "%.flat(%)", "list", "small"),
        (".filter", "%.filter(Boolean)", "list"),
        ("Object.values", "Object.values(%)", "object"),
        ("Object.entries", "Object.entries(%)", "object"),
    ],
    "object": [
        ("object", "({b: %, 10: %, 'a': %, 2: 0})", "any", "any", "any"),
        ("object", "({...%, a: %, ...%})", "object", "any", "object"),
        ("key", "({z: %, [%]: 1})", "any", "text"),
        ("entries", "Object.fromEntries(Object.entries(%).map(([k, v]) => [k + 1, [v]]))", "object"),
    ],
    "any": [
        ("[]", "%[%]", "list", "number"),
        ("[]", "%[%]", "object", "text"),
        ("member", "%.a", "object"),
        ("member", "(%?.a?.b)", "any"),
        (".at", "%.at(%)", "list", "number"),
        *((f".{name}", f"%.{name}(%)", "numbers", "x:number=>boolean") for name in ("find", "findLast")),
        ("copy", "JSON.parse(JSON.stringify(%))", "any"),
    ],
}
LAZY_FORMS = ["(% && %)", "(% || %)", "(% ?? %)", "(% ? % : %)"]
NARROWER = {"any": ["number", "text", "boolean", "list", "object"], "list": ["numbers", "texts"]}


def fill(form, operands):
    return form.replace("%%", "\0").replace("%", "%s").replace("\0", "%%") % tuple(operands)


def some_value(rng, kind):
    if kind in NARROWER and (kind == "any" or rng.random() < 0.5):
        return None if rng.random() < 0.1 else some_value(rng, rng.choice(NARROWER[kind]))
    if kind in ("numbers", "texts", "list"):
        return [some_value(rng, "any" if kind == "list" else kind[:-1]) for _ in range(rng.randrange(5))]
    if kind == "object":
        return {key: some_value(rng, "any") for key in rng.sample(["a", "b", "7", "1", "01"], rng.randrange(4))}
    return rng.choice({"number": NUMBERS, "text": TEXTS, "boolean": [True, False]}[kind])


def generate(rng, kind, depth, names):
    """Return an expression that is mostly of one kind, spelled for fanfold and for Node."""
    if kind == "small":
        return (f"({rng.choice([-1, 0, 1, 2, 2.7, 3, 9])})",) * 2
    if "=>" in kind:
        head, answer = kind.split("=>")
        parameters = dict(parameter.split(":") for parameter in head.split(","))
        bodies = generate(rng, answer, depth, names | parameters)
        return tuple(f"({', '.join(parameters)}) => {body}" for body in bodies)
    if rng.random() < 0.04:
        kind = "any"
    while kind in NARROWER and rng.random() < 0.6:
        kind = rng.choice(NARROWER[kind])
    if depth == 0 or rng.random() < 0.1:
        fitting = [name for name, its_kind in names.items() if its_kind == kind]
        source = rng.choice(fitting) if rng.random() < 0.5 else f"({json.dumps(some_value(rng, kind))})"
        return source, source
    if rng.random() < 0.08:
        form = rng.choice(LAZY_FORMS)
        operands = [generate(rng, kind, depth - 1, names) for _ in range(form.count("%"))]
        return tuple(fill(form, spelled) for spelled in zip(*operands, strict=True))
    name, form, *kinds = rng.choice(FORMS[kind])
    ours, theirs = zip(*(generate(rng, each, depth - 1, names) for each in kinds), strict=True)
    slots = [f"v{number}" for number in range(len(kinds))]
    operation = f"({', '.join(slots)}) => {fill(form, slots)}"
    return fill(form, ours), f"op({json.dumps(name)}, {operation}, {', '.join(theirs)})"


@pytest.fixture(scope="module")
def ask_node():
    node = shutil.which("node")
    if not node:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("comparing with JavaScript needs Node 20 or later")

    def ask(cases):
        done = subprocess.run([node, "-e", JUDGE], input=encode(cases), capture_output=True, check=True)
        return json.loads(done.stdout)

    return ask


def test_generated_expressions(ask_node, scope):
    rng = random.Random(int(os.environ.get("SEED", 1)))
    names = {f"a_{kind}": kind for kind in FORMS} | {f"$input.a_{kind}": kind for kind in FORMS}
    cases = []
    for _ in range(4000):
        data = {f"a_{kind}": some_value(rng, kind) for kind in FORMS}
        cases.append((*generate(rng, rng.choice(list(FORMS)), rng.randint(1, 3), names), data))
    verdicts = ask_node([(theirs, data) for _, theirs, data in cases])

    wrong, agreed = [], 0
    for (source, _, data), verdict in zip(cases, verdicts, strict=True):
        if "inexact" in verdict["notes"]:
            continue
        before = encode(data)
        try:
            answer = compile_expression(source).evaluate(scope(data, data))
        except ExpressionError as error:
            if not verdict["notes"]:
                wrong.append((source, str(error), verdict))
            continue
        assert encode(data) == before, source
        agreed += 1
        if not same(json.loads(encode(answer)), verdict.get("value", ...)) or verdict["notes"]:
            wrong.append((source, answer, verdict))
    assert not wrong, "\n".join(map(repr, wrong[:10]))
    assert agreed > 0.75 * len(cases)


def agree(ask_node, scope, sources, data, is_same=same):
    verdicts = ask_node([(source, data) for source in sources])
    for source, verdict in zip(sources, verdicts, strict=True):
        answer = compile_expression(source).evaluate(scope(data, data))
        assert is_same(answer, verdict["value"]), (source, answer, verdict)


def test_precedence_without_parentheses(ask_node, scope):
    rng = random.Random(2)

    def run_of(operand, symbols):
        return operand() + "".join(f" {rng.choice(symbols)} {operand()}" for _ in range(rng.randrange(3)))

    def number():
        return run_of(lambda: rng.choice(["1", "3", "-4", "2.5", "2 ** 2", "2 ** -1", "2 ** 1 ** 3"]), "+-*/%")

    def test():
        return run_of(lambda: f"{number()} {rng.choice(['<', '>='])} {number()}", ["&&", "||", "===", "!=="])

    sources = [f"{test()} ? {number()} : {test()} ? !{rng.randrange(2)} : {number()}" for _ in range(200)]
    agree(ask_node, scope, sources, {})


def test_spelling_of_numbers(ask_node, scope):
    rng = random.Random(3)
    floats = [rng.uniform(-10, 10) * 10.0 ** rng.randint(-12, 25) for _ in range(400)]
    data = {"xs": [*floats, *NUMBERS, 5e-324, 1e21, 1e-6, 999.9999, 0.000001234, 1.7976931348623157e308]}
    calls = ["toString()", "toFixed()", "toFixed(2)", "toFixed(20)", "toPrecision(1)", "toPrecision(3)"]
    sources = [f"xs.map(x => x.{call})" for call in (*calls, "toPrecision(30)")]
    sources += ["JSON.stringify(xs)", "[0, 35, -255].map(x => [x.toString(2), x.toString(36)])"]
    agree(ask_node, scope, sources, data)


def test_math_to_the_last_digit_or_two(ask_node, scope):
    names = "acos asin asinh atan atanh cbrt cos cosh exp expm1 log log10 log1p log2 sin sinh sqrt tan tanh"
    sources = [f"Math.{name}({x})" for name in names.split() for x in (0.1, 0.5, 0.999)]
    sources += [f"Math.{name}" for name in ("E", "LN10", "LN2", "LOG10E", "LOG2E", "PI", "SQRT1_2", "SQRT2")]
    sources += ["Math.acosh(2)", "Math.atan2(1, -2)", "Math.hypot(3, 4.5)", "Math.pow(2, 0.3)", "1.1 ** 10"]
    agree(ask_node, scope, sources, {}, lambda ours, theirs: math.isclose(ours, theirs, rel_tol=1e-15))


def test_sorting(ask_node, scope):
    rng = random.Random(4)
    letters = "aAbBeEoOsSzZ019 _-.,'(@éÉèêëäÄåãçčñöøØőłŁlLđdßæÆœšžāęğ"
    words = ["".join(rng.choices(letters, k=rng.randrange(4))) for _ in range(1500)]
    rows = [{"id": at, "n": rng.choice(NUMBERS), "word": rng.choice(TEXTS)} for at in range(200)]
    comparisons = [
        "a.n - b.n",
        "b.n - a.n",
        "(Math.abs(a.n) - Math.abs(b.n)) || b.id - a.id",
        "a.id - b.id || a.missing - b.missing",
        "a.word.length - b.word.length",
        "a.word < b.word ? -1 : a.word > b.word ? 1 : 0",
        "a.word > b.word ? -1 : 1",
        "b.word < a.word ? -1 : 1",
        "a.n < b.n ? -1 : 1",
        "a.n > b.n ? 1 : (a.n < b.n ? -1 : 0)",
        "a.n < b.n ? 1 : (a.n > b.n ? -1 : 0)",
        "-a.n + b.n",
    ]
    sources = [f"rows.toSorted((a, b) => {comparison}).map(row => row.id)" for comparison in comparisons]
    sources += [f"words.toSorted((a, b) => {c})" for c in ("a.localeCompare(b)", "0 + b.localeCompare(a)")]
    sources += ["ascii.toSorted((a, b) => a.localeCompare(b))"]
    agree(ask_node, scope, sources, {"rows": rows, "words": words, "ascii": [chr(c) for c in range(32, 127)]})


def test_less_common_syntax_and_functions(ask_node, scope):
    sources = [
        r"['\x41\u00e9\u{1F600}\ud83d\ude00\0\q\'', `a\`${`b${{c: 1}.c}`}\${}$`]",
        "[0xff, 0b11, 0o17, 1_000, .5, 5., 1e3, 1E-2, true ?.5 : 1]",
        "[{in: 1, typeof: 2, null: 3}.in, {null: 3}.null, 'a' in {a: null}, 'b' in {}]",
        "rows.map(({a, b: [, second, ...rest], ...others}) => ({a, second, rest, others}))",
        "rows.map(rows => rows.a).map((x, i, all) => all.map(x => x + i))",
        "[null?.a.b.c, null?.[0], null?.trim().length, rows?.[0]?.b?.at(-1)]",
        "[[1, [2, [3, [4]]]].flat(Infinity), Array.from({length: 3}, (_, i) => i * i), Array.from('a😀')]",
        "[['1', '2.5'].map(Number), [1.5, -2.5].map(Math.round), ['3.5x'].map(parseFloat)]",
        "['a-b-c'.replaceAll('-', (m, at) => at), 'ab'.replace('b', m => m.toUpperCase())]",
        "[encodeURIComponent(`a b/é?😀!'()*~`), decodeURIComponent('a%20%C3%A9+')]",
        "[Object.assign({}, {a: 1}, null, {b: 2}), Object.hasOwn({a: 1}, 'a'), ({}).hasOwnProperty('a')]",
        "[Math.max(...[1, 5], 3), Math.cbrt(27), Math.round(0.49999999999999994), {...'hi', ...[7]}]",
        "['😀'.split('').length, '😀'[0] + '😀'[1], '😀'.split('').join(''), '😀a'[0] === 'a', '😀'.length]",
        "[JSON.stringify('😀'[0]), JSON.stringify([{}, [], {a: []}], null, '--')]",
        "JSON.parse(' [1.0, -0, 1e2] ')",
    ]
    agree(ask_node, scope, sources, {"rows": [{"a": 1, "b": [1, 2, 3, 4], "c": 5}]})
