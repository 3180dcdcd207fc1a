"""Packs a callable, with what it needs from the engine's process, and unpacks it in a worker.

cloudpickle sends by value what cannot be imported (closures, lambdas, the code of `__main__`) and
the rest by name. A parcel adds what that leaves out: where the engine's modules came from, and the
globals that only annotations mention, without which an argument would not be rebuilt.
"""

import contextlib
import dataclasses
import functools
import importlib
import importlib.util
import io
import os
import pickle
import sys
import typing
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import FunctionType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from fanfold.errors import StepError
from fanfold.steps.python.function import step_error
from fanfold.steps.python.importing import module_namespaces

_CACHED_FUNCTION = type(functools.cache(len))
_FIX = (
    "have the function make such things (locks, connections, open files) itself, "
    "define it at the top level of a module that can be imported, or use `run_in: thread`"
)

_Place = tuple[str | None, list[str] | None]
"""A module's file, and its folders if it is a package."""


def pack(function: Callable[..., Any]) -> bytes:
    parcel = io.BytesIO()
    pickle.dump(_module_places(), parcel)
    pickler = _Pickler(parcel)
    try:
        pickler.dump(function)
        while pickler.mentioned:  # Packing these may turn up more.
            pickler.dump(pickler.mentioned.pop())
        pickler.dump(None)
    except Exception as exception:
        name = getattr(function, "__name__", type(function).__name__)
        raise _refusal(f"'{name}' cannot be sent to another process", exception) from None
    return parcel.getvalue()


def unpack(parcel: bytes, copied: tuple[str, str] | None = None) -> Callable[..., Any]:
    """`copied` is a folder of the engine's, and where its copy lies on this machine."""
    stream = io.BytesIO(parcel)
    places = pickle.load(stream)
    if copied:
        places = {name: _in_copy(place, *copied) for name, place in places.items()}
    sys.meta_path[:] = [*(finder for finder in sys.meta_path if not isinstance(finder, _Finder)), _Finder(places)]
    unpickler = pickle.Unpickler(stream)
    try:
        function: Callable[..., Any] = unpickler.load()
        for owner, mentioned in iter(unpickler.load, None):
            _globals_of(owner).update(mentioned)
        if getattr(function, "__module__", None) == "__main__":  # So that it can hand its helpers to a pool.
            vars(sys.modules["__main__"]).update(getattr(function, "__globals__", {}))
    except (Exception, SystemExit) as exception:
        raise _refusal("the function cannot be loaded in another process", exception) from None
    return function


def _in_copy(place: _Place, home: str, copy: str) -> _Place:
    def moved(path: str) -> str:
        there = os.path.join(copy, os.path.relpath(path, home))
        return there if Path(path).is_relative_to(home) and os.path.exists(there) else path

    file, folders = place
    return file and moved(file), folders and list(map(moved, folders))


def _refusal(problem: str, exception: BaseException) -> StepError:
    cause = step_error(exception)
    return StepError(cause.type, f"{problem}: {cause.message}; {_FIX}", is_retryable=False)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.mentioned: list[tuple[Any, dict[str, Any]]] = []
        """Functions and classes, each with the globals that its annotations name."""

    def reducer_override(self, part: Any) -> Any:
        if part is dataclasses.MISSING:  # A copy would read as a default of every field.
            return getattr, (dataclasses, "MISSING")
        if type(part) is _CACHED_FUNCTION and _cannot_be_imported(part):  # Left alone, it goes by name.
            return _cached, (part.__wrapped__, part.cache_parameters())
        reduced = super().reducer_override(part)
        is_code_by_value = reduced is not NotImplemented and isinstance(part, FunctionType | type)
        if is_code_by_value and (mentioned := _mentioned_globals(part)):
            self.mentioned.append((part, mentioned))
        return reduced


def _cannot_be_imported(function: Any) -> bool:
    return function.__module__ == "__main__" or "<" in getattr(function, "__qualname__", "<")


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _globals_of(owner: Any) -> dict[str, Any]:
    return owner.__globals__ if isinstance(owner, FunctionType) else vars(importlib.import_module(owner.__module__))


def _mentioned_globals(owner: Any) -> dict[str, Any]:
    if isinstance(owner, type) and owner.__module__ not in sys.modules:
        return {}
    try:
        hints = [hint for name, hint in getattr(owner, "__annotations__", {}).items() if name != "return"]
    except NameError:  # From Python 3.14 on, reading annotations evaluates them.
        return {}
    namespace = _globals_of(owner)
    return {name: namespace[name] for hint in hints for name in _quoted_names(hint) if name in namespace}


def _quoted_names(hint: Any) -> Iterator[str]:
    if isinstance(hint, typing.ForwardRef):
        hint = hint.__forward_arg__
    if isinstance(hint, str):
        with contextlib.suppress(SyntaxError):  # An annotation may be any text.
            code = compile(hint, "<annotation>", "eval")
            yield from code.co_names
            for constant in () if "Literal" in code.co_names else code.co_consts:
                yield from _quoted_names(constant)
    elif typing.get_origin(hint) is not typing.Literal:
        for part in typing.get_args(hint):
            yield from _quoted_names(part)


def _module_places() -> dict[str, _Place]:
    places: dict[str, _Place] = {}
    for name, namespace in module_namespaces():
        file, folders = namespace.get("__file__"), namespace.get("__path__")
        if isinstance(file, str) and file.endswith(".py"):
            places[name] = file, folders if isinstance(folders, list) else None
    for name in list(places):
        while name := name.rpartition(".")[0]:
            places.setdefault(name, (None, []))
    return places


class _Finder:
    """The last resort for a module that the engine has but `sys.path` does not lead to, such as a test's."""

    def __init__(self, places: dict[str, _Place]) -> None:
        self._places = places

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in self._places:
            return None
        file, folders = self._places[name]
        if file is None:
            return ModuleSpec(name, None, is_package=True)
        if not os.path.exists(file):  # This is another machine.
            return None
        return importlib.util.spec_from_file_location(name, file, submodule_search_locations=folders)
