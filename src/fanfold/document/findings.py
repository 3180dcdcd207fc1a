"""The problems found in one document, gathered at a cost that stays small however many there are."""

import difflib
from collections.abc import Collection
from dataclasses import replace

from fanfold.document.model import Document, Location
from fanfold.document.spelling import clip, listed
from fanfold.errors import Problem, WorkflowError, did_you_mean

SETTING_DEPTH = 3
"""How many keys lead to a setting: `nodes`, an id and the setting's name."""

_MOST_PROBLEMS = 1000
_MOST_COMPARISONS = 100_000
_LONGEST_MISSPELLING = 100


class Findings:
    def __init__(self, document: Document) -> None:
        self.document = document
        self._problems: dict[Problem, None] = {}
        self._unreadable: set[Location] = set()
        self._comparisons = 0

    def add(
        self,
        location: Location,
        message: str,
        fix: str,
        *,
        line: tuple[int, str] | None = None,
        is_warning: bool = False,
    ) -> None:
        """Note a problem. `line` is a number and a text, for what is not in the document's data."""
        if self._is_full or (line is None and self.is_unreadable(location)):
            return
        problem = self.document.problem(location, message, fix, is_warning=is_warning)
        if line:
            problem = replace(problem, line=line[0], text=line[1])
        self._problems[replace(problem, node=problem.node and clip(problem.node, 200))] = None

    def refusal(
        self, location: Location, message: str, fix: str, *, line: tuple[int, str] | None = None
    ) -> WorkflowError:
        """Return the error for a problem that reading cannot go on from, with those before it."""
        self.add(location, message, fix, line=line)
        return WorkflowError(self.problems())

    def mark_unreadable(self, location: Location) -> None:
        """Say no more about the setting that holds `location`: the rest would only be consequences."""
        self._unreadable.add(location[:SETTING_DEPTH])

    def is_unreadable(self, location: Location) -> bool:
        return bool(self._unreadable) and any(
            location[:depth] in self._unreadable for depth in range(SETTING_DEPTH + 1)
        )

    def nearest(self, word: str, choices: Collection[str]) -> str | None:
        """Ask "did you mean"."""
        return did_you_mean(word, choices) if self._can_afford(word, choices) else None

    def close_to(self, word: str, choices: Collection[str]) -> list[str]:
        return difflib.get_close_matches(word, choices, n=10) if self._can_afford(word, choices) else []

    def _can_afford(self, word: str, choices: Collection[str]) -> bool:
        """Thousands of words against thousands would take minutes."""
        if len(word) > _LONGEST_MISSPELLING or self._comparisons > _MOST_COMPARISONS:
            return False
        self._comparisons += len(choices)
        return True

    def offer(self, word: str, choices: Collection[str]) -> str:
        """Suggest the choice nearest to `word`, or else all of them."""
        return self.nearest(word, choices) or f"use {listed(choices)}"

    def problems(self) -> list[Problem]:
        found = sorted(self._problems, key=lambda problem: problem.line or 0)
        if self._is_full:
            message = f"only the first {_MOST_PROBLEMS:,} problems are listed"
            found.append(Problem(message, "mend these and check again", self.document.file))
        return found

    @property
    def _is_full(self) -> bool:
        return len(self._problems) >= _MOST_PROBLEMS
