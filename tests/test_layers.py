"""Imports point one way, and the layers that must be pure stay so."""

import ast
from pathlib import Path

import pytest

import fanfold

SOURCE = Path(fanfold.__file__).parent
LAYERS = [
    *(
        "interpreter",
        "limits",
        "errors",
        "values",
        "text",
        "quantities",
        "records",
        "expr",
        "document",
        "plan",
        "workflow",
        "addresses",
    ),
    *(
        "machine",
        "files",
        "steps",
        "store",
        "runner",
        "builder",
        "bridge",
        "feeding",
        "streaming",
        "options",
        "runs",
        "pace",
        "launch",
        "listings",
        "reports",
        "drives",
        "recovery",
        "engine",
        "shortcuts",
        "mapping",
        "editing",
        "server",
        "cli",
    ),
    *("__init__", "__main__"),
]
HARMLESS = {
    "__future__",
    "collections",
    "dataclasses",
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


def test_imports_point_one_way():
    upwards = [
        (layer, file, name)
        for layer, file, names in imports_by_file()
        for name in names
        if name.startswith("fanfold.") and LAYERS.index(name.split(".")[1]) > LAYERS.index(layer)
    ]
    assert upwards == []


@pytest.mark.parametrize("pure", ["plan", "machine"])
def test_no_clock_io_randomness_or_asyncio(pure):
    used = {name.split(".")[0] for layer, _, names in imports_by_file() if layer == pure for name in names}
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
