import contextlib
import os
import sys

from fanfold.cli import main

# As under the `fanfold` command, so that the code beside a workflow is imported afresh when it is edited.
with contextlib.suppress(OSError):
    sys.path[:1] = [entry for entry in sys.path[:1] if entry != os.getcwd() or sys.flags.safe_path]

main()
