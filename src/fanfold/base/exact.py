"""Carries Python values through a run as they are.

- A value that JSON holds exactly travels as that. Any other travels as an `Exact`: its pickle, with its JSON form.
- Lists and dicts that a run builds, such as a join's results, may have `Exact` members at any depth.
- Whoever needs to look inside a value calls `opened`, and whoever needs it as JSON calls `form_of`.
- A value is recorded as its JSON form, with the pickles beside that and never in it. So no data from outside can pass
  for a pickle, and looking at a run needs only the form.
"""

import contextlib
from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Raw

from fanfold.base import limits
from fanfold.base.digests import digest_of
from fanfold.base.forms import json_form, members_of, plain_copy, shown_form, shown_type
from fanfold.base.pickling import Pickler
from fanfold.base.shape import NotJson, TooRepetitive

NO_PICKLES = Raw(b"null")

Encoded = tuple[bytes, Raw]
"""A value's JSON form and its pickles, both as JSON."""

_Path = tuple[str | int, ...]

_encode_plain = msgspec.json.Encoder().encode
_encode_shown = msgspec.json.Encoder(enc_hook=lambda exact: Raw(exact.form)).encode
_decode = msgspec.json.Decoder().decode
_decode_pickles = msgspec.json.Decoder(list[tuple[_Path, bytes, str | None]]).decode
_UNKNOWN: Any = object()
_DEEPEST_SEARCH = 12
_BEFORE_PICKLES = b"\t"
"""Compact JSON never holds this byte."""


class CannotCarry(NotJson):
    """A value, or a part of it, does not come through pickling."""


class Exact:
    """It never changes. Each `load` gives a copy of its own."""

    __slots__ = ("_digest", "_opened", "form", "pickled", "pickler", "why_formless")

    def __init__(self, pickled: bytes, form: bytes, why_formless: str | None, pickler: Pickler) -> None:
        self.pickled, self.pickler = pickled, pickler
        self.form = form
        """As JSON. Any part that has no form is shown by its type."""
        self.why_formless = why_formless
        """If there is such a part: its place and what is wrong with it, as in `.rows[3] is of type Lock`."""
        self._digest: str | None = None
        self._opened = _UNKNOWN

    def __reduce__(self) -> Any:
        return Exact, (self.pickled, self.form, self.why_formless, self.pickler)

    def __repr__(self) -> str:
        return f"Exact({self.form[:80].decode(errors='ignore')})"

    def load(self) -> Any:
        return self.pickler.loads(self.pickled)

    @property
    def digest(self) -> str:
        """The same for equal values, in any process."""
        if self._digest is None:
            try:
                self._digest = digest_of(self.load())
            except Exception:  # It holds itself, or no longer loads. Equal bytes still mean equal values.
                self._digest = blake2b(self.pickled, digest_size=12).hexdigest()
        return self._digest

    def opened(self) -> Any:
        if self._opened is _UNKNOWN:
            self._opened = self._open()
        return self._opened

    def _open(self) -> Any:
        if self.why_formless:
            with contextlib.suppress(Exception):  # What kept it from having a form may also hide its members.
                if (parts := members_of(self.load())) is not None:
                    return _with_each(parts, lambda key: carry(parts[key], self.pickler))
            raise _formless(self, ())
        form = _decode(self.form)
        if type(form) is not dict and type(form) is not list:
            return form
        # A model may write more than its fields, or something else altogether.
        members: Any = members_of(self.load())
        if type(members) is not type(form) or (type(form) is list and len(form) != len(members)):
            return form
        return _with_each(form, lambda key: _carry_member(members, key, form[key], self.pickler))


# Into a run, and out again


def carry(value: object, pickler: Pickler) -> Any:
    """Return a Python value as a run holds it, or raise `CannotCarry`."""
    try:
        return plain_copy(value)
    except NotJson:
        pass
    try:
        pickled = pickler.dumps(value)
        pickler.loads(pickled)  # Some values pickle but do not load, such as exceptions with an `__init__`.
    except Exception as error:
        raise _locate_trouble(value, pickler, error) from None
    return Exact(pickled, *_form_and_lack(value), pickler)


def carry_with_form(value: object, form: Any, pickler: Pickler) -> Any:
    """Like `carry`, for a value that is known to pickle, and whose JSON form is settled already."""
    try:
        plain_copy(value)
    except NotJson:
        return Exact(pickler.dumps(value), _encode_plain(form), None, pickler)
    return form


def load(value: Any) -> Any:
    """Return the Python value that a run's value stands for. It shares nothing with the run's."""
    if type(value) is Exact:
        return value.load()
    if type(value) is not dict and type(value) is not list:
        return value
    try:
        return _decode(_encode_plain(value))
    except TypeError:
        return _loaded_member_by_member(value)


# Looking at a value


def opened(value: Any) -> Any:
    """Return a value's JSON form at its top level, where its members are still exact. Raises `NotJson`."""
    return value.opened() if type(value) is Exact else value


def as_container(value: Any) -> Any:
    """Like `opened`, but a value whose form is neither an object nor a list stays as it is."""
    if type(value) is Exact:
        with contextlib.suppress(NotJson):
            if type(container := value.opened()) in (dict, list):
                return container
    return value


def form_of(value: Any) -> Any:
    """Return a value's JSON form all the way down, which for plain JSON is the value itself. Raises `NotJson`."""
    if not has_exact_parts(value):
        return value
    check_form(value)
    return _decode(_encode_shown(value))


