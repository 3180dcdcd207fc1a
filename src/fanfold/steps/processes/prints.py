"""Brings what a worker or a relay prints and logs to the engine, through pipes, so that a crash loses none of it.

A worker makes one call at a time, and writes that call's number to each pipe as it begins. All that follows, until the
call is answered, is that attempt's. Its records travel among its prints, which keeps the two in order. Each is cut into
pieces that a pipe takes whole, even while others write to it.
"""

import asyncio
import codecs
import contextlib
import os
import re
import select
import sys
from collections import defaultdict
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass
from functools import partial

from fanfold.steps.current import running_step
from fanfold.steps.log_records import deliver
from fanfold.steps.logs import Log, pass_on
from fanfold.steps.processes.child import CHUNK_BYTES
from fanfold.steps.secrets import ALL_SECRETS

RECORD_MARK = f"\0{os.urandom(8).hex()}"
"""It is random, so that no data that a step prints can pass for a record."""

_BEGINNING = re.compile(rf"{RECORD_MARK}#(\d+)\n")
"""The number of the call that begins."""

_PIECE = re.compile(rf"{RECORD_MARK}(\d+)([+.])(.*)\n")
"""The writer's process id, whether more of the record follows, and the text. `worker.py` writes both."""


@dataclass(slots=True)
class _Pipe:
    stream_name: str
    descriptor: int
    decode: Callable[[bytes], str]
    show: Callable[[str], None]
    call_number: int = 0

    def read(self) -> str:
        try:
            return self.decode(os.read(self.descriptor, CHUNK_BYTES))
        except BlockingIOError:
            return ""


class Prints:
    def __init__(
        self,
        on_begin: Callable[[int], None] = lambda number: None,
        context_of: Callable[[int], Context] = lambda number: Context(),
    ) -> None:
        """Both are given the number of a call. What is printed is from the step of its context, if that has one."""
        self.characters_read = 0
        self._loop = asyncio.get_running_loop()
        self._on_begin, self._context_of = on_begin, context_of
        self._unowned = Log(ALL_SECRETS)
        self._pieces: dict[str, list[str]] = defaultdict(list)
        self._pipes: list[_Pipe] = []
        self._poll = select.poll()
        with contextlib.ExitStack() as opened:
            self.stderr = self._open("stderr", opened)
            self.stdout = self.stderr if sys.stdout is sys.stderr else self._open("stdout", opened)
            self._opened = opened.pop_all()

    def _open(self, stream_name: str, opened: contextlib.ExitStack) -> int:
        """Return the end to which the process writes."""
        ours, theirs = os.pipe()
        opened.callback(os.close, ours)
        opened.callback(os.close, theirs)
        decode, show = codecs.getincrementaldecoder("utf-8")("replace").decode, partial(pass_on, stream_name)
        os.set_blocking(ours, False)
        self._pipes.append(_Pipe(stream_name, ours, decode, show))
        self._poll.register(ours, select.POLLIN)
        return theirs

    def listen(self, is_wanted: bool) -> None:
        """Say whether what is printed is passed on at once, or only by `pass_on`. Stop listening before `close`."""
        for pipe in self._pipes:
            if is_wanted:
                self._loop.add_reader(pipe.descriptor, self.pass_on)
            else:
                self._loop.remove_reader(pipe.descriptor)

    def pass_on(self) -> None:
        """Pass on all that has been printed so far."""
        if self._poll.poll(0):
            # Standard output is read last and taken first, so a record never overtakes what was printed before it.
            for pipe, text in reversed([(pipe, pipe.read()) for pipe in self._pipes]):
                self.characters_read += len(text)
                self._share_out(pipe, text)

    def _share_out(self, pipe: _Pipe, text: str) -> None:
        first, *rest = _BEGINNING.split(text)
        if first:
            self._context_of(pipe.call_number).run(self._take, pipe, first)
        for number, printed in zip(map(int, rest[::2]), rest[1::2], strict=True):
            pipe.call_number = number
            if pipe is self._pipes[0]:
                self._on_begin(number)
            if printed:
                self._context_of(number).run(self._take, pipe, printed)

    def _take(self, pipe: _Pipe, text: str) -> None:
        step, done = running_step.get(None), 0
        log, secrets = (step.open_log(), step.secrets) if step else (self._unowned, ALL_SECRETS)
        for piece in _PIECE.finditer(text):
            log.write(pipe.stream_name, text[done : piece.start()], pipe.show)
            (writer, ending, part), done = piece.groups(), piece.end()
            self._pieces[writer].append(part)
            if ending == ".":
                with contextlib.suppress(Exception):  # A filter or a handler that raises must not cost the reply.
                    deliver("".join(self._pieces.pop(writer)), secrets.mask_text if secrets else str)
        log.write(pipe.stream_name, text[done:], pipe.show)

    def close(self) -> None:
        self.pass_on()
        self._unowned.finish()
        self._opened.close()
