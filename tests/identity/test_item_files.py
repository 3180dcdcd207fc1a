"""Steps are never reused beside file contents that they did not go with."""

from pathlib import Path

import pytest
from support.crashes import crashing, records
from support.flows import chain, mapped, python

COLLECT = {"type": "collect"}
ROWS = Path("rows.jsonl")


def test_a_scratch_file_that_a_loop_overwrites(tries):
    async def download(page):
        await tries.step(f"page {page}")
        ROWS.write_text(f"{page}1\n{page}2\n")

    async def work(number):
        await tries.step(number)
        return number

    flow = chain(
        pages={"type": "loop", "fail_fast": False},
        download=python(download),
        each={"type": "for_each", "file": str(ROWS)},
        work=python(work),
        inner=COLLECT,
        outer=COLLECT,
    )
    assert tries.run(flow, [1, 2, 3], broken=[12]).status == "failed"
    assert (tries.run(flow, [1, 2, 3]).output, tries.calls) == ([[11, 12], [21, 22], [31, 32]], [12])
    assert (tries.run(flow, [4, 3, 1]).output, tries.calls) == ([[41, 42], [31, 32], [11, 12]], ["page 4", 41, 42])


def in_place(tries):
    ROWS.write_text("1\n2\n")
    return mapped(python(tries.step), {"file": str(ROWS)}, {"to": str(ROWS)})


def test_results_that_replace_their_item_file_are_not_taken_for_items(tries):
    flow = in_place(tries)
    for _ in range(3):
        tries.run(flow)
        assert ROWS.read_text() == '"#1"\n"#2"\n'


@pytest.mark.parametrize("is_resumed", [True, False])
def test_a_crash_between_writing_the_results_and_recording_that(tries, is_resumed):
    flow = in_place(tries)
    with crashing(records("all")) as crashed:
        tries.run(flow)
    assert (crashed, ROWS.read_text()) == ([True], '"#1"\n"#2"\n')
    run = tries.resume() if is_resumed else tries.run(flow)
    assert (run.status, tries.calls, ROWS.read_text()) == ("succeeded", [], '"#1"\n"#2"\n')


def test_a_file_that_a_step_moved_away(tries):
    async def archive():
        ROWS.rename("done.jsonl")

    ROWS.write_text("1\n2\n")
    flow = chain(
        each={"type": "for_each", "file": str(ROWS)},
        work=tries.node(),
        all=COLLECT,
        archive=python(archive),
        report=tries.node("report"),
    )
    for _ in range(3):
        assert tries.run(flow, broken=["report"]).error.address == "report"
    assert (tries.run(flow).status, tries.calls) == ("succeeded", ["report"])


def test_a_file_that_the_user_edits_is_read_afresh(tries):
    flow = in_place(tries)
    tries.run(flow)
    ROWS.write_text("2\n3\n")
    tries.run(flow)
    assert (tries.calls, ROWS.read_text()) == ([3], '"#2"\n"#3"\n')


def test_a_file_is_read_afresh_once_the_step_before_it_has_run_anew(tries):
    async def download():
        ROWS.write_text(f'"old"\n"{await tries.step("download")}"\n')

    flow = chain(
        download=python(download), each={"type": "for_each", "file": str(ROWS)}, work=tries.node(), all=COLLECT
    )
    tries.run(flow)
    tries.run(flow, rerun=["download"])
    assert tries.calls == ["download", "#4"]
    ROWS.write_text('"old"\n"by hand"\n')
    tries.run(flow)
    assert tries.calls == ["by hand"]


@pytest.mark.parametrize("has_step_before", [False, True])
def test_an_edit_is_seen_though_another_split_has_read_the_file_since(tries, has_step_before):
    def items_of(split, text):
        ROWS.write_text(text)
        before = {"first": python(len)} if has_step_before else {}
        each = {split: {"type": "for_each", "file": str(ROWS)}}
        return tries.run(chain(**before, **each, work=python(abs), all=COLLECT)).output

    assert items_of("each", "1\n2\n") == [1, 2]
    assert items_of("rows", "3\n4\n") == [3, 4]
    assert items_of("each", "3\n4\n") == [3, 4]
    assert items_of("each", "5\n") == [5]


