"""Follows a project that was moved or copied together with its store."""

import os

from msgspec.structs import replace

from fanfold.plan.workflow import Definition
from fanfold.store.records import Setup


def relocated(definition: Definition, setup: Setup, store_folder: str) -> tuple[Definition, Setup]:
    """If the workflow lies where it used to, seen from the store's new place, point every path there."""
    if store_folder == setup.store_folder:
        return definition, setup

    def moved(path: str) -> str:
        return os.path.normpath(os.path.join(store_folder, os.path.relpath(path, setup.store_folder)))

    def has_moved(folder: str) -> bool:
        return not os.path.isdir(folder) and os.path.isdir(moved(folder))

    if not (os.path.isfile(moved(definition.path)) if definition.path else has_moved(definition.folder)):
        return definition, replace(setup, store_folder=store_folder)
    files = {moved(path): text for path, text in definition.files.items()}
    path = definition.path and moved(definition.path)
    folder = moved(setup.folder) if os.path.isdir(moved(setup.folder)) else setup.folder
    return (
        replace(definition, folder=moved(definition.folder), files=files, path=path),
        replace(setup, folder=folder, store_folder=store_folder),
    )
