"""The `command` step, with real processes."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.command_line import is_alive

import fanfold
from fanfold.errors import StepError
from fanfold.steps.command import CommandStep
from fanfold.steps.processes.child import watch_exit

FAMILY = """
import os, subprocess
ways = [{}, {"process_group": 0}, {"start_new_session": True}]
children = [subprocess.Popen(["sleep", "60"], **way) for way in ways]
with open("pids.part", "w") as file:
    print(os.getpid(), *(child.pid for child in children), file=file)
os.rename("pids.part", "pids")
children[0].wait()
"""
"""A command with a child in its group, one in another group and one in another session."""


def with_commands(use):
    async def main():
        commands = CommandStep()
        try:
            return await use(commands)
        finally:
            await commands.close()

    return asyncio.run(main())


@pytest.fixture
def run(tmp_path):
    return lambda argv, **more: with_commands(lambda commands: commands.run({"argv": argv, **more}, tmp_path))


@pytest.fixture
def failure(run):
    def fail(argv, **settings):
        with pytest.raises(StepError) as caught:
            run(argv, **settings)
        assert caught.value.type == "CommandError"
        return caught.value

    return fail


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)


def family_in(folder):
    until((folder / "pids").exists)
    pids = [int(pid) for pid in (folder / "pids").read_text().split()]
    assert len(pids) == 4 and all(map(is_alive, pids))
    return pids


def until_dead(pids):
    until(lambda: not any(map(is_alive, pids)))


def test_an_exit_status_that_another_waiter_has_taken_is_not_a_success(failure, monkeypatch):
    def watch_too_late(process):
        os.waitpid(process.pid, 0)
        return watch_exit(process)

    monkeypatch.setattr("fanfold.steps.processes.child.watch_exit", watch_too_late)
    error = failure(["sh", "-c", "echo half; exit 3"])
    assert "its exit status was lost" in error.message
    assert (error.is_retryable, error.details) == (False, {})


def test_arguments_stay_text(run):
    words = ["$HOME; `ls` *", "two words", "", "é"]
    assert run(["printf", "%s\n", *words, 3, 1.5, True], parse="lines") == [*words, "3", "1.5", "true"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ""),
        ({"stdin": ""}, ""),
        ({"stdin": " é\r\n\n"}, " é\r\n\n"),
        ({"stdin": {"a": [1, None]}}, '{"a":[1,null]}'),
        ({"stdin": {"a": [1, None]}, "parse": "JSON"}, {"a": [1, None]}),
        ({"stdin": "a\r\n\nb\u2028c\n", "parse": "lines"}, ["a", "", "b\u2028c"]),
        ({"parse": "lines"}, []),
    ],
)
def test_input_and_output(run, settings, expected):
    assert run(["cat"], **settings) == expected


def test_large_input_neither_blocks_nor_has_to_be_read(run):
    text = "x" * 5_000_000
    assert run(["tee", "/dev/stderr"], stdin=text) == text
    assert run(["echo", "done"], stdin=text) == "done\n"


def test_environment_and_folder(run, tmp_path, monkeypatch):
    monkeypatch.setenv("FANFOLD_TOKEN", "private")
    monkeypatch.setenv("INHERITED", "yes")
    (tmp_path / "sub").mkdir()
    script = 'echo "$FANFOLD_TOKEN|$INHERITED|$ADDED"; pwd -P'
    output = run(["sh", "-c", script], env={"ADDED": 7}, cwd="sub", parse="lines")
    assert output == ["|yes|7", str((tmp_path / "sub").resolve())]


@pytest.mark.parametrize(
    ("script", "code", "message"),
    [
        ("echo out; echo broken >&2; exit 3", 3, "'sh' exited with code 3: broken"),
        ("echo only out; exit 1", 1, "'sh' exited with code 1: only out"),
        ("kill -9 $$", -9, "'sh' was ended by signal 9"),
    ],
)
def test_a_command_that_fails(failure, script, code, message):
    error = failure(["sh", "-c", script])
    assert error.message.startswith(message)
    assert (error.details, error.is_retryable) == ({"exit_code": code}, True)


def test_only_the_end_of_standard_error_is_quoted_and_a_secret_cut_there_is_hidden(monkeypatch):
    monkeypatch.setenv("TOKEN", "".join(map(str, range(1500))))
    stdin = "{{ 'x'.repeat(1e6) }}{{ $secret.TOKEN }} is wrong"
    step = {"type": "command", "argv": ["sh", "-c", "cat >&2; exit 1"], "stdin": stdin}
    with pytest.raises(fanfold.RunFailed) as caught:
        fanfold.run({"nodes": {"say": step}}, store="none")
    assert caught.value.run.error.message == "'sh' exited with code 1: ...*** is wrong"


@pytest.mark.parametrize(
    ("argv", "settings", "expected"),
    [
        ("ls -l", {}, "`argv` must be a list"),
        ([], {}, "it is empty"),
        (["echo", None], {}, "`argv[1]` must be text or a number, but it is null"),
        (["echo", "a\0b"], {}, "`argv[1]` holds a NUL"),
        (["echo", "x" * 10**7], {}, "pass large values in `stdin`"),
        (["echo"], {"env": {"A": None}}, "`env.A` must be text"),
        (["echo"], {"env": {"A=B": "c"}}, "cannot be the name"),
        (["echo"], {"env": ["A=B"]}, "`env` must be an object"),
        (["echo"], {"parse": "yaml"}, "text, lines or json"),
        (["echo"], {"cwd": "gone"}, "there is no folder"),
        (["not-installed-anywhere"], {}, "no such program"),
        ([""], {}, "`argv[0]` is empty"),
        (["echo hi"], {}, "no shell is used"),
        (["my-script"], {}, "write ./my-script"),
        (["./my-script"], {}, "chmod +x"),
        (["echo", "hi"], {"parse": "json"}, "is not valid JSON"),
        (["printf", "\\377"], {}, "is not UTF-8 text"),
        (["yes"], {}, "64 MB"),
    ],
)
def test_failures_that_a_retry_would_not_mend(failure, tmp_path, argv, settings, expected):
    (tmp_path / "my-script").touch()
    error = failure(argv, **settings)
    assert expected in error.message and not error.is_retryable


@pytest.mark.parametrize("redirection", ["", ">/dev/null 2>&1"])
def test_a_background_child_ends_with_the_step(run, redirection):
    until_dead([run(["sh", "-c", f"sleep 600 {redirection} & echo $!"], parse="json")])


def test_output_that_a_child_writes_just_after_the_exit_is_kept(run):
    script = "(while kill -0 $$ 2>/dev/null; do :; done; echo late) & echo early"
    assert run(["sh", "-c", script]) == "early\nlate\n"


@pytest.mark.parametrize("times", [1, 2])
def test_cancelling_kills_the_whole_family(tmp_path, times):
    async def use(commands):
        task = asyncio.create_task(commands.run({"argv": [sys.executable, "-c", FAMILY]}, tmp_path))
        pids = await asyncio.to_thread(family_in, tmp_path)
        for _ in range(times):
            task.cancel()
            await asyncio.sleep(0)
        await asyncio.wait([task])
        assert task.cancelled()
        await asyncio.to_thread(until_dead, pids)

    with_commands(use)


def test_closing_kills_what_still_runs(tmp_path):
    async def use(commands):
        task = asyncio.create_task(commands.run({"argv": [sys.executable, "-c", FAMILY]}, tmp_path))
        pids = await asyncio.to_thread(family_in, tmp_path)
        await commands.close()
        with pytest.raises(StepError, match="signal 9"):
            await task
        until_dead(pids)

    with_commands(use)


ENGINE = f"""
import asyncio, os, pathlib, signal, sys
from fanfold.steps.command import CommandStep
async def main():
    signal.signal(signal.SIGINT, lambda *_: print("interrupted", flush=True))
    step = asyncio.create_task(CommandStep().run({{"argv": [sys.executable, "-c", {FAMILY!r}]}}, pathlib.Path()))
    await asyncio.sleep(0)
    if "fork" in sys.argv and os.fork() == 0:
        os.read(0, 1)
        os._exit(0)
    print("ready", flush=True)
    await step
