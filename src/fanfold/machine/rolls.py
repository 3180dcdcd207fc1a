"""Which items have ended, and how, so that a reader can list them without a replay."""

from dataclasses import dataclass, field


@dataclass(eq=False, slots=True)
class Roll:
    """The items of one execution of a `for_each` or `loop` that ended since the driver last took its roll."""

    node: str
    stem: str
    """What stands before an item's index in its address."""
    done: list[int] = field(default_factory=list)
    failed: list[int] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)
    labels: dict[int, str | None] = field(default_factory=dict)
    is_taken: bool = False
