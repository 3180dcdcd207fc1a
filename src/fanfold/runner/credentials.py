"""Fetches a run's credentials when they are first needed, and again when a service refuses them.

- A credential lives only in this process's memory. Its step is scheduled like any other, but never recorded.
- Steps wait for it without a slot, so that it can always get one.
- A 401 discards it, once for all the steps that saw it, and each of those is repeated once.
- If a repeated step is refused too, and no step has got through with the new credential, the fault is not its age. For
  a while no other is fetched then, so that a wrong key does not log in once for every item.
"""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from msgspec import structs

from fanfold.base.exact import as_container
from fanfold.base.values import Json, fingerprint
from fanfold.errors import StepError
from fanfold.machine.effects import Kind, Request
from fanfold.machine.scope import NodeScope
from fanfold.machine.steps import what_is_asked
from fanfold.plan.model import PlanNode
from fanfold.runner import clock
from fanfold.runner.shelf import unshelved
from fanfold.runner.tickets import Ticket
from fanfold.steps.secrets import Secrets

_SECONDS_FRESH = 30.0


@dataclass(eq=False, slots=True)
class Token:
    """One fetching of a credential."""

    source: "Source"
    value: Json
    fetched: float
    has_worked: bool = False
    has_failed_a_repeat: bool = False

    @property
    def is_refused_though_fresh(self) -> bool:
        return self.has_failed_a_repeat and not self.has_worked and clock.now() < self.fetched + _SECONDS_FRESH


@dataclass(eq=False, slots=True)
class Source:
    """A credential's step with its arguments, which in a sub-workflow may differ from one call to the next."""

    request: Request
    token: Token | None = None
    waiting: list[Ticket] = field(default_factory=list)
    """It is being fetched for as long as there are any."""
    lasting_error: StepError | None = None


class Credentials:
    def __init__(
        self,
        secrets: Secrets,
        fetch: Callable[[Request], None],
        queue: Callable[[Ticket], None],
        fail: Callable[[Ticket, StepError], None],
    ) -> None:
        self._secrets, self._fetch, self._queue, self._fail = secrets, fetch, queue, fail
        self._sources: dict[tuple[PlanNode, str], Source] = {}

    def sources_of(self, request: Request) -> dict[str, Source]:
        """Return those that a step needs, by name. Raises `ExpressionError`."""
        if not request.node.credentials:
            return {}
        scope = unshelved(request)[1]
        assert scope is not None
        return {name: self._source(node, scope) for name, node in request.node.credentials.items()}

    def _source(self, node: PlanNode, reader: NodeScope) -> Source:
        given = reader.run_value["input"]
        variables = members if type(members := as_container(given)) is dict else {}
        scope = structs.replace(reader, input=given, variables=variables, item_value=None, upstream={})
        argument, identity = what_is_asked(node, scope, None)
        asked = fingerprint(identity, node.identity + node.fixed_data)
        if (node, asked) not in self._sources:
            # Its number is below those of the machine's requests, so it is first in any line.
            number = -1 - len(self._sources)
            request = Request(Kind.STEP, node.id, "", argument, asked, node, node.id, (), None, number, scope, False)
            self._sources[node, asked] = Source(request)
        return self._sources[node, asked]

    def wait_for(self, sources: dict[str, Source], ticket: Ticket) -> None:
        """Queue a ticket again, or fail it, once the first of its credentials that is missing has been fetched."""
        source = next(source for source in sources.values() if source.token is None)
        if source.lasting_error is not None:
            self._fail(ticket, replace(source.lasting_error))
            return
        source.waiting.append(ticket)
        if len(source.waiting) == 1:
            # A service may answer an idempotency key that it has seen with the token that it gave then.
            source.request.place = uuid.uuid4().hex
            self._fetch(source.request)

    def fetched(self, request: Request, value: Json) -> None:
        source = self._sources[request.node, request.fingerprint]
        self._secrets.hide_credential(request.node, value)
        waiting, source.waiting, source.token = source.waiting, [], Token(source, value, clock.now())
        for ticket in waiting:
            self._queue(ticket)

    def failed(self, request: Request, cause: StepError) -> None:
        """Asking again with a key that was refused would only lock the account, so such a failure stands."""
        source = self._sources[request.node, request.fingerprint]
        error = _not_fetched(request, cause)
        waiting, source.waiting, source.lasting_error = source.waiting, [], None if error.is_retryable else error
        for ticket in waiting:
            self._fail(ticket, replace(error))

    def stopped(self, request: Request, cause: StepError) -> bool:
        """Its step has raised `Stop`, which counts as if each step that waits had. Return whether the run stops."""
        source = self._sources[request.node, request.fingerprint]
        waiting, source.waiting, stops_run = source.waiting, [], False
        for ticket in waiting:
            if ticket.request.node.is_credential:
                stops_run |= self.stopped(ticket.request, cause)
            elif can_stop_the_run(ticket.request):  # It is left for a resume.
                stops_run |= ticket.request.is_open
            else:
                self._fail(ticket, replace(_not_fetched(request, cause), is_retryable=False))
        return stops_run


def can_stop_the_run(request: Request) -> bool:
    """A stop waits for the other steps, so in those `Stop` is only a failure."""
    return not (request.is_cleanup or request.is_unwanted or request.kind == Kind.UNDO)


def _not_fetched(request: Request, cause: StepError) -> StepError:
    message = f"the credential '{request.node.location[1]}' could not be fetched: {cause.message}"
    return replace(cause, message=message, details={}, retry_after=None)


def note_success(tokens: dict[str, Token]) -> None:
    for token in tokens.values():
        token.has_worked = True


def is_worth_repeating(ticket: Ticket, refused: dict[str, Token]) -> bool:
    """Take note of a 401. Return whether the step is to be repeated, with credentials that are fetched afresh."""
    if ticket.is_repeat:
        for token in refused.values():
            token.has_failed_a_repeat = True
        return False
    stale = [token for token in refused.values() if not token.is_refused_though_fresh]
    for token in stale:
        if token.source.token is token:
            token.source.token = None
    return bool(stale)
