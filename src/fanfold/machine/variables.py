"""A branch's variables. A write replaces the objects along its path, so a copy costs nothing."""

from collections.abc import Iterable, Iterator

from fanfold.base.exact import as_container, check_form
from fanfold.base.shape import NotJson, check_shape
from fanfold.base.values import Json, kind_of, preview, same
from fanfold.expr import ExpressionError
from fanfold.plan.model import VariablePath

ABSENT: Json = object()
"""Stands where there is no value; written to a path, it removes the key."""

Change = tuple[VariablePath, Json]


class Variables:
    __slots__ = ("values", "written")

    def __init__(self, values: dict[str, Json], written: dict[VariablePath, None] | None = None) -> None:
        self.values = values
        self.written = written
        """The paths written so far, in order; kept only where a join will ask."""

    def write(self, changes: Iterable[Change]) -> None:
        """Make all the changes, or none."""
        values = dict(self.values)
        copies: dict[int, Json] = {}
        paths = []
        for path, value in changes:
            holder: Json = values
            for depth in range(1, len(path)):
                key = _key_in(holder, path, depth - 1)
                member = as_container(holder.get(key) if type(holder) is dict else holder[key])
                if member is None:
                    member = {}
                elif type(member) not in (dict, list):
                    raise ExpressionError(_cannot_write(path, depth, member))
                if id(member) not in copies:
                    member = holder[key] = member.copy()
                    copies[id(member)] = member
                holder = member
            if value is ABSENT:
                holder.pop(_key_in(holder, path, len(path) - 1), None)
            else:
                holder[_key_in(holder, path, len(path) - 1)] = value
            paths.append(path)
        self.values = values
        if self.written is not None:
            self.written.update(dict.fromkeys(paths))

    def save(self, path: VariablePath, output: Json) -> None:
        if path:
            self.write([(path, output)])
        elif type(output := as_container(output)) is dict:
            current = self.values
            self.write(((key,), value) for key, value in output.items() if not same(current.get(key, ABSENT), value))
        else:
            raise ExpressionError(
                f"`save: .` needs an object, but the output is {kind_of(output)}: {preview(output)}; "
                "name a variable, as in `save: result`"
            )


def check_value(value: Json, subject: str, needs_form: bool = False) -> None:
    """Call this before anything walks the whole of a value that expressions have built."""
    try:
        check_shape(value)
        if needs_form:
            check_form(value)
    except NotJson as error:
        raise ExpressionError(error.describe(subject)) from None


def differences(before: dict[str, Json], after: dict[str, Json], path: VariablePath = ()) -> Iterator[Change]:
    """The narrowest changes that turn `before` into `after`, so that writes made beside them survive."""
    for key, value in after.items():
        old = before.get(key, ABSENT)
        if old is value:
            continue
        old = as_container(old) if type(value) is dict else old
        if type(value) is dict and (type(old) is dict or (value and (old is ABSENT or old is None))):
            yield from differences(old if type(old) is dict else {}, value, (*path, key))
        elif not same(old, value):
            yield (*path, key), value
    yield from (((*path, key), ABSENT) for key in before if key not in after)


def _key_in(holder: Json, path: VariablePath, depth: int) -> str | int:
    key = path[depth]
    if type(holder) is dict:
        return key
    if key.isdecimal() and int(key) < len(holder):
        return int(key)
    raise ExpressionError(_cannot_write(path, depth, holder))


def _cannot_write(path: VariablePath, depth: int, found: Json) -> str:
    return f"cannot write '{'.'.join(path)}', because '{'.'.join(path[:depth])}' is {kind_of(found)}: {preview(found)}"
