"""Standard output carries a command's result and nothing else; all other text goes to standard error."""

import os
import re
import sys
from collections.abc import Sequence
from typing import BinaryIO

import msgspec

from fanfold.values import Json, encode, printable

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def inert(text: str) -> str:
    """Spell out the control characters in users' data, which a terminal would act on."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", printable(text).replace("\r\n", "\n"))


def say(text: str) -> None:
    print(inert(text), file=sys.stderr, flush=True)


def print_text(text: str) -> None:
    print(inert(text), flush=True)


def print_json(value: Json, output: BinaryIO | None = None, one_line: bool = False) -> None:
    output = output or sys.stdout.buffer
    encoded = encode(value)
    output.write(msgspec.json.format(encoded) if output.isatty() and not one_line else encoded)
    output.write(b"\n")
    output.flush()


def reserve_output() -> BinaryIO:
    """Return standard output, and send all else that is written to it, by any step or child, to standard error."""
    sys.stdout.flush()
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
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


def span(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes = int(seconds // 60)
    return f"{minutes} min {int(seconds % 60)} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
