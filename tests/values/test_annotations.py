"""Annotations convert only what does not fit them already."""

import datetime
import enum
import typing
import uuid
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy
import pandas
import pydantic
import pytest
from support.flows import chain, mapped, python, run_timed

import fanfold
from fanfold import Flow, gather, join

DAY = datetime.date(2030, 1, 2)


@dataclass
class Approved:
    id: int


@dataclass
class Rejected:
    id: int


class Price(pydantic.BaseModel):
    cents: int

    @pydantic.field_validator("cents", mode="before")
    @classmethod
    def from_dollars(cls, dollars):
        return round(float(dollars) * 100)


@dataclass
class Parcel:
    name: str
    price: Price
    content: bytes


class Visit(typing.TypedDict):
    day: datetime.date
    guests: typing.NotRequired[int | None]


@dataclass
class Row:
    id: int
    count: int | None
    note: str | None


class Size(enum.Enum):
    SMALL = 1


class Rank(enum.IntEnum):
    FIRST = 1


class Colour(enum.StrEnum):
    RED = "red"


Level = Literal[1, 2]


@dataclass
class Ticket:
    level: Level | None
    size: Size
    code: str


class StrictTicket(pydantic.BaseModel, strict=True):
    level: Level = pydantic.Field(alias="Level")
    day: datetime.date
    size: Size


class Stars(pydantic.BaseModel):
    level: Level

    @pydantic.field_validator("level", mode="before")
    @classmethod
    def from_text(cls, text):
        return int(text.strip("*"))


def taking(hint):
    def take(value: hint):
        return repr(value)

    return take


def in_flow(hint, value):
    return run_timed(Flow.of(value).then(taking(hint)))[0]


def in_file(hint, value):
    return run_timed(chain(give=python(lambda: value), take=python(taking(hint))))[0]


PRICE = Price(cents=1.5)
SAME: Any = object()


@pytest.mark.parametrize("run", [in_flow, in_file])
@pytest.mark.parametrize(
    ("hint", "given", "expected"),
    [
        (int, "5", 5),
        (float, "1.5", 1.5),
        (bool, "false", False),
        (int | float | None, "1.5", 1.5),
        (float | int, "9007199254740993", 9007199254740993),
        (Level, "2", 2),
        (Level, 3, SAME),
        (Literal[True], "true", True),
        (Literal["1", 1], "1", SAME),
        (Literal["a"], "b", SAME),
        (Literal["auto"] | Level | None, "1", 1),
        (Literal[1, None], "", None),
        (Level | str, "1", SAME),
        (Annotated[Level, "how urgent"], "1", 1),
        (typing.NewType("Urgency", Level), "1", 1),
        (Annotated[typing.NewType("Count", int), "of guests"], "1", 1),
        (dict[Level, list[Level]], {"1": ["2", 1]}, {1: [2, 1]}),
        (dict[Level, tuple[Level, datetime.date]], {"1": ["2", "2030-01-02"]}, {1: (2, DAY)}),
        (Size, "1", Size.SMALL),
        (Rank | None, "1", Rank.FIRST),
        (Literal[Size.SMALL], 1, Size.SMALL),
        (Literal[Rank.FIRST], "1", Rank.FIRST),
        (Literal[Colour.RED], "red", Colour.RED),
        (list[Ticket], [{"level": "1", "size": "1", "code": "1"}], [Ticket(1, Size.SMALL, "1")]),
        (
            StrictTicket,
            {"Level": "1", "day": "2030-01-02", "size": "1"},
            StrictTicket(Level=1, day=DAY, size=Size.SMALL),
        ),
        (Stars, {"level": "1"}, Stars(level="1*")),
        (int | str, "5", SAME),
        (int, None, SAME),
        (int, 1.5, SAME),
        (float, 1, SAME),
        (str, 5, SAME),
        (list[int], "12", SAME),
        (list[int], ["1", 2, None], [1, 2, None]),
        (dict[str, int | None], {"a": "1", "b": ""}, {"a": 1, "b": None}),
        (Visit, {"day": DAY, "guests": "2"}, {"day": DAY, "guests": 2}),
        (Price, PRICE, SAME),
        (Approved | Rejected, Rejected(1), SAME),
        (Approved | dict[str, int], {"id": 1}, SAME),
        (Sequence[datetime.date], (DAY,), SAME),
        (Mapping[int, Decimal], OrderedDict({1: Decimal(2)}), SAME),
        (set, {(1, 2)}, SAME),
        (str, b"abc", SAME),
        (Any, [b"abc", Decimal(1), {1: 2}], SAME),
        (numpy.ndarray, numpy.arange(2), SAME),
        (Decimal, "1.10", Decimal("1.10")),
        (list[Price], [PRICE, {"cents": 1.5}], [PRICE, PRICE]),
        (list[Price] | None, (PRICE,), [PRICE]),
        (tuple[Price, datetime.date], [PRICE, "2030-01-02"], (PRICE, DAY)),
        (dict[Decimal, Price], {"1": PRICE}, {Decimal(1): PRICE}),
        (Parcel, {"name": Path("a"), "price": PRICE, "content": b"\xff"}, Parcel("a", PRICE, b"\xff")),
        (dict, Parcel("a", PRICE, b"\xff"), {"name": "a", "price": {"cents": 150}, "content": b"\xff"}),
        (dict[str, Any], PRICE, {"cents": 150}),
        (list[str], [Path("a"), DAY, uuid.UUID(int=0)], ["a", "2030-01-02", str(uuid.UUID(int=0))]),
        (list, (1, 2), [1, 2]),
        (int, numpy.int64(3), 3),
        (list[Approved], pandas.DataFrame({"id": [1]}), [Approved(1)]),
        (list[Visit], [{"day": "2030-01-02", "guests": "", "x": 1}], [{"day": DAY, "guests": None, "x": 1}]),
        (int | None, "", None),
        (Literal["a"] | None, "", None),
        (str | None, "", SAME),
        (Row, {"id": "1", "count": "", "note": ""}, Row(1, None, "")),
    ],
)
def test_what_a_function_gets(run, hint, given, expected):
    assert run(hint, given).output == repr(given if expected is SAME else expected)


