"""Test a flow's wiring with no payment service, no approver and no store.

pytest test_orders.py
"""

from orders import Order, checkout

import fanfold


def test_an_approved_order_is_shipped() -> None:
    fakes = {"charge": "test payment", "approve": {"by": "sales"}}
    run = fanfold.run(checkout, Order("A1", 4500), fakes=fakes, store="none")
    assert run.output == "shipped A1, approved by sales"
    assert run.steps["tell_buyer"].output == "told the buyer of the test payment"
    assert "refund" not in run.steps


def test_an_order_that_cannot_be_shipped_is_refunded() -> None:
    fakes = {"charge": "test payment", "approve": {"by": "sales"}, "ship": OSError("out of stock")}
    run = fanfold.run(checkout, Order("A1", 4500), fakes=fakes, store="none")
    assert run.output == "refunded the test payment: out of stock"
