"""A function as the engine describes it to a relay."""

from typing import NamedTuple


class Function(NamedTuple):
    call: str | bytes  # Its name, or the pickled function.
    cpus: float | None
    gpus: float | None
    memory: int | None
