"""Runs the `fanfold` command as a user would."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

PATIENCE_SECONDS = 60


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Folder:
    """A working folder in which to write files and run commands. Without `forks`, each is a fresh Python."""

    def __init__(self, path: Path, forks=None):
        self.path, self._forks = path, forks
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("FANFOLD_")}
        self._started = []

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def lines(self, name):
        path = self.path / name
        return path.read_text().splitlines() if path.exists() else []

    def start(self, *arguments, may_fork=False, **options):
        """A process that a test starts in order to signal it or to watch it is a fresh one."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {"cwd": self.path, "env": self.env, "text": True, **pipes, **options}
        arguments = list(map(str, arguments))
        if may_fork and self._forks and self._forks.can_start(**options):
            self._started.append(self._forks.fanfold(arguments, **options))
        else:
            self._started.append(subprocess.Popen([sys.executable, "-m", "fanfold", *arguments], **options))
        return self._started[-1]

    def finish(self, process, stdin=None):
        out, err = process.communicate(stdin, timeout=PATIENCE_SECONDS)
        return Finished(process.returncode, out, err)

    def fanfold(self, *arguments, stdin=None, **options):
        return self.finish(self.start(*arguments, may_fork=True, **options), stdin)

    def close(self):
        for process in self._started:
            with process:
                process.kill()


def wait_until(condition):
    """Poll until `condition()` gives something true, and return that."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.005)
    return found


def is_alive(pid):
    try:
        os.kill(pid, 0)
        with open(f"/proc/{pid}/stat") as stat:  # In a container, nothing may collect an orphan.
            return stat.read().rpartition(")")[2].split()[0] != "Z"
    except FileNotFoundError:
        return sys.platform != "linux"
    except ProcessLookupError:
        return False
