"""What the engine and a worker process say to each other. Each request gets one reply.

Code travels as a pickle, and only towards the worker. Values and errors travel as JSON.
"""

import struct
from typing import NamedTuple

from fanfold.base.values import Json, decode, encode, printable
from fanfold.errors import StepError
from fanfold.steps.current import running_step

HEADER = struct.Struct("!cQ")
"""A message's kind, and the length of its body."""

LOAD = b"L"
"""A `Load`, pickled as a plain tuple: unpickling a class of ours would import all of fanfold."""
CALL = b"C"
"""The function's key, the argument, whether that holds keywords, and who the step is."""
OUTPUT = b"O"
ERROR = b"E"


class Load(NamedTuple):
    """A function to get ready, and the engine's surroundings as they are now."""

    key: int
    call: str | bytes
    """Its name, or else its parcel."""
    folder: str
    unused_keys: list[int]
    path: list[str]
    argv: list[str]
    working_folder: str
    environment: dict[str, str]
    encodings: list[str]
    """Of standard output and standard error."""


def frame(kind: bytes, body: bytes) -> bytes:
    return HEADER.pack(kind, len(body)) + body


def encode_call(key: int, argument: Json, by_keyword: bool) -> bytes:
    """The body of a `CALL` for the step that is running."""
    step = running_step.get()
    return encode((key, argument, by_keyword, (step.run_id, step.address, step.attempt, step.idempotency_key)))


def decode_reply(kind: bytes, body: bytes) -> Json:
    """Return the output, or raise the `StepError`."""
    if kind == ERROR:
        raise decode_error(body)
    return decode(body)


def encode_error(error: StepError) -> bytes:
    return encode(
        [error.type, printable(error.message), error.details, error.traceback, error.is_retryable, error.retry_after]
    )


def decode_error(body: bytes) -> StepError:
    return StepError(*decode(body))
