"""The command line: a thin layer over the public engine."""

import gc
import sys

from fanfold.errors import FanfoldError, refuse_windows


def main() -> None:
    try:
        refuse_windows()
    except FanfoldError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    gc.disable()  # Importing makes no garbage, and looking for some takes a fifth of a short command's time.
    from fanfold.cli import app  # Windows lacks modules that this imports.

    gc.freeze()
    gc.enable()
    app.main()
