"""What steps print and log is kept with the right attempt, and reaches the terminal and the caller's handlers."""

import asyncio
import json
import logging
import os
import sys
import textwrap

from support.serving import Server

import fanfold

STEPS = """
    import asyncio, logging, os, signal, subprocess, sys, threading
    import fanfold

    log = logging.getLogger(__name__)
    together, all_here, given_up = threading.Barrier(32), asyncio.Barrier(32), threading.Event()

    def threaded(n):
        print("item", end=" ")
        together.wait()
        log.info("is %d", n)
        print(n, file=sys.stderr)

    async def looped(n):
        print("item", end=" ")
        await all_here.wait()
        log.info("is %d", n)
        print(n, file=sys.stderr)

    def elsewhere(n):
        print("item", end=" ")
        log.info("is %d", n)
        subprocess.run(["echo", str(n)])

    def flaky(_):
        print("attempt", number := fanfold.current_step().attempt, "\\x1b[2J")
        assert number == 2

    def crash(_):
        logging.warning("last words")
        os.kill(os.getpid(), signal.SIGKILL)

    def late(_):
        print("before")
        given_up.wait()
        print("after")

    def release(_):
        given_up.set()

    def flood(_):
        for number in range(5000):
            print("é", number)

    def levels(_):
        logging.debug("fine print")
        logging.info("own news")
        log.warning("own warning", extra={"address": "mine"})
        library = logging.getLogger("library")
        if library.isEnabledFor(logging.INFO):
            library.handle(library.makeRecord("library", logging.INFO, "/site-packages/a.py", 1, "chatter", (), None))

    def tell(_):
        print("told")
"""


def python(name, **more):
    return {"type": "python", "call": f"steps:{name}", **more}


def write(folder, nodes, steps=STEPS, **more):
    folder.write("steps.py", steps)
    folder.write("flow.json", json.dumps({"nodes": nodes, **more}))


def logs_of(folder):
    async def read():
        async with fanfold.Engine(folder.path / ".fanfold/runs.db") as engine:
            return (await engine.get("r")).steps

    return {address: [each["log"] for each in step.attempts] for address, step in asyncio.run(read()).items()}


def test_each_of_many_concurrent_attempts_has_its_own_log(folder):
    nodes, edges = {}, []
    for name, more in {"threaded": {}, "looped": {}, "elsewhere": {"run_in": "process"}}.items():
        nodes |= {f"{name}s": {"type": "for_each", "range": 32}, name: python(name, **more)}
        edges.append(f"{name}s -> {name}")
    write(folder, nodes, edges=edges, concurrency=100)
    ran = folder.fanfold("run", "flow.json", "--run-id", "r")
    assert (ran.code, ran.err.count("item "), "INFO" in ran.err) == (0, 96, False), ran.err
    assert logs_of(folder) == {
        f"{name}s[{n}]/{name}": [f"item INFO steps: is {n}\n{n}\n"]
        for name in ("threaded", "looped", "elsewhere")
        for n in range(32)
    }


def test_a_log_is_kept_however_the_attempt_ends_and_when_it_is_reused(folder):
    nodes = {
        "flaky": python("flaky", retries=1, retry_delay=0, undo=python("tell")),
        "flood": python("flood"),
        "command": {"type": "command", "argv": ["sh", "-c", "echo out; echo err >&2"]},
        "late": python("late", timeout="50ms"),
        "release": python("release"),
        "crash": python("crash", run_in="process"),
    }
    edges = ["flaky -> flood -> command -> late", "late.error -> release -> crash"]
    write(folder, nodes, edges=edges, on_failure=python("tell"))
    assert folder.fanfold("run", "flow.json", "--run-id", "r").code == 1
    logs = logs_of(folder)
    [flood] = logs.pop("flood")
    assert flood.startswith("...") and flood.endswith("é 4999\n") and 0 <= 16 * 1024 - len(flood[3:].encode()) <= 1
    assert logs == {
        "flaky": ["attempt 1 \x1b[2J\n", "attempt 2 \x1b[2J\n"],
        "command": ["err\n"],
        "late": ["before\nafter\n"],
        "release": [""],
        "crash": ["WARNING root: last words\n"],
        "flaky/undo": ["told\n"],
        "on_failure.1": ["told\n"],
    }
    assert "succeeded\n  | attempt 2 \\x1b[2J\n" in folder.fanfold("show", "r", "flaky").out
    folder.fanfold("retry", "r")
    report = folder.fanfold("show", "r", "command", "--json").json
    assert (report["is_reused"], report["attempts"][0]["log"]) == (True, "err\n")


PROGRAMS = """
    import asyncio, os, subprocess, sys

    SCRIPT = "echo out $TOKEN; printf 'err %s' $TOKEN >&2; exit 3"

    def run(token):
        return subprocess.run(["sh", "-c", SCRIPT]).returncode

    def given(token):
        return subprocess.Popen(["sh", "-c", SCRIPT], -1, None, None, sys.stdout, subprocess.STDOUT).wait()

    def binary(token):
        return subprocess.call(["sh", "-c", SCRIPT], stdout=sys.stdout.buffer, stderr=sys.stderr.buffer)

    def system(token):
        return os.waitstatus_to_exitcode(os.system(SCRIPT))

    async def awaited(token):
        return await (await asyncio.create_subprocess_shell(SCRIPT)).wait()

    def captured(token):
        return subprocess.run(["sh", "-c", SCRIPT], stdout=subprocess.PIPE).stdout == f"out {token}\\n".encode()

    async def in_own_thread(token):
        return await asyncio.get_running_loop().run_in_executor(None, run, token)

    def flood(token):
        return subprocess.call(["seq", "50000"])
"""


