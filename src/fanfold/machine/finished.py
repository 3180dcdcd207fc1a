"""Counts and reports the items that a straight split takes over, as if they had gone through their nodes."""

from fanfold.base.values import Json
from fanfold.machine.effects import Item
from fanfold.machine.frame import Frame
from fanfold.machine.places import Finished
from fanfold.plan.model import PlanNode
from fanfold.plan.straight import main_edge


def count_nodes(split: PlanNode, frame: Frame, items: int) -> None:
    """The nodes on the line are done, and those that only an `error` edge leads to are skipped."""
    for node in split.branches[0].nodes:
        is_on_line = node in split.line
        frame.counts[node.number].done += items * is_on_line
        frame.counts[node.number].skipped += items * (not is_on_line)
        for edge in node.outputs:
            if not (is_on_line and edge is main_edge(node)):
                frame.call.counts.closed_edges[edge.number] += items


def as_streamed(finished: Finished, stem: str, first: int) -> list[Item[Json]]:
    items = zip(finished.values, finished.results, finished.are_reused, strict=True)
    return [
        Item(index, f"{stem}{index}]", value, "succeeded", result, None, is_reused)
        for index, (value, result, is_reused) in enumerate(items, first)
    ]
