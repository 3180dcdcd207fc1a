from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal


@dataclass
class Order:
    order: str
    day: date
    phone: str
    total: Decimal


def to_cents(order: Order) -> Order:
    """The annotation turns a row into an `Order`, whether its cells are text or already have types."""
    return replace(order, total=order.total.quantize(Decimal("0.01")))
