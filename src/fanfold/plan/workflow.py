"""Loads a workflow, with the sub-workflows that it names, and checks it."""

import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from fanfold.base import limits
from fanfold.base.exact import has_exact_parts
from fanfold.base.exact import load as load_value
from fanfold.base.forms import to_json, with_listed_types_as_json
from fanfold.base.pickling import Pickler
from fanfold.base.values import Json, encode, fingerprint
from fanfold.document.callables import call_name, is_importable
from fanfold.document.model import RULES, Document
from fanfold.errors import InputError, Problem, WorkflowError
from fanfold.plan.build import build_plan
from fanfold.plan.built import Built
from fanfold.plan.mermaid import to_mermaid
from fanfold.plan.model import Plan, PlanNode
from fanfold.plan.reads import check_environment_reads

T = TypeVar("T", covariant=True)


class Definition(Struct, frozen=True):
    """All that is needed to load a workflow again. It is part of the store's format."""

    folder: str
    files: dict[str, str]
    """The text of each workflow file, by absolute path."""
    path: str | None = None
    mapping: Any = None
    """The workflow, if it was not a file."""
    is_portable: bool = True
    """Its functions can be imported by name."""
    rules: int = 1
    built: Built | None = None

    def says_the_same_as(self, other: "Definition") -> bool:
        """Budgets may differ. 0.1.0 recorded no `built`, so for its runs the mapping alone decides."""
        if self.built and other.built and self.built.digests != other.built.digests:
            return False
        if len(self.files) != len(other.files) or _without_budgets(self.mapping) != _without_budgets(other.mapping):
            return False
        pairs = zip(self.files.items(), other.files.items(), strict=True)
        return all(own[1] == others[1] or _meaning(*own) == _meaning(*others) for own, others in pairs)


def _meaning(path: str, text: str) -> bytes:
    from fanfold.document.reader import read_tree
    from fanfold.document.spelled_numbers import with_spelled_numbers

    return encode(_without_budgets(with_spelled_numbers(read_tree(text, path))))


def _without_budgets(mapping: Json) -> Json:
    if not mapping or not mapping.get("pools"):
        return mapping
    pools = {name: {key: pool[key] for key in pool if key != "budget"} for name, pool in mapping["pools"].items()}
    return mapping | {"pools": pools}


@dataclass(eq=False)
class Workflow:
    """A checked workflow, ready to run. Made by `fanfold.load`."""

    plan: Plan = field(repr=False)
    definition: Definition = field(repr=False)
    folders: dict[Plan, Path] = field(repr=False)
    """Where the code of each plan is looked for."""
    warnings: list[Problem] = field(default_factory=list, repr=False)
    _mapping: Mapping[str, Any] | None = field(default=None, repr=False)
    """What it was loaded from, functions and all, if that was not a file."""
    functions: dict[object, Any] = field(default_factory=dict, repr=False)
    """The Python functions that have been imported for its steps, and by node and name those given as settings."""
    feed: Callable[[int], Awaitable[Any]] | None = field(default=None, repr=False)
    """Gives the items of its first `for_each`, for `fanfold.map`."""
    lined_up_step: str | None = field(default=None, repr=False)
    """The id of the step of a `map` that owes one result for each item of its batch."""
    rebuild_output: Callable[[Any, list[str]], Any] | None = field(default=None, repr=False)
    """Converts what the result holds of an input or of rows to the type that a `Flow` declared for them.

    It is also given `Progress.other_files`.
    """

    @property
    def name(self) -> str:
        return self.plan.document.name

    @cached_property
    def pickler(self) -> Pickler:
        return Pickler(self.definition.folder)

    def is_file(self, plan: Plan) -> bool:
        """Whether one of its plans is a workflow file, or a dict of that shape, and was not built from functions."""
        return self.definition.built is None or plan is not self.plan

    def python_value(self, value: Json) -> Any:
        """Return one of a run's values as its Python caller gets it."""
        is_simplified = self.is_file(self.plan) and has_exact_parts(value)
        return with_listed_types_as_json(load_value(value)) if is_simplified else load_value(value)

    @cached_property
    def recorded(self) -> tuple[str, str]:
        """The definition as it is stored, behind its key."""
        text = encode(self.definition).decode()
        return fingerprint(text), text

    def mermaid(self) -> str:
        """Draw the workflow as a Mermaid flowchart."""
        return to_mermaid(self.plan)

    def _repr_markdown_(self) -> str:
        return f"```mermaid\n{self.mermaid()}\n```"


class WorkflowBuilder(Generic[T]):
    """Stands for a workflow whose result is of the type `T`, as a `Flow` does."""

    @property
    def workflow(self) -> Workflow:
        raise NotImplementedError


def load(source: str | os.PathLike[str] | Mapping[str, Any]) -> Workflow:
    """Read and check a workflow file, or a dict of the same shape. Imports and runs none of its code.

    Raises `WorkflowError` with every problem found.
    """
    if isinstance(source, Mapping):
        return _Loader().load_mapping(source, Path.cwd())
    if not isinstance(source, str | os.PathLike):
        fix = "; to run a function, use fanfold.map or Flow.input().then" if callable(source) else ""
        raise InputError(f"a workflow is a file's path, a dict or a Flow, not a {type(source).__name__}{fix}")
    return _Loader().load_main_file(Path(source))


def restore(definition: Definition, *, reread: bool = False) -> Workflow:
    """Load a workflow as it was recorded or, with `reread`, from its files as they are now."""
    loader = _Loader() if reread else _Loader(lambda path: definition.files[os.path.abspath(path)], definition.rules)
    if definition.path is None:
        workflow = loader.load_mapping(definition.mapping, Path(definition.folder))
        return with_built(workflow, definition.built, definition.is_portable) if definition.built else workflow
    return loader.load_main_file(Path(definition.path))


