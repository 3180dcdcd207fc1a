"""The `command` step type: runs a program, never through a shell, and reads its standard output."""

import asyncio
import codecs
import errno
import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fanfold.base.shape import NotJson
from fanfold.base.text import SIZE_LIMIT, end_of, parse_json, start_of
from fanfold.base.values import Json, encode, kind_of, printable
from fanfold.document import kinds
from fanfold.document.node_types import StepSettings
from fanfold.document.settings import optional, required
from fanfold.errors import StepError
from fanfold.steps.current import running_step
from fanfold.steps.processes.child import (
    SECONDS_TO_DIE,
    STATUS_LOST,
    STDERR_BYTES,
    Child,
    describe_exit,
    inherited_environment,
)
from fanfold.steps.processes.reaper import Reaper
from fanfold.steps.settings import BadSetting, as_text, optional_path, value_or
from fanfold.steps.types import StepType

_QUOTE_LENGTH = 4000
_SECONDS_FOR_LATE_OUTPUT = 1
"""How long a command's children, such as a `tee`, may go on writing after it has exited."""
_SHORTAGES = frozenset({errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ETXTBSY})


@dataclass(slots=True)
class _Command:
    argv: list[str]
    stdin: bytes | None
    env: dict[str, str]
    cwd: Path
    parse: str

    def __str__(self) -> str:
        return f"'{start_of(self.argv[0], 200)}'"


class CommandStep(StepType):
    class Settings(StepSettings):
        """Runs a program, without a shell, and gives its standard output."""

        argv: kinds.Argv = required("The program and its arguments, as a list.")
        stdin: kinds.Value = optional("What to write to its standard input.")
        env: kinds.Members = optional("Environment variables to add.")
        cwd: kinds.Path = optional("The folder to run it in.")
        parse: kinds.Parse = optional("How to read its standard output.", "text")

    def __init__(self) -> None:
        self._reaper = Reaper()
        self._children: set[Child] = set()

    async def run(self, settings: dict[str, Json], folder: Path) -> Json:
        """Make one attempt, and return the step's output or raise `StepError`."""
        try:
            command = _read_settings(settings, folder)
        except (BadSetting, UnicodeError) as error:
            raise _failure(str(error)) from None
        child = self._start(command)
        try:
            endings: list[asyncio.Future[Any]] = [child.exited, child.overflowed]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            if not child.drained.done() and not child.overflowed.done():
                await asyncio.wait([child.drained], timeout=_SECONDS_FOR_LATE_OUTPUT)
        finally:
            await self._end(child)
        return _output(command, child)

    async def close(self) -> None:
        self._reaper.close()
        if self._children:
            await asyncio.wait([child.exited for child in self._children], timeout=SECONDS_TO_DIE)

    def _start(self, command: _Command) -> Child:
        try:
            mark = self._reaper.new_mark()
            process = subprocess.Popen(
                command.argv,
                bufsize=0,
                stdin=subprocess.DEVNULL if command.stdin is None else subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=command.env | mark,
                cwd=command.cwd,
                start_new_session=True,  # Away from the terminal, whose Ctrl-C is for the engine alone.
            )
        except OSError as error:
            message = f"cannot start {command}: {_why_not_started(command, error)}"
            raise _failure(message, is_retryable=error.errno in _SHORTAGES) from None
        self._reaper.watch(process.pid, mark)
        child = Child(process, command.stdin or b"", _log_writer())
        self._children.add(child)
        return child

    async def _end(self, child: Child) -> None:
        """Leave nothing of a command running, even if this is cancelled in turn."""
        self._reaper.kill_soon(child.pid, asyncio.get_running_loop().call_soon)
        child.exited.add_done_callback(lambda _: self._release(child))
        await asyncio.wait([child.exited], timeout=SECONDS_TO_DIE)

    def _release(self, child: Child) -> None:
        child.close_pipes()
        self._children.remove(child)


