"""Every type of node: its settings, and at the end the table of policies (see `model.Policy`).

The docstrings and descriptions are shown in editors. Step types and item sources declare their own settings, and come
from the registries. A join type also needs a fold, in `machine/folds.py`.
"""

from collections.abc import Mapping
from functools import cache, partial
from typing import Annotated, Any, ClassVar

from pydantic import WithJsonSchema

from fanfold.document import kinds
from fanfold.document.model import NO_IDENTITY, ON_COMPLETE, ON_PARTIAL, ON_TIMEOUT, PAGES, UNKNOWN, Compiled, Policy
from fanfold.document.registries import ITEM_SOURCES, STEP_TYPES
from fanfold.document.settings import Settings, optional, required, setting_names

NestedStep = Annotated[Any, WithJsonSchema({"type": "object", "x-step": True})]
"""A setting that holds a step. It is read like a node. See `model.NESTED_STEPS`."""

_SAVE_ON_SPLIT = {"save": "a split has no single output; put `save` on its join, or name the item with `as`"}


class _Node(Settings):
    description: kinds.Prose = optional("A note for readers.")


class _Saving(_Node):
    save: kinds.SavePath = optional("A variable to write the output to, as a dotted path; . writes each key.")


class _Split(_Node):
    misplaced: ClassVar[Mapping[str, str]] = _SAVE_ON_SPLIT

    fail_fast: kinds.Flag = optional("Cancel the other branches as soon as the join cannot succeed.", False)


class _ParallelSplit(_Split):
    concurrency: kinds.Concurrency = optional("The most branches open at once: a number, or cpus.")


class _ItemSplit(_Split):
    items: kinds.Items = optional("The items: a list, or an expression that gives one.", "$input")
    range: kinds.Range = optional("Count instead: N, or {from, to, step} with `to` left out.")
    as_: kinds.VariableName = optional("A variable that also holds the item.")
    label: kinds.Expression = optional("An expression that names the item in reports.")
    key: kinds.Expression = optional("An expression by which a retry knows the item, such as $item.id.")


class FanOut(_ParallelSplit):
    """Opens a branch for each outgoing edge, and gives each the context."""

    outputs: kinds.Outputs = optional("Names for its ports.")


class Split(_ParallelSplit):
    """Opens a branch for each outgoing edge, and gives each the whole input."""


class ParallelFork(_ParallelSplit):
    """Opens a lane for each outgoing edge, and gives each the context."""


class _Batching(Settings):
    limit: kinds.Count = optional("Take only this many items from the start.")
    batch: kinds.PositiveCount = optional("Give each branch a list of up to this many items.")


class PagesSettings(Settings):
    """Where a for_each gets its items, a page at a time."""

    step: NestedStep = required("The step that fetches the page at $cursor, which is null at first.")
    items: kinds.Expression = optional("An expression over $page, the step's output, that gives its items.", "$page")
    next: kinds.Expression = required("An expression over $page that gives the next cursor, or null after the last.")


class _Growing(Settings):
    pages: Annotated[dict[str, Any], Compiled("pages")] = optional("Take the items from a paged source.")
    more: kinds.Expression = optional("An expression over an item's result, $input, that gives further items.")
    all_or_nothing: kinds.Flag = optional("If it fails by its items, also undo those that succeeded.", False)


@cache
def _for_each() -> type[Settings]:
    """Each item source adds its own settings."""
    sources = [source.Settings for source in ITEM_SOURCES.values()]

    class ForEach(_Batching, _Growing, *reversed(sources), _ParallelSplit, _ItemSplit):  # type: ignore[misc]
        """Opens a branch for each item, in parallel."""

        rivals: ClassVar[tuple[str, ...]] = ("items", "range", *ITEM_SOURCES, PAGES)
        if_unknown: ClassVar[str] = "remove it, or install the package that adds it"

    return ForEach


