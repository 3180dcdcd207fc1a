"""One quick pass over an item file, so that one that cannot be read is refused before any item runs."""

import codecs
from typing import BinaryIO

from fanfold.base import limits
from fanfold.base.text import SIZE_LIMIT
from fanfold.files.errors import Unusable

_BLOCK_BYTES = limits.MB // 4
_START_CHARACTERS = 1024
_SET_ENCODING = (
    "save it as UTF-8 text (in a spreadsheet, as CSV UTF-8), or set `encoding` to the one it has, "
    "such as cp1252 or utf-16"
)


def scan(stream: BinaryIO, encoding: str) -> int:
    """Return the file's number of lines."""
    decoder = codecs.getincrementaldecoder(encoding)()
    breaks = line_length = 0
    last = ""
    while True:
        block = stream.read(_BLOCK_BYTES)
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError as error:
            raise _undecodable(error, encoding, breaks + 1, last) from None
        if not last and "\0" in text[:_START_CHARACTERS]:
            line = _count_breaks(text.partition("\0")[0]) + 1
            raise Unusable(f"has a NUL byte, so it is not {_name(encoding)} text; {_SET_ENCODING}", line)
        last_break = max(text.rfind("\n"), text.rfind("\r"))
        line_length = line_length + len(text) if last_break < 0 else len(text) - last_break - 1
        if line_length > limits.OUTPUT_BYTES:
            raise Unusable(f"is longer than {SIZE_LIMIT}; put each item on a line of its own", breaks + 1)
        breaks += _count_breaks(text, last)
        last = text[-1:] or last
        if not block:
            return breaks + bool(line_length)


def _count_breaks(text: str, last: str = "") -> int:
    """Count line breaks, but not the second half of one that began with the `last` character before `text`."""
    returns = text.count("\r") - text.count("\r\n") if "\r" in text else 0
    return text.count("\n") + returns - (last == "\r" and text.startswith("\n"))


def _undecodable(error: UnicodeError, encoding: str, line: int, last: str) -> Unusable:
    cause = str(error)
    if isinstance(error, UnicodeDecodeError):
        line += _count_breaks(error.object[: error.start].decode(encoding, "replace"), last)
        cause = f"it has the byte 0x{error.object[error.start]:02X}"
    return Unusable(f"is not {_name(encoding)} text ({cause}); {_SET_ENCODING}", line)


def _name(encoding: str) -> str:
    return encoding.upper().removesuffix("-SIG")
