"""Sheets and Parquet files keep their cells' types, or say why they cannot."""

import contextlib
import json
import re
import sys
import zipfile
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import pandas
import pyarrow
import pytest
import xlsxwriter
from pyarrow import parquet
from support.flows import chain, mapped, python, run_timed

import fanfold
from fanfold.base.exact import load
from fanfold.errors import StepError
from fanfold.files.items import FileSource
from fanfold.files.sheets import archive, writing

OSLO = datetime(2025, 3, 1, 12, tzinfo=ZoneInfo("Europe/Oslo"))


def read(name, most=1000, **settings):
    """Each chunk is read by a new source, as after a resume."""
    items, bad, cursor = [], [], None
    while True:
        with contextlib.closing(FileSource(Path.cwd())) as source:
            chunk = source.read({"file": name, **settings}, cursor, most)
        assert all(type(item) is dict for item in chunk.items)
        items, bad = items + load(chunk.items), bad + [message for _, message in chunk.bad]
        if (cursor := json.loads(json.dumps(chunk.cursor))) is None:
            return items, bad, " ".join(chunk.notes)


def refusal(name, **settings):
    with pytest.raises(StepError) as caught:
        read(name, **settings)
    return caught.value.message


def write(name, rows, **settings):
    each, results = {"type": "for_each"}, {"type": "collect", "to": name, **settings}
    return run_timed(chain(make=python(lambda _: rows), each=each, all=results))[0]


@contextlib.contextmanager
def sheet_of(*rows, at=(0, 0)):
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet("Data")
        for line, row in enumerate(rows):
            sheet.write_row(at[0] + line, at[1], row)
        yield book, sheet


def edit_sheet(pattern, replacement):
    with zipfile.ZipFile("in.xlsx") as file:
        parts = {name: file.read(name) for name in file.namelist()}
    with zipfile.ZipFile("in.xlsx", "w") as file:
        for name, content in parts.items():
            file.writestr(name, re.sub(pattern, replacement, content) if "sheet1" in name else content)


@pytest.mark.parametrize("name", ["out.xlsx", "out.parquet"])
def test_cells_come_back_as_they_were(name):
    texts = ["007", "=1+1", "1e5", " a\r\nb\t", "\0\x1b", "_x0041_", "<r>x</r>", "https://x.example", "'a", "😀"]
    texts += ["_x0041_x0042_", "_x0041\0", "<r>a&b</r>", "\uffff"]
    times = [date(2025, 3, 1), datetime(2025, 3, 1), datetime(2025, 3, 1, 1, 2, 3, 4000), time(9, 30), timedelta(2, 5)]
    row = {f"c{n}": cell for n, cell in enumerate([*texts, *times, 3, -(10**14), 0.1 + 0.2, 1e300, True, None])}
    run = write(name, [row, row])
    assert (repr(read(name)[0]), run.progress.notes) == (repr([row, row]), [])


def test_what_a_sheet_cannot_hold_is_text_and_is_counted():
    kept = {"a": 10**15 + 1, "b": Decimal("1.2345678901234567"), "c": OSLO, "d": date(1850, 1, 1), "e": b"\xff"}
    run = write("out.xlsx", [kept | {"f": time(0, 0, 0, 1), "g": [1], "price": Decimal("1.10")}], sheet="Totals")
    assert list(read("out.xlsx", sheet="totals")[0][0].values()) == [
        *("1000000000000001", "1.2345678901234567", "2025-03-01T12:00:00+01:00", "1850-01-01", "/w=="),
        *("00:00:00.000001", "[1]", 1.1),
    ]
    assert "7 cells written as text" in run.progress.notes[0]


def test_parquet_keeps_what_a_sheet_cannot():
    row = {"a": 2**63, "b": Decimal("1.10"), "c": OSLO, "d": b"\xff", "e": [{"day": date(1850, 1, 1)}]}
    write("out.parquet", [row])
    assert repr(read("out.parquet")[0]) == repr([row])


@pytest.mark.parametrize("name", ["out.xlsx", "out.parquet"])
def test_late_columns_and_a_resume_at_any_row(name):
    @dataclass
    class Late:
        n: int
        day: date

    rows = [{"n": n, "text": "x" * 50, "day": None} for n in range(1500)]
    write(name, [*rows, Late(1500, date(2025, 1, 1))])
    assert read(name, most=333)[0] == [*rows, {"n": 1500, "text": None, "day": date(2025, 1, 1)}]
    assert (write(name, []).output["count"], read(name)[0]) == (0, [])


