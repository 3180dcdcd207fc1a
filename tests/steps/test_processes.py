"""`run_in: process`, with real workers."""

import asyncio
import contextlib
import gc
import io
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.command_line import is_alive, wait_until

from fanfold.base.pickling import Pickler
from fanfold.errors import StepError
from fanfold.steps.current import StepInfo, running_step
from fanfold.steps.processes import workers as processes
from fanfold.steps.processes.workers import Processes, ProcessFunction
from fanfold.steps.python.arguments import Passing
from fanfold.steps.python.function import PythonFunction, step_error
from fanfold.steps.python.outputs import encode_output

STEPS = """
import atexit, ctypes, dataclasses, datetime, os, resource, signal, subprocess, sys, threading, time

@dataclasses.dataclass
class Point:
    x: int
    day: datetime.date

def echo(value): return value
def pid(): return os.getpid()
def move(point: Point, by=1): return Point(point.x + by, point.day)
def size(megabytes): return "x" * (megabytes << 20)
def nan(): return {"a": [float("nan")]}
def leave(): sys.exit(3)
def two(a, b): pass
def surrogate(): raise OSError("\\udc80")

def fatal():
    from fanfold import Fatal
    raise Fatal("no")

def busy():
    error = RuntimeError("later")
    error.retry_after = 7
    raise error from KeyError("cause")

async def later(value):
    import asyncio
    await asyncio.sleep(0)
    return 1 / value

async def leave_later(): sys.exit(3)

async def loop():
    import asyncio
    loops.add(asyncio.get_running_loop())
    return len(loops)
loops = set()

def who():
    import fanfold
    step = fanfold.current_step()
    return step.run_id, step.address, step.attempt, step.idempotency_key

def resources():
    import fanfold
    return fanfold.current_step().resources

def surroundings():
    names = [name for name in os.environ if name.startswith(("FANFOLD_", "SHOP_"))]
    return os.getcwd(), sys.path, names, os.getsid(0) == os.getpid()

def modules(): return list(sys.modules)

def noisy():
    print("out é", end="")
    print("err", file=sys.stderr, end="")
    subprocess.run(["sh", "-c", "cat; printf ' child'"], close_fds=False)
    return sys.stdin.read()

def die(how):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if how == "exit": os._exit(7)
    if how == "kill": os.kill(os.getpid(), signal.SIGKILL)
    if how == "fault": ctypes.string_at(0)
    if how == "fork":
        if child := os.fork():
            publish("pids", [child])
            os._exit(7)
        time.sleep(60)

def fork():
    if child := os.fork():
        return os.waitpid(child, 0)[1]
    return "the copy"

def publish(name, pids):
    with open(name + ".part", "w") as file:
        print(*pids, file=file)
    os.rename(name + ".part", name)

def family(waits):
    ways = [{}, {"process_group": 0}, {"start_new_session": True}]
    children.extend(subprocess.Popen(["sleep", "60"], **way) for way in ways)
    publish("pids", [os.getpid(), *(child.pid for child in children)])
    if waits:
        children[0].wait()
children = []

def hold(name):
    publish(name, [os.getpid()])
    while not os.path.exists("go"):
        time.sleep(0.005)
    return os.getpid()

def log(line):
    global journal
    journal = open("log", "w")
    journal.write(line)
    atexit.register(publish, "bye", [])

def linger():
    threading.Thread(target=time.sleep, args=[60]).start()
    return os.getpid()
"""
STEP = StepInfo("run-1", "each[2]/work", 3, object(), "fingerprint", "salt")


