"""Loads the mapping that a `Flow` or a `map` has made, together with what a mapping cannot hold."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from fanfold.base.exact import carry
from fanfold.base.exact import load as load_value
from fanfold.base.values import Json
from fanfold.document.callables import call_name, is_importable
from fanfold.document.model import PAGES
from fanfold.plan.built import Built, Constant
from fanfold.plan.workflow import Workflow, load, with_built

FUNCTION_SETTINGS = {
    "python": ("cost", "timeout", "retries"),
    "for_each": ("key", "label", "more"),
    "wait": ("message", "timeout"),
    "delay": ("duration",),
}
"""For each type of node, the settings that may be functions of its value."""


def with_nested_steps(nodes: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for node_id, node in nodes.items():
        yield node_id, node
        if PAGES in node:
            yield f"{node_id}/{PAGES}", node[PAGES]["step"]


@dataclass
class Draft:
    """See `Built`. Its constants are as a run holds them, and its functions are still in the mapping."""

    mapping: dict[str, Any] = field(default_factory=dict)
    builder_nodes: list[str] = field(default_factory=list)
    constants: dict[str, Json] = field(default_factory=dict)
    tuples: list[str] = field(default_factory=list)
    conditions: dict[str, str] = field(default_factory=dict)

    @property
    def functions(self) -> dict[tuple[str, str], Any]:
        return {
            (node_id, name): node[name]
            for node_id, node in with_nested_steps(self.mapping["nodes"])
            for name in FUNCTION_SETTINGS.get(node["type"], ())
            if callable(node.get(name))
        }

    def copy_of_nodes(self) -> dict[str, Any]:
        """Their settings, and those of the steps that they hold, can be replaced. Functions are not copied."""
        nodes = {node_id: dict(node) for node_id, node in self.mapping["nodes"].items()}
        for node in nodes.values():
            if PAGES in node:
                node[PAGES] = node[PAGES] | {"step": dict(node[PAGES]["step"])}
        return nodes

    def load(self) -> Workflow:
        functions, nodes = self.functions, self.copy_of_nodes()
        by_id = dict(with_nested_steps(nodes))
        names: dict[str, dict[str, str]] = {}
        for (node_id, setting), function in functions.items():
            names.setdefault(node_id, {})[setting] = name = call_name(function)
            # This expression keeps the setting's place until the run's steps are bound.
            by_id[node_id][setting] = f"{{{{ {json.dumps(name)} }}}}"
        workflow = load(self.mapping | {"nodes": nodes})
        workflow.functions.update(functions.items())
        # Constants were pickled before the workflow existed. A pickle names classes as seen from the workflow's
        # folder, so they are pickled again.
        constants = {
            node_id: Constant.of(carry(load_value(value), workflow.pickler))
            for node_id, value in self.constants.items()
        }
        built = Built(self.builder_nodes, constants, self.tuples, self.conditions, names)
        # Like the script's functions, its classes cannot be imported by another process.
        needs_script = any(each.exact and b"__main__" in each.exact[0] for each in constants.values())
        return with_built(workflow, built, not needs_script and all(map(is_importable, functions.values())))
