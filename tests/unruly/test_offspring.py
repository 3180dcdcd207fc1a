"""Steps that fork, spawn and start programs, and what is left of those when a step or a command ends."""

import json
import os
import signal
import subprocess
import sys

import pytest
from support.command_line import is_alive, wait_until
from support.serving import Server

import fanfold

pytestmark = pytest.mark.fresh_processes

STEPS = """
    import multiprocessing, os, signal, subprocess, sys, time
    from concurrent.futures import ProcessPoolExecutor

    def square(number):
        return number * number

    def in_parallel(method):
        context = multiprocessing.get_context(method)
        with context.Pool(2) as pool, ProcessPoolExecutor(1, context) as executor:
            squares = pool.map(square, [2, 3]) + list(executor.map(square, [4]))
        sleeper = context.Process(target=time.sleep, args=[600])
        sleeper.start()
        sleeper.terminate()
        sleeper.join()
        return [*squares, sleeper.exitcode]

    def fork_and_exit():
        if not (child := os.fork()):
            sys.exit(7)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    async def read_a_status_late():
        import asyncio
        child = subprocess.Popen(["sh", "-c", "exit 7"])
        # An orphan that ends after the child is collected, and the child is left for its owner.
        orphan = subprocess.check_output("sleep 0.2 >/dev/null & echo $!", shell=True).decode().strip()
        while os.path.exists(f"/proc/{orphan}"):
            await asyncio.sleep(0.01)
        return child.wait()

    async def spawn_and_wait_late():
        import asyncio
        child = os.posix_spawnp("sh", ["sh", "-c", "exit 7"], os.environ)
        await asyncio.sleep(0.4)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    async def ignore_children():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    def crash():
        os._exit(3)

    def list_slowly():
        script = "echo a; echo began >> calls; until test -e go; do sleep 0.01; done; echo b"
        return subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout.split()

    def fork_for_long():
        if not os.fork():
            os.closerange(0, 3)
            time.sleep(600)
        open("forked", "w").close()

    def leave_processes(ending):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        pids = [subprocess.Popen(["sleep", "600"], start_new_session=True, **quiet).pid]
        scripts = ["setsid sleep 600", *["env -i setsid sleep 600"] * (ending != "crash")]
        pids += [int(subprocess.check_output(f"{script} >/dev/null 2>&1 & echo $!", shell=True)) for script in scripts]
        if not (fork := os.fork()):
            os.closerange(0, 3)
            time.sleep(600)
        with open("pids.part", "w") as file:
            print(*pids, fork, sep="\\n", file=file)
        os.rename("pids.part", "pids")
        if ending == "crash":
            os._exit(9)
        return 1 / (ending != "failure")
"""
SQUARES = [4, 9, 16, -signal.SIGTERM]


def write_flow(folder, function, more="", edges="", **settings):
    folder.write("flows/steps.py", STEPS)
    node = {"type": "python", "call": f"steps:{function}", **settings}
    folder.write("flows/flow.yaml", f"nodes: {{step: {node}{more}}}\nedges: [{edges}]")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_works_from_the_command_line_the_library_and_the_server(folder, method):
    write_flow(folder, "in_parallel")
    assert folder.fanfold("run", "flows/flow.yaml", "--input", f'"{method}"').json == SQUARES
    script = f"import fanfold; print(fanfold.run('flows/flow.yaml', '{method}').output)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=folder.path, text=True) == f"{SQUARES}\n"
    server = Server(folder, "flows")
    assert server.post("/api/runs", {"workflow": "flow", "input": method}, wait="true")["output"] == SQUARES
    assert server.process.poll() is None, "the signal to a fork did not stop the server"


def test_multiprocessing_works_in_a_worker_process(folder):
    write_flow(folder, "in_parallel", run_in="process")
    assert fanfold.run(folder.path / "flows/flow.yaml", "spawn", store="none").output == SQUARES


@pytest.mark.parametrize("function", ["fork_and_exit", "read_a_status_late", "spawn_and_wait_late"])
def test_a_child_gives_its_own_exit_status(folder, function):
    write_flow(folder, function)
    assert folder.fanfold("run", "flows/flow.yaml").json == 7


@pytest.mark.parametrize(
    "node", ["type: command, argv: [sh, -c, 'exit 3']", "type: python, call: 'steps:crash', run_in: process"]
)
def test_an_exit_status_that_a_step_has_discarded_is_not_taken_for_0(folder, node):
    write_flow(folder, "ignore_children", f", next: {{{node}}}", edges="step -> next")
    done = folder.fanfold("run", "flows/flow.yaml")
    assert (done.code, "its exit status was lost" in done.err) == (1, True)


