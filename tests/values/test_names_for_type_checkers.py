"""An annotation may name what only a type checker imports. From Python 3.14 on, it then needs no quotes."""

import runpy
import sys

import pytest

import fanfold

SOURCE = """
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:
    from decimal import Decimal


class Order(TypedDict):
    price: Decimal


class Delivery(TypedDict):
    boxes: int


@dataclass
class Offer:
    price: Decimal


def boxes_of(delivery: Delivery) -> Decimal:
    return delivery["boxes"]


def offer(price: int) -> list[Decimal]:
    return Offer(double(price))


def double(price: Decimal) -> Decimal:
    return price * 2


def price_of(order: Order):
    return order["price"]
"""


@pytest.fixture
def shop(tmp_path):
    first_line = "from __future__ import annotations" if sys.version_info < (3, 14) else ""
    (tmp_path / "shop.py").write_text(first_line + SOURCE)
    return runpy.run_path(str(tmp_path / "shop.py"))


def test_in_a_function(shop):
    assert fanfold.map(shop["double"], [1, 2], store="none") == [2, 4]


def test_in_a_typed_dict(shop):
    assert fanfold.map(shop["price_of"], [{"price": 3}], store="none") == [3]


def test_in_a_fake(shop):
    flow = fanfold.Flow.of(1).then(abs)
    assert fanfold.run(flow, store="none", fakes={"abs": shop["double"]}).output == 2


def test_in_a_process(shop):
    def call(name, item):
        return fanfold.map(shop[name], [item], run_in="process", store="none")[0]

    assert call("offer", "2") == shop["Offer"](4)
    assert call("boxes_of", {"boxes": "2"}) == 2
