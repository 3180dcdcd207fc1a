"""Cases in which taking finished items over whole could go wrong, and that the random twins do not come upon."""

import asyncio
import contextlib
import json
from pathlib import Path

import pytest
from identity.tries import asked
from support.crashes import crashing, records
from support.flows import chain, python
from support.http_server import Reply, serve

import fanfold
from fanfold.store import listings
from fanfold.store.location import resolve_location
from fanfold.store.store import Store

COLLECT = {"type": "collect"}


def with_split_named(name, tries):
    return chain(**{name: {"type": "for_each"}}, work=tries.node(), all=COLLECT)


def test_what_succeeded_after_a_split_was_renamed_is_kept_when_the_items_move(tries):
    tries.run(with_split_named("each", tries), ["a", "b", "c"], broken=["a"])
    tries.run(with_split_named("rows", tries), ["a", "b", "c"])
    tries.run(with_split_named("rows", tries), ["new", "a", "b", "c"])
    assert tries.calls == ["new"]


def test_a_second_equal_item_is_run_after_a_split_was_renamed(tries):
    tries.run(with_split_named("each", tries), ["a", "b"])
    tries.run(with_split_named("rows", tries), ["a", "b"])
    run = tries.run(with_split_named("rows", tries), ["a", "b", "a"])
    assert (tries.calls, run.output) == (["a"], ["#1", "#2", "#3"])


def test_rows_are_compared_on_the_columns_of_the_whole_table(tries):
    flow = tries.flow("{{ $item.amount }}", file="rows.jsonl")
    others = [{"amount": 1, "email": "cy"}, {"amount": 2, "phone": "555"}]
    for last in ({"amount": 5, "email": "ann"}, {"amount": 5, "phone": "777"}):
        Path("rows.jsonl").write_text("\n".join(map(json.dumps, [*others, last])))
        run = tries.run(flow)
    assert run.status == "failed"
    assert "may be one item that was edited" in run.error.message


def test_a_resume_does_not_bring_back_an_answer_from_before_a_step_ran_anew(tries):
    each, approve = {"type": "for_each", "concurrency": 1}, {"type": "wait", "message": "go?"}
    flow = chain(each=each, draft=tries.node(), check=tries.node(), all=COLLECT, approve=approve, send=tries.node(0))
    tries.answer_all(tries.run(flow, ["a", "b", "c"]))
    assert asked(tries.run(flow, ["a", "b", "c"], rerun=["each[0]/draft"])) == ["go?"]
    assert asked(tries.resume()) == ["go?"]


def test_a_resume_knows_the_files_that_finished_items_have_written():
    with serve(lambda request: Reply(request.path)) as server:
        get = {"type": "http", "url": server.url + "/{{ $index }}", "to": "{{ $item }}.txt"}
        flow = chain(each={"type": "for_each", "concurrency": 1}, get=get, all=COLLECT)
        with crashing(records("each[1]/get"), after=True):
            fanfold.run(flow, ["a", "b", "a"], run_id="r", store="runs.db")
        with pytest.raises(fanfold.RunFailed, match="has already been written"):
            fanfold.run(flow, ["a", "b", "a"], run_id="r", store="runs.db")
    assert Path("a.txt").read_text() == "/0"


async def spoil_the_file(number):
    if number == "5":
        await asyncio.to_thread(Path("rows.csv").write_text, "spoilt")
    await asyncio.sleep(1 + int(number) % 7)


def test_a_run_whose_file_failed_midway_can_be_resumed(tries):
    rows = "\n".join(["number,padding", *(f"{number},{'x' * 100}" for number in range(3500))])
    nodes = {
        "each": {"type": "for_each", "file": "rows.csv"},
        "work": python(spoil_the_file, args={"number": "{{ $item.number }}"}),
        "all": COLLECT,
        "ask": {"type": "wait", "message": "what now?"},
    }
    Path("rows.csv").write_text(rows)
    assert asked(tries.run({"nodes": nodes, "edges": ["each -> work -> all", "each.error -> ask"]})) == ["what now?"]
    Path("rows.csv").write_text(rows)
    assert asked(tries.resume()) == ["what now?"]


async def page_of_two(cursor):
    first = cursor or 0
    return {"items": [first, first + 1], "next": first + 2 if first < 10 else None}


async def take_a_while(number):
    await asyncio.sleep(number % 3)
    return number


def test_a_listing_can_be_resumed_while_its_items_fill_the_window(tries):
    pages = {"step": python(page_of_two), "items": "$page.items", "next": "$page.next"}
    flow = chain(each={"type": "for_each", "pages": pages, "concurrency": 2}, work=python(take_a_while), all=COLLECT)
    with crashing(records("each[3]/work"), after=True):
        tries.run(flow)
    assert tries.resume().output == list(range(12))


def test_a_rerun_finds_its_item_by_an_address_that_only_an_older_try_had(tries):
    tries.run(tries.flow(), ["a", "b"])
    tries.run(tries.flow(), ["b"])
    tries.run(tries.flow(), ["b"], rerun=["each[1]"])
    assert tries.calls == ["b"]


def test_items_that_a_shorter_try_left_out_are_still_known_many_tries_later(stored_tries):
    items = list(range(300))
    first = stored_tries.map(items)
    for size in (300, 200, 200, 120, 120, 120):
        assert stored_tries.map(iter(items[:size])) == first[:size]
    assert (stored_tries.map(items[::-1]), stored_tries.calls) == (first[::-1], [])


