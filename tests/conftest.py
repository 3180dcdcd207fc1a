import contextlib

import pytest
from support.command_line import Folder


@pytest.fixture
def folder(tmp_path):
    with contextlib.closing(Folder(tmp_path)) as made:
        yield made