asyncio.run(main())
"""


@pytest.mark.parametrize("extra", [[], ["fork"]])
def test_commands_outlive_ctrl_c_but_not_the_engine(tmp_path, extra):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    argv = [sys.executable, "-W", "ignore", "-c", ENGINE, *extra]
    with subprocess.Popen(argv, cwd=tmp_path, start_new_session=True, **pipes) as engine:
        try:
            assert engine.stdout.readline() == b"ready\n"
            pids = family_in(tmp_path)
            os.killpg(engine.pid, signal.SIGINT)
            assert engine.stdout.readline().startswith(b"interrupted")
            assert all(map(is_alive, pids))
        finally:
            engine.kill()
        until_dead(pids)


def test_nothing_is_left_after_close():
    script = """
import asyncio, os, pathlib, threading
from fanfold.steps.command import CommandStep
async def main():
    descriptors = os.listdir("/dev/fd")
    commands = CommandStep()
    argvs = [["true"], ["false"], ["not-installed-anywhere"], ["sleep", "60"]] * 10
    tasks = [asyncio.create_task(commands.run({"argv": a, "stdin": "x"}, pathlib.Path())) for a in argvs]
    await tasks[0]
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    await commands.close()
    print(os.listdir("/dev/fd") == descriptors, threading.active_count())
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        print("no children")
asyncio.run(main())
"""
    output = subprocess.check_output([sys.executable, "-W", "error", "-c", script], stderr=subprocess.STDOUT)
    assert output == b"True 1\nno children\n"


def test_it_works_off_the_main_thread(run):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(run, ["echo", "hi"]).result() == "hi\n"
