"""Random workflows under random schedules do what a naive oracle says they must."""

from collections import Counter

import pytest
from support.graph_shape import JOINS, SPLITS
from support.oracle import predict
from support.random_graphs import generate
from support.random_steps import without_messages
from support.virtual import run_virtually

import fanfold

SEEDS = range(100, 300)
OPEN_ENDED_SEEDS = range(400, 500)
"""For the graphs that have `pages` and `more`."""
ERROR_TYPES = ("Broken", "Timeout", "BranchFailed", "ExpressionError", "MaxPasses")
ORDERS = 200
"""How many orders of simultaneous moves the oracle tries before it calls an outcome impossible."""

MUST_BE_WRITTEN = {
    *("end", "save", "concurrency", "fail_fast", "tolerate", "flatten", "collect_results", "wait_timeout_ms"),
    *("items", "range", "while", "as", "limit", "batch", "outputs", "expected_count", "step timeout", "join timeout"),
    *("mode all", "mode any", "mode quorum", "rest finish", "rest cancel", "reset", "reset from beside"),
    *("condition", "side path", "logged error", "conditional handler", "bare error edge", "direct edge"),
    *("joins that do not nest", "nested splits", "split with no join", "several first nodes"),
    *("parallel edges into an end", "item body: mesh", "item body: side", "item body: two", "item body: direct"),
}
MUST_HAPPEN = {
    *SPLITS,
    *(f"{type} {verdict}" for type in JOINS for verdict in ("Complete", "Failed")),
    *(f"plain {type}" for type in ("join", "merge", "collect", "reduce", "gate")),
    *(f"{type} {fate}" for type in ERROR_TYPES for fate in ("handled", "unhandled")),
    *("start", "transform", "set", "switch", "fail", "delay", "python", "workflow", "on_partial", "on_timeout"),
    *("failing when", "tolerated", "late failure", "step cancelled", "reset discards"),
    *("branch with no path to the join", "no result after a handled failure"),
}
OPEN_ENDED_MUST_BE_WRITTEN = {
    *(f"{name} with {other}" for name in ("pages", "more") for other in ("limit", "key", "concurrency", "fail_fast")),
    *(f"{name} with {join}" for name in ("pages", "more") for join in ("collect", "reduce", "gate")),
    *(f"{name} in {where}" for name in ("pages", "more") for where in ("an item", "a split")),
    *("pages with batch", "pages with no join", "pages with more", "pages and more in a sub-workflow"),
}
OPEN_ENDED_MUST_HAPPEN = {
    *("empty page", "page fails", "page fails with items open", "page fails after the join", "page cancelled"),
    *("cursor seen before", "item seen before", "limit on more", "more fails", "more beside a tolerated failure"),
}


def drive(graph, **options):
    async def main():
        try:
            return await fanfold.arun(fanfold.load(graph.workflow), graph.input, store="none", **options)
        except fanfold.RunFailed as failure:
            return failure.run

    return run_virtually(main())


def story(calls, error, output, seconds):
    """What a run did, in order. A step that was cancelled as it started may or may not have been called."""
    timed = [(round(start, 6), address, arguments, round(end, 6)) for address, arguments, start, end in calls]
    lasting = sorted((call for call in timed if call[0] != call[3]), key=lambda call: call[:2])
    return [*lasting, ("error", error and (error.type, error.address)), ("output", output), round(seconds, 6)]


def first_difference(actual, expected):
    pairs = zip(actual, expected, strict=False)
    return next(((at, *pair) for at, pair in enumerate(pairs) if pair[0] != pair[1]), None)


def assert_sound(graph, run):
    calls = graph.steps.calls
    assert run.status == ("failed" if run.error else "succeeded")
    assert all(call.how != "running" for call in calls)
    assert len({call.address for call in calls}) == len({call.idempotency_key for call in calls}) == len(calls)
    for tally in filter(None, (call.arguments.get("tally") for call in calls)):
        assert tally["succeeded"] + tally["failed"] + tally["skipped"] + tally["unfinished"] == tally["total"]
        assert len(tally["errors"]) == tally["failed"]
    if run.status == "succeeded":
        raised = sum(call.how == "raised" for call in calls)
        assert run.progress.handled + run.progress.tolerated >= raised, "a failure is not accounted for"


