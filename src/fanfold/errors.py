"""The errors that fanfold raises for mistakes that a user can mend."""

import difflib
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

# As in pyproject.toml. Advice names these, since `pip install 'fanfold[ray]'` may look for fanfold on PyPI.
_EXTRAS = {"postgres": "psycopg[binary]>=3.2,<4", "ray": "ray>=2.61,<3", "parquet": "pyarrow>=20"}


class FanfoldError(Exception):
    """Something was refused. The message says what, where, and the fix."""


class InputError(FanfoldError, ValueError, TypeError):
    """An input, an argument or an option is not usable."""


class StoreError(FanfoldError):
    """The store cannot be opened, read or written."""


class RunBusy(FanfoldError):
    """Another process is driving the run."""


class NotFound(FanfoldError, LookupError):
    """There is no such run, or no such address in it."""


class Conflict(FanfoldError):
    """The run is not in a state that allows this. The message names what to do instead."""


class Fatal(Exception):
    """Raise this in a step to fail it without any further attempt."""


class Stop(Exception):
    """Raise this in a step to stop the whole run, however much it tolerates. `resume` runs that step again."""


@dataclass(eq=False)
class StepError(Exception):
    """One failed attempt, as the user will read it."""

    type: str
    message: str
    details: dict[str, int] = field(default_factory=dict)
    """`status` or `exit_code`, where there is one."""
    traceback: str | None = None
    is_retryable: bool = True
    retry_after: float | None = None
    status: int | None = None
    """The HTTP status behind the failure, even of a Python step. It is not recorded."""
    classes: list[str] = field(default_factory=list)
    """The classes of what a Python function raised, with their bases, each as `module:Name`."""
    exception: BaseException | None = None
    """What a Python function raised."""


@dataclass(frozen=True, slots=True)
class Problem:
    """One thing that is wrong with a workflow."""

    message: str
    fix: str | None = None
    file: str | None = None
    line: int | None = None
    node: str | None = None
    text: str | None = None
    """The offending line of the file."""
    is_warning: bool = False
    location: tuple[str | int, ...] = field(default=(), compare=False)
    """The keys and indexes that lead to what it is about, such as `("nodes", "fetch", "url")`."""

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        severity = "warning" if self.is_warning else "error"
        subject = self.node and f"node '{self.node}'"
        lines = [": ".join(part for part in (place, severity, subject, self.message) if part)]
        if self.text:
            lines.append(f"    | {self.text}")
        if self.fix:
            lines.append(f"    fix: {self.fix}")
        return "\n".join(lines)


class WorkflowError(FanfoldError, ValueError):
    """A workflow was refused. `problems` holds everything that is wrong with it."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(problems)
        self.problems = list(problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


def did_you_mean(word: str, choices: Iterable[str]) -> str | None:
    """Return a question that offers the choice nearest to `word`, if one is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold(), by_folded)
    nearest.sort(key=lambda choice: choice[:1] != word[:1].casefold())  # People seldom mistype the first letter.
    return f"did you mean '{by_folded[nearest[0]]}'?" if nearest else None


def check_options(options: Iterable[str], known: type) -> None:
    """Refuse a keyword argument that is not a key of the `TypedDict` `known`."""
    names = known.__annotations__
    for name in options:
        if name not in names:
            fix = did_you_mean(name, names) or f"use {', '.join(names)}"
            raise InputError(f"there is no option '{name}' here; {fix}")


def missing_extra(feature: str, extra: str) -> InputError:
    return InputError(
        f"{feature} needs fanfold's `{extra}` extra, which is not installed; "
        f"in fanfold's Python environment, run: pip install '{_EXTRAS[extra]}' "
        f"(or, in a clone: pip install '.[{extra}]')"
    )


def refuse_windows() -> None:
    if sys.platform == "win32":
        raise FanfoldError("fanfold needs Linux or macOS; on Windows, use WSL")
