"""Turns a syntax tree into closures.

The same walk refuses unknown names, functions and methods, so that those mistakes are found before a run starts. It
also notes which data the expression reads, and adds up what one call of each arrow function will cost.
"""

from collections.abc import Callable, Sequence
from functools import partial

from fanfold.base import limits
from fanfold.expr import closures, functions, hints, sorting, tracing
from fanfold.expr import syntax as ast
from fanfold.expr.errors import EvaluationError, Mistake, suggest
from fanfold.expr.evaluation import Closure
from fanfold.expr.functions import CALLBACK_POSITIONS, CONSTANTS, FUNCTIONS, GLOBAL_NAMES, METHODS
from fanfold.expr.operators import BINARY, UNARY
from fanfold.expr.scope import Read

MOST_NESTING = 100

ROOTS: dict[str, Closure] = {
    "input": lambda evaluation: evaluation.scope.input,
    "var": lambda evaluation: evaluation.scope.variables,
    "acc": lambda evaluation: evaluation.scope.acc,
    "page": lambda evaluation: evaluation.scope.page,
    "cursor": lambda evaluation: evaluation.scope.cursor,
    "item": lambda evaluation: evaluation.scope.item(),
    "index": lambda evaluation: evaluation.scope.index(),
    "run": lambda evaluation: evaluation.scope.run(),
    "step": lambda evaluation: evaluation.scope.step(),
}
NAMED_ROOTS = ("output", "tally", "secret", "credential", "env")
"""These are followed by a literal name, so that what they read is known before the run."""

_DOLLAR_NAMES = [f"${root}" for root in (*ROOTS, *NAMED_ROOTS)]
_ALIASES = {"current_item": "$item", "current_index": "$index"}
_TAKE_TEXT_OR_CALLBACK = ("replace", "replaceAll")

# What each construct costs in operations, beyond the one that every node does.
_OPERATOR_COST = 2
_CALL_COST = 12
_CONTAINER_COST = 6
_ARROW_COST = 3


def too_nested() -> Mistake:
    reason = f"the expression is nested more than {MOST_NESTING} deep, which is the limit"
    return Mistake(reason, 0, "work out a part of it in an earlier node")


