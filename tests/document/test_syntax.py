"""Text as people save it: YAML 1.2, JSON, and the mistakes made in each."""

import json
import random
import subprocess
import sys

import pytest

from fanfold.base import limits
from fanfold.document.reader import parse_text, read_text
from fanfold.errors import WorkflowError

SAMPLE = """\
name: sample
inputs:
  ips: {type: array, items: {type: string}, default: []}
pools:
  api: {concurrency: 2, rate: 20/s}
nodes:
  each: &split {type: for_each, items: $var.ips, failFast: true}
  other: {<<: *split, as: ip}
  pick: {type: switch, cases: {big: $item > 1}}
  lookup:
    type: http
    url: "{{ $var.api }}/café"
    pool: api
    body: |
      one
      two
  vote: {type: gate, mode: quorum, expected_count: 2}
edges:
  - each, other -> pick.big -> lookup -> vote
  - {from: lookup.error, to: [vote.reset], when: $input.status == 404}
"""


def problems_of(text, file="flow.yaml"):
    try:
        return parse_text(text, file)[1]
    except WorkflowError as error:
        return error.problems


def with_value(value):
    return f"nodes:\n  a:\n    type: transform\n    value: {value}\n  b: {{type: end}}\n"


def value_of(text, file="flow.yaml"):
    document, problems = parse_text(text, file)
    assert problems == []
    return document.nodes["a"].settings["value"]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        *((text, text) for text in ["on", "no", "yes", "12:30", "2024-01-02", "1_000", "0b1", "=", "tRUE"]),
        ("010", 10),
        ("0o17", 15),
        ("0xFF", 255),
        ("1e3", 1000.0),
        ("-.5", -0.5),
        ("True", True),
        ("~", None),
        ("", None),
        ("'12'", "12"),
        ('"true"', "true"),
        ("{1: a, true: b, null: c, 010: d}", {"1": "a", "true": "b", "null": "c", "010": "d"}),
        ("{'<<': 1, empty: , last: }", {"<<": 1, "empty": None, "last": None}),
        ("She said \u201chello\u201d", "She said \u201chello\u201d"),
    ],
)
def test_scalars_follow_yaml_1_2(written, expected):
    value = value_of(with_value(written))
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("{{ $item }}", "in quotes"),
        ("{{ $var.api }}/path", "in quotes"),
        ("{{ $input.map(x => [x]) }}", "in quotes"),
        ("a ? b : c", "? and :"),
        ("Error: bad", "holds a colon"),
        ("{first: $input[0]}", "brackets"),
        ("! $var.ok", "as a tag"),
        ("!$var.ok", "as a tag"),
        ("!%c0%80 x", "as a tag"),
        ("!(a && b)", "in quotes"),
        ("!!python/object/apply:os.getcwd []", "as a tag"),
        ("\u201chello\u201d", "curly quotes"),
        ("{a: \u201c{{ x }}\u201d}", "curly quotes"),
        ('"C:\\Users"', "single quotes"),
        ('"\\ud83d\\ude00"', "\\U0001F600"),
        ('"open', "close the quote"),
        ("[1, 2", "close each ["),
        (".inf", "not a number"),
        (".nan", "not a number"),
        ("1e999", "not a number"),
        pytest.param("9" * 5000, "not a number", id="5000 digits"),
        ("{x: 1, x: 2}", "'x' is written twice"),
        ("{1: a, '1': b}", "'1' is written twice"),
        ("*missing", "alias"),
        ("&self [*self]", "alias"),
        ("{<<: 5}", "only mappings"),
        ("{[1]: 2}", "key must be text"),
        ("a\x1bb", "U+001B"),
    ],
)
def test_a_trap_is_explained_on_its_line(written, said):
    problems = problems_of(with_value(written))
    assert said in str(problems[-1])
    assert {(problem.file, problem.line, problem.is_warning) for problem in problems} == {("flow.yaml", 4, False)}
    assert problems[-1].text.startswith("value: ")


