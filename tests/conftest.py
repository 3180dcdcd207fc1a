import contextlib
import os

import pytest
from support import postgres
from support.command_line import Folder
from support.forked_stores import forked_stores


def pytest_configure():
    # The machine's proxy must not get the requests for a test's own servers, from here or from any child process.
    # No test needs it: the one that installs a package does so offline.
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One worker more than there are cores, which uses the time that the others spend waiting.

    More would add little, and would starve the tests that run on real clocks.
    """
    return (yield) + 1


@pytest.fixture
def folder(tmp_path):
    with contextlib.closing(Folder(tmp_path)) as made:
        yield made


@pytest.fixture(scope="module")
def quick_stores():
    """For a module that opens stores by the hundred in its own process."""
    with forked_stores():
        yield


@pytest.fixture(scope="session")
def needs_postgres():
    if missing := postgres.what_is_missing():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(missing)


@pytest.fixture(scope="session")
def postgres_server(needs_postgres):
    with postgres.running() as server:
        yield server


@pytest.fixture
def database(postgres_server):
    """The URL of an empty PostgreSQL database."""
    with postgres_server.new_database() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, folder):
    """Each kind of store in turn. The commands that are run in `folder` use it too."""
    if request.param == "sqlite":
        return folder.path / ".fanfold/runs.db"
    folder.env["FANFOLD_STORE"] = request.getfixturevalue("database")
    return folder.env["FANFOLD_STORE"]
