"""Every type of node and its settings. The docstrings and descriptions are shown in editors."""

from collections.abc import Mapping
from typing import Any, ClassVar

from fanfold.document import kinds
from fanfold.document.settings import Settings, optional, required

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


class FanOut(_ParallelSplit):
    """Opens a branch for each outgoing edge, and gives each the context."""

    outputs: kinds.Outputs = optional("Names for its ports.")


class Split(_ParallelSplit):
    """Opens a branch for each outgoing edge, and gives each the whole input."""


class ParallelFork(_ParallelSplit):
    """Opens a lane for each outgoing edge, and gives each the context."""


class ForEach(_ParallelSplit, _ItemSplit):
    """Opens a branch for each item, in parallel."""

    file: kinds.Text = optional("Read the items from this CSV, TSV, JSON Lines, JSON or text file.")
    format: kinds.FileFormat = optional("The file's format, if its extension does not tell.")
    delimiter: kinds.Delimiter = optional("The character between the file's columns; detected if absent.")
    encoding: kinds.Encoding = optional("The file's text encoding.", "utf-8")
    header_line: kinds.LineNumber = optional("The line that names the file's columns; detected if absent.")
    glob: kinds.Text = optional("Take as items the sorted paths that match this pattern.")
    limit: kinds.Count = optional("Take only this many items from the start.")
    batch: kinds.PositiveCount = optional("Give each branch a list of up to this many items.")


class Loop(_ItemSplit):
    """Runs its body once for each item or pass, one after another."""

    misplaced: ClassVar[Mapping[str, str]] = _SAVE_ON_SPLIT | {
        "concurrency": "a loop runs one pass at a time; use for_each to run items in parallel"
    }

    while_: kinds.Expression = optional("Repeat while this holds; tested before each pass.")
    max_passes: kinds.PositiveCount = optional("Fail if `while` still holds after this many passes.", 10_000)
    fail_fast: kinds.Flag = optional("Start no more passes once the join cannot succeed.", True)


class _Join(_Saving):
    tolerate: kinds.Tolerance = optional("How many branches may fail: a count, a share like 5%, or all.", 0)
    fail_fast: kinds.Flag = optional("Cancel the other branches as soon as this cannot succeed.", False)
    timeout: kinds.Duration = optional("How long the branches may take, from when they part.")


class _ItemJoin(_Join):
    errors_to: kinds.Text = optional("Write each failed item, with its error, to this file.")


class Join(_Join):
    """Waits for its branches, and gives their results by node id."""


class Merge(_Join):
    """Waits for its branches, and merges their results into one object, or else lists them."""


class Collect(_ItemJoin):
    """Waits for its branches, and lists their results in order."""

    flatten: kinds.Flag = optional("Concatenate the results that are lists.", False)
    to: kinds.Text = optional("Write the results to this .jsonl, .json or .csv file instead.")


class Reduce(_ItemJoin):
    """Folds the results into one value, in order, without holding them all."""

    initial: Any = optional("The value of $acc before the first result.")
    step: kinds.Expression = required("An expression over $acc and $input that gives the next $acc.")


class Gate(_Join):
    """Fires when all, any or a quorum of its branches have arrived."""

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

    value: Any = optional("The result.", "{{ $input }}")


class Transform(_Saving):
    """Builds a value."""

    value: Any = required("The output, with {{ }} for what is computed.")


class Set(_Saving):
    """Writes variables, and gives the context."""

    values: kinds.Assignments = required("A value for each variable's dotted path.")


class Switch(_Saving):
    """Leaves by the first case that holds, or else by `default`."""

    cases: kinds.Cases = required("A condition for each port, tried in order.")


class Fail(_Saving):
    """Fails on purpose."""

    message: kinds.Prose = optional("The error's message.")


class Delay(_Saving):
    """Passes its input on after a while."""

    duration: kinds.Duration = required("How long to wait: seconds, or text such as 250ms or 5m.")


class Wait(_Saving):
    """Waits for a signal, and gives its data."""

    message: kinds.Prose = optional("What to tell whoever is to send the signal.")
    timeout: kinds.Duration = optional("Fail if no signal has come after this long.")


class _Step(_Saving):
    timeout: kinds.Duration = optional("How long one attempt may take.")
    retries: kinds.Count = optional("How many more attempts to make after a failure.", 0)
    retry_delay: kinds.Duration = optional("The wait before the first retry; it doubles each time.", "1s")
    pool: kinds.LiteralText = optional("The pool whose limits this step shares.")
    cost: kinds.Amount = optional("How many units of the pool's rate one attempt uses.", 1)


class Python(_Step):
    """Calls a Python function."""

    call: kinds.Call = required("The function, as module:function.")
    args: kinds.Members = optional("Keyword arguments to pass instead of $input.")
    run_in: kinds.RunIn = optional("Where the function runs.", "thread")
    cpus: kinds.LiteralAmount = optional("On Ray, the cores that one call needs.", 1)
    gpus: kinds.LiteralAmount = optional("On Ray, the GPUs that one call needs.", 0)
    memory: kinds.Size = optional("On Ray, the memory that one call needs: bytes, or text such as 2GB.")


class Http(_Step):
    """Makes an HTTP request, and gives the response's body."""

    url: kinds.Text = required("The address to request.")
    method: kinds.Method = optional("The request's method: GET, or POST if it has `json` or `body`.")
    query: kinds.Members = optional("Parameters to add to the URL.")
    headers: kinds.Members = optional("The request's headers.")
    json_: Any = optional("A value to send as JSON.")
    body: Any = optional("Text to send as it is.")
    full: kinds.Flag = optional("Give {status, headers, body} instead of only the body.", False)
    to: kinds.Text = optional("Save the body to this file, and give {path, bytes}.")
    timeout: kinds.Duration = optional("How long one attempt may take.", "60s")


class Command(_Step):
    """Runs a program, without a shell, and gives its standard output."""

    argv: kinds.Argv = required("The program and its arguments, as a list.")
    stdin: Any = optional("What to write to its standard input.")
    env: kinds.Members = optional("Environment variables to add.")
    cwd: kinds.Text = optional("The folder to run it in.")
    parse: kinds.Parse = optional("How to read its standard output.", "text")


class Workflow(_Saving):
    """Runs another workflow, and gives its result."""

    file: kinds.LiteralText = required("The workflow's file, relative to this one.")
    input: Any = optional("Its input.", "{{ $input }}")


NODE_TYPES: Mapping[str, type[Settings]] = {
    "start": Start,
    "end": End,
    "transform": Transform,
    "set": Set,
    "switch": Switch,
    "fail": Fail,
    "delay": Delay,
    "wait": Wait,
    "python": Python,
    "http": Http,
    "command": Command,
    "workflow": Workflow,
    "fan_out": FanOut,
    "split": Split,
    "parallel_fork": ParallelFork,
    "for_each": ForEach,
    "loop": Loop,
    "join": Join,
    "merge": Merge,
    "collect": Collect,
    "reduce": Reduce,
    "gate": Gate,
    "fan_in": FanIn,
    "parallel_join": ParallelJoin,
}
