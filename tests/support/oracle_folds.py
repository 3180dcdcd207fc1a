"""The oracle's variables, and what each type of join makes of its results."""

from copy import deepcopy

ABSENT = object()


class Variables:
    def __init__(self, values):
        self.values = deepcopy(values)
        self.written = []

    def write(self, path, value):
        self.values = _with(self.values, path, value)
        self.written.append(path)


def _with(values, path, value):
    if not path:
        return value
    values = values if isinstance(values, dict) else {}
    return {**values, path[0]: _with(values.get(path[0]), path[1:], value)}


def _at(value, path):
    for key in path:
        value = value.get(key, ABSENT) if isinstance(value, dict) else ABSENT
    return value


def merge(results):
    if all(isinstance(result, dict) for result in results):
        return {key: value for result in results for key, value in result.items()}
    return results


def flatten(results):
    return [part for result in results for part in (result if isinstance(result, list) else [result])]


def fan_in(before, arrived, last):
    """`arrived` holds the variables of the arrived branches in branch order; `last` is one of them."""
    if not arrived:
        return before
    output = _merged_at(("output",), before, arrived)
    return last.values if output is ABSENT else {**last.values, "output": output}


def _wrote(branch, path, before):
    value = _at(branch.values, path)
    if value is ABSENT:
        return False
    return value != _at(before, path) or any(written[: len(path)] == path for written in branch.written)


def _merged_at(path, before, branches):
    inherited = _at(before, path)
    writers = [branch for branch in branches if _wrote(branch, path, before)]
    values = [_at(branch.values, path) for branch in writers]
    if len(values) < 2:
        return values[0] if values else inherited
    if all(isinstance(value, dict) for value in values):
        keys = merge([inherited, *values] if isinstance(inherited, dict) else values)
        return {key: _merged_at((*path, key), before, writers) for key in keys}
    lists = [value for value in values if isinstance(value, list)]
    others = [value for value in values if not isinstance(value, list)]
    if isinstance(inherited, list) and not others and all(v[: len(inherited)] == inherited for v in lists):
        return inherited + flatten([value[len(inherited) :] for value in lists])
    return flatten(lists) + others


def differences(before, after, path=()):
    """Each path at which `after` is not as `before`, with its new value."""
    if isinstance(before, dict) and isinstance(after, dict) and before.keys() <= after.keys():
        for key, value in after.items():
            yield from differences(before.get(key, ABSENT), value, (*path, key))
    elif before != after:
        yield path, after


def without_lanes(values, but=()):
    return {name: value for name, value in values.items() if not name.startswith("lane_") or (name,) in but}


def lane_variables(lanes, succeeded, failed, is_in_lane):
    added = {
        f"lane_{number}_{path[0]}": lane.values[path[0]]
        for number, lane in enumerate(lanes)
        for path in lane.written
        if path[0] in lane.values
    }
    return added | {
        "lane_outputs": [without_lanes(lane.values, but=lane.written) for lane in lanes],
        "lane_success_count": succeeded,
        "lane_failure_count": failed,
        "IsParallelExecutionActive": is_in_lane,
    }
