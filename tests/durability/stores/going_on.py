"""Goes on with kept runs and says what came of it, in the same way under the old release and under today's code."""

import asyncio
import json
import shutil
from collections import defaultdict
from pathlib import Path

from durability.stores import old_steps
from support.flows import outcome
from support.virtual import run_virtually

import fanfold

ARCHIVE = Path(__file__).with_name("runs-0.1.0.tar.xz")
STORE = ".fanfold/runs.db"
NOON = 1_800_000_000.0
"""When each of the runs began."""


def add_steps(project):
    shutil.copy(old_steps.__file__, project)


def go_on(project, cases):
    """Go on with the runs in one engine, each at its own time. Return what each did, by id."""
    calls = defaultdict(list)

    async def go_on_with(engine, case):
        await asyncio.sleep(case["seconds_after_noon"])
        try:
            for method, *arguments in case["actions"]:
                run = await outcome(getattr(engine, method)(case["id"], *arguments))
        except fanfold.FanfoldError as error:
            return {"refused": str(error), "calls": sorted(calls[case["id"]])}
        return {
            "status": run.status,
            "output": old_steps.without_messages(run.output),
            "error": run.error and [run.error.type, run.error.address],
            "files": {path.name: _rows(path) for path in (project / "out" / run.id).glob("*.jsonl")},
            "calls": sorted(calls[run.id]),
        }

    async def go_on_with_all():
        async with fanfold.Engine(project / STORE, resources=calls) as engine:
            return await asyncio.gather(*(go_on_with(engine, case) for case in cases))

    return dict(zip((case["id"] for case in cases), run_virtually(go_on_with_all(), NOON)[0], strict=True))


def _rows(path):
    return [old_steps.without_messages(json.loads(line)) for line in path.read_text().splitlines()]
