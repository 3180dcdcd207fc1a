"""What a node's expressions can read."""

from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct

from fanfold.base.values import Json
from fanfold.expr import ExpressionError


class NodeScope(Struct):
    """The values behind the `$` names, at one moment. Nothing that the run does later changes them."""

    input: Json
    variables: dict[str, Json]
    item_value: Json
    item_index: int
    run_value: Json
    upstream: Mapping[tuple[str, str], Json]
    """Those outputs and tallies that the node reads, under keys such as `("output", "fetch")`."""
    columns: Mapping[str, str]
    environment: Mapping[str, str]
    acc: Json = None
    page: Json = None
    cursor: Json = None
    step_value: Json = None
    read_secret: Callable[[str], str] | None = None
    credentials: Mapping[str, Json] | None = None
    hide_texts: Callable[[Iterable[str]], None] | None = None
    """The runner sets these last four for each attempt."""

    def item(self) -> Json:
        return self.item_value

    def index(self) -> Json:
        return self.item_index

    def run(self) -> Json:
        return self.run_value

    def output(self, node_id: str) -> Json:
        return self.upstream["output", node_id]

    def tally(self, node_id: str) -> Json:
        return self.upstream["tally", node_id]

    def step(self) -> Json:
        if self.step_value is None:
            raise ExpressionError("$step is known only while a step runs")
        return self.step_value

    def env(self, name: str) -> str | None:
        return self.environment.get(name)

    def credential(self, name: str) -> Json:
        if self.credentials is None:
            raise ExpressionError(f"$credential.{name} is known only while a step runs")
        return self.credentials[name]

    def hide(self, texts: Iterable[str]) -> None:
        if self.hide_texts is not None:
            self.hide_texts(texts)

    def secret(self, name: str) -> str:
        if self.read_secret is None:
            raise ExpressionError(f"$secret.{name} is known only while a step runs")
        try:
            return self.read_secret(name)
        except LookupError as error:
            raise ExpressionError(error.args[0]) from None