def with_built(workflow: Workflow, built: Built, is_portable: bool) -> Workflow:
    """Make a workflow that has just been loaded from a mapping into that of a `Flow` or a `map`."""
    is_portable = is_portable and workflow.definition.is_portable
    workflow.definition = replace(workflow.definition, built=built, is_portable=is_portable)
    built.apply(workflow.plan, lambda: workflow.pickler)
    return workflow


def under_rules(workflow: Workflow, rules: int) -> Workflow:
    """Return a workflow as it must be to go on with a run that was recorded under these rules."""
    if rules == workflow.definition.rules:
        return workflow
    loaded = restore(replace(workflow.definition, mapping=workflow._mapping, rules=rules))
    loaded.feed, loaded.rebuild_output = workflow.feed, workflow.rebuild_output
    loaded.lined_up_step = workflow.lined_up_step
    loaded.functions, loaded.pickler = dict(workflow.functions), workflow.pickler
    return loaded


def check_unsaved(document: Document, problems: list[Problem], path: Path) -> tuple[Plan, list[Problem]]:
    """Check a document, read with these problems, as if it were saved at `path`. Gives its plan even if unsound."""
    return _Loader().check_unsaved(document, problems, path)


def _with_call_names(settings: Any, depth: int = 0) -> Any:
    """Put its name in the place of each function. None lies deeper than the `call` of a nested step."""
    if callable(settings):
        return call_name(settings)
    if not isinstance(settings, Mapping) or depth > 4:
        return settings
    return {key: _with_call_names(value, depth + 1) for key, value in settings.items()}


class _Loader:
    def __init__(self, read: Callable[[Path], str] | None = None, rules: int = RULES) -> None:
        from fanfold.document.reader import read_text

        self._rules = rules
        self._read = read or read_text
        self._problems: list[Problem] = []
        self._texts: dict[str, str] = {}
        self._plans: dict[str, Plan] = {}
        self._folders: dict[Plan, Path] = {}
        self._depths: dict[Plan, int] = {}

    def load_main_file(self, path: Path) -> Workflow:
        plan = self._load_file(path, [])
        self._raise_errors()
        definition = Definition(str(self._folders[plan]), self._texts, os.path.abspath(path), rules=self._rules)
        return Workflow(plan, definition, self._folders, self._problems)

    def load_mapping(self, mapping: Mapping[str, Any], folder: Path) -> Workflow:
        from fanfold.document.reader import parse_mapping

        document, problems = parse_mapping(mapping)
        plan = self._build(document, problems, folder, [])
        self._raise_errors()
        calls = [node.settings["call"] for node in plan.with_nested_steps() if node.type == "python"]
        definition = Definition(
            str(folder),
            self._texts,
            mapping=to_json(_with_call_names(mapping), depth=-5),
            is_portable=all(map(is_importable, calls)),
            rules=self._rules,
        )
        return Workflow(plan, definition, self._folders, self._problems, mapping)

    def check_unsaved(self, document: Document, problems: list[Problem], path: Path) -> tuple[Plan, list[Problem]]:
        plan = self._build(document, problems, path.parent, [os.path.abspath(path)])
        self._sort_problems()
        return plan, self._problems

    def _sort_problems(self) -> None:
        files = {file: number for number, file in enumerate(dict.fromkeys(p.file for p in self._problems))}
        self._problems.sort(key=lambda problem: (files[problem.file], problem.line or 0))

    def _raise_errors(self) -> None:
        self._sort_problems()
        if not all(problem.is_warning for problem in self._problems):
            raise WorkflowError(self._problems)

    def _load_file(self, path: Path, callers: list[str]) -> Plan:
        from fanfold.document.reader import parse_text

        key = os.path.abspath(path)
        if key not in self._plans:
            self._texts[key] = self._read(path)
            document, problems = parse_text(self._texts[key], str(path), self._rules)
            self._plans[key] = self._build(document, problems, path.parent, [*callers, key])
        return self._plans[key]

    def _build(self, document: Document, problems: list[Problem], folder: Path, callers: list[str]) -> Plan:
        document.rules = self._rules
        plan, plan_problems = build_plan(document)
        self._problems += problems + plan_problems
        self._folders[plan] = Path(os.path.abspath(folder))
        self._depths[plan] = 0
        for node in plan.nodes.values():
            if node.type == "workflow" and "file" in node.settings:
                self._attach_subplan(plan, node, folder / node.settings["file"], callers)
        check_environment_reads(plan, self._problems)
        return plan

    def _attach_subplan(self, plan: Plan, node: PlanNode, path: Path, callers: list[str]) -> None:
        def refuse(message: str, fix: str | None) -> None:
            self._problems.append(plan.document.problem((*node.location, "file"), message, fix))

        too_deep = f"sub-workflows are nested more than {limits.NESTING_DEPTH} deep, which is the limit"
        if os.path.abspath(path) in callers:
            return refuse(f"{path.name} calls itself, which makes a cycle", "to repeat work, use a `loop` node")
        if len(callers) > limits.NESTING_DEPTH:
            return refuse(too_deep, "call fewer workflows from within one another")
        try:
            node.subplan = self._load_file(path, callers)
        except WorkflowError as error:
            for problem in error.problems:
                if problem.line is None:
                    refuse(f"{path}: {problem.message}", problem.fix)
                else:
                    self._problems.append(problem)
            return None
        self._depths[plan] = max(self._depths[plan], self._depths[node.subplan] + 1)
        if self._depths[node.subplan] == limits.NESTING_DEPTH:
            refuse(too_deep, "call fewer workflows from within one another")
        return None
