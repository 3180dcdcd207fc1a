"""What a step prints and logs in one of Ray's workers. There is no pipe to the engine, so it goes with the reply."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TextIO

from fanfold.base import limits
from fanfold.base.text import CUT, end_of
from fanfold.base.values import printable
from fanfold.steps.current import running_step
from fanfold.steps.log_records import Forwarder, Levels, deliver
from fanfold.steps.logs import KEPT_BYTES, pass_on

Said = Sequence[tuple[str, str]]
"""Each text behind its channel."""

_RECORDS = "records"
_BYTES_FOR_A_TEXT = 16
_SHOWS = {name: partial(pass_on, name) for name in ("stdout", "stderr")}


class Transcript:
    """It holds the last megabyte, which is much more than is kept, as each record should reach the caller."""

    def __init__(self, is_withheld: Callable[[], bool]) -> None:
        self.is_withheld = is_withheld
        """Whether prints must now be kept from Ray, which would show them before they can be masked."""
        self._said: deque[tuple[str, str]] = deque()
        self._size = 0
        self._lock = threading.RLock()
        self._forwarder = Forwarder(lambda line: self.add(_RECORDS, line))

    def listen(self, levels: Levels) -> None:
        self._forwarder.adopt(levels)
        for name in _SHOWS:
            if not isinstance(stream := getattr(sys, name), _Tee):
                setattr(sys, name, _Tee(stream, name, self))

    def add(self, channel: str, text: str) -> None:
        with self._lock:
            self._said.append((channel, text))
            self._size += len(text) + _BYTES_FOR_A_TEXT
            while self._size > limits.MB and len(self._said) > 1:
                self._size -= len(self._said.popleft()[1]) + _BYTES_FOR_A_TEXT
                channel, text = self._said[0]
                if channel != _RECORDS and not text.startswith(CUT):
                    self._said[0], self._size = (channel, CUT + text), self._size + len(CUT)

    def take(self) -> Said:
        with self._lock:
            said, self._said, self._size = self._said, deque(), 0
        return list(said)


class _Tee:
    """The real stream still gets the text, since Ray shows that while the step runs."""

    def __init__(self, stream: TextIO, name: str, transcript: Transcript) -> None:
        self._stream, self._name, self._transcript = stream, name, transcript

    def write(self, text: str) -> int:
        written = len(text) if self._transcript.is_withheld() else self._stream.write(text)
        self._transcript.add(self._name, printable(end_of(text, 4 * KEPT_BYTES)))
        return written

    def writelines(self, lines: list[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def replay(said: Said) -> None:
    """In the engine's process, give a transcript to the running step."""
    step = running_step.get()
    for channel, text in said:
        if channel == _RECORDS:
            deliver(text, step.secrets.mask_text if step.secrets else str)
        else:
            step.open_log().write(channel, text, _SHOWS[channel] if step.is_credential else None)
