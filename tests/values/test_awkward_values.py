"""Values that pickle alone, or a plain walk over their members, would get wrong."""

import subprocess
import sys
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal

import numpy
import pyarrow
import pydantic
import pytest
from support.flows import chain, python
from support.stored_text import text_in_store

import fanfold
from fanfold.base.forms import json_form, shown_form


class DeclinedError(Exception):
    def __init__(self, code):
        super().__init__(f"declined with {code}")
        self.code = code


class UnreachableError(OSError):
    def __init__(self, *, host):
        super().__init__(f"no way to {host}")
        self.errno = 113


@pytest.mark.parametrize("run_in", ["thread", "process"])
def test_an_exception_is_not_initialized_again(run_in):
    def states(errors):
        return [(type(each), str(each), each.args, vars(each), getattr(each, "errno", None)) for each in errors]

    def throw(error):
        raise error

    errors = [DeclinedError(51), UnreachableError(host="bank"), FileNotFoundError(2, "gone", "a.txt")]
    for function in (lambda same: same, throw):
        assert states(fanfold.map(function, errors, run_in=run_in, return_exceptions=True)) == states(errors)


def test_a_class_with_slots_that_a_worker_cannot_import_comes_back():
    @dataclass(slots=True)
    class Receipt:
        cents: int

    class Signed(Receipt):
        def __init__(self, cents):
            self.cents, self.by = cents, "ada"

    ((plain, signed),) = fanfold.map(lambda given: (given, Signed(2)), [Receipt(1)], run_in="process")
    assert (plain, signed, vars(signed)) == (Receipt(1), Signed(2), {"by": "ada"})


@dataclass
class Reply:
    total: Decimal
    echo: object


class Login(pydantic.BaseModel):
    token: pydantic.SecretStr


@pytest.mark.parametrize(
    "holder", [lambda token: Reply(Decimal(1), {f"Bearer {token}"}), lambda token: [Login(token=token)], str.encode]
)
def test_a_secret_in_a_python_value_fails_its_step(holder, monkeypatch, tmp_path):
    monkeypatch.setenv("TOKEN", "sk-0123456789abcdef")
    step = python(lambda token: holder(token), args={"token": "{{ $secret.TOKEN }}"}, retries=2)
    with pytest.raises(fanfold.RunFailed, match="has a secret in a value of type") as caught:
        fanfold.run(chain(call=step), store=tmp_path / "store.db")
    assert len(caught.value.run.steps["call"].attempts) == 1
    assert "sk-0123456789abcdef" not in text_in_store(tmp_path / "store.db")


GENERIC = """
    from typing import Generic, TypeVar
    import fanfold, pydantic

    T = TypeVar("T")

    class Page(pydantic.BaseModel, Generic[T]):
        rows: T

    def fetch(number):
        return Page[list[int]](rows=[number])

    (page,) = fanfold.map(fetch, [1], run_id="r")
    assert page == fetch(1) and type(page) is type(fetch(1))
"""


def test_a_generic_model_is_of_the_same_class_in_a_later_process(folder):
    script = folder.write("pages.py", GENERIC)
    for _ in range(2):
        subprocess.run([sys.executable, script], cwd=folder.path, env=folder.env, check=True)


@dataclass
class Draft:
    id: int
    sent: bool = field(init=False)


class Average(pydantic.BaseModel):
    count: int

    @pydantic.computed_field
    def share(self) -> float:
        return 1 / self.count


def test_a_file_hands_on_what_has_a_missing_field_or_no_json_form():
    def handed_on(value):
        return fanfold.run(chain(make=python(lambda: value), keep=python(lambda same: same)), store="none").output

    ring = []
    ring.append(ring)
    assert handed_on(Draft(1)) == {"id": 1}
    assert handed_on(Average(count=0)) == Average(count=0)
    assert (copy := handed_on(ring))[0] is copy


def test_odd_arrays_have_a_json_form():
    arrays = [numpy.ones(1, numpy.longdouble), numpy.ma.array([1, 2], mask=[0, 1]), pyarrow.table({"a": [1]})["a"]]
    assert json_form([*arrays, numpy.longdouble(0.5)]) == [[1.0], [1, None], [1], 0.5]


def test_showing_a_value_never_raises():
    assert shown_form([Average(count=0), timedelta.max]) == ["<Average>", "P999999999DT86399.999999S"]


def test_a_workers_copy_of_a_dataclass_still_converts_arguments():
    @dataclass
    class Line:
        total: Decimal

    def add(lines: list[Line]):
        return sum(line.total for line in lines)

    assert fanfold.map(add, [[Line(Decimal(1)), {"total": "0.10"}]], run_in="process") == [Decimal("1.10")]
