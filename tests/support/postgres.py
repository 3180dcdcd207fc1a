"""A real PostgreSQL server of one's own: on loopback, with a password, in a temporary folder."""

import contextlib
import importlib.util
import itertools
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

USER = "tester"
_PATIENCE_SECONDS = 60


def _programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return initdb and Path(initdb).resolve().parent


def what_is_missing():
    if importlib.util.find_spec("psycopg") is None:
        return "psycopg is not installed; run: pip install '.[postgres]'"
    if _programs() is None:
        return "PostgreSQL's `initdb` is neither in /usr/lib/postgresql nor on PATH; install the `postgresql` package"
    return None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _account():
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    users = {user.pw_name: user for user in pwd.getpwall()}
    user = users.get("postgres") or users["nobody"]
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


def sql(url, statement):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def answers(url):
    import psycopg

    with contextlib.suppress(psycopg.OperationalError):
        return sql(url, "SELECT 1")


class PostgresServer:
    def __init__(self, folder):
        self.password, self.port = f"pw{secrets.token_hex(8)}", free_port()
        self._folder, self._numbers, account = folder, itertools.count(), _account()
        self.options = {"cwd": folder, "env": {"LC_ALL": "C"}, "stdin": subprocess.DEVNULL, **account}
        (folder / "password").write_text(self.password)
        for path in (folder, folder / "password") if account else ():
            os.chown(path, account["user"], account["group"])
        # This skips only the first sync of the empty cluster. The server syncs every commit.
        settings = ["--no-sync", "--encoding=UTF8", "--auth=scram-sha-256", "--pwfile=password", f"--username={USER}"]
        subprocess.run([_programs() / "initdb", *settings, "data"], check=True, capture_output=True, **self.options)

    def url(self, database="postgres"):
        return f"postgresql://{USER}:{self.password}@127.0.0.1:{self.port}/{database}"

    def start(self):
        argv = [_programs() / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(argv, stdout=log, stderr=log, **self.options)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not answers(self.url()):
            assert self._process.poll() is None, (self._folder / "log").read_text()
            assert time.monotonic() < deadline, "PostgreSQL does not start"
            time.sleep(0.02)

    def write(self, name, text):
        """Write a file that a program run with `options` can read, and return its path."""
        (self._folder / name).write_text(text)
        return self._folder / name

    def stop(self):
        """With no checkpoint, so that the next start recovers as from a crash."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait(_PATIENCE_SECONDS)

    @contextlib.contextmanager
    def new_database(self):
        name = f"runs{next(self._numbers)}"
        sql(self.url(), f"CREATE DATABASE {name}")
        try:
            yield self.url(name)
        finally:
            sql(self.url(), f"DROP DATABASE {name} WITH (FORCE)")


@contextlib.contextmanager
def running(parent=None):
    with tempfile.TemporaryDirectory(prefix="fanfold-postgres-", dir=parent) as folder:
        server = PostgresServer(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()
