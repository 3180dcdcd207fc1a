"""The values in a run: comparing them, naming them and writing them down.

They are JSON, in which any part may be an `Exact`. A value is never changed in place, so it can be shared freely.
"""

import re
from collections.abc import Iterator
from hashlib import blake2b
from typing import Any, TypeAlias

import msgspec

from fanfold.base.exact import Exact, as_container

Json: TypeAlias = Any

_PREVIEWED_BYTES = 4096

_encoder = msgspec.json.Encoder(enc_hook=lambda exact: msgspec.Raw(exact.form))
encode, encode_into = _encoder.encode, _encoder.encode_into
"""These write a value's JSON form, in which a part that has none is shown by its type."""
decode = msgspec.json.Decoder().decode

# A digest is written bare, which is not JSON. So no data can have the fingerprint of an exact value.
_encode_sorted = msgspec.json.Encoder(order="sorted", enc_hook=lambda exact: msgspec.Raw(f"<{exact.digest}>")).encode


def flattened(value: Json) -> list[Json]:
    """Return the members of a list, or else the value alone."""
    members = as_container(value)
    return members if type(members) is list else [value]


def same(left: Json, right: Json) -> bool:
    """Compare as JSON does: unlike in Python, `true` is not `1`. Neither depth nor sharing makes it slow."""
    pairs = [(left, right)]
    compared = set()
    while pairs:
        left, right = pairs.pop()
        kind = type(left)
        if kind is Exact:
            if type(right) is not Exact or (left is not right and left.digest != right.digest):
                return False
        elif kind is not dict and kind is not list:
            if (kind is bool) != (type(right) is bool) or left != right:
                return False
        elif kind is not type(right) or len(left) != len(right):
            return False
        elif left is not right and (id(left), id(right)) not in compared:
            compared.add((id(left), id(right)))
            if kind is dict and not all(key in right for key in left):
                return False
            pairs += zip(left, right, strict=True) if kind is list else ((left[key], right[key]) for key in left)
    return True


def fingerprint(value: Json, prefix: bytes = b"") -> str:
    """Identify a value, whatever the order of its keys."""
    return blake2b(prefix + _encode_sorted(value), digest_size=12).hexdigest()


def fingerprint_of_form(value: Json, prefix: bytes = b"") -> str:
    """Identify a value by its JSON form alone, which is all that store format 1 has of it."""
    return fingerprint(decode(encode(value)), prefix)


def kind_of(value: Json) -> str:
    """Name a value's type for a message."""
    if type(value) is Exact:
        return "a value with no JSON form" if value.why_formless else kind_of(decode(value.form))
    kinds = {dict: "an object", list: "a list", str: "text", bool: "a boolean", type(None): "null"}
    return kinds.get(type(value), "a number")


def loosely(name: str) -> str:
    """Return what is left of a name without its case and its spacing."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def printable(text: str) -> str:
    """Escape what UTF-8 cannot hold, such as the lone surrogates in an undecodable file name."""
    return text.encode(errors="backslashreplace").decode()


def preview(value: Json, width: int = 80) -> str:
    """Return the start of a value's JSON, at a cost that does not depend on its size."""
    text = ""
    for piece in _pieces(value, width):
        if len(text := text + piece) > width:
            return text[: width - 3] + "..."
    return text


def _pieces(value: Json, width: int) -> Iterator[str]:
    if type(value) is dict or type(value) is list:
        yield "{" if type(value) is dict else "["
        for number, member in enumerate(value):
            if number:
                yield ", "
            yield from _pieces(member, width)
            if type(value) is dict:
                yield ": "
                yield from _pieces(value[member], width)
        yield "}" if type(value) is dict else "]"
    elif type(value) is not Exact:
        yield encode(printable(value[:width]) if type(value) is str else value).decode()
    elif len(value.form) > _PREVIEWED_BYTES:
        yield value.form[:_PREVIEWED_BYTES].decode(errors="ignore")
    else:
        yield from _pieces(decode(value.form), width)
