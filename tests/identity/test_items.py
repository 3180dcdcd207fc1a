"""A record goes to the item that it was made for, wherever that has moved, and to no other."""

from pathlib import Path

import pytest
from support.crashes import crashing, records
from support.flows import chain, mapped, python

import fanfold

COLLECT = {"type": "collect"}
ANN, BOB = {"id": "ann", "note": "old"}, {"id": "bob", "note": "old"}
EDITED_ANN = {"id": "ann", "note": "new"}
ID = "{{ $item.id }}"


def table(*lines):
    Path("rows.csv").write_text("".join(f"{line}\n" for line in lines))


def is_stopped(run):
    return run.status == "failed" and run.error.type == "Conflict"


def test_results_of_a_constant_step_move_with_their_items(stored_tries):
    flow = stored_tries.flow("a machine")
    a, b, c = stored_tries.run(flow, ["a", "b", "c"]).output
    assert stored_tries.run(flow, ["new", "c", "a", "b"]).output == ["#4", c, a, b]


def test_values_of_different_types_are_different_items(tries):
    items = [1, 1.0, True, "1", (1,), [1], {1}]
    tries.map(items[:1])
    results = tries.map(items)
    assert len(set(results)) == len(items)
    assert (tries.map(items[::-1]), tries.calls) == (results[::-1], [])


def test_equal_items_are_told_apart_by_their_order(tries):
    assert tries.map(["a", "b", "a"]) == ["#1", "#2", "#3"]
    assert len(set(tries.keys)) == 3
    assert tries.map(["b", "a"]) == ["#2", "#1"]
    assert tries.map(["a", "a", "a", "b"]) == ["#1", "#3", "#4", "#2"]


def test_a_nested_item_is_known_under_the_item_around_it(tries):
    flow = chain(
        each={"type": "for_each", "key": "$item.id"},
        parts={"type": "for_each", "items": "{{ $item.parts }}"},
        work=tries.node("constant"),
        inner=COLLECT,
        outer=COLLECT,
    )
    (ax, ay), (bx,) = tries.run(flow, [{"id": "a", "parts": ["x", "y"]}, {"id": "b", "parts": ["x"]}]).output
    run = tries.run(flow, [{"id": "b", "parts": ["y", "x"]}, {"id": "a", "parts": ["y", "x"]}])
    assert run.output == [["#4", bx], [ay, ax]]


def test_an_item_that_is_put_back_many_tries_later(stored_tries):
    a, b = stored_tries.map(["a", "b"])
    for _ in range(4):
        stored_tries.map(["b"])
    assert (stored_tries.map(["b", "a"]), stored_tries.calls) == ([b, a], [])


def test_a_renamed_split_repeats_nothing(tries):
    a, b = tries.run(tries.flow(), ["a", "b"]).output
    renamed = chain(rows={"type": "for_each"}, work=tries.node(), all=COLLECT)
    assert tries.run(renamed, ["b", "new", "a"]).output == [b, "#3", a]
    assert tries.run(renamed, ["a", "new"]).output == [a, "#3"]


@pytest.mark.parametrize("is_after", [False, True])
@pytest.mark.parametrize("address", ["each[0]/work", "each[2]/work", "each[3]/work"])
def test_a_crash_in_the_middle_of_a_retry_and_a_resume(stored_tries, address, is_after):
    tries, flow = stored_tries, stored_tries.flow("constant", concurrency=1)
    a, b = tries.run(flow, ["a", "b"]).output
    with crashing(records(address), after=is_after) as crashed:
        tries.run(flow, ["new", "b", "newer", "a"])
    assert crashed
    new, same_b, newer, same_a = tries.resume().output
    assert (same_a, same_b, len({a, b, new, newer})) == (a, b, 4)


def test_a_streamed_item_says_whether_it_is_reused(tries):
    async def reused(engine):
        items = engine.stream(tries.flow(), ["new", "a", "b"], run_id="r", retry=True)
        return {item.item: item.is_reused async for item in items.items()}

    tries.run(tries.flow(), ["a", "b"], broken=["b"])
    assert tries.do(reused) == {"new": False, "a": True, "b": False}


# Keys


@pytest.mark.parametrize("kind", ["for_each", "loop"])
@pytest.mark.parametrize("first_key", [{}, {"key": "$item.id"}, {"key": "$item"}])
def test_a_key_also_holds_for_the_items_of_earlier_tries(tries, kind, first_key):
    ann, bob = tries.run(tries.flow(ID, type=kind, **first_key), [ANN, BOB]).output
    assert tries.run(tries.flow(ID, type=kind, key="$item.id"), [BOB, EDITED_ANN]).output == [bob, ann]