class Compiler:
    """Compiles one expression. Its public attributes then describe that expression."""

    def __init__(self, is_traced: bool = False) -> None:
        self._is_traced = is_traced
        self.reads: set[Read] = set()
        self.members: set[str] = set()
        self.can_multiply = False
        """Whether the result can be far deeper or larger than the source and the data suggest."""
        self._parameters: dict[str, int] = {}
        """The slot of each parameter that can be seen from the node being compiled."""
        self._slot_count = 0
        self._depth = 0
        self._cost = 0
        """The operations so far in the body of the innermost arrow function."""

    def compile(self, node: ast.Node) -> Closure:
        self._enter()
        closure = self._compile(node)
        self._depth -= 1
        return tracing.part(closure, _makes_text(node)) if self._is_traced else closure

    def _enter(self) -> None:
        self._cost += 1
        self._depth += 1
        if self._depth > MOST_NESTING:
            raise too_nested()

    def _compile(self, node: ast.Node) -> Closure:
        match node:
            case ast.Literal(value):
                return closures.constant(value)
            case ast.Name():
                return self._chain(node, ())
            case ast.Chain(base, links):
                return self._chain(base, links)
            case ast.Call(name, arguments, at):
                return self._call(name, arguments, at)
            case ast.Unary(symbol, operand):
                self._cost += _OPERATOR_COST
                return closures.unary(UNARY[symbol], self.compile(operand))
            case ast.Binary(first, ((symbol, ast.Literal(value)),)):
                self._cost += _OPERATOR_COST
                return closures.binary_with_constant(self.compile(first), BINARY[symbol], value)
            case ast.Binary(first, rest):
                self._cost += _OPERATOR_COST * len(rest)
                left = self.compile(first)
                return closures.binary(left, [(BINARY[symbol], self.compile(right)) for symbol, right in rest])
            case ast.Logical(symbol, operands):
                leading = map(self.compile if symbol == "&&" else self._compile_with_default, operands[:-1])
                return closures.logical(symbol, [*leading, self.compile(operands[-1])])
            case ast.Conditional(test, then, otherwise):
                return closures.conditional(self.compile(test), self.compile(then), self.compile(otherwise))
            case ast.Text(parts):
                self._cost += _CALL_COST + len(parts)
                return closures.text(list(map(self.compile, parts)))
            case ast.List(items):
                return self._list(items)
            case ast.Object():
                return self._object(node)
            case ast.Group((only,)):
                return self.compile(only)
            case ast.Group():
                raise Mistake("parentheses hold exactly one expression", node.at, "for a list, write [a, b]")
            case ast.Arrow():
                raise Mistake("an arrow function can only be given to a method such as map", node.at)
            case ast.Spread():
                raise Mistake("... cannot be used here", node.at)
            case ast.Hole():
                raise Mistake("a value is missing before this comma", node.at)

    def _compile_with_default(self, node: ast.Node) -> Closure:
        """Before `??` or `||`, a variable of the environment may be unset."""
        match ast.ungrouped(node):
            case ast.Chain(ast.Name("$env"), (link,)) if "$env" not in self._parameters and _literal_path([link]):
                (name,) = _literal_path([link])
                self.compile(node)
                return closures.environment_variable(name, may_be_unset=True)
        return self.compile(node)

    def _list(self, items: Sequence[ast.Node]) -> Closure:
        self._cost += _CONTAINER_COST
        compiled = []
        for item in items:
            if isinstance(item, ast.Spread):
                self._cost += _OPERATOR_COST
                compiled.append((True, self.compile(item.value)))
            else:
                compiled.append((False, self.compile(item)))
        return closures.list_of(compiled)

    def _object(self, node: ast.Object) -> Closure:
        self._cost += _CONTAINER_COST
        entries: list[tuple[str | Closure | None, Closure]] = []
        for entry in node.entries:
            if isinstance(entry, ast.Spread):
                entries.append((None, self.compile(entry.value)))
            else:
                key, value = entry
                entries.append((_literal_text(key) or self.compile(key), self.compile(value)))
        return closures.object_of(entries)

    def _chain(self, base: ast.Node, links: Sequence[ast.Link]) -> Closure:
        owner, used = self._name(base, links) if isinstance(base, ast.Name) else (self.compile(base), 0)
        self._cost += len(links)
        compiled: list[tuple[str | None, closures.Access, Callable[[], EvaluationError] | None]] = []
        for position, link in enumerate(links[used:], used):
            key = _literal_text(link.key) if link.arguments is None else None
            on_null = None if link.is_optional else partial(_null_owner, base, links, position)
            access = self._link(link)
            if self._is_traced:
                access = tracing.link(access, is_call=link.arguments is not None)
            compiled.append((key, access, on_null))
        match compiled:
            case []:
                return owner
            case [(str(only_key), access, null_error)] if null_error:
                return closures.field(owner, only_key, access, null_error)
        return closures.chain(owner, compiled)

    def _link(self, link: ast.Link) -> closures.Access:
        if (name := _literal_text(link.key)) is not None:
            self.members.add(name)
        if name is None or link.arguments is None:
            access = closures.member_access(self.compile(link.key))
            if not name or name == "length":
                self._cost += 2 * _OPERATOR_COST
            return closures.uncalled_method_access(name) if name in METHODS else access
        if name not in METHODS:
            raise hints.unknown_method(name, link.at)
        arguments = self._arguments(name, list(METHODS[name].values()), link.arguments, link.at)
        return closures.method_access(name, arguments)

    def _name(self, node: ast.Name, links: Sequence[ast.Link]) -> tuple[Closure, int]:
        """Compile the name at the start of a chain. Also return how many links that used up."""
        if node.name in self._parameters:
            return closures.parameter(self._parameters[node.name]), 0
        name = _ALIASES.get(node.name, node.name)
        if name in hints.REFUSED_NAMES:
            raise Mistake(f"there is no '{name}'", node.at, hints.REFUSED_NAMES[name])
        if name in GLOBAL_NAMES:
            return self._global(node, links), 1
        self._cost += _OPERATOR_COST
        path = _literal_path(links)
        if not name.startswith("$"):
            self.reads.add(Read("var", (name, *path)))
            return closures.variable(name), 0
        root = name[1:]
        if name not in _DOLLAR_NAMES:
            fix = suggest(name, _DOLLAR_NAMES) or f"for a variable, write $var.{root}"
            raise Mistake(f"there is no '{name}'", node.at, fix)
        self.reads.add(Read(root, path))
        if root in ROOTS:
            return ROOTS[root], 0
        if not path:
            fix = f'write {name}.NAME, or {name}["NAME"] if the name has a hyphen'
            raise Mistake(f"{name} must be followed by a literal name", node.at, fix)
        if root == "env":
            return closures.environment_variable(path[0], may_be_unset=len(links) > 1 and links[1].is_optional), 1
        read = closures.named(root, path[0])
        return tracing.source(read) if self._is_traced and Read(root, path).is_secret else read, 1

    def _global(self, node: ast.Name, links: Sequence[ast.Link]) -> Closure:
        member = _literal_text(links[0].key) if links else None
        name = node.name if member is None else f"{node.name}.{member}"
        if member is not None and links[0].arguments is not None:
            return self._call(name, links[0].arguments, node.at)
        if name in CONSTANTS:
            return closures.constant(CONSTANTS[name])
        if member is None or name in FUNCTIONS:
            fix = f"call it; for a variable of that name, write $var.{name}"
            raise Mistake(f"{name} is built in, and is not a value", node.at, fix)
        raise hints.unknown_function(name, node.at)

    def _call(self, name: str, arguments: Sequence[ast.Node], at: int) -> Closure:
        if name not in FUNCTIONS or name in self._parameters:
            raise hints.unknown_function(name, at)
        self.can_multiply |= name == "JSON.parse"
        call = closures.call(name, FUNCTIONS[name], self._arguments(name, [FUNCTIONS[name]], arguments, at))
        return tracing.part(call, makes_text=True) if self._is_traced else call

    def _arguments(
        self, name: str, candidates: Sequence[functions.Builtin], arguments: Sequence[ast.Node], at: int
    ) -> Closure:
        self._cost += _CALL_COST
        position = CALLBACK_POSITIONS.get(name)
        if any(isinstance(argument, ast.Spread) for argument in arguments):
            if position is not None:
                raise Mistake(f"the arguments of {name} cannot be spread", at)
            return self._list(arguments)
        if not any(candidate.least <= len(arguments) <= candidate.most for candidate in candidates):
            raise Mistake(candidates[0].miscounted(name, len(arguments)), at)
        match name, arguments:
            case "flat", [ast.Name("Infinity")]:
                return closures.constant((limits.VALUE_DEPTH + 1,))
        return closures.argument_list(
            [
                self._callback(name, argument, at) if index == position else self.compile(argument)
                for index, argument in enumerate(arguments)
            ]
        )

    def _callback(self, user: str, node: ast.Node, at: int) -> Closure:
        node = ast.ungrouped(node)
        if isinstance(node, ast.Arrow):
            callback = self._arrow(node)
            keys = sorting.find_keys(node) if user in ("sort", "toSorted") else []
            if not keys:
                return callback
            readers = [(self._arrow(key.function), key) for key in keys]
            return lambda evaluation: sorting.KeyedComparison(
                callback(evaluation), [(read(evaluation), key) for read, key in readers]
            )
        name = _spelled(node.base, node.links) if isinstance(node, ast.Chain) else _spelled(node, ())
        if name in FUNCTIONS and name not in CALLBACK_POSITIONS and name.split(".")[0] not in self._parameters:
            self.can_multiply = True
            builtin = closures.builtin_callback(name, FUNCTIONS[name])
            return tracing.builtin_callback(builtin) if self._is_traced else builtin
        if user in _TAKE_TEXT_OR_CALLBACK:
            return self.compile(node)
        raise Mistake(f"{user} needs a function", at, "give it an arrow function, such as x => x.id")

    def _arrow(self, node: ast.Arrow) -> Closure:
        self.can_multiply = True
        outer_parameters, outer_cost = self._parameters, self._cost
        self._cost = _ARROW_COST + len(node.parameters)
        slots = range(self._slot_count, self._slot_count + len(node.parameters))
        self._slot_count = slots.stop
        names: dict[str, int] = {}
        unpackers = []
        for slot, parameter in zip(slots, node.parameters, strict=True):
            if isinstance(parameter, ast.Name):
                _declare(parameter, slot, names)
            else:
                unpackers.append((slot, self._pattern(parameter, names, node.at)))
        self._parameters = outer_parameters | names
        body = self.compile(node.body)
        closure = closures.arrow(slots, unpackers, body, self._cost)
        self._parameters, self._cost = outer_parameters, outer_cost + _CALL_COST
        return closure

    def _pattern(self, node: ast.Node, names: dict[str, int], at: int) -> closures.Binder:
        """Compile a parameter that is taken apart, such as `[key, value]`, adding its names to `names`."""
        self._enter()
        self._cost += _OPERATOR_COST
        match node:
            case ast.Name():
                _declare(node, self._slot_count, names)
                binder = closures.bind_name(self._slot_count)
                self._slot_count += 1
            case ast.List((*items, ast.Spread(rest))):
                remainder = (len(items), self._pattern(rest, names, at))
                binder = closures.bind_list(self._item_patterns(items, names, at), remainder)
            case ast.List(all_items):
                binder = closures.bind_list(self._item_patterns(all_items, names, at), None)
            case ast.Object((*entries, ast.Spread(rest))):
                binder = closures.bind_object(self._entry_patterns(entries, names, at), self._pattern(rest, names, at))
            case ast.Object(all_entries):
                binder = closures.bind_object(self._entry_patterns(all_entries, names, at), None)
            case _:
                raise _bad_parameter(at)
        self._depth -= 1
        return binder

    def _item_patterns(
        self, items: Sequence[ast.Node], names: dict[str, int], at: int
    ) -> list[tuple[int, closures.Binder]]:
        return [
            (position, self._pattern(item, names, at))
            for position, item in enumerate(items)
            if not isinstance(item, ast.Hole)
        ]

    def _entry_patterns(
        self, entries: Sequence[tuple[ast.Node, ast.Node] | ast.Spread], names: dict[str, int], at: int
    ) -> list[tuple[str, closures.Binder]]:
        binders = []
        for entry in entries:
            if isinstance(entry, ast.Spread) or (key := _literal_text(entry[0])) is None:
                raise _bad_parameter(at)
            binders.append((key, self._pattern(entry[1], names, at)))
        return binders


