"""The functions that the engines run."""

import asyncio
import hashlib
import os
import signal
import threading
import time

WAIT_SECONDS = 0.05
SQUARES = 300_000
SHORT_CALL_SECONDS = 0.00045
no_calls = threading.Event()
"""It is set where every result should come from a record."""
_FATAL_ROW = os.environ.get("BENCHMARK_FATAL_ROW")
_last_has_run = threading.Event()


def double(x: int) -> int:
    return x * 2


def double_once(x: int) -> int:
    if no_calls.is_set():
        raise AssertionError(f"the call for {x} was made again")
    return x * 2


def double_slowly(x: int) -> int:
    """It counts time on a core, so a call that has to share its core takes longer."""
    until = time.thread_time() + SHORT_CALL_SECONDS
    while time.thread_time() < until:
        pass
    return x * 2


def double_all(batch: list[int]) -> list[int]:
    return [x * 2 for x in batch]


def wait_and_double(x: int) -> int:
    time.sleep(WAIT_SECONDS)
    return x * 2


def add(x: int, amount: int = 1) -> int:
    return x + amount


async def double_async(x: int) -> int:
    return x * 2


async def yield_and_double_async(x: int) -> int:
    await asyncio.sleep(0)
    return x * 2


async def wait_and_double_async(x: int) -> int:
    await asyncio.sleep(WAIT_SECONDS)
    return x * 2


async def add_async(x: int, amount: int = 1) -> int:
    return x + amount


async def total_async(parts: list[int]) -> int:
    return sum(parts)


def kilobyte(x: int) -> str:
    return f"{x:08}" * 128


def megabyte(x: int, last: int | None) -> str:
    if x == last:
        _last_has_run.set()
    elif x == 0 and last is not None:
        _last_has_run.wait()
    return kilobyte(x) * 1000


def burn(x: int) -> int:
    return sum(n * n for n in range(x, x + SQUARES))


def sum_of_squares(below: int) -> int:
    """The closed form that `burn` is checked against."""
    return (below - 1) * below * (2 * below - 1) // 6


def enrich(row: dict[str, str]) -> dict[str, str | int]:
    if row["id"] == _FATAL_ROW and not os.path.exists("killed"):
        os.kill(os.getpid(), signal.SIGKILL)
    email = row["email"].strip().lower()
    return {
        "id": row["id"],
        "domain": email.partition("@")[2],
        "digest": hashlib.sha256(email.encode()).hexdigest()[:16],
        "cents": int(row["quantity"]) * round(float(row["price"]) * 100),
    }


async def note_waking(number: int) -> None:
    with open("woken", "a", encoding="utf-8") as file:
        print(number, time.time(), file=file)