class Bench:
    """Two workers, and the steps above."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = Processes()
        running_step.set(STEP)

    def run(self, call, argument=None, by_keyword=False, on_start=lambda: None):
        if not isinstance(call, ProcessFunction):
            call = ProcessFunction(f"steps:{call}" if isinstance(call, str) else call, self.folder)
        return asyncio.ensure_future(self.processes.run(call, Passing(by_keyword), argument, on_start))

    async def failure(self, *args, **kwargs):
        with pytest.raises(StepError) as caught:
            await self.run(*args, **kwargs)
        return caught.value

    async def pids(self, name="pids"):
        await until((self.folder / name).exists)
        return [int(pid) for pid in (self.folder / name).read_text().split()]


@pytest.fixture
def on_bench(tmp_path, monkeypatch):
    """A decorator that runs a coroutine function at once."""
    (tmp_path / "steps.py").write_text(STEPS)
    monkeypatch.setattr(processes, "count_cpus", lambda: 2)

    async def main(use):
        bench = Bench(tmp_path)
        try:
            async with asyncio.timeout(50):
                return await use(bench)
        finally:
            await bench.processes.close()

    return lambda use: asyncio.run(main(use))


async def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.005)


async def all_gone(pids):
    await until(lambda: not any(map(is_alive, pids)))


def test_outputs_and_errors_are_those_of_a_thread(on_bench):
    point = {"x": 1, "day": "2024-02-29"}
    calls = [
        ("echo", {"é": [10**30, 1.0, None, "\0"]}, False),
        ("echo", "x" * 3_000_000, False),
        ("echo", [1], True),
        ("move", point, False),
        ("move", {"point": point, "by": 5}, True),
        ("move", {"x": "one"}, False),
        ("size", 64, False),
        *(("later", value, False) for value in (4, 0)),
        *((name, None, False) for name in ("nan", "leave", "leave_later", "two", "surrogate", "fatal", "busy")),
        *((name, None, False) for name in ("who", "ecko")),
    ]

    def described(error):
        return {**vars(error), "exception": None}

    async def here(name, argument, by_keyword, folder):
        try:
            function = PythonFunction(f"steps:{name}", folder)
            output = function.invoke(argument, Passing(by_keyword))
            output = await output if function.is_async else output
            encode_output(output, Pickler(folder))
            return output
        except (Exception, SystemExit) as exception:
            return described(step_error(exception.with_traceback(exception.__traceback__.tb_next)))

    @on_bench
    async def _(bench):
        worker = await bench.run("pid")
        for call in calls:
            try:
                outcome = await bench.run(*call)
            except StepError as error:
                outcome = described(error)
            # NaN equals nothing, and a `repr` also tells a tuple from a list.
            assert repr(outcome) == repr(await here(*call, bench.folder)), call[0]
        assert await bench.run("pid") == worker != os.getpid()
        assert [await bench.run("loop"), await bench.run("loop")] == [1, 1]
        assert "run_in: thread" in (await bench.failure("resources")).message


def test_a_worker_has_the_engines_surroundings_and_little_of_fanfold(on_bench, monkeypatch, tmp_path):
    monkeypatch.setenv("FANFOLD_TOKEN", "hidden")
    monkeypatch.setenv("SHOP_OLD", "1")

    @on_bench
    async def _(bench):
        assert await bench.run("surroundings") == (os.getcwd(), sys.path, ["SHOP_OLD"], True)
        assert not {"fanfold.engine", "asyncio", "pydantic", "cloudpickle"} & set(await bench.run("modules"))
        monkeypatch.delenv("SHOP_OLD")
        monkeypatch.setenv("SHOP_NEW", "1")
        monkeypatch.syspath_prepend(tmp_path / "more")
        monkeypatch.chdir(tmp_path.parent)
        assert await bench.run("surroundings") == (os.getcwd(), sys.path, ["SHOP_NEW"], True)


def test_prints_reach_real_files_at_once_and_leave_the_protocol_alone(on_bench, capfd):
    @on_bench
    async def _(bench):
        assert await bench.run("noisy") == ""
        assert capfd.readouterr() == ("out é child", "err")


def test_prints_reach_streams_in_memory(on_bench):
    @on_bench
    async def _(bench):
        with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
            await bench.run("noisy")
            assert (out.getvalue(), err.getvalue()) == ("out é child", "err")
            await bench.run(lambda: print("é" * 200_000))
            assert out.getvalue() == "out é child" + "é" * 200_000 + "\n"


def test_calls_wait_their_turn_in_order_and_a_cancelled_wait_costs_no_worker(on_bench):
    @on_bench
    async def _(bench):
        holders = [bench.run("hold", name) for name in "ab"]
        workers = await bench.pids("a") + await bench.pids("b")
        started = []
        waiting = [bench.run("pid", on_start=lambda n=n: started.append(n)) for n in range(6)]
        await asyncio.sleep(0)
        waiting.pop(2).cancel()
        assert started == []
        holders[0].cancel()  # One turn is free, so the order of starts is the order of turns.
        assert len(set(await asyncio.gather(*waiting))) == 1
        assert started == [0, 1, 3, 4, 5]
        (bench.folder / "go").touch()
        assert await holders[1] == workers[1]


def test_a_step_starts_after_its_import_and_not_if_that_fails(on_bench, tmp_path):
    (tmp_path / "slow.py").write_text("open('imported', 'w').close()\ndef step(): pass")
    (tmp_path / "broken.py").write_text("1 / 0")
    (tmp_path / "deadly.py").write_text("import os; os._exit(9)")

    @on_bench
    async def _(bench):
        seen = []

        def on_start():
            seen.append((tmp_path / "imported").exists())

        await bench.run(ProcessFunction("slow:step", tmp_path), on_start=on_start)
        broken = await bench.failure(ProcessFunction("broken:step", tmp_path), on_start=on_start)
        deadly = await bench.failure(ProcessFunction("deadly:step", tmp_path), on_start=on_start)
        assert (seen, broken.type, broken.is_retryable, deadly.type) == ([True], "ZeroDivisionError", False, "Crashed")


def test_cancelling_kills_that_worker_and_its_children_only(on_bench):
    @on_bench
    async def _(bench):
        spared, doomed = bench.run("hold", "a"), bench.run("family", True)
        family, [other] = await bench.pids(), await bench.pids("a")
        doomed.cancel()
        with pytest.raises(asyncio.CancelledError):
            await doomed
        assert not is_alive(family[0])
        await all_gone(family)
        (bench.folder / "go").touch()
        assert await spared == other


def test_cancelling_at_any_turn_never_gives_one_call_anothers_reply(on_bench):
    @on_bench
    async def _(bench):
        echo = ProcessFunction("steps:echo", bench.folder)
        for turns in (1, 2, 3, 30):
            doomed = bench.run(echo, "x" * 1_000_000 if turns == 2 else "doomed")
            for _ in range(turns):
                await asyncio.sleep(0)
            doomed.cancel()
            await asyncio.sleep(0)
            doomed.cancel()
            assert await bench.run(echo, turns) == turns


def test_a_worker_that_dies_says_how_and_is_replaced(on_bench):
    @on_bench
    async def _(bench):
        endings = {"exit": "code 7", "kill": "signal 9", "fault": "signal 11", "fork": "code 7"}
        for how, ending in endings.items():
            error = await bench.failure("die", how)
            assert (error.type, error.is_retryable, ending in error.message) == ("Crashed", True, True)
        await all_gone(await bench.pids())
        idle = await bench.run("pid")
        os.kill(idle, signal.SIGKILL)
        await all_gone([idle])
        await asyncio.sleep(0)
        assert await bench.run("pid") != idle


def test_a_fork_that_returns_does_not_answer(on_bench):
    @on_bench
    async def _(bench):
        assert [await bench.run("fork"), await bench.run("echo", 5)] == [0, 5]


def test_a_reply_sent_before_a_crash_counts(on_bench):
    @on_bench
    async def _(bench):
        worker = await bench.run("pid")

        def reply_and_die():
            threading.Timer(0.5, os._exit, [7]).start()
            return "last words"

        def block_until_it_is_dead():
            asyncio.get_running_loop().call_soon(wait_until, lambda: not is_alive(worker))

        assert await bench.run(reply_and_die, on_start=block_until_it_is_dead) == "last words"


def test_a_default_timeout_for_sockets_does_not_reach_a_worker(on_bench):
    @on_bench
    async def _(bench):
        socket.setdefaulttimeout(5)
        try:
            worker = await bench.run("pid")
        finally:
            socket.setdefaulttimeout(None)
        await asyncio.sleep(0.1)
        assert await bench.run("pid") == worker


def test_a_process_that_cannot_start_is_an_error_of_the_step(on_bench, monkeypatch):
    @on_bench
    async def _(bench):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "executable", str(bench.folder / "missing"))
            assert "cannot start a process" in (await bench.failure("pid")).message
        assert await bench.run("echo", 1) == 1


def test_closing_lets_a_worker_flush_and_leaves_nothing_even_off_the_main_thread(on_bench, tmp_path):
    async def use(bench):
        held = bench.run("hold", "a")
        pids = await bench.pids("a")
        await bench.run("log", "kept")
        await bench.run("family", False)
        await bench.processes.close()
        with pytest.raises(StepError):
            await held
        assert "closed" in (await bench.failure("pid")).message
        await all_gone(pids + await bench.pids())

    gc.collect()
    descriptors, threads = set(os.listdir("/dev/fd")), set(threading.enumerate())
    with ThreadPoolExecutor(1) as executor:
        executor.submit(on_bench, use).result()
    assert set(os.listdir("/dev/fd")) <= descriptors and set(threading.enumerate()) <= threads
    assert (tmp_path / "log").read_text() == "kept" and (tmp_path / "bye").exists()


def test_closing_does_not_wait_for_a_thread_that_a_step_left(on_bench, monkeypatch):
    monkeypatch.setattr(processes, "_SECONDS_TO_EXIT", 0.01)
    assert not is_alive(on_bench(lambda bench: bench.run("linger")))


def test_a_later_function_gets_edited_code_in_the_same_worker(on_bench, tmp_path):
    @on_bench
    async def _(bench):
        outputs = []
        for version in "12":
            (tmp_path / "edited.py").write_text(f"import os\ndef step(): return {version}, os.getpid()")
            outputs.append(await bench.run(ProcessFunction("edited:step", tmp_path)))
        assert outputs == [(1, outputs[0][1]), (2, outputs[0][1])]


def of_this_module(value):
    return value + STEP.attempt


def test_callables_from_anywhere(on_bench, tmp_path):
    (tmp_path / "beside.py").write_text("def make(n): return lambda x: double(x) + n\ndef double(x): return 2 * x")
    closure = PythonFunction("beside:make", tmp_path).invoke(1, Passing())

    @on_bench
    async def _(bench):
        assert [await bench.run(call, -4) for call in (abs, closure, of_this_module)] == [4, -7, -1]


def test_a_callable_that_cannot_be_sent_is_refused_at_once(tmp_path):
    lock = threading.Lock()

    def guarded():
        return lock.locked()

    with pytest.raises(StepError) as caught:
        ProcessFunction(guarded, tmp_path)
    assert not caught.value.is_retryable
    assert all(part in caught.value.message for part in ("'guarded'", "lock", "run_in: thread"))


SCRIPT = """
import asyncio, pathlib
from fanfold.steps.current import StepInfo, running_step
from fanfold.steps.processes.workers import Processes, ProcessFunction
from fanfold.steps.python.arguments import Passing

