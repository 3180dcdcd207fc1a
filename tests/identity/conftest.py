import pytest
from identity.tries import Tries


@pytest.fixture
def tries(tmp_path):
    return Tries(tmp_path / "runs.db")


@pytest.fixture
def stored_tries(store):
    """The same in each kind of store."""
    return Tries(store)
