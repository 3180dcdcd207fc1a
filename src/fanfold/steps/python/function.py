"""A `python` step's function: finding it, calling it, and reading what it returned or raised."""

import contextlib
import functools
import inspect
import opcode
import os
import re
import sys
import typing
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, NoReturn

from fanfold.base.fixed_data import name_of
from fanfold.base.forms import is_record, members_of, shown_form
from fanfold.base.importing import import_beside
from fanfold.base.values import Json, kind_of
from fanfold.document.callables import real_name
from fanfold.errors import Fatal, StepError, Stop, did_you_mean
from fanfold.steps.python.arguments import Parameter, Passing
from fanfold.steps.python.tracebacks import format_traceback, message_of, own_frames
from fanfold.steps.retry_after import status_in_exception, wait_in_exception

_WRONG_ARGUMENTS = re.compile(
    r"\(\) (missing \d+ required|takes .*argument|got an unexpected keyword|got multiple values|got some pos)"
)
_HOW_TO_PASS_ARGUMENTS = (
    "A function gets $input as its one argument; to pass arguments by name, "
    'give the node `args`, such as args: {name: "{{ $input.name }}"}'
)
_FORWARDS_ARGUMENTS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_MOST_WRAPPERS = 100
_UNANNOTATED = Parameter("value")


class PythonFunction:
    """A user's function, with all that can be known about calling it worked out once."""

    def __init__(self, call: str | Callable[..., Any], folder: Path) -> None:
        self.function = find_function(call, folder) if isinstance(call, str) else call
        self.is_async = any(map(inspect.iscoroutinefunction, _layers(self.function)))
        signature = signature_of(self.function)
        declared = list(signature.parameters.values()) if signature else []
        self._takes_input = not signature or any(p.kind is not p.KEYWORD_ONLY or p.default is p.empty for p in declared)
        self._converts_for_itself = any(p.annotation is Passing for p in declared)
        """The step behind `Flow.reduce` asks for the `Passing`, as it converts for the function that it calls."""
        self._named = {p.name: Parameter(p.name, p.annotation) for p in declared}
        self._in_order = [self._named[p.name] for p in declared if p.kind <= p.VAR_POSITIONAL]
        self._others = next((self._named[p.name] for p in declared if p.kind is p.VAR_KEYWORD), _UNANNOTATED)

    @property
    def never_waits(self) -> bool:
        """Whether it is an `async def` with no `await`, `async with` or `async for`, each of which makes it yield."""
        function = self.function.func if type(self.function) is functools.partial else self.function
        function = function.__func__ if type(function) is MethodType else function
        if type(function) is not FunctionType or not function.__code__.co_flags & inspect.CO_COROUTINE:
            return False
        return opcode.opmap["YIELD_VALUE"] not in function.__code__.co_code[::2]

    def parameter_at(self, position: int) -> Parameter:
        """The last one also stands for those after it, as `*values` does."""
        return self._in_order[min(position, len(self._in_order) - 1)] if self._in_order else _UNANNOTATED

    def caller(self, passing: Passing) -> Callable[[Json], Any]:
        """Return `invoke` for one way of passing the argument. Mostly that is the function itself."""
        function, parameter = self.function, self.parameter_at(0)
        if passing.by_keyword or not self._takes_input:
            return functools.partial(self.invoke, passing=passing)
        if not parameter.may_convert(passing):
            return function
        fitting = parameter.hint.fitting_scalars
        return lambda value: function(value if type(value) in fitting else parameter.convert(value, passing))

    def invoke(self, argument: Any, passing: Passing) -> Any:
        """Call the function, which may change `argument`, and return whatever it does."""
        if self._converts_for_itself:
            return self.function(**argument, passing=passing)
        if passing.by_keyword:
            return self.function(**self.converted(argument, passing))
        return self.function(self.converted(argument, passing)) if self._takes_input else self.function()

    def converted(self, argument: Any, passing: Passing) -> Any:
        """Return the argument, or the keyword arguments, as the function is to get them."""
        if not passing.by_keyword:
            return self.parameter_at(0).convert(argument, passing)
        if is_record(argument):
            argument = members_of(argument)
        if not isinstance(argument, dict):
            message = f"`args` must be an object of names and values, but it is {kind_of(shown_form(argument))}"
            raise StepError("TypeError", message, is_retryable=False)
        return {
            name: self._named.get(name, self._others).convert(value, passing, name) for name, value in argument.items()
        }

    def call_in_order(self, values: dict[str, Any], passing: Passing) -> Any:
        return self.function(
            *(self.parameter_at(at).convert(value, passing, name) for at, (name, value) in enumerate(values.items()))
        )


