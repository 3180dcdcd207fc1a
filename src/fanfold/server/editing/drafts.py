"""Checks a workflow's text as `fanfold check` would if it were saved, and places each problem for an editor.

It also looks for functions and branches that do not exist.
"""

import os
from collections.abc import Collection
from pathlib import Path

from fanfold.base.values import Json, printable
from fanfold.document.model import CREDENTIALS, ON_FAILURE, SCHEDULE, Location
from fanfold.document.reader import decode, parse_tree, read_tree
from fanfold.document.settings import spellings
from fanfold.document.spelling import snake_case
from fanfold.document.top_level import WorkflowSettings
from fanfold.document.tree import Tree
from fanfold.errors import Problem, WorkflowError, did_you_mean
from fanfold.plan.model import PlanNode
from fanfold.plan.order import rank_nodes
from fanfold.plan.pairing import pair
from fanfold.plan.workflow import check_unsaved
from fanfold.server.editing.branches import unknown_branches
from fanfold.server.editing.functions import missing_functions
from fanfold.server.editing.rewrite import document_of, rewrite_tree


def draft_of(text: str, path: Path) -> dict[str, Json]:
    """Give `{text, document, problems, joins}`. Nothing is imported or run."""
    try:
        return _checked(text, read_tree(text, str(path)), path)
    except WorkflowError as error:
        return _draft(text, None, error.problems, path)


def edited_draft(text: str, document: dict[str, Json], path: Path) -> dict[str, Json]:
    """The draft of `text` once it has been rewritten to say `document`."""
    return _checked(*rewrite_tree(text, document, str(path)), path)


def draft_of_bytes(content: bytes, path: Path) -> dict[str, Json]:
    try:
        return draft_of(decode(content, str(path)), path)
    except WorkflowError as error:
        return _draft(shown_text(content), None, error.problems, path)


def shown_text(content: bytes) -> str:
    """Bytes that are not UTF-8 are spelled out, so that they can be seen and mended."""
    return content.decode(errors="backslashreplace")


def is_meant_as_workflow(content: bytes) -> bool:
    """False for what is plainly other data, such as a compose file. A broken or unfinished workflow counts."""
    try:
        data = read_tree(shown_text(content), "").root
    except WorkflowError:
        return True
    if type(data) is not dict:
        return type(data) is not list
    headings = [*spellings(WorkflowSettings), "$schema"]
    return type(data.get("nodes", [])) is not list or all(did_you_mean(key[:100], headings) for key in data)


def _checked(text: str, tree: Tree, path: Path) -> dict[str, Json]:
    document = document_of(tree)
    try:
        plan, problems = check_unsaved(*parse_tree(tree), path)
    except WorkflowError as error:
        return _draft(text, document, error.problems, path)
    # The check leaves out what follows a mistake, but a drawing should not lose its pairs while one is typed.
    if plan.document.doubtful and not rank_nodes(plan, []):
        pair(plan, [])
    problems = [*problems, *missing_functions(plan), *unknown_branches(plan)]
    problems.sort(key=lambda problem: (0, problem.line or 0) if problem.file == str(path) else (1, 0))
    return _draft(text, document, problems, path, plan.nodes.values())


def _draft(
    text: str, document: Json, problems: list[Problem], path: Path, nodes: Collection[PlanNode] = ()
) -> dict[str, Json]:
    callers = _callers(nodes, path)
    return {
        "text": text,
        "document": document,
        "problems": [_placed(problem, path, callers) for problem in problems],
        "joins": {node.id: node.join.id for node in nodes if node.join},
    }


def _callers(nodes: Collection[PlanNode], path: Path) -> dict[str | None, Location]:
    """For each sub-workflow's file, at any depth, the first setting that leads to it."""
    callers: dict[str | None, Location] = {}
    for node in nodes:
        if node.type == "workflow" and "file" in node.settings:
            plans = node.subplan.with_subplans() if node.subplan else []
            for file in (str(path.parent / node.settings["file"]), *(plan.document.file for plan in plans)):
                callers.setdefault(file, (*node.location, "file"))
    return callers


def _placed(problem: Problem, path: Path, callers: dict[str | None, Location]) -> Json:
    message, line, location = problem.message, problem.line, problem.location
    if problem.file and problem.file != str(path):
        file = os.path.relpath(problem.file, path.parent)
        parts = (f"{file}:{line}" if line else file, problem.node and f"node '{problem.node}'", message)
        message, line, location = ": ".join(filter(None, parts)), None, callers.get(problem.file, ())
    heading, member = (*location, None, None)[:2]
    has_entries = heading in ("nodes", "inputs", "pools", CREDENTIALS)
    is_group = snake_case(str(heading)) in (ON_FAILURE, SCHEDULE)
    within = location[2:] if has_entries else location if is_group else ()
    setting, *inside = within or (None,)
    return {
        "message": printable(message),
        "fix": problem.fix,
        "is_warning": problem.is_warning,
        "line": line,
        "heading": printable(heading) if type(heading) is str else None,
        "entry": member if has_entries and type(member) is str else None,
        "node": member if heading == "nodes" and type(member) is str else None,
        "setting": snake_case(setting) if type(setting) is str else None,
        "inside": [snake_case(str(key)) for key in inside],
        "edge": member if heading == "edges" and type(member) is int else None,
    }
