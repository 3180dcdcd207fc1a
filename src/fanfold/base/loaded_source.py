"""Digests the syntax of the functions, classes and constants that are loaded, and says which names each one uses.

- Comments, docstrings, layout and the place in the file do not count.
- A file may have been edited since it was imported. So a function's syntax counts only if it compiles to the code that
  is loaded. If it does not, or if there is no source, that code counts in its place. Literals are checked likewise.
- A file is read once for each function or class, when that is first asked about. Later edits cannot reach the answer.
"""

import ast
import dis
import inspect
import linecache
import os
import time
import warnings
import weakref
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from fanfold.base.digests import digest_of
from fanfold.base.fixed_data import digest_of_data

Namespace = dict[str, Any]

_STARTED = time.time()
_LITERALS = (type(None), str, bytes, int, float, bool, tuple, list, dict, set)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_DOCUMENTED = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_OF_ENVIRONMENT = frozenset({"environ", "getenv"})
_JUMPS = frozenset(dis.hasjrel)
_CALLING_FLAGS = (
    inspect.CO_VARARGS
    | inspect.CO_VARKEYWORDS
    | inspect.CO_GENERATOR
    | inspect.CO_COROUTINE
    | inspect.CO_ITERABLE_COROUTINE
    | inspect.CO_ASYNC_GENERATOR
)


class Syntax(NamedTuple):
    digest: str
    names: tuple[str, ...] = ()
    """The globals that it may name, in order."""
    texts: frozenset[str] = frozenset()
    """The text that is written in it."""
    reads_environment: bool = False


class Assigned(NamedTuple):
    """The names that a function assigns."""

    variables: frozenset[str] = frozenset()
    """Its globals and the variables of its closure."""
    own_attributes: frozenset[str] = frozenset()
    """Attributes of `self` or `cls`."""
    other_attributes: frozenset[str] = frozenset()
    """Attributes of a global, and of anything that it updates in place, as with `+=`."""


class Source:
    """A function or a class, and its file as it was when first asked about."""

    syntax: Syntax
    attributes: tuple[str, ...] = ()
    """The attributes that it reads, of any object."""
    assigned = Assigned()

    def __init__(self, path: str, namespace: Namespace) -> None:
        text, self._may_be_edited = _read(path, namespace)
        self._file = _parse(text)
        self._constants: dict[str, Syntax | None] = {}

    def constant(self, name: str, namespace: Namespace) -> Syntax | None:
        """Return the syntax of the module-level statements that assign a global, if there are any."""
        if type(cells := namespace.get("_ih")) is list:  # In a notebook, the last cell that assigned it decides.
            assigning = (_parse(cell).assignments.get(name) for cell in reversed(cells) if name in cell)
            return next((_syntax_of(*statements) for statements in assigning if statements), None)
        if name not in self._constants:
            statements = self._file.assignments.get(name, [])
            is_settled = len(statements) == 1 and name not in self._file.declared_global
            literals = _assigned_values(statements) if is_settled else {}
            self._constants[name] = self._checked(_syntax_of(*statements), literals, namespace) if statements else None
        return self._constants[name]

    def _checked(self, syntax: Syntax, written: Mapping[str, ast.expr], loaded: Mapping[str, Any]) -> Syntax:
        """Add to the digest each loaded value that is not what the file now says."""
        for name, expression in written.items() if self._may_be_edited else ():
            with suppress(KeyError, TypeError, ValueError):  # It is not loaded, or it is no literal.
                literal, value = ast.literal_eval(expression), loaded[name]
                # An empty list or dict is there to be filled, so what it holds is no sign of an edit.
                if literal not in ([], {}) and type(value) in _LITERALS and literal != value:
                    syntax = syntax._replace(digest=digest_of((syntax.digest, digest_of_data(value))))
        return syntax


