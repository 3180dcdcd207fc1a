"""Chains, lists, ports and conditions."""

import pytest

from fanfold.document.model import Edge
from fanfold.document.reader import parse_text
from fanfold.errors import WorkflowError

NODES = """\
nodes:
  a: &plain {type: start}
  b: *plain
  c: *plain
  d-: *plain
  1: *plain
  g: {type: gate}
  pick: {type: switch, cases: {isBig: x, too_small: y}}
  fork: {type: fan_out, outputs: [summary]}
  bare: {type: fan_out}
  lanes: {type: parallel_join}
  done: {type: end}
edges:
"""


def read_edges(*entries):
    return parse_text(NODES + "".join(f"  - {entry}\n" for entry in entries), "flow.yaml")


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("a -> b -> c", [("a", "b"), ("b", "c")]),
        ("a, b -> c, 1", [("a", "c"), ("a", "1"), ("b", "c"), ("b", "1")]),
        ("a -> b, c -> 1", [("a", "b"), ("a", "c"), ("b", "1"), ("c", "1")]),
        ("a->d-->b", [("a", "d-"), ("d-", "b")]),
        ("a -> b.error -> c", [("a", "b"), ("b", "c", "error")]),
        ("a -> g.reset -> b", [("a", "g", "main", "reset"), ("g", "b", "on_complete")]),
        ("a -> g.onTimeout -> b", [("a", "g"), ("g", "b", "on_timeout")]),
        ("a.main -> g.arrive", [("a", "g")]),
        ("pick.is_big, pick.tooSmall -> a", [("pick", "a", "isBig"), ("pick", "a", "too_small")]),
        ("pick.default -> a", [("pick", "a", "default")]),
        ("fork, fork.summary -> a", [("fork", "a"), ("fork", "a", "summary")]),
        ("lanes.success -> a", [("lanes", "a")]),
        ("fork -> g, g", [("fork", "g"), ("fork", "g")]),
        ("{from: a.error, to: g.reset, when: true}", [("a", "g", "error", "reset", "true")]),
        ("{from: [a, 1], to: 'b, c'}", [("a", "b"), ("a", "c"), ("1", "b"), ("1", "c")]),
    ],
)
def test_an_entry_expands_in_edge_order(entry, expected):
    document, problems = read_edges(entry)
    assert problems == []
    assert document.edges == [Edge(*fields) for fields in expected]


def test_edges_that_differ_in_their_condition_are_distinct():
    document, problems = read_edges("a -> b", "{from: a, to: b, when: x}")
    assert problems == []
    assert [(edge.entry, edge.when) for edge in document.edges] == [(0, None), (1, "x")]


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("a -> dnoe", "did you mean 'done'"),
        ("a ->", "id is missing"),
        ("a --> c", "one dash"),
        ("a => c", "no ->"),
        ("c", 'quote it: ["a -> b, c"]'),
        ("a -> b c", "comma between"),
        ("a -> c: x", "colon"),
        ("[a, c]", "cannot be a list"),
        ("a -> b", "written twice"),
        ("a.eror -> c", "did you mean 'error'"),
        ("a. -> c", "no output port"),
        ("a -> c.error", "before the ->"),
        ("a -> g.rest", "did you mean 'reset'"),
        ("g.reset -> c", "input port"),
        ("pick -> c", "isBig, too_small, default or error"),
        ("bare.summary -> c", "`outputs`"),
        ("done -> c", "is an end"),
        ("done.error -> c", "is an end"),
        ("{from: a}", "needs `to`"),
        ("{to: a}", "needs `from`"),
        ("{from: [], to: a}", "empty"),
        ("{from: a, to: c, wen: x}", "did you mean 'when'"),
        ("{from: a, to: c, when: }", "empty"),
        ("{from: a, to: c, when: ! x}", "tag"),
        ("{from: a, to: c, when: {{ x }}}", "in quotes"),
    ],
)
def test_a_bad_edge_is_dropped_with_one_problem(entry, said):
    document, (problem,) = read_edges("a -> b", entry)
    assert said in f"{problem.message}\n{problem.fix}"
    assert (problem.line, problem.text) == (15, f"- {entry}")
    assert document.edges == [Edge("a", "b")]
    assert document.doubtful


def test_edges_are_not_blamed_for_bad_port_settings():
    nodes = "nodes: {s: {type: switch, cases: {x: []}}, f: {type: fan_out, outputs: x}, a: {type: end}}\n"
    document, problems = parse_text(nodes + "edges: [s.x -> a, f.x -> a]", "flow.yaml")
    assert [problem.node for problem in problems] == ["s", "f"]
    assert document.doubtful


def test_lists_cannot_multiply_past_the_limit():
    with pytest.raises(WorkflowError, match="200,000 edges"):
        read_edges(f"{'a, ' * 500}a -> {'b, ' * 500}b")
