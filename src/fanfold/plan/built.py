"""What a `Flow` or a `map` adds to its mapping, since a workflow file could not say it.

The mapping stays what a file could hold, and what 0.1.0 recorded. Once it is loaded, some of its templates are replaced
by ones that keep values exact. That unpickles and imports nothing, since those who only look at a run load it too.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from msgspec import Struct

from fanfold.base.exact import Exact, carry, carry_with_form, exact_parts, load
from fanfold.base.pickling import Pickler
from fanfold.base.values import Json, decode, encode, fingerprint
from fanfold.expr import ExpressionError, Read, Scope, Template, compile_expression
from fanfold.expr.looking import look
from fanfold.plan.model import Plan


class Constant(Struct, frozen=True, omit_defaults=True):
    digest: str
    """Equal values have the same, though their pickles may differ."""
    exact: tuple[bytes, str, str | None] | None = None
    """Its pickle, its JSON form and why it has none, unless it is plain JSON."""

    @classmethod
    def of(cls, value: Json) -> "Constant":
        exact = (value.pickled, value.form.decode(), value.why_formless) if type(value) is Exact else None
        return cls(fingerprint(value), exact)


class Built(Struct, frozen=True, omit_defaults=True):
    """It is part of the store's format. Nodes are named by their ids."""

    builder_nodes: list[str] = []
    """Those that only carry values between what the user wrote."""
    constants: dict[str, Constant] = {}
    """The value of each `Flow.of`, and the initial value of each `reduce`."""
    tuples: list[str] = []
    """The nodes of `gather`."""
    conditions: dict[str, str] = {}
    """For each `branch` and `loop`, the expression whose value decides it."""
    functions: dict[str, dict[str, str]] = {}
    """For each node, the name of the function that works out each of its settings, if any do."""
    credentials: dict[str, list[str]] = {}
    """For each step, those that it is to find in `current_step()`."""
    private_pools: list[str] = []

    @property
    def digests(self) -> dict[str, str]:
        return {node_id: constant.digest for node_id, constant in self.constants.items()}

    def apply(self, plan: Plan, pickler: Callable[[], Pickler]) -> None:
        for node_id in self.builder_nodes:
            # A `gather` only carries values too, but the user wrote it, and its branches meet nowhere else.
            plan.nodes[node_id].is_builders = node_id not in self.tuples
        for node_id, constant in self.constants.items():
            if not plan.nodes[node_id].is_step:
                plan.nodes[node_id].fixed_data = constant.digest.encode()
            if constant.exact is not None:
                templates, value = plan.nodes[node_id].templates, cache(partial(_exact, *constant.exact, pickler))
                name = "args" if "args" in templates else "value"
                templates[name] = computed(partial(_with_constant, templates.get("args"), value))
        for step in plan.with_nested_steps():
            for name in self.credentials.get(step.id, ()):
                step.credentials[name], step.is_late = plan.credentials[name], True
        for name in self.private_pools:
            plan.document.pools[name] = replace(plan.document.pools[name], is_private=True)
        for node_id in self.tuples:
            templates = plan.nodes[node_id].templates
            templates["value"] = computed(partial(_as_tuple, templates["value"], pickler))
        for node_id, expression in self.conditions.items():
            node = plan.nodes[node_id]
            table, name = (node.cases, "holds") if node.cases else (node.templates, "while")
            table[name] = computed(partial(_holds, compile_expression(expression)))


def computed(evaluate: Callable[[Scope], Json]) -> Template:
    """A template that Python code works out. The plan knows what its node reads from the one that it replaces."""
    template = Template(evaluate, evaluate, [])
    template.is_constant, template.reads = False, frozenset({Read("input", ())})
    return template


def _exact(pickled: bytes, form: str, why_formless: str | None, pickler: Callable[[], Pickler]) -> Exact:
    return Exact(pickled, form.encode(), why_formless, pickler())


def _with_constant(args: Template | None, value: Callable[[], Exact], scope: Scope) -> Json:
    return value() if args is None else {**args.evaluate(scope), "initial": value()}


def _as_tuple(listed: Template, pickler: Callable[[], Pickler], scope: Scope) -> Json:
    members = listed.evaluate(scope)
    values = tuple(look(members, load))
    if any(part.why_formless for _, part in exact_parts(members)):
        return carry(values, pickler())
    # The steps that 0.1.0 recorded are found by the forms of their arguments, so these must not be worked out afresh.
    return carry_with_form(values, decode(encode(members)), pickler())


def _holds(verdict: Template, scope: Scope) -> bool:
    value = verdict.evaluate(scope)
    value = look(value, load) if type(value) is Exact else value
    try:
        return bool(value)
    except Exception as error:
        raise ExpressionError(f"the condition gave a {type(value).__name__}, not true or false: {error}") from None
