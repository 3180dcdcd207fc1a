"""The program of a connection's own process: it makes the calls that the engine sends, and ends with the engine.

A request is a list of calls, each a method's name and its arguments. The first request of all opens the connection.
The reply is the name of an exception and its message, or else None and the result of the last call.
An exception ends any transaction.
"""

import contextlib
import importlib
import marshal
import os
import select
import signal
import threading
import time
from typing import Any

from fanfold.store.connection import Connection, DatabaseError, NoSuchRow, TransactionLost

Call = tuple[str, tuple[Any, ...]]

HURRY = signal.SIGUSR1
HEADER_BYTES = 8

_REQUESTS, _REPLIES = 0, 1
_CHUNK_BYTES = 64 * 1024
_SECONDS_BETWEEN_LOOKS = 0.1
_STALLED_SECONDS = 3
"""An engine that falls silent in a transaction is suspended or starved of the GIL, and must not hold up others."""


def open_connection(module: str, name: str, *arguments: object) -> Connection:
    connection: Connection = getattr(importlib.import_module(module), name)(*arguments)
    return connection


def make_calls(connection: Connection, calls: list[Call]) -> Any:
    result = None
    for method, arguments in calls:
        result = getattr(connection, method)(*arguments)
    return result


def framed(message: Any) -> bytes:
    body = marshal.dumps(message)
    return len(body).to_bytes(HEADER_BYTES) + body


def serve(engine_pid: int) -> None:
    # A service manager signals all of a program's processes at once, and the engine has yet to record its stop.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, HURRY):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=[engine_pid], daemon=True).start()
    with contextlib.suppress(EOFError, BrokenPipeError):
        _Host(engine_pid).answer_until_closed()
    os._exit(0)  # An orderly exit would close a connection that has chosen not to be closed.


def _end_with(engine_pid: int) -> None:
    """The end of the pipe is not enough: a step's fork may hold that open, and this process may be busy waiting."""
    while os.getppid() == engine_pid:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    os._exit(0)


class _Host:
    """It never blocks on its pipes, since the engine may stall at any point, even in the middle of a message."""

    def __init__(self, engine_pid: int) -> None:
        self._engine_pid = engine_pid
        self._connection: Connection | None = None
        self._was_rolled_back = False
        os.set_blocking(_REQUESTS, False)
        os.set_blocking(_REPLIES, False)

    def answer_until_closed(self) -> None:
        try:
            self._connection = connection = open_connection(*self._receive())
        except (DatabaseError, ImportError) as error:
            return self._send(("ImportError" if isinstance(error, ImportError) else "DatabaseError", str(error)))
        signal.signal(HURRY, lambda number, frame: connection.hurry())
        self._send((None, None))
        while (calls := self._receive()) is not None:
            self._send(self._answer(connection, calls))
            del calls
        return connection.close()

    def _answer(self, connection: Connection, calls: list[Call]) -> tuple[str | None, Any]:
        try:
            if self._was_rolled_back:
                self._was_rolled_back = False
                raise TransactionLost
            return None, make_calls(connection, calls)
        except (DatabaseError, NoSuchRow, TransactionLost) as error:
            if connection.in_transaction:
                connection.rollback()
            return type(error).__name__, str(error)

    def _receive(self) -> Any:
        received = bytearray()
        while len(received) < HEADER_BYTES + int.from_bytes(received[:HEADER_BYTES]):
            self._wait_for([_REQUESTS], [])
            if not (chunk := os.read(_REQUESTS, _CHUNK_BYTES)):
                raise EOFError
            received += chunk
        return marshal.loads(memoryview(received)[HEADER_BYTES:])

    def _send(self, reply: object) -> None:
        unsent = memoryview(framed(reply))
        while unsent := unsent[os.write(_REPLIES, unsent) :]:
            self._wait_for([], [_REPLIES])

    def _wait_for(self, readable: list[int], writable: list[int]) -> None:
        seconds = 0
        while not any(select.select(readable, writable, [], 1)):
            seconds += 1
            if self._connection and not self._connection.in_transaction:
                self._connection.keep_alive(self._engine_pid)
            elif self._connection and seconds >= _STALLED_SECONDS:
                self._connection.rollback()
                self._was_rolled_back = True
