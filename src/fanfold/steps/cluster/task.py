"""Inside one of Ray's workers: makes one call."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from fanfold.steps import messages
from fanfold.steps.python import step_error
from fanfold.steps.worker import Functions

Reply = tuple[bytes, bytes, bool]
"""Its kind, its body, and whether the step printed anything."""


@functools.cache
def _functions() -> Functions:
    """A worker serves one relay, and keeps its functions between tasks."""
    return Functions()


def perform(call: str | bytes, home: str, number: int, request: bytes) -> Reply:
    functions, printed_before = _functions(), _bytes_printed()
    try:
        if number not in functions:
            functions.add(number, call, Path(_shipped_folder()), home)
        kind, body = messages.OUTPUT, functions.call(request)
    except BaseException as exception:
        error = step_error(exception)
        # Name the files where their author has them.
        error.message = error.message.replace(_shipped_folder(), home)
        error.traceback = error.traceback and error.traceback.replace(_shipped_folder(), home)
        kind, body = messages.ERROR, messages.encode_error(error)
    return kind, body, _bytes_printed() != printed_before


def announce_and_perform(call: str | bytes, home: str, number: int, request: bytes) -> Iterator[Reply | None]:
    yield None
    yield perform(call, home, number, request)


@functools.cache
def _shipped_folder() -> str:
    """Ray starts a worker there."""
    return os.getcwd()


def _bytes_printed() -> int:
    """Ray leads a worker's output to files, and follows those."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, ValueError):  # A step has replaced it, or closed it.
            stream.flush()
    return os.fstat(1).st_size + os.fstat(2).st_size
