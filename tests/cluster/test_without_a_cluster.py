"""A workflow that is meant for Ray, where there is no cluster. Ray is never imported here."""

import asyncio
import os
import socket
import sys

import pytest

import fanfold

FLOW = """
nodes:
  where: {type: python, call: "os:getpid", args: {}, run_in: ray, gpus: 2, memory: 4GB}
  approve: {type: wait}
  again: {type: python, call: "os:getpid", args: {}, run_in: ray}
edges: [where -> approve -> again]
"""


def test_run_in_overrides_the_file_and_holds_for_the_rest_of_the_run(folder):
    folder.write("flow.yaml", FLOW)
    assert folder.fanfold("run", "flow.yaml", "--run-in", "thread").code == 4
    signalling = folder.start("signal", "last", "approve")
    assert folder.finish(signalling).json == signalling.pid


def test_run_in_moves_any_python_step():
    flow = {"nodes": {"where": {"type": "python", "call": "os:getpid", "args": {}}}}
    assert fanfold.run(flow, store="none").output == os.getpid()
    assert fanfold.run(flow, store="none", run_in="process").output != os.getpid()
    with pytest.raises(fanfold.InputError, match="write thread, process or ray"):
        fanfold.run(flow, store="none", run_in="cloud")


@pytest.mark.parametrize(
    ("address", "message"),
    [
        (None, "no cluster is named; give --ray ADDRESS"),
        ("local", "write HOST:PORT"),
        ("ray://127.0.0.1:10001", "write HOST:PORT"),
        ("127.0.0.1:99999", "write HOST:PORT"),
        ("dead", "no Ray cluster answers at 127.0.0.1:"),
    ],
)
def test_a_missing_or_wrong_address_is_refused_before_a_run_is_recorded(folder, address, message):
    folder.write("flow.yaml", FLOW)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}" if address == "dead" else address
        refused = folder.fanfold("run", "flow.yaml", *(("--ray", address) if address else ()))
    assert refused.code == 2
    assert message in refused.err
    assert folder.fanfold("show", "last").code == 2


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)

    async def run():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            async with fanfold.Engine("none", ray=f"127.0.0.1:{listener.getsockname()[1]}") as engine:
                await engine.run({"nodes": {"far": {"type": "python", "call": "os:getpid", "run_in": "ray"}}})

    with pytest.raises(fanfold.InputError, match="`ray` extra"):
        asyncio.run(run())


def test_an_amount_of_memory_is_checked(folder):
    folder.write("flow.yaml", FLOW.replace("4GB", "lots"))
    checked = folder.fanfold("check", "flow.yaml")
    assert checked.code == 2
    assert "500MB or 2GiB" in checked.out + checked.err


def test_auto_is_refused_where_ray_would_start_a_cluster_of_its_own(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)  # Should the check be lost, no relay starts.
    monkeypatch.setenv("RAY_ADDRESS", "local")
    flow = {"nodes": {"far": {"type": "python", "call": "os:getpid", "run_in": "ray"}}}
    with pytest.raises(fanfold.InputError, match="'local' is not the address"):
        fanfold.run(flow, store="none", ray="auto")


def test_running_an_interrupted_run_again_takes_the_place_that_is_given_now(tmp_path):
    nodes = {"first": {"type": "delay", "duration": 0}, "where": {"type": "python", "call": "os:getpid", "args": {}}}
    flow, store = {"nodes": nodes, "edges": ["first -> where"]}, tmp_path / "runs.db"

    async def for_ever(_):
        await asyncio.Event().wait()

    async def interrupt():
        async with fanfold.Engine(store) as engine:
            await engine.start(flow, run_id="one", fakes={"first": for_ever})

    asyncio.run(interrupt())
    again = fanfold.run(flow, store=store, run_id="one", run_in="process")
    assert again.status == "succeeded"
    assert again.output != os.getpid()
