"""Turns operations into the nodes and edges of a workflow.

An edge says what waits for what. A node that needs just the value which its edge brings reads `$input`, and any other
value is read as `$output.ID`. So an operation that needs several others waits behind a `join`, and reads each by name.
"""

import contextlib
import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from fanfold.api.building import FUNCTION_SETTINGS, Draft
from fanfold.api.flow.folding import fold
from fanfold.api.flow.functions import by_keyword
from fanfold.api.flow.operations import Body, Operation, in_order
from fanfold.base.forms import checked_json
from fanfold.base.values import Json, decode, encode
from fanfold.document.callables import call_name, is_importable
from fanfold.document.model import ON_FAILURE, REMIND, UNDO
from fanfold.errors import InputError, WorkflowError
from fanfold.plan.workflow import load

_Port = str | None
"""A node's id, perhaps with a port; None is the run's start."""

_OF_FOR_EACH = ("concurrency", "limit", "batch", "all_or_nothing", *FUNCTION_SETTINGS["for_each"])
_ONLY_THE_BUILDERS = ("transform", "join", "collect", "gate", "reduce")
_ONE_NODE = ("step", "delay", "wait", "workflow", "reduce", "constant", "gather")


def compile_flow(result: Operation, top_level: dict[str, Any]) -> Draft:
    if result.home is not None:
        raise InputError(
            "this Flow was made inside a body and exists only there; run the flow that the body is part of"
        )
    compiler = _Compiler(result)
    compiler.block(result, None)
    steps = [node_id for node_id, node in compiler.nodes.items() if node["type"] == "python"]
    if ON_FAILURE in top_level:
        top_level = top_level | {ON_FAILURE: compiler.draft.python_node(top_level[ON_FAILURE])}
    compiler.draft.mapping = {
        "name": steps[-1] if steps else "flow",
        **top_level,
        **compiler.draft.declarations,
        "nodes": compiler.nodes,
        "edges": compiler.edges,
    }
    return compiler.draft


def literal(value: Json) -> Json:
    """Keep braces in the user's text from being read as expressions."""
    if isinstance(value, dict):
        return {literal(key): literal(member) for key, member in value.items()}
    if isinstance(value, list):
        return [literal(member) for member in value]
    if isinstance(value, str) and "{{" in value:
        return re.sub(r"\{\{+", lambda braces: f'{{{{ "{braces[0]}" }}}}', value)
    return value


def item_setting(name: str, value: Any) -> Any:
    """Return a setting of a `for_each` or of its join, as the mapping is to hold it."""
    return value if name in FUNCTION_SETTINGS["for_each"] else literal(checked_json(value, name))


def _holds(expression: str) -> str:
    """Return a test of JSON's truth as Python judges it. An expression by itself would take an empty list for true."""
    return f'![false, null, 0, "", [], {{}}].includes({expression})'


def _output_of(node_id: str, root: str = "output") -> str:
    return f"${root}.{node_id}" if node_id.isidentifier() else f'${root}["{node_id}"]'


def _calls_undoable_file(operation: Operation) -> bool:
    with contextlib.suppress(WorkflowError):  # Loading the whole flow will report it.
        return operation.kind == "workflow" and load(operation.settings["file"]).plan.has_undo
    return False


