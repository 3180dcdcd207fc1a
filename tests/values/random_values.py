"""Random nested values of all the types that must arrive as they were, and a strict description of one."""

import collections
import dataclasses
import datetime
import enum
import math
import os
import uuid
import zoneinfo
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy
import pandas
import pydantic


def note_validation():
    """In a file, so that those in workers count too."""
    with open(os.environ["VALIDATIONS"], "a") as file:
        file.write(".")


class Colour(enum.Enum):
    RED = (1, 0)
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1


Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Gross:
    amount: float
    held: object

    def __post_init__(self):
        note_validation()
        self.amount *= 1.5


class Price(pydantic.BaseModel):
    cents: int = pydantic.Field(0, serialization_alias="Cents")
    held: object
    token: pydantic.SecretStr = pydantic.SecretStr("hidden")

    @pydantic.field_validator("cents", mode="before")
    @classmethod
    def from_dollars(cls, dollars):
        note_validation()
        return dollars * 100


HASHABLE = [
    *(None, True, 0, -(2**70), 1.0, -0.0, math.inf, 2j, "", "{{ 1 }}", "é\udc80", b"\xff\0"),
    *(Decimal("1.10"), Fraction(1, 3), Colour.RED, Colour.BLUE, Level.LOW, Path("a/b"), uuid.UUID(int=7)),
    *(datetime.date(2030, 1, 2), datetime.time(3, 4), datetime.timedelta(microseconds=5), (), frozenset({1})),
    datetime.datetime(2030, 10, 27, 2, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo")),
]
LEAVES = [
    *HASHABLE,
    *(math.nan, Decimal("NaN"), bytearray(b"a"), range(3), numpy.float32(0.1), numpy.int8(3), numpy.False_),
    *(numpy.datetime64("2030-01-01", "ns"), numpy.array([[1, math.nan]], "float32"), numpy.array(["a"])),
    *(pandas.Timestamp("2030-01-01", tz="UTC"), pandas.NA, pandas.Series([1, None], dtype="Int64")),
    pandas.DataFrame({"n": [1.5, None], "kind": pandas.Categorical(["a", "b"])}, index=[7, 9]),
]


def random_value(dice, holders, depth=3):
    """`holders` are further classes, each of which takes one value."""
    if not depth or dice.random() < 0.15:
        return dice.choice(LEAVES)

    def member():
        return random_value(dice, holders, depth - 1)

    def members():
        return [member() for _ in range(dice.randrange(4))]

    makers = [
        members,
        lambda: tuple(members()),
        lambda: collections.deque(members(), 9),
        lambda: {f"key {number}": each for number, each in enumerate(members())},
        lambda: dice.choice([dict, collections.OrderedDict])((dice.choice(HASHABLE), each) for each in members()),
        lambda: dice.choice([set, frozenset])(dice.sample(HASHABLE, 3)),
        lambda: Pair(member(), member()),
        lambda: Gross(100, member()),
        lambda: Price(cents=2, held=member()),
        *(lambda holder=holder: holder(member()) for holder in holders),
    ]
    return dice.choice(makers)()


def described(value):
    """Two values have equal descriptions if they are equal, and of the very same classes all the way down."""
    if isinstance(value, pandas.DataFrame | pandas.Series | numpy.ndarray):
        return type(value), repr(value), repr(getattr(value, "dtypes", None))
    if isinstance(value, set | frozenset):
        return type(value), frozenset(map(described, value))
    if isinstance(value, dict):
        return type(value), [(described(key), described(member)) for key, member in value.items()]
    if isinstance(value, list | tuple | collections.deque):
        return type(value), tuple(map(described, value))
    if isinstance(value, pydantic.SecretStr):
        return type(value), value.get_secret_value()
    if dataclasses.is_dataclass(value) or isinstance(value, pydantic.BaseModel):
        return type(value), described(vars(value))
    return type(value), repr(value)
