"""Tells the data in a value from the objects in it, and digests the data alone.

- Data is what means the same in another process: numbers, text, paths, dates, containers, records, arrays and frames.
  Functions and classes count by name. Clients, locks and the like are left out, and the data beside them still counts.
- A digest is the same in every process, whether a file is run as a script or imported.
- Nothing here raises or runs a property. So types are told by `type`: `isinstance` may read a proxy's `__class__`.
"""

import sys
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MappingProxyType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from fanfold.base.data_frames import is_arrow_array, kinds_of
from fanfold.base.digests import digest_of
from fanfold.base.importing import without_private_names

ADAPTED = "fanfold_adapted"
"""The attribute in which a wrapper that fanfold has made keeps the user's function."""

_PLAIN = (type(None), str, int, float, bool)
_SCALARS = (*_PLAIN, bytes, complex)
_MODULES_OF_VALUES = {"datetime", "decimal", "fractions", "ipaddress", "operator", "uuid", "zoneinfo"}
_OTHER_VALUES = {"builtins.range", "builtins.slice", "re.Pattern", "numpy.generic", "numpy.dtype"}


def digest_of_fixed_data(call: Any) -> str:
    """Digest the data that a `partial` has fixed, or return "" if it has none.

    The plain arguments of the outermost `partial` are left out, as they are recorded in clear. Under a wrapper
    they are not recorded, so they count here.
    """
    fixed: list[tuple[int, int | str, str]] = []
    call, depth = (attributes[ADAPTED], 1) if ADAPTED in (attributes := attributes_of(call)) else (call, 0)
    while issubclass(type(call), partial):
        for name, value in [*enumerate(call.args), *sorted(call.keywords.items())]:
            if (depth or type(value) not in _PLAIN) and (digest := digest_of_data(value)):
                fixed.append((depth, name, digest))
        call, depth = call.func, depth + 1
    return digest_of(fixed) if fixed else ""


def digest_of_data(value: object, *, only_immutable: bool = False) -> str:
    """Return "" if the value neither is data nor holds any."""
    return _Data(only_immutable).digest(value)


def is_pool(value: object) -> bool:
    """A function may name its `Pool`, to spend of it. Only the name counts, since new limits change no result."""
    return type(value).__name__ == "Pool" and type(value).__module__.startswith("fanfold.")


def attributes_of(value: object) -> dict[str, Any]:
    """Return what an object keeps in its `__dict__` and its slots, less what a `cached_property` has put there."""
    found: dict[str, Any] = {}
    with suppress(Exception):
        found.update(object.__getattribute__(value, "__dict__"))
    for kind in type(value).__mro__:
        has_slots = "__slots__" in vars(kind) or "__struct_fields__" in vars(kind)
        for name, member in list(vars(kind).items()):
            if type(member) is cached_property:
                found.pop(name, None)
            elif has_slots and type(member) is MemberDescriptorType:
                with suppress(AttributeError):  # The slot is empty.
                    found[name] = member.__get__(value)
    return found


def name_of(named: Any) -> str:
    """Return the full name of a module, a class or a function. A script has the name that importing it would give."""
    is_module = issubclass(type(named), ModuleType)
    module = str(attributes_of(named).get("__name__") if is_module else getattr(named, "__module__", ""))
    if module in ("__main__", "__mp_main__"):
        script = attributes_of(sys.modules.get(module))
        module = getattr(script.get("__spec__"), "name", None) or PurePath(script.get("__file__") or module).stem
    return without_private_names(module if is_module else f"{module}.{named.__qualname__}")


