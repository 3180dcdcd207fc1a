"""Passes on what a worker or a relay prints to the engine's `sys.stdout` or `sys.stderr`."""

import asyncio
import codecs
import contextlib
import io
import os
import sys

from fanfold.steps.processes.child import CHUNK_BYTES


class Prints:
    """A real file is shared with the process. Any other stream, such as a notebook's, is fed from a pipe."""

    def __init__(self, stream_name: str) -> None:
        self._stream_name = stream_name
        self._loop = asyncio.get_running_loop()
        self._pipe: int | None = None
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self.encoding = "utf-8"
        stream = getattr(sys, stream_name)
        if isinstance(stream, io.TextIOWrapper):
            with contextlib.suppress(ValueError):  # It is closed, or kept in memory.
                self.descriptor = os.dup(stream.fileno())
                self.encoding = stream.encoding
                return
        self._pipe, self.descriptor = os.pipe()
        os.set_blocking(self._pipe, False)
        self._loop.add_reader(self._pipe, self.pass_on)

    def pass_on(self) -> None:
        """Pass on all that has been printed so far."""
        if self._pipe is not None:
            # With nothing to read, or a stream that is closed or broken, there is nobody to tell.
            with contextlib.suppress(OSError, ValueError):
                text = self._decode(os.read(self._pipe, CHUNK_BYTES))
                print(text, end="", file=getattr(sys, self._stream_name), flush=True)

    def close(self) -> None:
        self.pass_on()
        os.close(self.descriptor)
        if self._pipe is not None:
            self._loop.remove_reader(self._pipe)
            os.close(self._pipe)
