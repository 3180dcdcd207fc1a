"""A function as the engine describes it to a relay."""

from typing import NamedTuple

from fanfold.steps.log_records import Levels


class Function(NamedTuple):
    call: str | bytes  # Its name, or the pickled function.
    cpus: float | None
    gpus: float | None
    memory: int | None
    log_levels: Levels