async def run(*calls):
    running_step.set(StepInfo("run", "work", 1, None, "", ""))
    processes = Processes()
    try:
        for call, argument in calls:
            print(await processes.run(ProcessFunction(call, pathlib.Path()), Passing(), argument, bool), flush=True)
        await asyncio.sleep(LINGER)
    finally:
        await processes.close()
"""
UNGUARDED = """
import dataclasses, datetime, enum, functools, typing, pydantic
print("started", flush=True)
LINGER = 0

class Size(enum.Enum):
    SMALL = "s"

@dataclasses.dataclass(frozen=True, slots=True)
class Line:
    day: datetime.date
    size: Size = Size.SMALL
    notes: list[str] = dataclasses.field(default_factory=list)

@dataclasses.dataclass
class Order:
    lines: list[Line]

class Customer(pydantic.BaseModel):
    order: Order

@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

def total(order: Order):
    return fibonacci(order.lines[0].day.day), fibonacci.cache_info().hits > 0

def year(customers: typing.List["Customer"]):
    return Line(customers[0].order.lines[0].day.year)

order = {"lines": [{"day": "2024-01-10"}]}
asyncio.run(run((total, order), (year, [{"order": order}])))
"""


@pytest.mark.parametrize("future", ["", "from __future__ import annotations"])
def test_a_script_needs_no_main_guard_and_its_types_are_rebuilt(tmp_path, future):
    (tmp_path / "main.py").write_text(future + SCRIPT + UNGUARDED)
    done = subprocess.run([sys.executable, "-Werror", "main.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr == ""
    assert done.stdout.splitlines() == ["started", "(55, True)", "Line(day=2024, size=<Size.SMALL: 's'>, notes=[])"]


@pytest.mark.parametrize("is_busy", [True, False])
def test_workers_and_their_children_die_with_a_killed_engine(on_bench, is_busy):
    @on_bench
    async def _(bench):
        script = f"{SCRIPT}\nLINGER = 60\nasyncio.run(run(('steps:family', {is_busy})))"
        with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as engine:
            try:
                family = await bench.pids()
                assert is_busy or engine.stdout.readline() == b"None\n"
                assert all(map(is_alive, family))
            finally:
                engine.kill()
        await all_gone(family)
