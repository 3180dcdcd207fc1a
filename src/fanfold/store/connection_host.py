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
from typing import IO, Any

from fanfold.store.connection import Connection, DatabaseError, NoSuchRow, TransactionLost

Call = tuple[str, tuple[Any, ...]]

HURRY = signal.SIGUSR1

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
    return len(body).to_bytes(8) + body


def send(pipe: IO[bytes], frame: bytes) -> None:
    pipe.write(frame)
    pipe.flush()


def receive(pipe: IO[bytes]) -> Any:
    """Raises `EOFError` if the other side has gone."""
    return marshal.loads(pipe.read(int.from_bytes(pipe.read(8))))


def serve(engine_pid: int) -> None:
    # A service manager signals all of a program's processes at once, and the engine has yet to record its stop.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, HURRY):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=[engine_pid], daemon=True).start()
    with contextlib.suppress(EOFError, BrokenPipeError), open(0, "rb") as requests, open(1, "wb") as replies:
        _answer_until_closed(requests, replies, engine_pid)
    os._exit(0)  # An orderly exit would close a connection that has chosen not to be closed.


def _end_with(engine_pid: int) -> None:
    """The end of the pipe is not enough: a step's fork may hold that open, and this process may be busy waiting."""
    while os.getppid() == engine_pid:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    os._exit(0)


def _answer_until_closed(requests: IO[bytes], replies: IO[bytes], engine_pid: int) -> None:
    try:
        connection = open_connection(*receive(requests))
    except (DatabaseError, ImportError) as error:
        kind = ImportError if isinstance(error, ImportError) else DatabaseError
        return send(replies, framed((kind.__name__, str(error))))
    signal.signal(HURRY, lambda number, frame: connection.hurry())
    send(replies, framed((None, None)))
    while True:
        was_rolled_back = _wait_for_request(requests, connection, engine_pid)
        if (calls := receive(requests)) is None:
            return connection.close()
        try:
            if was_rolled_back:
                raise TransactionLost
            reply: tuple[str | None, Any] = None, make_calls(connection, calls)
        except (DatabaseError, NoSuchRow, TransactionLost) as error:
            if connection.in_transaction:
                connection.rollback()
            reply = type(error).__name__, str(error)
        del calls
        send(replies, framed(reply))


def _wait_for_request(requests: IO[bytes], connection: Connection, engine_pid: int) -> bool:
    """Return whether the engine took so long that its transaction was rolled back."""
    seconds, was_rolled_back = 0, False
    while not select.select([requests], [], [], 1)[0]:
        seconds += 1
        if not connection.in_transaction:
            connection.keep_alive(engine_pid)
        elif seconds >= _STALLED_SECONDS:
            connection.rollback()
            was_rolled_back = True
    return was_rolled_back
