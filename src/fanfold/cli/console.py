"""Standard output carries a command's result and nothing else; all other text goes to standard error."""

import io
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

import msgspec

from fanfold.base.values import Json, encode, printable
from fanfold.errors import FanfoldError
from fanfold.steps.logs import pass_on

_STANDARD_OUTPUT, _STANDARD_ERROR = 1, 2
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def inert(text: str) -> str:
    """Spell out the control characters in users' data, which a terminal would act on."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", printable(text).replace("\r\n", "\n"))


def say(text: str) -> None:
    pass_on("stderr", f"{inert(text)}\n")


def print_text(text: str) -> None:
    write_output(f"{inert(text)}\n".encode())


def print_json(value: Json, output: int = _STANDARD_OUTPUT) -> None:
    encoded = encode(value)
    write_output((msgspec.json.format(encoded) if os.isatty(output) else encoded) + b"\n", output)


def write_output(data: bytes, output: int = _STANDARD_OUTPUT) -> None:
    try:
        with open(output, "wb", closefd=False) as file:
            file.write(data)
    except BrokenPipeError:  # The reader has all that it wants, as `head` has.
        pass
    except OSError as error:
        raise OutputError(f"cannot write to standard output: {error.strerror}") from None


class OutputError(FanfoldError):
    pass


class _StandardError(io.FileIO):
    """Nobody reading the messages is no reason for a step that prints to fail."""

    def write(self, data: Any) -> int:
        unwritten = memoryview(data)
        try:
            while unwritten:
                unwritten = unwritten[super().write(unwritten) :]
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
        return len(data)


def prepare_streams() -> None:
    # A stream that is closed would give its number, and so its text, to the next file opened.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= _STANDARD_ERROR:
        os.set_inheritable(spare, True)
    os.close(spare)
    raw = _StandardError(_STANDARD_ERROR, "w", closefd=False)
    # With no buffer in between, there is no lock that a step could copy, held by another thread, when it forks.
    sys.stderr = io.TextIOWrapper(raw, errors="backslashreplace", line_buffering=True)


def reserve_output() -> int:
    """Return standard output, and send all else that is written to it, by any step or child, to standard error."""
    output = os.dup(_STANDARD_OUTPUT)
    os.dup2(_STANDARD_ERROR, _STANDARD_OUTPUT)
    return output


def table(rows: Sequence[Sequence[str]], right_aligned: range = range(0)) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.rjust(width) if column in right_aligned else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
