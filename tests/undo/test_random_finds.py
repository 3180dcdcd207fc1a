"""What the random workflows have found, each made small."""

import asyncio

import pytest
from support.crashes import crashing, records
from support.flows import outcome, run_timed
from support.virtual import run_virtually

import fanfold

RACE = {"type": "gate", "mode": "any", "rest": "cancel"}


def run(nodes, *edges, **top_level):
    return run_timed({"nodes": {"go": {"type": "start"}} | nodes, "edges": list(edges), **top_level})[0]


def test_a_loop_that_a_plain_join_cuts_off_is_undone_last_pass_first_and_before_the_handler(shop):
    nodes = {
        "order": shop.undoable("order"),
        "days": {"type": "loop", "range": 3},
        "book": shop.undoable("book", 4),
        "booked": {"type": "collect"},
        "other": shop.step("other"),
        "all": {"type": "join", "timeout": 6},
        "sorry": shop.step("sorry"),
    }
    run(nodes, "go -> order -> days -> book -> booked -> all", "go -> other -> all", "all.error -> sorry")
    assert shop.log[2:] == ["book0", "book1", "-book1", "-book0", "-order", "sorry"]


def losing_split(shop):
    nodes = {name: shop.undoable(name, seconds) for name, seconds in [("order", 1), ("hold", 1), ("side", 5)]}
    return nodes | {
        "fork": {"type": "split"},
        "held": {"type": "collect"},
        "quick": shop.step("quick", 3),
        "first": RACE,
    }


def test_what_a_side_branch_of_a_losing_split_rests_on_stays(shop):
    nodes = losing_split(shop) | {"slow": shop.step("slow", 9)}
    run(nodes, "go -> order -> fork -> hold -> held -> slow -> first", "fork -> side", "go -> quick -> first")
    assert shop.log == ["order", "hold", "quick", "-hold", "side"]


def test_a_branch_that_goes_on_in_a_losing_split_is_waited_for(shop):
    nodes = losing_split(shop) | {"nap": {"type": "delay", "duration": 4}, "slow": shop.step("slow", 9)}
    nodes["held"] = RACE | {"rest": "finish"}
    edges = "go -> order -> fork -> hold -> held -> slow -> first", "fork -> nap -> side -> held", "side -> more"
    run(nodes | {"more": shop.step("more")}, *edges, "go -> quick -> first")
    assert shop.log == ["order", "hold", "quick", "side", "more", "-side", "-hold", "-order"]


def test_what_a_handler_with_an_undo_rests_on_stays(shop):
    shop.broken = {"card"}
    nodes = {name: shop.undoable(name) for name in ("reserve", "card", "invoice")}
    nodes |= {"quick": shop.step("quick", 0.5), "first": RACE | {"rest": "finish"}}
    run(nodes, "go -> reserve -> card -> first", "card.error -> invoice", "go -> quick -> first")
    assert shop.log == ["quick", "reserve", "invoice"]


def test_what_the_handler_of_a_plain_join_rests_on_stays(shop):
    shop.broken = {"a", "b"}
    nodes = {name: shop.undoable(name) for name in ("order", "a", "b", "invoice")}
    nodes |= {"both": {"type": "join"}, "quick": shop.step("quick", 0.5), "first": RACE | {"rest": "finish"}}
    run(nodes, "go -> order -> a, b -> both -> first", "both.error -> invoice", "go -> quick -> first")
    assert shop.log == ["quick", "order", "invoice"]


def test_a_race_among_plain_edges_costs_a_later_batch_nothing(shop):
    shop.broken = {"reserve1"}
    nodes = {
        "quick": shop.step("quick"),
        "slow": shop.undoable("slow", 2),
        "first": RACE,
        "each": {"type": "for_each", "range": 2},
        "reserve": shop.undoable("reserve", 5),
        "held": {"type": "collect"},
        "all": {"type": "collect", "tolerate": 1},
    }
    run(nodes, "go -> quick, slow -> first -> each -> reserve -> held -> all", "go -> all")
    assert shop.log == ["quick", "slow", "-slow", "reserve0"]


def gathering(shop, after):
    nodes = {"hold": shop.undoable("hold"), "slow": shop.step("slow", 99), "both": {"type": "gate"}, "after": after}
    return nodes, "go -> hold, slow -> both", "both.on_partial -> after"


def test_clean_up_is_given_none_of_the_work_that_is_being_undone(shop):
    given = []
    run(*gathering(shop, {"type": "python", "call": given.append}), timeout=5)
    assert ([output["results"] for output in given], shop.log) == ([[]], ["hold", "-hold"])


@pytest.mark.parametrize("plain_cancel_first", [False, True])
def test_clean_up_does_nothing_that_would_need_undoing(shop, plain_cancel_first):
    nodes, *edges = gathering(shop, shop.undoable("charge"))

    async def main():
        async with fanfold.Engine("runs.db") as engine:
            started = await engine.start({"nodes": {"go": {"type": "start"}} | nodes, "edges": edges})
            await asyncio.sleep(5)
            if plain_cancel_first:
                await engine.cancel(started)
            await engine.cancel(started, undo=True)

    run_virtually(main())
    assert shop.log == ["hold", "-hold"]


def test_the_result_is_not_the_output_of_a_step_that_was_undone(shop):
    nodes = {
        "fork": {"type": "split"},
        "quick": shop.step("quick"),
        "slow": shop.step("slow", 2),
        "mark": {"type": "transform", "value": "undone"},
        "side": shop.undoable("side"),
        "first": RACE | {"rest": "finish"},
    }
    assert run(nodes, "go -> fork -> quick, slow -> first", "slow -> mark -> side").output != "undone"


def crash_and_retry_with_another_quote(shop, *undoable):
    numbers = iter([1, 2])
    nodes = {
        "go": {"type": "start"},
        "quote": {"type": "python", "call": lambda _: next(numbers)},
        **{name: shop.undoable(name) for name in undoable},
        "ship": shop.step("ship"),
    }
    flow = fanfold.load({"nodes": nodes, "edges": [" -> ".join(nodes)]})

    async def retry():
        async with fanfold.Engine("runs.db") as engine:
            return await outcome(engine.retry("a", flow=flow, rerun=["quote"]))

    with crashing(records("ship")):
        run_timed(flow, store="runs.db", run_id="a")
    return run_virtually(retry())[0]


def test_a_retry_that_asks_a_step_something_else_undoes_the_earlier_call(shop):
    crash_and_retry_with_another_quote(shop, "charge")
    assert shop.log.count("charge") - shop.log.count("-charge") == 1


def test_the_undo_of_a_replaced_call_reads_the_item_as_it_was(shop):
    refunds = []
    undo = {"type": "python", "call": lambda cents: refunds.append(cents), "args": {"cents": "{{ $item.cents }}"}}
    nodes = {"each": {"type": "for_each", "key": "$item.id"}, "charge": shop.step("charge", undo=undo)}
    flow = {"nodes": nodes | {"all": {"type": "collect"}}, "edges": ["each -> charge -> all"]}
    for cents, shop.broken in ((5, {"charge1"}), (7, set()), (9, set())):
        run_timed(flow, [{"id": 0, "cents": cents}, {"id": 1, "cents": 1}], "runs.db", run_id="a", retry=True)
    assert (refunds, shop.log.count("charge0")) == ([5], 3)


def test_an_earlier_call_on_which_later_work_rests_stays_and_is_named(shop):
    run = crash_and_retry_with_another_quote(shop, "reserve", "charge")
    assert "-reserve" not in shop.log
    assert "done in an earlier try, not needed in this one, and not undone: reserve" in run.progress.notes
