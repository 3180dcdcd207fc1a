"""Nodes, their settings, and the settings at the top of a workflow."""

import os
from pathlib import Path

import pytest

from fanfold.document.model import UNKNOWN, PoolLimits
from fanfold.document.reader import parse_mapping, parse_text
from fanfold.errors import WorkflowError


def read_node(body):
    document, problems = parse_text(f"pools: {{api: {{rate: 5/s}}}}\nnodes:\n  n: {{{body}}}\n", "flow.yaml")
    return document.nodes["n"], problems


@pytest.mark.parametrize(
    ("body", "node_type", "settings"),
    [
        (
            "type: forEach, concurrency: CPUS, failFast: true",
            "for_each",
            {"concurrency": "cpus", "fail_fast": True},
        ),
        (
            "type: for_each, items: [1, {aB: 2}], label: 5",
            "for_each",
            {"items": [1, {"aB": 2}], "label": "5"},
        ),
        (
            "type: for_each, range: {to: '{{ n }}', step: -1}",
            "for_each",
            {"range": {"to": "{{ n }}", "step": -1}},
        ),
        (
            "type: for_each, file: a, format: CSV, headerLine: 2",
            "for_each",
            {"file": "a", "format": "csv", "header_line": 2},
        ),
        ("type: loop, while: false, maxPasses: 1e3", "loop", {"while": "false", "max_passes": 1000}),
        (
            "type: gate, mode: Any, expectedCount: 1, rest: CANCEL",
            "gate",
            {"mode": "any", "expected_count": 1, "rest": "cancel"},
        ),
        (
            "type: gate, mode: quorum, expected_count: '{{ n }}'",
            "gate",
            {"mode": "quorum", "expected_count": "{{ n }}"},
        ),
        (
            "type: collect, tolerate: 5%, timeout: 2m, save: .",
            "collect",
            {"tolerate": "5%", "timeout": "2m", "save": "."},
        ),
        ("type: reduce, step: 0, errorsTo: e.csv", "reduce", {"step": "0", "errors_to": "e.csv"}),
        ("type: end, value: null", "end", {"value": None}),
        ("type: set, values: {a.b: 1, a.bc: 2}", "set", {"values": {"a.b": 1, "a.bc": 2}}),
        ("type: switch, cases: {isBig: true, 404: x}", "switch", {"cases": {"isBig": "true", "404": "x"}}),
        (
            "type: http, url: u, method: post, json: null",
            "http",
            {"url": "u", "method": "POST", "json": None},
        ),
        (
            "type: http, url: u, method: '{{ m }}', query: '{{ q }}'",
            "http",
            {"url": "u", "method": "{{ m }}", "query": "{{ q }}"},
        ),
        (
            "type: command, argv: [sleep, 1], pool: api, cost: 5",
            "command",
            {"argv": ["sleep", 1], "pool": "api", "cost": 5},
        ),
        (
            "type: command, argv: '{{ words }}', parse: JSON",
            "command",
            {"argv": "{{ words }}", "parse": "json"},
        ),
        ("type: python, call: a.b:C.f, runIn: Process", "python", {"call": "a.b:C.f", "run_in": "process"}),
    ],
)
def test_settings_are_normalised(body, node_type, settings):
    node, problems = read_node(body)
    assert problems == []
    assert (node.type, node.settings) == (node_type, settings)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("type: for_each, concurency: 5", "did you mean 'concurrency'"),
        ("type: for_each, concurrency: 0", "at least 1"),
        ("type: for_each, concurrency: true", "not a whole number"),
        ("type: for_each, concurrency: '5'", "remove the quotes"),
        ("type: for_each, range: $var.n", "{{ $var.count }}"),
        ("type: for_each, fail_fast: yes", "true or false"),
        ("type: for_each, fail_fast: true, failFast: true", "same setting"),
        ("type: for_each, items: a, glob: b", "`items` and `glob`"),
        ("type: for_each, items: {a: 1}", "not a list"),
        ("type: for_each, range: {to: 3, step: 0}", "`range.step`"),
        ("type: for_each, range: {from: 1}", "`to` is missing"),
        ("type: for_each, range: {to: 1.5}", "`range.to`"),
        ("type: for_each, range: {to: 3, by: 1}", "`range.by`"),
        ("type: for_each, as: a.b", "variable's name"),
        ("type: for_each, format: csv", "only with `file`"),
        ("type: for_each, file: a, delimiter: '\\t'", "one character"),
        ("type: for_each, file: a, encoding: hex", "encoding"),
        ("type: split, save: x", "on its join"),
        ("type: loop, concurrency: 2", "use for_each"),
        ("type: loop, range: 2, while: x", "`range` and `while`"),
        ("type: loop, max_passes: 2", "only with `while`"),
        ("type: loop, while: ''", "empty"),
        ("type: fan_out, outputs: [a, error]", "already has a port"),
        ("type: fan_out, outputs: [my_port, myPort]", "same port"),
        ("type: fan_out, outputs: a", "not a list"),
        ("type: gate, mode: quorum", "expected_count"),
        ("type: gate, mode: quorum, expected_count: 0", "at least 1"),
        ("type: gate, mode: any, expected_count: 2", "mode: quorum"),
        ("type: gate, mode: quorom", "did you mean 'quorum'"),
        ("type: gate, timeout: 1, waitTimeoutMs: 5", "together"),
        ("type: collect, tolerate: 0.5", "5%"),
        ("type: merge, errors_to: e.csv", "no setting 'errors_to'"),
        ("type: reduce, step: [1, $acc]", "in quotes"),
        ("type: set, values: {a..b: 1}", "empty part"),
        ("type: set, values: {a.b: 1, a-c: 1, a: 2}", "inside 'a'"),
        ("type: start, save: $var.x", "starts with $"),
        ("type: switch, cases: {default: x}", "already has a port"),
        ("type: switch, cases: {a b: x}", "port's name"),
        ("type: switch, cases: [x]", "not a mapping"),
        ("type: delay, duration: 5 minutes", "250ms"),
        ("type: fail, message: Sorry, no", "in quotes"),
        ("type: fail, message:x", "space after the colon"),
        ("type: python, call: steps.fetch", "module:function"),
        ("type: python, call: steps.py:fetch", "'steps:fetch'"),
        ("type: python, call: a:b, run_in: cloud", "thread, process or ray"),
        ("type: http, url: u, json: 1, body: x", "together"),
        ("type: http, url: u, headers: [a]", "not a mapping"),
        ("type: http, url: u, pool: apy", "did you mean 'api'"),
        ("type: http, url: u, pool: api, cost: 6", "never fits"),
        ("type: command, argv: ls -l", "without a shell"),
        ("type: command, argv: 'ls {{ x }}'", "without a shell"),
        ("type: command, argv: '{{ a }} {{ b }}'", "without a shell"),
        ("type: command, argv: []", "empty"),
        ("type: command, argv: [ls, [a]]", "`argv[1]`"),
        ("type: workflow, file: '{{ x }}.yaml'", "cannot hold {{ }}"),
        ("type: transform", "needs `value`"),
        ("type: set", "needs `values`"),
        ("type: switch", "needs `cases`"),
        ("type: delay", "needs `duration`"),
        ("type: python", "needs `call`"),
        ("type: http", "needs `url`"),
        ("type: command", "needs `argv`"),
        ("type: workflow", "needs `file`"),
        ("type: reduce", "needs `step`"),
    ],
)
def test_a_bad_setting_is_one_problem_with_its_place_and_fix(body, said):
    node, (problem,) = read_node(f"description: kept, {body}")
    assert said in f"{problem.message}\n{problem.fix}"
    assert (problem.file, problem.line, problem.node) == ("flow.yaml", 3, "n")
    assert body in problem.text
    assert node.settings["description"] == "kept"


