"""Calling a function, and reading what it returns or raises."""

import asyncio
import datetime
import enum
import functools
import subprocess
import sys
import typing
import uuid
from collections import UserDict
from dataclasses import dataclass
from pathlib import Path

import pydantic
import pytest

from fanfold.base import limits
from fanfold.errors import Fatal, StepError
from fanfold.steps.python.arguments import Passing
from fanfold.steps.python.function import PythonFunction, step_error
from fanfold.steps.python.outputs import encode_output


@dataclass
class Point:
    x: int
    y: int = 0


class Trip(pydantic.BaseModel, strict=True):
    day: datetime.date
    stops: list[str] = []


class Colour(enum.Enum):
    RED = "red"


class Address(typing.TypedDict):
    city: str


def invoke(function, argument=None, by_keyword=False):
    return PythonFunction(function, Path()).invoke(argument, Passing(by_keyword))


def failure(function, argument=None, by_keyword=False):
    try:
        result = invoke(function, argument, by_keyword)
        if asyncio.iscoroutine(result):
            asyncio.run(result)
    except BaseException as exception:
        return step_error(exception)
    pytest.fail("nothing was raised")


def raising(exception):
    def step():
        raise exception

    return failure(step)


def forwarding(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def awaitable(function):
    @functools.wraps(function)
    async def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def plain(point: "Point", scale=1):
    return point.x * scale


async def coroutine(point: "Point", scale=1):
    return point.x * scale


class Plain:
    def __call__(self, point: "Point"):
        return point.x


class Coroutine:
    async def __call__(self, point: "Point"):
        return point.x


@pytest.mark.parametrize(
    ("function", "is_async"),
    [
        (plain, False),
        (coroutine, True),
        (functools.partial(plain, scale=1), False),
        (functools.partial(coroutine, scale=1), True),
        (Plain(), False),
        (Coroutine(), True),
        (Coroutine().__call__, True),
        (functools.partial(Coroutine()), True),
        (forwarding(plain), False),
        (forwarding(coroutine), True),
        (awaitable(plain), True),
    ],
)
def test_every_kind_of_callable(function, is_async):
    step = PythonFunction(function, Path())
    result = step.invoke({"x": 3}, Passing())
    assert step.is_async is is_async
    assert (asyncio.run(result) if is_async else result) == 3


def test_input_keywords_or_nothing():
    assert invoke(lambda value: value, {"a": 1}) == {"a": 1}
    assert invoke(lambda a, b=2: (a, b), {"a": 1}, True) == (1, 2)
    assert invoke(lambda: "none", 5) == "none"
    assert invoke(lambda *, a=1: a, 5) == 1
    assert invoke(max, [1, 2]) == 2
    assert invoke(Point, {"x": 1}, True) == Point(1)
    assert "must be an object" in failure(plain, [1], True).message


@pytest.mark.parametrize(
    ("hint", "given", "expected"),
    [
        (Point, {"x": "1"}, Point(1)),
        (list[Point], [{"x": 1}], [Point(1)]),
        (Point | None, None, None),
        ("dict[str, list[Point | None]]", {"a": [{"x": 1}, None]}, {"a": [Point(1), None]}),
        (typing.Annotated[Point, "a note"], {"x": 1}, Point(1)),
        (typing.NewType("Origin", Point), {"x": 1}, Point(1)),
        (Trip, {"day": "2020-01-02"}, Trip(day=datetime.date(2020, 1, 2))),
        (Point | Trip, {"day": "2020-01-02"}, Trip(day=datetime.date(2020, 1, 2))),
        (Address, {"city": "Oslo"}, {"city": "Oslo"}),
        (datetime.datetime, "2020-01-02T03:04:05", datetime.datetime(2020, 1, 2, 3, 4, 5)),
        (uuid.UUID, str(uuid.UUID(int=1)), uuid.UUID(int=1)),
        (Path, "a/b", Path("a/b")),
        (Colour, "red", Colour.RED),
        (tuple[int, str], [1, "a"], (1, "a")),
        (int, "5", 5),
        (int, ["left alone"], ["left alone"]),
        ("NotDefined", {"x": 1}, {"x": 1}),
    ],
)
def test_arguments_are_rebuilt(hint, given, expected):
    def one(value: hint):
        return value

    def many(**values: hint):
        return values

    assert invoke(one, given) == invoke(one, {"value": given}, True) == expected
    assert invoke(many, {"a": given}, True) == {"a": expected}


def test_an_argument_that_does_not_fit_names_the_field():
    def step(points: list[Point]): ...

    error = failure(step, [{"x": 1}, {"x": "far"}, {}])
    assert (error.type, error.is_retryable) == ("ValidationError", False)
    assert "points[1].x" in error.message and '"far"' in error.message
    assert "points[2].x: Field required" in error.message


def test_a_type_that_cannot_be_rebuilt_matters_only_when_it_is_passed():
    @dataclass
    class Broken:
        part: "Undefined"  # noqa: F821

    def step(name, broken: Broken = None):
        return name

    assert invoke(step, "fine") == "fine"
    error = failure(step, {"name": "", "broken": {"part": 1}}, True)
    assert "argument 'broken' cannot be rebuilt" in error.message and "Undefined" in error.message
    assert not error.is_retryable


def test_plain_annotations_import_no_heavy_library():
    script = """
import sys, typing
import fanfold.steps.python.function
def step(rows: list[dict[str, typing.Any]], limit: "int | None" = None): ...
fanfold.steps.python.function.PythonFunction(step, None).invoke([], fanfold.steps.python.function.Passing())
print({"pydantic", "aiohttp"} & set(sys.modules))
fanfold.load({"nodes": {"get": {"type": "http", "url": "http://127.0.0.1/"}}})
print({"aiohttp"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\nset()\n"


def test_the_traceback_has_the_users_frames_and_causes_only():
    async def step(row):
        try:
            await asyncio.to_thread(lambda: row["id"])
        except KeyError as cause:
            raise ValueError("bad row") from cause

    error = failure(step, {})
    assert (error.type, error.message, error.is_retryable) == ("ValueError", "bad row", True)
    assert isinstance(error.exception, ValueError)
    assert "KeyError: 'id'\n\nThe above exception was the direct cause" in error.traceback
    assert error.traceback.endswith('raise ValueError("bad row") from cause\nValueError: bad row\n')
    assert error.traceback.count("File ") == error.traceback.count(f'File "{__file__}"')


def test_fatal_is_final_and_exit_is_ordinary():
    class Banned(Fatal): ...

    assert (raising(Banned("no")).type, raising(Banned("no")).is_retryable) == ("Banned", False)
    error = failure(sys.exit, 3)
    assert (error.type, error.is_retryable) == ("SystemExit", True)
    assert "sys.exit(3)" in error.message


def test_a_group_shows_its_members():
    error = raising(ExceptionGroup("tasks", [OSError("disk"), Fatal("stop")]))
    assert "OSError: disk" in error.message and "Fatal: stop" in error.traceback
    assert not error.is_retryable


def test_awkward_exceptions_still_give_a_bounded_printable_error():
    class Mute(Exception):
        def __str__(self):
            raise RuntimeError

    def recurse(value):
        recurse(value)

    circular = ValueError("a")
    circular.__cause__ = circular
    noted = ValueError("\udcff" * 10**6)
    noted.add_note("a note")
    for error in [failure(recurse), *map(raising, [Mute(), KeyError(), circular, noted])]:
        assert 0 < len(error.message.encode()) < 30_000
        assert 0 < len(error.traceback.encode()) < 30_000


@pytest.mark.parametrize("decorate", [lambda function: function, forwarding, awaitable])
def test_wrong_arguments_say_how_to_pass_them(decorate):
    def add(a, b): ...

    try:
        result = PythonFunction(decorate(add), Path()).invoke(1, Passing())
        result.send(None)
    except TypeError as exception:
        exception.__traceback__ = exception.__traceback__.tb_next  # This frame stands for the runner's.
        error = step_error(exception)
    assert "missing 1 required" in error.message and "`args`" in error.message
    assert not error.is_retryable


def test_a_wrong_call_inside_the_function_is_not_blamed_on_args():
    with pytest.raises(TypeError) as caught:
        invoke(lambda value: plain())
    caught.value.__traceback__ = caught.value.__traceback__.tb_next.tb_next
    assert "`args`" not in step_error(caught.value).message


@pytest.mark.parametrize(
    ("given", "expected"), [(2, 2.0), ("2", 2.0), ("soon", None), (True, None), (float("nan"), None)]
)
def test_retry_after(given, expected):
    exception = OSError("busy")
    exception.retry_after = given
    assert raising(exception).retry_after == expected


def test_output_becomes_json():
    assert encode_output({"p": (Point(1), Path("a"))})[0] == b'{"p":[{"x":1,"y":0},"a"]}'


def test_output_that_cannot_travel_is_refused():
    class Closed(UserDict):
        def __iter__(self):
            raise OSError("the shelf is closed")

    for value, expected in [
        ({"rows": [1, {"price": float("nan")}]}, "output.rows[1].price is NaN"),
        ({"tags": 1j}, "output.tags is of type complex"),
        ("x" * limits.OUTPUT_BYTES, "64 MB"),
        (Closed(), "cannot be turned into JSON"),
    ]:
        with pytest.raises(StepError) as caught:
            encode_output(value)
        assert expected in caught.value.message and not caught.value.is_retryable