@pytest.mark.parametrize(
    ("hint", "given", "from_file"),
    [
        (Approved, Rejected(1), Approved(1)),
        (list[Approved], [Rejected(1)], [Approved(1)]),
        (Any, (DAY, b"a", Approved(1)), ["2030-01-02", b"a", {"id": 1}]),
        (dict, {"a": Approved(1), (1, 2): Decimal(1)}, {"a": {"id": 1}, (1, 2): Decimal(1)}),
        (tuple[datetime.date, Any], (DAY, DAY), (DAY, "2030-01-02")),
    ],
)
def test_where_a_file_differs_from_a_flow(hint, given, from_file):
    assert (in_flow(hint, given).output, in_file(hint, given).output) == (repr(given), repr(from_file))


@pytest.mark.parametrize(
    ("hint", "given"),
    [(Level, "3"), (Level, ""), (Size, "small"), (list[Level], ["1", "x"]), (dict[Level, Size], {"1": 1, "01": 1})],
)
def test_text_that_is_none_of_the_choices_fails(hint, given):
    assert in_flow(hint, given).error.type == "ValidationError"


def test_a_member_that_does_not_fit_is_named():
    assert "value[1].id" in in_flow(list[Approved], [Approved(1), {"id": "x"}]).error.message


def test_empty_text_is_none_only_straight_from_a_table(folder):
    def note(row: Row):
        return row.note

    def notes(first: Row, second: Row):
        return first.note, second.note

    table = folder.write("rows.csv", "id,count,note\n1,,\n")
    lines = folder.write("rows.jsonl", '{"id": 1, "count": "", "note": ""}')
    assert run_timed(mapped(python(note), each={"file": str(table)}))[0].output == [None]
    rows = Flow.rows(table, Row)
    for flow, expected in [
        (rows, [Row(1, None, None)]),
        (rows.map(lambda row: row.note), [None]),
        (rows.reduce(lambda _, row: [row.note], 0), [None]),
        (Flow.rows(lines).map(note), [""]),
        (Flow.rows(table).each(lambda row: join(notes, row, row.then(dict))), [(None, "")]),
    ]:
        assert run_timed(flow)[0].output == expected


def test_a_declared_input_is_converted_and_a_steps_result_is_not():
    def reject(approved: Approved) -> Rejected:
        return Rejected(approved.id)

    def result(flow, value):
        return fanfold.run(flow, value, store="none").output

    given = Flow.input(Approved)
    assert result(gather(given, given.then(lambda each: vars(each))), {"id": 1}) == (Approved(1), {"id": 1})
    decided = Flow.input(list[Approved]).each(lambda one: one.branch(lambda each: each.id, lambda it: it.then(reject)))
    assert result(decided, [{"id": 0}, {"id": 1}]) == [Approved(0), Rejected(1)]

    def number(approved: Approved) -> int:
        return approved.id

    mixed = Flow.input(list[Approved]).each(lambda one: one.branch(number, lambda it: it.then(number)))
    assert result(mixed, [{"id": 0}, {"id": 1}]) == [Approved(0), 1]


def test_keys_that_would_become_one_fail_the_step():
    def keys(names: dict[int, str]) -> list[int]:
        return list(names)

    apart, merged = fanfold.map(keys, [{"1": "a", "2": "b"}, {"1": "a", "01": "b"}], return_exceptions=True)
    assert apart == [1, 2]
    assert "two keys of names would become one" in str(merged)


def test_a_cell_is_read_as_the_number_that_is_asked_for_or_fails(folder):
    def double(n: int) -> int:
        return n * 2

    def doubled(cells):
        table = folder.write("numbers.csv", f"id,n\n{cells}\n")
        return run_timed(mapped(python(double, args={"n": "{{ $item.n }}"}), each={"file": str(table)}))[0]

    assert doubled("a,5").output == [10]
    assert {doubled(cells).error.type for cells in ("a,five", "a,5.5", "a,")} == {"ValidationError"}
    assert fanfold.map(double, ["5", 6], store="none") == [10, 12]
