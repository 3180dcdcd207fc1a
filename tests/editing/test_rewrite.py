"""What each kind of edit does to the text, and all that it leaves alone."""

import json

import pytest

from fanfold.base import limits
from fanfold.document.reader import read_tree
from fanfold.errors import InputError
from fanfold.server.editing.rewrite import rewrite

FLOW = """\
# About the file.
name: 'demo'
nodes:
  # Opens the items.
  each:    {type: for_each, items: $var.ips}
  lookup:  {type: http, url: "https://a.example"}  # slow

  results: {type: collect}
edges:
  # Out
  - each -> lookup  # first
  - lookup -> results  # second
# The end.
"""
ANCHORED = """\
nodes:
  a: &base {type: http, retries: 3}
  b: *base
  c:
    <<: *base  # as a
    url: x
"""


def data_of(text):
    return json.loads(json.dumps(read_tree(text, "flow.yaml").root))


def assert_becomes(before, after):
    assert rewrite(before, data_of(after)) == after


@pytest.mark.parametrize("dress", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n"), str.rstrip])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"'demo'": "'it''s'"},
        {"a.example": "é😀.example"},
        {"$var.ips": '"$var.ips.slice(0, 2)"'},
        {"$var.ips}": "$var.ips, concurrency: 5}"},
        {", items: $var.ips": ""},
        {"lookup:  ": "ask:     ", "-> lookup": "-> ask", "lookup ->": "ask ->"},
        {"each:    ": "every_address: ", "each ->": "every_address ->"},
        {"collect}\n": "collect}\n  done:    {type: end}\n"},
        {"second\n": "second\n  - {from: results, to: done, when: $input.length > 0}\n"},
        {'  lookup:  {type: http, url: "https://a.example"}  # slow\n': ""},
        {"  # Out\n  - each -> lookup  # first\n": "", "second\n": "second\n  # Out\n  - each -> lookup  # first\n"},
        {"  # Out\n  - each -> lookup  # first\n": "", "-> results": "-> results -> done"},
        {"each -> lookup": "{from: each, to: lookup, when: $item}"},
        {"nodes:\n": "description: |-\n  One\n  Two\nnodes:\n"},
        {"second\n": "second\nlayout:\n  each: {x: 0, y: 1.5}\n  lookup: {x: 200, y: 0}\n"},
    ],
)
def test_an_edit_changes_nothing_else(changes, dress):
    after = FLOW
    for old, new in changes.items():
        assert old in after
        after = after.replace(old, new)
    assert_becomes(dress(FLOW), dress(after))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "nodes:\n  a: {type: start}\nedges:\n  - a -> b\n"),
        ("# Soon.", "# Soon.\nnodes:\n  a: {type: start}\n"),
        ("---\n", "---\nnodes:\n  a: {type: start}\n"),
        ("nodes: {}  # none\nedges:\n", "nodes:  # none\n  a: {type: start}\nedges:\n  - a -> b\n"),
        ("edges:  # all\n  - a -> b\n", "edges: []  # all\n"),
        ("nodes:\n    a:\n        type: start\n", "nodes:\n    a:\n        type: start\n    b:\n        type: end\n"),
        ("edges:\n- from: a\n  to: b\n", "edges:\n- from: a\n  to: b\n- from: b\n  to: c\n"),
        ("edges:\n- when: x\n  from: a\n  to: b\n", "edges:\n- from: a\n  to: b\n"),
        ("nodes:\n  a: {}\n\n  b: {}\n", "nodes:\n  a: {}\n\n  b: {}\n\n  c: {type: end}\n"),
        ("nodes:\n  a: 1\n\n  # Apart\n\n  b: 2\n  c: 3\n", "nodes:\n  a: 1\n\n  # Apart\n\n  c: 3\n"),
        ("name: >  # folded\n  old\n\nnodes: {}\n", "name: >  # folded\n  new\n\n  text\n\nnodes: {}\n"),
        ("name: a  # note\n", 'name: "12"  # note\n'),
        ("a: [ 1,2 ]\n", "a: [ 1,2,3 ]\n"),
        ("a: [\n  1,  # one\n  2  # two\n]\n", "a: [\n  2,  # two\n  1  # one\n]\n"),
        ("a: 1\n", "a: true\n"),
        ("a: {b: }\n", "a: {b: , c: 1 }\n"),
        ("a: |\n  kept\nb: 1\n    # deep\n", 'a: |\n  kept\nb: "x\\ny"\n    # deep\n'),
        ('{"nodes":{"a":1}}', '{"nodes":{"a":1,"b":{"c":[1,"é"]}}}'),
    ],
)
def test_new_things_look_like_their_neighbours(before, after):
    assert_becomes(before, after)


