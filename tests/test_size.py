"""Long, wide and deep workflows run. How fast is for the benchmarks to say."""

import pytest
from support.flows import chain, mapped, python, run_timed

import fanfold

ADD_ONE = {"type": "transform", "value": "{{ $input + 1 }}"}


def test_a_chain_of_ten_thousand_nodes():
    assert run_timed(chain(**{f"n{number}": ADD_ONE for number in range(10_000)}), 0)[0].output == 10_000


def test_a_failure_at_the_head_of_such_a_chain():
    flow = chain(head={"type": "fail"}, **{f"n{number}": ADD_ONE for number in range(10_000)})
    assert run_timed(flow, 0)[0].error.address == "head"


def test_a_hundred_thousand_items():
    async def double(value):
        return value * 2

    assert run_timed(mapped(python(double)), list(range(100_000)))[0].output == list(range(0, 200_000, 2))


def test_thousands_of_nodes_that_share_one_error_handler():
    names = [f"n{number}" for number in range(3000)]
    nodes = {**dict.fromkeys(names, ADD_ONE), "handler": {"type": "transform", "value": "{{ $input.node }}"}}
    edges = [" -> ".join(names), *(f"{name}.error -> handler" for name in names)]
    assert run_timed(fanfold.load({"nodes": nodes, "edges": edges}), None)[0].output == "n0"


def test_thousands_of_parallel_edges_each_with_a_fallback():
    nodes, edges = {"go": {"type": "start"}, "all": {"type": "collect"}}, []
    for number in range(2000):
        nodes |= {f"try{number}": {"type": "fail"}, f"else{number}": {"type": "transform", "value": number}}
        nodes[f"then{number}"] = ADD_ONE
        edges += [f"go -> try{number} -> then{number} -> all", f"try{number}.error -> else{number} -> then{number}"]
    assert run_timed(fanfold.load({"nodes": nodes, "edges": edges}))[0].output == list(range(1, 2001))


def nested(depth):
    opening = {f"each{level}": {"type": "for_each", "range": 1} for level in range(depth)}
    return chain(**opening, **{f"all{level}": {"type": "collect", "flatten": True} for level in range(depth)})


def test_the_limit_on_nesting():
    assert run_timed(nested(32))[0].output == [0]
    with pytest.raises(fanfold.WorkflowError, match="32 deep"):
        nested(33)
