"""What one attempt has printed and logged.

- Text is masked before it is kept or shown, so cutting the log never leaves half a secret.
- A secret may come in several writes. So in a run that has any, the unfinished end of each channel is held back.
"""

import contextlib
import os
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Protocol

from fanfold.base.text import CUT, end_of

KEPT_BYTES = 16 * 1024

Show = Callable[[str], object]

is_passing_on = ContextVar("fanfold_is_passing_on", default=False)
"""What is being written has been dealt with, so the command line's streams let it through."""

_lock = threading.RLock()
"""All logs share it, so that no fork copies one that another thread holds, and hangs at its first print."""
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Hider(Protocol):
    def mask_text(self, text: str) -> str: ...

    def settled_length(self, text: str, is_urgent: bool) -> int:
        """How much of a text can be masked without knowing what follows it."""


class Log:
    """Any thread may use it."""

    def __init__(self, secrets: Hider | None, is_withheld: bool = False) -> None:
        """With `is_withheld`, nothing is shown before `finish`, as the step's own result is to become a secret."""
        self.before_finishing: set[Callable[[], None]] = set()
        """Each writes to it what is still on its way."""
        self.has_finished = False
        self._secrets, self._is_withheld = secrets, is_withheld
        self._kept = bytearray()
        self._is_cut = False
        self._held: dict[tuple[str, Show | None], str] = {}

    def write(self, channel: str, text: str, show: Show | None = None, is_urgent: bool = False) -> None:
        with _lock:
            if self._secrets is not None:
                text = self._held.get((channel, show), "") + text
                if self._is_withheld:
                    self._held[channel, show] = end_of(text, KEPT_BYTES)
                    return
                settled = self._secrets.settled_length(text, is_urgent)
                self._held[channel, show] = text[settled:]
                text = self._secrets.mask_text(text[:settled])
            self._keep(text)
        if show is not None and text:
            show(text)

    def finish(self) -> None:
        """Let go of what is held back."""
        self.has_finished = True
        for catch_up in list(self.before_finishing):
            catch_up()
        with _lock:
            rests, self._held = self._rests(), {}
            self._keep("".join(text for text, _ in rests))
        for text, show in rests:
            if show is not None:
                show(text)

    def text(self) -> str:
        with _lock:
            whole = self._kept + _encoded("".join(text for text, _ in self._rests()))
            mark = CUT if self._is_cut or len(whole) > KEPT_BYTES else ""
        return mark + whole[-KEPT_BYTES:].decode(errors="ignore")

    def _keep(self, text: str) -> None:
        self._kept += _encoded(text[-KEPT_BYTES - 1 :])
        if len(self._kept) > KEPT_BYTES:
            self._is_cut = True
            del self._kept[:-KEPT_BYTES]

    def _rests(self) -> list[tuple[str, Show | None]]:
        """The step may have been stopped in the middle of a secret, so each is masked as text that was cut."""
        return [
            (self._secrets.mask_text(text + CUT).removesuffix(CUT), show)
            for (_, show), text in self._held.items()
            if text and self._secrets
        ]


def pass_on(stream_name: str, text: str) -> None:
    """Write to `sys.stdout` or `sys.stderr`, without that counting as something that a step has printed."""
    stream, token = getattr(sys, stream_name), is_passing_on.set(True)
    encoding = getattr(stream, "encoding", None) or "utf-8"
    with contextlib.suppress(Exception):  # With a stream that is missing, closed or broken, there is nobody to tell.
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    is_passing_on.reset(token)


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
