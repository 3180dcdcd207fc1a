"""The `wait` node, and the signals that answer it."""

import asyncio

import pytest
from support.command_line import wait_until
from support.crashes import crashing, records
from support.flows import chain, mapped, outcome, python, run_timed
from support.virtual import run_virtually

import fanfold

APPROVALS = """
    nodes:
      each: {type: for_each, items: [ann, bob, cy]}
      approve: {type: wait, message: "Pay {{ $item }}?"%s}
      pair: {type: transform, value: "{{ [$item, $input] }}"}
      all: {type: collect}
    edges: [each -> approve -> pair -> all]
"""
ANSWERED = [["ann", 0], ["bob", 1], ["cy", 2]]


def signal(index, *more):
    return ("signal", "r", f"each[{index}]/approve", *(more or ("--data", index)))


@pytest.fixture
def waiting(folder, store):
    folder.write("flow.yaml", APPROVALS % "")
    return folder.fanfold("run", "flow.yaml", "--run-id", "r", "--json")


def test_answers_out_of_order_while_the_run_is_down(folder, waiting):
    assert (waiting.code, waiting.json["status"]) == (4, "waiting")
    assert "Pay bob?" in waiting.err
    assert "fanfold signal r 'each[0]/approve'" in waiting.err
    assert [folder.fanfold(*signal(index)).code for index in (2, 0)] == [4, 4]
    assert [wait["address"] for wait in folder.fanfold("show", "r", "--json").json["waits"]] == ["each[1]/approve"]
    assert folder.fanfold(*signal(1)).json == ANSWERED


def test_answers_at_the_same_moment(folder, waiting):
    signallers = [folder.start(*signal(index)) for index in (1, 2, 0)]
    assert {folder.finish(process).code for process in signallers} <= {0, 4}
    report = folder.fanfold("show", "r", "--json").json
    assert (report["status"], report["output"]) == ("succeeded", ANSWERED)


def test_answers_to_a_run_that_another_process_drives(folder, store):
    folder.write("flow.yaml", APPROVALS % ", timeout: 1h")
    owner = folder.start("run", "flow.yaml", "--run-id", "r")
    wait_until(lambda: folder.fanfold("runs", "--json").json)
    signallers = [folder.start(*signal(index)) for index in (2, 0, 1)]
    assert [folder.finish(process).code for process in signallers] == [0, 0, 0]
    assert folder.finish(owner).json == ANSWERED


def test_a_wait_takes_one_signal(folder, waiting):
    assert [folder.fanfold(*signal(0)).code for _ in range(2)] == [4, 4]
    contrary = folder.fanfold(*signal(0, "--fail", "no"))
    assert (contrary.code, "already been answered" in contrary.err) == (2, True)


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("approve", "each[N]/approve"),
        ("each[3]/approve", "3 items"),
        ("each[0]/aprove", "did you mean"),
        ("all", "only a `wait`"),
    ],
)
@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_a_signal_to_no_wait_is_refused(folder, waiting, address, said):
    refused = folder.fanfold("signal", "r", address)
    assert (refused.code, said in refused.err) == (2, True)


def test_a_signal_that_comes_early_is_kept():
    async def scenario():
        async with fanfold.Engine("none") as engine:
            run = await engine.start(chain(nap={"type": "delay", "duration": 5}, ask={"type": "wait"}))
            await engine.signal(run, "ask", {"ok": True})
            return await run

    assert run_virtually(scenario())[0].output == {"ok": True}


def test_signals_at_every_moment_around_the_run_coming_to_rest(store):
    async def answer(engine, index):
        for _ in range(index * 7):
            await asyncio.sleep(0)
        await engine.signal("r", f"each[{index}]/work", index)

    async def scenario():
        async with fanfold.Engine(store) as one, fanfold.Engine(store) as other:
            run = await one.start(mapped({"type": "wait"}, {"range": 40}), run_id="r")
            await asyncio.gather(run, *(answer((one, other)[index % 2], index) for index in range(40)))
            return await (await one.get("r"))

    assert asyncio.run(scenario()).output == list(range(40))


