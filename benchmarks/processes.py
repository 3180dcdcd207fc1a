"""Installs each subject in its own environment, and measures one case in a fresh process."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from benchmarks.cases import POSTGRES, RAY, Case, Result, Subject
from tests.support import postgres, ray_cluster

HERE = Path(__file__).parent
SCRATCH = HERE / ".scratch"
"""Not the system's temporary folder, which may be in memory, where a sync costs nothing."""

_PATIENCE_SECONDS = 900
_SETTINGS = {
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "LANGSMITH_TRACING": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "90",
    "PREFECT_LOGGING_LEVEL": "ERROR",
    "PREFECT_LOGGING_TO_API_ENABLED": "false",
}


class CaseFailed(Exception):
    """A subject crashed, hung, or gave a wrong result."""


def requirements(subject: Subject) -> Path:
    return HERE / "requirements" / f"{subject.package}.txt"


def what_is_missing(subject: Subject) -> str | None:
    """Why the subject cannot be measured on this machine."""
    if subject == RAY:
        return ray_cluster.what_is_missing()
    return postgres.what_is_missing() if subject == POSTGRES else None


def install(subject: Subject) -> Path:
    """Return the subject's interpreter, first making its environment if that is missing or out of date."""
    if subject.package is None:
        return Path(sys.executable)
    folder = HERE / ".venvs" / subject.package
    python, stamp, pins = folder / "bin" / "python", folder / "installed.txt", requirements(subject)
    if not stamp.exists() or stamp.read_bytes() != pins.read_bytes():
        print(f"installing {subject.title}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--requirement", pins], check=True)
        stamp.write_bytes(pins.read_bytes())
    return python


def measure(python: Path, case: Case, cap_seconds: int) -> Result:
    cap = cap_seconds if case.subject.is_peer else 0
    argv = [str(python), "-m", f"benchmarks.subjects.{case.subject.module}", case.work, str(case.size), str(cap)]
    SCRATCH.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
        status, printed = _run(argv, Path(folder))
    if status == -signal.SIGALRM:
        return Result({"seconds": cap}, is_capped=True)
    if status != 0:
        raise CaseFailed(f"{printed[-3000:]}\nexit status {status}")
    return Result(json.loads(next(line for line in reversed(printed.splitlines()) if line.startswith("{"))))


def _run(argv: list[str], folder: Path) -> tuple[int, str]:
    # Nothing else is inherited, so no account, profile or proxy can send a peer beyond loopback.
    environment = _SETTINGS | {"PATH": os.environ["PATH"], "HOME": str(folder), "PYTHONPATH": str(HERE.parent)}
    log = folder / "printed.txt"
    with log.open("wb") as file:
        process = subprocess.Popen(argv, cwd=folder, env=environment, stdout=file, stderr=file, process_group=0)
    try:
        process.wait(_PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        raise CaseFailed(f"no answer in {_PATIENCE_SECONDS} s") from None
    finally:
        with contextlib.suppress(ProcessLookupError):  # With it go any servers that it started.
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    return process.returncode, log.read_text(encoding="utf-8", errors="replace")
