"""Imports the code that lies beside a workflow file, apart from everything else in the process.

Two workflows may each have a `steps.py`, and the *host*, the program that uses fanfold, may have a third. So a folder
is never put on `sys.path`. It becomes a private package, and `/a/b/steps.py` is `_fanfold_folders._2fa_2fb.steps`.

- The modules in it get an `__import__` of their own, so `import helpers` finds their sibling, even inside a function.
- A file that the host has imported, or would import under the same name, stays the host's module. A second copy would
  have globals and classes of its own.
- The package's name spells out the folder's path, and `_fanfold_folders` is a real module that installs `_Finder`. So
  a new interpreter, such as one that `multiprocessing` spawns, can import a step's functions by their pickled names.
"""

import builtins
import importlib
import importlib.util
import linecache
import os
import re
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from importlib.abc import Loader
else:  # Its module loads slowly, and each worker imports this one.
    Loader = object

_PREFIX = "_fanfold_folders."
_PRIVATE_PACKAGE = re.compile(r"_fanfold_folders\.\w+\.")


def import_beside(name: str, folder: Path) -> ModuleType:
    """Import a module from `folder` if it is there, else as Python would."""
    return importlib.import_module(_folder_of(open_folder(folder)).choose_name(name))


def forget_if_edited(folder: Path) -> None:
    """If a file imported privately from `folder` has changed, forget all its modules, so that they are imported again.

    All must go, as each may hold objects from another. Functions found earlier keep their old code.
    """
    package = open_folder(folder)
    private = {name: namespace for name, namespace in module_namespaces() if name.startswith(f"{package.__name__}.")}
    loaders = [namespace.get("__loader__") for namespace in private.values()]
    if any(isinstance(loader, _FileLoader) and loader.is_outdated() for loader in loaders):
        for name in private:
            sys.modules.pop(name, None)
            vars(package).pop(name.removeprefix(f"{package.__name__}."), None)


def open_folder(folder: Path | str) -> ModuleType:
    """Return the private package of a folder's modules."""
    spelled = re.sub(rb"[^a-zA-Z0-9]", lambda found: b"_%02x" % found[0][0], os.fsencode(os.path.realpath(folder)))
    return importlib.import_module(_PREFIX + spelled.decode())


def folder_and_name(module: str) -> tuple[str, str] | None:
    """If this is the private name of a module, return its folder and the name that its author knows it by."""
    if not (package := _PRIVATE_PACKAGE.match(module)):
        return None
    return _Folder(package[0].removesuffix(".")).path, module[package.end() :]


def install_finder() -> None:
    sys.meta_path.insert(0, _Finder)


def module_namespaces() -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and the globals of each imported module."""
    for name, module in sys.modules.copy().items():
        if issubclass(type(module), ModuleType):
            # `vars` would make a lazily imported module load.
            yield name, object.__getattribute__(module, "__dict__")


def without_private_names(text: str) -> str:
    """Name the modules in a message as their author does."""
    return _PRIVATE_PACKAGE.sub("", text) if _PREFIX in text else text


class _Folder(Loader):
    """The loader of a folder's private package. It also decides which module an import in that folder means."""

    def __init__(self, package: str) -> None:
        self._package = package
        spelled = package.removeprefix(_PREFIX).encode()
        self.path = os.fsdecode(re.sub(rb"_(..)", lambda found: bytes([int(found[1], 16)]), spelled))
        self._real_names: dict[str, str] = {}  # Choosing reads the disk, and an import in a function runs on each call.

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes an ordinary module."""

    def exec_module(self, module: ModuleType) -> None:
        """A folder has no code of its own."""

    def import_statement(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] | None = (), level: int = 0
    ) -> ModuleType:
        """Stand in for `__import__` in the folder's modules."""
        top = name.partition(".")[0]
        # An `email.py` that imports `email` does not mean itself.
        is_own_name = globals and globals.get("__name__") == f"{self._package}.{top}" and "__path__" not in globals
        if level or is_own_name or top in sys.builtin_module_names:
            return builtins.__import__(name, globals, locals, fromlist or (), level)
        real_name = self._real_names.get(name)
        if real_name is None or real_name not in sys.modules:
            real_name = self._real_names[name] = self.choose_name(name)
        module = builtins.__import__(real_name, globals, locals, fromlist or ())
        if fromlist or real_name == name:
            return module
        return sys.modules[real_name.removesuffix(name.removeprefix(top))]  # `import a.b` binds `a`.

    def choose_name(self, name: str) -> str:
        """Return the name to import in place of this one: a private name, the host's for the same file, or itself."""
        parts = name.split(".")
        top, private_name = parts[0], f"{self._package}.{name}"
        if f"{self._package}.{top}" in sys.modules and _source_file(self.path, top):
            return private_name
        importlib.invalidate_caches()  # The file may be newer than Python's listing of its folder.
        # For `a.b.c`, the first of `a`, `a.b` and `a.b.c` that has a file decides, so that a package is never split.
        for depth in range(1, len(parts) + 1):
            if file := _source_file(self.path, *parts[:depth]):
                if _would_import(parts[:depth], file):
                    return name
                host_name = _imported_as(file)
                if host_name and (depth == 1 or host_name.endswith(".".join(parts[:depth]))):
                    return ".".join([host_name, *parts[depth:]])
                return private_name
        # There is no source file, but there may be a compiled module, or a subfolder without `__init__.py`.
        beside = PathFinder.find_spec(top, [self.path])
        if beside is None:
            return name
        if beside.origin or (elsewhere := _host_spec(top)) is None:
            return private_name
        # A subfolder hides only a namespace package that it is no part of, and only if it holds code.
        subfolder = os.path.join(self.path, top)
        if elsewhere.origin or subfolder in (elsewhere.submodule_search_locations or ()):
            return name
        return private_name if any(Path(subfolder).glob("*.py")) else name


def _folder_of(package: ModuleType) -> _Folder:
    return cast(_Folder, package.__loader__)


class _Finder:
    """Finds the modules of the private packages, and no others."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith(_PREFIX):
            return None
        if name.count(".") == 1:
            package = ModuleSpec(name, folder := _Folder(name))
            package.submodule_search_locations = [folder.path]
            return package
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _FileLoader(name, spec.loader.path)
        return spec


class _FileLoader(SourceFileLoader):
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
        folder = _folder_of(sys.modules[".".join(self.name.split(".")[:2])])
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": folder.import_statement}
        super().exec_module(module)


def _source_file(folder: str, *parts: str) -> str | None:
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
    return any(_is_same_file(_source_file(place, *parts[1:]), file) for place in places)


def _imported_as(file: str) -> str | None:
    """Return the name under which the host has imported a file."""
    file_name = os.path.basename(file)
    for name, namespace in module_namespaces():
        other = None if name.startswith(_PREFIX) else namespace.get("__file__")
        if isinstance(other, str) and other.endswith(file_name) and _is_same_file(other, file):
            return name
    return None


def _is_same_file(other: str | None, file: str) -> bool:
    return other is not None and os.path.isfile(other) and os.path.samefile(other, file)
