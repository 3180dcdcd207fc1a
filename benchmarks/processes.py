"""Installs each subject in its own environment, and measures one case in a fresh process."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from benchmarks import namespace, slow_disk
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
    "RESTATE_DISABLE_TELEMETRY": "true",
    "RESTATE_BIND_IP": "127.0.0.1",
    "RESTATE_ADVERTISED_HOST": "127.0.0.1",
    "COCOINDEX_DISABLE_USAGE_TRACKING": "1",
    "COCOINDEX_DB": "cocoindex.db",
    "PYTHONPATH": os.pathsep.join([str(HERE.parent), str(HERE.parent / "src")]),
}


class CaseFailed(Exception):
    """A subject crashed, hung, or gave a wrong result."""


def requirements(subject: Subject) -> Path:
    return HERE / "requirements" / f"{subject.package}.txt"


def what_is_missing(subject: Subject) -> str | None:
    """Why the subject cannot be measured on this machine."""
    if subject == RAY:
        return ray_cluster.what_is_missing()
    if subject == POSTGRES:
        return postgres.what_is_missing()
    if subject.has_slow_disk:
        return slow_disk.what_is_missing()
    if subject.npm_package and not shutil.which("npm"):
        return "its server is installed with npm, which is missing"
    return namespace.what_is_missing() if subject.is_cut_off else None


def install(subject: Subject) -> Path:
    """Return the subject's interpreter, first making its environment if that is missing or out of date."""
    if subject.package is None:
        return Path(sys.executable)
    folder = HERE / ".venvs" / subject.package
    python, stamp, pins = folder / "bin" / "python", folder / "installed.txt", requirements(subject)
    wanted = pins.read_bytes() + (subject.npm_package or "").encode()
    if not stamp.exists() or stamp.read_bytes() != wanted:
        print(f"installing {subject.title}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--requirement", pins], check=True)
        if subject.npm_package:
            # One of the package's dependencies has an install script that reports the installation.
            options = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error", f"--prefix={folder}"]
            subprocess.run(["npm", "install", *options, subject.npm_package], stdout=sys.stderr, check=True)
        stamp.write_bytes(wanted)
    return python


def measure(python: Path, case: Case, cap_seconds: int) -> Result:
    cap = cap_seconds if case.subject.is_peer else 0
    argv = [str(python), "-m", f"benchmarks.subjects.{case.subject.module}", case.work, str(case.size), str(cap)]
    if case.subject.is_cut_off:
        argv = namespace.cut_off(argv)
    SCRATCH.mkdir(exist_ok=True)
    # A server that has just been killed may still be writing when its folder goes.
    with tempfile.TemporaryDirectory(dir=SCRATCH, ignore_cleanup_errors=True) as folder:
        settings = slow_disk.settings(Path(folder)) if case.subject.has_slow_disk else {}
        status, printed = _run(argv, Path(folder), settings)
    if status == -signal.SIGALRM:
        return Result({"seconds": cap}, is_capped=True)
    if status != 0:
        raise CaseFailed(f"{printed[-3000:]}\nexit status {status}")
    figures = json.loads(next(line for line in reversed(printed.splitlines()) if line.startswith("{")))
    # Each step of a chain waits for a sync of its own, so a chain shows whether the delay reached the store.
    if case.subject.has_slow_disk and case.work == "chain" and figures["seconds"] < case.size * slow_disk.ADDED_SECONDS:
        raise CaseFailed("it was too quick for every step to have waited for a slow sync")
    return Result(figures)


def _run(argv: list[str], folder: Path, settings: dict[str, str]) -> tuple[int, str]:
    # Nothing else is inherited, so no account, profile or proxy can send a peer beyond loopback.
    environment = _SETTINGS | settings | {"PATH": os.environ["PATH"], "HOME": str(folder)}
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
