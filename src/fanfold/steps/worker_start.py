"""The script that a worker process runs. Its arguments are its socket's descriptor, then the engine's `sys.path`."""

import importlib
import importlib.util
import os
import sys
from types import ModuleType


def _import_worker() -> ModuleType:
    """Import only what a worker needs. The rest of fanfold, most of the time, waits until a step asks for it."""
    package_file = os.path.join(os.path.dirname(os.path.dirname(__file__)), "__init__.py")
    spec = importlib.util.spec_from_file_location("fanfold", package_file)
    assert spec and spec.loader
    package = sys.modules["fanfold"] = importlib.util.module_from_spec(spec)
    worker = importlib.import_module("fanfold.steps.worker")
    importlib.util.LazyLoader(spec.loader).exec_module(package)
    return worker


if __name__ == "__main__":
    sys.path[:] = sys.argv[2:]
    _import_worker().serve(int(sys.argv[1]))
