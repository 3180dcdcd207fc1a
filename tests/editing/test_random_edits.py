"""Seeded random edits of every workflow in the examples and the manual, and of some written to be awkward."""

import json
import random
import re
from pathlib import Path

import pytest

from fanfold.document.reader import read_tree
from fanfold.server.editing.rewrite import document_of, rewrite

ROOT = Path(__file__).parents[2]
MANUAL = "".join(page.read_text() for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))])
AWKWARD = """\
%YAML 1.2
---
# About the file 😀
name: 'awkward é😀'   # quoted
description: >-  # folded
    One paragraph
    on two lines.

    Another.

nodes: &all
    # Shared settings
    a:
        <<: &retrying {retries: 3, timeout: 5s}
        type: http
        url: &url "https://a.example"
        # headers: {}

    b: {<<: *retrying, type: http, url: *url, retries: 4, full, to: }
    c: &node
        type: command
        argv:
        -   sh   # the shell
        - - nested
          - deeper: &empty
            other: [a: 1, {}, []]
        -
        - |+
            kept

        stdin: |
            # no comment
              indented
    d: *node
    e: {<<: [*node, *retrying]}
    ? f
    : plain text
      that goes on
    g: {
        # first
        type: switch,  # kind
        cases: {small: $input < 1, large: "true"},
    }
    h: [1, 2,  # pair
        3, 4]
edges:
- a -> b  # first

# apart

- from: b
  to: c
layout:
...
"""
WORKFLOWS = [
    *(path.read_text() for path in sorted((ROOT / "examples").glob("*/*.yaml"))),
    *(text for text in re.findall(r"^```yaml\n(.*?)^```$", MANUAL, re.DOTALL | re.MULTILINE) if "nodes:" in text),
]
TEXTS = [
    *("", " ", "a b", "true", "~", "12", "1e3", "0x1F", ".inf", "a: b", "a #b", "a:", "- a", "-", "-l", "---", "<<"),
    *("{{ $item }}", "a, b", "[a]", "x ? y : z", "it's", 'say "hi"', "'\"", "back\\slash", "!$var.ok", "*a", "&a", "%"),
    *("é😀", "\u201ca\u201d", "\u00a0a", "\x00\x7f\x85\u2028\ufeff\U000e0001", "\ta", "a\tb", "a\r\nb", "steps:run"),
    *("one\ntwo", "one\n\n  # two\n", "end\n\n", "\n", " lead\nx", "trail \nx", "word " * 40 + "end\nmore"),
]


def read(text):
    return json.loads(json.dumps(document_of(read_tree(text, "flow.yaml"))))


def any_value(chance, depth=0):
    kind = chance.randrange(5 if depth < 3 else 3)
    if kind < 3:
        return chance.choice(TEXTS if kind else [None, True, False, 0, 1, -7, 2.5, 1e-9, 1e300, 10**30])
    members = [any_value(chance, depth + 1) for _ in range(chance.randrange(4))]
    return members if kind == 3 else {chance.choice(TEXTS): member for member in members}


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for member in value.values() if isinstance(value, dict) else value:
            yield from containers(member)


def edit(document, chance):
    target = chance.choice(list(containers(document)))
    pairs = list(target.items() if isinstance(target, dict) else enumerate(target))
    action = chance.choice(["add", "change", "remove", "rename", "move"]) if pairs else "add"
    at = chance.randrange(len(pairs) + (action == "add"))
    key, value = (chance.choice(TEXTS), None) if action == "add" else pairs.pop(at)
    if action != "remove":
        key = chance.choice(TEXTS) if action == "rename" else key
        value = any_value(chance) if action in ("add", "change") else value
        pairs.insert(chance.randrange(len(pairs) + 1) if action == "move" else at, (key, value))
    target.clear()
    if isinstance(target, dict):
        target.update(pairs)
    else:
        target.extend(value for _, value in pairs)


def edit_in_rounds(text, seed, rounds):
    chance = random.Random(seed)
    for _ in range(rounds):
        document = read(text)
        assert rewrite(text, document) == text
        for _ in range(chance.randint(1, 3)):
            edit(document, chance)
        text = rewrite(text, document)
        assert json.dumps(read(text), sort_keys=True) == json.dumps(document, sort_keys=True)
        yield text


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_any_edit_reads_back(newline):
    assert len(WORKFLOWS) > 25
    for seed, text in enumerate([*WORKFLOWS, *[AWKWARD] * 30]):
        for edited in edit_in_rounds(text.replace("\n", newline), f"{seed}{newline}", 5):
            if not read(edited):  # Nothing is left that shows how its lines ended.
                break
            assert set(re.findall(r"\r?\n", edited)) <= {newline}


@pytest.mark.parametrize("indent", [None, 2, "\t"])
def test_json_stays_json(indent):
    for seed, text in enumerate(WORKFLOWS[:15]):
        for edited in edit_in_rounds(json.dumps(read(text), indent=indent), seed, 4):
            assert json.loads(edited) == read(edited)


def test_adding_and_then_removing_leaves_no_trace():
    chance = random.Random(0)
    for text in WORKFLOWS:
        for _ in range(4):
            document = read(text)
            target = chance.choice([each for each in containers(document) if each])
            value = [any_value(chance), "unlike all others"]
            if isinstance(target, dict):
                target.update(added=value)
            else:
                target.append(value)
            assert rewrite(rewrite(text, document), read(text)) == text


def test_renaming_a_node_touches_one_line():
    for text in WORKFLOWS:
        document = read(text)
        for name in document["nodes"]:
            nodes = {"renamed" if key == name else key: node for key, node in document["nodes"].items()}
            lines = zip(text.splitlines(), rewrite(text, document | {"nodes": nodes}).splitlines(), strict=True)
            ((before, after),) = [pair for pair in lines if pair[0] != pair[1]]
            assert after.replace("renamed", name).split() == before.split()
