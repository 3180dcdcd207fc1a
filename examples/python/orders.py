"""Charge an order, tell three parties at once, and wait for approval. Refund it if it is not shipped.

The steps stand in for calls to a payment service, a mailer and a warehouse.
"""

from dataclasses import dataclass

from fanfold import Failure, Flow, gather, join


@dataclass
class Order:
    id: str
    cents: int


def charge(order: Order) -> str:
    return f"payment of {order.cents} for {order.id}"


def notify(party: str, payment: str) -> str:
    return f"told the {party} of the {payment}"


def ship(order: Order, approval: dict[str, str]) -> str:
    return f"shipped {order.id}, approved by {approval['by']}"


def refund(payment: str, failure: Failure) -> str:
    return f"refunded the {payment}: {failure['message']}"


order = Flow.input(Order)
payment = order.then(charge)
told = [join(notify, Flow.of(party), payment, id=f"tell_{party}") for party in ("buyer", "seller", "carrier")]
approval = gather(*told).wait("approve", "Ship this order?")
checkout = join(ship, order, approval).recover(lambda failure: join(refund, payment, failure)).named("checkout")
