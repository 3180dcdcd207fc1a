"""Whether the store answers, for a load balancer or a monitor."""

import asyncio

from fanfold.engine.engine import Engine
from fanfold.errors import FanfoldError

PATH = "/healthz"

_PATIENCE_SECONDS = 2


class Health:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._asking: asyncio.Task[bool] | None = None

    async def is_good(self) -> bool:
        """Callers share one question, so that none pile up behind a store that hangs."""
        if self._asking is None or self._asking.done():
            self._asking = asyncio.ensure_future(self._ask())
        done, _ = await asyncio.wait([self._asking], timeout=_PATIENCE_SECONDS)
        return any(task.result() for task in done)

    async def _ask(self) -> bool:
        """This goes through the connection that runs depend on."""
        try:
            await self._engine.runs(limit=1)
        except FanfoldError:
            return False
        return True