def test_exit_statuses_are_kept_under_a_parent_that_ignores_sigchld(folder):
    folder.write("flow.yaml", "nodes: {fail: {type: command, argv: [sh, -c, 'exit 3']}}")
    done = folder.fanfold("run", "flow.yaml", preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert (done.code, "exited with code 3" in done.err) == (1, True)


@pytest.mark.parametrize(
    ("send", "loses_statuses", "calls"), [(os.killpg, False, 2), (os.killpg, True, 2), (os.kill, False, 1)]
)
def test_a_result_is_kept_after_ctrl_c_unless_that_reached_the_steps_program(folder, send, loses_statuses, calls):
    if loses_statuses:
        write_flow(folder, "ignore_children", ", next: {type: python, call: 'steps:list_slowly'}", "step -> next")
    else:
        write_flow(folder, "list_slowly")
    process = folder.start("run", "flows/flow.yaml", process_group=0)
    wait_until(lambda: folder.lines("calls"))
    send(process.pid, signal.SIGINT)
    next(line for line in process.stderr if "is cancelled" in line)
    folder.write("go", "")
    folder.finish(process)
    assert (folder.fanfold("resume", "last").json, len(folder.lines("calls"))) == (["a", "b"], calls)


def test_a_fork_does_not_keep_a_commands_input_open(folder):
    argv = ["sh", "-c", "until test -e forked; do sleep 0.01; done; wc -c"]
    count = {"type": "command", "argv": argv, "stdin": "{{ 'x'.repeat(500000) }}", "parse": "json"}
    folder.write("steps.py", STEPS)
    nodes = {"count": count, "nap": {"type": "delay", "duration": 0.1}, "all": {"type": "collect"}}
    nodes["fork"] = {"type": "python", "call": "steps:fork_for_long"}
    folder.write("flow.json", json.dumps({"nodes": nodes, "edges": ["count -> all", "nap -> fork -> all"]}))
    assert folder.fanfold("run", "flow.json").json == [500_000, None]


def test_a_child_that_the_command_has_inherited_is_spared(folder):
    folder.write("flow.yaml", "nodes: {go: {type: transform, value: 7}}")
    script = f"exec {sys.executable} -m fanfold run flow.yaml > >(sort > out.txt)"
    subprocess.run(["bash", "-c", script], cwd=folder.path, env=folder.env, capture_output=True, check=True)
    assert folder.lines("out.txt") == ["7"]


def assert_none_is_left(folder):
    pids = list(map(int, folder.lines("pids")))
    try:
        assert len(pids) >= 3
        wait_until(lambda: not any(map(is_alive, pids)))
    finally:
        for pid in filter(is_alive, pids):
            os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize(("ending", "code"), [("success", 0), ("failure", 1), ("crash", 9)])
def test_a_command_leaves_no_process_however_its_run_ends(folder, ending, code):
    write_flow(folder, "leave_processes")
    assert folder.fanfold("run", "flows/flow.yaml", "--input", f'"{ending}"').code == code
    assert_none_is_left(folder)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("command", ["run", "serve"])
def test_a_signal_interrupts_the_run_and_leaves_no_process(folder, command, number):
    write_flow(folder, "leave_processes", ", nap: {type: delay, duration: 55s}")
    if command == "run":
        process = folder.start("run", "flows/flow.yaml")
    else:
        process = (server := Server(folder, "flows")).process
        server.post("/api/runs", {"workflow": "flow"})
    wait_until(lambda: folder.lines("pids"))
    process.send_signal(number)
    assert folder.finish(process).code == 128 + number
    assert [each["status"] for each in folder.fanfold("show", "last", "--json").json["tries"]] == ["interrupted"]
    assert_none_is_left(folder)


def test_sigquit_leaves_at_once_and_leaves_no_process(folder):
    write_flow(folder, "leave_processes", ", nap: {type: delay, duration: 1h}")
    process = folder.start("run", "flows/flow.yaml", preexec_fn=lambda: signal.signal(signal.SIGQUIT, signal.SIG_DFL))
    wait_until(lambda: folder.lines("pids"))
    process.send_signal(signal.SIGQUIT)
    assert folder.finish(process).code == 128 + signal.SIGQUIT
    assert_none_is_left(folder)


def test_under_nohup_a_hangup_changes_nothing(folder):
    folder.write("flow.yaml", "nodes: {hup: {type: command, argv: [sh, -c, 'kill -HUP $PPID; sleep 0.2; echo on']}}")
    done = folder.fanfold("run", "flow.yaml", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    assert (done.code, done.json) == (0, "on\n")


@pytest.mark.parametrize("start", ["setsid", "set -m;", "set -m; env -i"])
def test_what_a_command_step_starts_ends_with_that_step(start):
    def wait_for_its_end(printed):
        return wait_until(lambda: not is_alive(int(printed)))

    argv = ["bash", "-c", f"{start} sleep 600 >/dev/null 2>&1 & echo $!"]
    nodes = {"start": {"type": "command", "argv": argv}, "look": {"type": "python", "call": wait_for_its_end}}
    assert fanfold.run({"nodes": nodes, "edges": ["start -> look"]}, store="none").output is True


@pytest.mark.parametrize(
    ("code", "status"), [("from fanfold.cli import main; main()", 2), ("import fanfold; fanfold.map(abs, [1])", 1)]
)
def test_on_windows_it_says_to_use_wsl(code, status):
    pretend = "import sys; sys.platform = 'win32'; sys.modules['fcntl'] = None; "
    ended = subprocess.run([sys.executable, "-c", pretend + code], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.endswith("use WSL\n")) == (status, True)
    assert status == 1 or "Traceback" not in ended.stderr
