"""Gives what steps print and log to their attempts. Only a command does this, since it owns its process."""

import io
import logging
import sys
import sysconfig
import time
from dataclasses import dataclass
from typing import Any, Literal, TextIO

from fanfold.cli.programs import capture_programs
from fanfold.steps.current import running_step
from fanfold.steps.log_records import Keeper, is_of_a_step, is_printed, line_of
from fanfold.steps.logs import is_passing_on, pass_on
from fanfold.steps.secrets import ALL_SECRETS

LogLevel = Literal["debug", "info", "warning", "error"]


class Capture(io.FileIO):
    """Lies under `sys.stdout` and `sys.stderr`, which write through, so each write comes in its writer's context."""

    def __init__(self) -> None:
        super().__init__(sys.stderr.fileno(), "w", closefd=False)
        self.screen: TextIO = sys.stderr
        """Where text is shown."""

    def write(self, data: Any) -> int:
        text = bytes(data).decode(errors="backslashreplace")
        if is_passing_on.get():
            self._show(text)
        elif step := running_step.get(None):
            step.open_log().write("prints", text, self._show)
        else:  # It may come from a thread that a step has started.
            self._show(ALL_SECRETS.mask_text(text))
        return len(data)

    def flush(self) -> None:
        if not is_passing_on.get() and (step := running_step.get(None)) and step.log:
            step.log.write("prints", "", self._show, is_urgent=True)  # It may be a prompt.
        self.screen.flush()

    def _show(self, text: str) -> None:
        self.screen.write(text)


@dataclass(frozen=True)
class _Heading:
    """Shows a record behind itself. Equal ones are one channel to a `Log`."""

    text: str
    has_time: bool

    def __call__(self, line: str) -> None:
        pass_on("stderr", f"{time.strftime('%Y-%m-%d %H:%M:%S ') if self.has_time else ''}{self.text}{line}")


class _Handler(Keeper):
    def __init__(self, shown_level: int, is_server: bool) -> None:
        super().__init__()
        self._shown_level, self._is_server = shown_level, is_server

    def emit(self, record: logging.LogRecord) -> None:
        is_shown = record.levelno >= self._shown_level
        if not (is_shown or record.levelno >= logging.WARNING or _is_the_user_s(record)) or is_printed(record):
            return
        try:
            if is_of_a_step(record):
                step = running_step.get()
                place = f"{step.run_id} {step.address} " if self._is_server else f"{step.address} "
                step.open_log().write(
                    "records", line_of(record), _Heading(place, self._is_server) if is_shown else None
                )
            elif is_shown:
                heading = _Heading(f"{record.levelname} " if self._is_server else "", self._is_server)
                heading(ALL_SECRETS.mask_text(f"{self.format(record)}\n"))
        except Exception:
            self.handleError(record)


def _is_the_user_s(record: logging.LogRecord) -> bool:
    is_installed = "-packages/" in record.pathname or record.pathname.startswith(sysconfig.get_config_var("LIBDEST"))
    return record.name == "root" or not is_installed


def capture_logs(level: LogLevel | None, is_server: bool = False) -> Capture:
    """Whatever is shown is kept. So are all warnings, and the `info` of code that is not an installed library's."""
    capture = Capture()
    sys.stdout = sys.stderr = io.TextIOWrapper(capture, "utf-8", "backslashreplace", write_through=True)
    capture_programs()
    shown_level = logging.getLevelNamesMapping()[(level or "warning").upper()]
    handler = _Handler(shown_level, is_server)
    logging.root.addHandler(handler)
    logging.root.setLevel(min(shown_level, logging.INFO))
    logging.getLogger("fanfold").setLevel(shown_level)
    if level is None and not is_server:
        _make_way_for_basic_config(handler)
    return capture


def _make_way_for_basic_config(handler: logging.Handler) -> None:
    """`logging.basicConfig` does nothing once there is a handler, and a step's module may count on it."""
    basic_config = logging.basicConfig

    def configure(**options: Any) -> None:
        logging.root.removeHandler(handler)
        options.setdefault("level", logging.WARNING)
        basic_config(**options)
        logging.root.addHandler(handler)

    logging.basicConfig = configure
