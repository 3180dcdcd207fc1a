"""Steps for random workflows: what they do follows from the seed, their address and their input."""

import asyncio
import hashlib
import json
import random
from dataclasses import dataclass, field
from typing import ClassVar

import fanfold


class Broken(Exception):
    pass


def without_messages(value):
    """Drop the wording of errors, which is free to change."""
    if isinstance(value, dict):
        return {key: without_messages(part) for key, part in value.items() if key != "message"}
    return [without_messages(part) for part in value] if isinstance(value, list) else value


@dataclass
class Call:
    address: str
    idempotency_key: str
    arguments: dict
    started: float
    ended: float | None = None
    how: str = "running"
    """Or, once it has ended: returned, raised or cancelled."""


@dataclass
class Steps:
    seed: int
    schedule: int
    calls: list[Call] = field(default_factory=list)
    latest: ClassVar["Steps"]

    def __post_init__(self):
        Steps.latest = self

    def duration(self, address):
        return random.Random(f"{self.seed} {self.schedule} {address}").uniform(0.05, 1)

    def answer(self, address, arguments):
        """What the step returns, or None if it raises."""
        text = json.dumps([self.seed, address, without_messages(arguments)], sort_keys=True)
        digest = hashlib.sha256(text.encode()).hexdigest()[:8]
        dice = random.Random(digest)
        if dice.random() < arguments["risk"]:
            return None
        items = [dice.randrange(12) for _ in range(dice.choice([0, 1, 2, 2, 3, 3, 4]))]
        return {
            "id": digest,
            "n": dice.randrange(12),
            "maybe": None if dice.random() < 0.3 else dice.randrange(12),
            "items": "no list" if dice.random() < 0.1 else items,
            "pause": dice.uniform(0.05, 1),
        }

    async def step(self, **arguments):
        current, clock = fanfold.current_step(), asyncio.get_running_loop().time
        call = Call(current.address, current.idempotency_key, without_messages(arguments), clock())
        self.calls.append(call)
        try:
            await asyncio.sleep(self.duration(call.address))
        except asyncio.CancelledError:
            call.ended, call.how = clock(), "cancelled"
            raise
        answer = self.answer(call.address, arguments)
        call.ended, call.how = clock(), "returned" if answer else "raised"
        if answer is None:
            raise Broken(f"{call.address} is broken")
        return answer


async def step(**arguments):
    """For a workflow file, which can only name a function: the step of the graph that was made last."""
    return await Steps.latest.step(**arguments)