def test_a_try_that_was_killed_while_taking_over_loses_nothing_for_the_next(tries):
    items = list(range(2500))
    first = tries.map(items)
    for _ in range(2):
        with crashing(lambda batches: any(batch.references for batch in batches), after=True) as crashed:
            tries.map(iter(items))
        assert crashed
    assert (tries.map(items), tries.calls) == (first, [])


def test_a_second_split_goes_by_what_the_first_gives_now(tries):
    second = {"again": {"type": "for_each"}, "more": tries.node(), "rest": COLLECT}
    flow = chain(each={"type": "for_each"}, work=tries.node(), all=COLLECT, **second)
    assert tries.run(flow, ["a", "b", "c"]).output == ["#4", "#5", "#6"]
    tries.run(flow, ["a", "b", "c"])
    run = tries.run(flow, ["a", "b", "c"], rerun=["each[1]"])
    assert (tries.calls, run.output) == (["b", "#7"], ["#4", "#8", "#6"])


def test_items_are_not_taken_over_when_the_environment_that_they_read_has_changed(tries, monkeypatch):
    flow = tries.flow("{{ $item }} in {{ $env.REGION }}")
    for region, calls in [("north", ["a in north"]), ("north", []), ("south", ["a in south"]), ("north", [])]:
        monkeypatch.setenv("REGION", region)
        tries.run(flow, ["a"])
        assert tries.calls == calls


def test_an_undo_that_is_added_later_covers_items_that_were_only_referred_to(tries):
    def flow(**settings):
        return chain(each={"type": "for_each"}, work=tries.node(**settings), all=COLLECT, last=tries.node("last"))

    for _ in range(3):
        tries.run(flow(), ["a", "b"], broken=["last"])
    tries.run(flow(undo=tries.node("undo {{ $input }}")), ["a", "b"], broken=["last"])
    assert sorted(tries.calls) == ["last", "undo #1", "undo #2"]


def test_pages_of_steps_list_each_step_once_whichever_try_holds_it(stored_tries):
    flow, items = stored_tries.flow(), list(range(1200))
    stored_tries.run(flow, items, broken=items[::5])
    stored_tries.run(flow, items)
    stored_tries.run(flow, items)
    addresses, after = [], None
    with contextlib.closing(Store(resolve_location(stored_tries.store))) as store:
        while after or not addresses:
            page = listings.list_steps(store, store.get("r"), flow.plan, "work", None, None, 170, after)
            addresses, after = addresses + [step["address"] for step in page["steps"]], page["next"]
    assert sorted(addresses) == sorted(f"each[{index}]/work" for index in items)


async def stop_at_b(letter):
    info = fanfold.current_step()
    await asyncio.sleep({"a": 3, "b": 2}.get(letter, 1))
    if letter in info.resources.broken:
        raise fanfold.Stop("not now")
    return letter


async def in_capitals(arrival):
    return arrival["data"].upper()


def test_a_resume_takes_nothing_over_from_the_work_that_followed_a_stop(tries):
    nodes = {
        "each": {"type": "for_each"},
        "work": python(stop_at_b),
        "all": {"type": "gate"},
        "again": {"type": "for_each", "items": "$input.results"},
        "more": python(in_capitals),
        "rest": COLLECT,
    }
    flow = {"nodes": nodes, "edges": ["each -> work -> all -> again -> more -> rest", "all.on_partial -> again"]}
    assert tries.run(flow, ["a", "b", "c", "d"], broken=["b"]).status == "cancelled"
    assert tries.resume().output == ["A", "B", "C", "D"]


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_split_keeps_its_results_when_a_new_one_that_has_its_old_name_is_taken_over(tries, repeats):
    items = fanfold.Flow.input(list[str])
    b, a = tries.run(items.map(tries.step), ["b", "a"]).output
    cleaned = items.map(str.strip)
    for _ in range(repeats):
        tries.run(cleaned.map(tries.step), ["b", "a"])
    run = tries.run(cleaned.then(sorted).map(tries.step), ["b", "a"])
    assert (run.output, tries.calls) == ([a, b], [])


@pytest.mark.parametrize("argument", ["{{ $index }}", "{{ $step.address }}"])
def test_an_item_that_has_shifted_is_run_again_if_its_step_reads_where_it_stands(tries, argument):
    flow = tries.flow(argument, key="$item")
    tries.run(flow, ["a", "b", "c", "d"])
    assert tries.run(flow, ["a", "c", "d"]).output == ["#1", "#5", "#6"]


def test_a_shifted_item_is_found_and_run_again_at_its_new_address(stored_tries):
    flow = stored_tries.flow()
    stored_tries.run(flow, ["a", "b", "c", "d"])
    stored_tries.run(flow, ["b", "c", "d"])
    stored_tries.run(flow, ["new", "newer", "b", "d"])
    with contextlib.closing(Store(resolve_location(stored_tries.store))) as store:
        run = store.get("r")
        [step] = listings.list_steps(store, run, flow.plan, None, None, "each[3]", 10, None)["steps"]
        [entry] = store.all_entries(run.try_key, "each[2]/work")
    assert (step["address"], entry.value()) == ("each[3]/work", "#2")
    stored_tries.run(flow, ["b", "d"], rerun=["each[3]"])
    assert stored_tries.calls == ["d"]