def test_text_cut_at_a_comma_is_warned_of():
    (problem,) = problems_of(with_value("{text: Hello, world}"))
    assert problem.is_warning
    assert "'world' has no colon" in problem.message


def test_an_unreadable_setting_is_reported_once_and_hides_no_other():
    document, problems = parse_text("nodes:\n  a: {type: http, url: {{ x }}, retries: -1, full: true}", "f")
    assert [problem.message[:9] for problem in problems] == ["{{ }} is ", "`retries`"]
    assert document.nodes["a"].settings == {"full": True}


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("", 1, "is empty"),
        ("# nothing yet\n", 1, "is empty"),
        ("- a\n", 1, "a list"),
        ("nodes:\n\ta: {type: end}\n", 2, "tabs"),
        ("nodes:\n\xa0\xa0a: {type: end}\n", 2, "no-break"),
        ("name:\xa0x\nnodes: {a: {type: end}}\n", 1, "no-break"),
        ("nodes:\n  a:\n    type: end\n   value: 1\n", 4, "indentation"),
        ("nodes:\n  a:\n    type: end\n    value:1\n  b: {type: end}\n", 4, "space after the colon"),
        ("nodes: {a: {type: end}}\n---\nnodes: {}\n", 3, "second YAML document"),
        ("nodes:\n  a: {type: end}\n  a: {type: start}\n", 3, "first is on line 2"),
        ("```yaml\nnodes: {a: {type: end}}\n```\n", 1, "Markdown"),
        ("n\0o\0d\0e\0s\0", 1, "UTF-8"),
        ("name: x\nnodes: \ud800", 2, "Unicode"),
    ],
)
def test_a_broken_file_is_explained(text, line, said):
    (problem,) = problems_of(text)
    assert problem.line == line
    assert said in str(problem)


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + SAMPLE,
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("\n", "\r"),
        SAMPLE.rstrip(),
        f"%YAML 1.2\n---\n{SAMPLE}...\n",
        f"{SAMPLE}---\n",
    ],
    ids=["bom", "crlf", "cr", "no last newline", "directive", "trailing marker"],
)
def test_a_file_reads_the_same_however_it_was_saved(saved):
    clean, _ = parse_text(SAMPLE, "flow.yaml")
    document, problems = parse_text(saved, "flow.yaml")
    assert problems == []
    assert (document.name, document.nodes, document.edges) == ("sample", clean.nodes, clean.edges)
    assert document.locate(("nodes", "lookup", "pool"))[1] == "pool: api"


@pytest.mark.parametrize("file", ["flow.json", "flow.yaml"])
@pytest.mark.parametrize("options", [{}, {"indent": "\t"}, {"ensure_ascii": False, "separators": ",:"}])
def test_any_json_is_read_exactly(file, options):
    value = {
        "\U0001f600": ["\U0001f600", "a\u2028b\x7f\x85", 1e-7, -0.0, None, '"\\'],
        "k" * 2000: {"<<": {}},
    }
    text = json.dumps({"nodes": {"a": {"type": "transform", "value": value}}}, **options)
    assert value_of(text, file) == value


@pytest.mark.parametrize(
    ("member", "said"),
    [
        ('"valu": 1', "did you mean 'value'"),
        ('"type": "end"', "written twice"),
        ('"value": NaN', "not a number"),
        ('"value": "\\ud83d"', "lone surrogate"),
        ('"value": 1 // one', "no comments"),
        ('"value": \u201cx\u201d', "curly quotes"),
    ],
)
def test_json_problems_have_lines(member, said):
    (problem,) = problems_of(f'{{"nodes": {{"a": {{\r\n\t"type": "end",\r\n\t{member}\r\n}}}}}}', "flow.json")
    assert (problem.line, problem.text) == (3, member)
    assert said in str(problem)


