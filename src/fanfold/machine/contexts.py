"""How `fan_in` and `parallel_join` make one context out of their branches' variables."""

from fanfold.base.exact import as_container
from fanfold.base.values import Json, same
from fanfold.machine.variables import ABSENT, Change, Variables
from fanfold.plan.model import VariablePath
from fanfold.plan.writes import IN_LANE, LANE_SUMMARY

Context = dict[str, Json]
_Version = tuple[Json, set[VariablePath]]
"""One branch's value at some path, and every path that the branch wrote at or under."""


def merge_branch_contexts(before: Context, arrived: dict[int, Variables]) -> Context:
    """`arrived` is in order of arrival."""
    if not arrived:
        return before
    versions = [
        (branch.values.get("output", ABSENT), _touched(branch)) for branch in map(arrived.__getitem__, sorted(arrived))
    ]
    output = _merge(before.get("output", ABSENT), versions, ("output",))
    last = next(reversed(arrived.values())).values
    return last if output is ABSENT else {**last, "output": output}


def _touched(branch: Variables) -> set[VariablePath]:
    return {path[:length] for path in branch.written or () for length in range(1, len(path) + 1)}


def _merge(inherited: Json, versions: list[_Version], path: VariablePath) -> Json:
    written = [
        (value, touched)
        for value, touched in versions
        if value is not ABSENT and (path in touched or not same(value, inherited))
    ]
    values = [value for value, _ in written]
    if len(values) < 2:
        return values[0] if values else inherited
    inherited, values = as_container(inherited), list(map(as_container, values))
    if all(type(value) is dict for value in values):
        merged = dict(inherited) if type(inherited) is dict else {}
        by_key: dict[str, list[_Version]] = {}
        for value, (_, touched) in zip(values, written, strict=True):
            for key, member in value.items():
                by_key.setdefault(key, []).append((member, touched))
        for key, members in by_key.items():
            merged[key] = _merge(merged.get(key, ABSENT), members, (*path, key))
        return merged
    if type(inherited) is list and all(type(v) is list and same(v[: len(inherited)], inherited) for v in values):
        return inherited + [member for value in values for member in value[len(inherited) :]]
    members = [member for value in values if type(value) is list for member in value]
    return members + [value for value in values if type(value) is not list]


def gather_lanes(
    before: Context, lanes: list[Variables | None], succeeded: int, failed: int, is_in_lane: bool
) -> tuple[Context, list[Change]]:
    """Return the join's output and its writes. A lane that never opened is None."""
    stale = _left_by_a_join(before)
    added: Context = {}
    outputs = []
    for number, lane in enumerate(lanes):
        values = lane.values if lane else {**before, IN_LANE: True}
        names = dict.fromkeys(path[0] for path in (lane and lane.written) or () if path[0] in values)
        added |= {f"lane_{number}_{name}": values[name] for name in names}
        outputs.append({name: value for name, value in values.items() if name not in stale or name in names})
    added |= {"lane_outputs": outputs, "lane_success_count": succeeded, "lane_failure_count": failed}
    if before.get(IN_LANE) is not is_in_lane:
        added[IN_LANE] = is_in_lane
    kept = {name: value for name, value in before.items() if name not in stale}
    removed = [((name,), ABSENT) for name in before if name in stale and name not in added]
    return kept | added, [*removed, *(((name,), value) for name, value in added.items())]


def _left_by_a_join(context: Context) -> set[str]:
    lanes = context.get("lane_outputs")
    if type(lanes) is not list:
        return set()
    names = (f"lane_{number}_{name}" for number, lane in enumerate(lanes) if type(lane) is dict for name in lane)
    return context.keys() & {*LANE_SUMMARY, *names}
