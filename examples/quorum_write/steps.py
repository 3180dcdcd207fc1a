"""A stand-in for a replica, which can be told to be down or stalled."""

import asyncio
import json
import zlib


async def write(replica, record, down, stalled):
    if replica in down:
        raise ConnectionRefusedError(f"{replica}.db.example.com is down")
    if replica in stalled:
        await asyncio.Event().wait()
    return {"replica": replica, "checksum": zlib.crc32(json.dumps(record, sort_keys=True).encode())}
