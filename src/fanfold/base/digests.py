"""Tells whether two Python values are equal: whether their types and their pickled state are, all the way down.

A pickle's bytes cannot say, as they vary with the order of a set and with which parts are shared. So this walks what
pickle would. Sets and plain dicts count as unordered.
"""

import copyreg
import sys
from collections.abc import Iterable
from hashlib import blake2b
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from fanfold.base.importing import without_private_names

_PROTOCOL = 4  # A later one hands over an array's memory in a form that depends on whether it may be written to.
_SHORT_BYTES = 64


def digest_of(value: object) -> str:
    """Raises `RecursionError` for a value that holds itself, and whatever pickling it would raise."""
    return blake2b(_Walk().describe(value), digest_size=12).hexdigest()


class _Walk:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[object, bytes | None]] = {}
        """Each part is kept, so that its id is not given to another. It has no description while it is walked."""

    def describe(self, value: Any) -> bytes:
        kind = type(value)
        if kind is str:
            return _labelled(b"text", value.encode(errors="surrogatepass"))
        if kind is bytes or kind is bytearray:
            return _labelled(kind.__name__.encode(), value)
        if kind is int:
            return _labelled(b"int", hex(value).encode())
        if value is None or kind in (bool, float, complex):
            return _labelled(b"constant", repr(value).encode())
        if id(value) not in self._seen:
            self._seen[id(value)] = value, None
            self._seen[id(value)] = value, _labelled(b"object", self._name(kind) + self._state(value))
        if (described := self._seen[id(value)][1]) is None:
            raise RecursionError("the value holds itself")
        return described

    def _state(self, value: Any) -> bytes:
        kind = type(value)
        if kind is list or kind is tuple:
            return self._in_order(value)
        if kind is dict or kind is MappingProxyType:
            return self._unordered(value.items())
        if isinstance(value, set | frozenset):
            return self._unordered(value) + self.describe(getattr(value, "__dict__", None))
        if isinstance(value, PurePath):  # What a path pickles differs from one version of Python to the next.
            return self.describe(str(value))
        if kind is FunctionType and getattr(sys.modules.get(value.__module__), value.__qualname__, None) is not value:
            return self._closure(value)
        if isinstance(value, type | FunctionType | ModuleType):
            return self._name(value)
        reduce = copyreg.dispatch_table.get(kind)
        reduced = reduce(value) if reduce else value.__reduce_ex__(_PROTOCOL)
        if isinstance(reduced, str):
            return self.describe(reduced) + (self._name(value) if kind is BuiltinFunctionType else b"")
        # The fourth and fifth are iterators over the members of a list or a dict.
        return self._in_order([*reduced[:3], *(members and list(members) for members in reduced[3:5])])

    def _closure(self, function: FunctionType) -> bytes:
        code = function.__code__
        constants = [getattr(constant, "co_code", constant) for constant in code.co_consts]
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        parts = [code.co_code, code.co_names, constants, cells, function.__defaults__, function.__kwdefaults__]
        return self._name(function) + self._in_order(parts)

    def _name(self, named: Any) -> bytes:
        module = str(getattr(named, "__module__", "")).replace("pathlib._local", "pathlib")  # It moved in Python 3.13.
        return self.describe(without_private_names(f"{module}.{getattr(named, '__qualname__', named.__name__)}"))

    def _in_order(self, members: Iterable[Any]) -> bytes:
        return b"".join(map(self.describe, members))

    def _unordered(self, members: Iterable[Any]) -> bytes:
        return b"".join(sorted(map(self.describe, members)))


def _labelled(label: bytes, content: bytes | bytearray) -> bytes:
    """No two contents give the same, and none gives the start of what another does."""
    shortened = content if len(content) <= _SHORT_BYTES else blake2b(content, digest_size=16).digest()
    return b"%s %d:%s" % (label, len(content), shortened)
