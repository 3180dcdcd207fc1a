"""Text that comes back from a step: reading it as JSON, and quoting it in a message."""

import msgspec

from fanfold.base import limits
from fanfold.base.shape import NotJson, check_shape
from fanfold.base.values import Json, decode

CUT = "..."
"""Stands directly against text that was cut, so that half a secret can be found there and hidden."""

SIZE_LIMIT = f"{limits.OUTPUT_BYTES // limits.MB} MB, which is the limit"


def start_of(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + CUT


def start_of_bytes(encoded: bytes | msgspec.Raw, length: int) -> str:
    """Like `start_of`, but it decodes no more than it needs."""
    return bytes(memoryview(encoded)[:length]).decode(errors="ignore") + (CUT if len(encoded) > length else "")


def end_of(text: str, length: int) -> str:
    return text if len(text) <= length else CUT + text[-length:]


def parse_json(text: str) -> Json:
    """Return the value in `text`, or raise `NotJson`."""
    try:
        value = decode(text.removeprefix("\ufeff"))
    except RecursionError:
        raise NotJson(f"is nested more than {limits.VALUE_DEPTH} deep, which is the limit") from None
    except msgspec.DecodeError as error:
        found = start_of(text.strip(), 200) or "nothing"
        raise NotJson(f"is not valid JSON ({error}); it holds: {found}") from None
    if text.count("[") + text.count("{") > limits.VALUE_DEPTH:
        check_shape(value)
    return value
