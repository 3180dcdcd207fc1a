"""Writes a store with today's fanfold, to be kept so that every later version must still open it.

Run it once for each new store format: python tests/durability/stores/make.py format-N.db
"""

import asyncio
import contextlib
import os
import sys
import tempfile
from pathlib import Path

import fanfold

# Only the standard library's functions, and every kind of split and join, as replay depends on their order.
FLOW = {
    "name": "roots",
    "nodes": {
        "each": {"type": "for_each", "label": "'number ' + $item"},
        "fork": {"type": "fan_out", "outputs": ["root", "negative"]},
        "root": {"type": "python", "call": "math:sqrt", "save": "output.root"},
        "number": {"type": "transform", "value": "{{ $item }}"},
        "negative": {"type": "set", "values": {"output.negative": "{{ -$item }}"}},
        "merged": {"type": "fan_in"},
        "all": {"type": "collect"},
        "twice": {"type": "loop", "range": 2},
        "lanes": {"type": "parallel_fork"},
        "lane": {"type": "python", "call": "builtins:len", "save": "size"},
        "laned": {"type": "parallel_join"},
        "passes": {"type": "reduce", "initial": 0, "step": "$acc + $input.lane_success_count"},
        "quick": {"type": "delay", "duration": 0},
        "slow": {"type": "delay", "duration": "1h"},
        "first": {"type": "gate", "mode": "any", "rest": "cancel"},
        "ask": {"type": "wait", "timeout": "36500d"},
        "done": {"type": "end", "value": "{{ [$output.all.map(c => c.output), $output.passes, $input] }}"},
    },
    "edges": [
        "each -> fork",
        "fork.root -> number -> root -> merged",
        "fork.negative -> negative -> merged",
        "merged -> all -> twice -> lanes -> lane -> laned -> passes -> quick, slow -> first -> ask -> done",
    ],
}


# A straight split, whose finished items are taken over. One item keeps failing, and waits between its attempts.
ROWS = {
    "name": "rows",
    "nodes": {
        "each": {"type": "for_each", "range": 1500},
        "shifted": {"type": "transform", "value": "{{ $item == 700 ? -1 : $item * $item }}"},
        "root": {"type": "python", "call": "math:sqrt", "retries": 1, "retry_delay": "2s"},
        "sum": {"type": "reduce", "initial": 0, "step": "$acc + $input", "tolerate": 1},
    },
    "edges": ["each -> shifted -> root -> sum"],
}
EXACT = {"name": "exact", "nodes": {"make": {"type": "python", "call": "decimal:Decimal"}}}
SIZES = {
    "name": "sizes",
    "nodes": {
        "each": {"type": "for_each"},
        "size": {"type": "python", "call": "builtins:len"},
        "all": {"type": "collect"},
    },
    "edges": ["each -> size -> all"],
}


async def until_one_is_left(run):
    while not any(node.node == "root" and node.done == 1499 for node in run.progress.nodes):
        await asyncio.sleep(0.01)


async def write(store):
    async with fanfold.Engine(store) as engine:
        await engine.run(EXACT, "1." + "0" * 10_000, run_id="exact")
        await engine.run(SIZES, ["a", "bb", "ccc"], run_id="shifted")
        await engine.retry("shifted", input=["bb", "ccc"])
        await engine.run(ROWS, run_id="retried")
        await until_one_is_left(await engine.retry("retried", wait=False))
        await until_one_is_left(await engine.start(ROWS, run_id="rows"))
    async with fanfold.Engine(store) as engine:
        with contextlib.suppress(fanfold.RunFailed):
            await engine.run(FLOW, [4, -1, 9], run_id="failed")
        for run_id in ("finished", "interrupted"):
            run = await engine.start(FLOW, [4, 9], run_id=run_id)
            while not run.progress.waits:
                await asyncio.sleep(0.01)
        await engine.signal("finished", "ask", "yes")
        await (await engine.get("finished"))


if __name__ == "__main__":
    path = Path(__file__).absolute().with_name(sys.argv[1])
    os.chdir("/")  # A run records its folder, and this one exists everywhere.
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(write(Path(scratch, "runs.db")))
        path.write_bytes(Path(scratch, "runs.db").read_bytes())
