"""An old SQLite is named as the cause, before any file is made."""

import sqlite3

import pytest

import fanfold


def test_a_sqlite_without_returning_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(fanfold.FanfoldError, match=r"needs 3\.35 or later"):
        fanfold.run({"nodes": {"go": {"type": "start"}}}, store=tmp_path / "runs.db")
    assert not list(tmp_path.iterdir())
