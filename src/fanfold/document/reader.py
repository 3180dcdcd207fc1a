"""Turns a workflow file's text, or a dict of the same shape, into a `Document` and its problems."""

from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

from fanfold.base import limits
from fanfold.base.forms import to_json
from fanfold.base.shape import NotJson, check_shape
from fanfold.base.values import Json, printable
from fanfold.document.findings import SETTING_DEPTH, Findings
from fanfold.document.model import CREDENTIALS, FIRST_RULES, NESTED_STEPS, ON_FAILURE, RULES, Document, Location
from fanfold.document.spelled_numbers import with_spelled_numbers
from fanfold.document.spelling import dotted
from fanfold.document.top_level import read_workflow
from fanfold.document.tree import Tree
from fanfold.errors import Problem, WorkflowError

_SAVE_AS_UTF8 = "save the file with the encoding UTF-8"


def read_text(path: Path) -> str:
    """Return a workflow file's text, or raise `WorkflowError`."""
    return decode(read_bytes(path), str(path))


def read_bytes(path: Path) -> bytes:
    file = str(path)
    try:
        with path.open("rb") as stream:
            content = stream.read(limits.WORKFLOW_BYTES + 1)
    except FileNotFoundError:
        raise _refusal("there is no such file", "check the path and the current folder", file) from None
    except IsADirectoryError:
        raise _refusal("this is a folder", "name a workflow file inside it", file) from None
    except OSError as error:
        message = f"the file cannot be read: {error.strerror}"
        raise _refusal(message, "check the path and its permissions", file) from None
    except ValueError:
        raise _refusal("this is not a file's name", "remove the NUL or other unprintable character", file) from None
    _check_size(len(content), file)
    return content


def decode(content: bytes, file: str) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise _refusal("the file is not UTF-8 text", _SAVE_AS_UTF8, file, line) from None


def parse_text(text: str, file: str, rules: int = RULES) -> tuple[Document, list[Problem]]:
    """Read YAML or JSON. Raises `WorkflowError` only if no document can be made of it."""
    return parse_tree(read_tree(text, file), rules)


def read_tree(text: str, file: str) -> Tree:
    """Read YAML or JSON as plain data. Raises `WorkflowError` for a mistake that reading cannot go on from."""
    from fanfold.document.syntax import read_syntax  # yaml loads slowly, and `map` and `Flow` have no use for it.

    try:
        _check_size(len(text.encode()), file)
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise _refusal("the text is not valid Unicode", _SAVE_AS_UTF8, file, line) from None
    path = PurePath(printable(file))
    document = Document(path.stem, {}, [], file=file)
    findings = Findings(document)
    tree = Tree(text.removeprefix("\ufeff"), findings)
    document.locate = tree.locate
    read_syntax(tree, must_be_json=path.suffix.lower() == ".json")
    return tree


def parse_tree(tree: Tree, rules: int = RULES) -> tuple[Document, list[Problem]]:
    # A run under the first rules has records of steps whose numbers were respelled, and must ask for those again.
    read_workflow(tree.root if rules == FIRST_RULES else with_spelled_numbers(tree), tree.findings)
    return tree.findings.document, tree.findings.problems()


def parse_mapping(data: Mapping[str, Any]) -> tuple[Document, list[Problem]]:
    """Read a dict shaped like a workflow file, in which a `call` may also be the function itself."""
    findings = Findings(Document("workflow", {}, []))
    read_workflow(_copy(data, (), findings), findings)
    return findings.document, findings.problems()


def _copy(value: object, location: Location, findings: Findings) -> Json:
    """Copy each setting on its own, so that one which is not JSON does not hide the others."""
    leads_to_a_step = any(location[2:] == path[: len(location) - 2] for path in NESTED_STEPS.values())
    if callable(value) and location[-1] == "call" and location[0] in ("nodes", CREDENTIALS, ON_FAILURE):
        return value
    if len(location) < SETTING_DEPTH or (location[0] == "nodes" and leads_to_a_step):
        if isinstance(value, Mapping):
            return _copy_mapping(value, location, findings)
        if isinstance(value, list | tuple):
            return [_copy(member, (*location, index), findings) for index, member in enumerate(value)]
    try:
        check_shape(value)
        return to_json(value)
    except NotJson as error:
        subject = dotted(location[2:] if location[:1] == ("nodes",) else location) or "it"
        findings.add(location, error.describe(subject), "use text, numbers, booleans, None, lists and dicts")
        findings.mark_unreadable(location)
        return None


def _copy_mapping(mapping: Mapping[Any, object], location: Location, findings: Findings) -> dict[str, Json]:
    copied = {}
    for key, member in mapping.items():
        try:
            (name,) = to_json({key: None})
        except NotJson as error:
            findings.add(location, f"{dotted(location) or 'the workflow'} {error.reason}", "use text as keys")
        else:
            copied[name] = _copy(member, (*location, name), findings)
    return copied


def _check_size(size: int, file: str) -> None:
    if size > limits.WORKFLOW_BYTES:
        message = f"the file is larger than {limits.WORKFLOW_BYTES // limits.MB} MB, which is the limit"
        raise _refusal(message, "pass large data as the run's input, or read it with for_each's `file`", file)


def _refusal(message: str, fix: str, file: str, line: int | None = None) -> WorkflowError:
    return WorkflowError([Problem(message, fix, file, line)])
