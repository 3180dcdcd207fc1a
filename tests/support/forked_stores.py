"""Has the processes that hold stores forked from one that is ready, for tests that open stores by the hundred.

Starting Python and importing the database's driver is most of what opening a store costs. Nothing else is spared:
each connection still has a new process of its own, which runs the real `serve` on real pipes, and whose locks end
with it. Such a process is not the engine's child, so this is not for tests of how it starts, stalls or is killed.

Run as a script, this file is the parent of those processes. It answers two requests, each a number: 0 with the ends
of two pipes to fork a process and give its id, and such an id to wait for that process and give its status.
"""

import contextlib
import importlib
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from types import SimpleNamespace
from unittest import mock

from fanfold.store import connection_host, connection_process

_NUMBER_BYTES = 8


@contextlib.contextmanager
def forked_stores():
    ours, theirs = socket.socketpair()
    with theirs:
        parent = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs)
    in_use = threading.Lock()

    def ask(number, descriptors=()):
        with in_use:
            socket.send_fds(ours, [number.to_bytes(_NUMBER_BYTES)], descriptors)
            reply = ours.recv(_NUMBER_BYTES)
        assert reply, "the parent of the stores' processes has ended"
        return int.from_bytes(reply, signed=True)

    stand_in = SimpleNamespace(Popen=lambda *arguments, **options: _Fork(ask), PIPE=subprocess.PIPE)
    with parent, ours, mock.patch.object(connection_process, "subprocess", stand_in):
        yield


class _Fork:
    """As much of a `Popen` as a `ConnectionProcess` uses."""

    def __init__(self, ask):
        self._ask, self.returncode = ask, None
        (its_input, requests), (replies, its_output) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")
        self._pid = ask(0, [its_input, its_output])
        os.close(its_input)
        os.close(its_output)

    def poll(self):
        if self.returncode is None:
            watcher = select.poll()
            watcher.register(self.stdout, select.POLLHUP)
            if watcher.poll(0):
                self.returncode = self._ask(self._pid)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:  # Until it has been waited for, no other process can have its id.
            os.kill(self._pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self.stdin, self.stdout:
            if self.returncode is None:
                self.returncode = self._ask(self._pid)


def _fork(requests, replies):
    parent_pid = os.getpid()
    if pid := os.fork():
        os.close(requests)
        os.close(replies)
        return pid
    os.setsid()
    os.dup2(requests, 0)
    os.dup2(replies, 1)
    return connection_host.serve(parent_pid)


def _answer_requests():
    importlib.import_module("fanfold.store.sqlite")
    with contextlib.suppress(ImportError):
        importlib.import_module("fanfold.store.postgres")
    tests = socket.socket(fileno=0)
    while True:
        request, descriptors, *_ = socket.recv_fds(tests, _NUMBER_BYTES, 2)
        if not request:
            return
        pid = int.from_bytes(request)
        reply = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) if pid else _fork(*descriptors)
        tests.sendall(reply.to_bytes(_NUMBER_BYTES, signed=True))


if __name__ == "__main__":
    _answer_requests()
