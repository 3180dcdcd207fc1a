"""pydantic-graph's `GraphBuilder`, with its map and join. It records nothing."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import pairwise
from typing import Any

from pydantic_graph import GraphBuilder, reduce_list_append, reduce_sum

from benchmarks.subjects import harness, steps
from benchmarks.subjects.harness import Work

new_graph = partial(GraphBuilder, input_type=object, output_type=object, auto_instrument=False)


def adder(graph: GraphBuilder, name: str, amount: int = 1) -> Any:
    async def add(context: Any) -> int:
        return context.inputs + amount

    return graph.step(add, node_id=name)


def link(graph: GraphBuilder, *nodes: Any) -> None:
    for source, target in pairwise(nodes):
        graph.add_edge(source, target)


def map_(step: Callable[[int], Awaitable[int]], size: int) -> Work:
    graph = new_graph()

    @graph.step
    async def work(context: Any) -> tuple[int, int]:
        return context.inputs, await step(context.inputs)

    @graph.step
    async def in_order(context: Any) -> list[int]:  # The join collects in order of arrival.
        return [result for _, result in sorted(context.inputs)]

    graph.add(graph.edge_from(graph.start_node).map().to(work))
    link(graph, work, graph.join(reduce_list_append, initial_factory=list), in_order, graph.end_node)
    return partial(graph.build().run, inputs=list(range(size)))


def waits(size: int) -> Work:
    slots = asyncio.Semaphore(harness.AT_ONCE)

    async def in_turn(x: int) -> int:
        async with slots:
            return await steps.wait_and_double_async(x)

    return map_(in_turn, size)


def chain(size: int) -> Work:
    graph = new_graph()
    link(graph, graph.start_node, *(adder(graph, f"add{n}") for n in range(size)), graph.end_node)
    return partial(graph.build().run, inputs=0)


def fork_join(_: int) -> Work:
    graph = new_graph()
    first, total = adder(graph, "first"), graph.join(reduce_sum, initial=0)
    branches = [adder(graph, f"add{amount}", amount) for amount in (1, 2, 3)]
    link(graph, graph.start_node, first)
    graph.add(graph.edge_from(first).to(*branches), graph.edge_from(*branches).to(total))
    link(graph, total, graph.end_node)
    return partial(graph.build().run, inputs=0)


if __name__ == "__main__":
    builders = {"map": partial(map_, steps.double_async), "waits": waits, "chain": chain, "fork_join": fork_join}
    harness.report(asyncio.run(harness.measure_async(builders)))
