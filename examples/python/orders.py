"""Reserve, charge and check an order at once, and wait two days for approval. Undo it all if it is not shipped.

The steps stand in for calls to a warehouse, a payment service and a mailer.
"""

from dataclasses import dataclass

from fanfold import Flow, gather, join


@dataclass
class Order:
    id: str
    cents: int


def reserve(order: Order) -> str:
    return f"stock for {order.id}"


def release(stock: str) -> None:
    print(f"released the {stock}")


def charge(order: Order) -> str:
    return f"payment of {order.cents} for {order.id}"


def refund(payment: str) -> None:
    print(f"refunded the {payment}")


def check(order: Order) -> str:
    if order.cents > 100_000:
        raise ValueError("the amount is over the limit")
    return order.id


def nudge(ready: tuple[str, str, str]) -> None:
    print(f"order {ready[2]} still needs an approval")


def ship(stock: str, approval: dict[str, str]) -> str:
    return f"shipped the {stock}, approved by {approval['by']}"


order = Flow.input(Order)
stock = order.then(reserve, undo=release)
ready = gather(stock, order.then(charge, undo=refund), order.then(check))
approval = ready.wait("approve", "Ship this order?", timeout="2d", remind={"every": "1d", "step": nudge})
checkout = join(ship, stock, approval).named("checkout")