@pytest.mark.parametrize(
    ("name", "results", "words"),
    [
        ("out.xlsx", ["x" * 32_768], "line 2: would have 32,768 characters"),
        ("out.xlsx", [dict.fromkeys(map(str, range(16_385)))], "16,385 columns"),
        ("out.xlsx", [1, 2, 3, 4], "4 rows, and a sheet holds 3"),
        ("out.parquet", [1, "a"], '"value" mixes int and str'),
        ("out.parquet", [2**53 + 1, 0.5], "mixes float and int"),
        ("out.parquet", [{"a": [OSLO.date(), OSLO]}], "mixes date and datetime"),
        ("out.parquet", [OSLO, datetime(2025, 1, 1)], "with and without a zone"),
        ("out.parquet", [10**80], "needs 81 digits"),
    ],
    ids=lambda value: value if type(value) is str else "",
)
def test_what_cannot_be_written_fails_and_keeps_the_earlier_file(name, results, words, monkeypatch):
    monkeypatch.setattr(writing, "_MOST_ROWS", 3)
    Path(name).write_text("earlier")
    assert words in write(name, results).error.message
    assert {path.name: path.read_text() for path in Path().iterdir()} == {name: "earlier"}


def test_a_parquet_column_that_is_widened_is_named():
    rows = [{"a": 1, "b": 10**30, "c": OSLO}, {"a": 0.5, "b": 1, "c": OSLO.astimezone(UTC)}]
    assert [note.split('"')[1] for note in write("out.parquet", rows).progress.notes] == ["a", "b", "c"]
    assert read("out.parquet")[0] == rows


def test_failed_items_of_any_shape_go_to_parquet():
    Path("in.csv").write_text("a,b\n1,2\n3\n")
    run_timed(mapped({"type": "fail"}, {"file": "in.csv"}, {"errors_to": "errors.parquet"}))
    assert [row["item"] for row in read("errors.parquet")[0]] == ['{"a":"1","b":"2"}', "3"]


def test_parquet_from_another_writer():
    columns = {
        "at": pyarrow.array([datetime(2025, 1, 1)] * 9, pyarrow.timestamp("ns")),
        "tags": pyarrow.array([{"k": n} for n in range(9)], pyarrow.map_(pyarrow.string(), pyarrow.int8())),
        "kind": pyarrow.array(["a"] * 9).dictionary_encode(),
    }
    parquet.write_table(pyarrow.table(columns), "in.parquet", row_group_size=4)
    expected = [{"at": datetime(2025, 1, 1), "tags": {"k": n}, "kind": "a"} for n in range(9)]
    assert repr(read("in.parquet", most=3)[0]) == repr(expected)
    assert "`sheet` means nothing" in refusal("in.parquet", sheet="a")


@pytest.mark.parametrize("ids", [pandas.RangeIndex(101, 111, 2), [101, 7, 105, 3, 4]])
def test_a_named_pandas_index_is_a_column(ids):
    frame = pandas.DataFrame({"x": list("abcde")}, pandas.Index(ids, name="id"))
    frame.to_parquet("in.parquet", row_group_size=3)
    assert read("in.parquet", most=2)[0] == frame.reset_index().to_dict("records")
    frame.reset_index(drop=True).to_parquet("in.parquet")
    assert read("in.parquet")[0] == [{"x": x} for x in "abcde"]


def test_nanoseconds_are_kept():
    rows = [{"took": pandas.Timedelta(10**9 + 1, "ns")}]
    as_text = [{"took": "P0DT0H0M1.000000001S"}]
    for name, expected in ("out.parquet", rows), ("out.xlsx", as_text), ("out.csv", as_text):
        write(name, rows)
        assert read(name)[0] == expected
    parquet.write_table(pyarrow.table({"at": pyarrow.array([1001, 1000, None], pyarrow.time64("ns"))}), "in.parquet")
    assert [row["at"] for row in read("in.parquet")[0]] == ["00:00:00.000001001", time(0, 0, 0, 1), None]


@pytest.mark.parametrize(
    "cells",
    [
        pyarrow.array([2**62], pyarrow.timestamp("us")),
        pyarrow.array([[{"at": 1001}]], pyarrow.list_(pyarrow.struct({"at": pyarrow.time64("ns")}))),
        pyarrow.array([[("a", 1), ("a", 2)]], pyarrow.map_(pyarrow.string(), pyarrow.int8())),
    ],
)
def test_a_parquet_value_that_python_cannot_hold_names_its_column(cells):
    parquet.write_table(pyarrow.table({"odd": cells}), "in.parquet")
    assert 'the column "odd" has a value that Python cannot hold' in refusal("in.parquet")


