"""Checks an address that a user gave against a workflow's plan."""

import re
from collections.abc import Mapping

from fanfold.document.model import UNDO
from fanfold.errors import NotFound, did_you_mean
from fanfold.plan.model import Plan, PlanNode

_INDEX = re.compile(r"\[(0|[1-9]\d{0,18})\](?=/)")
_PAGE_NUMBER = re.compile(r"\.[1-9]\d*$")


def node_at(plan: Plan, address: str, totals: Mapping[str, int]) -> PlanNode:
    """Return the node that an address names, or raise `NotFound` with the form that it should have.

    `totals` has the number of items of each split for which that is known.
    """
    form = _PAGE_NUMBER.sub(".N", _INDEX.sub("[N]", address))
    forms = _address_forms(plan, form)
    node = forms.get(form)
    if node is None:
        last = address.rpartition("/")[2]
        same_node = next((form for form, node in forms.items() if node.id == last), None)
        fix = f"its address has the form {same_node}" if same_node else did_you_mean(address, forms)
        raise NotFound(f"the workflow has nothing at '{address}'; {fix or 'an address looks like each[17]/lookup'}")
    if outermost := _INDEX.search(address):
        split = address[: outermost.start()]
        if split in totals and int(outermost[1]) >= totals[split]:
            items = "1 item" if totals[split] == 1 else f"{totals[split]} items"
            raise NotFound(f"there is no '{address}': '{split}' has {items}, numbered from 0")
    return node


def node_at_path(plan: Plan, path: str, option: str) -> PlanNode:
    """Return the node with this id, or inside a sub-workflow with a path such as `sub/step`."""
    if own := next((step for step in plan.own_steps if step.id == path and path not in plan.nodes), None):
        return own
    nodes, node, prefix = plan.nodes, None, ""
    for node_id in path.split("/"):
        if (node := nodes.get(node_id)) is None:
            fix = did_you_mean(prefix + node_id, [prefix + name for name in nodes])
            raise NotFound(f"{option}: there is no node '{path}'; {fix or 'check its id'}")
        nodes, prefix = node.subplan.nodes if node.subplan else node.nested, f"{prefix}{node_id}/"
    assert node is not None
    return node


def items_around(address: str) -> list[str]:
    """Return the addresses of the items that an address lies in, outermost first. It works for places too."""
    return [address[: found.start() + 1] for found in re.finditer(r"\]/", address)]


def split_of(item: str) -> str:
    """Return the address of the split that has the item at this address."""
    return item.rpartition("[")[0]


def are_in_different_passes(plan: Plan, one: str, other: str) -> bool:
    """Whether two addresses part at a `loop`, so that the one's work is over before the other's begins."""
    for mine, theirs in zip(one.split("/"), other.split("/"), strict=False):
        node = plan.nodes[mine.partition("[")[0]]
        if mine != theirs or (mine == node.id and node.subplan is None):
            return node.policy.is_sequential and theirs.startswith(f"{node.id}[")
        plan = node.subplan or plan
    return False


def _address_forms(plan: Plan, wanted: str, prefix: str = "") -> dict[str, PlanNode]:
    forms = {}
    for node in plan.order:
        items = [f"{region.split.id}[N]/" for region in node.region.outwards() if region.split and region.is_item]
        form = prefix + "".join(reversed(items)) + node.id
        forms[form] = node
        forms |= {f"{form}/{name}" + ("" if name == UNDO else ".N"): step for name, step in node.nested.items()}
        if node.subplan and wanted.startswith(f"{form}/"):
            forms |= _address_forms(node.subplan, wanted, f"{form}/")
    return forms
