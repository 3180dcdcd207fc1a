"""Writes an exception as its author would want to read it: their own frames, at a bounded length.

The `traceback` module writes the frames. It is given no columns, since marking them means parsing the source, which is
slow when 100,000 items fail. Causes and groups are followed here, because `traceback.format_exception` puts a margin
before each line of a message in a group, and a secret of several lines would then no longer be found and hidden.
"""

import linecache
import os
import traceback
from pathlib import Path
from types import CodeType

from fanfold.base.importing import without_private_names
from fanfold.base.text import start_of
from fanfold.base.values import printable

_STANDARD_LIBRARY = os.path.dirname(traceback.__file__)
_MACHINERY = (
    "<frozen importlib",
    str(Path(__file__).parents[2]) + os.sep,
    *(os.path.join(_STANDARD_LIBRARY, package, "") for package in ("asyncio", "concurrent", "importlib")),
)
_MESSAGE_LENGTH = 4000
_FRAMES_AT_EACH_END = 20
_MOST_EXCEPTIONS = 10
_CAUSE = "\nThe above exception was the direct cause of the following exception:\n\n"
_CONTEXT = "\nDuring handling of the above exception, another exception occurred:\n\n"


def own_frames(exception: BaseException) -> list[tuple[CodeType, int]]:
    """Return the code and line of each frame that is the user's, outermost first."""
    return [
        (frame.f_code, line)
        for frame, line in traceback.walk_tb(exception.__traceback__)
        if not frame.f_code.co_filename.startswith(_MACHINERY)
    ]


def message_of(exception: BaseException) -> str:
    try:
        text = str(exception)
    except Exception:
        text = "(its __str__ failed)"
    return _presentable(text)


def format_traceback(exception: BaseException) -> str:
    return printable(_with_causes(exception, set()))


def _presentable(text: str) -> str:
    return printable(start_of(without_private_names(text), _MESSAGE_LENGTH))


def _with_causes(exception: BaseException, seen: set[int]) -> str:
    seen.add(id(exception))
    text = _alone(exception)
    if isinstance(exception, BaseExceptionGroup):
        for number, member in enumerate(exception.exceptions, 1):
            if len(seen) < _MOST_EXCEPTIONS:
                text += f"\nException {number} of that group:\n\n{_with_causes(member, seen)}"
    earlier = exception.__cause__ if exception.__suppress_context__ else exception.__context__
    if earlier is None or id(earlier) in seen or len(seen) >= _MOST_EXCEPTIONS:
        return text
    return _with_causes(earlier, seen) + (_CAUSE if exception.__suppress_context__ else _CONTEXT) + text


def _alone(exception: BaseException) -> str:
    lines = traceback.format_list([_summary(code, line) for code, line in own_frames(exception)])
    if (left_out := len(lines) - 2 * _FRAMES_AT_EACH_END) > 1:
        lines[_FRAMES_AT_EACH_END:-_FRAMES_AT_EACH_END] = [f"  [{left_out} more frames]\n"]
    if lines:
        lines.insert(0, "Traceback (most recent call last):\n")
    if isinstance(exception, SyntaxError) or hasattr(exception, "__notes__"):
        lines.append(_presentable("".join(traceback.format_exception_only(exception)).rstrip()))
    else:
        lines.append(": ".join(filter(None, (type(exception).__name__, message_of(exception)))))
    return "".join(lines) + "\n"


def _summary(code: CodeType, line: int | None) -> traceback.FrameSummary:
    source = start_of(linecache.getline(code.co_filename, line or 0).strip(), 200)
    return traceback.FrameSummary(code.co_filename, line, code.co_name, line=source)
