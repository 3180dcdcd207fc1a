"""What can go wrong with an expression, and how it is put into words.

The code that finds a problem seldom has the expression's source. It raises `Mistake` or `EvaluationError`, which stay
inside this package. `expression.py` adds the source, and raises `ExpressionSyntaxError` or `ExpressionError`.
"""

from collections.abc import Iterable
from itertools import islice

from fanfold.base.exact import Exact
from fanfold.base.values import Json, decode, kind_of, preview, printable
from fanfold.errors import did_you_mean

_LONGEST_QUOTE = 300
_MOST_CHOICES = 2000


class ExpressionError(Exception):
    """An expression could not be evaluated."""


class ExpressionSyntaxError(Exception):
    """An expression was refused before it ran. `path` leads to it inside a template's value."""

    def __init__(self, message: str, fix: str | None = None, path: tuple[str | int, ...] = ()) -> None:
        super().__init__(message, fix, path)
        self.message = message
        self.fix = fix
        self.path = path

    def __str__(self) -> str:
        return f"{self.message}; {self.fix}" if self.fix else self.message


class Mistake(Exception):
    """A syntax error at an offset, raised where the text itself is not at hand."""

    def __init__(self, reason: str, at: int, fix: str | None = None) -> None:
        self.reason = reason
        self.at = at
        self.fix = fix

    def located_in(self, text: str) -> ExpressionSyntaxError:
        place = "at the end" if self.at >= len(text) else f"at character {self.at + 1}"
        message = f"{self.reason}, {place} of {quoted(text, around=self.at)}"
        return ExpressionSyntaxError(printable(message), self.fix)


class EvaluationError(Exception):
    """A failed operation. Each `{}` in `reason` stands for one of `values`.

    The values are kept apart from the words, so that they can be left out if they may hold a secret.
    """

    def __init__(self, reason: str, *values: Json, fix: str | None = None) -> None:
        self.reason = reason
        self.values = values
        self.fix = fix

    def describe(self, *, hide_values: bool = False) -> str:
        forms = (decode(value.form) if type(value) is Exact else value for value in self.values)
        shown = map(kind_of if hide_values else preview, forms)
        reason = self.reason.format(*shown) if self.values else self.reason
        return printable(f"{reason}; {self.fix}" if self.fix else reason)


def quoted(text: str, around: int = 0) -> str:
    """Quote an expression on one line; of a long one, only the part near an offset."""
    start = max(0, min(around - _LONGEST_QUOTE // 2, len(text) - _LONGEST_QUOTE))
    end = start + _LONGEST_QUOTE
    excerpt = " ".join(line.strip() for line in text[start:end].splitlines())
    return f"`{'...' if start else ''}{excerpt}{'...' if end < len(text) else ''}`"


def suggest(word: str, choices: Iterable[str]) -> str | None:
    """Offer a near name, at a cost that does not depend on how many there are."""
    return did_you_mean(word[:100], (name[:100] for name in islice(choices, _MOST_CHOICES)))
