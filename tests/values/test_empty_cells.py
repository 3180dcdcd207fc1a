"""An empty cell is None for a `str | None` field, and other empty text is not, however the file's path is given."""

import io
from dataclasses import dataclass

import pandas
import pytest
from support.flows import mapped, python, run_timed

import fanfold
from fanfold import Flow, join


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
    ],
)
def test_a_path_from_a_flow_is_read_by_its_format(notes_in):
    assert run_timed(Flow.paths("rows/*").each(notes_in))[0].output == [[each] for each in NOTES.values()]


@pytest.mark.parametrize(("pattern", "expected"), [("a.*", [None]), ("[bc].*", ["", ""]), ("[ab].*", ["", ""])])
def test_in_a_value_that_holds_the_rows_of_several_files(pattern, expected):
    def all_notes(files: list[list[Row]]):
        return [row.side_note for [row] in files]

    files = Flow.paths(f"rows/{pattern}").each(lambda path: Flow.rows(path, Row))
    for _ in range(2):  # The second time, the result comes from the store.
        assert all_notes(fanfold.run(files, run_id="r", store="runs.db").output) == expected
    assert run_timed(files.then(all_notes))[0].output == expected


def test_a_field_that_is_added_repeats_no_call():
    @dataclass
    class Before:
        name: str

    calls = []
    for kind in (Before, Row):
        flow = Flow.rows(Flow.input(str), kind).map(lambda row: calls.append(row))
        fanfold.run(flow, "rows/a.csv", run_id="r", store="runs.db", retry=True)
    assert len(calls) == 1


def test_rows_of_no_type_are_left_as_they_are():
    [row] = run_timed(Flow.rows(Flow.input()).map(dict), "rows/a.csv")[0].output
    assert row == {"Name": "", "Count": "", "Side Note": "", "id": "1"}


@pytest.mark.parametrize(("name", "expected"), NOTES.items())
def test_in_a_workflow_file(name, expected):
    path = f"rows/{name}"
    for each in [{"file": path}, {"file": "{{ $input }}"}]:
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


def test_the_cache_tells_an_empty_cell_from_empty_text(folder):
    folder.write("rows/e.jsonl", '{"Name": "", "Count": "", "Side Note": "", "id": "1"}')
    flow = Flow.rows(Flow.input(str)).map(note, cache="1d")
    assert [fanfold.run(flow, path).output for path in ("rows/a.csv", "rows/e.jsonl")] == [[None], [""]]


@pytest.mark.parametrize("name", NOTES)
def test_a_key_and_a_label_see_what_the_step_sees(name):
    seen = []

    def name_of(row: Row):
        seen.append(row.side_note)
        return "one"

    flow = Flow.rows(Flow.input(str)).map(note, key=name_of, label=name_of)
    assert fanfold.run(flow, f"rows/{name}").output == [NOTES[name]]
    assert set(seen) == {NOTES[name]}
