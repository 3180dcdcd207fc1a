"""Goes on with kept runs and says what came of it, in the same way under the old release and under today's code."""

import asyncio
import json
import re
import shutil
import tarfile
from collections import Counter, defaultdict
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


def unpack(folder):
    with tarfile.open(ARCHIVE) as archive:
        for member in archive:
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    add_steps(folder)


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


def differences(case, now):
    """Say how what a run did now differs from what it did under the old release."""
    then = case["outcome"]
    if "refused" in now:
        yield now["refused"]
        return
    if repeated := {address for address, _, _ in now["calls"]}.intersection(case["recorded"]):
        yield f"repeats the recorded {sorted(repeated)}"
    keys = {address: key for address, _, key in then["calls"] if not _is_in_a_pass_never_begun(address, case)}
    if rekeyed := [address for address, _, key in now["calls"] if keys.get(address, key) != key]:
        yield f"has other idempotency keys for {rekeyed}"
    calls_now, calls_then = (Counter((address, number) for address, number, _ in it["calls"]) for it in (now, then))
    if calls_now != calls_then:
        yield f"adds the attempts {list(calls_now - calls_then)} and leaves out {list(calls_then - calls_now)}"
    for part in ("status", "error", "output", "files"):
        if now[part] != then[part]:
            yield f"has the {part} {now[part]!r:.300} instead of {then[part]!r:.300}"


def _is_in_a_pass_never_begun(address, case):
    """A loop that failed in one pass gave the later ones no keys, so a retry may give them any."""
    found = re.match(r"(loop\d+)\[(\d+)]/", address) if case["kind"] == "failed" else None
    if found is None or any(recorded.startswith(found[0]) for recorded in case["recorded"]):
        return False
    return any(called.startswith(f"{found[1]}[{int(found[2]) - 1}]/") for called, _, _ in case["outcome"]["calls"])


def _rows(path):
    return [old_steps.without_messages(json.loads(line)) for line in path.read_text().splitlines()]
