"""Setting a database up, what is said when it cannot be used, and where the password never goes."""

import asyncio
import socket
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from support.command_line import wait_until
from support.flows import chain, outcome, python
from support.postgres import USER, free_port, sql

import fanfold
from fanfold.store.location import resolve_location
from fanfold.store.schema import MIGRATIONS
from fanfold.store.store import Store

FLOW = chain(go={"type": "start"})


def refusal(store):
    """All that a script would print."""
    with pytest.raises(fanfold.FanfoldError) as raised:
        fanfold.run(FLOW, store=store)
    return "".join(traceback.format_exception(raised.value))


def test_connections_that_open_a_new_database_together_set_it_up_once(database):
    together = threading.Barrier(6)

    def open_store(_):
        together.wait()
        Store(resolve_location(database)).close()

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(open_store, range(6)))
    assert sql(database, "SELECT version FROM fanfold.format") == [(len(MIGRATIONS),)]


def test_processes_that_both_found_no_tables_make_them_once(folder, database):
    import psycopg

    folder.write("flow.yaml", "nodes: {go: {type: start}}")
    with psycopg.connect(database) as blocker:
        blocker.execute("CREATE SCHEMA fanfold")
        processes = [folder.start("run", "flow.yaml", "--input", n, "--store", database) for n in range(2)]
        wait_until(lambda: sql(database, "SELECT count(*) FROM pg_locks WHERE NOT granted") == [(2,)])
        blocker.rollback()
    assert [folder.finish(process).json for process in processes] == [0, 1]
    assert sql(database, "SELECT version FROM fanfold.format") == [(len(MIGRATIONS),)]


def test_a_newer_format_is_refused_and_left_alone(database):
    fanfold.run(FLOW, store=database)
    sql(database, "INSERT INTO fanfold.format VALUES (999)")
    assert "newer version of fanfold (format 999" in refusal(database)
    assert sql(database, "SELECT count(*) FROM fanfold.runs") == [(1,)]


def test_a_plain_user_needs_only_a_schema_and_touches_no_other(database, postgres_server):
    sql(database, "CREATE TABLE runs AS SELECT 'mine' AS whose; CREATE USER plain PASSWORD 'a@b/c?d&e%f:g'")
    url = database.replace(f"{USER}:{postgres_server.password}", "plain:a%40b%2Fc%3Fd%26e%25f%3Ag")
    assert "create, or own, a schema named fanfold" in refusal(url)
    sql(database, "CREATE SCHEMA fanfold AUTHORIZATION plain")
    assert fanfold.run(FLOW, 7, store=url + "\n").output == 7
    assert sql(database, "SELECT * FROM public.runs") == [("mine",)]


def test_of_several_hosts_the_one_that_answers_is_used(database):
    port = urlsplit(database).port
    assert fanfold.run(FLOW, 7, store=database.replace(f":{port}/", f":{free_port()},127.0.0.1:{port}/")).output == 7


