"""Changes to the machine's bookkeeping, such as a later release might make. Each is a context manager."""

from unittest import mock

from fanfold.machine.splits import Split
from fanfold.machine.state import State


def more_tasks():
    """Each task is followed by two that do nothing, so `work_done` is not what any recorded position meant."""
    schedule = State.schedule

    def schedule_more(state, action, node, frame, value=None):
        schedule(state, action, node, frame, value)
        for _ in range(2):
            schedule(state, lambda *_: None, node, frame)

    return mock.patch.object(State, "schedule", schedule_more)


def one_item_at_a_time():
    """A journal then has records of items that are not open yet."""
    window = Split._window
    return mock.patch.object(Split, "_window", lambda split, most: 1 if split._has_items else window(split, most))
