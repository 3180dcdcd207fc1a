"""What goes to a cluster, and what a worker makes of it. Ray is never imported here."""

import shutil
import subprocess
import sys

from fanfold.steps.cluster.shipment import take_stock

WORKER = """
import pathlib, pickle, sys
from fanfold.steps.cluster.task import perform
call = pathlib.Path(sys.argv[1]).read_bytes()
reply = perform(pickle.dumps((call, sys.argv[2])), bytes(8) + b'[0, 20, false, ["run", "step", 1, "key"]]')
print(reply[:1].decode(), reply[2:].decode(), file=sys.stderr)
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_links_are_followed_but_not_to_what_is_kept_back(tmp_path):
    write(tmp_path, {"flows/.env": "x", "common/lib.py": "1234", "python/pyvenv.cfg": "x", ".ssh/key": "x"})
    write(tmp_path, {"disk/runs.db": "x", "disk/runs.db-wal": "x"})
    links = {"config": ".env", "key": "../.ssh/key", "env": "../python", "up": "..", "db": "../disk/runs.db"}
    for name, target in (links | {"lib": "../common", "data": "../disk"}).items():
        (tmp_path / "flows" / name).symlink_to(target)
    before = take_stock(tmp_path / "flows", tmp_path / "disk/runs.db")
    assert {f"/{name}" for name in (*links, "data/runs.db", "data/runs.db-wal")} <= set(before.excludes)
    assert before.size == 4
    write(tmp_path, {"common/lib.py": "12345"})
    assert take_stock(tmp_path / "flows", tmp_path / "disk/runs.db").stamp != before.stamp


def test_a_file_whose_name_starts_like_the_stores_is_shipped(tmp_path):
    write(tmp_path, {"runs": "x", "runs-lock": "x", "runs.py": "1234"})
    shipped = take_stock(tmp_path, tmp_path / "runs")
    assert shipped.size == 4
    assert {"/runs", "/runs-wal", "/runs-lock"} <= set(shipped.excludes)
    assert "/runs*" not in shipped.excludes


def answer_of_a_worker_elsewhere(tmp_path, steps):
    home, copy, parcel = tmp_path / "home", tmp_path / "copy", tmp_path / "parcel"
    script = "import sys, steps, fanfold.steps.parcels as parcels; sys.stdout.buffer.write(parcels.pack(steps.step))"
    write(home, {"src/script.py": script, "src/steps.py": steps})
    parcel.write_bytes(subprocess.check_output([sys.executable, home / "src/script.py"]))
    shutil.move(home, copy)
    command = [sys.executable, "-c", WORKER, parcel, home]
    return subprocess.run(command, cwd=copy, capture_output=True, text=True, check=False).stderr.strip()


def test_a_module_beside_a_script_in_a_subfolder_is_found_in_the_copy(tmp_path):
    assert answer_of_a_worker_elsewhere(tmp_path, "def step(n): return n + 1") == "O 21"


def test_a_step_may_close_its_standard_output(tmp_path):
    assert answer_of_a_worker_elsewhere(tmp_path, "import sys\ndef step(n): sys.stdout.close(); return n") == "O 20"
