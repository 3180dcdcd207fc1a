"""The main rules, each as answers that go in and effects that come out. The harness checks the invariants meanwhile."""

import json

import pytest
from support.machines import STEP, Fed

from fanfold.errors import StepError

EACH, COLLECT, SPLIT = {"type": "for_each"}, {"type": "collect"}, {"type": "split"}


def fed(edges, value=None, settings=None, /, **nodes):
    """Any node that is not described is a step."""
    names = [part.split(".")[0] for line in edges for part in line.replace("->", " ").replace(",", " ").split()]
    workflow = {"nodes": {name: nodes.get(name, STEP) for name in names}, "edges": edges}
    return Fed(workflow, value, **(settings or {}))


def started(*arguments, **nodes):
    machine = fed(*arguments, **nodes)
    machine.run()
    return machine


# Edges


def test_a_chain_asks_for_one_step_at_a_time():
    machine = fed(["a -> b"], 1)
    assert machine.run() == ["step a 1"]
    assert machine.answer("a", 2) == ["step b 2"]
    assert machine.answer("b", 3) == ["SUCCEEDED 3"]


def test_a_delay_passes_its_input_on():
    machine = fed(["nap -> a"], 1, nap={"type": "delay", "duration": 5})
    assert machine.run() == ["delay nap 5.0"]
    assert machine.answer("nap") == ["step a 1"]


def test_a_join_does_not_wait_for_the_way_that_a_switch_did_not_take():
    pick = {"type": "switch", "cases": {"big": "$input > 9"}}
    machine = fed(["go -> pick", "pick.big -> a -> all", "go -> b -> all"], pick=pick, all=COLLECT)
    machine.run()
    assert machine.answer("go", 1) == ["step b 1"]
    assert machine.answer("b", 2) == ["SUCCEEDED [2]"]


def test_a_failure_skips_what_follows_and_waits_for_what_runs_beside():
    machine = started(["a -> b", "c -> d"])
    assert machine.fail("a") == ["failure a Broken"]
    assert machine.answer("c", 1) == ["step d 1"]
    assert machine.answer("d") == ["failure a Broken", "FAILED a Broken"]


def test_the_run_fails_with_the_node_that_is_written_first():
    machine = started(["go -> a, b"])
    machine.answer("go")
    machine.fail("b")
    assert machine.fail("a")[-1] == "FAILED a Broken"


def test_an_error_edge_handles_a_failure():
    machine = started(["a -> b", "a.error -> spare -> b"])
    assert machine.fail("a") == [
        "failure a Broken handled",
        'step spare {"type": "Broken", "message": "on purpose", "node": "a"}',
    ]
    assert machine.answer("spare", 1) == ["step b 1"]
    assert machine.answer("b", 2) == ["SUCCEEDED 2"]
    assert machine.snapshot.handled == 1


def test_an_error_edge_that_only_logs_does_not_make_an_item_vanish():
    machine = started(["each -> work -> all", "work.error -> log"], [7], each=EACH, all=COLLECT)
    assert machine.fail("each[0]/work")[0] == "failure each[0]/work Broken handled"
    lines = machine.answer("each[0]/log")
    assert lines[:2] == ["failure each[0]/work Broken taken by all", "item each[0] failed"]
    assert lines[-1] == "FAILED each[0]/work Broken"
    assert machine.snapshot.handled == 0


# Items


@pytest.mark.parametrize(("each", "settings"), [({"concurrency": 2}, {}), ({}, {"open_items": 2})])
def test_a_for_each_keeps_a_window_open_and_gives_results_in_item_order(each, settings):
    machine = fed(["each -> work -> all"], [10, 11, 12], settings, each=EACH | each, all=COLLECT)
    assert machine.run() == ["step each[0]/work 10", "step each[1]/work 11"]
    assert machine.answer("each[1]/work", "b") == ["item each[1] done", "step each[2]/work 12"]
    assert machine.answer("each[2]/work", "c") == ["item each[2] done"]
    assert machine.answer("each[0]/work", "a") == ["item each[0] done", 'SUCCEEDED ["a", "b", "c"]']


