"""Values that pickle alone, or a plain walk over their members, would get wrong."""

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
