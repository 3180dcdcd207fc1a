"""Tells whether a step has run anew before a wait or an item file, since that was answered or read.

Either may rest on what a step did and not only on what it returned, such as the document that it wrote.
"""

import sys
from collections import defaultdict

from fanfold.machine.effects import Request
from fanfold.plan.model import Plan
from fanfold.plan.upstream import nodes_at_any_depth, path_of, steps_before
from fanfold.runner.reuse.index import Index, Record

_TABLE = """
CREATE TABLE given (
    node TEXT, items TEXT, newest_origin INTEGER, oldest_try INTEGER, PRIMARY KEY (node, items)
) WITHOUT ROWID
"""
_ADD = """
INSERT INTO given VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    newest_origin = max(newest_origin, excluded.newest_origin), oldest_try = min(oldest_try, excluded.oldest_try)
"""


class Lineage:
    def __init__(self, index: Index, plan: Plan) -> None:
        self._execute = index.database.execute
        self._execute(_TABLE)
        dependents = nodes_at_any_depth(plan, lambda node: node.type == "wait" or node.source == "file")
        self.steps_before = {path_of(*dependent): steps_before(*dependent) for dependent in dependents}
        """By node path. See `plan.upstream.steps_before`."""
        self.watched: dict[str, set[int]] = defaultdict(set)
        """The same the other way round: for each of those steps, the levels of items at which it is asked about."""
        for steps in self.steps_before.values():
            for path, levels in steps:
                self.watched[path].add(levels)

    def note(self, request: Request, reused: Record | None) -> None:
        """One of the `watched` steps has been answered in this try."""
        age = (reused.origin, reused.try_number) if reused else (sys.maxsize, sys.maxsize)
        for levels in self.watched[request.node_path]:
            self._execute(_ADD, (request.node_path, str(request.order[:levels]), *age))

    def is_unbroken(self, request: Request, record: Record) -> bool:
        """A step's result must be older than the record, and must have been in use when that was last given."""
        sql = "SELECT 1 FROM given WHERE node = ? AND items = ? AND (newest_origin > ? OR oldest_try < ?)"
        return not any(
            self._execute(sql, (path, str(request.order[:levels]), record.origin, record.try_number)).fetchone()
            for path, levels in self.steps_before.get(request.node_path, ())
        )

    def reused_in_item(self, request: Request) -> list[str]:
        """Return the paths of the steps before it, in the items around it, whose results came from an earlier try."""
        sql = "SELECT 1 FROM given WHERE node = ? AND items = ? AND oldest_try < ?"
        return [
            path
            for path, levels in self.steps_before.get(request.node_path, ())
            if levels and self._execute(sql, (path, str(request.order[:levels]), sys.maxsize)).fetchone()
        ]
