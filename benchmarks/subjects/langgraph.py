"""LangGraph with its SQLite checkpointer, and `Send` for a map."""

import asyncio
import operator
import subprocess
import sys
import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any, TypedDict

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Send

from benchmarks.subjects import harness, steps
from benchmarks.subjects.harness import Work


class State(TypedDict, total=False):
    items: list[int]
    parts: Annotated[list[int], operator.add]
    x: int


async def increment(state: State) -> State:
    return {"x": state["x"] + 1}


def compiled(saver: AsyncSqliteSaver, graph: StateGraph, input: State, result_key: str, **config: int) -> Work:
    app = graph.compile(checkpointer=saver)

    async def run() -> Any:
        return (await app.ainvoke(input, {"configurable": {"thread_id": uuid.uuid4().hex}, **config}))[result_key]

    return run


def map_(saver: AsyncSqliteSaver, step: Callable[[int], Awaitable[int]], size: int, **config: int) -> Work:
    async def split(state: State) -> list[Send]:
        return [Send("work", x) for x in state["items"]]

    async def work(x: int) -> State:
        return {"parts": [await step(x)]}

    graph = StateGraph(State).add_node(work).add_conditional_edges(START, split, ["work"])
    return compiled(saver, graph, {"items": list(range(size))}, "parts", **config)


def chain(saver: AsyncSqliteSaver, size: int) -> Work:
    graph = StateGraph(State).add_sequence([(f"add{n}", increment) for n in range(size)]).add_edge(START, "add0")
    return compiled(saver, graph, {"x": 0}, "x", recursion_limit=size + 1)


def fork_join(saver: AsyncSqliteSaver, _: int) -> Work:
    async def branch(state: State, amount: int) -> State:
        return {"parts": [state["x"] + amount]}

    async def total(state: State) -> State:
        return {"x": sum(state["parts"])}

    graph = StateGraph(State).add_node("first", increment).add_node(total).add_edge(START, "first")
    for amount in (1, 2, 3):
        graph.add_node(f"add{amount}", partial(branch, amount=amount)).add_edge("first", f"add{amount}")
    return compiled(saver, graph.add_edge(["add1", "add2", "add3"], "total"), {"x": 0}, "x")


async def import_alone() -> str:
    return subprocess.check_output([sys.executable, "-c", "import langgraph.graph; print(end='ready')"], text=True)


async def main() -> harness.Figures:
    async with AsyncSqliteSaver.from_conn_string("checkpoints.db") as saver:
        return await harness.measure_async(
            {
                "map": partial(map_, saver, steps.double_async),
                "waits": partial(map_, saver, steps.wait_and_double_async, max_concurrency=harness.AT_ONCE),
                "chain": partial(chain, saver),
                "fork_join": partial(fork_join, saver),
                "start_up": lambda _: import_alone,
            }
        )


if __name__ == "__main__":
    harness.report(asyncio.run(main()))
