"""A real `fanfold serve` on loopback, and a plain client for it."""

import http.client
import json
import re
from dataclasses import dataclass
from urllib.parse import urlencode

from support.command_line import PATIENCE_SECONDS, wait_until

TOKENS = {"viewer": "viewer-7f3a91", "operator": "operator-52c0d8", "editor": "editor-b6e417"}
ENVIRONMENT = {
    "FANFOLD_VIEWER_TOKEN": TOKENS["viewer"],
    "FANFOLD_OPERATOR_TOKEN": TOKENS["operator"],
    "FANFOLD_TOKEN": TOKENS["editor"],
}


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Server:
    def __init__(self, folder, *arguments, environment=ENVIRONMENT):
        self._folder = folder
        self._log = f"server-{len(list(folder.path.glob('server-*.log')))}.log"
        with (folder.path / self._log).open("w") as log:
            options = {"stdout": log, "stderr": log, "env": folder.env | environment}
            self.process = folder.start("serve", "--port", 0, *arguments, may_fork=True, **options)
        found = wait_until(lambda: re.search(r"http://127.0.0.1:(\d+)/#\S+\n", self.log) or self.process.poll())
        assert isinstance(found, re.Match), self.log
        self.link, self.port = found[0].strip(), int(found[1])

    @property
    def log(self):
        return (self._folder.path / self._log).read_text()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)

    def ask(self, method, path, body=None, token=TOKENS["editor"], headers=(), **query):
        """`body` is sent as it is if it is bytes or an iterator of them, and otherwise as JSON."""
        sent = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        body = json.dumps(body) if isinstance(body, dict | list) else body
        connection = self.connect()
        try:
            connection.request(method, f"{path}?{urlencode(query)}" if query else path, body, sent | dict(headers))
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())
        finally:
            connection.close()

    def get(self, path, **query):
        answer = self.ask("GET", path, **query)
        assert answer.status == 200, answer.body
        return answer.json

    def post(self, path, body=None, **query):
        answer = self.ask("POST", path, body, **query)
        assert answer.status in (200, 201), answer.body
        return answer.json

    def report_once(self, run_id, status):
        return wait_until(lambda: (report := self.get(f"/api/runs/{run_id}"))["status"] == status and report)