def test_a_key_in_python(tries):
    def flow(**options):
        return fanfold.Flow.input().each(lambda row: row.then(lambda row: row["id"]).then(tries.step), **options)

    ann, bob = tries.run(flow(), [ANN, BOB]).output
    assert tries.run(flow(key=lambda row: row["id"]), [BOB, EDITED_ANN]).output == [bob, ann]


def test_changed_arguments_run_again_under_a_key(tries):
    tries.map([ANN, BOB], key=lambda row: row["id"])
    assert (tries.map([BOB, EDITED_ANN], key=lambda row: row["id"]), tries.calls) == (["#2", "#3"], [EDITED_ANN])


def test_an_item_with_no_key_fails_alone(tries):
    run = tries.run(tries.flow(key="$item.id"), [ANN, {"note": "no id"}, {"id": ""}, BOB])
    assert (run.status, tries.calls) == ("failed", [ANN, BOB])
    assert "key" in run.error.message
    assert tries.run(tries.flow(key="$item.id"), [BOB, {"id": "cy"}, ANN]).output == ["#2", "#3", "#1"]


def test_a_key_function_that_raises_fails_its_item(tries):
    for _ in range(2):
        first, second = tries.map([{}, ANN], key=lambda row: row["id"], return_exceptions=True)
        assert (isinstance(first, Exception), second) == (True, "#1")


# Tables


def test_adding_or_removing_a_column_repeats_nothing(tries):
    flow = tries.flow("constant", file="rows.csv")
    table("id,city", "ann,Oslo", "bob,Rome")
    ann, bob = tries.run(flow).output
    table("age,id,city", "30,bob,Rome", "40,cy,Rome", "50,ann,Oslo")
    assert tries.run(flow).output == [bob, "#3", ann]
    table("id,age", "ann,50", "cy,40")
    assert tries.run(flow).output == [ann, "#3"]


def test_tables_with_no_column_in_common_share_no_row(tries):
    flow = tries.flow("constant", file="rows.csv")
    table("id,city", "ann,Oslo")
    tries.run(flow)
    table("name,town", "ann,Oslo")
    assert tries.run(flow).output == ["#2"]


@pytest.mark.parametrize(("row", "is_mended"), [("bob,Rome,7,x", True), ("bob,Rome,7,y", True), ("cy,Bern,7,x", False)])
def test_a_mended_row_keeps_its_results(tries, row, is_mended):
    flow = chain(
        each={"type": "for_each", "file": "rows.csv"},
        reserve=tries.node("constant"),
        work=tries.node("{{ $item.n }}"),
        all=COLLECT,
    )
    table("id,city,n,tag", "ann,Oslo,1,z", "bob,Rome,bad,x")
    tries.run(flow, broken=["bad"])
    table("id,city,n,tag", "ann,Oslo,1,z", row)
    assert tries.run(flow).status == "succeeded"
    assert tries.calls == (["7"] if is_mended else ["constant", "7"])


@pytest.mark.parametrize("is_after_a_crash", [False, True])
def test_a_row_that_had_succeeded_is_not_mended(tries, is_after_a_crash):
    flow = tries.flow("constant", file="rows.csv", concurrency=1)
    table("id,city", "ann,Oslo", "bob,Rome", "cy,Bern")
    with crashing(records("each[2]/work" if is_after_a_crash else "nowhere")):
        tries.run(flow)
    table("id,city", "dee,Oslo", "bob,Rome", "cy,Bern")
    assert tries.run(flow).output[:2] == ["#4", "#2"]


# Batches


def test_an_inserted_item_leaves_the_batches_as_they_were(stored_tries):
    tries = stored_tries
    tries.map(range(6), tries.batch, batch=2, flatten=True)
    items = [0, "new", 1, 2, 5, 4, "newer"]
    assert tries.map(items, tries.batch, batch=2, flatten=True) == items
    assert tries.calls == [["new", 2], ["newer"]]
    assert (tries.map(items[::-1], tries.batch, batch=2, flatten=True), tries.calls) == (items[::-1], [])


def test_exceptions_of_batches_stand_where_their_items_do(tries):
    options = {"batch": 2, "flatten": True, "return_exceptions": True}
    tries.map([1, 2, 3, 4], tries.batch, **options)
    results = tries.map([3, "bad", 1, 4, 5, 2], tries.batch, broken=["bad"], **options)
    assert [type(each) if isinstance(each, Exception) else each for each in results] == [
        *(3, ValueError, 1, 4, ValueError, 2)
    ]
    assert tries.calls == [["bad", 5]]


