"""One connection to PostgreSQL that comes back after it is lost, with the locks on the runs that it drives.

The locks are the session's advisory locks. The server drops a session that falls silent, so those of a process
that is paused or cut off are freed as surely as those of one that died.
"""

import contextlib
import re
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from fanfold.errors import StoreError
from fanfold.store.location import PostgresUrl

T = TypeVar("T")

LOCK_CLASS = int.from_bytes(b"FNFD")
SILENCE_SECONDS = 6

_HEARTBEAT_SECONDS = 1
_RECONNECT_SECONDS = 0.2
_LEAVING_SECONDS = 2
_OLDEST_SERVER = 14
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
    SET extra_float_digits = 1;
    SET search_path = fanfold;
    SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '{SILENCE_SECONDS}s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
_LOCKED_RUNS = f"""
    SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND granted AND classid = {LOCK_CLASS} AND objsubid = 2
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
_MISPLACED_AT = re.compile(r"[^/]*/[^?]*@|[^/]*\?[^/]*password=[^/]*@")
# The second is a prune and a new run that meet over one workflow. Whichever lost succeeds when it is done again.
_RACES = (psycopg.errors.DeadlockDetected, psycopg.errors.ForeignKeyViolation)
_FIXES: dict[type, str] = {
    psycopg.errors.InsufficientPrivilege: "its user must be able to create, or own, a schema named fanfold",
    psycopg.errors.OutOfMemory: "each running run takes a lock, so raise the server's max_locks_per_transaction",
}
_CHECK_SERVER = "check that the server is up and has room, and the URL's user, password and database"


def _options_of(url: PostgresUrl) -> dict[str, Any]:
    """Refuses a URL in which part of the password would be taken for something else, and then quoted in errors."""
    with contextlib.suppress(psycopg.Error, UnicodeError):  # Their messages may quote it too.
        options: dict[str, Any] = conninfo_to_dict(url.secret_text)
        is_misread = "@" in options.get("host", "") or _MISPLACED_AT.match(url.secret_text.partition("://")[2])
        if not is_misread and re.fullmatch(r"[\d,]*", options.get("port", "")):
            return _CONNECTION_DEFAULTS | options
    raise StoreError(
        f"{url} is not a valid PostgreSQL URL; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "and percent-encode any of @ : / ? & % in the password"
    )


class Session:
    def __init__(self, url: PostgresUrl, outage_seconds: float) -> None:
        self.name = f"fanfold {secrets.token_hex(8)}"
        self.reconnections = 0
        self.in_use = threading.RLock()
        self._url = url
        self._options = _options_of(url)
        self._outage_seconds = outage_seconds
        self._give_up_at: float | None = None
        """One for the whole outage, or else each call that has queued up would wait as long again."""
        self._held: set[int] = set()
        self._is_closed = threading.Event()
        self._heartbeat: threading.Thread | None = None
        self._is_busy = False
        try:
            self._connection = self._connect()
        except (psycopg.Error, UnicodeError) as error:
            raise self.explained(error, "open") from None

    def _connect(self) -> psycopg.Connection[Any]:
        options: dict[str, Any] = self._options | {"application_name": self.name, "client_encoding": "UTF8"}
        connection = psycopg.connect(autocommit=True, **options)
        try:
            encoding = connection.info.parameter_status("server_encoding")
            if connection.info.server_version < _OLDEST_SERVER * 10_000 or encoding not in ("UTF8", "SQL_ASCII"):
                raise StoreError(
                    f"the store {self._url} needs PostgreSQL {_OLDEST_SERVER} or later, and a UTF8 database"
                )
            connection.execute(_SETTINGS)
        except BaseException:
            connection.close()
            raise
        return connection

    def execute(self, sql: str, parameters: Any = None) -> list[Any]:
        cursor = self._connection.execute(sql, parameters)
        return cursor.fetchall() if cursor.description else []

    def persistently(self, work: Callable[[], T], action: str) -> T:
        """Call `work` until it is not cut short by a lost connection, or the outage has gone on too long."""
        with self.in_use:
            if self._is_busy:  # Part of a transaction, which must be begun again as a whole.
                return work()
            self._is_busy = True
            try:
                while True:
                    try:
                        if self._connection.closed and not self._is_closed.is_set():
                            self._reconnect()
                        return work()
                    except psycopg.Error as error:
                        self._give_up_at = self._give_up_at or time.monotonic() + self._outage_seconds
                        may_pass = self._connection.closed or isinstance(error, _RACES)
                        is_late = time.monotonic() > self._give_up_at
                        if not may_pass or is_late or self._is_closed.wait(_RECONNECT_SECONDS):
                            raise self.explained(error, action) from None
            finally:
                self._is_busy = False
                if not self._connection.closed:
                    self._give_up_at = None

    def _reconnect(self) -> None:
        connection = self._connect()
        try:
            # The server may not have noticed that the old session is gone. It holds the locks, and might yet commit.
            others = "FROM pg_stat_activity WHERE application_name = %s AND pid != pg_backend_pid()"
            if not all(
                ended
                for (ended,) in connection.execute(f"SELECT pg_terminate_backend(pid, 5000) {others}", [self.name])
            ):
                raise psycopg.OperationalError("the earlier session does not end")
            self._connection = connection
            if self._heartbeat is not None:
                self._limit_silence()
            # A run that another process has taken meanwhile has a new epoch, which the next commit finds.
            self._held = {run for run in sorted(self._held) if self._try_lock(run)}
        except BaseException:
            connection.close()
            raise
        self.reconnections += 1

    # The runs' locks

    def take(self, run: int, is_being_left: bool = False) -> bool:
        if run in self._held:
            return False
        if self._heartbeat is None:
            self._heartbeat = threading.Thread(target=self._beat, name="fanfold-heartbeat", daemon=True)
            self._heartbeat.start()
        self._limit_silence()
        deadline = time.monotonic() + _LEAVING_SECONDS * is_being_left
        while not self._try_lock(run):
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.002)
        self._held.add(run)
        return True

    def release(self, run: int) -> None:
        with self.in_use:
            if run in self._held:
                self._held.remove(run)
                with contextlib.suppress(psycopg.Error):  # A lost session has let go already.
                    self.execute("SELECT pg_advisory_unlock(%s, %s)", (LOCK_CLASS, run))

    def is_held(self, run: int) -> bool:
        return not self.unlocked([run])

    def unlocked(self, runs: Sequence[int]) -> list[int]:
        # One look for all, since each copies the server's whole table of locks.
        others = [run for run in runs if run not in self._held]
        locked = {run for (run,) in self.persistently(lambda: self.execute(_LOCKED_RUNS), "read")} if others else ()
        return [run for run in others if run not in locked]

    def _try_lock(self, run: int) -> bool:
        return bool(self.execute("SELECT pg_try_advisory_lock(%s, %s)", (LOCK_CLASS, run))[0][0])

    def _limit_silence(self) -> None:
        self.execute(f"SET idle_session_timeout = '{SILENCE_SECONDS}s'")

    def _beat(self) -> None:
        """On a thread of its own, so that a step that blocks the event loop does not cost the runs their owner."""
        while not self._is_closed.wait(_HEARTBEAT_SECONDS):
            with contextlib.suppress(StoreError):  # The next commit will report it.
                self.persistently(lambda: self.execute("SELECT 1"), "read")

    def close(self, last_words: str | None = None) -> None:
        self._is_closed.set()
        if self._heartbeat is not None:
            self._heartbeat.join()
        with self.in_use, contextlib.closing(self._connection), contextlib.suppress(psycopg.Error):
            if last_words:
                self.execute(last_words)

    def explained(self, error: Exception, action: str) -> StoreError:
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0]
        fix = _FIXES.get(type(error), _CHECK_SERVER)
        return StoreError(f"cannot {action} the store {self._url}: {reason}; {fix}")
