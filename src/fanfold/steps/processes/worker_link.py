"""The engine's side of one worker: the calls that it has been given, and taking back those that it has not begun.

With each call goes a *permit*, through a pipe that both sides can read. The worker makes a call only if it gets the
permit, so whoever reads that first has the call. This needs no answer from the worker, which may be hung or dead.
The call that has it load a function is its own from the first, or code that kills workers as it loads would go round
for ever.
"""

import asyncio
import contextlib
import itertools
import os
import pickle
import signal
import sys
import weakref
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from fanfold.base.pickling import Pickler
from fanfold.errors import StepError
from fanfold.steps.log_records import current_levels
from fanfold.steps.processes import messages
from fanfold.steps.processes.channel import Channel
from fanfold.steps.processes.child import describe_exit, inherited_environment
from fanfold.steps.processes.prints import RECORD_MARK, Prints

_BULKY_BYTES = 16 * 1024

_function_numbers = itertools.count(1)


class ProcessFunction:
    """A function as workers get it: a name for them to import, or a callable that is pickled now."""

    def __init__(self, call: str | Callable[..., Any], folder: Path, has_short_timeout: bool = False) -> None:
        self.number = next(_function_numbers)
        self.has_short_timeout = has_short_timeout
        self.folder = os.path.abspath(folder)
        self.pickler = Pickler(folder)
        self.call: str | bytes
        if isinstance(call, str):
            self.call = call
        else:
            from fanfold.steps.processes import pickling  # cloudpickle loads slowly.

            self.call = pickling.dumps(call)


@dataclass(slots=True, eq=False)
class Call:
    function: ProcessFunction
    body: bytes
    context: Context
    on_start: Callable[[], None]
    answered: asyncio.Future[None]
    """It is cancelled if the call is no longer wanted."""
    reply: tuple[bytes, bytes] | None = None
    worker: "WorkerLink | None" = None

    def answer(self, kind: bytes, body: bytes) -> None:
        self.reply, self.worker = (kind, body), None
        if not self.answered.done():
            self.answered.set_result(None)


class Owner(Protocol):
    def call_ended(self, seconds: float) -> None: ...

    def put_back(self, calls: list[Call]) -> None: ...


class WorkerLink(Channel):
    def __init__(self, owner: Owner, mark: dict[str, str]) -> None:
        self.calls: dict[int, Call] = {}
        """Those that are unanswered, by their numbers, in the order in which it makes them."""
        self.busy_since = 0.0
        """When it was last seen to go on to another call."""
        self.alone_until = 0.0
        """When its queue was last expected to run out."""
        self._owner, self._mark = owner, mark
        self._functions: weakref.WeakSet[ProcessFunction] = weakref.WeakSet()
        """Those that it has loaded, and that the engine still holds."""
        self._is_loading = False
        self._unsent_calls: list[int] = []
        self._bytes_at_last_look = 0
        self._is_bulky = False
        with contextlib.ExitStack() as opened:
            self._permits_out, self._permits_in = os.pipe()
            opened.callback(os.close, self._permits_out)
            opened.callback(os.close, self._permits_in)
            os.set_blocking(self._permits_out, False)
            module, environment = "fanfold.steps.processes.worker", inherited_environment() | mark
            prints = Prints(self._on_begin, self._context_of)
            super().__init__(module, environment, prints, _interpreter_options(), _import_path(), [self._permits_out])
            self._opened.push(opened.pop_all())

    def has_room_for(self, call: Call, most: int) -> bool:
        """Only an idle worker loads a function, and no call is queued behind that."""
        return not self.calls or (len(self.calls) < most and not self._is_loading and call.function in self._functions)

    def give(self, call: Call) -> None:
        """Call `send_calls` afterwards."""
        number = next(self.numbers)
        if call.function in self._functions:
            self._unsent_calls.append(number)
        else:
            self.send(messages.LOAD, number, pickle.dumps(self._load_of(call.function)))
            self._is_loading = True
        if not self.calls:
            self.busy_since = self._loop.time()
        self.calls[number], call.worker = call, self

    def send_calls(self) -> None:
        if numbers := self._unsent_calls:
            self._unsent_calls = []
            os.write(self._permits_in, b"".join(map(messages.PERMIT.pack, numbers)))
            self._send_packed(b"".join([messages.pack(messages.CALL, each, self.calls[each].body) for each in numbers]))

    def take_back(self) -> None:
        """Give the owner the calls that have not begun. That leaves at most one, and no other can begin."""
        with contextlib.suppress(BlockingIOError):
            permits = os.read(self._permits_out, messages.READ_BYTES)
            calls = [self.calls.pop(number) for (number,) in messages.PERMIT.iter_unpack(permits)]
            for call in calls:
                call.worker = None
            self._owner.put_back(calls)
        while self._read():
            pass

    def look(self) -> None:
        """Hear what it has said and printed."""
        self._read()
        self._prints.pass_on()
        heard = self._bytes_read + self._prints.characters_read
        self._is_bulky, self._bytes_at_last_look = heard - self._bytes_at_last_look > _BULKY_BYTES, heard

    def leave_alone(self, is_wanted: bool) -> None:
        """Say whether it can do without being heard before the next `look`.

        But its socket and its pipes must not fill up meanwhile, and a call that has ended must not seem to time out.
        """
        is_urgent = self._is_bulky or any(call.function.has_short_timeout for call in self.calls.values())
        self._listen(is_urgent or not is_wanted)

    def _load_of(self, function: ProcessFunction) -> messages.Load:
        return messages.Load(
            number=function.number,
            call=function.call,
            folder=function.folder,
            still_used=[each.number for each in self._functions],
            path=_import_path(),
            argv=sys.argv,
            working_folder=os.getcwd(),
            environment=inherited_environment() | self._mark,
            log_levels=current_levels(),
            record_mark=RECORD_MARK,
        )

    def _on_begin(self, number: int) -> None:
        if (call := self.calls.get(number)) and not (self._is_loading or call.answered.done()):
            call.on_start()

    def _context_of(self, number: int) -> Context:
        return self.calls[number].context if number in self.calls else Context()

    def _deliver(self, kind: bytes, number: int, body: bytes) -> None:
        call, was_loading = self.calls[number], self._is_loading
        self._is_loading, self.busy_since = False, self._loop.time()
        if was_loading and kind == messages.OUTPUT:
            self._functions.add(call.function)
            if not call.answered.done():
                self.send(messages.CALL, number, call.body)
        else:
            del self.calls[number]
            call.answer(kind, body[messages.SECONDS.size :])
            self._owner.call_ended(*messages.SECONDS.unpack_from(body))

    def _fail_the_rest(self) -> None:
        self.take_back()
        while self.calls:
            self.calls.popitem()[1].answer(messages.ERROR, self._describe_exit(_exit_error))


def _import_path() -> list[str]:
    return [entry for entry in sys.path if isinstance(entry, str)]  # Python ignores any other.


def _interpreter_options() -> list[str]:
    """Return the options that make a worker's interpreter behave like the engine's."""
    flags = sys.flags
    options = ["-O"] * flags.optimize + ["-B"] * sys.dont_write_bytecode
    options += ["-E"] * flags.ignore_environment + ["-s"] * flags.no_user_site
    return [*options, f"-Xutf8={flags.utf8_mode}", *(f"-W{option}" for option in sys.warnoptions)]


def _exit_error(code: int) -> StepError:
    message = f"the step's process {describe_exit(code)} before the function returned"
    if code == -signal.SIGKILL:
        message += "; the system may have run out of memory"
    return StepError("Crashed", message, {"exit_code": code})