def test_items_are_read_a_chunk_at_a_time_and_a_bad_one_keeps_its_place():
    machine = fed(["each -> work -> all"], None, {"is_fed": True}, each=EACH, all=COLLECT | {"tolerate": 1})
    read = 'read each {{"source": null, "settings": {{}}, "cursor": {}, "most": 1000}}'.format
    assert machine.run() == [read("null")]
    assert machine.answer("each", {"items": ["?"], "bad": [[0, "no JSON"]], "cursor": 1, "notes": []}) == [
        "failure each[0] ValueError",
        "failure each[0] ValueError taken by all",
        "item each[0] failed",
        read(1),
    ]
    assert machine.answer("each", {"items": [7], "bad": [], "cursor": None, "notes": []}) == ["step each[1]/work 7"]
    assert machine.answer("each[1]/work", "b") == ["item each[1] done", 'SUCCEEDED ["b"]']


def test_a_read_that_fails_leaves_by_the_splits_error_edge():
    machine = started(["each -> work -> all", "each.error -> sorry"], None, {"is_fed": True}, each=EACH, all=COLLECT)
    assert machine.fail("each")[-2:] == [
        "failure each Broken handled",
        'step sorry {"type": "Broken", "message": "on purpose", "node": "each"}',
    ]
    assert machine.answer("sorry", 1) == ["SUCCEEDED 1"]


def test_a_join_lets_the_other_items_finish_before_it_fails():
    machine = started(["each -> work -> all"], [10, 11], each=EACH, all=COLLECT)
    assert machine.fail("each[0]/work")[-1] == "item each[0] failed"
    lines = machine.answer("each[1]/work")
    assert (lines[0], lines[-1]) == ("item each[1] done", "FAILED each[0]/work Broken")


def test_fail_fast_withdraws_the_open_items_and_opens_no_more():
    each = EACH | {"concurrency": 2, "fail_fast": True}
    machine = started(["each -> work -> all"], [10, 11, 12], each=each, all=COLLECT)
    assert machine.fail("each[1]/work") == [
        "failure each[1]/work Broken",
        "failure each[1]/work Broken taken by all",
        "withdraw each[0]/work",
        "item each[1] failed",
        "failure all BranchFailed",
        "failure all BranchFailed",
        "FAILED each[1]/work Broken",
    ]


def test_fail_fast_waits_until_more_have_failed_than_are_tolerated():
    gather = COLLECT | {"fail_fast": True, "tolerate": 1}
    machine = started(["each -> work -> all"], [10, 11, 12], each=EACH, all=gather)
    machine.fail("each[2]/work")
    assert list(machine.open) == ["each[0]/work", "each[1]/work"]
    lines = machine.fail("each[1]/work")
    assert "withdraw each[0]/work" in lines
    assert lines[-1] == "FAILED each[1]/work Broken"


# Gates and timeouts


def race(head, **gate):
    """`head` is a split, whose branches are frames, or a `start`, whose branches are plain edges."""
    first = {"type": "gate", "mode": "any", **gate}
    winner = {"type": "python", "call": "nowhere:nothing", "args": {"won": "{{ $input.results[0].nodeId }}"}}
    return started(["go -> a, b -> first -> after"], go={"type": head}, first=first, after=winner)


@pytest.mark.parametrize("head", ["split", "start"])
@pytest.mark.parametrize(("winner", "loser"), ["ab", "ba"])
def test_the_first_answer_wins_a_race_and_the_other_is_withdrawn(head, winner, loser):
    machine = race(head, rest="cancel")
    assert machine.answer(winner) == [f"withdraw {loser}", f'step after {{"won": "{winner}"}}']
    assert machine.answer("after", 1) == ["SUCCEEDED 1"]


@pytest.mark.parametrize("head", ["split", "start"])
def test_a_loser_that_is_left_to_finish_is_waited_for_and_its_failure_is_tolerated(head):
    machine = race(head, rest="finish")
    assert machine.answer("b") == ['step after {"won": "b"}']
    assert machine.answer("after", 1) == []
    assert machine.fail("a")[-2:] == ["failure a Broken taken by first", "SUCCEEDED 1"]
    assert machine.snapshot.tolerated == 1


def test_a_join_that_fires_withdraws_its_timeout():
    machine = fed(["each -> work -> all"], [10], each=EACH, all=COLLECT | {"timeout": 3})
    assert machine.run() == ["timeout all 3.0", "step each[0]/work 10"]
    assert machine.answer("each[0]/work", "a") == ["withdraw all", "item each[0] done", 'SUCCEEDED ["a"]']


def test_a_timeout_cuts_the_branches_off_and_fails_the_join():
    machine = started(["each -> work -> all"], [10], each=EACH, all=COLLECT | {"timeout": 3})
    lines = machine.answer("all")
    assert (lines[0], lines[-1]) == ("withdraw each[0]/work after 3 s", "FAILED all Timeout")


