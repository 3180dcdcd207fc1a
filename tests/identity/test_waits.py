"""An answer, a finished delay and a decided race each stay with their own item."""

import asyncio
from pathlib import Path

import pytest
from identity.tries import asked
from support.flows import chain, mapped, python

import fanfold

WAIT = {"type": "wait", "message": "{{ $item }}?"}
COLLECT = {"type": "collect"}


def test_an_answer_moves_with_its_item(stored_tries):
    tries = stored_tries
    flow = chain(each={"type": "for_each"}, same={"type": "transform", "value": 0}, ask={"type": "wait"}, all=COLLECT)
    tries.run(flow, ["a", "b"])
    tries.signal("each[0]/ask", "yes")
    tries.signal("each[1]/ask", "no")
    [wait] = tries.run(flow, ["new", "b", "a"]).progress.waits
    assert tries.signal(wait.id, "maybe").output == ["maybe", "no", "yes"]


def test_a_changed_value_is_asked_about_again_even_under_a_key(tries):
    flow = chain(
        each={"type": "for_each", "key": "$item.id"},
        name={"type": "transform", "value": "{{ $item.id }}"},
        ask={"type": "wait", "message": "{{ $input }}"},
        all=COLLECT,
    )
    tries.answer_all(tries.run(flow, [{"id": "a", "sum": 10}, {"id": "b", "sum": 10}]))
    assert asked(tries.run(flow, [{"id": "b", "sum": 10}, {"id": "a", "sum": 9000}])) == ["a"]


def test_a_changed_message_is_asked_again(tries):
    tries.answer_all(tries.run(mapped(WAIT), ["a"]))
    assert asked(tries.run(mapped(WAIT | {"message": "Sure?"}), ["a"])) == ["Sure?"]


def test_a_wait_is_asked_again_if_a_step_before_it_ran_anew(tries):
    flow = chain(
        each={"type": "for_each"}, draft=tries.node(), same={"type": "transform", "value": 0}, ask=WAIT, all=COLLECT
    )
    tries.answer_all(tries.run(flow, ["a", "b"]))
    assert asked(tries.run(flow, ["b", "a"], rerun=["each[0]/draft"])) == ["a?"]
    for _ in range(3):
        run = tries.run(flow, ["a", "b"])
        assert asked(run) == ["a?"]
    tries.answer_all(run)
    for _ in range(3):
        assert tries.run(flow, ["b", "a"]).output == ["b?", "a?"]


def test_a_step_beside_a_wait_may_run_anew(tries):
    nodes = {"each": {"type": "for_each"}, "both": {"type": "split"}, "work": tries.node(), "ask": WAIT}
    edges = ["each -> both -> work -> pair -> all", "both -> ask -> pair"]
    flow = fanfold.load({"nodes": nodes | {"pair": COLLECT, "all": COLLECT}, "edges": edges})
    tries.answer_all(tries.run(flow, ["a"]))
    assert tries.run(flow, ["a"], rerun=["work"]).output == [["#2", "a?"]]


@pytest.mark.parametrize("items", ["$input.rows", "rows", "$run.input.rows"])
def test_the_input_counts_but_for_the_list(tries, items):
    flow = mapped(WAIT, {"items": f"{{{{ {items} }}}}"})
    tries.answer_all(tries.run(flow, {"rows": ["a"], "currency": "EUR"}))
    assert asked(tries.run(flow, {"rows": ["b", "a"], "currency": "EUR"})) == ["b?"]
    assert asked(tries.run(flow, {"rows": ["a"], "currency": "GBP"})) == ["a?"]


def test_a_wait_for_the_whole_list_is_asked_again_if_that_changes(tries):
    flow = chain(same={"type": "transform", "value": 0}, ask={"type": "wait", "message": "All?"})
    tries.answer_all(tries.run(flow, ["a"]))
    assert tries.run(flow, ["a"]).output == "All?"
    assert asked(tries.run(flow, ["a", "b"])) == ["All?"]


