"""Loads the mapping that a `Flow` or a `map` has made, together with what a mapping cannot hold."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from typing import Any

from fanfold.api.options import checked_mapping, exception_names, limits_of, ship_patterns
from fanfold.base.exact import carry
from fanfold.base.exact import load as load_value
from fanfold.base.values import Json
from fanfold.document.callables import call_name, is_importable
from fanfold.document.model import CREDENTIALS, NESTED_STEPS, ON_FAILURE, UNDO
from fanfold.errors import InputError
from fanfold.plan.built import Built, Constant
from fanfold.plan.workflow import Workflow, load, with_built

FUNCTION_SETTINGS = {
    "python": ("cost", "timeout", "retries", "pool_key", "cache_key"),
    "for_each": ("key", "label", "more"),
    "wait": ("message", "timeout"),
    "delay": ("duration",),
}
"""For each type of node, the settings that may be functions of its value."""


def with_nested_steps(mapping: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for node_id, node in mapping["nodes"].items():
        yield node_id, node
        for name, path in NESTED_STEPS.items():
            if name in node:
                yield f"{node_id}/{name}", reduce(getitem, path, node)
    if ON_FAILURE in mapping:
        yield ON_FAILURE, mapping[ON_FAILURE]


def _copy(value: Any) -> Any:
    return {key: _copy(member) for key, member in value.items()} if type(value) is dict else value


@dataclass
class Draft:
    """A mapping that still holds its functions, and the makings of its `Built`, which explains the other fields."""

    mapping: dict[str, Any] = field(default_factory=dict)
    builder_nodes: list[str] = field(default_factory=list)
    constants: dict[str, Json] = field(default_factory=dict)
    tuples: list[str] = field(default_factory=list)
    conditions: dict[str, str] = field(default_factory=dict)
    private_pools: list[str] = field(default_factory=list)
    _pools: dict[str, Json] = field(default_factory=dict)
    _credentials: dict[str, Json] = field(default_factory=dict)
    _ship: dict[str, None] = field(default_factory=dict)

    def python_node(self, options: dict[str, Any]) -> dict[str, Any]:
        """Return the node of a step with these options, and declare what it needs at the top of the workflow."""
        node = {"type": "python", **options}
        self._ship |= dict.fromkeys(ship_patterns(node.pop("ship", ())))
        if "pool" in node:
            node["pool"] = self._declare_pool(node["pool"])
        if "pools" in node:
            costs = checked_mapping(node["pools"], "pools", "{requests: 1, tokens: len}")
            node["pools"] = {self._declare_pool(pool): cost for pool, cost in costs.items()}
        if UNDO in node:
            node[UNDO] = self.python_node(node[UNDO])
        if "no_retry" in node:
            node["no_retry"] = exception_names(node["no_retry"])
        for name, function in checked_mapping(node.get("credentials", {}), "credentials", '{"crm": log_in}').items():
            step = {"type": "python", "call": function}
            if self._credentials.setdefault(name, step) != step:
                raise InputError(f"two different credentials are named '{name}'; give each its own name")
        return node

    def _declare_pool(self, pool: Any) -> str:
        limits = limits_of(pool)
        if self._pools.setdefault(pool.name, limits) != limits:
            raise InputError(f"two different pools are named '{pool.name}'; share one, or give each its own name")
        return str(pool.name)

    @property
    def declarations(self) -> dict[str, Any]:
        """The top-level settings that its steps need."""
        declared = {"pools": self._pools, CREDENTIALS: self._credentials, "ship": list(self._ship)}
        return {name: value for name, value in declared.items() if value}

    @property
    def functions(self) -> dict[tuple[str, str], Any]:
        found: dict[tuple[str, str], Any] = {}
        for node_id, node in with_nested_steps(self.mapping):
            settings = {name: node.get(name) for name in FUNCTION_SETTINGS.get(node["type"], ())}
            settings |= {f"pools.{pool}": cost for pool, cost in node.get("pools", {}).items()}
            found |= {(node_id, name): value for name, value in settings.items() if callable(value)}
        return found

    def copy_of_mapping(self) -> dict[str, Any]:
        """The settings of its steps can be replaced. Functions are not copied."""
        mapping: dict[str, Any] = _copy(self.mapping)
        return mapping

    def load(self) -> Workflow:
        functions, mapping = self.functions, self.copy_of_mapping()
        by_id = dict(with_nested_steps(mapping))
        names: dict[str, dict[str, str]] = {}
        for (node_id, setting), function in functions.items():
            names.setdefault(node_id, {})[setting] = name = call_name(function)
            # This expression keeps the setting's place until the run's steps are bound.
            expression = f"{{{{ {json.dumps(name)} }}}}"
            if pool := setting.partition(".")[2]:
                by_id[node_id]["pools"][pool] = expression
            else:
                by_id[node_id][setting] = expression
        credentials = {node_id: [*node.pop(CREDENTIALS)] for node_id, node in by_id.items() if CREDENTIALS in node}
        workflow = load(mapping)
        workflow.functions.update(functions.items())
        # Constants were pickled before the workflow existed. A pickle names classes as seen from the workflow's
        # folder, so they are pickled again.
        constants = {
            node_id: Constant.of(carry(load_value(value), workflow.pickler))
            for node_id, value in self.constants.items()
        }
        built = Built(
            self.builder_nodes, constants, self.tuples, self.conditions, names, credentials, self.private_pools
        )
        # Like the script's functions, its classes cannot be imported by another process.
        needs_script = any(each.exact and b"__main__" in each.exact[0] for each in constants.values())
        return with_built(workflow, built, not needs_script and all(map(is_importable, functions.values())))
