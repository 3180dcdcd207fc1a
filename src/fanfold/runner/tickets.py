"""The steps that wait for their turn, and which of them is next.

Steps of one kind that need the same pools stand in one *line*, earliest item first. A line whose first step is held up
is set aside until it is woken, so it holds up no other and costs nothing meanwhile.
"""

from __future__ import annotations

import bisect
import heapq
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any

from msgspec import Struct

from fanfold.machine.effects import Request
from fanfold.runner.pools import Draw


class Ticket(Struct, order=True, gc=False):
    """What is known of an attempt before it starts. The first two fields give its place in the line."""

    order: tuple[int, ...]
    request_number: int
    request: Request
    attempt: int
    tuning: dict[str, Any]
    draws: tuple[Draw, ...] = ()
    is_simple: bool = False
    """It needs nothing but a slot and its draws, of which none has a budget."""
    is_repeat: bool = False
    """The attempt has been made before, with a credential that was refused."""


class Line:
    def __init__(self, lines: Lines, name: Hashable) -> None:
        self.name = name
        self.tickets: deque[Ticket] = deque()
        """Most arrive in order, which makes this cheaper than a heap."""
        self.is_set_aside = False
        self._lines = lines

    def insert(self, new: list[Ticket]) -> bool:
        """Take some that are in order. Return whether one of them is now first."""
        tickets, first = self.tickets, new[0]
        while new and tickets and new[0] < tickets[-1]:  # Those that belong between the same two go in together.
            at = bisect.bisect(tickets, new[0])
            count = bisect.bisect(new, tickets[at])
            tickets.rotate(-at)
            tickets.extend(new[:count])
            tickets.rotate(at + count)
            del new[:count]
        tickets.extend(new)
        return tickets[0] is first

    def wake(self) -> None:
        if self.is_set_aside:
            self.is_set_aside = False
            self._lines.put_forward(self)
            self._lines.on_wake()


class Lines:
    def __init__(self, on_wake: Callable[[], None]) -> None:
        self.on_wake = on_wake
        self._lines: dict[Hashable, Line] = {}
        self.fronts: list[tuple[tuple[int, ...], int, int, Line]] = []
        """A heap of the lines by their first tickets. An entry is void once that ticket is no longer first."""

    def __bool__(self) -> bool:
        return bool(self._lines)

    def add(self, *new: Ticket) -> None:
        """They must all be of one node, and have the same draws."""
        name = new[0].request.node.serves, *((draw.pool, draw.key) for draw in new[0].draws)
        line = self._lines.get(name) or self._lines.setdefault(name, Line(self, name))
        if line.insert(sorted(new)):
            line.is_set_aside = False  # This one may cost less.
            self.put_forward(line)

    def wake_all(self) -> None:
        for line in list(self._lines.values()):
            line.wake()

    def take_first(self) -> Line | None:
        """Return the line, of those not set aside, whose first ticket is earliest. Give it back to `put_forward`."""
        while self.fronts:
            _, number, _, line = heapq.heappop(self.fronts)
            if not line.is_set_aside and line.tickets and line.tickets[0].request_number == number:
                return line
        return None

    def put_forward(self, line: Line) -> None:
        if not line.tickets:
            if self._lines.get(line.name) is line:
                del self._lines[line.name]
        elif not line.is_set_aside:
            heapq.heappush(self.fronts, (line.tickets[0].order, line.tickets[0].request_number, id(line), line))
