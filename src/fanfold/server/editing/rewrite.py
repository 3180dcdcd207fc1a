"""Rewrites a workflow's text to say a new document, changing only what differs.

YAML has too many corners for splicing to be trusted. So every result is read back, and is returned only if it says the
new document. If it does not, a more cautious way of writing is tried, and in the end the change is refused.
"""

from collections.abc import Iterator

from fanfold.base.forms import to_json
from fanfold.base.shape import NotJson
from fanfold.base.values import Json
from fanfold.document.findings import SETTING_DEPTH
from fanfold.document.reader import read_tree
from fanfold.document.settings import spellings
from fanfold.document.spelled_numbers import with_spelled_numbers
from fanfold.document.top_level import WorkflowSettings
from fanfold.document.tree import Tree
from fanfold.errors import InputError, WorkflowError
from fanfold.server.editing.matching import as_written, same
from fanfold.server.editing.outline import Outline
from fanfold.server.editing.splicing import Splicer

_BYTE_ORDER_MARK = "\ufeff"


def rewrite(text: str, document: dict[str, Json], file: str = "workflow.yaml") -> str:
    """Return `text`, changed as little as it takes to say `document`, or raise `InputError` or `WorkflowError`."""
    return rewrite_tree(text, document, file)[0]


def rewrite_tree(text: str, document: dict[str, Json], file: str) -> tuple[str, Tree]:
    """As `rewrite`, with the tree that the new text was read back into."""
    document = _in_usual_order(document)
    tree = read_tree(text, file)
    if (before := document_of(tree)) is None:
        raise InputError("the text has a mistake that hides what it says; mend the text first")
    if same(before, document):
        return text, tree
    is_json = file.lower().endswith(".json") or (tree.is_json and bool(before))
    mark = _BYTE_ORDER_MARK if text.startswith(_BYTE_ORDER_MARK) else ""
    reason = ""
    for candidate in _candidates(tree, before, document, is_json):
        try:
            tree = read_tree(mark + candidate, file)
        except WorkflowError as error:
            reason = f" ({error.problems[-1].message})"
        else:
            if same(document_of(tree), document):
                return mark + candidate, tree
    raise InputError(f"this change cannot be written into the text{reason}; make it in the text instead")


def document_of(tree: Tree) -> dict[str, Json] | None:
    """What a text says, unless reading dropped a part of it, as it does a key written twice."""
    if not all(problem.is_warning for problem in tree.findings.problems()):
        return None
    if tree.root is None:
        return {}
    return with_spelled_numbers(tree) if type(tree.root) is dict else None


def _in_usual_order(document: dict[str, Json]) -> dict[str, Json]:
    """Put the top-level keys in their usual order, so that a new one goes where it is expected. Old ones stay put."""
    try:
        checked: dict[str, Json] = to_json(document, depth=-SETTING_DEPTH)
    except NotJson as error:
        raise InputError(error.describe("the document")) from None
    return {key: checked[key] for key in ("$schema", *spellings(WorkflowSettings)) if key in checked} | checked


def _candidates(tree: Tree, before: dict[str, Json], document: dict[str, Json], is_json: bool) -> Iterator[str]:
    """A document has text where a step sends a number as it is spelled, but the splicer sees the number."""
    if not tree.spellings:
        yield from _splices(tree.text, document, is_json)
        return
    yield from _splices(tree.text, as_written(tree.root, before, document), is_json)
    # The change needs such a number written anew, or swaps it for an equal one. In quotes, none can be mistaken.
    yield from _splices(next(_splices(tree.text, before, is_json)), document, is_json)


def _splices(text: str, document: dict[str, Json], is_json: bool) -> Iterator[str]:
    outline = Outline(text, is_json)
    # A block scalar can swallow a comment or a blank line that comes to follow it, and text in quotes cannot. So the
    # second try writes no new block scalars, and the third puts the old ones in quotes too.
    for adds, keeps in ((True, True), (False, True), (False, False)):
        spliced = Splicer(outline, adds_block_scalars=adds, keeps_block_scalars=keeps).text_for(document)
        if outline.text != text and outline.root:  # The file had no final line break, so try it without one first.
            yield spliced.removesuffix(outline.newline)
        yield spliced
