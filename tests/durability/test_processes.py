"""Real processes that are killed, stopped, or started twice."""

import os
import signal
from collections import Counter, defaultdict

import pytest
from support.command_line import is_alive, wait_until

STEPS = """
    import os, subprocess, time, fanfold

    def log(name, text):
        descriptor = os.open(name, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        os.write(descriptor, f"{text}\\n".encode())
        os.close(descriptor)

    def work(item):
        log("work.log", f"{item} {fanfold.current_step().idempotency_key}")
        time.sleep(0.002)
        return item

    def total(items):
        log("total.log", "called")
        return sum(items)

    def poisoned(item):
        if item == 5:
            os.kill(os.getpid(), 9)
        return work(item)

    def held(item):
        log("work.log", item)
        while item and not os.path.exists("go"):
            if os.path.exists("give-up"):
                raise TimeoutError
            time.sleep(0.005)
        return item

    def waits_for_child(item):
        child = subprocess.Popen(["sleep", "600"])
        log("children.log", child.pid)
        assert child.wait() == 0

    def tidy(gate):
        log("tidy.log", f"{gate['summary']['status']} {fanfold.current_step().idempotency_key}")
        while os.path.exists("slow-tidy"):
            time.sleep(0.005)
"""


def mapping(function, count, tolerate=0):
    return f"""
        concurrency: 8
        nodes:
          each: {{type: for_each, range: {count}}}
          work: {{type: python, call: "steps:{function}"}}
          all: {{type: collect, tolerate: {tolerate}}}
          total: {{type: python, call: "steps:total"}}
        edges: [each -> work -> all -> total]
    """


@pytest.fixture(autouse=True)
def steps(folder, store):
    folder.write("steps.py", STEPS)


def test_twenty_kills_lose_nothing_and_repeat_only_what_was_in_flight(folder):
    folder.write("flow.yaml", mapping("work", 5000))
    command = ("run", "flow.yaml", "--run-id", "r")
    for kill in range(1, 21):
        process = folder.start(*command)
        wait_until(lambda: len(folder.lines("work.log")) >= kill * 200)  # noqa: B023
        process.kill()
        assert folder.finish(process).code == -signal.SIGKILL
        command = ("resume", "r")
    assert folder.fanfold("runs", "--json").json[0]["status"] == "interrupted"

    assert folder.fanfold(*command).json == sum(range(5000))
    keys = defaultdict(set)
    for line in folder.lines("work.log"):
        keys[int(line.split()[0])].add(line.split()[1])
    assert sorted(keys) == list(range(5000))
    assert Counter(map(len, keys.values())) == {1: 5000}
    assert len(folder.lines("work.log")) <= 5000 + 20 * 8
    assert folder.lines("total.log") == ["called"]


def test_of_two_resumes_at_once_one_drives(folder):
    folder.write("flow.yaml", mapping("held", 2))
    first = folder.start("run", "flow.yaml", "--run-id", "r")
    wait_until(lambda: "1" in folder.lines("work.log"))
    first.kill()
    first.wait()

    rivals = [folder.start("resume", "r") for _ in range(2)]
    [loser] = wait_until(lambda: [rival for rival in rivals if rival.poll() is not None])
    refused = folder.finish(loser)
    assert (refused.code, "being driven by another process" in refused.err) == (2, True)
    assert folder.fanfold("retry", "r").code == 2
    folder.write("go", "")
    assert folder.finish(next(rival for rival in rivals if rival is not loser)).json == 1
    assert folder.lines("total.log") == ["called"]


def test_a_step_that_kills_its_process_ends_as_crashed(folder):
    folder.write("flow.yaml", mapping("poisoned", 30, tolerate=1))
    codes = [folder.fanfold("run", "flow.yaml", "--run-id", "r").code for _ in range(5)]
    assert codes == [-9, -9, -9, -9, 0]
    report = folder.fanfold("show", "r", "--json").json
    assert report["output"] == sum(range(30)) - 5
    assert [(cause["type"], cause["examples"][0]["address"]) for cause in report["causes"]] == [
        ("Crashed", "each[5]/work")
    ]


GATED = """
    nodes:
      each: {type: for_each, range: 3}
      work: {type: python, call: "steps:held"}
      gate: {type: gate}
      tidy: {type: python, call: "steps:tidy"}
      child: {type: command, argv: [sh, -c, "test -e go || { sleep 600 & echo $! > child.pid; wait; }"]}
      done: {type: end, value: "{{ $output.gate.summary }}"}
    edges: [each -> work -> gate -> tidy -> done, gate.on_partial -> tidy]
"""


@pytest.fixture
def gated(folder):
    folder.write("flow.yaml", GATED)
    process = folder.start("run", "flow.yaml", "--run-id", "r")
    wait_until(lambda: len(folder.lines("work.log")) == 3 and folder.lines("child.pid"))
    wait_until(lambda: folder.fanfold("show", "r", "each[0]/work", "--json").json["status"] == "succeeded")
    return process


