"""Imports the code that lies beside a workflow file, apart from everything else in the process.

Each folder becomes a package with a private name, and `sys.path` is left alone. The modules in it get
an `__import__` of their own, so that `import helpers` finds their sibling, even inside a function.
A file that the host program has imported, or would import under the same name, is the host's module.

The name spells out the folder's path, and its parent is a real module that installs the finder. So a new interpreter,
such as one that `multiprocessing` spawns for a step, can import the step's functions by the names that pickle gives.
"""

import builtins
import importlib
import importlib.util
import linecache
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, cast

_PREFIX = "_fanfold_folders."
_PRIVATE_PACKAGE = re.compile(r"_fanfold_folders\.\w+\.")


def import_beside(name: str, folder: Path) -> ModuleType:
    """Import a module from `folder` if it is there, else as Python would."""
    return open_folder(folder).__import_module__(name)


def forget_if_edited(folder: Path) -> None:
    """If a file imported privately from `folder` has changed, have all of them imported afresh.

    They go together, as each may hold parts of another. Functions found earlier keep their old code.
    """
    package = open_folder(folder)
    private = {name: namespace for name, namespace in module_namespaces() if name.startswith(f"{package.__name__}.")}
    loaders = [namespace.get("__loader__") for namespace in private.values()]
    if any(isinstance(loader, _Loader) and loader.is_outdated() for loader in loaders):
        for name in private:
            sys.modules.pop(name, None)
            vars(package).pop(name.removeprefix(f"{package.__name__}."), None)


def open_folder(folder: Path | str) -> "_FolderPackage":
    """Return the private package of a folder's modules."""
    spelled = re.sub(rb"[^a-zA-Z0-9]", lambda found: b"_%02x" % found[0][0], os.fsencode(os.path.realpath(folder)))
    return cast(_FolderPackage, importlib.import_module(_PREFIX + spelled.decode()))


def install_finder() -> None:
    sys.meta_path.insert(0, _Finder)


def module_namespaces() -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and the globals of each imported module."""
    for name, module in sys.modules.copy().items():
        if issubclass(type(module), ModuleType):
            # Any ordinary look at a lazy module would load it.
            yield name, object.__getattribute__(module, "__dict__")


def without_private_names(text: str) -> str:
    """Name the modules in a message as their author does."""
    return _PRIVATE_PACKAGE.sub("", text) if _PREFIX in text else text


class _FolderPackage(ModuleType):
    """Its attributes are the user's modules, so its own members have names that no file would."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        spelled = name.removeprefix(_PREFIX).encode()
        self.__folder = os.fsdecode(re.sub(rb"_(..)", lambda found: bytes([int(found[1], 16)]), spelled))
        self.__path__ = [self.__folder]
        self.__real_names: dict[str, str] = {}

    def __import_module__(self, name: str) -> ModuleType:
        return importlib.import_module(self.__choose_name(name))

    def __import_statement__(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        # An `email.py` that imports `email` does not mean itself.
        is_own_name = globals and globals.get("__name__") == f"{self.__name__}.{top}" and "__path__" not in globals
        if level or is_own_name or top in sys.builtin_module_names:
            return builtins.__import__(name, globals, locals, fromlist or (), level)
        real_name = self.__real_name(name)
        module = builtins.__import__(real_name, globals, locals, fromlist or ())
        if fromlist or real_name == name:
            return module
        return sys.modules[real_name.removesuffix(name.removeprefix(top))]

    def __real_name(self, name: str) -> str:
        real_name = self.__real_names.get(name)
        if real_name is None or real_name not in sys.modules:
            real_name = self.__real_names[name] = self.__choose_name(name)
        return real_name

    def __choose_name(self, name: str) -> str:
        top = name.partition(".")[0]
        private_name = f"{self.__name__}.{name}"
        if f"{self.__name__}.{top}" in sys.modules and _source(self.__folder, top):
            return private_name
        importlib.invalidate_caches()  # The file may be newer than Python's listing of its folder.
        # The outermost file on the way decides, since a package's modules belong together.
        parts = name.split(".")
        for depth in range(1, len(parts) + 1):
            if file := _source(self.__folder, *parts[:depth]):
                if _would_import(parts[:depth], file):
                    return name
                host_name = _imported_as(file)
                if host_name and (depth == 1 or host_name.endswith(".".join(parts[:depth]))):
                    return ".".join([host_name, *parts[depth:]])
                return private_name
        # What is left is a compiled module or a plain folder. A folder of data hides no real package.
        beside = PathFinder.find_spec(top, [self.__folder])
        if beside is None:
            return name
        if beside.origin or (elsewhere := _host_spec(top)) is None:
            return private_name
        place = os.path.join(self.__folder, top)
        if elsewhere.origin or place in (elsewhere.submodule_search_locations or ()):
            return name
        return private_name if any(Path(place).glob("*.py")) else name


class _Finder:
    """Finds the modules of the private packages, and no others."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith(_PREFIX):
            return None
        if name.count(".") == 1:
            return ModuleSpec(name, _FolderLoader(), is_package=True)
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _FolderLoader(Loader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        package = _FolderPackage(spec.name)
        spec.submodule_search_locations = list(package.__path__)
        return package

    def exec_module(self, module: ModuleType) -> None:
        """A folder has no code of its own."""


class _Loader(SourceFileLoader):
    _source: bytes | None = None

    def get_code(self, fullname: str) -> CodeType:
        """Never use a .pyc file, which misses an edit that keeps the size and falls in the same second."""
        self._source = self.get_data(self.path)
        linecache.cache.pop(self.path, None)  # Or a traceback would quote the old lines.
        return self.source_to_code(self._source, self.path)

    def is_outdated(self) -> bool:
        try:
            return self._source is not None and self.get_data(self.path) != self._source
        except OSError:
            return True

    def exec_module(self, module: ModuleType) -> None:
        package = sys.modules[".".join(self.name.split(".")[:2])]
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": package.__import_statement__}
        super().exec_module(module)


def _source(folder: str, *parts: str) -> str | None:
    stem = os.path.join(folder, *parts)
    return next(filter(os.path.isfile, (os.path.join(stem, "__init__.py"), f"{stem}.py")), None)


def _host_spec(top: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(top)
    except ValueError:  # It is imported already, and has no spec.
        return ModuleSpec(top, None, origin="unknown")


def _would_import(parts: list[str], file: str) -> bool:
    """Tell whether an ordinary import of this dotted name leads to `file`."""
    spec = _host_spec(parts[0])
    if spec is None:
        return False
    if len(parts) == 1:
        return _is_same_file(spec.origin, file)
    places = spec.submodule_search_locations or ()
    return any(_is_same_file(_source(place, *parts[1:]), file) for place in places)


def _imported_as(file: str) -> str | None:
    file_name = os.path.basename(file)
    for name, namespace in module_namespaces():
        other = None if name.startswith(_PREFIX) else namespace.get("__file__")
        if isinstance(other, str) and other.endswith(file_name) and _is_same_file(other, file):
            return name
    return None


def _is_same_file(other: str | None, file: str) -> bool:
    return other is not None and os.path.isfile(other) and os.path.samefile(other, file)
