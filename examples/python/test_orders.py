"""Test a flow's wiring with no payment service, no approver and no store.

pytest test_orders.py
"""

import pytest
from orders import Order, checkout

import fanfold


def test_an_approved_order_is_shipped() -> None:
    fakes = {"charge": "test payment", "approve": {"by": "sales"}}
    run = fanfold.run(checkout, Order("A1", 4500), fakes=fakes, store="none")
    assert run.output == "shipped the stock for A1, approved by sales"
    assert not run.steps["charge"].is_undone


def test_an_order_that_cannot_be_shipped_is_refunded() -> None:
    refunds: list[str] = []
    fakes = {"charge": "test payment", "charge/undo": refunds.append, "approve": {}, "ship": OSError("no carrier")}
    with pytest.raises(fanfold.RunFailed, match="no carrier"):
        fanfold.run(checkout, Order("A1", 4500), fakes=fakes, store="none")
    assert refunds == ["test payment"]
