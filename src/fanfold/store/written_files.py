"""The results and errors files that a run has written, as its journal has them."""

from collections.abc import Iterator
from dataclasses import dataclass

from fanfold.base.values import decode
from fanfold.machine.effects import Kind
from fanfold.plan.model import Plan
from fanfold.store.queries import JournalFilter, Queries, RunRecord, outermost_index
from fanfold.store.records import Event


@dataclass(frozen=True, slots=True)
class WrittenFile:
    address: str
    """Its join's."""
    path: str
    count: int
    sha256: str


def written_files(store: Queries, run: RunRecord, plan: Plan, address: str | None = None) -> Iterator[WrittenFile]:
    """Those of the latest try, in the order in which they were written."""
    joins = (node for each in plan.with_subplans() for node in each.order if not node.is_step)
    if not any("to" in node.templates or "errors_to" in node.templates for node in joins):
        return
    wanted = JournalFilter(f'"{Event.DONE}","{Kind.WRITE}"', index=outermost_index(address) if address else None)
    for _, entries in store.journal_rows(run.try_key, 0, wanted):
        for entry in entries:
            if entry.kind == Kind.WRITE and entry.event == Event.DONE and address in (None, entry.address):
                written = entry.value()
                path = written.get("path") or decode(entry.input)
                yield WrittenFile(entry.address, path, written["count"], written["sha256"])
