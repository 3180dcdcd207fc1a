"""Looks after idle connections: how many are kept, and what happens when one turns out to be closed."""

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
        self._on_old_connections: set[aiohttp.ClientRequest] = set()

    async def limit_resending(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """A middleware. aiohttp sends an idempotent request again whenever its connection drops before an answer.

        That is right for a connection that the server may have closed for being idle. On a new one the server has
        seen the request, so the error is changed to one that aiohttp passes on.
        """
        try:
            return await send(request)
        except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
            if request in self._on_old_connections or isinstance(error, aiohttp.ClientConnectorError):
                raise
            raise aiohttp.ClientConnectionError from error
        finally:
            self._on_old_connections.discard(request)

    async def connect(
        self, req: aiohttp.ClientRequest, *arguments: Any, **options: Any
    ) -> aiohttp.connector.Connection:
        connection = await super().connect(req, *arguments, **options)
        assert connection.protocol is not None
        if connection.protocol in self._idle:
            self._on_old_connections.add(req)
            del self._idle[connection.protocol]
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
