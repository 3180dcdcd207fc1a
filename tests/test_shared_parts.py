"""A Python value that is small in memory, but vast as JSON, is refused without being written out."""

from functools import reduce

import pytest
from support.flows import chain, python, run_timed

import fanfold

VAST = {
    "doubled lists": lambda: reduce(lambda part, _: [part, part], range(60), [1]),
    "doubled tuples": lambda: reduce(lambda part, _: (part, part), range(60), (1,)),
    "doubled objects": lambda: reduce(lambda part, _: {"a": part, "b": part}, range(60), {}),
    "a cube": lambda: [[[0] * 2000] * 2000] * 2000,
    "short rows": lambda: [[0] * 1000] * 300_000,
    "one text": lambda: ["a" * 1_000_000] * 100_000,
}


@pytest.mark.parametrize("name", VAST)
def test_as_an_output(name):
    run, _ = run_timed(chain(make=python(VAST[name])))
    assert "more than 256 MB, which is the limit" in run.error.message


def test_as_the_input():
    with pytest.raises(fanfold.InputError, match="more than 256 MB, which is the limit"):
        fanfold.run(chain(go={"type": "start"}), VAST["a cube"](), store="none")


def test_within_the_limit_a_step_gets_parts_of_its_own():
    def mark(rows):
        rows[0][0] = "changed"
        return [row[0] for row in rows[:2]]

    assert run_timed(chain(mark=python(mark)), [["a" * 2000]] * 1000)[0].output == ["changed", "a" * 2000]
