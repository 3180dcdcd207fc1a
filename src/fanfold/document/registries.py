"""The step types, item sources and file formats. `docs/extending.md` says how a package adds its own.

Each declares its own settings, so reading a workflow needs them although they lie in later layers. They are named
here as text, just as an entry point names them.
"""

from pathlib import PurePath

from fanfold.base.registry import Registry
from fanfold.base.values import Json, preview
from fanfold.document.spelling import listed

STEP_TYPES = Registry(
    "fanfold.steps",
    "fanfold.steps.types:StepType",
    python="fanfold.steps.python_step:PythonStep",
    http="fanfold.steps.http_step:HttpStep",
    command="fanfold.steps.command:CommandStep",
)
ITEM_SOURCES = Registry(
    "fanfold.sources",
    "fanfold.files.sources:ItemSource",
    file="fanfold.files.items:FileSource",
    glob="fanfold.files.items:GlobSource",
)
FILE_FORMATS = Registry(
    "fanfold.formats",
    "fanfold.files.formats:FileFormat",
    csv="fanfold.files.text_formats:Csv",
    tsv="fanfold.files.text_formats:Tsv",
    jsonl="fanfold.files.text_formats:JsonLines",
    json="fanfold.files.text_formats:JsonList",
    lines="fanfold.files.text_formats:Lines",
    xlsx="fanfold.files.binary_formats:Xlsx",
    parquet="fanfold.files.binary_formats:Parquet",
)


def format_by_extension(path: str | PurePath) -> str | None:
    """The longest extension wins, so `.geo.json` comes before `.json`. Of equal ones, a built-in format's does."""
    lowered = str(path).lower()
    known = [(extension.lower(), name) for name, kind in FILE_FORMATS.items() for extension in kind.extensions]
    known += [(f"{extension}.gz", name) for extension, name in known if not FILE_FORMATS[name].is_compressed]
    matches = [(extension, name) for extension, name in known if lowered.endswith(extension)]
    return max(matches, key=lambda match: len(match[0]))[1] if matches else None


def check_results_path(path: Json) -> str:
    """Return the path of a results file, or raise `ValueError` if no format writes such a file."""
    name = format_by_extension(path) if isinstance(path, str) and "\0" not in path else None
    if name is not None and hasattr(FILE_FORMATS[name], "write"):
        FILE_FORMATS[name].check_installed()
        return str(path)
    usual = sorted((kind.extensions[0] for kind in FILE_FORMATS.values() if hasattr(kind, "write")), reverse=True)
    raise ValueError(f"{preview(path)} must be a path that ends in {listed(usual)}")