class _FunctionSource(Source):
    def __init__(self, function: FunctionType) -> None:
        code = function.__code__
        super().__init__(code.co_filename, function.__globals__)
        steps = [step for inner in _with_inner(code) for step in _instructions(inner)]
        names = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        self.attributes = tuple(sorted({name for inner in _with_inner(code) for name in inner.co_names}))
        self.assigned = _assigned_by(code, steps)
        digest = _digest_of_code(code)
        if node := self._file.node_of(code, digest):
            # Defaults, decorators and annotations are worked out around a function, so its code does not name them.
            around = [node.args, *getattr(node, "decorator_list", ()), getattr(node, "returns", None)]
            names.update(_syntax_of(*filter(None, around)).names)
            positional = [argument.arg for argument in (*node.args.posonlyargs, *node.args.args)]
            written = dict(zip(reversed(positional), reversed(node.args.defaults), strict=False))
            by_keyword = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
            written |= {argument.arg: default for argument, default in by_keyword if default}
            digest = self._checked(_syntax_of(node), written, defaults_of(function)).digest
        constants = [step.argval for step in steps if step.opcode in dis.hasconst]
        constants += [part for constant in constants if type(constant) in (tuple, frozenset) for part in constant]
        texts = frozenset(constant for constant in constants if type(constant) is str)
        self.syntax = Syntax(digest, tuple(sorted(names)), texts, not _OF_ENVIRONMENT.isdisjoint(self.attributes))


class _ClassSource(Source):
    """Its syntax leaves out the methods, each of which is checked against its own code."""

    def __init__(self, kind: type, namespace: Namespace) -> None:
        super().__init__(str(namespace.get("__file__")), namespace)
        name = kind.__qualname__
        nodes = self._file.assignments.get(name, [])
        written = _assigned_values([part for node in nodes if isinstance(node, ast.ClassDef) for part in node.body])
        self.syntax = self._checked(self.constant(name, namespace) or Syntax(digest_of(name)), written, vars(kind))


_sources: dict[int, Source] = {}
"""By the id of a class or a code object, since equal code may come from files whose constants differ."""


def source_of(defined: FunctionType | type, namespace: Namespace) -> Source:
    key = defined if isinstance(defined, type) else defined.__code__
    if id(key) not in _sources:
        _sources[id(key)] = _ClassSource(defined, namespace) if isinstance(defined, type) else _FunctionSource(defined)
        weakref.finalize(key, _sources.pop, id(key), None)
    return _sources[id(key)]


def defaults_of(function: FunctionType) -> dict[str, Any]:
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    defaults = dict(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
    return defaults | (function.__kwdefaults__ or {})


def _read(path: str, namespace: Namespace) -> tuple[str | bytes, bool]:
    """Return a file's text, and whether it may have been edited since it was imported."""
    loader = namespace.get("__loader__")
    if getattr(loader, "path", None) == path and (kept := getattr(loader, "_source", None)):
        return kept, False  # The loader of a workflow's folder keeps what it has compiled.
    try:
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            return file.read(), max(status.st_mtime, status.st_ctime) >= _STARTED
    except (OSError, ValueError):
        return "".join(linecache.getlines(path, namespace)), False  # Notebook cells and zipped modules are found here.


class _File:
    def __init__(self, text: str | bytes) -> None:
        with warnings.catch_warnings(action="ignore"):  # Python gave them when it imported the file.
            tree = ast.parse(text)
            code = compile(tree, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        nodes = list(ast.walk(tree))
        self._codes = list(_with_inner(code))
        self._functions = {(node.lineno, node.col_offset): node for node in nodes if isinstance(node, _FUNCTIONS)}
        self.declared_global = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
        self.assignments: dict[str, list[ast.AST]] = {}
        """The statements that assign each global, and those of the classes by their qualified names."""
        self._find_assignments(tree, "")

    def node_of(self, code: CodeType, digest: str) -> ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | None:
        """Return the function that compiles to this code. It may have moved, but one that has not is preferred."""
        namesakes = [
            (inner, outer)
            for outer in self._codes
            for inner in outer.co_consts
            if isinstance(inner, CodeType) and inner.co_qualname == code.co_qualname
        ]
        for inner, outer in sorted(namesakes, key=lambda pair: list(pair[0].co_positions()) != [*code.co_positions()]):
            if _digest_of_code(inner) == digest:
                # The instruction that loads a function's code has its column, which tells lambdas on one line apart.
                place = next((step.positions for step in dis.get_instructions(outer) if step.argval is inner), None)
                return self._functions.get((place.lineno or 0, place.col_offset or 0)) if place else None
        return None

    def _find_assignments(self, parent: ast.AST, scope: str) -> None:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.ClassDef):
                self._find_assignments(node, f"{scope}{node.name}.")
                shell = ast.ClassDef(**{field: getattr(node, field) for field in node._fields})
                shell.body = [part for part in node.body if not isinstance(part, _DOCUMENTED)]
                self.assignments.setdefault(scope + node.name, []).append(shell)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                self._find_assignments(node, f"{scope}{node.name}.<locals>.")
            elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    for name in _names_assigned(target):
                        self.assignments.setdefault(scope + name, []).append(node)
            elif not isinstance(node, ast.expr):
                self._find_assignments(node, scope)


@lru_cache(maxsize=64)
def _parse(text: str | bytes) -> _File:
    try:
        return _File(text)
    except (SyntaxError, ValueError, RecursionError):
        return _File("")


def _names_assigned(target: ast.expr) -> list[str]:
    """`PROMPTS["a"] = ...` is taken as a part of how `PROMPTS` is assigned."""
    if isinstance(target, ast.Tuple | ast.List):
        return [name for part in target.elts for name in _names_assigned(part)]
    if isinstance(target, ast.Subscript | ast.Attribute | ast.Starred):
        return _names_assigned(target.value)
    return [target.id] if isinstance(target, ast.Name) else []


def _assigned_values(statements: list[Any]) -> dict[str, ast.expr]:
    return {
        target.id: statement.value
        for statement in statements
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value
        for target in (statement.targets if isinstance(statement, ast.Assign) else [statement.target])
        if isinstance(target, ast.Name)
    }


def _syntax_of(*nodes: ast.AST) -> Syntax:
    parts = [part for node in nodes for part in ast.walk(node)]
    names = {part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load)}
    texts = frozenset(part.value for part in parts if isinstance(part, ast.Constant) and type(part.value) is str)
    used = names | {part.attr for part in parts if isinstance(part, ast.Attribute)}
    return Syntax(digest_of(_written(list(nodes))), tuple(sorted(names)), texts, not _OF_ENVIRONMENT.isdisjoint(used))


