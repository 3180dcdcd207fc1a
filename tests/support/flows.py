"""Short ways to build and run workflows in tests."""

from support.virtual import run_virtually

import fanfold


def python(function, **settings):
    return {"type": "python", "call": function, **settings}


def chain(top_level=None, /, **nodes):
    """A workflow whose nodes follow one another."""
    edges = [" -> ".join(nodes)] if len(nodes) > 1 else []
    return fanfold.load({"nodes": nodes, "edges": edges, **(top_level or {})})


def mapped(step, each=None, gather=None, **top_level):
    """A `for_each` over the run's input, one node called `work`, and a `collect`."""
    each, gather = {"type": "for_each", **(each or {})}, {"type": "collect", **(gather or {})}
    return chain(top_level, each=each, work=step, all=gather)


async def outcome(running):
    """The run, however it has ended."""
    try:
        return await running
    except (fanfold.RunFailed, fanfold.Stopped) as failure:
        return failure.run


def run_timed(flow, value=None, store="none", **options):
    """Return the run, failed or not, and the virtual seconds that it took."""
    return run_virtually(outcome(fanfold.arun(flow, value, store=store, **options)))
