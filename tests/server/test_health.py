"""`/healthz`."""

import signal

import psutil
import pytest
from support.serving import Server

pytestmark = pytest.mark.fresh_processes


def test_it_says_whether_the_store_answers_to_anyone_and_nothing_more(folder):
    server = Server(folder)

    def health(method="GET"):
        answer = server.ask(method, "/healthz", token=None, headers={"Host": "pool-7.internal"})
        return answer.status, answer.body

    assert (health(), health("HEAD"), health("POST")[0]) == ((200, b'{"status":"ok"}'), (200, b""), 403)
    helpers = psutil.Process(server.process.pid).children()
    try:
        for helper in helpers:
            helper.send_signal(signal.SIGSTOP)
        assert health() == (503, b'{"status":"unavailable"}')
    finally:
        for helper in helpers:
            helper.send_signal(signal.SIGCONT)
    assert health()[0] == 200
    (folder.path / ".fanfold/runs.db").unlink()
    assert health() == (503, b'{"status":"unavailable"}')
