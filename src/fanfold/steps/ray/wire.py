"""What the engine and a relay say to each other. Calls are numbered, and each gets one reply, in any order."""

import asyncio
import struct
from typing import NamedTuple

_HEADER = struct.Struct("!cQQ")

CONNECT = b"N"
"""A pickled `Connect`. Its reply is that to call 0."""
DEFINE = b"D"
"""A pickled `Function`, which later calls name by this message's number."""
CALL = b"C"
ANNOUNCED_CALL = b"W"
"""A call that also gets a `STARTED`. That costs a round trip, so it is only for steps with a timeout or a pool."""
CANCEL = b"X"
STARTED = b"S"

FUNCTION_NUMBER = struct.Struct("!Q")
"""Opens the body of a call; the rest is as for a worker process."""


class Connect(NamedTuple):
    address: str
    folder: str
    files: list[str]
    """Those of the folder that the cluster gets."""


class Function(NamedTuple):
    call: str | bytes
    """Its name, or else its parcel."""
    cpus: float | None
    gpus: float | None
    memory: int | None


def frame(kind: bytes, number: int, body: bytes) -> bytes:
    return _HEADER.pack(kind, number, len(body)) + body


def send(writer: asyncio.StreamWriter, kind: bytes, number: int, body: bytes = b"") -> None:
    if not writer.is_closing():
        writer.write(frame(kind, number, body))


async def receive(reader: asyncio.StreamReader) -> tuple[bytes, int, bytes] | None:
    """Return None once the other side has gone."""
    try:
        kind, number, length = _HEADER.unpack(await reader.readexactly(_HEADER.size))
        return kind, number, await reader.readexactly(length)
    except (asyncio.IncompleteReadError, ConnectionError):
        return None