def _makes_text(node: ast.Node) -> bool:
    """Calls do too, and are traced where they are compiled. A list may spread a text into its characters."""
    has_spread = isinstance(node, ast.List) and any(isinstance(item, ast.Spread) for item in node.items)
    return has_spread or isinstance(node, ast.Binary | ast.Text)


def _bad_parameter(at: int) -> Mistake:
    return Mistake("a parameter is a name, or names in [ ] or { }", at)


def _declare(parameter: ast.Name, slot: int, names: dict[str, int]) -> None:
    if parameter.name in names:
        raise Mistake(f"two parameters are called '{parameter.name}'", parameter.at)
    names[parameter.name] = slot


def _literal_text(node: ast.Node) -> str | None:
    return node.value if isinstance(node, ast.Literal) and type(node.value) is str else None


def _literal_path(links: Sequence[ast.Link]) -> tuple[str, ...]:
    path = []
    for link in links:
        if link.arguments is not None or not isinstance(link.key, ast.Literal):
            break
        if type(link.key.value) not in (str, int):
            break
        path.append(str(link.key.value))
    return tuple(path)


def _spelled(base: ast.Node, links: Sequence[ast.Link]) -> str:
    """Write a chain out again for a message, with dots in place of its arguments and computed keys."""
    text = base.name if isinstance(base, ast.Name) else "(...)"
    for link in links:
        key = link.key.value if isinstance(link.key, ast.Literal) else ...
        if type(key) is str and key.isidentifier():
            text += f".{key}" if link.arguments is None else f".{key}(...)"
        else:
            text += "[...]" if key is ... else f"[{key!r}]"
    return text


def _null_owner(base: ast.Node, links: Sequence[ast.Link], position: int) -> EvaluationError:
    owner, link = _spelled(base, links[:position]), links[position]
    wanted = _spelled(ast.Name(""), [link])
    fix = f"if it may be missing, write {owner}?.{wanted.removeprefix('.')}"
    return EvaluationError(f"{owner} is null, so it has no {wanted.removeprefix('.')}", fix=fix)
