"""A threaded HTTP server on the loopback interface, which answers as a test tells it to.

with serve(lambda request: Reply({"path": request.path})) as server:
    ...  # fetch server.url, then look at server.requests
"""

import contextlib
import json
import socket
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


@dataclass
class Request:
    method: str
    target: str
    """The path and query, exactly as they were sent."""
    headers: Message
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return parse_qs(urlsplit(self.target).query, keep_blank_values=True)


@dataclass
class Reply:
    body: object = b""
    """Bytes, text, an iterator of bytes to stream, or anything else to send as JSON."""
    status: int = 200
    headers: dict = field(default_factory=dict)
    """A list as a value repeats the header."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        self.server.requests.append(request)
        reply = self.server.respond(request)
        if reply is None:
            self.close_connection = True
        else:
            self._send(reply)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_CONNECT = _answer

    def _send(self, reply):
        body, headers = reply.body, {}
        if isinstance(body, str):
            body, headers = body.encode(), {"Content-Type": "text/plain; charset=utf-8"}
        elif not isinstance(body, bytes | Iterator):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json"}
        headers |= {"Content-Length": len(body)} if isinstance(body, bytes) else {"Connection": "close"}
        self.send_response(reply.status)
        for name, values in (headers | reply.headers).items():
            for value in values if isinstance(values, list) else [values]:
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            for chunk in [body] if isinstance(body, bytes) else body:
                self.wfile.write(chunk)

    def handle(self):
        with contextlib.suppress(ConnectionError):  # Clients may hang up at any time.
            super().handle()

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def server_bind(self):
        self.socket.bind(self.server_address)  # The inherited one also looks up the host's name.
        self.server_port = self.socket.getsockname()[1]


@contextlib.contextmanager
def serve(respond, tls=None):
    """Answer each `Request` with `respond(request)`: a `Reply`, or None to hang up. `tls` is an `SSLContext`."""
    with Server(respond) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http:", "https:")
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.005})
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


@contextlib.contextmanager
def refusing_url():
    """Give the URL of a port that is ours, but on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"
