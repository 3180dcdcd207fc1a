"""The parent of the packages that stand for workflows' folders. See `fanfold.steps.importing`."""

from fanfold.steps.importing import install_finder

__path__: list[str] = []

install_finder()