def finish_stopped(folder, process):
    """Have the steps that it would wait for fail, once the run has stopped."""
    wait_until(lambda: folder.fanfold("runs", "--json").json[0]["status"] != "running")
    marker = folder.write("give-up", "")
    stopped = folder.finish(process)
    marker.unlink()
    return stopped


def assert_it_resumes(folder):
    wait_until(lambda: not is_alive(int(folder.lines("child.pid")[0])))
    folder.write("go", "")
    assert folder.fanfold("resume", "r").json == {"totalArrived": 3, "status": "Complete"}
    assert folder.lines("work.log").count("0") == 1
    statuses, keys = zip(*map(str.split, folder.lines("tidy.log")), strict=True)
    assert (statuses, len(set(keys))) == (("Partial", "Complete"), 2)


@pytest.mark.parametrize(
    ("how", "code", "status"),
    [(signal.SIGINT, 130, "cancelled"), (signal.SIGTERM, 143, "interrupted"), (None, 3, "cancelled")],
)
def test_stopping_fires_on_partial_and_the_gate_can_still_complete(folder, gated, how, code, status):
    if how:
        gated.send_signal(how)
    else:
        assert folder.fanfold("cancel", "r").code == 0
    stopped = finish_stopped(folder, gated)
    assert (stopped.code, stopped.out, stopped.err.splitlines()[-1]) == (code, "", "to continue: fanfold resume r")
    assert folder.fanfold("runs", "--json").json[0]["status"] == status
    if status == "cancelled":
        again = folder.fanfold("run", "flow.yaml", "--run-id", "r")
        assert (again.code, "fanfold resume r" in again.err) == (2, True)
    assert_it_resumes(folder)


def test_a_second_ctrl_c_leaves_at_once(folder, gated):
    slow = folder.write("slow-tidy", "")
    gated.send_signal(signal.SIGINT)
    wait_until(lambda: folder.lines("tidy.log"))
    gated.send_signal(signal.SIGINT)
    stopped = folder.finish(gated)
    assert (stopped.code, stopped.err.splitlines()[-1]) == (130, "to continue: fanfold resume r")
    slow.unlink()
    assert_it_resumes(folder)


def test_ctrl_c_in_a_first_step_that_blocks_the_loop_loses_no_result(folder):
    steps = """
        import signal

        async def pay():
            with open("paid.log", "a") as log:
                print("paid", file=log)
            signal.raise_signal(signal.SIGINT)
    """
    folder.write("steps.py", steps)
    folder.write("flow.yaml", 'nodes: {pay: {type: python, call: "steps:pay"}}')
    folder.fanfold("run", "flow.yaml", "--run-id", "r")
    assert (folder.fanfold("resume", "r").code, folder.lines("paid.log")) == (0, ["paid"])


def test_show_answers_from_another_process_mid_run(folder, gated):
    report = wait_until(lambda: (shown := folder.fanfold("show", "last", "--json").json)["running"] and shown)
    work = next(node for node in report["nodes"] if node["node"] == "work")
    assert (report["status"], work["done"], work["running"]) == ("running", 1, 2)
    assert [join["waiting_for"] for join in report["joins"]] == [["each[1] (1)", "each[2] (2)"]]
    assert "gate (gate): 1 of 3 arrived" in folder.fanfold("show", "r").out
    assert folder.fanfold("show", "r", "each[1]/work", "--json").json["status"] == "running"
    assert folder.fanfold("prune", "--older-than", "0", "--unfinished", "--json").json == {"removed": []}


@pytest.mark.parametrize("send", [os.killpg, os.kill])
def test_ctrl_c_neither_fails_a_step_through_its_child_nor_leaves_that_behind(folder, send):
    folder.write("flow.yaml", mapping("waits_for_child", 8, tolerate="all"))
    process = folder.start("run", "flow.yaml", "--json", process_group=0)
    wait_until(lambda: len(folder.lines("children.log")) == 8)
    send(process.pid, signal.SIGINT)
    if send is os.kill:  # The children have heard nothing, so the steps go on until a second Ctrl-C skips the wait.
        next(line for line in process.stderr if "Ctrl-C skips this" in line)
        send(process.pid, signal.SIGINT)
    stopped = folder.finish(process)
    assert (stopped.code, stopped.json["status"]) == (130, "cancelled")
    assert folder.fanfold("show", "last", "--json").json["causes"] == []
    wait_until(lambda: not any(is_alive(int(child)) for child in folder.lines("children.log")))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_cancelling_an_interrupted_run_starts_no_step(folder, number):
    folder.write("steps.py", STEPS)
    folder.write("flow.yaml", mapping("held", 4))
    process = folder.start("run", "flow.yaml")
    wait_until(lambda: len(folder.lines("work.log")) == 4)
    process.send_signal(number)
    finish_stopped(folder, process)
    assert "is cancelled" in folder.fanfold("cancel", "last").err
    assert len(folder.lines("work.log")) == 4
    folder.write("go", "")
    assert folder.fanfold("resume", "last").json == 6
