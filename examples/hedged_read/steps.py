"""A stand-in for a price service that takes a given time to answer."""

import asyncio

PRICES = {"kettle": 4500, "mug": 850}


async def read_price(sku, seconds):
    """An `async def` step stops at once when it is cancelled; a thread could not."""
    await asyncio.sleep(seconds)
    return PRICES[sku]