def test_a_gate_that_times_out_gives_what_has_arrived():
    gate = {"type": "gate", "timeout": 3}
    machine = started(["go -> a, b -> both", "both.on_timeout -> late"], go=SPLIT, both=gate)
    assert machine.answer("b", 2) == []
    arrived = {
        "summary": {"totalArrived": 1, "status": "Timeout"},
        "results": [{"iteration": 1, "nodeId": "b", "data": 2}],
    }
    assert machine.answer("both") == ["withdraw a after 3 s", f"step late {json.dumps(arrived)}"]


def test_a_timeout_can_come_between_two_of_a_billion_items():
    machine = fed(["each -> all"], each=EACH | {"range": 10**9}, all=COLLECT | {"timeout": 3})
    assert machine.run(most=3) == ["timeout all 3.0", "item each[0] done", "item each[1] done"]
    assert machine.remaining == "opening"
    assert machine.answer("all")[-1] == "FAILED all Timeout"


# Results files


def test_rows_leave_in_item_order_and_the_file_is_asked_for_at_the_end():
    machine = started(["each -> work -> all"], [10, 11, 12], each=EACH, all=COLLECT | {"to": "out.jsonl"})
    assert machine.answer("each[1]/work", "b") == ["item each[1] done"]
    assert machine.answer("each[0]/work", "a") == ["item each[0] done", 'row out.jsonl "a"', 'row out.jsonl "b"']
    assert machine.answer("each[2]/work", "c") == ["item each[2] done", 'row out.jsonl "c"', 'write all "out.jsonl"']
    assert machine.answer("all", {"count": 3, "sha256": "abc"}) == [
        "close out.jsonl",
        'SUCCEEDED {"path": "out.jsonl", "count": 3, "sha256": "abc"}',
    ]


@pytest.mark.parametrize("tolerate", [0, 1])
def test_the_errors_are_written_in_any_case_and_then_the_results_if_all_went_well(tolerate):
    gather = COLLECT | {"to": "out.jsonl", "errors_to": "bad.jsonl", "tolerate": tolerate}
    machine = started(["each -> work -> all"], [10], each=EACH, all=gather)
    assert machine.fail("each[0]/work")[-2:] == [
        'row bad.jsonl {"branch": 0, "node": "work", "type": "Broken", "message": "on purpose", "item": 10}',
        'write all "bad.jsonl"',
    ]
    lines = machine.answer("all", {"count": 1, "sha256": "abc"})
    if tolerate:
        assert lines == ['write all "out.jsonl"']
    else:
        assert lines[-1] == "FAILED each[0]/work Broken"
        assert {"close out.jsonl", "close bad.jsonl"} < set(lines)


def test_a_write_that_fails_fails_the_join():
    machine = started(["each -> all"], [10], each=EACH, all=COLLECT | {"to": "out.jsonl"})
    machine.give("all", error=StepError("OSError", "the disk is full"))
    lines = machine.run()
    assert "close out.jsonl" in lines
    assert lines[-1] == "FAILED all OSError"


# Stopping


def test_a_stop_withdraws_everything_and_there_is_no_outcome():
    gather = COLLECT | {"timeout": 3, "to": "out.jsonl"}
    machine = started(["each -> work -> all"], [10, 11], each=EACH | {"concurrency": 1}, all=gather)
    assert machine.stop() == ["withdraw all", "withdraw each[0]/work", "close out.jsonl"]


@pytest.fixture(params=["split", "start"])
def stopped_gate(request):
    edges = ["go -> a, b -> both -> after", "both.on_partial -> save -> tell"]
    machine = started(edges, go={"type": request.param}, both={"type": "gate"})
    machine.answer("a", 1)
    return machine, machine.stop()


def test_a_stop_fires_on_partial_with_what_has_arrived(stopped_gate):
    machine, lines = stopped_gate
    arrived = {
        "summary": {"totalArrived": 1, "status": "Partial"},
        "results": [{"iteration": 0, "nodeId": "a", "data": 1}],
    }
    assert lines == ["withdraw b", f"clean-up step save {json.dumps(arrived)}"]
    assert machine.answer("save", 2) == ["clean-up step tell 2"]
    assert machine.answer("tell") == []


