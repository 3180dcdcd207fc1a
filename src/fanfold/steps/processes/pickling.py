"""Pickles a callable with what it needs from the engine's process, and loads it in a worker.

cloudpickle copies the code that cannot be imported (closures, lambdas, all of `__main__`), and refers to the rest by
name. That leaves two gaps, so a pickled function is several pickles in a row:

1. The location of each module that the engine has imported. A name is no use if `sys.path` does not lead to the module.
2. The callable.
3. For each copied function or class, the globals that its quoted annotations name, and then None. cloudpickle takes
   only the globals that code uses, but an argument is rebuilt from JSON by its annotation, such as `list["Order"]`.

The last two share one pickler, so a class that occurs in both is loaded as one class.
"""

import contextlib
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

from fanfold.base.annotations import written_annotations
from fanfold.base.code_copies import CodePickler
from fanfold.base.importing import module_namespaces
from fanfold.errors import StepError
from fanfold.steps.python.function import step_error

_CACHED_FUNCTION = type(functools.cache(len))
_FIX = (
    "have the function make such things (locks, connections, open files) itself, "
    "define it at the top level of a module that can be imported, or use `run_in: thread`"
)

_Location = tuple[str | None, list[str] | None]  # A module's file, and its folders if it is a package.


def dumps(function: Callable[..., Any]) -> bytes:
    stream = io.BytesIO()
    pickle.dump(_module_locations(), stream)
    pickler = _Pickler(stream)
    try:
        pickler.dump(function)
        while pickler.annotation_globals:  # Pickling these may add more.
            pickler.dump(pickler.annotation_globals.pop())
        pickler.dump(None)
    except Exception as exception:
        name = getattr(function, "__name__", type(function).__name__)
        raise _refusal(f"'{name}' cannot be sent to another process", exception) from None
    return stream.getvalue()


def loads(pickled: bytes, folder: str, engine_folder: str | None) -> Callable[..., Any]:
    """If `engine_folder` is given, `folder` is this machine's copy of it, where its modules are to be found."""

    def in_copy(path: str) -> str:
        if not engine_folder or not Path(path).is_relative_to(engine_folder):
            return path
        copy = os.path.join(folder, os.path.relpath(path, engine_folder))
        return copy if os.path.exists(copy) else path

    stream = io.BytesIO(pickled)
    finder = _Finder(pickle.load(stream), in_copy)
    sys.meta_path[:] = [*(other for other in sys.meta_path if not isinstance(other, _Finder)), finder]
    unpickler = pickle.Unpickler(stream)
    try:
        function: Callable[..., Any] = unpickler.load()
        for owner, names in iter(unpickler.load, None):
            _globals_of(owner).update(names)
        # If it gives a helper to `multiprocessing`, pickle will look that up in `__main__`.
        if getattr(function, "__module__", None) == "__main__":
            vars(sys.modules["__main__"]).update(getattr(function, "__globals__", {}))
    except (Exception, SystemExit) as exception:
        raise _refusal("the function cannot be loaded in another process", exception) from None
    return function


def _refusal(problem: str, exception: BaseException) -> StepError:
    cause = step_error(exception)
    return StepError(cause.type, f"{problem}: {cause.message}; {_FIX}", is_retryable=False)


class _Pickler(CodePickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.annotation_globals: list[tuple[Any, dict[str, Any]]] = []

    def reducer_override(self, part: Any) -> Any:
        if type(part) is _CACHED_FUNCTION and _cannot_be_imported(part):  # Pickle would send only its name.
            return _cached, (part.__wrapped__, part.cache_parameters())
        reduced = super().reducer_override(part)
        is_code_by_value = reduced is not NotImplemented and isinstance(part, FunctionType | type)
        if is_code_by_value and (names := _annotation_globals(part)):
            self.annotation_globals.append((part, names))
        return reduced


def _cannot_be_imported(function: Any) -> bool:
    return function.__module__ == "__main__" or "<" in getattr(function, "__qualname__", "<")


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _globals_of(owner: Any) -> dict[str, Any]:
    return owner.__globals__ if isinstance(owner, FunctionType) else vars(importlib.import_module(owner.__module__))


def _annotation_globals(owner: Any) -> dict[str, Any]:
    if isinstance(owner, type) and owner.__module__ not in sys.modules:
        return {}
    hints = [hint for name, hint in written_annotations(owner).items() if name != "return"]
    namespace = _globals_of(owner)
    return {name: namespace[name] for hint in hints for name in _quoted_names(hint) if name in namespace}


def _quoted_names(hint: Any) -> Iterator[str]:
    if isinstance(hint, typing.ForwardRef):
        hint = hint.__forward_arg__
    if isinstance(hint, str):
        with contextlib.suppress(SyntaxError):  # An annotation may be any text.
            code = compile(hint, "<annotation>", "eval")
            yield from code.co_names
            if "Literal" not in code.co_names:  # The strings in a `Literal` are values, not names.
                for constant in code.co_consts:
                    yield from _quoted_names(constant)
    elif typing.get_origin(hint) is not typing.Literal:
        for part in typing.get_args(hint):
            yield from _quoted_names(part)


def _module_locations() -> dict[str, _Location]:
    locations: dict[str, _Location] = {}
    for name, namespace in module_namespaces():
        file, folders = namespace.get("__file__"), namespace.get("__path__")
        if isinstance(file, str) and file.endswith(".py"):
            locations[name] = file, folders if isinstance(folders, list) else None
    for name in list(locations):  # Importing `a.b` needs a package `a`, even if that has no file.
        while name := name.rpartition(".")[0]:
            locations.setdefault(name, (None, []))
    return locations


class _Finder:
    """The last resort for a module that the engine has but `sys.path` does not lead to, such as a test's."""

    def __init__(self, locations: dict[str, _Location], in_copy: Callable[[str], str]) -> None:
        self._locations = locations
        self._in_copy = in_copy

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in self._locations:
            return None
        file, folders = self._locations[name]
        if file is None:
            return ModuleSpec(name, None, is_package=True)
        file, folders = self._in_copy(file), folders and list(map(self._in_copy, folders))
        if not os.path.exists(file):  # This is another machine.
            return None
        return importlib.util.spec_from_file_location(name, file, submodule_search_locations=folders)