class _Data:
    def __init__(self, only_immutable: bool) -> None:
        self._only_immutable = only_immutable
        self._seen: dict[int, tuple[object, str]] = {}
        """By id: each part and its digest. Holding the part keeps Python from reusing its id."""

    def digest(self, value: Any) -> str:
        if type(value) in _SCALARS:
            return digest_of(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, ""  # A value that holds itself is counted once.
            with suppress(Exception):
                if (content := self._content(value)) is not None:
                    self._seen[id(value)] = value, digest_of((type(value).__qualname__, content))
        return self._seen[id(value)][1]

    def _content(self, value: Any) -> object:
        """Return something that `digest_of` can take in place of the value, or None if it is no data."""
        kind = type(value)
        if is_pool(value):
            return value.name
        if issubclass(kind, Enum):
            return value._name_, self.digest(value._value_)
        if issubclass(kind, tuple):
            return self._members(enumerate(value))
        if issubclass(kind, frozenset) or (issubclass(kind, set) and not self._only_immutable):
            return self._members((member, None) for member in value if self.digest(member))
        if issubclass(kind, PurePath):
            return str(value)
        if issubclass(kind, _SCALARS):
            return value.__getnewargs__()
        bases = kinds_of(value)
        if bases & _OTHER_VALUES or any(base.partition(".")[0] in _MODULES_OF_VALUES for base in bases):
            return digest_of(value)
        if bases & {"pydantic._SecretBase", "pydantic._SecretField", "pydantic._BaseUrl"}:
            return [self.digest(str(part)) for part in attributes_of(value).values()]
        if (is_frozen := _is_frozen_record(kind)) is not None:
            return self._members(_fields_of(value).items()) if is_frozen or not self._only_immutable else None
        return None if self._only_immutable else self._other_content(value, bases)

    def _other_content(self, value: Any, bases: set[str]) -> object:
        """`_content` for mutable containers, arrays and frames, and for code, which counts by its name."""
        kind = type(value)
        if issubclass(kind, list | deque):
            return self._members(enumerate(value))
        if issubclass(kind, dict | MappingProxyType):
            return self._members(value.items())
        if issubclass(kind, bytearray | memoryview) or "array.array" in bases:
            return bytes(value)
        if issubclass(kind, partial):
            return self.digest((value.func, value.args, value.keywords))
        if issubclass(kind, type | FunctionType | BuiltinFunctionType | MethodType):
            return name_of(value)
        if "numpy.ndarray" in bases:
            # The bytes of objects are addresses, those of records include padding, and a mask is not in the bytes.
            is_raw = not (value.dtype.hasobject or value.dtype.names or "numpy.MaskedArray" in bases)
            return str(value.dtype), value.shape, value.tobytes() if is_raw else self.digest(value.tolist())
        # A frame is read by column, as its pickle depends on how it was put together.
        if "pandas.DataFrame" in bases:
            return self.digest([value.index, *(column for _, column in value.items())])
        if bases & {"pandas.Series", "pandas.Index"}:
            index = value.index if "pandas.Series" in bases else None
            return self.digest([value.name, str(value.dtype), index, value.to_numpy()])
        if bases & {"polars.DataFrame", "pyarrow.Table", "pyarrow.RecordBatch"}:
            return str(value.schema), self.digest(list(value if "polars.DataFrame" in bases else value.columns))
        if "polars.Series" in bases:
            return value.name, self.digest(value.to_list())
        if is_arrow_array(value):
            return self.digest(value.to_pylist())
        return name_of(value) if "__wrapped__" in attributes_of(value) or "numpy.ufunc" in bases else None

    def _members(self, members: Iterable[tuple[object, object]]) -> list[tuple[str, str]] | None:
        """An empty container is data, but one that holds only objects is not."""
        digests = [(self.digest(key), self.digest(member)) for key, member in members]
        return sorted(pair for pair in digests if pair[1]) or (None if digests else [])


def _is_frozen_record(kind: Any) -> bool | None:
    """Return None unless it is a dataclass, a pydantic model, a struct, an attrs class or a namespace."""
    if hasattr(kind, "__dataclass_params__"):
        return bool(kind.__dataclass_params__.frozen)
    if hasattr(kind, "__pydantic_fields_set__"):
        return bool(kind.model_config.get("frozen"))
    if hasattr(kind, "__struct_config__"):
        return bool(kind.__struct_config__.frozen)
    if hasattr(kind, "__attrs_attrs__"):
        return bool(kind.__setattr__.__name__ == "_frozen_setattrs")
    return False if kind.__name__ == "SimpleNamespace" else None


def _fields_of(record: object) -> dict[str, Any]:
    attributes = attributes_of(record)
    for bookkeeping in ("__pydantic_fields_set__", "__pydantic_private__", "_attrs_cached_hash"):
        attributes.pop(bookkeeping, None)
    return {name: attributes.get(name) for name in getattr(type(record), "__dataclass_fields__", attributes)}