def test_every_problem_comes_at_once_with_the_best_document():
    document, problems = parse_text(
        """\
timeout: soon
nodes:
  get:
    type: http
    url: u
    method: put
    retryDelay: never
  work: {type: transfrom}
  bare: start
  typo: {tpye: end}
  a b: {type: end}
edges: [get -> work.any -> bare -> ghost]
""",
        "flows/enrich.yaml",
    )
    assert [(problem.line, problem.node) for problem in problems] == [
        (1, None), (7, "get"), (8, "work"), (9, "bare"), (10, "typo"), (11, "a b"), (12, None),
    ]  # fmt: skip
    assert document.name == "enrich"
    assert document.nodes["get"].settings == {"url": "u", "method": "PUT"}
    assert [node.type for node in document.nodes.values()] == ["http", UNKNOWN, UNKNOWN, UNKNOWN, "end"]
    assert [(edge.source, edge.target) for edge in document.edges] == [("get", "work"), ("work", "bare")]
    assert document.doubtful


def test_top_level_settings_are_converted():
    document, problems = parse_text(
        "$schema: s.json\nname: 2024\ndescription: d\nconcurrency: cpus\ntimeout: 5m\nlayout: {a: [1]}\n"
        "pools: {api: {concurrency: 3, rate: 100/10s}}\nnodes: {a: {type: end}}\nedges:\n",
        "flow.yaml",
    )
    assert problems == []
    assert (document.name, document.description, document.timeout) == ("2024", "d", 300)
    assert document.concurrency == os.cpu_count()
    assert document.pools == {"api": PoolLimits(3, (100, 10))}
    assert not document.doubtful


