"""The secrets of one run, and the rules for hiding them.

- Every `$secret` that the run names is known from its start, and is hidden in what any of its steps gives back.
- So is `PGPASSWORD` if the run has a command, which inherits it unasked. It may be the password of the store.
- Credentials, the logins in URLs and the texts that expressions make from secrets are added as they come.
- A text that could be ordinary data is hidden only in errors and logs, so that no output is altered by chance.
- A pickle cannot be masked, so an output with a secret in one fails its step.
"""

import dataclasses
import os
import weakref
from collections.abc import Iterable
from functools import partial
from traceback import format_exception

from msgspec import structs

from fanfold.base.exact import Encoded, Exact, decode_exactly, encode_exactly, exact_parts, has_pickles
from fanfold.base.pickling import Pickler
from fanfold.base.text import CUT
from fanfold.base.values import Json, decode, encode
from fanfold.errors import StepError
from fanfold.expr import texts_in
from fanfold.machine.scope import NodeScope
from fanfold.plan.model import Plan, PlanNode
from fanfold.plan.reads import names_read
from fanfold.steps.secrets import pieces
from fanfold.steps.secrets.index import Index, Kept, KnownTexts
from fanfold.steps.secrets.pieces import could_be_data
from fanfold.steps.secrets.spellings import SHORTEST_PART, Span, begun_length, hide, spans_at_cuts

_LONGEST_HELD_LINE = 64 * 1024

_of_all_runs: set[weakref.ref["Secrets"]] = set()


class Secrets:
    def __init__(self, plan: Plan) -> None:
        self._everywhere, self._in_messages = KnownTexts(), KnownTexts()
        self._values_read: set[str] = set()
        self._like_data: dict[str, None] = {}
        """Names what is hidden only in messages."""
        nodes = [node for each in plan.with_subplans() for node in each.with_nested_steps()]
        self._paths_read = _paths_read_of_credentials(nodes)
        urls = [url for node in nodes if node.type == "http" and type(url := node.settings.get("url")) is str]
        inherited = os.environ.get("PGPASSWORD", "") if any(node.type == "command" for node in nodes) else ""
        self.is_needed = (
            any(node.is_late or node.credentials for node in nodes)
            or any("@" in url or "{{" in url for url in urls)
            or bool(inherited)
        )
        """Whether the run can have any. If not, nothing else need be called."""
        if self.is_needed:
            _of_all_runs.add(weakref.ref(self, _of_all_runs.discard))
        if inherited:
            self._keep(inherited, "PGPASSWORD")
        for name in names_read(plan, "secret"):
            if name in os.environ:
                self.read(name)
        for login in filter(None, map(pieces.login_of, urls)):
            if "{{" not in (password := pieces.password_of(login)):
                self._keep(password, "the password in a URL")
            if "{{" not in login:
                self._keep(pieces.basic_header_of(login), "the password in a URL")

    # Learning of secrets

    def read(self, name: str) -> str:
        value = os.environ.get(name)
        if value is None:
            raise LookupError(f"$secret.{name} is not set; set the environment variable {name}")
        if value not in self._values_read:
            self._values_read.add(value)
            self._keep(value, f"$secret.{name}")
            for encoded in pieces.in_base64(value):
                if not could_be_data(value) and not could_be_data(encoded):
                    self._everywhere.keep(encoded)
        return value

    def evaluate(self, node: PlanNode, scope: NodeScope, kept: list[Kept]) -> dict[str, Json]:
        """Work out a step's settings for one attempt, which must hold on to `kept`. Raises `ExpressionError`."""
        scope = structs.replace(scope, hide_texts=partial(self._hide_derived, node, kept))
        return {name: template.evaluate(scope) for name, template in node.templates.items()}

    def hide_login(self, node: PlanNode, argument: Json, kept: list[Kept]) -> None:
        """Hide the password of the URL that an attempt is to request, and the header that is made of it.

        A password that is data may be what another step gives for the next item, whose URL must still work. So of all
        outputs, it is hidden only in that of this attempt.
        """
        if node.type == "http" and type(url := argument.get("url")) is str and (login := pieces.login_of(url)):
            self._hide_derived(node, kept, [pieces.basic_header_of(login)])
            if len(password := pieces.password_of(login)) >= SHORTEST_PART:
                kept.append(self._in_messages.keep_for_a_while(password))
                if could_be_data(password) and password not in self._values_read:
                    self._like_data["the password in a URL"] = None

    def hide_credential(self, credential: PlanNode, value: Json) -> None:
        """From now on, mask the parts of it that the run's steps read."""
        form = decode(encode(value))
        formless = (part for _, part in exact_parts(value) if part.why_formless)
        texts = [text for part in formless for text in pieces.tokens_in_pickle(part.pickled)]
        for path in self._paths_read.get(credential, ()):
            part = _part_at(form, path)
            texts += [str(part)] if type(part) is int else texts_in(part)
        for text in texts:
            if text.strip("*"):  # This is how a value that hides itself is shown.
                self._keep(text, f"a part of the credential '{credential.location[1]}'")

    def _keep(self, secret: str, name: str) -> None:
        for piece in pieces.pieces_of(secret):
            self._known_for(piece, name).keep(piece)
        # A message shows a URL in its normal form, which may differ from the secret before the path.
        if not could_be_data(target := pieces.target_of(secret)):
            self._in_messages.keep(target)

    def _hide_derived(self, node: PlanNode, kept: list[Kept], texts: Iterable[str]) -> None:
        name = f"text that '{node.id}' made from a secret"
        for text in texts:
            if len(text) >= SHORTEST_PART and text not in self._everywhere and text not in self._in_messages:
                kept += [self._known_for(piece, name).keep_for_a_while(piece) for piece in pieces.pieces_of(text)]

    def _known_for(self, piece: str, name: str) -> KnownTexts:
        if not could_be_data(piece):
            return self._everywhere
        self._like_data[name] = None
        return self._in_messages

    def notes(self) -> list[str]:
        """What the run's summary should say."""
        if not self._like_data:
            return []
        names = ", ".join(self._like_data)
        advice = "; read what is no secret with $env" if "$secret." in names else ""
        return [f"masked in errors and logs but not in outputs, as it could be ordinary data: {names}{advice}"]

    # Hiding them

    def are_in(self, text: str) -> bool:
        return bool(self._spans(text))

    def mask_text(self, text: str) -> str:
        """Hide all secrets, however short, in a message or a log, and what is left of one where it was cut."""
        spans = self._spans(text)
        if CUT in text:
            spans += spans_at_cuts(self._all(), text)
        return hide(text, spans)

    def settled_length(self, text: str, is_urgent: bool) -> int:
        """How much of a text can be masked without knowing what follows it. Unless urgent, whole lines do."""
        if not self._has_any():
            return len(text)
        end = max(text.rfind("\n"), text.rfind("\r")) + 1
        splits_a_line = len(text) - end > (0 if is_urgent else _LONGEST_HELD_LINE)
        if not end and not splits_a_line:
            return 0
        secrets = self._all()
        if splits_a_line:
            end = max(0, len(text) - max(begun_length(secrets, text), SHORTEST_PART - 1))
        else:
            end -= begun_length([each for each in secrets if "\n" in each or "\r" in each], text[:end])
        for start, stop in sorted(self._spans(text), reverse=True):
            end = start if start < end < stop else end
        return end

    def mask_error(self, error: StepError) -> StepError:
        message = self.mask_text(error.message)
        traceback = error.traceback and self.mask_text(error.traceback)
        if (message, traceback) == (error.message, error.traceback) and not self._are_in_causes(error.exception):
            return error
        # The exception still holds the secret, and would show it if it were printed as a cause.
        return dataclasses.replace(error, message=message, traceback=traceback, exception=None)

    def mask_output(self, output: Encoded, pickler: Pickler | None, kept: Iterable[Kept] = ()) -> Encoded:
        """This may be called from any thread. Raises `StepError` if a secret cannot be hidden."""
        form, pickles = output
        index = self._everywhere.index
        if not index.secrets:
            return output
        if pickler is not None and has_pickles(pickles):
            return encode_exactly(_masked(decode_exactly(form, pickles, pickler), index))
        text = form.decode()
        own = Index(each.text for each in kept if not could_be_data(each.text))
        suspects = index.suspects(text) + own.suspects(text)
        return encode_exactly(_masked(decode(form), Index(suspects))) if suspects else output

    def _has_any(self) -> bool:
        return bool(self._everywhere.index.secrets or self._in_messages.index.secrets)

    def _all(self) -> list[str]:
        return self._everywhere.index.secrets + self._in_messages.index.secrets

    def _spans(self, text: str) -> list[Span]:
        return self._everywhere.index.spans(text) + self._in_messages.index.spans(text)

    def _are_in_causes(self, exception: BaseException | None) -> bool:
        """A recorded traceback leaves out some of what Python would print."""
        return exception is not None and self._has_any() and self.are_in("".join(format_exception(exception)))


