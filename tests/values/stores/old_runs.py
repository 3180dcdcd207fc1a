"""Runs a flow and a map, each of which is killed half way through the first time.

`old_runs.db.xz` is the store that fanfold 0.1.0 left. To make it, install 0.1.0, and run this in a new folder:

    python old_runs.py flow; python old_runs.py map
    python -c 'import sqlite3; sqlite3.connect(".fanfold/runs.db").execute("VACUUM INTO ?", ["old_runs.db"])'
    xz old_runs.db
"""

import os
import signal
import sys
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pydantic

import fanfold
from fanfold import Flow, gather, join


@dataclass
class Order:
    id: int
    day: date


class Receipt(pydantic.BaseModel):
    order_id: int = pydantic.Field(alias="orderId")


def note(name):
    print("called", name, flush=True)


def die_once():
    if not Path("went_on").exists():
        os.kill(os.getpid(), signal.SIGKILL)


def place(order: Order) -> Order:
    note(f"place {order.id}")
    if order.id == 3:
        die_once()
    return Order(order.id * 10, order.day)


def charge(order: Order, fixed: tuple[date, str]) -> Receipt:
    note("charge")
    return Receipt(orderId=order.id)


def belie(pair) -> Order:
    note("belie")
    return {"id": "none"}


def latest(one: Order, other: Order) -> Order:
    note("latest")
    return max(one, other, key=lambda order: order.id)


def finish(*values):
    note("finish")
    die_once()
    return repr(values)


DAY = date(2030, 1, 2)
if sys.argv[1] == "map":
    print(fanfold.map(place, [Order(number, DAY) for number in (1, 2, 3)], run_id="map", concurrency=1))
else:
    placed = Flow.input(list[Order]).map(place).reduce(latest, Order(0, DAY))
    looped = placed.loop(lambda order: order.then(place), while_=lambda order: order.id < 100)
    receipt = join(charge, looped.branch(lambda order: order.id, lambda same: same), Flow.of((DAY, "{{ text }}")))
    pair = gather(placed, receipt)
    print(fanfold.run(join(finish, pair, pair.then(belie)), [Order(1, DAY)], run_id="flow").output)
