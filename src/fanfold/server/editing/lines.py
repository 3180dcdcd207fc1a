"""Divides a collection that has an entry a line among its entries, each with its comments, and puts it together again.

An entry owns the comments directly above it, the one that ends its line, and those indented below it. Blank lines, and
comments that stand apart, belong to no entry and stay where they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from fanfold.server.editing.outline import Entry, Outline


@dataclass(frozen=True, slots=True)
class Extent:
    start: int
    stop: int
    gap: str
    """The lines between the entry before and this one."""


def divide(outline: Outline, entries: Sequence[Entry], is_root: bool) -> list[Extent]:
    """Return the stretch of text that each entry owns."""
    text = outline.text
    extents: list[Extent] = []
    for entry in entries:
        start = outline.line_start(entry.start)
        if not outline.opens_line(entry.start):
            start = entry.start
        elif extents or not is_root:  # The comments above a file's first key are about the file.
            floor = extents[-1].stop if extents else 0
            while start > floor and _comment_column(text[outline.line_start(start - 1) : start]) >= 0:
                start = outline.line_start(start - 1)
        stop, column = outline.next_line(entry.end), outline.column(entry.start)
        while _comment_column(text[stop : outline.next_line(stop)]) > column:
            stop = outline.next_line(stop)
        extents.append(Extent(start, stop, text[extents[-1].stop : start] if extents else ""))
    return extents


def assemble(extents: Sequence[Extent], pieces: Sequence[tuple[int | None, str]], newline: str) -> str:
    """Join pieces of text, each with the index of the entry that it was, or None if it is new."""
    # Gaps keep their order even if entries move. The gap above a removed entry is carried down to the next that stays.
    kept = {source for source, _ in pieces}
    gaps, carried = [], ""
    for index, extent in enumerate(extents):
        if not carried.strip():
            carried = extent.gap or carried
        elif extent.gap.strip():
            carried += extent.gap
        if index in kept:
            gaps.append(carried)
            carried = ""
    # If all the old entries stand apart, so do new ones.
    spacing = newline if len(extents) > 1 and all(extent.gap for extent in extents[1:]) else ""
    remaining = iter(gaps)
    parts: list[str] = []
    for source, piece in pieces:
        gap = spacing if source is None else next(remaining) or spacing
        parts += [gap if parts or gap.strip() else "", piece]
    return "".join(parts) + (carried if carried.strip() else "")


def _comment_column(line: str) -> int:
    return line.index("#") if line.lstrip(" \t").startswith("#") else -1
