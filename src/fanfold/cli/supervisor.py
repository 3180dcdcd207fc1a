"""What a command that runs steps owes to the system: to heed signals, and to leave no process behind."""

import atexit
import contextlib
import os
import signal
import threading
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import NoReturn, Self

import typer

from fanfold.cli.orphans import adopt_orphans
from fanfold.runner import finishing
from fanfold.steps.processes.reaper import Reaper

_STANDARD_ERROR = 2
_SECONDS_FOR_EXIT_HANDLERS = 10


class Supervisor:
    """Enter it before any of the user's code is imported, and leave it when the result has been printed.

    The handlers are not the event loop's, since a second signal must work even while a step blocks the loop.
    """

    def __init__(self) -> None:
        self.signal: int | None = None
        """The first that has come."""
        self.on_signal: Callable[[int], None] | None = None
        """Begins an orderly stop. While there is none, the first signal ends the process."""
        self.last_words = ""
        """How to go on with the run. It is said if the process is ended at once, or after a wait for steps."""
        self._status: int | None = None
        self._reaper = Reaper()
        self._inherited = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        for number in (signal.SIGHUP, signal.SIGQUIT):
            if signal.getsignal(number) != signal.SIG_IGN:  # What `nohup` or the shell ignores stays ignored.
                self._inherited[number] = signal.getsignal(number)

    def __enter__(self) -> Self:
        # A parent that ignores SIGCHLD passes that on, and the system would then discard every exit status.
        if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.environ.update(self._reaper.new_mark())
        adopt_orphans()
        # The first to be registered is the last to run, so the steps' own handlers still find their processes.
        atexit.register(self._reaper.kill_descendants)
        for number in self._inherited:
            signal.signal(number, self._hear)
        # A signal that reached a new fork before its handlers are reset would be lost, so it is held back meanwhile.
        os.register_at_fork(
            before=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, self._inherited),
            after_in_parent=lambda: signal.pthread_sigmask(signal.SIG_UNBLOCK, self._inherited),
            after_in_child=self._become_a_plain_process,
        )
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self.on_signal = None
        self._status = status = error.exit_code if isinstance(error, typer.Exit) else 2 if error else 0
        if finishing.wait_before_exit():
            self._say_last_words()
        self.last_words = ""
        # Python itself waits at exit for whatever threads and `multiprocessing` children the steps have left.
        timer = threading.Timer(_SECONDS_FOR_EXIT_HANDLERS, self._leave_at_once, [status])
        timer.daemon = True
        timer.start()

    def _hear(self, number: int, frame: FrameType | None) -> None:
        if self.signal is None and self.on_signal is not None and number != signal.SIGQUIT:
            self.signal = number
            self.on_signal(number)
        elif self.signal is None or number != signal.SIGHUP:  # A terminal that closes may send several.
            self._leave_at_once(128 + number if self._status is None else self._status)

    def _leave_at_once(self, status: int) -> NoReturn:
        try:
            finishing.give_up()
            self._say_last_words()
            self._reaper.kill_descendants()
        finally:
            os._exit(status)

    def _say_last_words(self) -> None:
        with contextlib.suppress(OSError):
            os.write(_STANDARD_ERROR, self.last_words.encode())

    def _become_a_plain_process(self) -> None:
        """A step's fork must end on SIGTERM, as `multiprocessing` expects, and must end with the engine."""
        atexit.unregister(self._reaper.kill_descendants)
        for number, handler in self._inherited.items():
            if signal.getsignal(number) == self._hear:
                signal.signal(number, handler)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, self._inherited)
        # A fork shows the environment that the engine started with, which lacks the mark.
        self._reaper.kill_on_death(os.getpid())
