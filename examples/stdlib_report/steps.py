"""Finds and measures the source files of the running Python's standard library."""

import ast
import os
import re
import sysconfig
from dataclasses import dataclass
from pathlib import Path

LEFT_OUT = {"site-packages", "dist-packages", "test", "tests", "idle_test"}
NOTE = re.compile(rb"#.*\b(?:TODO|FIXME|XXX)\b")


@dataclass
class Source:
    name: str
    path: str


def find_sources(_):
    root = Path(sysconfig.get_path("stdlib"))
    paths = []
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = set(subfolders) - LEFT_OUT
        paths += [Path(folder, name) for name in names if name.endswith(".py")]
    return [Source(path.relative_to(root).as_posix(), str(path)) for path in sorted(paths)]


def count_lines(source: Source):
    return {"name": source.name, "lines": len(Path(source.path).read_bytes().splitlines())}


def count_notes(source: Source):
    return {"notes": len(NOTE.findall(Path(source.path).read_bytes()))}


# Parsing holds the interpreter's lock, so threads would gain nothing: the workflow runs this in processes.
def read_syntax(source: Source):
    functions, classes, imports = [], 0, set()
    for node in statements(ast.parse(Path(source.path).read_bytes())):
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                functions.append((f"{source.name}:{node.name}", node.end_lineno - node.lineno + 1))
            case ast.ClassDef():
                classes += 1
            case ast.Import():
                imports.update(alias.name.partition(".")[0] for alias in node.names)
            case ast.ImportFrom(level=0):
                imports.add(node.module.partition(".")[0])
    return {
        "functions": len(functions),
        "classes": classes,
        "longest": sorted(functions, key=lambda function: -function[1])[:3],
        "imports": sorted(imports),
    }


def statements(node):
    """Like `ast.walk`, but stays out of expressions, which make up most of a tree."""
    for block in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, block, ()):
            yield child
            yield from statements(child)
