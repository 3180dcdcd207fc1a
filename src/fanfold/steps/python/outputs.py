"""Encodes what a step has returned, as it is recorded."""

import contextlib

from fanfold.base import limits
from fanfold.base.exact import NO_PICKLES, CannotCarry, Encoded, carry, encode_exactly
from fanfold.base.forms import is_plain_scalar, to_json
from fanfold.base.pickling import Pickler
from fanfold.base.shape import NotJson
from fanfold.base.text import SIZE_LIMIT
from fanfold.base.values import encode
from fanfold.errors import StepError
from fanfold.steps.python.function import final_error

_BASE64_GROWTH = 4 / 3
_TEXT, _CELLS = frozenset({str}), frozenset({str, int, float, bool, type(None)})
_LONGEST_ROW = 4000


def encode_output(value: object, pickler: Pickler | None = None, is_in_file: bool = False) -> Encoded:
    """Without a pickler, only its JSON form is kept."""
    if is_plain_scalar(value) and (type(value) is not str or len(value) < limits.MB):
        return encode(value), NO_PICKLES
    if (row := _as_plain_row(value)) is not None:
        return row, NO_PICKLES
    try:
        encoded = (encode(to_json(value)), NO_PICKLES) if pickler is None else _exactly(value, pickler, is_in_file)
    except NotJson as error:
        raise StepError("ValueError", error.describe("output"), is_retryable=False) from None
    except Exception as exception:  # Reading a model or a mapping runs the user's code.
        raise final_error(exception, "the output cannot be turned into JSON") from None
    if len(encoded[0]) > limits.OUTPUT_BYTES or len(encoded[1]) > limits.OUTPUT_BYTES * _BASE64_GROWTH:
        message = f"the output is larger than {SIZE_LIMIT}; write it to a file and return the path"
        raise StepError("ValueError", message, is_retryable=False)
    return encoded


def _as_plain_row(value: object) -> bytes | None:
    """Most results are flat dicts, which need no copy to be known for plain JSON."""
    if type(value) is not dict or not _TEXT.issuperset(map(type, value)):
        return None
    if not (kinds := set(map(type, value.values()))) <= _CELLS:
        return None
    try:
        encoded = encode(value)
    except ValueError:  # It has a lone surrogate or a vast integer.
        return None
    # NaN and the infinities are written as null, and an integer of thousands of digits is refused.
    is_doubtful = len(encoded) > _LONGEST_ROW or (float in kinds and b"null" in encoded)
    return None if is_doubtful else encoded


def _exactly(value: object, pickler: Pickler, is_in_file: bool) -> Encoded:
    try:
        return encode_exactly(carry(value, pickler))
    except CannotCarry:
        # A workflow file hands a model on as JSON anyway, so a client that is hidden in one does no harm.
        if is_in_file:
            with contextlib.suppress(NotJson):
                return encode(to_json(value)), NO_PICKLES
        raise
