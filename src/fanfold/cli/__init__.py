"""The command line: a thin layer over the public engine."""

import sys

from fanfold.errors import FanfoldError, refuse_windows


def main() -> None:
    try:
        refuse_windows()
    except FanfoldError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    from fanfold.cli import app  # Windows lacks modules that this imports.

    app.main()