def test_batches_of_a_file_with_a_bad_row(tries):
    flow = mapped(python(tries.batch), {"file": "rows.jsonl", "batch": 2}, {"flatten": True, "tolerate": "all"})
    Path("rows.jsonl").write_text("1\n2\n{bad\n3\n4\n")
    assert tries.run(flow).output == [1, 2, 3, 4]
    Path("rows.jsonl").write_text("1\n0\n{worse\n2\n3\n9\n4\n")
    assert (tries.run(flow).output, tries.calls) == ([1, 0, 2, 3, 9, 4], [[0, 9]])


def test_batches_under_a_key(tries):
    options = {"batch": 2, "flatten": True, "key": lambda row: row["id"]}
    cy, dee = {"id": "cy"}, {"id": "dee"}
    tries.map([ANN, BOB, cy, dee], tries.batch, **options)
    items = [dee, EDITED_ANN, cy, BOB]
    assert (tries.map(items, tries.batch, **options), tries.calls) == (items, [[EDITED_ANN, BOB]])


# The stop before a call that may be a repeat


def test_an_edited_item_stops_the_run_until_there_is_a_key(stored_tries):
    tries = stored_tries
    ann, bob = tries.run(tries.flow(ID), [ANN, BOB]).output
    for _ in range(3):
        run = tries.run(tries.flow(ID), [BOB, EDITED_ANN])
        assert (is_stopped(run), tries.calls) == (True, [])
        assert all(part in run.error.message for part in ('"old"', '"new"', "`key`"))
    for _ in range(2):
        assert tries.run(tries.flow(ID, key="$item.id"), [BOB, EDITED_ANN]).output == [bob, ann]


def test_the_whole_item_as_key_makes_an_edited_item_a_new_one(tries):
    tries.run(tries.flow(ID), [ANN])
    assert is_stopped(tries.run(tries.flow(ID), [EDITED_ANN]))
    assert tries.run(tries.flow(ID, key="$item"), [EDITED_ANN]).output == ["#2"]


def test_the_stop_sees_arguments_that_come_by_way_of_other_nodes(tries):
    flow = chain(
        each={"type": "for_each"},
        pick={"type": "transform", "value": "user {{ $item.id }}"},
        work=python(tries.step),
        all=COLLECT,
    )
    tries.run(flow, [ANN])
    assert is_stopped(tries.run(flow, [EDITED_ANN]))


def test_the_stop_sees_a_nested_call_of_an_edited_item(tries):
    flow = chain(
        each={"type": "for_each"},
        parts={"type": "for_each", "items": "{{ $item.parts }}"},
        work=tries.node(),
        inner=COLLECT,
        outer=COLLECT,
    )
    tries.run(flow, [ANN | {"parts": ["x"]}])
    assert is_stopped(tries.run(flow, [EDITED_ANN | {"parts": ["x"]}]))


def test_constant_arguments_do_not_stop_a_run(tries):
    tries.run(tries.flow("ann"), [ANN])
    assert tries.run(tries.flow("ann"), [EDITED_ANN]).output == ["#2"]


@pytest.mark.parametrize("lists_between", [[], [[ANN]], [[EDITED_ANN]] * 3, [[ANN], [EDITED_ANN], [EDITED_ANN]]])
def test_items_that_were_there_together_do_not_stop_a_run(tries, lists_between):
    tries.run(tries.flow(ID), [ANN, EDITED_ANN], broken=["each[1]/work"])
    for items in lists_between:
        assert not is_stopped(tries.run(tries.flow(ID), items, broken=["work"]))
    assert tries.run(tries.flow(ID), [EDITED_ANN]).output == ["#2"]


def test_an_edit_that_is_undone_stops_the_run_too(tries):
    tries.run(tries.flow(ID), [ANN], broken=["work"])
    tries.run(tries.flow(ID), [EDITED_ANN])
    for _ in range(3):
        assert (is_stopped(tries.run(tries.flow(ID), [ANN])), tries.calls) == (True, [])


def test_a_row_that_is_mended_into_one_that_is_gone_stops_every_retry(tries):
    flow = tries.flow(ID, file="rows.csv")
    table("id,city,n", "ann,Oslo,1", "bad,Rome,2")
    tries.run(flow, broken=["bad"])
    table("id,city,n", "ann,Rome,2")
    for _ in range(3):
        assert (is_stopped(tries.run(flow)), tries.calls) == (True, [])


