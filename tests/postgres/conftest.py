"""A loopback relay in front of a test's PostgreSQL server, which can lose a request or its reply, or fall silent."""

import contextlib
import socket
import socketserver
import threading
from select import select
from urllib.parse import urlsplit

import pytest


class Relay(socketserver.ThreadingTCPServer):
    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Link)
        self.target = ("127.0.0.1", urlsplit(url).port)
        self.url = url.replace(f":{self.target[1]}/", f":{self.server_address[1]}/") + "?sslmode=disable"
        self.loses = lambda direction, data: False
        """Whether to lose this "request" or "reply", and with it the client's connection."""
        self.is_silent = False
        self.links_held_up = 0
        self.is_closing = threading.Event()


class _Link(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.target) as database, contextlib.suppress(ConnectionError):
            for end in (database, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._pass_on(self.request, database)
            # The client's end closes first, and the database learns nothing of it, as when a router loses its state.
            self.request.close()
            self.server.is_closing.wait()

    def _pass_on(self, client, database):
        relay = self.server
        while not relay.is_closing.is_set():
            relay.links_held_up += relay.is_silent
            for source in select([] if relay.is_silent else [client, database], [], [], 0.05)[0]:
                if not (data := source.recv(65536)):
                    return
                if relay.loses("request" if source is client else "reply", data):
                    return
                (database if source is client else client).sendall(data)


@pytest.fixture
def relay(database):
    with Relay(database) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.05]).start()
        yield relay
        relay.is_closing.set()
        relay.shutdown()
