"""What routes work with, and the role that each needs."""

import asyncio
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request

from fanfold.engine.engine import Engine
from fanfold.plan.model import Plan
from fanfold.plan.workflow import restore
from fanfold.server.access import Role
from fanfold.server.folder import WorkflowFolder
from fanfold.server.readers import Readers
from fanfold.store.queries import RunRecord
from fanfold.store.store import Store

_MOST_PLANS_KEPT = 32


@dataclass
class Served:
    engine: Engine
    folder: WorkflowFolder
    readers: Readers = field(init=False)
    closing: asyncio.Event = field(default_factory=asyncio.Event)
    _plans: dict[str, Plan] = field(default_factory=dict)

    def plan_of(self, store: Store, run: RunRecord) -> Plan:
        """The plan of a run's latest try. This blocks."""
        key = store.tries(run.number)[-1].definition
        if (plan := self._plans.get(key)) is None:
            if len(self._plans) >= _MOST_PLANS_KEPT:
                self._plans.clear()
            plan = self._plans[key] = restore(store.latest_try(run)[1]).plan
        return plan


async def _served(request: Request) -> Served:
    served: Served = request.app.state.served
    return served


Context = Annotated[Served, Depends(_served)]


def needs(role: Role) -> Any:
    async def check(request: Request) -> None:
        if request.scope["role"] < role:
            raise HTTPException(
                403, f"this takes the role {role.name}, and the token's is {request.scope['role'].name}"
            )

    return Depends(check)
