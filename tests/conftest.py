import contextlib
import gc
import os

import pytest
from support import postgres
from support.command_line import Folder
from support.forks import Forks


def pytest_configure():
    # The machine's proxy must not get the requests for a test's own servers, from here or from any child process.
    # No test needs it: the one that installs a package does so offline.
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]


def pytest_collection_finish():
    # What has been imported by now stays, and walking it again and again would take a tenth of this process's time.
    gc.collect()
    gc.freeze()


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One worker more than there are cores, which uses the time that the others spend waiting.

    More would add little, and would starve the tests that run on real clocks.
    """
    return (yield) + 1


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FANFOLD_STORE", raising=False)


@pytest.fixture(scope="session")
def shared_forks():
    with contextlib.closing(Forks()) as made:
        yield made


@pytest.fixture(autouse=True)
def forks(request, shared_forks):
    """Where the test's processes are forked from, or None if they must be fresh."""
    if request.node.get_closest_marker("fresh_processes"):
        yield None
    else:
        with shared_forks.holding_stores("sqlite"):
            yield shared_forks


@pytest.fixture
def folder(tmp_path, forks):
    with contextlib.closing(Folder(tmp_path, forks)) as made:
        yield made


@pytest.fixture(scope="session")
def needs_postgres():
    if missing := postgres.what_is_missing():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(missing)


@pytest.fixture(scope="session")
def postgres_server(needs_postgres):
    with postgres.running() as server:
        yield server


@pytest.fixture
def database(postgres_server, forks):
    """The URL of an empty PostgreSQL database."""
    holding_stores = forks.holding_stores("postgres") if forks else contextlib.nullcontext()
    with postgres_server.new_database() as url, holding_stores:
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, folder):
    """Each kind of store in turn. The commands that are run in `folder` use it too."""
    if request.param == "sqlite":
        return folder.path / ".fanfold/runs.db"
    folder.env["FANFOLD_STORE"] = request.getfixturevalue("database")
    return folder.env["FANFOLD_STORE"]
