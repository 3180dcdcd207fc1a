"""Compiles the expressions in a document's settings and conditions."""

import re
from collections.abc import Callable, Collection
from functools import partial, reduce
from operator import getitem
from typing import Any

from fanfold.base.fixed_data import digest_of_fixed_data
from fanfold.base.values import Json
from fanfold.document.model import FIRST_RULES, NO_IDENTITY, PAGES, Compiled, Document, Location, Node
from fanfold.document.registries import ITEM_SOURCES, STEP_TYPES
from fanfold.errors import Problem
from fanfold.expr import ExpressionSyntaxError, Template, compile_expression, compile_template
from fanfold.expr.template import Form
from fanfold.plan.model import PlanEdge, PlanNode, VariablePath

_FIRST_FORMS: dict[str, Form] = {"text": "text", "path": "text", "url": "lax_url"}
_BARE_NAME = re.compile(r"\$(input|item|index|var|output|tally|secret|env|credential|run|step|page|cursor)(\.\w+)*")


def variable_path(dotted: str) -> VariablePath:
    return () if dotted == "." else tuple(dotted.split("."))


def _written(node: PlanNode, setting: tuple[str, ...]) -> Json:
    return reduce(getitem, setting, node.settings)


class SettingsCompiler:
    def __init__(self, document: Document, problems: list[Problem]) -> None:
        self._document = document
        self._problems = problems

    def compile_edge(self, edge: PlanEdge) -> None:
        if edge.when_text is not None:
            edge.when = self._compile(compile_expression, edge.when_text, (*edge.location, "when"))

    def compile_node(self, node: PlanNode, written: Node) -> None:
        # What a step or a source is asked includes its settings that are taken as they are written.
        asked: Collection[str] = ()
        node.identity = f"{node.type} {NO_IDENTITY} ".encode()
        if node.is_step:
            asked = self._declare_step(node)
        elif written.source == PAGES:
            node.source = PAGES
        elif written.source is not None:
            source = ITEM_SOURCES[written.source]
            node.source, node.lists_at_once = written.source, source.lists_at_once
            asked = node.source_settings = source.setting_names(node.settings)
        for name in node.settings:
            if compiled := written.compiled.get(name) or (Compiled() if name in asked else None):
                self._compile_setting(node, name, compiled)
        if "save" in node.settings:
            node.save = variable_path(node.settings["save"])
        node.is_late = any(read.is_late for _, read in node.reads)

    def _declare_step(self, node: PlanNode) -> Collection[str]:
        declared = STEP_TYPES[node.type].Settings
        node.identity = f"{node.type} {declared.identity(node.settings)} ".encode()
        if callable(call := node.settings.get("call")):
            node.fixed_data = digest_of_fixed_data(call).encode()
        node.argument_setting = declared.argument
        node.pools = {pool: f"pools.{pool}" for pool in node.settings.get("pools", ())}
        if "pool" in node.settings:
            node.pools[node.settings["pool"]] = "cost"
        if declared.default_timeout is not None and "timeout" not in node.settings:
            node.tuning.fixed["timeout"] = declared.default_timeout
        asked: list[str] = declared.asked_settings()
        return asked

    def _compile_setting(self, node: PlanNode, name: str, compiled: Compiled) -> None:
        value, form, parse = node.settings[name], compiled.form, compiled.parse
        if form == "cases":
            for port in value:
                if template := self._template(node, compile_expression, name, port):
                    node.cases[port] = template
        elif form == "assignments":
            for path in value:
                if template := self._template(node, compile_template, name, path):
                    node.assignments[variable_path(path)] = template
        elif form == "pages":
            for part in value.keys() & {"items", "next"}:
                if template := self._template(node, compile_expression, name, part):
                    node.templates[f"{name}.{part}"] = template
        elif form == "remind":
            assert parse is not None
            if "every" in value:
                self._compile_tuning(node, parse, name, "every")
        elif form == "expression":
            if template := self._template(node, compile_expression if type(value) is str else compile_template, name):
                node.templates[name] = template
        elif form == "key":
            if template := self._template(node, compile_expression, name):
                node.tuning.computed[name] = template, None
        elif form == "costs":
            assert parse is not None
            for pool in value:
                self._compile_tuning(node, parse, name, pool)
        elif form == "tuning":
            assert parse is not None
            self._compile_tuning(node, parse, name)
        else:
            as_read = _FIRST_FORMS[form] if self._document.rules == FIRST_RULES else form
            if template := self._template(node, partial(compile_template, form=as_read), name):
                node.templates[name] = template
                if parse is not None:
                    node.checks[name] = parse
                    if template.is_constant:
                        self._parse(parse, node, name)

    def _compile_tuning(self, node: PlanNode, parse: Callable[[Json], Any], *setting: str) -> None:
        if (template := self._template(node, compile_template, *setting)) is None:
            return
        name = ".".join(setting)
        if not template.is_constant or "{{" in str(_written(node, setting)):
            node.tuning.computed[name] = template, parse
        elif (parsed := self._parse(parse, node, *setting)) is not None:
            node.tuning.fixed[name] = parsed

    def _parse(self, parse: Callable[[Json], Any], node: PlanNode, *setting: str) -> Any:
        try:
            return parse(_written(node, setting))
        except ValueError as error:
            self._problems.append(self._document.problem((*node.location, *setting), f"{'.'.join(setting)}: {error}"))
            return None

    def _template(self, node: PlanNode, compile_: Callable[[Json], Template], *setting: str) -> Template | None:
        """Compile a setting and note what it reads. If it has a mistake, report that and return None."""
        value, location = _written(node, setting), (*node.location, *setting)
        if (template := self._compile(compile_, value, location)) is not None:
            node.reads += [(location, read) for read in sorted(template.reads)]
            if compile_ is not compile_expression:
                self._warn_of_missing_braces(value, location)
        return template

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
