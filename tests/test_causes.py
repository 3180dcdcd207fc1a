"""Which failures count as one cause."""

import pytest

from fanfold.machine.failures import FailureRecord
from fanfold.runner.causes import Causes


def grouped(kind, messages, items=None):
    causes = Causes()
    stored = [
        causes.count(FailureRecord(kind, message, node="work", number=number, item=items and items[number - 1]))
        for number, message in enumerate(messages, 1)
    ]
    found = causes.commonest_first()
    assert [sum(each.cause.startswith(cause.id) for each in stored) for cause in found] == [c.count for c in found]
    return [(cause.count, cause.message) for cause in found]


@pytest.mark.parametrize(
    ("kind", "one", "other"),
    [
        ("KeyError", "'email'", "'price'"),
        ("KeyError", "'address 1'", "'address 2'"),
        ("AttributeError", "'NoneType' object has no attribute 'get'", "'list' object has no attribute 'get'"),
        ("ValueError", 'the column "email" is empty', 'the column "price" is empty'),
    ],
)
def test_other_names_are_other_causes(kind, one, other):
    assert grouped(kind, [one, other, one] * 500, ['{"email": "", "price": ""}'] * 1500) == [(1000, one), (500, other)]


def test_messages_that_differ_by_item_are_one_cause():
    assert grouped("KeyError", [f"'user-{number}'" for number in range(5000)]) == [(5000, "'user-0'")]
    assert grouped("ValueError", ["row 1: '2.5'", "row 2: '7,1'"]) == [(2, "row 1: '2.5'")]


def test_names_are_kept_apart_also_where_they_are_the_items():
    assert grouped("KeyError", ["'email'", "'price'"], ["email", "price"]) == [(1, "'email'"), (1, "'price'")]
