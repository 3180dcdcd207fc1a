import asyncio

import pytest

import fanfold


class Shop:
    """Steps that act on a world outside the run. `log` lists what has ended, with `-` before what was undone."""

    def __init__(self):
        self.log, self.times, self.keys, self.broken = [], {}, {}, set()

    def function(self, name, seconds=1):
        async def act(value=None):
            step = fanfold.current_step()
            subject = name + "".join(character for character in step.address if character.isdigit())
            self.keys.setdefault(subject, []).append(step.idempotency_key)
            await asyncio.sleep(seconds)
            if subject in self.broken or name in self.broken:
                raise ValueError(f"{subject} is broken")
            self.log.append(subject)
            self.times[subject] = round(asyncio.get_running_loop().time(), 3)
            return value

        act.__name__ = act.__qualname__ = name
        return act

    def step(self, name, seconds=1, **settings):
        return {"type": "python", "call": self.function(name, seconds), **settings}

    def undoable(self, name, seconds=1, **settings):
        return self.step(name, seconds, undo=self.step(f"-{name}"), **settings)


@pytest.fixture
def shop():
    return Shop()