def check_form(value: Any) -> None:
    """Raise `NotJson` if some part of a value has no JSON form."""
    for path, part in exact_parts(value):
        if part.why_formless:
            raise _formless(part, path)


def has_pickles(pickles: Raw) -> bool:
    return len(pickles) > len(NO_PICKLES)


def has_exact_parts(value: Any) -> bool:
    if type(value) is not dict and type(value) is not list:
        return type(value) is Exact
    try:
        _encode_plain(value)  # This is many times faster than a walk in Python.
    except TypeError:
        return True
    return False


def exact_parts(value: Any) -> Iterator[tuple[_Path, Exact]]:
    return _walk(value, ()) if has_exact_parts(value) else iter(())


# Recording a value


def encode_form(value: Any) -> tuple[bytes, bool]:
    """Return a value's JSON form, and whether that is all there is to it."""
    try:
        return _encode_plain(value), True
    except TypeError:
        return _encode_shown(value), False


def encode_exactly(value: Any) -> Encoded:
    try:
        return _encode_plain(value), NO_PICKLES
    except TypeError:
        pickles = [(path, part.pickled, part.why_formless) for path, part in _walk(value, ())]
        return _encode_shown(value), Raw(_encode_plain(pickles))


def decode_exactly(form: bytes | Raw, pickles: Raw, pickler: Pickler) -> Any:
    """This unpickles nothing."""
    if pickles is NO_PICKLES or not has_pickles(pickles):
        return _decode(form)
    parts = _decode_pickles(pickles)
    if not parts[0][0]:
        return Exact(parts[0][1], bytes(form), parts[0][2], pickler)
    value = _decode(form)
    for (*way, last), pickled, why_formless in parts:
        holder = value
        for key in way:
            holder = holder[key]
        holder[last] = Exact(pickled, _encode_plain(holder[last]), why_formless, pickler)
    return value


def encode_as_line(value: Any) -> bytes:
    """Return a value's JSON form, and after it any pickles."""
    return as_line(*encode_exactly(value))


def as_line(form: bytes, pickles: Raw) -> bytes:
    return form + _BEFORE_PICKLES + bytes(pickles) if has_pickles(pickles) else form


def decode_lines(lines: list[bytes], pickler: Pickler) -> list[Any]:
    if _BEFORE_PICKLES not in (joined := b",".join(lines)):
        return list(_decode(b"[%b]" % joined))
    parts = (line.partition(_BEFORE_PICKLES) for line in lines)
    return [decode_exactly(form, Raw(pickles), pickler) for form, _, pickles in parts]


def _walk(value: Any, path: _Path) -> Iterator[tuple[_Path, Exact]]:
    if type(value) is Exact:
        yield path, value
        return
    for key, member in value.items() if type(value) is dict else enumerate(value):
        if type(member) in (Exact, dict, list):
            yield from _walk(member, (*path, key))


def _with_each(container: Any, member_at: Any) -> Any:
    if type(container) is dict:
        return {key: member_at(key) for key in container}
    return [member_at(index) for index in range(len(container))]


def _loaded_member_by_member(value: Any) -> Any:
    if type(value) is dict or type(value) is list:
        return _with_each(value, lambda key: _loaded_member_by_member(value[key]))
    return load(value)


def _carry_member(members: Any, key: Any, form: Any, pickler: Pickler) -> Any:
    return carry_with_form(members[key], form, pickler) if type(members) is list or key in members else form


def _form_and_lack(value: object) -> tuple[bytes, str | None]:
    try:
        try:
            encoded, why_formless = _encode_plain(json_form(value)), None
        except TooRepetitive:
            raise
        except NotJson as error:
            encoded, why_formless = _encode_plain(shown_form(value)), error.describe("")
    except TooRepetitive as error:  # It pickles, but any look at its members would take for ever.
        raise CannotCarry(error.reason) from None
    except Exception as error:  # Reading a model or a mapping runs its author's code.
        return _encode_plain(shown_type(value)), f" cannot be turned into JSON: {type(error).__name__}: {error}"
    if len(encoded) > limits.OUTPUT_BYTES:
        limit = f"{limits.OUTPUT_BYTES // limits.MB} MB"
        return _encode_plain(shown_type(value)), f" is larger as JSON than {limit}, which is the limit"
    return encoded, why_formless


def _formless(part: Exact, path: _Path) -> NotJson:
    error = NotJson(part.why_formless or "", is_placed=True)
    error.path += path
    return error


def _locate_trouble(value: Any, pickler: Pickler, error: Exception) -> CannotCarry:
    path: list[str | int] = []
    while len(path) < _DEEPEST_SEARCH and not isinstance(error, RecursionError):
        if (found := _first_troublesome_member(value, pickler)) is None:
            break
        key, value, error = found
        path.append(key)
    if isinstance(error, RecursionError):
        trouble = CannotCarry("is nested too deeply to be pickled; make it flatter")
    else:
        trouble = CannotCarry(
            f"is of type {type(value).__name__}, which cannot be pickled and loaded again ({error}); "
            "pass on its data instead, and give clients and connections as `resources`"
        )
    trouble.path += path
    return trouble


def _first_troublesome_member(value: Any, pickler: Pickler) -> tuple[str | int, Any, Exception] | None:
    members = value if isinstance(value, dict | list | tuple) else getattr(value, "__dict__", None) or ()
    for key, member in members.items() if hasattr(members, "items") else enumerate(members):
        try:
            pickler.loads(pickler.dumps(member))
        except Exception as error:
            return key if type(key) is int else str(key), member, error
    return None