def test_merge_keys_yield_to_written_keys_and_to_earlier_merges():
    value = value_of(with_value("[&x {a: 1, b: 1}, &y {b: 2, c: 2, d: 2}, {d: 3, <<: [*x, *y], a: 3}]"))
    assert value[2] == {"a": 3, "b": 1, "c": 2, "d": 3}


def test_locate_finds_either_spelling_or_the_nearest_parent():
    document, _ = parse_text("nodes:\n  g:\n    type: gate\n    expectedCount: 2\n  a: {type: end}\n" + EDGE, "f")
    assert document.locate(("nodes", "g", "expected_count")) == (4, "expectedCount: 2")
    assert document.locate(("nodes", "g", "mode", 3)) == (2, "g:")
    assert document.locate(("edges", 0)) == (7, "- from: g")
    assert document.locate(("edges", 0, "when")) == (9, "when: ok")


EDGE = "edges:\n  - from: g\n    to: a\n    when: ok\n"
ALIAS_BOMB = "[&a0 [x], " + ", ".join(f"&a{n + 1} [*a{n}, *a{n}]" for n in range(60)) + "]"
ALIAS_TOWER = "[&a0 [x], " + ", ".join(f"&a{n + 1} [*a{n}]" for n in range(300)) + "]"


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        pytest.param(with_value(ALIAS_BOMB), "10 MB", id="alias bomb"),
        pytest.param(with_value(ALIAS_TOWER), "200 deep", id="deep by aliases"),
        pytest.param(with_value("[" * 201 + "]" * 201), "200 deep", id="just too deep"),
        pytest.param(with_value("[" * 500_000), "200 deep", id="deep YAML"),
        pytest.param("[" * 500_000 + "]" * 500_000, "200 deep", id="deep JSON"),
        pytest.param("#" * (limits.WORKFLOW_BYTES + 1), "10 MB", id="large"),
    ],
)
def test_limits_are_named(text, limit):
    with pytest.raises(WorkflowError, match=limit):
        parse_text(text, "flow.yaml")


def test_a_value_may_be_as_deep_as_the_limit():
    nested = "[" * 200 + "]" * 200
    assert value_of(with_value(nested)) == json.loads(nested)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (SAMPLE.encode("cp1252"), r"flow.yaml:12: .*not UTF-8"),
        (SAMPLE.encode("utf-16"), "not UTF-8"),
        (b" " * (limits.WORKFLOW_BYTES + 1), "10 MB"),
    ],
    ids=["cp1252", "utf-16", "large"],
)
def test_read_text_refuses(tmp_path, content, said):
    (tmp_path / "flow.yaml").write_bytes(content)
    with pytest.raises(WorkflowError, match=said):
        read_text(tmp_path / "flow.yaml")


def test_read_text_reads_only_files(tmp_path):
    (tmp_path / "flow.yaml").write_bytes(SAMPLE.encode())
    assert read_text(tmp_path / "flow.yaml") == SAMPLE
    for name, said in [("", "folder"), ("gone.yaml", "no such file"), ("flow.yaml/x", "cannot be read")]:
        with pytest.raises(WorkflowError, match=said):
            read_text(tmp_path / name)


def test_mangled_text_gives_problems_and_never_a_traceback():
    rng = random.Random(1)
    pieces = [*"{}[],:!&*?-.\"'\n\t #|>", "->", "{{", "<<: ", "*split", "null", "1", "\n---\n", "\xa0"]
    for _ in range(1000):
        text = SAMPLE
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(text))
            text = text[:start] + rng.choice(pieces) + text[start + rng.choice([0, 1, 5, 30]) :]
        for problem in problems_of(text):
            assert problem.line and problem.fix, text


def test_jsonschema_is_imported_only_for_inputs():
    program = (
        "import sys; from fanfold.document import reader, inputs;"
        "reader.parse_text('nodes: {a: {type: end}}', 'f'); inputs.bind_input({}, 1);"
        "sys.exit('jsonschema' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
