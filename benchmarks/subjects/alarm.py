"""The step of parked.yaml."""

import time

import fanfold


async def note(_: object) -> None:
    with open("woken", "a", encoding="utf-8") as file:
        print(fanfold.current_step().run_id, time.time(), file=file)
