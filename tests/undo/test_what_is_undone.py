"""Which work is thrown away, and in what order it is undone."""

import pytest
from support.flows import chain, run_timed

import fanfold
from fanfold import Flow, gather


def run(nodes, *edges, input=None, **top_level):
    return run_timed({"nodes": nodes, "edges": list(edges), **top_level}, input)[0]


def test_a_failed_run_is_undone_backwards_and_parallel_steps_in_parallel(shop):
    shop.broken = {"ship"}
    nodes = {name: shop.undoable(name) for name in ("order", "reserve", "charge", "ship")} | {"all": {"type": "join"}}
    failed = run(nodes, "order -> reserve, charge -> all -> ship")
    assert shop.times == {"order": 1, "reserve": 2, "charge": 2, "-reserve": 4, "-charge": 4, "-order": 5}
    assert (failed.error.address, failed.steps["order"].is_undone, failed.steps["ship"].is_undone) == (
        "ship",
        True,
        False,
    )


def test_an_undo_is_given_the_output_and_can_read_what_its_step_could(shop):
    told = []
    undo = {"type": "python", "call": lambda **seen: told.append(seen)}
    undo["args"] = {
        "output": "{{ $input }}",
        "item": "{{ $item }}",
        "saved": "{{ $var.held }}",
        "first": "{{ $output.a }}",
    }
    nodes = {
        "a": {"type": "transform", "value": ["x"]},
        "each": {"type": "for_each"},
        "hold": {"type": "python", "call": str.upper, "save": "held", "undo": undo},
        "no": {"type": "fail"},
    }
    run(nodes, "a -> each -> hold -> no")
    assert told == [{"output": "X", "item": "x", "saved": "X", "first": ["x"]}]


def batch(shop, each=None, gather=None):
    return {
        "open": shop.undoable("open"),
        "beside": shop.undoable("beside"),
        "each": {"type": "for_each", "range": 3, **(each or {})},
        "reserve": shop.undoable("reserve"),
        "label": shop.step("label"),
        "all": {"type": "collect", **(gather or {})},
        "charge": shop.step("charge"),
    }


EDGES = "open -> each -> reserve -> label -> all -> charge"


@pytest.mark.parametrize(
    ("broken", "each", "gather", "undone"),
    [
        ({"label1"}, {}, {"tolerate": 1}, ["-reserve1"]),
        ({"label1"}, {}, {}, ["-reserve1", "-beside"]),
        ({"label"}, {}, {}, ["-reserve0", "-reserve1", "-reserve2", "-open", "-beside"]),
        ({"label1"}, {"all_or_nothing": True}, {}, ["-reserve0", "-reserve1", "-reserve2", "-open", "-beside"]),
        ({"charge"}, {}, {}, ["-reserve0", "-reserve1", "-reserve2", "-open", "-beside"]),
        ({"label1", "charge"}, {}, {"tolerate": 1}, ["-reserve0", "-reserve1", "-reserve2", "-open", "-beside"]),
    ],
)
def test_a_batch_that_fails_by_its_own_items_spares_those_that_succeeded(shop, broken, each, gather, undone):
    shop.broken = broken
    run(batch(shop, each, gather), EDGES)
    assert sorted(name for name in shop.log if name[0] == "-") == sorted(undone)
    assert "-open" not in undone or shop.times["-open"] > max(shop.times[f"-reserve{item}"] for item in range(3))


def test_a_nested_for_each_spares_nothing(shop):
    shop.broken = {"reserve01"}
    nodes = {
        "orders": {"type": "for_each", "range": 2},
        "lines": {"type": "for_each", "range": 2},
        "reserve": shop.undoable("reserve"),
        "held": {"type": "collect"},
        "all": {"type": "collect"},
    }
    run(nodes, "orders -> lines -> reserve -> held -> all")
    assert [name for name in shop.log if name[0] == "-"] == ["-reserve00"]


def test_the_passes_of_a_loop_are_undone_last_first(shop):
    shop.broken = {"book3"}
    run(
        {"days": {"type": "loop", "range": 9}, "book": shop.undoable("book"), "all": {"type": "collect"}},
        "days -> book -> all",
    )
    assert shop.log == ["book0", "book1", "book2", "-book2", "-book1", "-book0"]
    assert shop.times["-book0"] == 7


@pytest.mark.parametrize("opening", ["split", "start"])
def test_an_error_edge_goes_on_only_once_all_is_undone(shop, opening):
    shop.broken = {"charge"}
    nodes = {
        "order": shop.undoable("order"),
        "go": {"type": opening},
        "reserve": shop.undoable("reserve"),
        "hold": shop.undoable("hold"),
        "charge": shop.step("charge"),
        "all": {"type": "join"},
        "sorry": shop.step("sorry"),
    }
    nodes["go"] = nodes["go"] if opening == "split" else {"type": "transform", "value": 1}
    done = run(nodes, "order -> go -> reserve -> all", "go -> hold -> charge -> all", "all.error -> sorry")
    assert (done.status, sorted(shop.log[3:5]), shop.log[5:]) == ("succeeded", ["-hold", "-reserve"], ["sorry"])


def test_what_a_handled_step_rests_on_stays(shop):
    shop.broken = {"card"}
    nodes = {"reserve": shop.undoable("reserve"), "card": shop.step("card"), "invoice": shop.step("invoice")}
    run(nodes, "reserve -> card", "card.error -> invoice")
    assert shop.log == ["reserve", "invoice"]


