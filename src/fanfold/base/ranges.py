"""A short way to write down items' indexes, which mostly follow one another."""

Ranges = list[int | tuple[int, int]]
"""Each is one index, or the first and the last of several in a row."""


def as_ranges(indexes: list[int]) -> Ranges:
    """The indexes keep their order."""
    if len(indexes) > 1 and indexes == list(range(indexes[0], indexes[0] + len(indexes))):
        return [(indexes[0], indexes[-1])]
    starts = [at for at, index in enumerate(indexes) if not at or index != indexes[at - 1] + 1]
    ends = zip(starts, [*starts[1:], len(indexes)], strict=False)
    return [indexes[start] if end - start == 1 else (indexes[start], indexes[end - 1]) for start, end in ends]


def spans_of(ranges: Ranges) -> list[range]:
    return [range(each, each + 1) if isinstance(each, int) else range(each[0], each[1] + 1) for each in ranges]


def from_ranges(ranges: Ranges) -> list[int]:
    indexes: list[int] = []
    for each in ranges:
        if isinstance(each, int):
            indexes.append(each)
        else:
            indexes += range(each[0], each[1] + 1)
    return indexes
