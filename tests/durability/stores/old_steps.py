"""The steps of the kept runs. Their answers are on record, so never change what these do.

Each follows from its arguments, address and attempt, and notes its call in the engine's `resources`.
"""

import asyncio
import hashlib
import json

import fanfold


class Broken(Exception):
    pass


def without_messages(value):
    """Drop the wording of errors, which is free to change."""
    if isinstance(value, dict):
        return {key: without_messages(part) for key, part in value.items() if key != "message"}
    return [without_messages(part) for part in value] if isinstance(value, list) else value


def chance(*facts):
    """A number from 0 up to 1. It comes from a hash, as `random` may give others in another Python."""
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).digest()
    return int.from_bytes(digest[:6]) / 2**48


def answer(*facts):
    """What the nodes of a random graph expect of a step."""

    def number(name, below=12):
        return int(chance(name, *facts) * below)

    items = [number(place) for place in range([0, 1, 2, 2, 3, 3, 4][number("length", 7)])]
    return {
        "id": str(number("id", 10**6)),
        "n": number("n"),
        "maybe": number("maybe") if number("is null", 10) > 2 else None,
        "items": items if number("is list", 10) else "no list",
        "pause": 0.05 + number("pause", 10**5) / 10**5,
    }


def _begin():
    step = fanfold.current_step()
    step.resources[step.run_id].append([step.address, step.attempt, step.idempotency_key])
    return step


async def roll(seed, risk, **arguments):
    """Take about half a second, and fail with the probability `risk`."""
    step, arguments = _begin(), without_messages(arguments)
    await asyncio.sleep(0.05 + chance(seed, step.address))
    if chance(seed, step.address, step.attempt, arguments) < risk:
        raise Broken("by chance")
    return answer(seed, step.address, arguments)


async def nap(seconds, value=None, failures=0, is_stubborn=False):
    """Fail in the first `failures` attempts. If `is_stubborn`, succeed even when cancelled."""
    step = _begin()
    try:
        await asyncio.sleep(seconds)
    except asyncio.CancelledError:
        if not is_stubborn:
            raise
    if step.attempt <= failures:
        raise Broken("not yet")
    return value