def test_a_tolerant_join_of_plain_edges_undoes_only_what_nothing_else_rests_on(shop):
    shop.broken = {"a", "b", "c"}
    names = "shared", "only_failed", "a", "b", "c", "d", "after"
    nodes = {"go": {"type": "start"}, "all": {"type": "collect", "tolerate": "all"}} | {
        n: shop.undoable(n) for n in names
    }
    run(nodes, "go -> only_failed -> a, b -> all", "go -> shared -> c, d -> all -> after")
    assert shop.log[2:] == ["d", "-only_failed", "after"]


@pytest.mark.parametrize("opening", ["split", "start"])
@pytest.mark.parametrize("rest", ["cancel", "finish"])
def test_the_loser_of_a_race_finishes_its_step_and_is_undone_while_the_winner_goes_on(shop, opening, rest):
    nodes = {
        "go": {"type": opening},
        "quick": shop.undoable("quick"),
        "slow": shop.undoable("slow", 5),
        "then": shop.undoable("then"),
        "first": {"type": "gate", "mode": "any", "rest": rest},
        "use": shop.step("use"),
    }
    won = run(nodes, "go -> quick -> first -> use", "go -> slow -> then -> first")
    later = {"-slow": 6} if rest == "cancel" else {"then": 6, "-then": 7, "-slow": 8}
    assert (won.status, shop.times) == ("succeeded", {"quick": 1, "use": 2, "slow": 5, **later})


def test_failing_fast_starts_none_of_the_steps_that_only_wait_for_a_slot(shop):
    shop.broken = {"reserve0"}
    nodes = {"each": {"type": "for_each", "range": 500, "all_or_nothing": True}, "reserve": shop.undoable("reserve")}
    failed = run(nodes | {"all": {"type": "collect", "fail_fast": True}}, "each -> reserve -> all", concurrency=3)
    assert sorted(shop.log) == ["-reserve1", "-reserve2", "reserve1", "reserve2"]
    assert [(node.done, node.failed, node.cancelled) for node in failed.progress.nodes[1:3]] == [(2, 1, 497), (2, 0, 0)]


def test_a_step_that_a_timeout_cuts_off_is_named_as_possibly_done(shop):
    flow = chain(reserve=shop.undoable("reserve"), charge=shop.undoable("charge", 9, timeout=2))
    assert (run_timed(flow)[0].progress.possibly_done, shop.log) == (["charge"], ["reserve", "-reserve"])


def test_the_timeout_of_a_run_undoes_it(shop):
    failed, seconds = run_timed(
        chain({"timeout": 5}, reserve=shop.undoable("reserve"), charge=shop.undoable("charge", 9))
    )
    assert (failed.error.type, failed.progress.possibly_done, shop.log, seconds) == (
        "Timeout",
        ["charge"],
        ["reserve", "-reserve"],
        pytest.approx(6, abs=0.1),
    )


def test_an_undo_is_exempt_from_budgets(shop):
    undo = shop.step("-reserve", pool="api")
    run(
        {"a": shop.step("reserve", pool="api", undo=undo), "no": {"type": "fail"}},
        "a -> no",
        pools={"api": {"budget": 1}},
    )
    assert shop.log == ["reserve", "-reserve"]


def test_a_long_chain_is_undone(shop):
    step = {"type": "python", "call": "builtins:str", "undo": {"type": "python", "call": "builtins:str"}}
    flow = chain(
        first=step, **{f"n{number}": {"type": "transform", "value": 1} for number in range(3000)}, no={"type": "fail"}
    )
    assert run_timed(flow)[0].steps["first"].is_undone


def test_in_python_a_catch_comes_after_the_undoing(shop):
    shop.broken = {"charge"}
    reserve, release, charge, sorry = map(shop.function, ("reserve", "-reserve", "charge", "sorry"))
    assert run_timed(Flow.of(1).then(reserve, undo=release).then(charge).catch(sorry))[0].status == "succeeded"
    assert shop.log == ["reserve", "-reserve", "sorry"]


def test_in_python_an_undo_gets_the_very_value_and_may_have_options(shop):
    given = []

    def release(held):
        given.append(held)
        if len(given) == 1:
            raise OSError

    held = Flow.of(1).then(lambda number: (number, {"a"}), undo={"call": release, "retries": 1})
    run_timed(gather(held, Flow.of(0).then(lambda zero: 1 / zero)))
    assert given == [(1, {"a"})] * 2


def test_a_map_undoes_all_or_nothing(shop):
    released = []
    with pytest.raises(fanfold.RunFailed):
        fanfold.map(lambda number: 6 // number, [1, 0, 2], undo=released.append, all_or_nothing=True)
    assert sorted(released) == [3, 6]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cache": "1d", "undo": {"type": "command", "argv": ["true"]}}, "`cache` and `undo` cannot be used together"),
        ({"undo": {"type": "transform", "value": 1}}, "`undo` needs a step"),
        ({"undo": "steps:release"}, "not a mapping of settings"),
        ({"undo": {"type": "command", "argv": ["true"], "undo": {}}}, "cannot be undone"),
        ({"undo": {"type": "command", "argv": ["{{ $output.work }}"]}}, "the step's output is .input"),
    ],
)
def test_what_check_refuses(settings, message):
    with pytest.raises(fanfold.WorkflowError, match=message):
        chain(work={"type": "command", "argv": ["true"], **settings})