class Loop(_ItemSplit):
    """Runs its body once for each item or pass, one after another."""

    misplaced: ClassVar[Mapping[str, str]] = _SAVE_ON_SPLIT | {
        "concurrency": "a loop runs one pass at a time; use for_each to run items in parallel"
    }
    rivals: ClassVar[tuple[str, ...]] = ("items", "range", "while")

    while_: kinds.Expression = optional("Repeat while this holds; tested before each pass.")
    max_passes: kinds.PassCount = optional("Fail if `while` still holds after this many passes.", 10_000)
    fail_fast: kinds.Flag = optional("Start no more passes once the join cannot succeed.", True)


SPLIT_SETTINGS = (_Batching, _Growing, _ParallelSplit, Loop)
"""No item source may have a setting that one of these has."""


class _Join(_Saving):
    tolerate: kinds.Tolerance = optional("How many branches may fail: a count, a share like 5%, or all.", 0)
    fail_fast: kinds.Flag = optional("Cancel the other branches as soon as this cannot succeed.", False)
    timeout: kinds.Duration = optional("How long the branches may take, from when they part.")


class _ListingJoin(_Join):
    errors_to: kinds.ResultsPath = optional("Write each failed item, with its error, to this file.")
    sheet: kinds.SheetName = optional("The name of the sheet in an .xlsx file that it writes.", "Sheet1")
    escape_formulas: kinds.Flag = optional("In a .csv file, put ' before text that a spreadsheet would run.", True)


class Join(_Join):
    """Waits for its branches, and gives their results by node id."""


class Merge(_Join):
    """Waits for its branches, and merges their results into one object, or else lists them."""


class Collect(_ListingJoin):
    """Waits for its branches, and lists their results in order."""

    flatten: kinds.Flag = optional("Concatenate the results that are lists.", False)
    to: kinds.ResultsPath = optional("Write the results to this .jsonl, .json, .csv, .xlsx or .parquet file instead.")


class Reduce(_ListingJoin):
    """Folds the results into one value, in order, without holding them all."""

    initial: kinds.Value = optional("The value of $acc before the first result.")
    step: kinds.Expression = required("An expression over $acc and $input that gives the next $acc.")


class Gate(_Join):
    """Fires when all, any or a quorum of its branches have arrived."""

    rivals: ClassVar[tuple[str, ...]] = ("timeout", "wait_timeout_ms")

    mode: kinds.GateMode = optional("Wait for all branches, any one, or a quorum.", "all")
    expected_count: kinds.ExpectedCount = optional("How many arrivals to wait for, or auto.", "auto")
    wait_timeout_ms: kinds.Amount = optional("The timeout in milliseconds; 0 waits without limit.", 0)
    collect_results: kinds.Flag = optional("Put the branches' results in the output.", True)
    rest: kinds.GateRest = optional("What becomes of the other branches once it has completed.", "finish")
    tolerate: kinds.Tolerance = optional("How many branches may fail: 0, or all if it waits for a number.")


class FanIn(_Join):
    """Closes a fan_out, and merges what its branches wrote under `output`."""


class ParallelJoin(_Join):
    """Closes a parallel_fork, and adds each lane's variables to the context."""

    tolerate: kinds.Tolerance = optional("How many lanes may fail: all, or 0 with fail_fast.")


class Start(_Saving):
    """Gives the run's input."""


class End(_Saving):
    """Sets the run's result."""

    value: kinds.Value = optional("The result.", "{{ $input }}")


class Transform(_Saving):
    """Builds a value."""

    value: kinds.Value = required("The output, with {{ }} for what is computed.")


class Set(_Saving):
    """Writes variables, and gives the context."""

    values: kinds.Assignments = required("A value for each variable's dotted path.")


class Switch(_Saving):
    """Leaves by the first case that holds, or else by `default`."""

    cases: kinds.Cases = required("A condition for each port, tried in order.")


class Fail(_Saving):
    """Fails on purpose."""

    message: kinds.Message = optional("The error's message.")


class Delay(_Saving):
    """Passes its input on after a while."""

    duration: kinds.Duration = required("How long to wait: seconds, or text such as 250ms or 5m.")


class RemindSettings(Settings):
    """What is done again and again while a wait is open."""

    every: kinds.Interval = required("The time until the first reminder, and between two.")
    step: NestedStep = required("The step that reminds. Its $input is the wait's.")


