"""Pickles values so that they load as the same classes: in a worker, after a restart, or once a project has moved.

Pickle refers to a class by its module and name. That will not do for two kinds, which are found in their own ways:

- A class beside a workflow file. Its module's name depends on where the folder is, and on who imported it (see
  `importing.py`). So it is named as its author does, together with its folder as seen from the workflow's.
- A class with no name to import it by, such as one that is defined in a function, or in the script if the pickle is
  for a worker. It is known by a token for as long as the `Pickler` lives. After that, the newest class with its name
  and fields stands for it. A copy from cloudpickle is the last resort, because a copy is never the class itself.

Stored pickles name `find_in_folder`, `find_unnamed`, `make_exception` and `_read_only`, so those must stay as they are.
"""

import contextlib
import copyreg
import io
import operator
import os
import pickle
import sys
import weakref
from contextvars import ContextVar
from functools import reduce
from pathlib import Path
from types import FunctionType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any

from fanfold.base.importing import folder_and_name, import_beside, without_private_names

_Description = tuple[str, str, list[str]]
"""A class's module, its qualified name, and its fields."""

_loading: ContextVar["Pickler"] = ContextVar("fanfold_pickler")
_picklers: "weakref.WeakValueDictionary[int, Pickler]" = weakref.WeakValueDictionary()


class Pickler:
    """Pickles and loads values for the workflow in one folder. Any thread may use it."""

    def __init__(self, folder: Path | str, is_in_worker: bool = False) -> None:
        self.folder = os.path.realpath(folder)
        self.is_in_worker = is_in_worker
        self.modules: dict[tuple[str, str], ModuleType] = {}
        self.classes: dict[str, type] = {}
        """The unnamed ones, by token."""
        self.references: dict[tuple[type, bool], Any] = {}
        """How each class is pickled, and whether that is for another process."""
        _picklers[id(self)] = self

    def __reduce__(self) -> Any:
        """Values that wait on disk refer to their pickler. They never leave this process."""
        return _pickler_numbered, (id(self),)

    def dumps(self, value: object, for_worker: bool = False) -> bytes:
        stream = _Stream(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        stream.pickler, stream.leaves_script = self, for_worker or self.is_in_worker
        stream.dump(value)
        return file.getvalue()

    def loads(self, pickled: bytes) -> Any:
        """Give it only what `dumps` has made, since loading a pickle runs whatever that names."""
        token = _loading.set(self)
        try:
            return pickle.loads(pickled)
        finally:
            _loading.reset(token)

    def reference_to(self, code: Any, leaves_script: bool) -> Any:
        """Return how to pickle a class or a function, as `__reduce__` would."""
        generic = vars(code).get("__pydantic_generic_metadata__")
        if generic and generic["origin"] and not generic["parameters"]:  # `Page[int]` exists only once it is asked for.
            return operator.getitem, (generic["origin"], generic["args"])
        module, name = code.__module__, code.__qualname__
        if _look_up(sys.modules.get(module), name) is code and not (leaves_script and module == "__main__"):
            folder, plain_name = folder_and_name(module) or (self.folder, module)
            if plain_name == module and not _lies_in(folder, sys.modules[module]):
                return NotImplemented
            return find_in_folder, (os.path.relpath(folder, self.folder), plain_name, name)
        from fanfold.base.code_copies import copy_of  # cloudpickle loads slowly, and most runs have no use for it.

        if not isinstance(code, type):
            return pickle.loads, (copy_of(code),)
        token = next((token for token, known in list(self.classes.items()) if known is code), os.urandom(8).hex())
        self.classes[token], copy = code, None
        with contextlib.suppress(Exception):  # Its methods may hold a lock, and it can often be found without a copy.
            copy = copy_of(code)
        return find_unnamed, (token, _describe(code), copy)


class _Stream(pickle.Pickler):
    pickler: Pickler
    leaves_script: bool

    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, type):
            references, key = self.pickler.references, (part, self.leaves_script)
            if key not in references:
                references[key] = self.pickler.reference_to(*key)
            return references[key]
        if type(part) is FunctionType and part.__module__ != __name__:
            return self.pickler.reference_to(part, self.leaves_script)
        if isinstance(part, BaseException):
            return _reduce_exception(part)
        if self.pickler.is_in_worker and hasattr(type(part), "__slots__") and getattr(part, "__dict__", None):
            return _reduce_with_slots(part)
        return (_read_only, (dict(part),)) if type(part) is MappingProxyType else NotImplemented