@pytest.mark.parametrize(
    ("top", "said", "is_doubtful"),
    [
        ({"nodes": None}, "needs `nodes`", True),
        ({"nodes": {}}, "no nodes", True),
        ({"nodes": [{"id": "a"}]}, "not a mapping", True),
        ({"edgse": []}, "did you mean 'edges'", True),
        ({"edges": "a -> b"}, "not a list", True),
        ({"concurrency": "{{ n }}"}, "cannot be an expression", False),
        ({"pools": {"api": 5}}, "not a mapping", False),
        ({"pools": {"api": {"rate": 5}}}, "20/s", False),
    ],
)
def test_top_level_problems(top, said, is_doubtful):
    document, (problem,) = parse_mapping({"nodes": {"a": {"type": "end"}}} | top)
    assert said in str(problem)
    assert document.doubtful == (document.nodes.keys() if is_doubtful else set())


def test_a_dict_is_copied_and_may_hold_a_function():
    args = {"rows": [1], "pair": (1, 2), "path": Path("a")}
    document, problems = parse_mapping({"nodes": {"a": {"type": "python", "call": len, "args": args}}})
    args["rows"].append(2)
    assert problems == []
    assert (document.name, document.file) == ("workflow", None)
    assert document.nodes["a"].settings == {"call": len, "args": {"rows": [1], "pair": [1, 2], "path": "a"}}


def test_what_is_not_json_in_a_dict_is_a_problem():
    circular = []
    circular.append(circular)
    values = {"a": {"x": [float("nan")]}, "b": len, "c": circular, "d": {1: 2}}
    nodes = {name: {"type": "transform", "value": value} for name, value in values.items()}
    document, problems = parse_mapping({"nodes": {**nodes, 5: {"type": "end"}}})
    assert [problem.node for problem in problems] == ["a", "b", "c", "d", None]
    assert "value.x[0] is NaN" in problems[0].message
    assert [node.settings for node in document.nodes.values()] == [{}] * 4


def test_the_most_nodes_load_and_one_more_is_refused():
    nodes = "nodes:\n" + "".join(f"  n{number}: {{type: start}}\n" for number in range(20_000))
    document, problems = parse_text(nodes, "flow.yaml")
    assert (len(document.nodes), problems) == (20_000, [])
    with pytest.raises(WorkflowError, match="limit is 20,000"):
        parse_text(nodes + "  last: {type: end}", "flow.yaml")


def test_thousands_of_problems_are_cut_short():
    nodes = {f"node{number}": {"type": "start"} for number in range(3000)}
    _, problems = parse_mapping({"nodes": nodes, "edges": [f"{name} -> {name}x" for name in nodes]})
    assert problems[0].fix == "did you mean 'node0'?"
    assert len(problems) == 1001
    assert "first 1,000" in problems[-1].message
