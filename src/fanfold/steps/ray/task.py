"""Inside one of Ray's workers: makes one call."""

import contextlib
import functools
import os
import pickle
import sys
from collections.abc import Iterator

from fanfold.steps.processes import messages
from fanfold.steps.processes.transcript import Transcript
from fanfold.steps.processes.worker import Functions
from fanfold.steps.python.function import step_error

PRINTED = b"P"

_transcript = Transcript(is_withheld=lambda: _functions.is_fetching_credential)
_functions: Functions = Functions(_transcript.take)  # A worker serves one relay, and keeps these between tasks.


def perform(definition: bytes, call: bytes) -> bytes:
    """Return the reply's kind, whether the step printed, and the body, joined as bytes, which Ray passes fastest.

    `definition` is a pickle of a `wire.Function.call`, its folder on the engine's machine, and its `log_levels`.
    """
    number, printed_before = messages.function_of(call), _bytes_printed()
    try:
        if number not in _functions.loaded:
            function, engine_folder, log_levels = pickle.loads(definition)
            _transcript.listen(log_levels)
            _functions.load(number, function, _shipped_folder(), engine_folder)
        kind, body = messages.OUTPUT, _functions.call(call)
    except BaseException as exception:
        error, (_, engine_folder, _) = step_error(exception), pickle.loads(definition)
        # Name the files where their author has them.
        error.message = error.message.replace(_shipped_folder(), engine_folder)
        error.traceback = error.traceback and error.traceback.replace(_shipped_folder(), engine_folder)
        kind, body = messages.ERROR, _functions.encode_error(error)
    return kind + (b" " if _bytes_printed() == printed_before else PRINTED) + body


def announce_and_perform(definition: bytes, call: bytes) -> Iterator[bytes]:
    yield b""
    yield perform(definition, call)


@functools.cache
def _shipped_folder() -> str:
    """Ray starts a worker in the shipped folder. It is remembered, as a step may change the working folder."""
    return os.getcwd()


def _bytes_printed() -> int:
    """Ray redirects a worker's output to files, so their size shows whether a step has printed."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, ValueError):  # A step has replaced it, or closed it.
            stream.flush()
    return os.fstat(1).st_size + os.fstat(2).st_size
