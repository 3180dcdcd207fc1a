"""Results files are whole, or not there."""

import contextlib
import csv
import gzip
import hashlib
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from fanfold.base.pickling import Pickler
from fanfold.errors import StepError
from fanfold.files.items import FileSource
from fanfold.files.results import Spool
from fanfold.files.scratch import Scratch

MANY = [{"n": number, "text": "line\nbreak é" * 5} for number in range(6000)]


def publish(path, rows):
    with contextlib.closing(Scratch()) as scratch:
        spool = Spool(path, scratch, Pickler(path.parent))
        spool.extend(list(rows))
        replacement, outcome = spool.write(path, {})
    with contextlib.closing(replacement):
        replacement.commit()
    return outcome


def cells(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def run_python(folder, code):
    start = "import os, resource\nfrom pathlib import Path\nfrom fanfold.files.results import Spool\n"
    start += "from fanfold.files.scratch import Scratch\nspool = Spool(Path('out.jsonl'), Scratch(), None)\n"
    start += "def write(): spool.write(spool.path, {})\n"
    return subprocess.run([sys.executable, "-c", start + code], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("rows", [[], [None], MANY], ids=len)
@pytest.mark.parametrize("name", ["out.jsonl", "out.JSON"])
def test_json_results(tmp_path, name, rows):
    path = tmp_path / "new/folder" / name
    outcome = publish(path, rows)
    content = path.read_bytes()
    assert outcome == {"count": len(rows), "sha256": hashlib.sha256(content).hexdigest()}
    assert (list(map(json.loads, content.splitlines())) if name == "out.jsonl" else json.loads(content)) == rows
    assert os.listdir(path.parent) == [name]


def test_csv_columns_and_values(tmp_path):
    path = tmp_path / "out.csv"
    publish(path, [{"b": -1.5, "a": None}, {"c": {"k": [1, "é"]}, "b": True}, "text", [1], {"b": 10**30}])
    assert cells(path) == [
        ["b", "a", "c", "value"],
        ["-1.5", "", "", ""],
        ["true", "", '{"k":[1,"é"]}', ""],
        ["", "", "", "text"],
        ["", "", "", "[1]"],
        [str(10**30), "", "", ""],
    ]


def test_a_column_first_seen_in_the_last_row(tmp_path):
    path = tmp_path / "out.csv"
    outcome = publish(path, [*MANY, {"late": 1}])
    assert cells(path) == [["n", "text", "late"], *([str(row["n"]), row["text"], ""] for row in MANY), ["", "", "1"]]
    assert outcome == {"count": 6001, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}


def test_text_never_becomes_a_formula(tmp_path):
    path = tmp_path / "out.csv"
    risky = ["=1+1", "+A1", "-1+A1", "@SUM(A1)", "\t1", "\r=1", "  =1", "\uff1d1", "-5\n=1"]
    publish(path, [{"=name": value} for value in [*risky, -5, "-5", -1e-9, "a=b", None]])
    assert [row[0] for row in cells(path)] == [
        "'=name",
        *("'" + text for text in risky),
        "-5",
        "-5",
        "-1e-9",
        "a=b",
        "",
    ]


def test_signed_numbers_and_phone_numbers_are_written_exactly(tmp_path):
    texts = ["-17,22", "+44 20 7946 0000", "-5%", "-", "+1 (555) 010-0100", "-1 234,50 €", "-$5.00", "-.5", "+1e5"]
    publish(tmp_path / "out.csv", texts)
    assert [row[0] for row in cells(tmp_path / "out.csv")[1:]] == texts


@pytest.mark.parametrize("name", ["out.csv", "out.json", "out.jsonl"])
def test_gzip_holds_what_the_plain_file_would(tmp_path, name):
    rows, packed = [*MANY, {"late": 1}], tmp_path / f"{name}.gz"
    publish(tmp_path / name, rows)
    assert publish(packed, rows) == {"count": 6001, "sha256": hashlib.sha256(packed.read_bytes()).hexdigest()}
    assert gzip.decompress(packed.read_bytes()) == (tmp_path / name).read_bytes()


@pytest.mark.parametrize(
    "rows",
    [
        [],
        [{"value": "a;b"}, {"value": "c;d"}],
        [{"=a": text, "'=b": "x"} for text in ("=1", "'=1", "''@", "'", "'tis", "'-5", "-5", "'-", "\tx", "' +a")],
        [{"a;b": "1;2", "c|d": "3|4"}],
        [{"id": "007", "note": 'say "hi",\r\nthen go'}, {"id": "", "note": " x "}],
    ],
)
def test_csv_reads_back(tmp_path, rows):
    publish(tmp_path / "out.csv", rows)
    assert FileSource(tmp_path).read({"file": "out.csv"}, None, 10).items == rows


def test_permissions_and_links_are_kept(tmp_path):
    real, link, plain = tmp_path / "real", tmp_path / "link.jsonl", tmp_path / "plain"
    link.symlink_to(real)
    plain.touch()
    publish(link, [1])
    assert real.stat().st_mode == plain.stat().st_mode
    real.chmod(0o640)
    publish(link, [2])
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "2\n", 0o640)


def test_nothing_shows_before_publish_or_after_close(tmp_path):
    with contextlib.closing(Scratch()) as scratch:
        spool = Spool(tmp_path / "out.jsonl", scratch, Pickler(tmp_path))
        spool.extend(list(range(100_000)))
        assert os.listdir(tmp_path) == []
        spool.discard()
        with pytest.raises(StepError):
            spool.write(spool.path, {})
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("name", "words"),
    [("out.xls", ".xlsx, .parquet, .jsonl, .json or .csv"), ("folder.csv", "is a folder"), ("file/a.csv", "written")],
)
def test_a_target_that_cannot_be_written(tmp_path, name, words):
    (tmp_path / "folder.csv").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(StepError) as caught:
        publish(tmp_path / name, [1])
    assert words in caught.value.message
    assert sorted(os.listdir(tmp_path)) == ["file", "folder.csv"]


@pytest.mark.parametrize("rows", [20_000, 500_000], ids=["while publishing", "while gathering"])
def test_running_out_of_room_keeps_the_earlier_file(tmp_path, rows):
    (tmp_path / "out.jsonl").write_text("earlier")
    process = run_python(
        tmp_path,
        "resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))\n"
        f"spool.extend([1] * {rows}); print('gathered'); write()",
    )
    assert process.stdout == "gathered\n"
    assert "out.jsonl: cannot be written: File too large" in process.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.jsonl": "earlier"}


def test_a_kill_keeps_the_earlier_file_and_the_next_publish_tidies_up(tmp_path):
    path = tmp_path / "out.jsonl"
    path.write_text("earlier")
    process = run_python(
        tmp_path,
        "os.fsync = lambda descriptor: os.kill(os.getpid(), 9)\nspool.extend([1] * 500_000); write()",
    )
    assert (process.returncode, path.read_text()) == (-signal.SIGKILL, "earlier")
    assert sorted(name[0] for name in os.listdir(tmp_path)) == [".", "o"]
    publish(path, [2])
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"out.jsonl": "2\n"}


def test_writers_of_one_file_do_not_mix(tmp_path):
    path = tmp_path / "out.jsonl"
    with ThreadPoolExecutor(8) as threads:
        outcomes = list(threads.map(lambda number: publish(path, [number] * 2000), range(24)))
    assert hashlib.sha256(path.read_bytes()).hexdigest() in {outcome["sha256"] for outcome in outcomes}
    assert len(set(path.read_text().split())) == 1
    assert os.listdir(tmp_path) == ["out.jsonl"]
