"""Makes every sync of a process and its children slower, with a preloaded library. The subject knows nothing of it."""

import shutil
import subprocess
import sys
from pathlib import Path

ADDED_SECONDS = 0.005


def what_is_missing() -> str | None:
    if sys.platform != "linux":
        return "syncs are slowed with LD_PRELOAD, which needs Linux"
    return None if shutil.which("cc") else "syncs are slowed by a small C library, and there is no `cc` to compile it"


def settings(folder: Path) -> dict[str, str]:
    """Compile the library into this folder, and return the variables that load it there."""
    source, delay = Path(__file__).with_suffix(".c"), f"-DADDED_NANOSECONDS={round(ADDED_SECONDS * 1e9)}"
    subprocess.run(["cc", "-shared", "-fPIC", delay, "-o", folder / "slow_disk.so", source], check=True)
    return {"LD_PRELOAD": "./slow_disk.so"}  # Relative, since the loader would split a path at its spaces.