def test_text_that_postgres_cannot_hold_as_it_is(database):
    text = "nul \0, %s ? ' \\ \U0001f600"

    def refuse(value):
        raise ValueError(value)

    async def scenario():
        async with fanfold.Engine(database) as engine:
            await outcome(engine.run(chain(echo=python(lambda value: value), no=python(refuse)), text, run_id="r"))
            return await engine.get("r")

    run = asyncio.run(scenario())
    assert (run.steps["echo"].output, run.error.message) == (text, text)


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("postgresql://tester:XYZ@{server}/postgres", "password authentication failed"),
        ("postgres://tester:XYZ%40XYZ@{server}/postgres", "password authentication failed"),
        ("postgresql://{server}/postgres?user=tester&password=XYZ@XYZ", "password authentication failed"),
        ("postgresql://{server}/postgres?user=tester&pass%77ord=XYZ", "password authentication failed"),
        ("postgresql://tester:{password}@{server}/absent", 'database "absent" does not exist'),
        ("postgresql://tester:XYZ@127.0.0.1:{dead}/postgres", "Connection refused"),
        ("postgresql://tester:XYZ@XYZ@{server}/postgres", "percent-encode"),
        ("postgresql://tester:XYZ/XYZ@{server}/postgres", "percent-encode"),
        ("postgresql://127.0.0.1:{dead}/XYZ@{server}/postgres", "percent-encode"),
        ("postgresql://tester:XYZ%XYZ@{server}/postgres", "percent-encode"),
        ("postgresql://tester:XYZ%ff@{server}/postgres", "percent-encode"),
        ("postgresql://tester:XYZ@[::1/postgres", "not a valid PostgreSQL URL"),
        ("postgresql://127.0.0.1:XYZ/postgres", "not a valid PostgreSQL URL"),
        ("postgresql://{server}/postgres?password=XYZ&XYZ=XYZ", "percent-encode"),
        ("postgresql+psycopg://tester:XYZ@{server}/postgres", "a postgresql://USER@HOST/DATABASE URL"),
        ("postgresql:/tester:XYZ@{server}/postgres", "a postgresql://USER@HOST/DATABASE URL"),
        ("host=127.0.0.1 password=XYZ", "a postgresql://USER@HOST/DATABASE URL"),
    ],
)
def test_a_refusal_names_the_cause_and_not_the_password(postgres_server, monkeypatch, url, said):
    # However a URL is misread, it leads only to this server.
    monkeypatch.setenv("PGHOSTADDR", "127.0.0.1")
    monkeypatch.setenv("PGPORT", str(postgres_server.port))
    server, password = f"127.0.0.1:{postgres_server.port}", postgres_server.password
    printed = refusal(url.format(server=server, password=password, dead=free_port()))
    assert said in printed
    assert ("XYZ" in printed, password in printed) == (False, False)


def test_a_port_that_never_answers_is_given_up(needs_postgres):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        assert "timeout" in refusal(f"postgresql://127.0.0.1:{mute.getsockname()[1]}/runs?connect_timeout=2")


@pytest.mark.parametrize("command", ["run flow.yaml", "runs", "resume r", "serve --port 0"])
def test_commands_refuse_a_wrong_password(folder, postgres_server, command):
    folder.write("flow.yaml", "nodes: {go: {type: start}}")
    done = folder.fanfold(*command.split(), "--store", postgres_server.url().replace(postgres_server.password, "XYZ"))
    assert (done.code, done.out, "Traceback" in done.err, "XYZ" in done.err) == (2, "", False, False)
    assert "password authentication failed" in done.err


def test_a_url_without_its_option_is_not_quoted_with_its_password(folder):
    done = folder.fanfold("runs", "postgresql://ada:XYZ@127.0.0.1:1/runs")
    assert (done.code, "put --store before it" in done.err, "XYZ" in done.err) == (2, True, False)


@pytest.mark.fresh_processes
def test_neither_suggested_commands_nor_steps_nor_the_records_have_the_password(folder, database, postgres_server):
    folder.write("flow.yaml", "nodes: {env: {type: command, argv: [env]}, ask: {type: wait}}\nedges: [env -> ask]")
    folder.env["FANFOLD_STORE"] = database
    printed = ""
    for command, code in [
        ("run flow.yaml --run-id r", 4),
        ("run flow.yaml --run-id r --input 1", 2),
        ("show r", 0),
        ("show r env", 0),
        ("show missing", 2),
        ("signal r ask --fail no", 1),
    ]:
        done = folder.fanfold(*command.split(), f"--store={database}")
        assert done.code == code, done.err
        printed += done.out + done.err
    assert f"fanfold retry r --store '{database.replace(postgres_server.password, '***')}'" in printed
    assert postgres_server.password not in printed + str(sql(database, "SELECT * FROM fanfold.tries, fanfold.journal"))


@pytest.mark.fresh_processes
def test_without_the_extra_it_says_what_to_install(folder):
    folder.write("without/psycopg.py", "raise ModuleNotFoundError(name='psycopg')")
    folder.env["PYTHONPATH"] = str(folder.path / "without")
    done = folder.fanfold("runs", "--store", f"postgresql://tester:XYZ@127.0.0.1:{free_port()}/runs")
    assert (done.code, "pip install '.[postgres]'" in done.err, "XYZ" in done.err) == (2, True, False)
