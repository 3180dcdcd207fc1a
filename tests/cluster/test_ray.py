"""Steps on a real two-node Ray cluster. Each node has one core, and the second also a GPU."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections import Counter

import psutil
import pytest
from support.command_line import Folder, is_alive, wait_until
from support.ray_cluster import ADDRESS, RayCluster, what_is_missing

pytestmark = pytest.mark.xdist_group("ray")

STEPS = """
import asyncio, os, sys, time
import fanfold, ray

HERE = {here!r}  # The nodes share this machine's disk, which lets the tests watch them.

def note(name, text):
    with open(f"{{HERE}}/{{name}}.log", "a") as log:
        log.write(f"{{text}}\\n")

def await_file(name):
    while not os.path.exists(f"{{HERE}}/{{name}}"):
        time.sleep(0.01)

def square(n):
    node = ray.get_runtime_context().get_node_id()
    note("calls", f"{{n}} {{node}} {{fanfold.current_step().attempt}} {{os.getpid()}}")
    if n >= 20:
        await_file("go")
    time.sleep(0.03)
    return n * n

async def describe(n):
    import helper
    step = fanfold.current_step()
    print(f"hello from item {{n}}")
    print(f"warning from item {{n}}", file=sys.stderr)
    return {{
        "step": [step.run_id, step.address, step.attempt, len(step.idempotency_key)],
        "files": sorted(os.path.relpath(os.path.join(place, name)) for place, _, names in os.walk(".") for name in names
                        if "__pycache__" not in place),
        "given": ray.get_runtime_context().get_assigned_resources(),
        "helper": helper.NAME,
    }}

def divide(n):
    return 1 / n

def die_once(_):
    if fanfold.current_step().attempt == 1:
        os._exit(9)
    return "survived"

def hang(_):
    note("pids", os.getpid())
    while True:
        time.sleep(1)

def nap(n):
    time.sleep(0.4)
    return n

def once_hanging(count):
    while not os.path.exists(f"{{HERE}}/pids.log") or len(open(f"{{HERE}}/pids.log").readlines()) < count:
        time.sleep(0.01)
    return "first"

def fail_once_hanging(count):
    raise ValueError(once_hanging(count))

def all_stopped(_):
    pids = open(f"{{HERE}}/pids.log").read().split()
    while any(os.path.exists(f"/proc/{{pid}}/cwd") for pid in pids):
        time.sleep(0.01)
    return len(pids)
"""
MAP = """
nodes:
  each: {type: for_each, range: 40, concurrency: 6}
  square: {type: python, call: "steps:square", run_in: ray, retries: 2, retry_delay: 0}
  all: {type: collect}
edges: [each -> square -> all]
"""
SQUARES = [n * n for n in range(40)]


class FolderOnCluster(Folder):
    def __init__(self, path, cluster):
        super().__init__(path)
        self.env |= cluster.env
        self._enter = cluster.enter
        self.write("steps.py", STEPS.format(here=str(path)))

    def start(self, *arguments, may_fork=False):
        """No fork could enter the cluster's namespace."""
        return self.python("-m", "fanfold", *arguments)

    def python(self, *arguments):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*self._enter, sys.executable, *arguments]
        self._started.append(subprocess.Popen(command, cwd=self.path, env=self.env, text=True, **pipes))
        return self._started[-1]

    def calls(self):
        return [line.split() for line in self.lines("calls.log")]


@pytest.fixture(scope="module")
def cluster():
    if reason := what_is_missing():
        # Only a machine that can make no namespace excuses CI.
        (pytest.fail if os.environ.get("CI") and "namespace" not in reason else pytest.skip)(reason)
    with contextlib.closing(RayCluster()) as started:
        yield started


@pytest.fixture
def folder(tmp_path, cluster):
    with contextlib.closing(FolderOnCluster(tmp_path, cluster)) as made:
        yield made


def test_a_step_gets_its_folder_its_identity_and_its_resources_and_its_prints_come_back(folder):
    folder.write("helper.py", "NAME = 'shipped'")
    for name in (".env", "prod.env", ".ssh/key", "my env [1]/pyvenv.cfg", "my env [1]/lib/x.py", "data/table.csv"):
        folder.write(name, "secret")
    folder.write("credentials.json", "secret")
    folder.write(
        "flow.yaml",
        """
        ship: [data/*.csv]
        nodes:
          each: {type: for_each, range: 2}
          describe: {type: python, call: "steps:describe", run_in: ray, cpus: 0.5, gpus: 1, memory: 1MiB}
          all: {type: collect}
        edges: [each -> describe -> all]
        """,
    )
    ran = folder.fanfold("run", "flow.yaml", "--ray", ADDRESS, "--run-id", "one", "--store", "data/runs.db")
    assert ran.code == 0, ran.err
    assert ran.json[1] == {
        "step": ["one", "each[1]/describe", 1, 32],
        "files": ["data/table.csv", "helper.py", "steps.py"],
        "given": {"CPU": 0.5, "GPU": 1, "memory": 2**20},
        "helper": "shipped",
    }
    assert all(f"{word} from item {n}" in ran.err for word in ("hello", "warning") for n in (0, 1))


