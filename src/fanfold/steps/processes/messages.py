"""What the engine says to a worker or a relay, and what it hears back.

A message is a kind, a number and a body. The engine numbers its requests, and a reply repeats the number, so replies
may come in any order. A channel never looks inside a body. Code and arguments travel as pickles, and a result
as it is recorded.
"""

import contextlib
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Raw

from fanfold.base.exact import Encoded, Exact, decode_exactly
from fanfold.base.pickling import Pickler
from fanfold.base.values import decode, encode, printable
from fanfold.errors import StepError
from fanfold.steps.current import StepInfo, running_step
from fanfold.steps.log_records import Levels
from fanfold.steps.processes.transcript import Said, replay
from fanfold.steps.python.arguments import Passing
from fanfold.steps.python.function import final_error

LOAD = b"L"  # A pickled `Load` for a worker, or `wire.Function` for a relay, whose calls name it by this number.
CALL = b"C"  # See `encode_call`.
OUTPUT = b"O"  # The reply to a request that succeeded.
ERROR = b"E"  # The reply to one that failed.

# Only a relay knows these.
CONNECT = b"N"  # A pickle of the cluster's address, the folder, and the files in it to ship.
ANNOUNCED_CALL = b"A"  # A call that also gets a `STARTED`, which costs a round trip within the cluster.
STARTED = b"S"  # A worker has taken the call with this number.
CANCEL = b"X"  # Stop the call with this number. It still gets its reply.

# Only a worker knows these. See `worker_link.py`.
PERMIT = struct.Struct("!Q")  # The number of a call that it may make.
SECONDS = struct.Struct("!f")  # How long it has taken over a request. This goes in front of the reply's body.

READ_BYTES = 64 * 1024
_BETWEEN = b"\n"  # It follows JSON, which holds none.
_HEADER = struct.Struct("!cQQ")
_FUNCTION_NUMBER = struct.Struct("!Q")


class Load(NamedTuple):
    """A function for a worker to get ready, and the engine's surroundings as they are now."""

    number: int  # Calls name it by this.
    call: str | bytes  # Its name, or the pickled function.
    folder: str
    still_used: list[int]  # The numbers of the earlier functions that the worker must keep.
    path: list[str]
    argv: list[str]
    working_folder: str
    environment: dict[str, str]
    log_levels: Levels
    record_mark: str  # See `prints.py`.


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


def encode_call(function: int, pickler: Pickler, passing: Passing, argument: Any) -> bytes:
    """Encode a call for the running step. The function's number comes first, so that a relay need load no more."""
    step = running_step.get()
    return _FUNCTION_NUMBER.pack(function) + pickler.dumps(
        (argument, tuple(passing), step.for_worker()), for_worker=True
    )


def function_of(call: bytes) -> int:
    return int(_FUNCTION_NUMBER.unpack_from(call)[0])


def decode_call(call: bytes, pickler: Pickler) -> tuple[Any, Passing, StepInfo]:
    """Return the argument, how to pass it, and who the step is."""
    argument, passing, identity = pickler.loads(call[_FUNCTION_NUMBER.size :])
    return argument, Passing(*passing), StepInfo(*identity)


def encode_error(
    error: StepError, pickler: Pickler | None = None, step: StepInfo | None = None, said: Said = ()
) -> bytes:
    fields = [
        error.type,
        printable(error.message),
        error.details,
        error.traceback,
        error.is_retryable,
        error.retry_after,
        error.status,
        error.classes,
    ]
    exception = b""
    if pickler is not None and error.exception is not None:
        with contextlib.suppress(Exception):  # The error says all that matters without it.
            exception = pickler.dumps(error.exception)
    return _BETWEEN.join((_encode_report(step, said), encode(fields), exception))


def encode_result(output: Encoded, step: StepInfo, said: Said) -> bytes:
    return _BETWEEN.join((_encode_report(step, said), *output))


def _encode_report(step: StepInfo | None, said: Said) -> bytes:
    """What a step has said about itself goes in front of its result or its error."""
    costs = step.real_costs if step else {}
    return encode([costs, said]) if costs or said else b""


def _take_report(body: bytes) -> list[bytes]:
    """Return the two parts that follow it."""
    report, *rest = body.split(_BETWEEN, 2)
    if report:
        costs, said = decode(report)
        running_step.get().real_costs |= costs
        replay(said)
    return rest


def check_reply(kind: bytes, body: bytes, pickler: Pickler | None = None) -> None:
    """Raise the `StepError` in a reply, if there is one."""
    if kind == ERROR:
        fields, exception = _take_report(body)
        error = StepError(*decode(fields))
        if pickler is not None and exception:
            with contextlib.suppress(Exception):  # Its class may be one that only the worker has.
                error.exception = pickler.loads(exception)
        raise error


def decode_result(kind: bytes, body: bytes, pickler: Pickler, passing: Passing) -> Any:
    """Return what the function returned, or raise the `StepError`."""
    check_reply(kind, body, pickler)
    form, pickles = _take_report(body)
    value = decode_exactly(form, Raw(pickles), pickler)
    try:
        return value.load() if type(value) is Exact else value
    except Exception as exception:
        if passing.is_in_file and not value.why_formless:  # Only a cluster may have the module of a file's step.
            return decode(form)
        raise final_error(exception, "the output cannot be loaded in the engine's process") from None