class _Compiler:
    def __init__(self, result: Operation) -> None:
        self.draft = Draft()
        self.nodes: dict[str, dict[str, Any]] = {}
        self.edges: list[Any] = []
        self._values: dict[Operation, str] = {}
        """The expression that reads each operation's value."""
        self._ports: dict[Operation, _Port] = {}
        """Where each operation's value comes out."""
        self._protected: dict[Operation, list[Operation]] = {}
        """For each `recover`, the operations whose failures it handles."""
        self._repeats: dict[str, int] = {}
        self._given_ids: set[str] = set()
        self._reserve(result)

    def _reserve(self, result: Operation) -> None:
        """Note the ids that the user gave, before any is made up, and where the run's input is read."""
        operations = list(in_order(result, lambda operation: True))
        for operation in operations:
            operations += [inner for body in operation.bodies for inner in body.operations]
            if operation.kind == "input":
                self._values[operation], self._ports[operation] = "$run.input", None
            if operation.id in self._given_ids:
                raise InputError(f"two nodes have the id '{operation.id}'; give each its own")
            if operation.id is not None:
                self._given_ids.add(operation.id)

    # Nodes and edges

    def _add(self, name: str, node: dict[str, Any], *sources: _Port, id: str | None = None) -> str:
        node_id = id or re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
        stem = node_id
        while id is None and (node_id in self.nodes or node_id in self._given_ids):
            self._repeats[stem] = self._repeats.get(stem, 1) + 1
            node_id = f"{stem}_{self._repeats[stem]}"
        self.nodes[node_id] = node
        if node["type"] in _ONLY_THE_BUILDERS:
            self.draft.builder_nodes.append(node_id)
        self.edges += [f"{source} -> {node_id}" for source in sources if source is not None]
        return node_id

    def _transform(self, name: str, expression: str, *sources: _Port, **settings: str) -> str:
        return self._add(name, {"type": "transform", "value": f"{{{{ {expression} }}}}", **settings}, *sources)

    def _carrying(self, operation: Operation, source: _Port) -> _Port:
        """A port after `source` whose output is the operation's value."""
        if operation in self._ports and self._ports[operation] == source:
            return source
        return self._transform("pass", self._values[operation], source)

    def _template(self, operation: Operation) -> str:
        return f"{{{{ {self._values[operation]} }}}}"

    # Blocks

    def block(self, result: Operation, entry: _Port, has_one_edge: bool = False) -> str:
        """Add all that `result` needs and that does not exist yet, after `entry`. Return the node that gives it.

        Each edge from a `split` opens a branch, so `has_one_edge` asks that only one leave `entry`.
        """
        members = self._set_protected_aside(list(in_order(result, lambda operation: operation not in self._values)))
        needs = {member: [needed for needed in self._needs(member) if needed not in self._values] for member in members}
        if has_one_edge and sum(not needed for needed in needs.values()) > 1:
            before, entry = entry, self._transform("begin", "$input", entry)
            self._ports |= {operation: entry for operation, port in self._ports.items() if port == before}
        for member in members:
            sources = [self._ports[needed] for needed in needs[member]] or [entry]
            source = sources[0] if len(sources) == 1 else self._add("join", {"type": "join"}, *sources)
            add: Callable[[Operation, _Port], str] = getattr(self, f"_add_{member.kind}")
            self._ports[member] = node_id = add(member, source)
            self._values[member] = _output_of(node_id)
        return node_id if members else self._transform("pass", self._values[result], entry)

    def _set_protected_aside(self, members: list[Operation]) -> list[Operation]:
        """Move the operations that only a `recover`'s value needs into `_protected`, and return the others."""
        claims: dict[Operation, set[Operation | None]] = {member: set() for member in members}
        kept = []
        for member in reversed(members):
            owner = next(iter(claims[member])) if len(claims[member]) == 1 else None
            if owner is not None:
                self._protected[owner].insert(0, member)
            else:
                kept.append(member)
                self._protected[member] = []
            covers = member.inputs if owner is None and member.kind == "recover" else []
            for needed in filter(claims.__contains__, member.needs):
                is_covered = needed in covers and needed not in member.bodies[0].borrowed
                claims[needed].add(member if is_covered else owner)
        return kept[::-1]

    def _needs(self, operation: Operation) -> list[Operation]:
        inside = dict.fromkeys([*self._protected[operation], operation])
        return list(dict.fromkeys(needed for each in inside for needed in each.needs if needed not in inside))

    def _body(self, body: Body, value: str, entry: str, carries_it: bool = True, has_one_edge: bool = False) -> str:
        for operation in body.operations:  # A loop adds its condition twice, so the first time is forgotten.
            if operation.kind != "input":
                self._values.pop(operation, None)
                self._ports.pop(operation, None)
        self._values[body.parameter] = value
        if carries_it:
            self._ports[body.parameter] = entry
        return self.block(body.result, entry, has_one_edge)

    # One method for each kind of operation. It returns the node whose output is the operation's value.

    def _add_constant(self, operation: Operation, source: _Port) -> str:
        value = operation.settings["value"]
        node_id = self._add("value", {"type": "transform", "value": literal(decode(encode(value)))}, source)
        self.draft.constants[node_id] = value
        return node_id

    def _add_gather(self, operation: Operation, source: _Port) -> str:
        node_id = self._add("gather", {"type": "transform", "value": [*map(self._template, operation.inputs)]}, source)
        self.draft.tuples.append(node_id)
        return node_id

    def _add_step(self, operation: Operation, source: _Port) -> str:
        node = self.draft.python_node(operation.settings)
        if len(operation.inputs) == 1:
            source = self._carrying(operation.inputs[0], source)
        else:
            node["call"], names = by_keyword(node["call"], len(operation.inputs))
            node["args"] = dict(zip(names, map(self._template, operation.inputs), strict=True))
        return self._add(operation.name, node, source, id=operation.id)

    def _add_reduce(self, operation: Operation, source: _Port) -> str:
        function, initial = operation.settings["function"], operation.settings["initial"]
        args = {"items": self._template(operation.inputs[0]), "initial": literal(decode(encode(initial)))}
        if is_importable(function):
            node = {"type": "python", "call": fold, "args": {"function": call_name(function), **args}}
        else:
            node = {"type": "python", "call": partial(fold, function), "args": args}
        node_id = self._add(operation.name, node, source)
        self.draft.constants[node_id] = initial
        return node_id

    def _add_plain_node(self, operation: Operation, source: _Port) -> str:
        # A sub-workflow's file is the one setting that is never a template.
        settings = operation.settings if operation.kind == "workflow" else literal(operation.settings)
        if remind := operation.settings.get(REMIND):
            settings[REMIND] = remind | {"step": self.draft.python_node(remind["step"])}
        source = self._carrying(operation.inputs[0], source)
        return self._add(operation.name, {"type": operation.kind, **settings}, source, id=operation.id)

    _add_delay = _add_wait = _add_workflow = _add_plain_node

    def _item_settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        def written(name: str, value: Any) -> Any:
            if name == "pages":
                return {"step": self.draft.python_node(value), "items": "$page[0]", "next": "$page[1]"}
            return self._template(value) if isinstance(value, Operation) else item_setting(name, value)

        return {name: written(name, value) for name, value in settings.items()}

    def _add_items(self, operation: Operation, source: _Port) -> str:
        each = self._add("each", {"type": "for_each", **self._item_settings(operation.settings)}, source)
        listed = self._add(operation.name, {"type": "collect"}, each)
        # The user wrote `rows`, `pages` or `paths`, after which the join is named, and no `each`.
        self.draft.builder_nodes.remove(listed)
        self.draft.builder_nodes.append(each)
        return listed

    def _add_each(self, operation: Operation, source: _Port) -> str:
        settings = self._item_settings(operation.settings)
        opening = self._item_settings(operation.origin)
        opening |= {name: settings.pop(name) for name in _OF_FOR_EACH if name in settings}
        if operation.inputs and self._ports.get(operation.inputs[0], "") != source:
            opening["items"] = self._values[operation.inputs[0]]
        each = self._add("each", {"type": "for_each", **opening}, source, id=operation.id)
        last = self._body(operation.bodies[0], _output_of(each), each)
        return self._add("collect", {"type": "collect", **settings}, last)

    def _add_race(self, operation: Operation, source: _Port) -> str:
        (value,) = operation.inputs
        split = self._add(operation.name, {"type": "split"}, self._carrying(value, source), id=operation.id)
        lasts = [self._body(body, self._values[value], split, has_one_edge=True) for body in operation.bodies]
        gate = self._add("gate", {"type": "gate", "mode": "quorum", **operation.settings}, *lasts)
        results = "$input.results[0].data" if operation.kind == "race" else "$input.results.map(result => result.data)"
        return self._transform("winner" if operation.kind == "race" else "winners", results, gate)

    _add_quorum = _add_race

    def _add_branch(self, operation: Operation, source: _Port) -> str:
        value, verdict = operation.inputs
        node = {"type": "switch", "cases": {"holds": _holds(self._values[verdict])}}
        switch = self._add("branch", node, self._carrying(value, source))
        self.draft.conditions[switch] = self._values[verdict]
        ports = f"{switch}.holds", f"{switch}.default"
        lasts = [
            self._body(body, self._values[value], port) for body, port in zip(operation.bodies, ports, strict=True)
        ]
        return self._transform("either", "$input", *lasts)

    def _add_loop(self, operation: Operation, source: _Port) -> str:
        condition, body = operation.bodies
        first = self._transform("first", self._values[operation.inputs[0]], source)
        value, goes_on = f"{first}_value", f"{first}_goes_on"

        def test(node_id: str) -> str:
            self.nodes[node_id]["save"] = value
            tested = self._body(condition, _output_of(node_id), node_id)
            self.nodes[tested]["save"] = goes_on
            return tested

        loop = self._add("loop", {"type": "loop", "while": _holds(goes_on), **operation.settings}, test(first))
        self.draft.conditions[loop] = goes_on
        current = self._transform("current", value, loop)
        following = self._transform("next", "$input", self._body(body, _output_of(current), current))
        passes = self._add("passes", {"type": "reduce", "initial": 0, "step": "$acc + 1"}, test(following))
        return self._transform("last", value, passes)

    def _add_recover(self, operation: Operation, source: _Port) -> str:
        protected, (value,) = self._protected[operation], operation.inputs
        if not protected:
            raise InputError(
                f"catch or recover has nothing to cover: '{value.name}' is also needed without it, or comes from "
                "outside this body; put the catch where that value is made, and use what the catch gives"
            )
        is_a_chain = all(
            each.kind in _ONE_NODE
            and [needed for needed in each.needs if needed in protected] == protected[at - 1 : at]
            for at, each in enumerate(protected)
        )
        # Only a branch is thrown away when a step in it fails.
        if is_a_chain and not any(UNDO in each.settings or _calls_undoable_file(each) for each in protected):
            last = self.block(value, source)
            ports, failure = [f"{self._ports[each]}.error" for each in protected], "$input"
        else:
            split = self._add("try", {"type": "split"}, source)
            self.draft.builder_nodes.append(split)
            join = self._add("tried", {"type": "collect"}, self.block(value, split, has_one_edge=True))
            last = self._transform("success", "$input[0]", join)
            ports, failure = [f"{join}.error"], f"{_output_of(join, 'tally')}.errors[0]"
        caught = self._transform("failure", failure)
        types = operation.settings["types"]
        when = f"{json.dumps(types)}.includes({failure}.type)" if types and "*" not in types else None
        self.edges += [{"from": port, "to": caught, "when": when} if when else f"{port} -> {caught}" for port in ports]
        return self._transform("either", "$input", last, self._body(operation.bodies[0], _output_of(caught), caught))
