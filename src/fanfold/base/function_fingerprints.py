"""Two fingerprints of a function, which tell whether it is still the one that gave an earlier result.

- Its *source* is its syntax, with that of the helpers and constants of its module that it names. What it names from
  other modules counts by name. A function that it *holds*, in a closure, a default, a `partial` or an attribute, counts
  by source wherever it is from, unless that is the standard library.
- Its *data* is the immutable data in its closure, its defaults, its bound object and the globals that it names.
- What a run itself changes does not count: mutable values, and the variables that the function or its helpers assign.
- Fingerprints are stored, so they hold only names and digests. Taking them never raises and never runs a property.
"""

import os
from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property, partial, partialmethod
from sys import modules, stdlib_module_names
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType, ModuleType, WrapperDescriptorType
from typing import Any

import msgspec

from fanfold.base.digests import digest_of
from fanfold.base.fixed_data import ADAPTED, attributes_of, digest_of_data, is_pool, name_of
from fanfold.base.loaded_source import Namespace, Source, Syntax, defaults_of, source_of

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_SCALARS = (type(None), str, int, float, bool, bytes)
_BUILT_IN = (BuiltinFunctionType, MethodDescriptorType, WrapperDescriptorType)
_METHOD_WRAPPERS = (staticmethod, classmethod, property, cached_property, partialmethod)
_PARTS_OF_WRAPPERS = ("__func__", "func", "fget", "fset")
_BUILDING = ("__new__", "__init__", "__post_init__", "__setstate__")
# These stand where a variable has the id of its owner: an attribute assigned through `self` or `cls`, or otherwise.
_THROUGH_SELF, _THROUGH_ANYTHING = 0, 1


class Fingerprints(msgspec.Struct, frozen=True):
    """Each maps a name that the function's author would know to a digest."""

    source: dict[str, str]
    data: dict[str, str]


def fingerprints_of(function: object) -> Fingerprints:
    walk = _Walk(function, frozenset())
    if walk.assigned:  # Which variables the code assigns is known only once all of it has been seen.
        walk = _Walk(function, frozenset(walk.assigned))
    return Fingerprints(_merged(walk.source), _merged(walk.data))


def environment_of(function: object) -> dict[str, str]:
    """Return the environment variables that a function may read: those whose names are written in its source or data.

    A name may reach `os.environ` through a helper or a constant, so any text counts once any of that source reads it.
    """
    walk = _Walk(function, frozenset())
    # A shell sets `_` to whatever started the process, and that text is written for other reasons.
    names = walk.texts - {"_"} if walk.reads_environment else ()
    return {name: value for name, value in sorted(os.environ.items()) if name in names}


def differences(old: Fingerprints, new: Fingerprints) -> tuple[list[str], list[str]]:
    """Return the names whose source differs and those whose data does, with the names that only one of them has."""
    return _differing(old.source, new.source), _differing(old.data, new.data)


