"""Turns a number that a step sends as text into that text, as it was written: `3.10` is not the version `3.1`.

A number that would be sent the same either way stays a number, so that its step keeps its fingerprint.
"""

from fanfold.base.values import Json
from fanfold.document.node_types import node_types
from fanfold.document.settings import compiled_settings
from fanfold.document.spelling import snake_case
from fanfold.document.tree import Tree

_SENT_AS_TEXT = {"http": ("query", "headers", "body"), "command": ("argv", "env")}
_FORMS_OF_DATA = ("text", "expression", "assignments")
_DEEPEST_STEP = 8


def with_spelled_numbers(tree: Tree) -> Json:
    """Return the tree's data. What changes is copied, since an alias may also use it where a number is a number."""
    if not tree.spellings or type(tree.root) is not dict:
        return tree.root
    return {key: value if key == "inputs" else _in_steps(tree, value, 1) for key, value in tree.root.items()}


def _in_steps(tree: Tree, value: Json, depth: int) -> Json:
    """Look for steps wherever they are nested, but not in a node's data, which may happen to look like one."""
    if type(value) is not dict or depth > _DEEPEST_STEP:
        return value
    node_type = snake_case(value["type"]) if type(value.get("type")) is str else ""
    compiled = compiled_settings(node_types()[node_type][0]) if node_type in node_types() else {}
    settings = dict(value)
    for key, member in value.items():
        if key in _SENT_AS_TEXT.get(node_type, ()):
            settings[key] = _as_spelled(tree, member)
        elif (how := compiled.get(snake_case(key))) is None or how.form not in _FORMS_OF_DATA:
            settings[key] = _in_steps(tree, member, depth + 1)
    return settings


def _as_spelled(tree: Tree, value: Json) -> Json:
    spellings = tree.spellings.get(id(value), {})
    if type(value) is dict:
        return {key: spellings.get(key) or _as_spelled(tree, member) for key, member in value.items()}
    if type(value) is list:
        return [spellings.get(at, member) for at, member in enumerate(value)]
    return value