def signature_of(function: Any) -> inspect.Signature | None:
    """Return a signature whose annotations are evaluated. One that is missing, or cannot be, is `Any`."""
    options: dict[str, Any] = {}
    if sys.version_info >= (3, 14):  # From here on, reading a signature evaluates its annotations.
        from annotationlib import Format

        options["annotation_format"] = Format.FORWARDREF
    try:
        signature = inspect.signature(function, **options)
    except (TypeError, ValueError):  # Many built-in functions have no signature.
        return None
    *_, innermost = _layers(function)
    namespace = _namespace(innermost)
    parameters = [
        each.replace(annotation=_evaluated(each.annotation, namespace, is_optional=each.default is None))
        for each in signature.parameters.values()
    ]
    returned = innermost if isinstance(innermost, type) else _evaluated(signature.return_annotation, namespace)
    if isinstance(origin := typing.get_origin(returned), type) and issubclass(origin, Awaitable):
        returned = (Any, *typing.get_args(returned))[-1]
    return signature.replace(parameters=parameters, return_annotation=returned)


def returned_hint(function: Any) -> Any:
    signature = signature_of(function)
    return signature.return_annotation if signature else function if isinstance(function, type) else Any


class NotBegun(StepError):
    """Ends an attempt that was recalled before its call began. It is no failure, and is not recorded."""

    def __init__(self) -> None:
        super().__init__("NotBegun", "")  # With no message there is nothing to mask, so it stays what it is.


def step_error(exception: BaseException) -> StepError:
    """Describe what a function raised. A `StepError` is returned as it is."""
    if isinstance(exception, StepError):
        return exception
    name = type(exception).__name__
    message = message_of(exception)
    is_retryable = not isinstance(exception, Fatal)
    classes = [name for each in _members(exception) for name in map(class_name, type(each).__mro__)]
    if isinstance(exception, SystemExit):
        message = f"the code called sys.exit({message}); return a value or raise an exception instead"
    elif isinstance(exception, BaseExceptionGroup):
        first = exception.exceptions[0]
        message += f"; the first is {type(first).__name__}: {message_of(first)}"
        message = next((message_of(each) for each in _members(exception) if isinstance(each, Stop)), message)
        is_retryable = exception.subgroup(Fatal) is None
    elif isinstance(exception, TypeError) and _was_called_wrongly(exception, message):
        message += f". {_HOW_TO_PASS_ARGUMENTS}"
        is_retryable = False
    return StepError(
        name,
        message or f"{name} was raised without a message",
        traceback=format_traceback(exception),
        is_retryable=is_retryable,
        retry_after=wait_in_exception(exception),
        status=status_in_exception(exception),
        classes=list(dict.fromkeys(classes)),
        exception=exception,
    )


def class_name(kind: type) -> str:
    """Return `module:Name`, which is the same for a script's class as for that of the module."""
    return f"{name_of(kind).removesuffix(f'.{kind.__qualname__}')}:{kind.__name__}"


def _members(exception: BaseException) -> Iterator[BaseException]:
    yield exception
    for member in exception.exceptions if isinstance(exception, BaseExceptionGroup) else ():
        yield from _members(member)


