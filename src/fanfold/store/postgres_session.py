"""One session with a PostgreSQL server, which is refused if it cannot hold locks and ended if it falls silent."""

import contextlib
import os
import re
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from fanfold.store.connection import DatabaseError
from fanfold.store.location import PostgresUrl

SILENCE_SECONDS = 6
"""The server ends a session that holds locks once it has heard nothing from it for this long."""
LOCK_WAIT_SECONDS = 3
"""A statement that waits for a lock fails after this long, so that its wait is not taken for the server's silence."""

_OLDEST_SERVER = 14
_POOLER_PROBES = 4
_POOLER_PROBE_SECONDS = 0.5
_SECONDS_BETWEEN_LOOKS = 0.5
_CONNECTION_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}
# The idle timeouts do not run in the middle of a statement, so the server must also watch the connection itself.
_SETTINGS = f"""
    SET tcp_keepalives_idle = 3;
    SET tcp_keepalives_interval = 1;
    SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = '{SILENCE_SECONDS}s';
    SET lock_timeout = '{LOCK_WAIT_SECONDS}s';
    SET extra_float_digits = 1;
    SET search_path = fanfold;
    SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '{SILENCE_SECONDS}s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
_MISPLACED_AT = re.compile(r"[^/]*/[^?]*@|[^/]*\?[^/]*password=[^/]*@")


def options_of(url: PostgresUrl) -> dict[str, Any]:
    """Refuses a URL in which part of the password would be taken for something else, and then quoted in errors."""
    with contextlib.suppress(psycopg.Error, UnicodeError):  # Their messages may quote it too.
        options: dict[str, Any] = conninfo_to_dict(url.secret_text)
        is_misread = "@" in options.get("host", "") or _MISPLACED_AT.match(url.secret_text.partition("://")[2])
        if not is_misread and re.fullmatch(r"[\d,]*", options.get("port", "")):
            return _CONNECTION_DEFAULTS | options
    raise DatabaseError(
        f"{url} is not a valid PostgreSQL URL; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "and percent-encode any of @ : / ? & % in the password"
    )


class Session:
    def __init__(self, options: dict[str, Any], is_overdue: Callable[[float], bool]) -> None:
        """`is_overdue` says whether a statement that was sent at a given time has gone unanswered for too long."""
        self._connection = psycopg.connect(autocommit=True, **options)
        self._sent_at: float | None = None
        self.fell_silent = False
        self._is_closed = threading.Event()
        self._watch = threading.Thread(target=self._end_if_silent, args=[is_overdue], name="fanfold-store", daemon=True)
        self._watch.start()

    @staticmethod
    def open(url: PostgresUrl, options: dict[str, Any], is_overdue: Callable[[float], bool]) -> "Session":
        session = Session(options, is_overdue)
        try:
            info = session._connection.info
            encoding = info.parameter_status("server_encoding")
            if info.server_version < _OLDEST_SERVER * 10_000 or encoding not in ("UTF8", "SQL_ASCII"):
                raise DatabaseError(f"the store {url} needs PostgreSQL {_OLDEST_SERVER} or later, and a UTF8 database")
            if session._shares_its_backend(options):
                raise DatabaseError(
                    f"the store {url} is behind a pooler in transaction mode, such as PgBouncer, which cannot keep a "
                    "run's lock; connect to PostgreSQL directly, or through a pool in session mode"
                )
            session.execute(_SETTINGS)
        except BaseException:
            session.close()
            raise
        return session

    @property
    def is_lost(self) -> bool:
        return self._connection.closed

    def execute(self, sql: str, parameters: Any = None, prepare: bool | None = None) -> list[Any]:
        self._sent_at = time.monotonic()
        try:
            cursor = self._connection.execute(sql, parameters, prepare=prepare)
        finally:
            self._sent_at = None
        return cursor.fetchall() if cursor.description else []

    def close(self) -> None:
        self._is_closed.set()
        self._watch.join()
        self._connection.close()

    def _backend(self) -> int:
        return int(self.execute("SELECT pg_backend_pid()", prepare=False)[0][0])

    def _shares_its_backend(self, options: dict[str, Any]) -> bool:
        """Tell a pooler in transaction mode from one in session mode, without leaving anything on its connections.

        Any pooler makes up the process id that it gives a new client. Only one that pools transactions moves a
        client to another backend, or lends the client's backend to a second one.
        """
        backend = self._backend()
        if backend == self._connection.info.backend_pid:
            return False
        if self._backend() != backend:
            return True
        is_done = threading.Event()
        second = Session(options, lambda sent_at: is_done.is_set())
        with contextlib.closing(second), ThreadPoolExecutor(1) as thread:
            try:
                for _ in range(_POOLER_PROBES):
                    asking = thread.submit(second._backend)
                    # However busy a pool of transactions is, it serves the second client before this one's next turn.
                    wait([asking], _POOLER_PROBE_SECONDS)
                    if self._backend() != backend:
                        return True
                    if not wait([asking], _POOLER_PROBE_SECONDS).done or asking.exception():
                        return False  # It is a pool of sessions, and has none to spare.
                    if asking.result() == backend:
                        return True
            finally:
                is_done.set()
        return False

    def _end_if_silent(self, is_overdue: Callable[[float], bool]) -> None:
        """TCP's own timeouts do not notice a server that is frozen, as its kernel still answers."""
        while not self._is_closed.wait(_SECONDS_BETWEEN_LOOKS):
            if (sent_at := self._sent_at) is not None and is_overdue(sent_at):
                self.fell_silent = True
                with (
                    contextlib.suppress(OSError, psycopg.Error),
                    socket.socket(fileno=os.dup(self._connection.fileno())) as same_socket,
                ):
                    same_socket.shutdown(socket.SHUT_RDWR)