def find_in_folder(folder: str, module: str, name: str) -> Any:
    pickler = _loading.get()
    if (folder, module) not in pickler.modules:
        pickler.modules[folder, module] = import_beside(module, Path(pickler.folder, folder))
    return reduce(getattr, name.split("."), pickler.modules[folder, module])


def find_unnamed(token: str, description: _Description, copy: bytes | None) -> type:
    pickler = _loading.get()
    if token not in pickler.classes:
        # In a worker, cloudpickle has brought the step's function, and gives the very class that it brought with that.
        found = None if pickler.is_in_worker and copy else _newest_class(description)
        if found is None and copy is None:
            raise AttributeError(f"the class {description[1]} has not been defined in this process")
        pickler.classes[token] = found or pickle.loads(copy or b"")
    return pickler.classes[token]


def make_exception(kind: type[BaseException], arguments: tuple[Any, ...]) -> BaseException:
    exception = kind.__new__(kind, *arguments)
    initializers = (vars(base)["__init__"] for base in kind.__mro__ if "__init__" in vars(base))
    next(each for each in initializers if type(each) is not FunctionType)(exception, *arguments)
    return exception


def _reduce_exception(exception: BaseException) -> Any:
    """Pickle would give `args` to the class's own `__init__`, which may refuse them, or format a message twice."""
    kind = type(exception)
    hooks = ("__init__", "__new__", "__reduce__", "__reduce_ex__")
    own_hooks = [name for name in hooks if type(getattr(kind, name)) is FunctionType]
    if own_hooks != ["__init__"] or kind in copyreg.dispatch_table:
        return NotImplemented
    # Slots, and fields such as `errno`, are not in its `__dict__`. An `AttributeError`'s `obj` may be anything at all.
    fields = {
        name: value
        for base in kind.__mro__[: kind.__mro__.index(BaseException)]
        for name, member in vars(base).items()
        if type(member) is MemberDescriptorType and base not in (AttributeError, BaseExceptionGroup)
        if name != "__weakref__" and (value := getattr(exception, name, None)) is not None
    }
    return make_exception, (kind, exception.args), fields | vars(exception)


def _reduce_with_slots(instance: object) -> Any:
    """cloudpickle's copy of a class keeps the slots in a `__dict__`, and the class itself may have none to load."""
    match instance.__reduce_ex__(pickle.HIGHEST_PROTOCOL):
        case (make, arguments, (dict(attributes), dict(slots)), *members) if attributes.keys() & slots.keys():
            others = {name: value for name, value in attributes.items() if name not in slots}
            return make, arguments, (others or None, slots), *members
    return NotImplemented


def _read_only(members: dict[Any, Any]) -> MappingProxyType[Any, Any]:
    return MappingProxyType(members)


def _pickler_numbered(number: int) -> Pickler:
    return _picklers[number]


def _look_up(module: ModuleType | None, name: str) -> Any:
    return reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)


def _lies_in(folder: str, module: ModuleType) -> bool:
    stem = os.path.join(folder, *module.__name__.split("."))
    return os.path.realpath(getattr(module, "__file__", None) or os.sep) in (f"{stem}.py", f"{stem}/__init__.py")


def _describe(kind: type) -> _Description:
    tables = ("_fields", "__dataclass_fields__", "__pydantic_fields__", "_member_map_")
    fields = [field for table in tables for field in getattr(kind, table, None) or ()]
    return without_private_names(kind.__module__), kind.__qualname__, fields


def _newest_class(description: _Description) -> type | None:
    module, name, _ = description
    if isinstance(named := _look_up(sys.modules.get(module), name), type) and _describe(named) == description:
        return named
    kinds, seen = [object], {id(object)}
    for kind in kinds:  # Python lists the subclasses of a class in the order in which they were made.
        subclasses = [each for each in type.__subclasses__(kind) if id(each) not in seen]
        seen.update(map(id, subclasses))
        kinds += subclasses
    namesakes = (kind for kind in reversed(kinds) if kind.__qualname__ == name)
    return next((kind for kind in namesakes if _describe(kind) == description), None)
