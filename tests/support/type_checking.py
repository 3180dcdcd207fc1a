"""Runs mypy in strict mode. Most of its work is on fanfold and what that imports, so the tests share a cache."""

import subprocess
import sys
from pathlib import Path

import pytest

_CACHE = Path(__file__).parents[2] / ".mypy_cache/tests"

uses_mypy = pytest.mark.xdist_group("mypy")
"""Such tests run one after another, so that only the first fills the cache."""


def mypy(*paths):
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", _CACHE, *paths]
    return subprocess.run(command, capture_output=True, text=True)