# Idempotency keys


def test_an_idempotency_key_moves_with_its_item(stored_tries):
    tries, flow = stored_tries, stored_tries.flow("constant")
    tries.run(flow, ["a", "b"], broken=["work"])
    a, b = tries.keys
    tries.run(flow, ["new", "b", "a"], broken=["work"])
    new = tries.keys[0]
    assert (tries.keys, len({a, b, new})) == ([new, b, a], 3)
    tries.run(flow, ["a", "new"])
    assert tries.keys == [a, new]


def test_a_run_with_the_same_id_in_another_store_has_other_keys(tries):
    tries.map(["a"])
    keys, tries.store = tries.keys, "other.db"
    tries.map(["a"])
    assert tries.keys != keys


def test_each_firing_of_a_nested_step_has_its_own_key(tries):
    twice = {"type": "loop", "items": [0, 0]}
    tries.run(chain(each={"type": "for_each"}, twice=twice, work=tries.node(), inner=COLLECT, outer=COLLECT), [1, 1])
    assert len(set(tries.keys)) == 4


@pytest.mark.parametrize("name", ["work", "each[0]", "each[0]/work"])
def test_a_forced_step_has_a_new_key_and_keeps_it_until_it_succeeds(tries, name):
    keys = []
    for options in ({}, {"rerun": [name], "broken": ["a"]}, {"broken": ["a"]}, {"rerun": [name]}, {"rerun": [name]}):
        tries.run(tries.flow(), ["a"], **options)
        keys += tries.keys
    assert [keys.index(key) for key in keys] == [0, 1, 1, 1, 4]


def test_forcing_a_step_that_failed_keeps_its_key(tries):
    tries.run(tries.flow(), ["a"], broken=["a"])
    keys = tries.keys
    tries.run(tries.flow(), ["a"], rerun=["work"])
    assert tries.keys == keys


def test_a_failed_call_keeps_its_key_when_a_key_is_added(tries):
    tries.run(tries.flow(ID), [ANN, BOB], broken=["ann"])
    key = tries.keys[0]
    tries.run(tries.flow(ID, key="$item.id"), [BOB, EDITED_ANN])
    assert tries.keys == [key]


# Running an address again


@pytest.mark.parametrize(("name", "calls"), [("each[1]", ["b", "then b"]), ("each[1]/submit", ["then b"])])
def test_rerun_takes_an_address_of_the_last_try(tries, name, calls):
    flow = chain(each={"type": "for_each"}, work=tries.node(), submit=tries.node("then {{ $item }}"), all=COLLECT)
    tries.run(flow, ["b", "a"])
    tries.run(flow, ["a", "b"])
    tries.run(flow, ["b", "a"], rerun=[name])
    assert tries.calls == calls
    for _ in range(3):
        tries.run(flow, ["a", "b"])
        assert tries.calls == []


def test_rerun_does_not_take_an_index_for_the_start_of_a_longer_one(tries):
    tries.map(range(12))
    tries.map(range(12), rerun=["each[1]"])
    assert tries.calls == [1]


@pytest.mark.parametrize("name", ["each[2]", "each[0]/wrok", "eech[0]", "each[", "each[-1]"])
def test_rerun_refuses_an_address_that_names_nothing(tries, name):
    tries.run(tries.flow(), ["a", "b"])
    with pytest.raises(fanfold.FanfoldError):
        tries.run(tries.flow(), ["a", "b"], rerun=[name])


# Where these rules meet


def test_an_edit_to_a_row_that_succeeded_stops_the_run_also_beside_a_new_column(tries):
    flow = tries.flow(ID, file="rows.csv")
    table("id,city", "ann,Oslo", "bob,Rome")
    tries.run(flow)
    table("id,city,age", "bob,Rome,1", "ann,Bern,2")
    assert [is_stopped(tries.run(flow)) for _ in range(2)] == [True, True]
    assert tries.run(tries.flow(ID, file="rows.csv", key="$item.id")).output == ["#2", "#1"]


def test_rows_that_were_there_together_stay_so_when_a_column_is_added(tries):
    flow = tries.flow(ID, file="rows.csv")
    table("id,city,n", "ann,Oslo,1", "ann,Rome,2")
    tries.run(flow, broken=["each[1]/work"])
    table("id,city,n,age", "ann,Rome,2,30")
    assert not any(is_stopped(tries.run(flow, broken=["work"])) for _ in range(4))


