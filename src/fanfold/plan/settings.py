"""Compiles the expressions in a document's settings and conditions."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from fanfold.base.quantities import parse_count, parse_duration, parse_tolerance
from fanfold.base.values import Json, preview
from fanfold.document.callables import call_name, fixed_arguments
from fanfold.document.model import JOINS, Document, Location
from fanfold.errors import Problem
from fanfold.expr import ExpressionSyntaxError, Form, Template, compile_expression, compile_template
from fanfold.plan.model import PlanEdge, PlanNode, VariablePath

CPUS = "cpus"
REQUEST_SETTINGS = {
    "python": ("args",),
    "http": ("url", "method", "query", "headers", "json", "body", "full", "to"),
    "command": ("argv", "stdin", "env", "cwd", "parse"),
}
"""The settings that say what a step is to do, as opposed to those that tune it."""

_EXPRESSIONS = ("items", "while", "label", "step")
_TEMPLATES = ("value", "message", "initial", "input", "file", "glob", "to", "errors_to")
_FORMS: dict[str, Form] = {"url": "url", **dict.fromkeys(("to", "errors_to", "file", "glob", "cwd"), "path")}
_BARE_NAME = re.compile(r"\$(input|item|index|var|output|tally|secret|run|step)(\.\w+)*")
_LONGEST_RANGE = 2**62


def _parse_concurrency(value: Json) -> int | str:
    return CPUS if isinstance(value, str) and value.lower() == CPUS else parse_count(value, 1)


def _parse_range(value: Json) -> range:
    if not isinstance(value, dict):
        value = {"to": parse_count(value)}
    if "to" not in value or value.keys() - {"from", "to", "step"} or value.get("step") == 0:
        raise ValueError(f"{preview(value)} is not a range; write N, or {{from, to, step}} with a step other than 0")
    bounds = [parse_count(bound, None) for bound in (value.get("from", 0), value["to"], value.get("step", 1))]
    if max(map(abs, bounds)) >= _LONGEST_RANGE:
        raise ValueError(f"{preview(value)} goes past 2**62")
    return range(*bounds)


def _parse_amount(value: Json) -> float:
    if type(value) in (int, float) and 0 <= value < 1e15:
        return float(value)
    raise ValueError(f"{preview(value)} is not a number of at least 0")


def _parse_expected_count(value: Json) -> int | None:
    return None if isinstance(value, str) and value.lower() == "auto" else parse_count(value)


_TUNING: dict[str, Callable[[Json], Any]] = {
    "batch": partial(parse_count, least=1),
    "concurrency": _parse_concurrency,
    "cost": _parse_amount,
    "duration": parse_duration,
    "expected_count": _parse_expected_count,
    "limit": parse_count,
    "max_passes": parse_count,
    "range": _parse_range,
    "retries": parse_count,
    "retry_delay": parse_duration,
    "timeout": parse_duration,
    "tolerate": parse_tolerance,
    "wait_timeout_ms": _parse_amount,
}


def check_results_path(path: Json) -> str:
    if isinstance(path, str) and "\0" not in path and path.lower().endswith((".jsonl", ".ndjson", ".json", ".csv")):
        return path
    raise ValueError(f"{preview(path)} must be a path that ends in .jsonl, .json or .csv")


def variable_path(dotted: str) -> VariablePath:
    return () if dotted == "." else tuple(dotted.split("."))


class SettingsCompiler:
    def __init__(self, document: Document, problems: list[Problem]) -> None:
        self._document = document
        self._problems = problems

    def compile_edge(self, edge: PlanEdge) -> None:
        if edge.when_text is not None:
            edge.when = self._compile(compile_expression, edge.when_text, (*edge.location, "when"))

    def compile_node(self, node: PlanNode) -> None:
        requested = REQUEST_SETTINGS.get(node.type, ())
        for name, value in node.settings.items():
            if name in requested or name in _TEMPLATES:
                self._keep(node.templates, name, node, partial(compile_template, form=_FORMS.get(name, "text")), name)
            elif name in _EXPRESSIONS:
                compile_ = compile_expression if isinstance(value, str) else compile_template
                self._keep(node.templates, name, node, compile_, name)
            elif name in _TUNING:
                self._compile_tuning(node, name)
        for name in ("to", "errors_to") if node.type in JOINS else ():
            if name in node.templates and node.templates[name].is_constant:
                self._parse(check_results_path, node, name)
        for port in node.settings.get("cases", ()):
            self._keep(node.cases, port, node, compile_expression, "cases", port)
        for path in node.settings.get("values", ()):
            self._keep(node.assignments, variable_path(path), node, compile_template, "values", path)
        if "save" in node.settings:
            node.save = variable_path(node.settings["save"])
        call = node.settings.get("call", "")
        node.identity = f"{node.type} {call_name(call)}{fixed_arguments(call)} {'args' in node.settings} ".encode()

    def _compile_tuning(self, node: PlanNode, name: str) -> None:
        found: dict[str, Template] = {}
        self._keep(found, name, node, compile_template, name)
        if not found:
            return
        if not found[name].is_constant or "{{" in str(node.settings[name]):
            node.tuning.computed[name] = found[name], _TUNING[name]
        elif (parsed := self._parse(_TUNING[name], node, name)) is not None:
            node.tuning.fixed[name] = parsed

    def _parse(self, parse: Callable[[Json], Any], node: PlanNode, name: str) -> Any:
        try:
            return parse(node.settings[name])
        except ValueError as error:
            self._problems.append(self._document.problem((*node.location, name), f"{name}: {error}"))
            return None

    def _keep(
        self,
        table: dict[Any, Template],
        key: object,
        node: PlanNode,
        compile_: Callable[[Json], Template],
        *setting: str,
    ) -> None:
        value: Json = node.settings
        for part in setting:
            value = value[part]
        location = (*node.location, *setting)
        if (template := self._compile(compile_, value, location)) is not None:
            table[key] = template
            node.reads += [(location, read) for read in sorted(template.reads)]
            if compile_ is not compile_expression:
                self._warn_of_missing_braces(value, location)

    def _warn_of_missing_braces(self, value: Json, location: Location) -> None:
        if isinstance(value, str) and _BARE_NAME.fullmatch(value):
            message, fix = f"{value} is plain text here, not an expression", f'write "{{{{ {value} }}}}"'
            self._problems.append(self._document.problem(location, message, fix, is_warning=True))
        elif isinstance(value, dict | list):
            for key, member in value.items() if isinstance(value, dict) else enumerate(value):
                self._warn_of_missing_braces(member, (*location, key))

    def _compile(self, compile_: Callable[[Json], Template], value: Json, location: Location) -> Template | None:
        try:
            return compile_(value)
        except ExpressionSyntaxError as error:
            self._problems.append(self._document.problem((*location, *error.path), error.message, error.fix))
            return None
