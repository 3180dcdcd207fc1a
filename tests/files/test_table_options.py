"""The options for tables, as a `Flow` and a workflow file give them."""

from dataclasses import dataclass
from pathlib import Path

import pytest
from support.flows import mapped, python, run_timed

import fanfold
from fanfold import Flow


@dataclass
class Person:
    name: str
    email: str | None = None


def email_of(person: Person):
    return person.email


def copy(rows, **options):
    return fanfold.run(rows.each(lambda row: row, **options))


def test_columns_and_sheet():
    Path("in.csv").write_text("007,a@x.example\n=A1,\n")
    copy(Flow.rows("in.csv", Person, columns=["Name", "EMAIL"]), to="out.XLSX", sheet="People")
    people = Flow.rows("out.XLSX", Person, sheet="People").map(lambda person: person)
    assert fanfold.run(people).output == [Person("007", "a@x.example"), Person("=A1")]


@pytest.mark.parametrize(("options", "cell"), [({}, "'=A1"), ({"escape_formulas": False}, "=A1")])
def test_escape_formulas(options, cell):
    Path("in.csv").write_text("name,email\n=A1,-5%\n")
    copy(Flow.rows("in.csv", Person), to="out.csv", **options)
    assert Path("out.csv").read_text() == f"name,email\n{cell},-5%\n"


def test_a_workflow_file_matches_columns_to_fields():
    Path("in.csv").write_text("name,Email\nAnn,a@x.example\nBob,\n")
    assert run_timed(mapped(python(email_of), {"file": "in.csv"}))[0].output == ["a@x.example", None]