def _written(node: Any) -> str:
    """Unlike `ast.dump`, this leaves out docstrings, and the empty fields that each version of Python adds."""
    if isinstance(node, list):
        kept = (part for part in node if not (isinstance(part, ast.Expr) and isinstance(part.value, ast.Constant)))
        return f"[{','.join(map(_written, kept))}]"
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.AST):
        fields = (f"{name}={_written(value)}" for name, value in ast.iter_fields(node) if value not in (None, []))
        return f"{type(node).__name__}({','.join(fields)})"
    return ascii(node)


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _instructions(code: CodeType) -> list[dis.Instruction]:
    """Leave out the instructions that come and go with the layout of the source."""
    return [step for step in dis.get_instructions(code) if step.opname not in ("NOP", "EXTENDED_ARG")]


def _digest_of_code(code: CodeType) -> str:
    steps = _instructions(code)
    offsets = [step.offset for step in steps]

    def operand(step: dis.Instruction) -> object:
        if step.opcode in _JUMPS:
            return bisect_left(offsets, step.argval)
        if isinstance(step.argval, CodeType):
            return _digest_of_code(step.argval)
        return step.argval if step.opcode in dis.hasconst else (step.argrepr or step.arg)

    entries = getattr(dis.Bytecode(code), "exception_entries", ())
    handlers = [[bisect_left(offsets, offset) for offset in entry[:3]] for entry in entries]
    kind = code.co_flags & _CALLING_FLAGS
    signature = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_varnames, kind
    return digest_of((signature, handlers, [(step.opname, operand(step)) for step in steps]))


def _assigned_by(code: CodeType, steps: list[dis.Instruction]) -> Assigned:
    variables, own, other = set(), set(), set()
    for before, step in pairwise(steps):
        if step.opname == "STORE_GLOBAL" or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars):
            variables.add(step.argval)
        elif step.opname == "STORE_ATTR":
            # The instruction before loads the attribute's owner, maybe as the last of two. In `+=`, it is a swap.
            owner = before.argval[-1] if type(before.argval) is tuple and before.argval else before.argval
            if owner in ("self", "cls") or before.opname == "SWAP":
                own.add(step.argval)
            if before.opname in ("SWAP", "LOAD_GLOBAL") and code.co_name != "__init__":
                other.add(step.argval)
    if code.co_name == "__init__":  # It sets up a new object, and changes nothing that exists.
        own.clear()
    return Assigned(frozenset(variables), frozenset(own), frozenset(other))
