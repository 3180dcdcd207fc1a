"""Keeps the number of open connections in step with the concurrency, however many hosts there are."""

from functools import partial
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler

_SPARE_CONNECTIONS = 16


class Connector(aiohttp.TCPConnector):
    """aiohttp keeps every idle connection for 15 s, so a crawl of many hosts would run out of descriptors."""

    def __init__(self) -> None:
        super().__init__(limit=0)
        self._busy = self._most_busy = 0
        self._idle: dict[ResponseHandler, None] = {}
        """The one that has been idle the longest comes first."""

    async def connect(self, *arguments: Any, **options: Any) -> aiohttp.connector.Connection:
        connection = await super().connect(*arguments, **options)
        assert connection.protocol is not None
        self._idle.pop(connection.protocol, None)
        self._busy += 1
        self._most_busy = max(self._most_busy, self._busy)
        connection.add_callback(partial(self._became_idle, connection.protocol))
        return connection

    def _became_idle(self, protocol: ResponseHandler) -> None:
        self._busy -= 1
        self._idle[protocol] = None
        if len(self._idle) > self._most_busy + _SPARE_CONNECTIONS:
            del self._idle[oldest := next(iter(self._idle))]
            oldest.close()
