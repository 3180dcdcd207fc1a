"""The oracle's account of one join: when it fires, by which port, and whom it blames."""

from dataclasses import dataclass
from fractions import Fraction
from math import inf


@dataclass(frozen=True, order=True)
class Cause:
    """A root cause. A failure is a list of these, and the least is the one to report."""

    rank: tuple
    address: str
    node: str
    type: str


class Account:
    """`states` gives each branch's state: unfinished, succeeded, failed or skipped."""

    def __init__(self, settings, split, total, now):
        self.settings = settings
        self.split = split
        self.states = ["unfinished"] * (total or 0)
        self.is_total_known = total is not None
        self.results = {}
        self.causes = {}
        self.arrivals = []
        self.discarded = set()
        self.failure = []
        """The causes, if the join has failed."""
        self.is_over = self.has_been_reset = False
        self.fail_fast = settings.get("fail_fast", split.get("fail_fast", split.get("type") == "loop"))
        self.needed = 1 if settings.get("mode") == "any" else settings.get("expected_count")
        timeout = settings.get("timeout") or settings.get("wait_timeout_ms", 0) / 1000
        self.deadline = now + timeout if timeout else inf

    def record(self, number, state, results=(), causes=()):
        self.states[number] = state
        if state == "succeeded":
            self.results[number] = results
            self.arrivals.append(number)
        if state == "failed":
            self.causes.setdefault(number, []).extend(causes)

    def reset(self):
        for number in self.arrivals:
            self.states[number] = "skipped"
        self.discarded.update(self.arrivals)
        self.has_been_reset |= bool(self.arrivals)
        self.results, self.arrivals = {}, []

    def has_lost(self, number):
        state = self.states[number] if number < len(self.states) else "unfinished"
        return state != "succeeded" and bool(state != "skipped" or self.needed or number in self.discarded)

    def is_beyond_tolerance(self, is_final):
        is_lenient = self.needed or (self.settings["type"] == "parallel_join" and not self.fail_fast)
        allowed = self.settings.get("tolerate", "all" if is_lenient else 0)
        if allowed == "all":
            return False
        if isinstance(allowed, str):
            if not (self.is_total_known or is_final):
                return False
            allowed = Fraction(allowed.rstrip("%")) * len(self.states) / 100
        return len(self.causes) > allowed

    def verdict(self, has_all_ended, now):
        """None while the join waits, else: Complete, Partial, Timeout or Failed."""
        is_met = self.needed and len(self.arrivals) >= self.needed
        may_give_up = has_all_ended or self.fail_fast
        if self.is_beyond_tolerance(has_all_ended):
            if may_give_up:
                return "Failed"
        elif is_met or (has_all_ended and not self.needed):
            return "Complete"
        elif self.needed and may_give_up:
            possible = len(self.arrivals) + self.states.count("unfinished")
            if has_all_ended or (self.is_total_known and possible < self.needed):
                return "Partial"
        return "Timeout" if now >= self.deadline else None

    def all_causes(self):
        return [cause for causes in self.causes.values() for cause in causes]

    def ordered_results(self):
        """A (branch, source, value) for each result."""
        return [(number, *result) for number in sorted(self.results) for result in self.results[number]]

    def tally(self, items):
        errors = []
        for number in sorted(self.causes):
            cause = min(self.causes[number])
            errors.append({"branch": number, "node": cause.node, "type": cause.type})
            if items is not None:
                errors[-1]["item"] = items[number]
        states = ("succeeded", "failed", "skipped", "unfinished")
        return {"total": len(self.states), **{s: self.states.count(s) for s in states}, "errors": errors}

    def gate_output(self, status):
        results = self.ordered_results() if self.settings.get("collect_results", True) else []
        return {
            "summary": {"totalArrived": len(self.arrivals), "status": status},
            "results": [{"iteration": n, "nodeId": source, "data": data} for n, source, data in results],
        }
