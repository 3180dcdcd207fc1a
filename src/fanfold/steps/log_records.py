"""Names the step in `logging`'s records, and carries a worker's records to the handlers in the engine's process."""

import functools
import json
import logging
import sys
from collections.abc import Callable, Iterator
from typing import Any

from fanfold.base.importing import without_private_names
from fanfold.steps.current import running_step

Levels = tuple[tuple[str, int], ...]

_OWN_LOGGER = "fanfold"
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "run_id", "address"} - {"msg", "exc_text", "stack_info"}


@functools.cache
def name_steps_in_records() -> None:
    """Give each record that a step makes a `run_id` and an `address`. No handler, filter or level is touched.

    A record factory will not do, since `logging` then raises for a call that has one of those names in its `extra`.
    """
    make_record = logging.Logger.makeRecord

    @functools.wraps(make_record)
    def make_named_record(logger: logging.Logger, /, *arguments: Any, **options: Any) -> logging.LogRecord:
        record = make_record(logger, *arguments, **options)
        if is_of_a_step(record):
            step = running_step.get()
            vars(record).setdefault("run_id", step.run_id)
            vars(record).setdefault("address", step.address)
        return record

    logging.Logger.makeRecord = make_named_record  # type: ignore[method-assign,assignment]


def is_of_a_step(record: logging.LogRecord) -> bool:
    """The engine's callbacks inherit the context of whichever step led to them, so its own records never count."""
    return record.name != _OWN_LOGGER and running_step.get(None) is not None


def line_of(record: logging.LogRecord) -> str:
    return f"{record.levelname} {without_private_names(record.name)}: {logging.Formatter().format(record)}\n"


def is_printed(record: logging.LogRecord) -> bool:
    """Whether a handler writes it to a standard stream, where it is kept like any print."""
    return any(
        getattr(handler, "stream", False) in (sys.stdout, sys.stderr) and record.levelno >= handler.level
        for _, handler in _handlers_of(record)
    )


def _handlers_of(record: logging.LogRecord) -> Iterator[tuple[str, logging.Handler]]:
    """Yield each with a name that is the same in every process that has set it up."""
    logger: logging.Logger | None = logging.getLogger(record.name)
    while logger is not None:
        for handler in logger.handlers:
            yield f"{logger.name} {type(handler).__name__}", handler
        logger = logger.parent if logger.propagate else None


# In a worker


class Forwarder(logging.Handler):
    def __init__(self, send: Callable[[str], None]) -> None:
        """`send` gets one line of ASCII for each record."""
        super().__init__()
        self._send = send
        self._adopted: Levels = ()

    def adopt(self, levels: Levels) -> None:
        name_steps_in_records()
        logging.root.addHandler(self)
        for name, level in ({name: logging.NOTSET for name, _ in self._adopted} | dict(levels)).items():
            logging.getLogger(name).setLevel(level)
        self._adopted = levels

    def emit(self, record: logging.LogRecord) -> None:
        try:
            logging.Formatter().format(record)  # This spells out its exception.
            fields = {name: _map_texts(value, str) for name, value in vars(record).items() if name != "message"}
            fields |= {"msg": record.message, "args": None, "exc_info": None}
            self._send(json.dumps([fields, [name for name, _ in _handlers_of(record)], is_printed(record)]))
        except Exception:
            self.handleError(record)


# In the engine's process


class Keeper(logging.Handler):
    """A handler that itself decides which records are kept with their attempts."""


def current_levels() -> Levels:
    known = list(logging.root.manager.loggerDict.values())
    loggers = [logging.root, *(each for each in known if isinstance(each, logging.Logger) and each.level)]
    return tuple((logger.name, logger.level) for logger in loggers)


def deliver(forwarded: str, mask: Callable[[str], str]) -> None:
    """Handle a worker's record. A handler that a module has also set up in the worker has had it already."""
    fields, served, was_printed = json.loads(forwarded)
    record = logging.makeLogRecord(
        {name: value if name in _STANDARD_FIELDS else _map_texts(value, mask) for name, value in fields.items()}
    )
    logger = logging.getLogger(record.name)
    if not logger.isEnabledFor(record.levelno) or not logger.filter(record):
        return
    handlers = list(_handlers_of(record))
    if not handlers and not was_printed and logging.lastResort:
        handlers = [("", logging.lastResort)]
    for name, handler in handlers:
        if record.levelno >= handler.level and name not in served and not (was_printed and isinstance(handler, Keeper)):
            handler.handle(record)
    if is_of_a_step(record) and not was_printed and not any(isinstance(each, Keeper) for _, each in handlers):
        running_step.get().open_log().write("records", line_of(record))


def _map_texts(value: object, change: Callable[[str], str]) -> Any:
    """Whatever JSON cannot hold counts as its text."""
    if isinstance(value, dict):
        return {change(str(key)): _map_texts(member, change) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_map_texts(member, change) for member in value]
    return value if isinstance(value, int | float | None) else change(str(value))
