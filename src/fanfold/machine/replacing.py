"""Undoes what an earlier try did at a step, before a retry asks that step something else.

Both calls would stand otherwise, and the result rests on only one. The undo must see the values that the earlier call
saw, so those that it reads are recorded with each call.
"""

from functools import partial

from msgspec.structs import replace

from fanfold.base.values import Json
from fanfold.document.model import UNDO
from fanfold.machine.effects import Request
from fanfold.machine.state import OpenRequest, State
from fanfold.machine.undoing import Awaiting, end_deed, throw_away


def read_by_undo(step: Request) -> dict[str, Json]:
    """Return the parts of a step's scope that its undo reads, other than the output."""
    assert step.scope is not None
    return step.scope.values_read(read for _, read in step.node.nested[UNDO].reads)


def replace_earlier_call(state: State, work: OpenRequest, earlier: Json) -> None:
    """`earlier` has that call's `fingerprint`, `output` and `reads`. The step is asked again once it is undone."""
    deed, reads = work.deed, earlier["reads"]
    assert deed is not None and deed.undo is not None and deed.undo.scope is not None
    undo, now = deed.undo, deed.undo.scope
    undo.address, undo.fingerprint = f"{undo.address}.earlier", earlier["fingerprint"]
    undo.scope = replace(
        now,
        item_value=reads.get("item", now.item_value),
        item_index=reads.get("index", now.item_index),
        run_value=reads.get("run", now.run_value),
        variables=now.variables | reads.get("var", {}),
        upstream={**now.upstream, **{(root, name): value for root, name, value in reads.get("upstream", ())}},
    )
    end_deed(state, deed, work.node, earlier["output"], has_effect=True)
    if not work.request.is_unwanted:
        ask_again = partial(state.run_node, state, work.node, work.frame, now.input)
        throw_away(state, deed, Awaiting(state, work.node, work.frame, ask_again).end)