def test_what_a_step_s_program_prints_is_masked_and_kept(folder):
    names = ["run", "given", "binary", "system", "awaited", "captured", "flood"]
    nodes = {name: python(name, args={"token": "{{ $secret.TOKEN }}"}) for name in names}
    write(folder, nodes | {"all": {"type": "collect"}}, PROGRAMS, edges=[f"{', '.join(names)} -> all"])
    folder.env["TOKEN"] = "open-sesame-0123456789"
    ran = folder.fanfold("run", "flow.json", "--run-id", "r")
    assert ran.json == [3, 3, 3, 3, 3, True, 0]
    assert "sesame" not in ran.err and (ran.err.count("out ***"), ran.err.count("err ***")) == (5, 6)
    logs = logs_of(folder)
    assert logs.pop("flood")[0].endswith("49999\n50000\n") and logs.pop("captured") == ["err ***"]
    assert logs == {name: ["out ***\nerr ***"] for name in names[:5]}


def test_a_program_is_masked_when_a_thread_of_the_step_s_own_starts_it(folder):
    write(folder, {"work": python("in_own_thread", args={"token": "{{ $secret.TOKEN }}"})}, PROGRAMS)
    folder.env["TOKEN"] = "open-sesame-0123456789"
    ran = folder.fanfold("run", "flow.json")
    assert (ran.json, "sesame" in ran.err, "out ***" in ran.err) == (3, False, True)


def test_a_program_that_outlasts_its_step_shows_no_half_of_a_secret(folder):
    steps = """
        import subprocess

        def begin(token):
            global program
            script = f"printf {token[:9]}; printf . >&2; read line; echo {token[9:]}"
            program = subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE, stderr=subprocess.PIPE)
            program.stderr.read(1)

        def end(_):
            program.communicate(b"go on")
    """
    nodes = {"begin": python("begin", args={"token": "{{ $secret.TOKEN }}"}), "end": python("end")}
    write(folder, nodes, steps, edges=["begin -> end"])
    folder.env["TOKEN"] = "open-sesame-0123456789"
    ran = folder.fanfold("run", "flow.json")
    assert (ran.code, "open-" in ran.err, "0123456789" in ran.err) == (0, False, False)


def test_the_level_decides_what_is_shown_and_the_default_keeps_only_one_s_own_info(folder):
    write(folder, {"here": python("levels"), "there": python("levels", run_in="process")})
    words = ("fine print", "chatter", "own news", "own warning")
    ran = folder.fanfold("run", "flow.json", "--run-id", "r")
    assert [ran.err.count(word) for word in words] == [0, 0, 0, 2]
    assert "there WARNING steps: own warning\n" in ran.err
    kept = ["INFO root: own news\nWARNING steps: own warning\n"]
    assert logs_of(folder) == {"here": kept, "there": kept}
    ran = folder.fanfold("run", "flow.json", "--log-level", "debug")
    assert [ran.err.count(word) for word in words] == [2, 2, 2, 2]


def test_a_module_that_sets_up_logging_itself_has_each_record_shown_and_kept_once(folder):
    steps = """
        import logging
        logging.basicConfig(level=logging.INFO, format="root says %(message)s")
        own = logging.getLogger("own")
        own.addHandler(logging.FileHandler("own.log"))

        def work(_):
            own.info("hello")
    """
    write(folder, {"here": python("work"), "there": python("work", run_in="process")}, steps)
    ran = folder.fanfold("run", "flow.json", "--run-id", "r")
    assert ran.err.count("hello") == ran.err.count("root says hello") == len(folder.lines("own.log")) == 2
    assert logs_of(folder) == {"here": ["root says hello\n"], "there": ["root says hello\n"]}


def test_the_server_keeps_logs(folder):
    write(folder, {"tell": python("tell")})
    server = Server(folder)
    run_id = server.post("/api/runs", {"workflow": "flow"})["id"]
    server.report_once(run_id, "succeeded")
    assert server.get(f"/api/runs/{run_id}/step", address="tell")["attempts"][0]["log"] == "told\n"


def test_a_library_s_caller_gets_the_records_and_keeps_its_streams_and_handlers(tmp_path, caplog, capsys):
    steps = """
        import logging

        def work(_):
            print("printed")
            logging.getLogger("shop").info("%s", "y" * 9000, extra={"order": [1]}, exc_info=KeyError("k"))
            logging.getLogger("shop").debug("too fine")
            logging.getLogger("other").info("not asked for")
    """
    (tmp_path / "steps.py").write_text(textwrap.dedent(steps))
    nodes = {"here": python("work"), "there": python("work", run_in="process")}
    (tmp_path / "flow.json").write_text(json.dumps({"nodes": nodes, "edges": ["here -> there"]}))
    caplog.set_level(logging.INFO, "shop")
    before = sys.stdout, sys.stderr, logging.root.handlers[:], logging.root.level, logging.getLogRecordFactory()
    run = fanfold.run(tmp_path / "flow.json", store="none")
    assert before == (sys.stdout, sys.stderr, logging.root.handlers, logging.root.level, logging.getLogRecordFactory())
    assert [(each.run_id, each.address, each.order, each.process == os.getpid()) for each in caplog.records] == [
        (run.id, "here", [1], True),
        (run.id, "there", [1], False),
    ]
    assert (caplog.text.count("KeyError: 'k'"), capsys.readouterr().out) == (2, "printed\n" * 2)
    assert run.steps["here"].attempts[0]["log"] == ""
    assert run.steps["there"].attempts[0]["log"] == f"printed\nINFO shop: {'y' * 9000}\nKeyError: 'k'\n"
