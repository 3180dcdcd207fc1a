"""A loopback HTTP server, in a process of its own, that doubles a number, and lists numbers in pages."""

import asyncio
import contextlib
import socket
import subprocess
import sys
from collections.abc import Iterator

PAGE_ITEMS = 10

_BACKLOG = 4096
_SLOW_SECONDS = 0.025


@contextlib.contextmanager
def running() -> Iterator[str]:
    """Yield its URL. The socket listens from the start, so early requests queue until the server is up."""
    with socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        process = subprocess.Popen([sys.executable, "-m", __name__], stdin=listener)
    with process:
        try:
            yield url
        finally:
            process.kill()


def _serve() -> None:
    from aiohttp import web

    async def double(request: web.Request) -> web.Response:
        return web.json_response(int(request.match_info["x"]) * 2)

    async def double_slowly(request: web.Request) -> web.Response:
        await asyncio.sleep(_SLOW_SECONDS)
        return await double(request)

    async def page(request: web.Request) -> web.Response:
        await asyncio.sleep(_SLOW_SECONDS)
        start, size = int(request.query.get("from", 0)), int(request.match_info["size"])
        end = min(start + PAGE_ITEMS, size)
        return web.json_response({"items": list(range(start, end)), "next": end if end < size else None})

    app = web.Application()
    app.router.add_get("/slow/{x}", double_slowly)
    app.router.add_get("/below/{size}", page)
    app.router.add_get("/double/{x}", double)
    web.run_app(app, sock=socket.socket(fileno=sys.stdin.fileno()), backlog=_BACKLOG, access_log=None, print=None)


if __name__ == "__main__":
    _serve()
