"""The parent of the packages that stand for workflows' folders. See `fanfold.steps.python.importing`."""

from fanfold.steps.python.importing import install_finder

__path__: list[str] = []

install_finder()
