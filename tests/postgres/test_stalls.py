"""An engine that stalls, a server that stalls, and a pooler in between."""

import contextlib
import os
import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from support import postgres
from support.command_line import wait_until
from support.flows import chain

import fanfold
from fanfold.store.location import resolve_location
from fanfold.store.store import Store

pytestmark = [pytest.mark.xdist_group("waiting"), pytest.mark.fresh_processes]

GO = chain(go={"type": "start"})


def test_an_owner_keeps_its_run_while_a_step_holds_the_gil(folder, database):
    folder.write("steps.py", "import ctypes\ndef hog(): open('began', 'w').close(); ctypes.PyDLL(None).sleep(8)")
    folder.write("flow.yaml", "nodes: {hog: {type: python, call: 'steps:hog'}}")
    process = folder.start("run", "flow.yaml", "--run-id", "r", "--store", database)
    wait_until((folder.path / "began").exists)
    with contextlib.closing(Store(resolve_location(database))) as store:
        assert wait_until(lambda: (status := store.named("r").status) != "running" and status) == "succeeded"
    assert folder.finish(process).code == 0


def test_a_server_that_falls_silent_counts_as_lost(relay, monkeypatch):
    monkeypatch.setattr("fanfold.store.postgres._FIRST_REPLY_SECONDS", 0.1)
    with contextlib.closing(Store(resolve_location(relay.url), 0.05)) as store:
        relay.is_silent = True
        wait_until(lambda: relay.links_held_up)
        with pytest.raises(fanfold.StoreError, match="does not answer"):
            store.runs()
        relay.is_silent = False
        monkeypatch.undo()
        assert store.runs() == []


def test_sigterm_is_heard_while_the_server_is_silent(folder, database, relay):
    folder.write("flow.yaml", "nodes: {nap: {type: delay, duration: 1h}}")
    process = folder.start("run", "flow.yaml", "--store", relay.url)
    assert "is running" in process.stderr.readline()
    relay.is_silent = True
    wait_until(lambda: relay.links_held_up)
    process.send_signal(signal.SIGTERM)
    stopped = folder.finish(process)  # The outage alone would last longer than this waits.
    assert (stopped.code, "does not answer" in stopped.err) == (143, True)


def test_a_writer_that_is_kept_waiting_names_the_session_in_its_way(database):
    import psycopg

    fanfold.run(GO, store=database)
    with (
        psycopg.connect(database, application_name="report") as other,
        contextlib.closing(Store(resolve_location(database))) as store,
    ):
        other.execute("SELECT * FROM fanfold.runs FOR UPDATE")
        [run] = store.runs()
        store.database.hurry()  # As on SIGTERM. Otherwise it would wait for 30 s.
        with pytest.raises(fanfold.StoreError, match=r"kept locked by report \(backend \d+\)"):
            store.remove(run)


@contextlib.contextmanager
def pooler(database, server, **settings):
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PgBouncer is not installed")
    port, name = postgres.free_port(), urlsplit(database).path[1:]
    settings |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": "", "auth_type": "any"}
    target = f"host=127.0.0.1 port={server.port} user={postgres.USER} password={server.password}"
    lines = [
        "[databases]",
        f"{name} = {target}",
        "[pgbouncer]",
        *(f"{key} = {value}" for key, value in settings.items()),
    ]
    url = f"postgresql://{postgres.USER}@127.0.0.1:{port}/{name}"
    with subprocess.Popen([program, server.write("pooler.ini", "\n".join(lines))], **server.options) as process:
        try:
            wait_until(lambda: postgres.answers(url))
            yield url
        finally:
            process.kill()


@pytest.mark.parametrize("round_robin", [0, 1])
def test_a_pooler_of_transactions_is_refused_and_left_as_it_was(database, postgres_server, round_robin):
    import psycopg

    with pooler(database, postgres_server, pool_mode="transaction", server_round_robin=round_robin) as url:
        with psycopg.connect(url) as one, psycopg.connect(url) as other:  # The pool gets a second connection.
            one.execute("SELECT 1"), other.execute("SELECT 1")
        with pytest.raises(fanfold.StoreError, match="pooler in transaction mode"):
            fanfold.run(GO, store=url)
        for _ in range(2):
            assert postgres.sql(url, "SELECT name FROM pg_settings WHERE source = 'session'") in (
                [],
                [("application_name",)],
            )


def test_a_busy_pooler_of_transactions_is_refused_too(database, postgres_server):
    with pooler(database, postgres_server, pool_mode="transaction", default_pool_size=1) as url:
        is_done = threading.Event()

        def keep_busy():
            while not is_done.is_set():
                postgres.sql(url, "SELECT pg_sleep(1.1)")

        with ThreadPoolExecutor() as threads, contextlib.ExitStack() as at_end:
            threads.submit(keep_busy)
            at_end.callback(is_done.set)
            with pytest.raises(fanfold.StoreError, match="pooler in transaction mode"):
                fanfold.run(GO, store=url)


@pytest.mark.parametrize("size", [1, 5])
def test_a_pooler_of_sessions_works(database, postgres_server, size):
    with pooler(database, postgres_server, pool_mode="session", default_pool_size=size) as url:
        assert fanfold.run(GO, 7, store=url).output == 7
