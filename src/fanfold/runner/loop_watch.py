"""Names a step that blocks the event loop, and with it every other step and run of the engine."""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Mapping

from fanfold.machine.effects import Request
from fanfold.runner.attempts import Attempt

_logger = logging.getLogger("fanfold")

_SECONDS_BETWEEN_LOOKS = 0.25
_STANDSTILL_SECONDS = 2
_MOST_NAMED = 3
_BLOCKS = "blocks the event loop, which holds up all other steps; await what it waits for, or make it a plain `def`"


class LoopWatch:
    """It looks from a thread of its own, so that it can speak while the loop is still blocked."""

    def __init__(self) -> None:
        self.attempts: dict[object, Mapping[Request, Attempt]] = {}
        """Those of each run that is being driven."""
        self._loop = asyncio.get_running_loop()
        self._named_nodes: set[str] = set()
        self._has_answered = threading.Event()
        self._is_closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="fanfold-loop-watch", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._is_closed.set()
        self._thread.join()

    def _watch(self) -> None:
        self._has_answered.set()
        suspect, slept_at = None, time.monotonic()
        while not self._is_closed.wait(_SECONDS_BETWEEN_LOOKS):
            if (seconds := time.monotonic() - slept_at) > _STANDSTILL_SECONDS:
                self._name_gil_holders(seconds)
            if self._has_answered.is_set():
                suspect = None
                self._has_answered.clear()
                with contextlib.suppress(RuntimeError):  # The loop has closed.
                    self._loop.call_soon_threadsafe(self._has_answered.set)
            else:
                task = asyncio.current_task(self._loop)
                running = [attempt for attempt in self._running() if task and attempt.task is task]
                # Seen twice in a row, though perhaps for two items: many short calls block as one long one does.
                if running and running[0].request.node is suspect:
                    self._warn(running, _BLOCKS)
                suspect = running[0].request.node if running else None
            slept_at = time.monotonic()

    def _name_gil_holders(self, seconds: float) -> None:
        """Not even this thread could run, so all that it knows is which steps were in threads."""
        self._warn(
            [attempt for attempt in self._running() if attempt.is_in_thread],
            f"ran while the whole process stood still for {seconds:.0f} s; unless that was suspended, a step holds "
            "the GIL, and needs `run_in: process`",
        )

    def _running(self) -> list[Attempt]:
        return [attempt for attempts in list(self.attempts.values()) for attempt in list(attempts.values())]

    def _warn(self, attempts: list[Attempt], complaint: str) -> None:
        by_node = {attempt.request.node_path: attempt.info for attempt in attempts}
        for node in list(by_node.keys() - self._named_nodes)[:_MOST_NAMED]:
            self._named_nodes.add(node)
            _logger.warning("%s of run %s %s", by_node[node].address, by_node[node].run_id, complaint)
