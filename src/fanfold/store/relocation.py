"""Follows a project that was moved or copied together with its store."""

import os

from msgspec.structs import replace

from fanfold.plan.workflow import Definition
from fanfold.store.records import RunSettings


def relocated(definition: Definition, settings: RunSettings, store_folder: str) -> tuple[Definition, RunSettings]:
    """If the workflow lies where it used to, seen from the store's new place, point every path there."""
    if store_folder == settings.store_folder:
        return definition, settings

    def moved(path: str) -> str:
        return os.path.normpath(os.path.join(store_folder, os.path.relpath(path, settings.store_folder)))

    def has_moved(folder: str) -> bool:
        return not os.path.isdir(folder) and os.path.isdir(moved(folder))

    if not (os.path.isfile(moved(definition.path)) if definition.path else has_moved(definition.folder)):
        return definition, replace(settings, store_folder=store_folder)
    files = {moved(path): text for path, text in definition.files.items()}
    path = definition.path and moved(definition.path)
    folder = moved(settings.folder) if os.path.isdir(moved(settings.folder)) else settings.folder
    return (
        replace(definition, folder=moved(definition.folder), files=files, path=path),
        replace(settings, folder=folder, store_folder=store_folder),
    )
