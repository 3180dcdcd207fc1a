"""Runs the server: its socket, its engine, and an orderly end."""

import asyncio
import contextlib
import os
import re
import socket
from collections.abc import Callable, Collection
from pathlib import Path

import uvicorn

from fanfold.engine.engine import Engine
from fanfold.engine.options import RunIn
from fanfold.errors import InputError
from fanfold.server.access import Tokens
from fanfold.server.app import make_app
from fanfold.server.context import Served
from fanfold.server.folder import WorkflowFolder
from fanfold.server.readers import Readers
from fanfold.server.scheduler import Scheduler
from fanfold.steps.processes.child import inherited_environment
from fanfold.store.location import resolve_location

_SECONDS_FOR_REQUESTS = 35
"""A little more than `on_partial` gets, so that a request that waits for a run is still answered."""
_HOST = re.compile(r"[\w.:%\[\]-]+", re.ASCII)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, served: Served, say: Callable[[str], None]) -> None:
        super().__init__(config)
        self._served = served
        self._say = say

    async def main_loop(self) -> None:
        """Schedules are kept only until the server is told to stop, and not while it finishes its requests."""
        keeping = asyncio.ensure_future(Scheduler(self._served.engine, self._served.folder, self._say).keep())
        try:
            await super().main_loop()
        finally:
            keeping.cancel()
            await asyncio.wait([keeping])

    def capture_signals(self) -> contextlib.nullcontext[None]:  # type: ignore[override]
        """The command line sees to them."""
        return contextlib.nullcontext()

    def stop(self) -> None:
        """This is called from a signal handler."""
        self.should_exit = True
        self._served.engine.stop("interrupted")

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Event streams, and requests that wait for a run, would otherwise keep the server from ending.
        self._served.engine.stop("interrupted")  # Runs may have started since the signal.
        self._served.closing.set()
        await super().shutdown(sockets)


async def serve(
    folder: Path,
    host: str,
    port: int,
    allowed_hosts: Collection[str],
    store: str | None,
    ray: str | None,
    run_in: RunIn | None,
    say: Callable[[str], None],
    when_signalled: Callable[[Callable[[], None]], None],
) -> None:
    """Serve until the function that is given to `when_signalled` is called."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; name the one that holds your workflow files")
    if (location := resolve_location(store)) is None:
        raise InputError("a server needs a store to show runs from; give --store a file's path or a PostgreSQL URL")
    for name in (host, *allowed_hosts):
        if not _HOST.fullmatch(name):  # To a socket, an empty one would mean every address.
            raise InputError(f"'{name}' is not a host; give only a name or an address, such as flows.example.com")
    tokens = Tokens(os.environ)
    served = Served(Engine(store, recover=True, ray=ray, run_in=run_in), WorkflowFolder(folder))
    # Python steps run in this process, and the programs that they start would inherit the tokens and the store's URL.
    for name in os.environ.keys() - inherited_environment().keys():
        del os.environ[name]
    config = uvicorn.Config(
        make_app(served, tokens, [host, *allowed_hosts]),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_SECONDS_FOR_REQUESTS,
    )
    server = _Server(config, served, say)
    when_signalled(server.stop)
    with _listening(host, port) as listener:
        async with served.engine:
            with contextlib.closing(Readers(location)) as served.readers:
                shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
                address = f"{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}"
                say(f"serving {served.folder.path}; open http://{address}/#{tokens.link_fragment}")
                await server.serve([listener])


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}; choose another --host or --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener
