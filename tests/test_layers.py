"""The layers that must be pure stay so. The order of the layers is a contract in pyproject.toml."""

import ast
from pathlib import Path

import pytest

import fanfold

SOURCE = Path(fanfold.__file__).parent
HARMLESS = {
    "__future__",
    "collections",
    "contextlib",
    "dataclasses",
    "operator",
    "enum",
    "functools",
    "heapq",
    "itertools",
    "posixpath",
    "re",
    "sys",
    "typing",
}
BUILTINS_THAT_REACH_OUT = {"__import__", "eval", "exec", "input", "open", "print"}


def imports_by_file():
    for path in sorted(SOURCE.rglob("*.py")):
        names = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                names |= {f"{node.module}.{alias.name}" for alias in node.names}
        yield path.relative_to(SOURCE).parts[0].removesuffix(".py"), path.name, names


def imports_of_pure_files(layer):
    """`plan/workflow.py` loads the files that the rest of its layer analyses."""
    return {name for its, file, names in imports_by_file() if its == layer and file != "workflow.py" for name in names}


@pytest.mark.parametrize("pure", ["plan", "machine"])
def test_no_clock_io_randomness_or_asyncio(pure):
    used = {name.split(".")[0] for name in imports_of_pure_files(pure)}
    assert used - HARMLESS <= {"fanfold", "msgspec"}


@pytest.mark.parametrize("pure", ["plan", "machine"])
def test_no_io_that_needs_no_import(pure):
    calls = [
        (path.name, node.lineno)
        for path in (SOURCE / pure).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) in BUILTINS_THAT_REACH_OUT
    ]
    assert calls == []


def test_only_the_relay_imports_ray():
    files = [file for _, file, names in imports_by_file() if any(name.split(".")[0] == "ray" for name in names)]
    assert files == ["relay.py"]
