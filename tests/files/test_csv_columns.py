"""How a cell is written to a CSV file does not depend on what else its column holds."""

import contextlib
import itertools

from fanfold.base.pickling import Pickler
from fanfold.files.results import Spool
from fanfold.files.scratch import Scratch

FIELDS = [
    (None, ""),
    (True, "true"),
    (-7, "-7"),
    (1e-7, "1e-7"),
    ("null", "null"),
    ("a;b", '"a;b"'),
    ("a=b", "a=b"),
    ("-5", "-5"),
    (" =A1", "' =A1"),
    ("'@a", "''@a"),
    ([None], "[null]"),
]


def test_any_two_cells_in_one_column(tmp_path):
    pairs = list(itertools.product(FIELDS, repeat=2))
    with contextlib.closing(Scratch()) as scratch:
        spool = Spool(tmp_path / "out.csv", scratch, Pickler(tmp_path))
        spool.extend([{f"c{column}": pair[row][0] for column, pair in enumerate(pairs)} for row in range(2)])
        replacement, _ = spool.write(spool.path, {})
    with contextlib.closing(replacement):
        replacement.commit()
    assert spool.path.read_text().splitlines()[1:] == [",".join(pair[row][1] for pair in pairs) for row in range(2)]
    assert "before 44 cells" in spool.notes[0]
