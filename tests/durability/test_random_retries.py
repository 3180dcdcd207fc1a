"""Random workflows with `pages` and `more` are retried, as they are and with their steps mended."""

import pytest
from support.flows import outcome
from support.oracle import predict
from support.random_graphs import generate
from support.random_steps import without_messages
from support.virtual import run_virtually

import fanfold


def summary(run):
    return run.status, without_messages(run.output), run.error and (run.error.type, run.error.address)


def is_page(call):
    return "/pages." in call.address


def mend(steps):
    answer = steps.answer
    steps.answer = lambda address, arguments: answer(address, {**arguments, "risk": 0})


def check(seed, store):
    """Return how many steps the retries called."""
    graph = generate(seed, races=seed % 2 == 0, open_ended=True)
    flow, calls, run_id = fanfold.load(graph.workflow), graph.steps.calls, f"seed-{seed}"
    succeeded_keys = set()

    async def retry(**options):
        async with fanfold.Engine(store) as engine:
            return await engine.retry(run_id, flow=flow, **options)

    def go(running):
        calls.clear()
        run, _ = run_virtually(outcome(running))
        repeated = [call.address for call in calls if call.idempotency_key in succeeded_keys and not is_page(call)]
        assert repeated == [], f"seed {seed}"
        assert len({call.idempotency_key for call in calls}) == len(calls), f"seed {seed}"
        succeeded_keys.update(call.idempotency_key for call in calls if call.how == "returned")
        return run, list(calls)

    first, first_calls = go(fanfold.arun(flow, graph.input, store=store, run_id=run_id))
    again, again_calls = go(retry())
    if not graph.depends_on_timing:
        assert summary(again) == summary(first), f"seed {seed}"
        failed = {call.address for call in first_calls if call.how == "raised"}
        assert {call.address for call in again_calls if not is_page(call)} <= failed, f"seed {seed}"
        listed_again = {call.address.rpartition("/")[0] for call in again_calls if is_page(call)}
        assert listed_again <= predict(graph).broken_listings, f"seed {seed}"

    mend(graph.steps)
    mended, mended_calls = go(retry(handled=True))
    last, last_calls = go(retry())
    if not graph.depends_on_timing:
        assert summary(last) == summary(mended), f"seed {seed}"
        assert all(map(is_page, last_calls)), f"seed {seed}"
    return len(again_calls) + len(mended_calls)


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_a_retry_repeats_no_success(store):
    assert sum(check(seed, store) for seed in range(10)) > 0