def _log_writer() -> Callable[[bytes], None]:
    step, decode = running_step.get(None), codecs.getincrementaldecoder("utf-8")("replace").decode
    return lambda chunk: step.open_log().write("stderr", decode(chunk)) if step else None


def _read_settings(settings: dict[str, Json], folder: Path) -> _Command:
    argv = settings.get("argv")
    if not isinstance(argv, list) or not argv:
        raise BadSetting(
            "`argv` must be a list of a program and its arguments, such as [ls, -l], "
            f"but it is {'empty' if argv == [] else kind_of(argv)}"
        )
    if argv[0] == "":
        raise BadSetting("`argv[0]` is empty; it must name the program")
    cwd = Path(folder, optional_path(settings, "cwd") or "").absolute()
    env = inherited_environment()
    env["PWD"] = os.path.normpath(cwd)
    for name, value in value_or(settings, "env", {}).items():
        if not name or "=" in name or "\0" in name:
            raise BadSetting(f"{start_of(name, 80)!r} in `env` cannot be the name of a variable")
        env[name] = _word(value, f"env.{name}")
    parse = value_or(settings, "parse", "text").lower()
    if parse not in ("text", "lines", "json"):
        raise BadSetting("`parse` must be text, lines or json")
    stdin = None
    if "stdin" in settings:
        stdin = settings["stdin"].encode() if isinstance(settings["stdin"], str) else encode(settings["stdin"])
    return _Command([_word(word, f"argv[{n}]") for n, word in enumerate(argv)], stdin, env, cwd, parse)


def _word(value: Json, name: str) -> str:
    text = as_text(value, name)
    if "\0" in text:
        raise BadSetting(f"`{name}` holds a NUL character, which a program can be given only in `stdin`")
    return text


def _why_not_started(command: _Command, error: OSError) -> str:
    if not os.path.isdir(command.cwd):
        return f"there is no folder {command.cwd} to run it in; create it, or correct `cwd`"
    program = command.argv[0]
    if error.errno == errno.ENOENT:
        if os.path.isfile(command.cwd / program):
            return "its #! line names no program" if "/" in program else f"it is not on PATH; write ./{program}"
        if " " in program:
            return "there is no such program; no shell is used, so make each word its own entry of `argv`"
        return "there is no such program; install it, or give its path"
    fixes = {
        errno.EACCES: "; make it executable with chmod +x",
        errno.ENOEXEC: "; begin a script with a #! line",
        errno.E2BIG: "; pass large values in `stdin`",
        errno.EMFILE: "; lower the concurrency, or raise `ulimit -n`",
    }
    return f"{error.strerror}{fixes.get(error.errno or 0, '')}"


def _output(command: _Command, child: Child) -> Json:
    if child.overflowed.done():
        raise _failure(f"the output of {command} is larger than {SIZE_LIMIT}; have it write to a file")
    if (code := child.exited.result()) is None:
        raise _failure(f"{command} {STATUS_LOST}")  # It is not retried, since it may well have done its work.
    if code:
        said = child.stderr or child.stdout[-STDERR_BYTES:]
        quote = end_of(said.decode(errors="replace"), _QUOTE_LENGTH).strip()
        error = _failure(f"{command} {describe_exit(code)}" + (f": {quote}" if quote else ""), is_retryable=True)
        error.details["exit_code"] = code
        raise error
    try:
        text = child.stdout.decode()
        return parse_json(text) if command.parse == "json" else _lines(text) if command.parse == "lines" else text
    except UnicodeDecodeError as error:
        problem = f"is not UTF-8 text (byte {error.start}); have it write to a file"
    except NotJson as error:
        problem = error.reason
    raise _failure(f"the output of {command} {problem}")


def _lines(text: str) -> list[str]:
    # Not `splitlines`, which also breaks at characters that are data, such as U+2028.
    return [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")] if text else []


def _failure(message: str, *, is_retryable: bool = False) -> StepError:
    return StepError("CommandError", printable(message), is_retryable=is_retryable)