def end_fork(exception: BaseException | None) -> NoReturn:
    """End a copy of this process that a step has forked and that has left the step, as a plain program would end."""
    status = 0
    if isinstance(exception, SystemExit) and isinstance(exception.code, int | None):
        status = exception.code or 0
    elif exception is not None:
        status = 1
        print(format_traceback(exception), end="", file=sys.stderr)
    with contextlib.suppress(Exception):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)


def final_error(exception: BaseException, context: str) -> StepError:
    error = step_error(exception)
    error.message = f"{context}: {error.message}"
    error.is_retryable = False
    return error


def _was_called_wrongly(exception: TypeError, message: str) -> bool:
    """Tell a call that never got past the function's decorators from a mistake inside it."""
    return bool(_WRONG_ARGUMENTS.search(message)) and all(
        code.co_flags & _FORWARDS_ARGUMENTS == _FORWARDS_ARGUMENTS for code, _ in own_frames(exception)
    )


def find_function(call: str, folder: Path) -> Callable[..., Any]:
    module_name, _, path = real_name(call).partition(":")
    if not path or not all(re.fullmatch(r"[\w-]+", part) for part in f"{module_name}.{path}".split(".")):
        message = f"'{call}' does not name a function; write module:function, such as steps:fetch"
        raise StepError("ValueError", message, is_retryable=False)
    found = _import(module_name, folder)
    for name in path.split("."):
        try:
            found = getattr(found, name)
        except AttributeError:
            choices = [choice for choice in dir(found) if not choice.startswith("__")]
            fix = did_you_mean(name, choices) or "define it there, or correct `call`"
            place = getattr(found, "__file__", None) or call.rpartition(name)[0].rstrip(".:")
            message = f"cannot call '{call}': {place} has no '{name}'; {fix}"
            raise StepError("AttributeError", message, is_retryable=False) from None
        except Exception as exception:  # A property, or a module's `__getattr__`, runs the user's code.
            raise final_error(exception, f"cannot call '{call}'") from None
    if not callable(found):
        message = f"cannot call '{call}': it is of type {type(found).__name__}, not a function"
        raise StepError("TypeError", message, is_retryable=False)
    function: Callable[..., Any] = found
    return function


def _import(name: str, folder: Path) -> Any:
    try:
        return import_beside(name, folder)
    except (Exception, SystemExit) as exception:
        if isinstance(exception, ModuleNotFoundError) and not own_frames(exception):
            fix = _module_fix(name, folder)
            message = f"there is no module '{name}' in {folder}, and none is installed; {fix}"
            raise StepError("ModuleNotFoundError", message, is_retryable=False) from None
        raise final_error(exception, f"importing '{name}' failed") from None


def _module_fix(name: str, folder: Path) -> str:
    if name.endswith(".py"):
        return "leave out the .py"
    nearest = did_you_mean(name, (file.stem for file in folder.glob("*.py")))
    return nearest or f"put {name.replace('.', '/')}.py there"


def _layers(function: Any) -> Iterator[Any]:
    """Yield a callable and each one that it stands for, down to the code that the user wrote."""
    for _ in range(_MOST_WRAPPERS):
        yield function
        is_object = not inspect.isroutine(function) and not isinstance(function, type)
        if isinstance(function, functools.partial):
            function = function.func
        elif hasattr(function, "__wrapped__"):
            if is_object:
                yield function.__call__
            function = function.__wrapped__
        elif is_object:
            function = function.__call__
        else:
            return


def _evaluated(annotation: Any, namespace: dict[str, Any], is_optional: bool = False) -> Any:
    if annotation is inspect.Parameter.empty:
        return Any
    try:
        holder = SimpleNamespace(__annotations__={"hint": annotation})
        hint = typing.get_type_hints(holder, namespace, include_extras=True)["hint"]
        return hint | None if is_optional else hint
    except Exception:  # An annotation may be any text, or a name that only a type checker imports.
        return Any


def _namespace(function: Any) -> dict[str, Any]:
    module = sys.modules.get(getattr(function, "__module__", ""))
    return getattr(function, "__globals__", None) or getattr(module, "__dict__", {})
