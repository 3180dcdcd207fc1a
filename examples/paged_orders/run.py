"""Starts a shop's API on loopback, and runs flow.yaml against it. Arguments go to `fanfold run`."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ORDERS, PAGE_SIZE = 95, 10


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/orders/"):
            body = {"cents": 250 * int(self.path.removeprefix("/orders/"))}
        else:
            after = int(self.path.partition("after=")[2] or 0)
            last = min(after + PAGE_SIZE, ORDERS)
            body = {"orders": [{"id": n + 1} for n in range(after, last)], "after": last if last < ORDERS else None}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        """Leave standard error to the run's progress."""


class Api(ThreadingHTTPServer):
    request_queue_size = 128


def main():
    with Api(("127.0.0.1", 0), Shop) as api:
        threading.Thread(target=api.serve_forever, daemon=True).start()
        flow, url = Path(__file__).with_name("flow.yaml"), f"http://127.0.0.1:{api.server_port}"
        finished = subprocess.run([sys.executable, "-m", "fanfold", "run", flow, "--set", f"api={url}", *sys.argv[1:]])
        api.shutdown()
    return finished.returncode


if __name__ == "__main__":
    sys.exit(main())