def test_a_rejected_wait_fails_and_a_retry_asks_only_that_one_again():
    async def scenario():
        async with fanfold.Engine("none") as engine:
            run = await engine.run(mapped({"type": "wait"}), ["a", "b"])
            await engine.signal(run, "each[0]/work", "yes")
            rejected = await outcome(engine.signal(run, "each[1]/work", fail="too dear"))
            asked = await engine.retry(run)
            return rejected.error, asked.progress.waits, await engine.signal(run, "each[1]/work", "now yes")

    error, waits, run = run_virtually(scenario())[0]
    assert (error.type, error.message, error.address) == ("Failed", "too dear", "each[1]/work")
    assert ([wait.address for wait in waits], run.output) == (["each[1]/work"], ["yes", "now yes"])


def test_a_running_timer_keeps_the_process():
    run, seconds = run_timed(mapped({"type": "wait"}, gather={"timeout": "10m"}), [1])
    assert (run.error.type, seconds) == ("Timeout", pytest.approx(600))


def test_cancelling_a_waiting_run_fires_on_partial_and_resume_undoes_it():
    tidied = []
    nodes = {
        "each": {"type": "for_each", "range": 2},
        "ask": {"type": "wait"},
        "gate": {"type": "gate", "collect_results": False},
        "tidy": python(lambda gate: tidied.append(gate["summary"])),
    }

    async def scenario():
        async with fanfold.Engine("none") as engine:
            run = await engine.run({"nodes": nodes, "edges": ["each -> ask -> gate", "gate.on_partial -> tidy"]})
            await engine.signal(run, "each[0]/ask")
            statuses = [(await engine.cancel(run)).status, (await engine.signal(run, "each[1]/ask")).status]
            return statuses, await engine.resume(run)

    statuses, run = run_virtually(scenario())[0]
    assert (statuses, tidied) == (["cancelled", "cancelled"], [{"totalArrived": 1, "status": "Partial"}])
    assert run.output["summary"] == {"totalArrived": 2, "status": "Complete"}


def test_what_follows_on_partial_gets_thirty_seconds_and_nothing_else_goes_on():
    nodes = {
        "each": {"type": "for_each", "range": 2},
        "race": {"type": "split"},
        "nap": {"type": "delay", "duration": 500},
        "gate": {"type": "gate"},
        "tidy": {"type": "delay", "duration": "{{ $item * 100 }}"},
        "all": {"type": "collect"},
        "report": python(lambda: pytest.fail("a stopped run must not go on")),
    }
    edges = ["each -> race -> nap -> gate -> all -> report", "gate.on_partial -> tidy -> all"]
    run, seconds = run_timed(fanfold.load({"timeout": 5, "nodes": nodes, "edges": edges}))
    assert (run.error.type, seconds, list(run.steps)) == ("Timeout", pytest.approx(35), ["each[0]/tidy"])


def test_a_signal_sent_after_the_deadline_is_too_late(store):
    flow = chain(nap={"type": "delay", "duration": 1}, ask={"type": "wait", "timeout": 10})

    async def answer():
        async with fanfold.Engine(store) as engine:
            return await outcome(engine.signal("r", "ask", "yes"))

    with crashing(records("nap"), after=True):
        run_virtually(fanfold.arun(flow, store=store, run_id="r"), 1000)
    assert run_virtually(answer(), 1020)[0].error.type == "Timeout"


def test_a_retry_lets_no_signal_reach_another_item_or_change_an_answer():
    def flow(*names):
        check = python(lambda name: 1 / (name != "bob" or len(names) > 2))
        return chain(
            each={"type": "for_each", "items": list(names)}, check=check, ask={"type": "wait"}, all={"type": "collect"}
        )

    async def scenario():
        async with fanfold.Engine("none") as engine:
            run = await engine.run(flow("bob", "cy"))
            await engine.signal(run, "each[0]/ask", "for bob")
            await outcome(engine.signal(run, "each[1]/ask", "for cy"))
            asked = await engine.retry(run, flow=flow("ann", "bob", "cy"))
            with pytest.raises(fanfold.Conflict, match="already been answered"):
                await engine.signal(run, "each[2]/ask", "no")
            return [wait.item for wait in asked.progress.waits]

    assert sorted(run_virtually(scenario())[0]) == ['"ann"', '"bob"']
