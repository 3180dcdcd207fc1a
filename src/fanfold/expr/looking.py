"""Looking at an `Exact`, which any part of a value may be.

Whatever looks at one sees its JSON form, and whatever only passes it on leaves it as it is. So that plain JSON does not
pay for this, `look` is called where a check of a value's type has already failed.
"""

from collections.abc import Callable
from contextlib import suppress

from fanfold.base.exact import Exact, opened
from fanfold.base.shape import NotJson
from fanfold.base.values import Json, printable
from fanfold.expr.errors import ExpressionError

NESTED_TYPES = frozenset({list, dict, Exact})
NULL_FORM = b"null"


def look(value: Json, how: Callable[[Json], Json] = opened) -> Json:
    """Return a value's JSON form: at its top level or, with `form_of`, all the way down."""
    try:
        return how(value)
    except NotJson as error:
        reason = error.describe("value" if error.path or error.reason.startswith((".", "[")) else "a value")
    except Exception as error:  # Loading a value runs its author's code.
        reason = f"a recorded value no longer loads ({type(error).__name__}: {error}); --rerun the step that gave it"
    raise ExpressionError(printable(reason))


def is_null(value: Json) -> bool:
    """This needs no content, so it also answers for a value that has no form."""
    return value is None or (type(value) is Exact and value.form == NULL_FORM)


def opened_if_list(value: Exact) -> Json:
    if value.form.startswith(b"["):
        return look(value)
    # A list that is too large to have a form is shown by its type, and only opening it tells that it is one.
    with suppress(ExpressionError):
        if value.why_formless and type(items := look(value)) is list:
            return items
    return value
