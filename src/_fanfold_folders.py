"""The parent of the packages that stand for workflows' folders. See `fanfold.base.importing`."""

from fanfold.base.importing import install_finder

__path__: list[str] = []

install_finder()