def test_a_failure_shows_the_authors_traceback_and_retry_takes_the_mended_code(folder):
    folder.env["FANFOLD_RAY"] = ADDRESS
    folder.write(
        "flow.yaml",
        """
        nodes:
          die: {type: python, call: "steps:die_once", run_in: ray, retries: 1, retry_delay: 0}
          divide: {type: python, call: "steps:divide", args: {n: 0}, run_in: ray}
        edges: [die -> divide]
        """,
    )
    failed = folder.fanfold("run", "flow.yaml")
    assert failed.code == 1
    assert f'File "{folder.path}/steps.py"' in failed.err
    assert "return 1 / n" in failed.err
    died = folder.fanfold("show", "last", "die", "--json").json
    assert (died["output"], died["attempts"][0]["error"]["type"]) == ("survived", "Crashed")
    folder.write("steps.py", "def divide(n): return 'mended'")
    del folder.env["FANFOLD_RAY"]  # The run remembers its cluster.
    assert folder.fanfold("retry", "last").json == "mended"


def test_a_timeout_a_gate_and_fail_fast_stop_remote_work(folder):
    folder.write(
        "flow.yaml",
        """
        nodes:
          slow: {type: python, call: "steps:hang", run_in: ray, timeout: 2}
          race: {type: fan_out}
          loser: {type: python, call: "steps:hang", run_in: ray}
          winner: {type: python, call: "steps:once_hanging", args: {count: 2}}
          first: {type: gate, mode: any, rest: cancel}
          both: {type: fan_out}
          doomed: {type: python, call: "steps:hang", run_in: ray}
          failing: {type: python, call: "steps:fail_once_hanging", args: {count: 3}}
          joined: {type: gate, fail_fast: true}
          stopped: {type: python, call: "steps:all_stopped"}
        edges:
          - slow.error -> race
          - race -> loser -> first
          - race -> winner -> first
          - first -> both
          - both -> doomed -> joined
          - both -> failing -> joined
          - joined.error -> stopped
        """,
    )
    ran = folder.fanfold("run", "flow.yaml", "--ray", ADDRESS)
    assert (ran.code, ran.out.strip()) == (0, "3"), ran.err


def test_the_python_api_sends_closures_and_a_timeout_leaves_out_the_wait_for_a_worker(folder):
    script = """
        import sys, fanfold, steps
        offset = 100
        print(fanfold.map(lambda n: steps.nap(n) + offset, range(16), run_in="ray", ray=sys.argv[1], timeout=2.5))
        assert "ray" in sys.modules and not sys.modules["ray"].is_initialized()
        """
    ran = folder.finish(folder.python(folder.write("script.py", script), ADDRESS))
    assert ran.code == 0, ran.err
    assert json.loads(ran.out.splitlines()[-1]) == list(range(100, 116))


def test_a_step_s_prints_and_records_are_kept_with_its_attempt(folder):
    folder.write("chatty.py", "import logging\ndef work(_): print('printed'); logging.warning('logged')")
    folder.write("flow.yaml", "nodes: {work: {type: python, call: 'chatty:work', run_in: ray}}")
    ran = folder.fanfold("run", "flow.yaml", "--ray", ADDRESS)
    assert (ran.code, ran.err.count("printed"), ran.err.count("logged")) == (0, 1, 1), ran.err
    [attempt] = folder.fanfold("show", "last", "work", "--json").json["attempts"]
    assert attempt["log"] == "printed\nWARNING root: logged\n"


def test_a_group_of_replies_that_is_sent_early_leaves_no_timer(folder):
    script = """
        import asyncio, unittest.mock
        from fanfold.steps.ray import relay

        async def main():
            writer = unittest.mock.Mock(is_closing=lambda: False)
            relay._Relay(writer)._reply(b"the only one")
            await asyncio.sleep(2 * relay._SECONDS_TO_GATHER)
            writer.write.assert_called_once_with(b"the only one")

        asyncio.run(main())
        """
    ran = folder.finish(folder.python(folder.write("script.py", script)))
    assert ran.code == 0, ran.err


def test_a_map_finishes_after_its_driver_is_killed(folder):
    folder.write("flow.yaml", MAP)
    driver = folder.start("run", "flow.yaml", "--ray", ADDRESS)
    wait_until(lambda: sum(int(n) >= 20 for n, *_ in folder.calls()) == 2)
    wait_until(lambda: folder.fanfold("show", "last", "--json").json["nodes"][1]["done"] == 20)
    children = psutil.Process(driver.pid).children()
    assert any("fanfold.steps.ray.relay" in child.cmdline() for child in children)
    driver.send_signal(signal.SIGKILL)
    wait_until(lambda: not any(is_alive(child.pid) for child in children))
    folder.write("go", "")
    assert folder.fanfold("resume", "last").json == SQUARES
    counts = Counter(int(n) for n, *_ in folder.calls())
    assert [counts[n] for n in range(20)] == [1] * 20


def test_a_map_over_both_nodes_finishes_after_one_is_killed(folder, cluster):
    folder.write("flow.yaml", MAP)
    driver = folder.start("run", "flow.yaml", "--ray", ADDRESS)
    wait_until(lambda: len({node for n, node, *_ in folder.calls() if int(n) >= 20}) == 2)
    cluster.kill_second_node()
    try:
        # Its worker outlives it for a moment, and could still deliver.
        wait_until(lambda: not all(is_alive(int(pid)) for n, *_, pid in folder.calls() if int(n) >= 20))
        folder.write("go", "")
        ran = folder.finish(driver)
    finally:
        cluster.add_second_node()
    assert ran.code == 0, ran.err
    assert ran.json == SQUARES
    assert "2" in {attempt for _, _, attempt, _ in folder.calls()}
