"""Stores a large value once for its run, however many steps and tries refer to it.

A large part of some JSON is moved to a table of its own, and leaves its digest behind between two control characters.
JSON cannot hold those unescaped, so no data can pass for such a mark.
"""

import re
from hashlib import blake2b
from typing import Any

import msgspec
import zstandard
from msgspec import Raw

from fanfold.errors import NotFound
from fanfold.store.database import Database

LARGE_BYTES = 8 * 1024

_SLOW_BYTES = 256 * 1024
_DEEPEST_PART = 4
"""Each level is another pass over the text. This reaches a result inside a row inside a chunk."""
_MARK = re.compile(rb"\x01(\w{32})\x01")
_MAY_BE_LARGE = re.compile(rb'["[{]')
"""Only text, a list and an object can be."""
_decode_members = msgspec.json.Decoder(list[Raw] | dict[str, Raw]).decode


def compress(encoded: bytes | Raw | memoryview) -> memoryview:
    """The fastest level shrinks a journal about fivefold, in less time than it would take to write the rest."""
    return memoryview(zstandard.compress(memoryview(encoded), 1))


def move_out(database: Database, run: int, encoded: bytes | Raw, depth: int = 0) -> bytes | Raw:
    """Return what to store in place of some JSON. Call this inside `Database.write`."""
    if len(encoded) > _SLOW_BYTES:
        database.will_take_long()
    if len(encoded := move_members_out(database, run, encoded, depth)) < LARGE_BYTES:
        return encoded
    digest = blake2b(encoded, digest_size=16).hexdigest()
    database.insert("large_values", [(run, digest, compress(encoded))], "ON CONFLICT DO NOTHING")
    return f"\x01{digest}\x01".encode()


def move_members_out(database: Database, run: int, encoded: bytes | Raw, depth: int = 0) -> bytes | Raw:
    """A large member goes on its own, since the list or the object around it is seldom the same twice."""
    if len(encoded) < LARGE_BYTES or depth == _DEEPEST_PART or memoryview(encoded)[0] not in b"[{":
        return encoded
    if not _MAY_BE_LARGE.search(memoryview(encoded), 1):
        return encoded
    members: Any = _decode_members(encoded)
    if max(map(len, members.values() if isinstance(members, dict) else members), default=0) < LARGE_BYTES:
        return encoded
    keyed = members.items() if isinstance(members, dict) else enumerate(members)
    large = [key for key, member in keyed if len(member) >= LARGE_BYTES]
    for key in large:
        members[key] = Raw(move_out(database, run, members[key], depth + 1))
    return msgspec.json.encode(members)


def bring_back(database: Database, try_key: int, stored: bytes, most_bytes: int | None = None) -> bytes:
    """Undo `move_out`. With `most_bytes`, only so much of the start is sure to be there."""
    if b"\x01" not in stored:
        return stored
    sql = "SELECT body FROM large_values WHERE run = (SELECT run FROM tries WHERE key = ?) AND digest = ?"
    whole = bytearray()
    for number, piece in enumerate(_MARK.split(stored)):
        if most_bytes is not None and len(whole) >= most_bytes:
            break
        if number % 2 == 0:
            whole += piece
        elif rows := database.query(sql, try_key, piece.decode()):
            whole += bring_back(database, try_key, zstandard.decompress(rows[0][0]), most_bytes)
        else:
            raise NotFound("the run has just been pruned")
    return bytes(whole)
