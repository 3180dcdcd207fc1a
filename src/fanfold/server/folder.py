"""The workflows in the served folder. A name is only ever looked up among its files, never joined to a path."""

from pathlib import Path

from fanfold.errors import NotFound, WorkflowError, did_you_mean
from fanfold.steps.importing import forget_if_edited
from fanfold.values import Json, printable
from fanfold.workflow import Workflow, load

SUFFIXES = (".yaml", ".yml", ".json")


class WorkflowFolder:
    """Its methods block."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._summaries: dict[Path, tuple[object, Json]] = {}

    def files(self) -> dict[str, Path]:
        found: dict[str, Path] = {}
        for path in sorted(self.path.iterdir(), key=lambda path: (path.stem, path.suffix != ".yaml", path.suffix)):
            is_visible = not path.name.startswith(".") and printable(path.name) == path.name
            if path.suffix in SUFFIXES and is_visible and self._is_own_workflow(path):
                found.setdefault(path.stem, path)
        return found

    def _is_own_workflow(self, path: Path) -> bool:
        try:
            real = path.resolve(strict=True)
            if not (real.is_file() and real.is_relative_to(self.path) and real.suffix in SUFFIXES):
                return False
            with real.open("rb") as file:  # JSON files beside workflows are mostly data.
                return path.suffix != ".json" or b'"nodes"' in file.read(64 * 1024)
        except (OSError, RuntimeError):
            return False

    def file(self, name: str) -> Path:
        files = self.files()
        if name not in files:
            fix = did_you_mean(name[:200], files) or "a workflow is named by its file's stem"
            raise NotFound(f"there is no workflow '{name[:200]}' in the served folder; {fix}")
        return files[name]

    def load(self, name: str) -> Workflow:
        """The workflow and its code, as they are on disk now."""
        workflow = load(self.file(name))
        for folder in set(workflow.folders.values()):
            forget_if_edited(folder)
        return workflow

    def summaries(self) -> list[Json]:
        return [self._summary(path) for path in self.files().values()]

    def _summary(self, path: Path) -> Json:
        status = path.stat()
        stamp = status.st_mtime_ns, status.st_ctime_ns, status.st_size
        known_stamp, summary = self._summaries.get(path, (None, None))
        if known_stamp != stamp or summary["error"]:  # The error may have been in a sub-workflow.
            summary = {"name": path.stem, "run_name": path.stem, "description": None, "inputs": {}, "error": None}
            try:
                document = load(path).plan.document
                summary |= {"run_name": document.name, "description": document.description, "inputs": document.inputs}
            except WorkflowError as error:
                summary["error"] = printable(str(error))
            self._summaries[path] = stamp, summary
        return summary
