"""`fanfold serve` on a store of parked runs: its memory, and how late it wakes them."""

import asyncio
import re
import time
from pathlib import Path

import fanfold
from benchmarks.subjects import harness
from benchmarks.subjects.harness import Figures, check
from benchmarks.subjects.serve import Server, serving

_WAKINGS_A_SECOND = 100
_PARKINGS_A_SECOND = 250
"""The fewest that this machine is expected to manage."""
_PARKED_AT_ONCE = 50
_PATIENCE_SECONDS = 200
_SECONDS_TO_START = 8
"""No run is due while the server starts, since none can be woken then."""


async def _park(offsets: list[float]) -> list[float]:
    """Park a run for each offset from a time that is yet to come, and return when each is due."""
    workflow = fanfold.load(Path(__file__).with_suffix(".yaml"))
    start = time.time() + len(offsets) / _PARKINGS_A_SECOND + _SECONDS_TO_START
    due, numbers = [0.0] * len(offsets), iter(range(len(offsets)))

    async def park_some() -> None:
        for number in numbers:
            seconds = start + offsets[number] - time.time()
            run = await engine.run(workflow, {"number": number, "seconds": seconds}, park=True)
            check(run.status == "waiting", f"run {number} was not parked")
            due[number] = run.progress.wake_at

    async with fanfold.Engine() as engine:
        await asyncio.gather(*(park_some() for _ in range(_PARKED_AT_ONCE)))
    return due


def _peak(server: Server) -> int:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 + harness.helpers_peak_bytes(server.process.pid)


def _lateness(server: Server, due: list[float], numbers: range) -> float:
    """Wait for these runs to end, and return how late the latest took its step."""
    time.sleep(max(0, max(due[number] for number in numbers) - time.time()))
    while not (log := Path("woken")).exists() or (text := log.read_text()).count("\n") < numbers.stop:
        check(server.process.poll() is None and time.time() < due[-1] + _PATIENCE_SECONDS, "some runs never went on")
        time.sleep(0.2)
    woken = {int(number): float(at) for number, at in map(str.split, text.splitlines())}
    late = [woken[number] - due[number] for number in numbers]
    check(min(late) > -0.1, f"a run went on {-min(late)} s early")
    time.sleep(0.5)  # The last step's result is recorded meanwhile.
    return max(late)


def spread(size: int) -> Figures:
    half = size // 2
    due = asyncio.run(_park([n / _WAKINGS_A_SECOND + _SECONDS_TO_START * (n >= half) for n in range(size)]))
    with serving() as server:
        time.sleep(max(0, due[0] - 1 - time.time()))
        idle = _peak(server)
        late, peak = _lateness(server, due, range(half)), _peak(server)
        server.process.kill()
    with serving() as server:
        restarted, peak = _lateness(server, due, range(half, size)), max(peak, _peak(server))
    return {"idle_peak": idle, "peak": peak, "late_seconds": late, "restarted_seconds": restarted}


def burst(size: int) -> Figures:
    due = asyncio.run(_park([0] * size))
    with serving() as server:
        return {"late_seconds": _lateness(server, due, range(size)), "peak": _peak(server)}


if __name__ == "__main__":
    work, size = harness.asked()
    harness.report({"spread": spread, "burst": burst}[work](size))
