"""A loopback HTTP server, in a process of its own, that doubles a number."""

import contextlib
import socket
import subprocess
import sys
from collections.abc import Iterator

_BACKLOG = 4096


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

    app = web.Application()
    app.router.add_get("/double/{x}", double)
    web.run_app(app, sock=socket.socket(fileno=sys.stdin.fileno()), backlog=_BACKLOG, access_log=None, print=None)


if __name__ == "__main__":
    _serve()
