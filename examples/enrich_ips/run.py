"""Starts a small reputation API on loopback, and runs flow.yaml against it. Arguments go to `fanfold run`."""

import json
import os
import secrets
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

RISKS = {"192.0.2.10": 3, "192.0.2.44": 91, "198.51.100.7": 12, "203.0.113.5": 78}


class Api(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Lookup)
        self.token = secrets.token_urlsafe()
        self.asked = set()


class Lookup(BaseHTTPRequestHandler):
    def do_GET(self):
        ip = self.path.removeprefix("/ip/")
        if self.headers["Authorization"] != f"Bearer {self.server.token}":
            self.answer(401, {"error": "wrong token"})
        elif ip not in self.server.asked:
            self.server.asked.add(ip)
            self.answer(503, {"error": "busy, try again"})
        elif ip in RISKS:
            self.answer(200, {"ip": ip, "risk": RISKS[ip]})
        else:
            self.answer(404, {"error": "unknown address"})

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        """Leave standard error to the run's progress."""


def main():
    flow = Path(__file__).with_name("flow.yaml")
    with Api() as api:
        threading.Thread(target=api.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{api.server_port}"
        command = [sys.executable, "-m", "fanfold", "run", flow, "--set", f"api={url}", *sys.argv[1:]]
        finished = subprocess.run(command, env={**os.environ, "REPUTATION_TOKEN": api.token})
        api.shutdown()
    return finished.returncode


if __name__ == "__main__":
    sys.exit(main())
