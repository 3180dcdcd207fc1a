"""What a node's expressions can read."""

from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct

from fanfold.base.values import Json
from fanfold.expr import ExpressionError, Read
from fanfold.machine.other_files import OtherFiles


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
    other_files: OtherFiles
    prefix: str = ""
    """What stands before the node's id in its address."""
    acc: Json = None
    page: Json = None
    cursor: Json = None
    step_value: Json = None
    read_secret: Callable[[str], str] | None = None
    credentials: Mapping[str, Json] | None = None
    hide_texts: Callable[[Iterable[str]], None] | None = None
    """The runner sets these last four for each attempt."""

    def values_read(self, reads: Iterable[Read]) -> dict[str, Json]:
        """Return the parts of it that some expressions read, other than `$input` and `$env`."""
        reads = list(reads)
        roots = {read.root for read in reads}
        parts = {"item": self.item_value, "index": self.item_index, "run": self.run_value}
        kept = {root: part for root, part in parts.items() if root in roots}
        if paths := {read.path[:1] for read in reads if read.root == "var"}:
            kept["var"] = {name: value for name, value in self.variables.items() if {(), (name,)} & paths}
        if upstream := {(read.root, read.path[0]) for read in reads if read.root in ("output", "tally")}:
            kept["upstream"] = [[*key, self.upstream[key]] for key in sorted(upstream)]
        return kept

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
