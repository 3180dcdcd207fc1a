"""The command line: a thin layer over the public engine."""

import gc
import sys

from fanfold.errors import FanfoldError, refuse_windows

_OBJECTS_BETWEEN_COLLECTIONS = 2000
"""As from Python 3.13 on. At the earlier 700, every chunk of items sets off collections that find nothing.

Much more would be faster still, but would let the garbage of a step that makes cycles pile up to gigabytes.
"""


def main() -> None:
    try:
        refuse_windows()
    except FanfoldError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    gc.disable()  # Importing makes no garbage, and looking for some takes a fifth of a short command's time.
    from fanfold.cli import app  # Windows lacks modules that this imports.

    built = app.build_app(*sys.argv[1:2])
    gc.freeze()
    if sys.argv[1:2] != ["serve"]:  # Each run that a server leaves is garbage, of which it would hold 25 MB more.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()
    app.main(built)
