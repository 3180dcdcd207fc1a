"""Installs plug-ins where only the commands of one test folder find them."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support.command_line import PATIENCE_SECONDS

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "sql_step"


def site_of(folder):
    site = folder.path / ".site"
    if not site.exists():
        site.mkdir()
        folder.env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(site), folder.env.get("PYTHONPATH")]))
    return site


def install_example(folder):
    """uv has the example's build backend inside it, so this needs no network."""
    options = ["--offline", "--no-cache", "--no-config", "--no-deps", "--python", sys.executable]
    command = [sys.executable, "-m", "uv", "pip", "install", *options, "--target", site_of(folder), EXAMPLE]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert done.returncode == 0, done.stderr


def install(folder, module, code, **groups):
    """Leave what an installer would. Each of `groups` maps the names of entry points to classes in the module."""
    site_of(folder)
    folder.write(f".site/{module}.py", code)
    folder.write(f".site/{module}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {module}\nVersion: 1\n")
    lines = []
    for group, points in groups.items():
        lines += [f"[fanfold.{group}]", *(f"{name} = {module}:{part}" for name, part in points.items())]
    folder.write(f".site/{module}-1.dist-info/entry_points.txt", "\n".join(lines))


def install_from_the_manual(folder):
    page = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    code = dict(re.findall(r"^# (\w+)\.py\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    install(folder, "day_source", code["day_source"], sources={"days": "Days"})
    install(folder, "plist_format", code["plist_format"], formats={"plist": "Plist"})
