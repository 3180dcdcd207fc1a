"""What a package needs to add a step type, an item source or a file format. See `docs/extending.md`."""

from fanfold.document import kinds
from fanfold.document.node_types import StepSettings
from fanfold.document.settings import Settings as SourceSettings
from fanfold.document.settings import optional, required
from fanfold.files.errors import Unusable
from fanfold.files.formats import FileFormat, Results
from fanfold.files.sources import Chunk, ItemSource
from fanfold.steps.types import StepType

__all__ = [
    "Chunk",
    "FileFormat",
    "ItemSource",
    "Results",
    "SourceSettings",
    "StepSettings",
    "StepType",
    "Unusable",
    "kinds",
    "optional",
    "required",
]