def test_a_second_stop_withdraws_the_clean_up(stopped_gate):
    machine, _ = stopped_gate
    assert machine.stop() == ["withdraw save"]


# Sub-workflows


@pytest.fixture
def calling(tmp_path):
    child = tmp_path / "child.json"
    child.write_text(json.dumps({"nodes": {"x": STEP, "y": STEP}, "edges": ["x -> y"], "timeout": 9}))
    return fed(["sub -> after", "sub.error -> sorry"], {"n": 1}, sub={"type": "workflow", "file": str(child)})


def test_a_sub_workflow_asks_under_its_callers_address(calling):
    assert calling.run() == ["timeout sub 9.0", 'step sub/x {"n": 1}']
    assert calling.answer("sub/x", 2) == ["step sub/y 2"]
    assert calling.answer("sub/y", 3) == ["withdraw sub", "step after 3"]


def test_a_failure_in_a_sub_workflow_becomes_its_callers(calling):
    calling.run()
    assert calling.fail("sub/x") == [
        "failure sub/x Broken",
        "failure sub/x Broken taken by sub",
        "failure sub Broken",
        "withdraw sub",
        "failure sub Broken handled",
        'step sorry {"type": "Broken", "message": "on purpose", "node": "sub"}',
    ]
    assert calling.answer("sorry", 1) == ["SUCCEEDED 1"]


def test_a_sub_workflow_that_times_out_is_cancelled(calling):
    calling.run()
    assert calling.answer("sub")[:2] == ["failure sub Timeout handled", "withdraw sub/x after 9 s"]
    assert list(calling.open) == ["sorry"]


# Known faults. Each breaks an invariant.


VALUE, FAIL = {"type": "transform", "value": 1}, {"type": "fail"}
FIRST = {"type": "gate", "mode": "any", "rest": "cancel"}


def test_a_failure_on_its_way_in_a_branch_that_is_cancelled_is_tolerated():
    machine = started(["race -> bad, good -> first"], race=SPLIT, bad=FAIL, good=VALUE, first=FIRST)
    assert machine.snapshot.tolerated == 1


def test_the_failures_of_a_join_that_is_cancelled_between_deciding_and_firing_are_tolerated():
    edges = ["race -> fork -> bad, fine -> both -> first", "race -> a -> b -> first"]
    values = dict.fromkeys(["fork", "fine", "a", "b"], VALUE)
    machine = started(edges, race=SPLIT, bad=FAIL, both={"type": "join"}, first=FIRST, **values)
    assert machine.snapshot.tolerated == 1


def test_nothing_settles_in_a_branch_once_its_own_reset_has_cancelled_it():
    edges = ["race -> a -> two", "race -> b -> two.reset", "b -> both", "b -> c -> both -> two"]
    gate = {"type": "gate", "mode": "quorum", "expected_count": 2, "fail_fast": True}
    machine = started(edges, race=SPLIT, both={"type": "join"}, two=gate)
    machine.answer("a")
    assert machine.answer("b")[-1] == "FAILED two BranchFailed"
    assert [node.node for node in machine.snapshot.nodes if node.waiting] == []


# Pages, and work that grows


@pytest.mark.parametrize("handler", [[], ["each.error -> after"]])
def test_a_page_that_fails_after_the_gate_has_fired_is_tolerated(handler):
    each = EACH | {"pages": {"step": STEP, "items": "$page.items", "next": "$page.next"}}
    gate = {"type": "gate", "mode": "any", "rest": "finish"}
    machine = started(["each -> work -> first -> after", *handler], each=each, first=gate)
    machine.answer("each/pages.1", {"items": [1], "next": "on"})
    machine.answer("each[0]/work", 1)
    assert set(machine.open) == {"each/pages.2", "after"}
    assert machine.fail("each/pages.2") == ["failure each Broken taken by first"]
    assert machine.answer("after", 2) == ["SUCCEEDED 2"]


def test_a_first_item_keeps_its_turn_and_its_value_when_it_is_found_before_it_is_opened():
    each = EACH | {"more": "$input", "key": "$item % 10", "concurrency": 1}
    machine = started(["each -> work -> all"], [1, 2], each=each, all=COLLECT)
    assert machine.answer("each[0]/work", [3, 12])[-1] == "step each[1]/work 2"
    assert machine.answer("each[1]/work", [])[-1] == "step each[2]/work 3"
    assert machine.answer("each[2]/work", [])[-1] == "SUCCEEDED [[3, 12], [], []]"
