"""Finds the `python` steps whose module or function does not exist, by parsing. Nothing is imported.

A module can make its names in ways that only running it would show. It then gets the benefit of the doubt.
"""

import ast
import importlib.util
import symtable
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from fanfold.document.callables import real_name
from fanfold.document.spelling import quote
from fanfold.errors import Problem, did_you_mean
from fanfold.plan.model import Plan

_MAKES_MODULES = frozenset({"__path__", "modules", "meta_path"})
_MAKES_NAMES = frozenset({"*", "__getattr__", "globals", "locals", "vars", "exec", "setattr", "__dict__", "modules"})

_Fault = tuple[str, str]


def missing_functions(plan: Plan) -> Iterator[Problem]:
    """Those of the plan and its sub-workflows. A step on Ray is left out, as only the cluster may have its code."""
    PathFinder.invalidate_caches()  # A file may be newer than Python's listing of its folder.
    for each in plan.with_subplans():
        folder = Path(each.document.file or "").absolute().parent
        faults: dict[str, _Fault | None] = {}
        nested = [step for node in each.nodes.values() for step in node.nested.values()]
        for node in (*each.nodes.values(), *nested, *each.own_steps):
            if node.type == "python" and (call := node.settings.get("call")) and node.settings.get("run_in") != "ray":
                if call not in faults:
                    faults[call] = _fault(call, folder)
                if fault := faults[call]:
                    yield each.document.problem((*node.location, "call"), *fault)


def _fault(call: str, folder: Path) -> _Fault | None:
    module, _, attributes = real_name(call).partition(":")
    top, *inner = module.split(".")
    function = attributes.partition(".")[0]
    spec = _top_module(top, folder)
    try:
        while spec and inner:
            parent, spec = spec, _submodule(spec, inner.pop(0))
            if spec is None and _names_in(parent, _MAKES_MODULES) is None:
                return None
        if spec is None:
            nearest = did_you_mean(module[:100], [file.stem for file in folder.glob("*.py")])
            fix = nearest or f"install it, or add {module.replace('.', '/')}.py"
            return f"there is no module {quote(module)} beside the workflow, and none is installed", fix
        names = _names_in(spec, _MAKES_NAMES)
    except SyntaxError as error:
        return f"the module {quote(module)} does not parse: {error.msg}, at line {error.lineno}", "mend its code"
    if names is None or function in names or _submodule(spec, function):
        return None
    fix = did_you_mean(function[:100], names) or "define it there, or correct `call`"
    return f"the module {quote(module)} has no function {quote(function)}", fix


def _top_module(name: str, folder: Path) -> ModuleSpec | None:
    """As for a run, a file beside the workflow comes first, but a plain subfolder hides nothing that is installed."""
    beside = PathFinder.find_spec(name, [str(folder)])
    if beside and beside.origin:
        return beside
    try:
        installed = importlib.util.find_spec(name)
    except ValueError:  # It is imported already, and has no spec.
        return ModuleSpec(name, None, origin="unknown")
    if beside and installed and not installed.origin:
        beside.submodule_search_locations = [str(folder / name), *(installed.submodule_search_locations or ())]
        return beside
    return installed or beside


def _submodule(package: ModuleSpec, name: str) -> ModuleSpec | None:
    return PathFinder.find_spec(name, list(package.submodule_search_locations or ()))


def _names_in(module: ModuleSpec, signs: frozenset[str]) -> frozenset[str] | None:
    """The module's global names, or None if it has no source to read or mentions one of the `signs`."""
    if module.origin is None:
        return frozenset()
    if module.origin.endswith(".py"):
        with suppress(OSError, ValueError, RecursionError, MemoryError):
            defined, mentioned = _parse(Path(module.origin).read_bytes())
            return None if mentioned & signs else defined
    return None


@lru_cache(maxsize=64)
def _parse(source: bytes) -> tuple[frozenset[str], frozenset[str]]:
    """The global names that the source binds, and the words in it by which it might make others."""
    text = importlib.util.decode_source(source)
    symbols = symtable.symtable(text, "module", "exec").get_symbols()
    defined = frozenset(
        each.get_name() for each in symbols if each.is_assigned() or each.is_imported() or each.is_declared_global()
    )
    mentioned = {getattr(node, field, None) for node in ast.walk(ast.parse(text)) for field in ("id", "attr", "name")}
    # A class may have a `__getattr__` of its own, which says nothing about the module.
    return defined, (_MAKES_MODULES | _MAKES_NAMES) & (mentioned - {"__getattr__"} | defined)