def test_a_long_node_is_written_as_a_block():
    node = f"  b:\n    type: end\n    value: {'x' * 110}\n"
    assert_becomes("nodes:\n  a: {type: start}\n", "nodes:\n  a: {type: start}\n" + node)


@pytest.mark.parametrize("indent", [2, 4, "\t"])
def test_json_keeps_its_indentation(indent):
    before = {"nodes": {"a": {"type": "start"}}, "edges": []}
    after = {"nodes": {"a": {"type": "start"}, "b": {"type": "end", "value": [1]}}, "edges": ["a -> b"]}
    assert rewrite(json.dumps(before, indent=indent), after) == json.dumps(after, indent=indent)
    assert json.loads(rewrite("", after, "flow.json")) == after


@pytest.mark.parametrize(
    "changes",
    [
        {"url: x": "url: y"},
        {"retries: 3": "retries: 4"},
        {"url: x\n": "retries: 9\n    url: x\n"},
        {"b: *base": "b: {type: http, retries: 5}"},
        {"  a: ": "  z: "},
        {"<<: *base  # as a": "type: http"},
    ],
)
def test_anchors_survive_unless_the_edit_forces_one_out(changes):
    ((old, new),) = changes.items()
    assert_becomes(ANCHORED, ANCHORED.replace(old, new))


def test_an_alias_keeps_its_value_when_its_anchor_changes_or_goes():
    document = data_of(ANCHORED)
    document["nodes"]["a"]["retries"] = 4
    assert rewrite(ANCHORED, document).endswith(
        "4}\n  b: {type: http, retries: 3}\n  c:\n    <<: *base  # as a\n    retries: 3\n    url: x\n"
    )
    del document["nodes"]["a"]
    assert rewrite(ANCHORED, document) == (
        "nodes:\n  b: {type: http, retries: 3}\n  c:\n    type: http\n    retries: 3\n    url: x\n"
    )


def test_what_javascript_does_to_a_document_is_no_change():
    text = "a: {z: 1.0, 2: 12345678901234567891, 1: 1e21, y: [0x10, -0.0]}\nb: 1\n"
    document = {"a": {"1": 1e21, "2": 12345678901234567000, "z": 1, "y": [16, 0]}, "b": 1}
    assert rewrite(text, document) == text
    assert rewrite(text, document | {"b": 2}) == text.replace("b: 1", "b: 2")
    assert rewrite("a: 9007199254740992\n", {"a": 9007199254740993}) == "a: 9007199254740993\n"
    assert rewrite("a: &n 12345678901234567891\nb: *n\n", {"b": 12345678901234567000}) == "b: 12345678901234567891\n"


@pytest.mark.parametrize(
    ("before", "sent", "after"),
    [
        ("a b", "b a", "b a"),
        ("a 404 b", "404 a b", "a 404 b"),
        ("a 404 b", "404 b a", "b 404 a"),
        ("1 a", "a 1", "a 1"),
    ],
)
def test_the_order_of_cases_matters(before, sent, after):
    def text(cases):
        return "s:\n  type: switch\n  cases:\n" + "".join(f"    {key}: x{key}  # {key}\n" for key in cases.split())

    assert rewrite(text(before), data_of(text(sent))) == text(after)


def test_the_order_of_other_keys_does_not():
    assert rewrite("nodes: {a: 1, b: 2}\n", {"nodes": {"b": 3, "a": 1}}) == "nodes: {a: 1, b: 3}\n"


def test_the_deepest_value_can_be_edited():
    def text(leaf):
        return f"nodes:\n  a:\n    value: {'[' * limits.VALUE_DEPTH}{leaf}{']' * limits.VALUE_DEPTH}\n"

    assert_becomes(text(1), text(2))
    assert data_of(rewrite("", data_of(text(1)))) == data_of(text(1))


@pytest.mark.parametrize(
    ("text", "document", "words"),
    [
        ("a: 1\na: 2\n", {"a": 3}, "mend the text"),
        ("a: 1\n", {"a": "\ud800"}, "document"),
        ("a: 1\n", {"a": 1, "k" * 2000: 2}, "cannot be written"),
    ],
)
def test_what_cannot_be_written_faithfully_is_refused(text, document, words):
    with pytest.raises(InputError, match=words):
        rewrite(text, document)