def test_an_edited_member_of_a_batch_stops_the_run_until_there_is_a_key(tries):
    ids = "{{ $item.map(row => row.id) }}"
    tries.run(tries.flow(ids, batch=2), [ANN, BOB])
    assert is_stopped(tries.run(tries.flow(ids, batch=2), [EDITED_ANN, BOB]))
    assert tries.run(tries.flow(ids, batch=2, key="$item.id"), [EDITED_ANN, BOB]).output == ["#1"]


def test_a_batch_that_failed_keeps_its_idempotency_key(tries):
    tries.map([1, 2], tries.batch, batch=2, broken=[1])
    [key] = tries.keys
    tries.map([0, 2, 1], tries.batch, batch=2)
    assert (tries.calls, tries.keys[1]) == ([[0], [1, 2]], key)


def test_the_index_may_be_the_key_but_not_of_batched_items(tries):
    run = tries.run(tries.flow(batch=2, key="$index"), [1, 2, 3])
    assert ("numbers the batches" in run.error.message, tries.calls) == (True, [])
    for items in ("ab", "cd"):
        assert tries.run(tries.flow("constant", key="$index"), list(items)).output == ["#1", "#2"]


def test_a_forced_step_keeps_its_new_key_through_many_tries_and_moves(tries):
    tries.map(["a", "b"])
    tries.map(["a", "b"], rerun=["each[0]"], broken=["a"])
    keys = tries.keys
    for items in ("ba", "ab", "ba", "ab"):
        tries.map(list(items), broken=["a"])
        assert tries.keys == keys


def test_a_key_that_is_taken_away_again_repeats_nothing(tries):
    tries.run(tries.flow(ID), [ANN])
    tries.run(tries.flow(ID), [EDITED_ANN])
    tries.run(tries.flow(ID, key="$item.id"), [EDITED_ANN])
    for items in ([EDITED_ANN], [ANN]):
        tries.run(tries.flow(ID), items)
        assert tries.calls == []


def test_a_key_that_is_added_after_a_stop_holds_for_nested_items(tries):
    def flow(**key):
        parts = {"type": "for_each", "items": "{{ $item.parts }}"}
        return chain(each={"type": "for_each", **key}, parts=parts, work=tries.node(), inner=COLLECT, outer=COLLECT)

    tries.run(flow(), [ANN | {"parts": ["x", "y"]}])
    assert is_stopped(tries.run(flow(), [EDITED_ANN | {"parts": ["y", "x"]}]))
    for _ in range(4):
        assert tries.run(flow(key="$item.id"), [EDITED_ANN | {"parts": ["y", "x"]}]).output == [["#2", "#1"]]


def test_an_item_that_was_edited_twice_before_its_key_gives_nothing_to_a_new_twin(tries):
    flow = tries.flow("constant", key="$item.id")
    tries.run(tries.flow("constant"), [ANN])
    tries.run(tries.flow("constant"), [EDITED_ANN])
    for _ in range(3):
        assert len(set(tries.run(flow, [EDITED_ANN, ANN]).output)) == 2


def test_an_item_that_was_edited_before_its_key_gives_nothing_to_a_twin_that_comes_later(tries):
    flow = tries.flow("constant", key="$item.id")
    tries.run(tries.flow("constant"), [ANN])
    tries.run(tries.flow("constant"), [EDITED_ANN])
    tries.run(flow, [EDITED_ANN])
    tries.run(flow, [EDITED_ANN, ANN])
    assert tries.calls == ["constant"]


def test_the_stream_function_says_which_items_are_reused(tries):
    def reused(items):
        stream = fanfold.stream(tries.step, items, run_id="r", store=tries.store, resources=tries)
        return {item.item: item.is_reused for item in stream.items()}

    assert (reused(["a"]), reused(["b", "a"])) == ({"a": False}, {"a": True, "b": False})


def test_a_split_that_takes_the_name_of_one_that_is_gone_keeps_its_own_items(tries):
    items = fanfold.Flow.input(list[str])
    paid = tries.run(items.map(str.strip).map(tries.step), ["a", "b"]).output
    assert (tries.run(items.map(tries.step), ["a", "b"]).output, tries.calls) == (paid, [])


def test_a_split_that_is_put_back_finds_its_items_though_another_had_its_name(tries):
    items = fanfold.Flow.input(list[str])
    both = items.map(tries.step).then(lambda _: ["a", "b"], id="again").map(str.strip)
    tries.run(both, ["a", "b"])
    tries.run(items.map(str.strip), ["a", "b"])
    assert (tries.run(both, ["a", "b"]).output, tries.calls) == (["a", "b"], [])
