"""Starts a small site on loopback, and runs flow.yaml against it. Arguments go to `fanfold run`."""

import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

LINKS = {
    "/": ["/shop", "/blog", "/help"],
    "/shop": ["/", "/shop/cart", "https://pay.example/"],
    "/shop/cart": ["../help#returns"],
    "/blog": ["/blog/first", "/"],
    "/blog/first": ["draft", "/shop"],
    "/help": ["mailto:help@shop.example"],
}


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path in LINKS else 404)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write("".join(f'<a href="{link}">A link</a>' for link in LINKS.get(self.path, [])).encode())

    def log_message(self, *_):
        """Leave standard error to the run's progress."""


def main():
    with ThreadingHTTPServer(("127.0.0.1", 0), Page) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        flow, url = Path(__file__).with_name("flow.yaml"), f"http://127.0.0.1:{site.server_port}"
        finished = subprocess.run([sys.executable, "-m", "fanfold", "run", flow, "--set", f"site={url}", *sys.argv[1:]])
        site.shutdown()
    return finished.returncode


if __name__ == "__main__":
    sys.exit(main())