def check(seed, open_ended=False):
    graph = generate(seed, open_ended=open_ended)
    run, seconds = drive(graph)
    calls = [(call.address, call.arguments, call.started, call.ended) for call in graph.steps.calls]
    actual = story(calls, run.error, without_messages(run.output), seconds)
    differences = []
    for order in range(ORDERS):
        guess = predict(graph, order)
        difference = first_difference(actual, story(guess.calls, guess.error, guess.output, guess.seconds))
        if difference is None:
            assert_sound(graph, run)
            return
        differences.append(difference)
    _, did, should = max(differences, key=lambda difference: difference[0])
    raise AssertionError(f"seed {seed}:\nengine: {did}\noracle: {should}")


@pytest.mark.parametrize("start", SEEDS[::50])
def test_runs_agree_with_the_oracle(start):
    for seed in range(start, start + 50):
        check(seed)


@pytest.mark.parametrize("start", OPEN_ENDED_SEEDS[::50])
def test_runs_with_pages_and_more_agree_with_the_oracle(start):
    for seed in range(start, start + 50):
        check(seed, open_ended=True)


@pytest.mark.parametrize("open_ended", [False, True])
def test_without_races_neither_schedule_nor_concurrency_changes_the_outcome(open_ended, seeds=range(15)):
    for seed in seeds:
        outcomes = []
        for schedule, concurrency in enumerate([64, 2, 1]):
            graph = generate(seed, races=False, schedule=schedule, open_ended=open_ended)
            run, _ = drive(graph, concurrency=concurrency)
            calls = graph.steps.calls
            assert not graph.depends_on_timing
            assert_sound(graph, run)
            in_flight = (sum(other.started <= call.started < other.ended for other in calls) for call in calls)
            assert max(in_flight) <= concurrency
            arguments = {call.address: call.arguments for call in calls}
            outcomes.append((run.error and run.error.address, without_messages(run.output), arguments))
        assert outcomes[0] == outcomes[1] == outcomes[2], f"seed {seed}"


def test_failures_that_wait_at_a_cancelled_join_are_counted():
    nodes = {
        "race": {"type": "split"},
        "fork": {"type": "transform", "value": 1},
        "broken": {"type": "fail"},
        "slow": {"type": "delay", "duration": 30},
        "both": {"type": "join"},
        "quick": {"type": "delay", "duration": 1},
        "first": {"type": "gate", "mode": "any", "rest": "cancel"},
    }
    flow = fanfold.load(
        {"nodes": nodes, "edges": ["race -> fork -> broken, slow -> both -> first", "race -> quick -> first"]}
    )
    run, _ = run_virtually(fanfold.arun(flow, {}, store="none"))
    assert run.progress.tolerated == 1


def test_each_failed_pass_of_a_loop_that_itself_fails_is_counted():
    nodes = {
        "each": {"type": "for_each", "range": 1},
        "again": {"type": "loop", "while": "true", "max_passes": 3, "fail_fast": False},
        "broken": {"type": "fail"},
        "passes": {"type": "collect"},
        "all": {"type": "collect", "tolerate": "all"},
    }
    flow = fanfold.load({"nodes": nodes, "edges": ["each -> again -> broken -> passes -> all"]})
    run, _ = run_virtually(fanfold.arun(flow, {}, store="none"))
    assert run.progress.tolerated == 3 + 1


def covered(graphs):
    written, happened = set(), Counter()
    for graph in graphs:
        written |= graph.features
        guess = predict(graph)
        happened += guess.seen + Counter(["run failed" if guess.error else "run succeeded"])
    return written, happened


def test_the_seeds_cover_pages_and_more():
    written, happened = covered(generate(seed, open_ended=True) for seed in OPEN_ENDED_SEEDS)
    assert OPEN_ENDED_MUST_BE_WRITTEN - written == set()
    assert OPEN_ENDED_MUST_HAPPEN - set(happened) == set()


def test_the_seeds_cover_what_they_are_meant_to():
    written, happened = covered(map(generate, SEEDS))
    assert MUST_BE_WRITTEN - written == set()
    assert MUST_HAPPEN - set(happened) == set()
    assert min(happened["run failed"], happened["run succeeded"]) > len(SEEDS) / 4
