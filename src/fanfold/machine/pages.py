"""A `for_each`'s `pages`: a nested step is asked for one page after another, and each page makes a chunk of items.

- A page is a step like any other, so a replay gives it back and goes on from its cursor.
- The listing ends at a cursor that is null, false or empty. A page without items does not end it.
- A cursor that comes a second time fails the split, since the pages would go round for ever.
- So does one in which a secret has been masked.
- Where a listing ends depends on `next` and on the limit, so its first page is recorded as resting on them. If they
  change, a retry lists afresh, rather than go on from a cursor that may have gone stale.
"""

import dataclasses

from msgspec.structs import replace

from fanfold.base.exact import as_container
from fanfold.base.values import Json, decode, encode, fingerprint, kind_of, loosely, preview
from fanfold.document.model import MASK, PAGES
from fanfold.errors import StepError
from fanfold.expr import ExpressionError
from fanfold.machine.failures import EXPRESSION_ERROR
from fanfold.machine.frame import Frame, Work
from fanfold.machine.scope import NodeScope
from fanfold.machine.state import OnAnswer, State
from fanfold.machine.steps import ask_step
from fanfold.machine.variables import check_value
from fanfold.plan.model import PlanNode

FIRST_PAGE = f"/{PAGES}.1"
"""How the address of a first page ends."""


class Pages:
    def __init__(self, state: State, node: PlanNode, frame: Frame, scope: NodeScope, limit: int | None) -> None:
        self._state, self._node, self._frame, self._scope = state, node, frame, scope
        self._wanted = limit
        self._count = 0
        self._cursors: set[str] = set()

    def ask(self, cursor: Json, on_chunk: OnAnswer) -> Work | None:
        """Return the request, or None if `on_chunk` has been given an error already."""
        scope, self._count = replace(self._scope, cursor=cursor), self._count + 1
        which = f"page {self._count}" + ("" if cursor is None else f", at the cursor {preview(cursor)}")

        def on_page(page: Json, error: StepError | None) -> None:
            try:
                chunk = None if error else self._chunk_of(replace(scope, page=page))
            except ExpressionError as problem:
                chunk, error = None, StepError(EXPRESSION_ERROR, str(problem))
            on_chunk(chunk, error and dataclasses.replace(error, message=f"{which}: {error.message}"))

        try:
            self._refuse_if_masked(cursor)
            step, terms = self._node.nested[PAGES], self._terms_of_ending() if self._count == 1 else ()
            return ask_step(self._state, step, self._frame, scope, cursor, on_page, f".{self._count}", terms)
        except ExpressionError as problem:
            on_page(None, StepError(EXPRESSION_ERROR, str(problem)))
            return None

    def _refuse_if_masked(self, cursor: Json) -> None:
        """A service may answer such a cursor with an empty page, which would pass for the end of the list."""
        # A step that mentions the mask puts the secret back itself.
        if MASK.encode() not in encode(cursor) or MASK in str(self._node.nested[PAGES].settings):
            return
        *_, outermost = self._frame.outwards()
        nodes = [node for plan in outermost.call.counts.plan.with_subplans() for node in plan.with_nested_steps()]
        has_secrets = any(node.credentials or any(read.is_secret for _, read in node.reads) for node in nodes)
        if has_secrets or f":{MASK}@".encode() in encode(cursor):
            raise ExpressionError(
                f"the cursor has {MASK} in place of a secret; have `next` leave that out, and add it in the step, "
                "or read what is no secret, such as a base URL, with $env"
            )

    def _terms_of_ending(self) -> list[Json]:
        written = self._node.settings[PAGES]
        return [written["next"]] if self._wanted is None else [written["next"], written.get("items"), self._wanted]

    def _chunk_of(self, scope: NodeScope) -> Json:
        items, cursor = self._items_of(scope), self._node.evaluate("pages.next", scope)
        check_value([items, cursor], "the page")
        if (form := decode(encode(cursor))) is None or form is False or form == "":
            cursor = None
        elif fingerprint(cursor) in self._cursors:
            raise ExpressionError(
                f"the next cursor is {preview(cursor)} a second time, so the pages would never end; "
                "see that the request is sent with its cursor, and that the last page gives none"
            )
        self._cursors.add(fingerprint(cursor))
        notes = self._doubts_about_next(scope.page) if cursor is None and self._count == 1 else []
        self._wanted = self._wanted and max(self._wanted - len(items), 0)
        if cursor is None or self._wanted == 0:
            self._state.effects.ended_listings.append(self._frame.place + self._node.nested[PAGES].id)
        return {"items": list(items), "cursor": cursor, "bad": [], "notes": notes}

    def _items_of(self, scope: NodeScope) -> list[Json]:
        written = self._node.settings[PAGES].get("items")
        items = as_container(scope.page if written is None else self._node.evaluate("pages.items", scope))
        if type(items) is not list:
            what = "with no `items`, the page" if written is None else f"`items` ({written})"
            raise ExpressionError(
                f"{what} must be a list, but it is {kind_of(items)}; the page is {preview(scope.page, 200)}"
            )
        return items

    def _doubts_about_next(self, page: Json) -> list[str]:
        """A misspelt `next` is null too, and would pass the first page off as the whole list."""
        for read in sorted(self._node.templates["pages.next"].reads):
            holder = page if read.root == "page" else None
            for name in read.path:
                if type(holder := as_container(holder)) is not dict:
                    break
                if name not in holder:
                    if meant := next((key for key in holder if loosely(key) == loosely(name)), None):
                        raise ExpressionError(f"`next` reads '{name}', but the page has '{meant}'; write that")
                    return [f"there was only one page, which had no '{name}' for `next` to read"]
                holder = holder[name]
        return []
