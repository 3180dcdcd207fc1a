"""What an item source is: where a `for_each` gets items that are not in the workflow's own data."""

from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

from msgspec import Struct

from fanfold.base.values import Json
from fanfold.document import settings as declared
from fanfold.document.node_types import SPLIT_SETTINGS


class Chunk(Struct):
    """Some items, in order. It is recorded, so a resume reads nothing twice."""

    items: list[Json] = []
    cursor: Json = None
    """All that `read` needs to go on, even in another process. None means that there are no more items."""
    bad: list[tuple[int, str]] = []
    """The position of each item that is to fail, and why."""
    notes: list[str] = []
    """What the user should know about the items so far. They replace those of the chunk before."""
    estimate: int | None = None
    """About how many items there are in all. Give this once."""
    file: tuple[str, str] | None = None
    """The path and the SHA-256 of a file that must not change before the run is resumed."""


class ItemSource:
    """A `for_each` uses a source by having the setting of the source's name. There is one for each run."""

    Settings: ClassVar[type[declared.Settings]]
    """That setting, and any that go with it. They are all optional."""
    lists_at_once: ClassVar[bool] = False
    """Its first chunk holds every item, so the split knows their number before it opens any."""
    gives_json: ClassVar[bool] = False
    """Its items are known to be plain JSON, and need not be converted as a step's output is."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        """What relative paths start from."""

    def read(self, settings: dict[str, Json], cursor: Json, most: int) -> Chunk:
        """Return about `most` items from `cursor` on, which is None at first. Several threads may call this at once."""
        raise NotImplementedError

    def close(self) -> None:
        """The run is over, or has been left."""

    @classmethod
    def setting_names(cls, written: dict[str, Json]) -> tuple[str, ...]:
        return tuple(name for name in declared.setting_names(cls.Settings) if name in written)

    @classmethod
    def check_declaration(cls, name: str, others: Iterable[type["ItemSource"]]) -> None:
        models = [*SPLIT_SETTINGS, *(other.Settings for other in others)]
        declared.check_declared(cls.Settings, declared.Settings, sum(map(declared.setting_names, models), ()))
        fields = cls.Settings.model_fields.values()
        if name not in declared.setting_names(cls.Settings) or any(field.is_required() for field in fields):
            raise TypeError(f"its settings must include `{name}`, and must all be optional")