def _differing(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return sorted({name for name, _ in old.items() ^ new.items()})


def _merged(found: dict[tuple[str, int], str]) -> dict[str, str]:
    """Things that share a name, such as the variables of two closures, share a digest."""
    merged: dict[str, str] = {}
    for (name, _), digest in found.items():
        merged[name] = digest_of(merged[name] + digest) if name in merged else digest
    return merged


class _Walk:
    """Collects the digests of all that one function reaches. Its methods share three parameters:

    - `name` is what the author calls the value, and what a message about a change will show.
    - `owner` is the id of whatever holds it under that name, which keeps two values of one name apart.
    - `home` is the globals of the one module whose source counts; code from elsewhere counts by name. It is None for
      code that a function holds, whose source counts wherever it is from.
    """

    def __init__(self, function: Any, ignored: frozenset[tuple[int, str]]) -> None:
        self.source: dict[tuple[str, int], str] = {}
        self.data: dict[tuple[str, int], str] = {}
        """Both hold digests, by `name` and `owner`."""
        self.assigned: set[tuple[int, str]] = set()
        """The variables that the code assigns: the id of each one's globals or cell, and its name."""
        self.texts: set[str] = set()
        self.reads_environment = False
        self._ignored = ignored
        """What an earlier walk found to be assigned."""
        self._seen: set[Hashable] = set()
        with suppress(Exception):
            if type(function) is FunctionType:
                function = vars(function).get(ADAPTED, function)
            while issubclass(type(function), partial):  # The data that these have fixed counts as arguments.
                for name, value in _arguments_of(function):
                    self._code(name, value, 0, None)
                function = function.func
            self._code("", function, 0, None)

    def _is_new(self, *key: Hashable) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _data(self, name: str, value: Any, owner: int) -> bool:
        if digest := digest_of_data(value, only_immutable=True):
            self.data[name, owner] = digest
        return bool(digest)

    def _variable(self, name: str, value: Any, owner: int, home: Namespace | None) -> None:
        self._data(name, value, owner)
        self.reads_environment |= value is os.environ or value is os.getenv  # It may go by another name.
        if type(value) is str:
            self.texts.add(value)
        elif type(value) not in _SCALARS:
            self._code(name, value, owner, home)

    def _code(self, name: str, value: Any, owner: int, home: Namespace | None) -> None:
        """Follow a value to the code in it. `name` is empty for the function that the walk starts from."""
        kind = type(value)
        with suppress(Exception):  # One odd value must not hide the others.
            if kind is FunctionType:
                self._function(name, value, owner, home)
            elif issubclass(kind, (type, ModuleType, *_BUILT_IN)):
                is_followed = issubclass(kind, type) and self._class(value, home)
                known_as = value.__qualname__ if is_followed else name_of(value)
                self.source[name or value.__name__, owner] = digest_of(known_as)
                if issubclass(kind, BuiltinFunctionType):
                    self._data(name or "self", value.__self__, owner)
            elif kind is MethodType:
                self._code(name, value.__func__, owner, home)
                self._object(value.__self__, value.__func__, home)
            elif issubclass(kind, _METHOD_WRAPPERS):
                for part in _PARTS_OF_WRAPPERS:
                    self._code(name, getattr(value, part, None), owner, home)
            elif not self._is_new(id(value), home is None):
                return
            elif issubclass(kind, partial):
                self._code(name, value.func, owner, home)
                for argument, fixed in _arguments_of(value):
                    self._variable(argument, fixed, id(value), home)
            elif kind is tuple or (kind in (list, dict) and home is None):
                for index, member in enumerate(value.values() if kind is dict else value):
                    if kind is not tuple and type(member) is not FunctionType:
                        break  # It is no table of functions but a log or a cache, which a run may change.
                    if type(member) not in _SCALARS:
                        self._code(f"{name}[{index}]", member, owner, home)
            elif callable(value):
                wrapped = attributes_of(value).get("__wrapped__")
                self._code(name, kind if wrapped is None and _is_standard(kind) else wrapped, owner, home)
                if not _is_standard(kind):
                    self._object(value, None, home)
                else:
                    self._data(name or "self", value, owner)

    def _function(self, name: str, function: FunctionType, owner: int, home: Namespace | None) -> None:
        code, namespace = function.__code__, function.__globals__
        source = source_of(function, namespace)
        wrapped = vars(function).get("__wrapped__")
        # A wrapper from another module is looked through, so that a new release of a library changes nothing.
        is_foreign_wrapper = wrapped is not None and function.__module__ != namespace.get("__name__")
        is_followed = _is_followed(namespace, home) and not is_foreign_wrapper
        own_name = code.co_qualname.rpartition("<locals>.")[2]
        if not is_followed:
            if wrapped is None:
                self.source[name or own_name, owner] = digest_of(name_of(function))
        elif own_name == "<lambda>":
            self.source[name or own_name, owner] = source.syntax.digest
        else:
            self.source[own_name, id(code)] = source.syntax.digest
            if name and name not in (own_name, function.__name__):
                self.source[name, owner] = digest_of(own_name)  # Two functions may swap places.
        if self._is_new(id(function), home is None):
            self._held_by(function, source, None if is_followed else home, is_followed)
            self._code(name, wrapped, id(function), None if is_followed else home)
            if is_followed:
                self._globals(source.syntax, source, namespace)

    def _held_by(self, function: FunctionType, source: Source, home: Namespace | None, is_followed: bool) -> None:
        """Follow a function's closure and defaults, and note the variables that it assigns."""
        namespace = function.__globals__
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        self.assigned.update((id(cells.get(name, namespace)), name) for name in source.assigned.variables)
        self.assigned.update((_THROUGH_SELF, name) for name in source.assigned.own_attributes)
        self.assigned.update((_THROUGH_ANYTHING, name) for name in source.assigned.other_attributes)
        held = [(name, value, id(function)) for name, value in defaults_of(function).items() if is_followed]
        for name, cell in cells.items():
            if (id(cell), name) not in self._ignored and name != "__class__":
                with suppress(ValueError):  # The cell is empty.
                    held.append((name, cell.cell_contents, id(cell)))
        for name, value, owner in held:
            if value is not vars(function).get("__wrapped__", function):
                self._variable(name, value, owner, home)
                if is_followed and type(value).__module__ == namespace.get("__name__"):
                    self._class(type(value), namespace)
                if is_followed and name == "self":  # The function was defined inside a method.
                    self._object(value, function, namespace)

    def _globals(self, syntax: Syntax, source: Source, namespace: Namespace) -> None:
        self.texts |= syntax.texts
        self.reads_environment |= syntax.reads_environment
        for name in syntax.names:
            if name in namespace and not name.startswith("__") and self._is_new(id(namespace), name):
                value = namespace[name]
                is_constant = not issubclass(type(value), type) and not is_pool(value)
                if is_constant and (constant := source.constant(name, namespace)):
                    # Negated, since `_variable` may make an entry for the same name under the id itself.
                    self.source[name, -id(namespace)] = constant.digest
                    self._globals(constant, source, namespace)
                if (id(namespace), name) not in self._ignored:
                    self._variable(name, value, id(namespace), namespace)

    def _class(self, kind: type, home: Namespace | None, *, with_members: bool = True) -> bool:
        """Follow a class if its source counts, and return whether it does."""
        namespace = _namespace_of(kind, home)
        if not _is_followed(namespace, home):
            return False
        if self._is_new(id(kind), "class", with_members):
            source = source_of(kind, namespace)
            self.source[kind.__name__, id(kind)] = source.syntax.digest
            self._globals(source.syntax, source, namespace)
            for name in sorted(vars(kind)) if with_members else ():
                self._member(kind, name, namespace)
            for base in kind.__bases__ if with_members else ():
                self._class(base, namespace)
        return True

    def _member(self, kind: type, name: str, home: Namespace | None) -> None:
        member = vars(kind)[name]
        if (_THROUGH_SELF, name) in self._ignored or (_THROUGH_ANYTHING, name) in self._ignored:
            return
        if not (name.startswith("_") and name.endswith("_")):
            self._variable(f"{kind.__name__}.{name}", member, id(kind), home)
        elif any(_is_written_in(kind, function) for function in _functions_in(member)):
            self._code(f"{kind.__name__}.{name}", member, id(kind), home)

    def _object(self, bound: Any, method: Any, home: Namespace | None) -> None:
        """Follow a bound object's attributes, and those of its methods that this one, or Python itself, may call."""
        if not self._is_new(id(bound), id(method), "object"):
            return
        is_class = issubclass(type(bound), type)
        kinds = (bound if is_class else type(bound)).__mro__[:-1]
        special = [name for kind in kinds for name in sorted(vars(kind)) if name.startswith("__")]
        reached = _members_reached(kinds, [*special, *_attributes_read_by(method)])
        for kind in kinds:
            if self._class(kind, home, with_members=False):
                for name in filter(vars(kind).__contains__, reached):
                    self._member(kind, name, home)
            elif kind is kinds[0]:
                self.source[kind.__name__, id(kind)] = digest_of(name_of(kind))
        if is_class or (_is_standard(kinds[0]) and self._data("self", bound, id(bound))):
            return
        assigned = _attributes_assigned(kinds, method, [name for name in special if name not in _BUILDING])
        for name, value in sorted(attributes_of(bound).items()):
            if not (name.startswith("__") or name in assigned or (_THROUGH_ANYTHING, name) in self._ignored):
                self._variable(f"self.{name}", value, id(bound), home)
                if name in reached and type(value).__module__ == kinds[0].__module__:
                    self._class(type(value), _namespace_of(kinds[0], home))


def _members_reached(kinds: tuple[type, ...], names: list[str]) -> list[str]:
    """Return these names, the attributes that the methods of these names read, and so on."""
    reached = dict.fromkeys(names)
    pending = list(reached)
    while pending:
        for member in _members_named(kinds, pending.pop()):
            pending += [name for name in _attributes_read_by(member) if name not in reached]
            reached.update(dict.fromkeys(pending))
    return list(reached)


def _members_named(kinds: tuple[type, ...], name: str) -> list[Any]:
    return [vars(kind)[name] for kind in kinds if name in vars(kind)]


def _attributes_assigned(kinds: tuple[type, ...], method: Any, special: list[str]) -> set[str]:
    """Return what a call may assign on its object. What only building the object assigns is its data."""

    def assigned_by(members: list[Any]) -> set[str]:
        return {name for member in members for source in _sources_in(member) for name in source.assigned.own_attributes}

    reached = _members_reached(kinds, [*special, *_attributes_read_by(method)])
    members = [member for name in reached if name not in _BUILDING for member in _members_named(kinds, name)]
    # Reading a property does not run its setter.
    assigned = assigned_by([method, *(member.fget if type(member) is property else member for member in members)])
    return assigned | assigned_by([member for name in assigned for member in _members_named(kinds, name)])


def _arguments_of(fixed: "partial[Any]") -> list[tuple[str, Any]]:
    positional = [(f"argument {number}", value) for number, value in enumerate(fixed.args, 1)]
    return [*positional, *sorted(fixed.keywords.items())]


def _functions_in(member: Any) -> list[FunctionType]:
    """Return the functions that a member of a class is made of, under its decorators."""
    found, pending, seen = [], [member], set()
    for part in pending:
        if id(part) in seen:
            continue
        seen.add(id(part))
        if type(part) is FunctionType:
            found.append(part)
            pending.append(vars(part).get("__wrapped__"))
            with suppress(ValueError):  # A cell is empty.
                pending += [cell.cell_contents for cell in part.__closure__ or ()]
        elif issubclass(type(part), _METHOD_WRAPPERS):
            pending += [getattr(part, name, None) for name in _PARTS_OF_WRAPPERS]
        elif callable(part) and not issubclass(type(part), type):
            pending.append(attributes_of(part).get("__wrapped__"))
    return found


def _sources_in(member: Any) -> list[Source]:
    return [source_of(function, function.__globals__) for function in _functions_in(member)]


def _attributes_read_by(member: Any) -> list[str]:
    return [name for source in _sources_in(member) for name in source.attributes]


def _is_written_in(kind: type, function: FunctionType) -> bool:
    """Whether a method is in the class's source. Generated ones are not, and differ between versions of Python."""
    code = function.__code__
    return code.co_qualname.startswith(f"{kind.__qualname__}.") and code.co_name != "__annotate__"


def _namespace_of(kind: type, home: Namespace | None) -> Namespace:
    if home is not None and home.get("__name__", "builtins") == kind.__module__:
        return home
    for member in vars(kind).values():  # Its module may have been imported anew since, or never have been listed.
        if type(member) is FunctionType and _is_written_in(kind, member):
            return member.__globals__
    return vars(modules[kind.__module__]) if kind.__module__ in modules else {}


def _is_followed(namespace: Namespace, home: Namespace | None) -> bool:
    if home is not None:
        return namespace is home
    package, file = str(namespace.get("__name__")).partition(".")[0], namespace.get("__file__") or _STANDARD_LIBRARY
    return not (package in stdlib_module_names and file.startswith(_STANDARD_LIBRARY))


def _is_standard(kind: type) -> bool:
    return not _is_followed(_namespace_of(kind, None), None)
