"""One run that is tried again and again on the virtual clock, with steps that note their calls."""

import asyncio

from support.flows import chain, outcome, python
from support.virtual import run_virtually

import fanfold


class Tries:
    def __init__(self, store):
        self.store = store
        self.broken = ()
        """The arguments, addresses and node ids for which a step fails."""
        self.calls, self.keys = [], []
        """Those of the latest action."""
        self.serial = 0

    @staticmethod
    async def step(value=None):
        """Each result is unlike any other, so it shows which call it came from.

        It is not bound, since what a test changes here would then count as a change to the function.
        """
        info = fanfold.current_step()
        tries = info.resources
        tries.calls.append(value)
        tries.keys.append(info.idempotency_key)
        if any(name in tries.broken for name in (value, info.address, info.address.rpartition("/")[2])):
            raise ValueError("broken")
        tries.serial += 1
        return f"#{tries.serial}"

    @staticmethod
    async def batch(values):
        await Tries.step(values)
        if any(value in fanfold.current_step().resources.broken for value in values):
            raise ValueError("broken")
        return values

    def node(self, argument="{{ $item }}", **settings):
        return python(self.step, args={"value": argument}, **settings)

    def flow(self, argument="{{ $item }}", **each):
        return chain(each={"type": "for_each", **each}, work=self.node(argument), all={"type": "collect"})

    def _await(self, coroutine, broken):
        self.calls, self.keys, self.broken = [], [], broken
        result, self.seconds = run_virtually(outcome(coroutine))
        return result

    def do(self, action, broken=()):
        async def scenario():
            async with fanfold.Engine(self.store, resources=self) as engine:
                return await action(engine)

        return self._await(scenario(), broken)

    def run(self, flow, value=None, broken=(), **options):
        """Begin the run, or its next try."""
        self.latest_flow = flow
        return self.do(lambda engine: engine.run(flow, value, run_id="r", retry=True, **options), broken)

    def resume(self, broken=()):
        return self.do(lambda engine: engine.resume("r", flow=self.latest_flow), broken)

    def map(self, items, function=None, broken=(), **options):
        options |= {"run_id": "r", "store": self.store, "resources": self}
        return self._await(fanfold.amap(function or self.step, items, **options), broken)

    def signal(self, name, data=None):
        async def answer(engine):
            await outcome(engine.resume("r", flow=self.latest_flow))  # This engine must be shown the functions.
            return await engine.signal("r", name, data)

        return self.do(answer)

    def answer_all(self, run):
        """Answer each open wait with its own message, and return the run as that leaves it."""
        for wait in run.progress.waits:
            run = self.signal(wait.id, wait.message)
        return run


def asked(run):
    return [wait.message for wait in run.progress.waits] if run.status == "waiting" else []


async def for_ever():
    await asyncio.Event().wait()
