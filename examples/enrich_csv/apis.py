"""Two small APIs that stand in for real ones: they limit their rate, are sometimes busy, and have gaps."""

import time
from collections import Counter, deque

from aiohttp import web

REGIONS = ["north", "east", "south", "west"]


def find_postcode(postcode):
    return None if postcode == "00000" else {"region": REGIONS[int(postcode) % len(REGIONS)]}


def find_company(vat_number):
    return None if vat_number.endswith("0199") else {"company": f"Company {int(vat_number[2:])}"}


class Api:
    def __init__(self, find, requests_a_second):
        self.statuses = Counter()
        self.busiest_second = 0
        self._find = find
        self._limit = requests_a_second
        self._last_second = deque()
        self._turned_away = set()
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None))

    async def __aenter__(self):
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _handle(self, request):
        response = self._answer(request.path.removeprefix("/"))
        self.statuses[response.status] += 1
        return response

    def _answer(self, key):
        now = time.monotonic()
        self._last_second.append(now)
        while self._last_second[0] <= now - 1:
            self._last_second.popleft()
        self.busiest_second = max(self.busiest_second, len(self._last_second))
        if len(self._last_second) > self._limit:
            return web.json_response({"error": "too many requests"}, status=429, headers={"Retry-After": "1"})
        if key.endswith("42") and key not in self._turned_away:
            self._turned_away.add(key)
            return web.json_response({"error": "busy, try again"}, status=503)
        if found := self._find(key):
            return web.json_response(found)
        return web.json_response({"error": "not known"}, status=404)