def for_each_region(tries, is_step_in_item):
    """Each of two regions reads the same file, and a step comes before that."""
    regions, log_in = {"regions": {"type": "loop", "items": ["north", "south"]}}, {"log_in": tries.node("log in")}
    rows = {"each": {"type": "for_each", "file": str(ROWS)}, "work": python(abs), "inner": COLLECT}
    return chain(**(regions | log_in if is_step_in_item else log_in | regions), **rows, outer=COLLECT)


@pytest.mark.parametrize("is_resumed", [True, False])
@pytest.mark.parametrize("is_step_in_item", [True, False])
def test_an_edit_reaches_all_the_items_that_read_the_file_though_the_retry_crashes(tries, is_step_in_item, is_resumed):
    flow = for_each_region(tries, is_step_in_item)
    ROWS.write_text("1\n")
    tries.run(flow)
    ROWS.write_text("2\n")
    with crashing(records("regions[0]/each[0]/work")) as crashed:
        tries.run(flow)
    assert crashed
    assert (tries.resume() if is_resumed else tries.run(flow)).output == [[2], [2]]


def test_an_edit_after_a_crash_is_seen_if_no_other_item_can_have_made_it(tries):
    flow = for_each_region(tries, is_step_in_item=False)
    ROWS.write_text("1\n")
    with crashing(records("regions[1]/each[0]/work")):
        tries.run(flow)
    ROWS.write_text("2\n")
    assert tries.run(flow).output == [[2], [2]]


async def download(page):
    ROWS.write_text(f"{page}1\n{page}2\n")
    return page


def downloading(tries, split="each"):
    rows = {split: {"type": "for_each", "file": str(ROWS)}, "work": python(abs), "inner": COLLECT}
    passes = {"pages": {"type": "loop", "fail_fast": False}, "download": python(download), "check": tries.node()}
    return chain(**passes, **rows, outer=COLLECT)


def test_a_pass_that_had_not_read_its_download_is_not_given_another_pass_s(tries):
    flow = downloading(tries)
    tries.run(flow, [1, 2, 3], broken=[2])
    refusal = tries.run(flow, [1, 2, 3]).error
    assert (refusal.type, "--rerun download" in refusal.message) == ("Conflict", True)
    assert tries.run(flow, [1, 2, 3], rerun=["download"]).output == [[11, 12], [21, 22], [31, 32]]


def test_the_last_pass_reads_the_download_that_it_left(tries):
    flow = downloading(tries)
    tries.run(flow, [1, 2, 3], broken=[3])
    assert tries.run(flow, [1, 2, 3]).output == [[11, 12], [21, 22], [31, 32]]


def test_a_scratch_file_is_not_read_afresh_for_every_pass_on_request(tries):
    tries.run(downloading(tries), [1, 2])
    assert tries.run(downloading(tries), [1, 2], rerun=["each"]).error.type == "Conflict"


def test_a_renamed_split_keeps_the_items_that_it_has_read(tries):
    tries.run(downloading(tries), [1, 2])
    assert tries.run(downloading(tries, "rows"), [1, 2]).output == [[11, 12], [21, 22]]


def test_results_are_not_taken_for_items_by_a_split_that_has_no_record_of_them(tries):
    tries.run(in_place(tries))
    flow = mapped(python(tries.step), {"file": str(ROWS), "encoding": "latin-1"}, {"to": str(ROWS)})
    assert "holds this run's own results" in tries.run(flow).error.message


def test_an_edit_is_seen_in_a_file_that_the_run_rewrites_and_reads_again(tries):
    each = {"type": "for_each", "file": str(ROWS)}
    first = {"each": each, "work": python(abs), "all": COLLECT | {"to": str(ROWS)}}
    flow = chain(log_in=python(len), **first, again=each, more=python(str), rest=COLLECT)
    for text, expected in (("-1\n", ["1"]), ("-2\n", ["2"])):
        ROWS.write_text(text)
        assert tries.run(flow).output == expected


def test_a_file_that_the_user_has_moved_away_since(tries):
    ROWS.write_text("1\n2\n")
    first = tries.run(tries.flow(file=str(ROWS))).output
    ROWS.unlink()
    assert (tries.run(tries.flow(file=str(ROWS))).output, tries.calls) == (first, [])
