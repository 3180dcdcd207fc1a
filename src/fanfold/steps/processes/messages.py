"""What the engine says to a worker or a relay, and what it hears back.

A message is a kind, a number and a body. The engine numbers its requests, and a reply repeats the number, so replies
may come in any order. A `Link` never looks inside a body. Code travels as a pickle, and only away from the engine.
Values and errors travel as JSON.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from fanfold.base.values import Json, decode, encode, printable
from fanfold.errors import StepError
from fanfold.steps.current import running_step

LOAD = b"L"  # A pickled `Load` for a worker, or `wire.Function` for a relay. Calls name it by this message's number.
CALL = b"C"  # See `encode_call`.
OUTPUT = b"O"  # The reply to a request that succeeded.
ERROR = b"E"  # The reply to one that failed.

# Only a relay knows these.
CONNECT = b"N"  # A pickle of the cluster's address, the folder, and the files in it to ship.
ANNOUNCED_CALL = b"A"  # A call that also gets a `STARTED`, which costs a round trip within the cluster.
STARTED = b"S"  # A worker has taken the call with this number.
CANCEL = b"X"  # Stop the call with this number. It still gets its reply.

READ_BYTES = 64 * 1024
_HEADER = struct.Struct("!cQQ")
_FUNCTION_NUMBER = struct.Struct("!Q")


class Load(NamedTuple):
    """A function for a worker to get ready, and the engine's surroundings as they are now."""

    call: str | bytes  # Its name, or the pickled function.
    folder: str
    still_used: list[int]  # The numbers of the earlier functions that the worker must keep.
    path: list[str]
    argv: list[str]
    working_folder: str
    environment: dict[str, str]
    encodings: list[str]  # Of standard output and standard error.


def pack(kind: bytes, number: int, body: bytes = b"") -> bytes:
    return _HEADER.pack(kind, number, len(body)) + body


def unpack(received: bytearray) -> Iterator[tuple[bytes, int, bytes]]:
    """Remove each complete message from the front of `received`, and yield its kind, number and body."""
    while len(received) >= _HEADER.size:
        kind, number, length = _HEADER.unpack_from(received)
        if len(received) < (end := _HEADER.size + length):
            return
        body = bytes(memoryview(received)[_HEADER.size : end])
        del received[:end]
        yield kind, number, body


def encode_call(function: int, argument: Json, by_keyword: bool) -> bytes:
    """Encode a call for the running step. The function's number comes first, so that a relay need parse no JSON."""
    step = running_step.get()
    identity = step.run_id, step.address, step.attempt, step.idempotency_key
    return _FUNCTION_NUMBER.pack(function) + encode((argument, by_keyword, identity))


def function_of(call: bytes) -> int:
    return int(_FUNCTION_NUMBER.unpack_from(call)[0])


def decode_call(call: bytes) -> Json:
    """Return the argument, whether that holds keywords, and who the step is."""
    return decode(call[_FUNCTION_NUMBER.size :])


def encode_error(error: StepError) -> bytes:
    return encode(
        [error.type, printable(error.message), error.details, error.traceback, error.is_retryable, error.retry_after]
    )


def decode_reply(kind: bytes, body: bytes) -> Json:
    """Return the output, or raise the `StepError`."""
    if kind == ERROR:
        raise StepError(*decode(body))
    return decode(body)