def test_a_date_before_the_calendar_is_a_bad_row_and_not_a_time():
    with sheet_of(["born"]) as (book, sheet):
        for line, (number, code) in enumerate([(-18260, "yyyy-mm-dd"), (-2, "0.00"), (0.5, "hh:mm")], 1):
            sheet.write_number(line, 0, number, book.add_format({"num_format": code}))
    items, [message], _ = read("in.xlsx")
    assert items[1:] == [{"born": -2}, {"born": time(12)}]
    assert "before the workbook's calendar starts, in A2" in message


def test_a_missing_extra_gives_the_command(monkeypatch):
    Path("in.parquet").touch()
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "pip install 'pyarrow" in refusal("in.parquet")
    with pytest.raises(fanfold.WorkflowError, match="pip install 'pyarrow"):
        write("out.parquet", [])


def test_a_sheet_as_people_lay_it_out():
    with sheet_of([], [], ["id", None, 2024], [1, "a", 5], [], [2, None, 6], at=(1, 2)) as (book, sheet):
        sheet.merge_range("C2:E2", "Sales")
        sheet.set_row(4, options={"hidden": True})
        book.add_worksheet("Empty")
        hidden = book.add_worksheet("Lists")
        hidden.write(0, 0, "x")
        hidden.hide()
    items, bad, notes = read("in.xlsx")
    assert (items, bad) == ([{"id": 1, "column_4": "a", "2024": 5}, {"id": 2, "column_4": None, "2024": 6}], [])
    assert all(words in notes for words in ('line 4: "Sales"', "1 empty row", "1 hidden row", "1 merged range"))


def test_a_sheet_with_no_header():
    with sheet_of([1, "a"], [2, "b"]):
        pass
    assert "looks like data" in refusal("in.xlsx")
    assert read("in.xlsx", columns=["n", "x"])[0] == [{"n": 1, "x": "a"}, {"n": 2, "x": "b"}]
    assert read("in.xlsx", header_line=1)[0] == [{"1": 2, "a": "b"}]


def test_the_sheet_must_be_named_if_there_are_several():
    with sheet_of(["a"], [1]) as (book, _):
        book.add_worksheet("2024").write_column(0, 0, ["b", 2])
    assert 'several sheets; set `sheet` to one of "Data", "2024"' in refusal("in.xlsx")
    assert 'no sheet "Date"; set `sheet` to one of "Data", "2024"' in refusal("in.xlsx", sheet="Date")
    assert run_timed(mapped(python(dict), {"file": "in.xlsx", "sheet": 2024}))[0].output == [{"b": 2}]


@pytest.mark.parametrize("stored", [b"<v>0</v>", b"<v/>", b"<v></v>", b""])
def test_errors_and_formulas_with_no_result_are_bad_rows(stored):
    with sheet_of(["n"]) as (_, sheet):
        for line, result in enumerate([2, "#N/A", 0, 7, 0], 1):
            sheet.write_formula(line, 0, "=1+1", None, result)
    edit_sheet(b"(?<=</f>)<v>0</v>", stored)
    items, bad, _ = read("in.xlsx")
    assert (len(items), items[0], items[3]) == (5, {"n": 2}, {"n": 7})
    assert [re.search(r"(\S+) in (A\d)", message).groups() for message in bad] == [
        ('"#N/A"', "A3"),
        ("result", "A4"),
        ("result", "A6"),
    ]


def test_a_sheet_past_the_limits_or_damaged_is_refused(monkeypatch):
    with sheet_of(["a"], [1]) as (_, sheet):
        sheet.write("XFD1048576", "stray")
    assert "spans 1,048,576 rows and 16,384 columns" in refusal("in.xlsx")
    with sheet_of(["a"], *[[1]] * 2000):
        pass
    edit_sheet(rb"(?s)</sheetData>.*", b"<row")
    assert "is damaged" in refusal("in.xlsx")
    monkeypatch.setattr(archive, "_MOST_BYTES", 50_000)
    assert "unpacks to more than" in refusal("in.xlsx")


@pytest.mark.parametrize("name", ["in.xlsx", "in.parquet"])
def test_a_retry_reuses_rows_with_dates(name):
    days, calls = [date(2025, 1, day) for day in (1, 2, 3)], []

    async def work(row: dict[str, date]):
        calls.append(row["day"])
        assert len(calls) != 2
        return row

    write(name, [{"day": day} for day in days])
    flow = mapped(python(work), {"file": name, "concurrency": 1}, {"to": "out.parquet"})
    for _ in range(2):
        run_timed(flow, store="runs.db", run_id="r", retry=True)
    assert (calls, read("out.parquet")[0]) == ([*days, days[1]], [{"day": day} for day in days])
