"""Forks commands, servers and the processes that hold stores from a Python that has already imported their code.

Importing is most of what a short process costs, and nothing else is spared. Each fork is a new process with its own
pipes, folder, environment, locks and exit. But it is not the test's child, /proc shows its parent's arguments and
environment, and it has more modules loaded than it may need. A test to which that matters is marked `fresh_processes`.
"""

import itertools
import marshal
import os
import selectors
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

_COMMAND = "import runpy; runpy.run_module('fanfold', run_name='__main__', alter_sys=True)"
_STORE = "import os; from fanfold.store.connection_host import serve; os.setsid(); serve(os.getppid())"
_BEFORE_COMMANDS = """
import contextlib, fanfold.cli.app
fanfold.cli.app.build_app()
with contextlib.suppress(ImportError):
    import psycopg
fanfold.load({"inputs": {"n": {"type": "integer"}}, "nodes": {"same": {"type": "transform", "value": "{{ -1 }}"}}})
"""
"""The first workflow that a process loads also pays for the parser of expressions and for the schemas."""
_BEFORE_STORES = "import fanfold.store.connection_host, fanfold.store.{}"
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ")


class Forks:
    def __init__(self):
        self._environment = _read_at_start(os.environ)
        # Two take turns, so that a run and its resume still order their sets differently.
        self._commands = [_Parent(_BEFORE_COMMANDS) for _ in range(2)]
        self._turns = itertools.cycle(self._commands)
        self._servers = _Parent(f"{_BEFORE_COMMANDS}import fanfold.server.serving")
        self._stores = {kind: _Parent(_BEFORE_STORES.format(kind)) for kind in ("sqlite", "postgres")}

    def can_start(self, env, **options):
        is_plain = options.keys() <= {"cwd", "text", "stdin", "stdout", "stderr"}
        return is_plain and _read_at_start(env) == self._environment

    def fanfold(self, arguments, **options):
        parent = self._servers if arguments[:1] == ["serve"] else next(self._turns)
        return _Fork(parent, _COMMAND, arguments, **options)

    def holding_stores(self, kind):
        """While this is entered, the stores that this process opens are held by forks, which are ready for `kind`."""

        def start(argv, stdin, stdout, start_new_session):
            return _Fork(self._stores[kind], _STORE, [], stdin=stdin, stdout=stdout)

        stand_in = SimpleNamespace(Popen=start, PIPE=subprocess.PIPE)
        return mock.patch("fanfold.store.connection_process.subprocess", stand_in)

    def close(self):
        for parent in (*self._commands, self._servers, *self._stores.values()):
            parent.close()


def _read_at_start(environment):
    return {name: value for name, value in environment.items() if name.startswith(_READ_AT_START)}


class _Parent:
    """A `fork_parent.py` that runs `preparation`. It starts when it is first needed."""

    def __init__(self, preparation):
        self._argv = [sys.executable, "-P", Path(__file__).with_name("fork_parent.py"), preparation]
        self._options = {"env": dict(os.environ), "cwd": os.getcwd()}
        self._requests, self._its_input = socket.socketpair()
        self._starting, self._process = threading.Lock(), None

    def ask(self, descriptors):
        with self._starting, self._its_input:
            self._process = self._process or subprocess.Popen(self._argv, stdin=self._its_input, **self._options)
        socket.send_fds(self._requests, [b"."], descriptors)

    def close(self):
        self._its_input.close()
        self._requests.close()
        if self._process:
            self._process.wait()


class _Fork(subprocess.Popen):
    """`Popen` makes the pipes and talks over them as ever. Only starting and waiting go through the parent."""

    def __init__(self, parent, program, arguments, **options):
        self._parent, self._program = parent, program
        self._reporting = threading.RLock()  # A store may poll its process from any thread, and in a signal handler.
        super().__init__(arguments, **options)

    def _execute_child(self, arguments, executable, preexec_fn, close_fds, pass_fds, cwd, env, *rest):
        # Each stream's pipe has an end for reading and one for writing. They are -1 if the stream is inherited.
        stdin, _, _, stdout, _, stderr = ends = rest[3:9]
        streams = [number if end == -1 else end for number, end in enumerate([stdin, stdout, stderr])]
        reading, writing = os.pipe()
        self._reports = open(reading, "rb", buffering=0)  # noqa: SIM115
        with tempfile.TemporaryFile() as orders, open(writing, "wb"):
            marshal.dump((self._program, arguments, os.path.abspath(cwd or "."), dict(env or os.environ)), orders)
            orders.seek(0)
            self._parent.ask([orders.fileno(), *streams, writing])
        self._close_pipe_fds(*ends)
        self.pid = int(self._reports.readline())

    def poll(self):
        with self._reporting:
            if self.returncode is None and _is_readable(self._reports, 0):
                with self._reports:
                    self.returncode = int(self._reports.readline())
        return self.returncode

    def wait(self, timeout=None):
        if self.poll() is None and not _is_readable(self._reports, timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()


def _is_readable(file, seconds):
    with selectors.PollSelector() as selector:
        selector.register(file, selectors.EVENT_READ)
        return bool(selector.select(seconds))