class Wait(_Saving):
    """Waits for a signal, and gives its data."""

    message: kinds.Message = optional("What to tell whoever is to send the signal.")
    timeout: kinds.Duration = optional("Fail if no signal has come after this long.")
    remind: Annotated[dict[str, Any], Compiled("remind", kinds.parse_interval)] = optional("Remind while it waits.")


class StepSettings(_Saving):
    """What every step has. These tune a step; those that its type adds say what it is to do."""

    argument: ClassVar[str | None] = None
    """If set, the step is asked this setting, or else its `$input`. Otherwise it is asked all that its type adds."""
    default_timeout: ClassVar[float | None] = None

    timeout: kinds.Duration = optional("How long one attempt may take.")
    retries: kinds.Count = optional("How many more attempts to make after a failure.", 0)
    retry_delay: kinds.Duration = optional("The wait before the first retry; it doubles each time.", "1s")
    no_retry: kinds.TypeNames = optional("The types of exception after which no more attempts are made.")
    pool: kinds.LiteralText = optional("The pool whose limits this step shares.")
    cost: kinds.Amount = optional("How many units of the pool's rate and budget one attempt uses.", 1)
    pools: kinds.Costs = optional("Several pools that it draws on at once, each with its cost.")
    pool_key: kinds.Key = optional("An expression, such as $item.host. Each value has its own allowance of the pool.")
    cache: kinds.Duration = optional("How long a result stands for all equal calls, in any run.")
    cache_key: kinds.Key = optional("An expression that tells equal calls, in place of the arguments.")
    undo: NestedStep = optional(
        "The step that takes this one's work back if it is thrown away. Its $input is the output."
    )

    @classmethod
    def asked_settings(cls) -> list[str]:
        added = [name for name in setting_names(cls) if name not in setting_names(StepSettings)]
        return [cls.argument] if cls.argument else added

    @classmethod
    def identity(cls, settings: dict[str, Any]) -> str:
        """What tells one step from another besides its type and what it is asked. Idempotency keys rest on it."""
        return NO_IDENTITY


class Workflow(_Saving):
    """Runs another workflow, and gives its result."""

    file: kinds.LiteralText = required("The workflow's file, relative to this one.")
    input: kinds.Value = optional("Its input.", "{{ $input }}")


_split, _join = partial(Policy, "split"), partial(Policy, "join")


@cache
def node_types() -> Mapping[str, tuple[type[Settings], Policy]]:
    """The settings and the policy of each type, in the order in which editors offer them."""
    before_steps = {
        "start": (Start, Policy()),
        "end": (End, Policy(ports=())),
        "transform": (Transform, Policy()),
        "set": (Set, Policy()),
        "switch": (Switch, Policy(ports=())),
        "fail": (Fail, Policy()),
        "delay": (Delay, Policy(is_recorded=True)),
        "wait": (Wait, Policy(is_recorded=True)),
    }
    steps = {name: (step.Settings, Policy("step", is_recorded=True)) for name, step in STEP_TYPES.items()}
    after_steps = {
        "workflow": (Workflow, Policy()),
        "fan_out": (FanOut, _split(gives_variables=True)),
        "split": (Split, _split()),
        "parallel_fork": (ParallelFork, _split(gives_variables=True, opens_lanes=True)),
        "for_each": (_for_each(), _split(has_items=True)),
        "loop": (Loop, _split(has_items=True, is_sequential=True)),
        "join": (Join, _join(may_stay_inside=True)),
        "merge": (Merge, _join(may_stay_inside=True)),
        "collect": (Collect, _join()),
        "reduce": (Reduce, _join()),
        "gate": (Gate, _join(can_fire_early=True, ports=(ON_COMPLETE, ON_PARTIAL, ON_TIMEOUT))),
        "fan_in": (FanIn, _join(only_closes="fan_out")),
        "parallel_join": (ParallelJoin, _join(only_closes="parallel_fork", is_lenient=True, main_port_alias="success")),
    }
    for name in steps.keys() & {*before_steps, *after_steps, UNKNOWN}:
        STEP_TYPES.warn(name, "the name is taken")
        del steps[name]
    return {**before_steps, **steps, **after_steps}
