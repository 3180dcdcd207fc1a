"""Stand-ins for a warehouse, a payment service and a mailer."""

from dataclasses import dataclass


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


def check(order: Order) -> None:
    if order.cents > 100_000:
        raise ValueError("the amount is over the limit")


def nudge(order_id: str) -> None:
    print(f"order {order_id} still needs an approval")


def ship(stock: str, approver: str) -> str:
    return f"shipped the {stock}, approved by {approver}"