class _AllSecrets:
    """Those of every run in this process, for text of which it is not known whose it is."""

    @property
    def are_needed(self) -> bool:
        return bool(self._each())

    def mask_text(self, text: str) -> str:
        for secrets in self._each():
            text = secrets.mask_text(text)
        return text

    def settled_length(self, text: str, is_urgent: bool) -> int:
        return min((secrets.settled_length(text, is_urgent) for secrets in self._each()), default=len(text))

    def _each(self) -> list[Secrets]:
        return [secrets for reference in list(_of_all_runs) if (secrets := reference())]


ALL_SECRETS = _AllSecrets()


def _paths_read_of_credentials(nodes: list[PlanNode]) -> dict[PlanNode, set[tuple[str, ...]]]:
    """A step that needs a credential, but has no expression that reads it, is given all of it."""
    paths: dict[PlanNode, set[tuple[str, ...]]] = {}
    for node in nodes:
        for name, credential in node.credentials.items():
            read = {read.path[1:] for _, read in node.reads if read.root == "credential" and read.path[0] == name}
            paths.setdefault(credential, set()).update(read or {()})
    return paths


def _part_at(value: Json, path: tuple[str, ...]) -> Json:
    for key in path:
        if type(value) is dict:
            value = value.get(key)
        elif type(value) is list:
            value = value[int(key)] if key.isdecimal() and int(key) < len(value) else None
    return value


def _masked(value: Json, index: Index) -> Json:
    if type(value) is str:
        return hide(value, index.spans(value))
    if type(value) is list:
        return [_masked(member, index) for member in value]
    if type(value) is dict:
        members: dict[str, Json] = {}
        for key, member in value.items():
            masked_key = _masked(key, index)
            while masked_key != key and (masked_key in members or masked_key in value):
                masked_key += "*"  # Two keys must not become one.
            members[masked_key] = _masked(member, index)
        return members
    if type(value) is int and (spans := index.spans(str(value))):
        # Only a secret of 16 digits or more is in a number other than by chance.
        is_certain = any(end - start >= 16 for start, end in spans)
        return hide(str(value), spans) if is_certain else value
    if type(value) is Exact and any(index.spans(each.decode(errors="replace")) for each in (value.pickled, value.form)):
        raise StepError(
            "ValueError",
            f"the output has a secret in a value of type {type(value.load()).__name__}, where it cannot be hidden; "
            "leave it out, or return only dicts, lists, text and numbers",
            is_retryable=False,
        )
    return value