def test_a_wait_in_a_sub_workflow(tries):
    Path("child.yaml").write_text("nodes: {ask: {type: wait, message: 'Go?'}}")
    child = {"type": "workflow", "file": "child.yaml", "input": 0}
    flow = chain(each={"type": "for_each"}, draft=tries.node(), child=child, all=COLLECT)
    tries.run(flow, ["a", "b"])
    tries.signal("each[0]/child/ask", "yes")
    tries.signal("each[1]/child/ask", "no")
    assert tries.run(flow, ["b", "a"]).output == ["no", "yes"]
    waits = tries.run(flow, ["b", "a"], rerun=["each[1]/draft"]).progress.waits
    assert [wait.address for wait in waits] == ["each[1]/child/ask"]


def test_a_list_that_a_sub_workflow_goes_through_may_grow(tries):
    Path("child.yaml").write_text(
        "nodes: {each: {type: for_each}, ask: {type: wait, message: '{{ $item }}?'}, all: {type: collect}}\n"
        "edges: [each -> ask -> all]"
    )
    flow = chain(child={"type": "workflow", "file": "child.yaml"})
    tries.answer_all(tries.run(flow, ["a"]))
    run = tries.run(flow, ["b", "a"])
    assert "b?" in asked(run)
    assert tries.answer_all(run).output == ["b?", "a?"]


def test_an_open_question_keeps_its_id_and_its_old_address_is_refused(stored_tries):
    tries = stored_tries
    a, b = tries.run(mapped(WAIT), ["a", "b"]).progress.waits
    assert [wait.id for wait in tries.run(mapped(WAIT), ["b", "a"]).progress.waits] == [b.id, a.id]
    with pytest.raises(fanfold.Conflict, match=f"{a.id}.*another item.*{b.id}"):
        tries.signal("each[0]/work", "for a")
    tries.signal(a.id, "for a")
    assert tries.signal(b.id, "for b").output == ["for b", "for a"]


def test_an_address_that_has_always_meant_one_item_is_taken(tries):
    tries.run(mapped(WAIT), ["a"])
    tries.run(mapped(WAIT), ["a", "b"])
    tries.signal("each[1]/work", 2)
    assert tries.signal("each[0]/work", 1).output == [1, 2]


def test_a_question_about_an_earlier_value_is_refused(tries):
    flow = mapped(WAIT, {"key": "$item.id"})
    [old] = tries.run(flow, [{"id": "a", "sum": 10}]).progress.waits
    [new] = tries.run(flow, [{"id": "a", "sum": 9000}]).progress.waits
    with pytest.raises(fanfold.Conflict, match="earlier try"):
        tries.signal(old.id, "yes")
    with pytest.raises(fanfold.NotFound):
        tries.signal("ask:0123456789", "yes")
    assert tries.signal(new.id, "no").output == ["no"]


def test_a_signal_left_on_a_cancelled_run_goes_to_no_other_item(stored_tries):
    tries = stored_tries
    tries.run(mapped(WAIT), ["a", "b"])
    tries.do(lambda engine: engine.cancel("r"))
    tries.do(lambda engine: engine.signal("r", "each[0]/work", "for a"))
    run = tries.run(mapped(WAIT), ["b", "a"])
    assert "b?" in asked(run)
    assert tries.answer_all(run).output[0] == "b?"


def test_a_finished_delay_stays_with_its_item(tries):
    nap = {"type": "delay", "duration": 1}
    flow = chain(each={"type": "loop"}, same={"type": "transform", "value": 0}, nap=nap, all=COLLECT)
    for items, naps in (("ab", 2), ("ba", 0), ("cb", 1), ("abc", 0)):
        tries.run(flow, list(items))
        assert round(tries.seconds) == naps


def test_a_decided_race_stays_with_its_item(tries):
    seconds = {}

    async def racer():
        address = fanfold.current_step().address
        await asyncio.sleep(seconds.get(address, 1))
        return address.rpartition("/")[2]

    nodes = {"each": {"type": "for_each"}, "race": {"type": "split"}, "x": python(racer), "y": python(racer)}
    nodes |= {"first": {"type": "gate", "mode": "any"}, "all": COLLECT}
    nodes["winner"] = {"type": "transform", "value": "{{ $input.results[0].data }}"}
    flow = fanfold.load(
        {"nodes": nodes, "edges": ["each -> race -> x -> first -> winner -> all", "race -> y -> first"]}
    )
    seconds.update({"each[0]/x": 0, "each[1]/y": 0})
    assert tries.run(flow, ["a", "b"]).output == ["x", "y"]
    assert tries.run(flow, ["b", "a"]).output == ["y", "x"]
