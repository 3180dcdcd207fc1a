"""An empty cell is None for a `str | None` field, and other empty text is not, however the file's path is given."""

import io
from dataclasses import dataclass

import pandas
import pytest
from support.flows import mapped, python, run_timed

import fanfold
from fanfold import Flow, gather, join


@dataclass
class Row:
    name: str
    count: int | None
    side_note: str | None


NOTES = {"a.csv": None, "b.jsonl": "", "c.parquet": "", "d.xlsx": None}


@pytest.fixture(autouse=True)
def files(folder):
    text = "Name,Count,Side Note,id\n,,,1\n"
    table = pandas.read_csv(io.StringIO(text), keep_default_na=False)
    folder.write("rows/a.csv", text)
    table.to_json("rows/b.jsonl", orient="records", lines=True)
    table.to_parquet("rows/c.parquet")
    table.assign(Name=" ").to_excel("rows/d.xlsx", index=False)


def note(row: Row):
    return row.side_note


def notes(rows: list[Row]):
    return [row.side_note for row in rows]


def add_note(so_far: list, row: Row):
    return [*so_far, row.side_note]


def note_of_second(_, row: Row):
    return row.side_note


def notes_of_first(pair: tuple[list[Row], int]):
    return notes(pair[0])


@pytest.mark.parametrize(
    "notes_in",
    [
        lambda path: Flow.rows(path, Row).map(lambda row: row.side_note),
        lambda path: Flow.rows(path).map(note),
        lambda path: Flow.rows(path).map(notes, batch=2),
        lambda path: Flow.rows(path).then(notes),
        lambda path: Flow.rows(path).reduce(add_note, []),
        lambda path: Flow.rows(path).each(lambda row: join(note_of_second, Flow.of(0), row)),
        lambda path: Flow.rows(path).each(lambda row: row.branch(bool, lambda same: same.delay(1).then(note))),
        lambda path: Flow.rows(path).each(lambda row: row).then(notes),
        lambda path: gather(Flow.rows(path), Flow.of(0)).then(notes_of_first),
    ],
)
def test_a_path_from_a_flow_is_read_by_its_format(notes_in):
    assert run_timed(Flow.paths("rows/*").each(notes_in))[0].output == [[each] for each in NOTES.values()]


def test_in_a_result_that_holds_rows_of_several_formats():
    files = run_timed(Flow.paths("rows/[abc].*").each(lambda path: Flow.rows(path, Row)))[0].output
    assert files == [[Row("", None, None)], [Row("", None, "")], [Row("", None, "")]]


def test_rows_of_no_type_are_left_as_they_are():
    [row] = run_timed(Flow.rows(Flow.input()).map(dict), "rows/a.csv")[0].output
    assert row == {"Name": "", "Count": "", "Side Note": "", "id": "1"}


@pytest.mark.parametrize(("name", "expected"), NOTES.items())
def test_in_a_workflow_file(name, expected):
    path = f"rows/{name}"
    for each in [{"file": path}, {"file": "{{ $input }}", "optional_columns": ["side_note"]}]:
        assert run_timed(mapped(python(note), each), path)[0].output == [expected]


@pytest.mark.parametrize(("name", "expected"), NOTES.items())
def test_a_resume_and_a_retry_agree_with_the_run(name, expected):
    seen = []

    def third_time_lucky(row: Row):
        seen.append(row.side_note)
        if len(seen) < 3:
            raise fanfold.Stop("later") if len(seen) == 1 else ValueError
        return row.side_note

    flow = Flow.rows(Flow.input(str)).map(third_time_lucky)
    with pytest.raises(fanfold.Stopped):
        fanfold.run(flow, f"rows/{name}", run_id="r", store="runs.db")
    with pytest.raises(fanfold.RunFailed):
        fanfold.run(flow, f"rows/{name}", run_id="r", store="runs.db")
    assert fanfold.run(flow, f"rows/{name}", run_id="r", store="runs.db", retry=True).output == [expected]
    assert seen == [expected] * 3
