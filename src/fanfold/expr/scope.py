"""What an expression can read, and the record of what it does read."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol

from fanfold.base.values import Json


class Scope(Protocol):
    """The values behind the `$` names. A method may be called more than once in one evaluation."""

    @property
    def input(self) -> Json: ...

    @property
    def variables(self) -> dict[str, Json]: ...

    @property
    def acc(self) -> Json: ...

    @property
    def page(self) -> Json: ...

    @property
    def cursor(self) -> Json: ...

    @property
    def columns(self) -> Mapping[str, str]:
        """The columns of the item files that the run has read, each under its name taken `loosely`."""

    def item(self) -> Json: ...

    def index(self) -> Json: ...

    def run(self) -> Json: ...

    def output(self, node_id: str) -> Json: ...

    def tally(self, node_id: str) -> Json: ...

    def secret(self, name: str) -> str: ...

    def credential(self, name: str) -> Json: ...

    def env(self, name: str) -> str | None: ...

    def step(self) -> Json: ...

    def hide(self, texts: Iterable[str]) -> None:
        """Is told which texts in an expression's value are secrets, or were made from them."""


class Read(NamedTuple):
    """A `$` name without its `$`, and the longest literal path of members that follows it."""

    root: str
    path: tuple[str, ...]

    @property
    def is_late(self) -> bool:
        """Whether the value is known only when an attempt starts."""
        return self.is_secret or self.root == "step"

    @property
    def is_secret(self) -> bool:
        return self.root in ("secret", "credential")
