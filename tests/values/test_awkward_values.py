"""Values that pickle alone, or a plain walk over their members, would get wrong."""

from dataclasses import dataclass

import pytest

import fanfold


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
