"""The JSON Schema for editors, and that it agrees with the reader."""

import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator
from support.graph_shape import JOINS, SPLITS

from fanfold.document.reader import parse_mapping
from fanfold.document.schema import workflow_schema

SCHEMA = workflow_schema()
VALIDATOR = Draft202012Validator(SCHEMA)
CASE_FILES = sorted((Path(__file__).parents[1] / "cases").glob("*.yaml"))
REQUIRED = {"cases": {"a": "x"}, "values": {}, "duration": 1, "call": "a:b", "argv": ["a"]}
SAMPLES = [None, True, 0, 2, -1, 1.5, "", "x", "ALL", "5%", "2s", "{{ x }}", [], ["a"], {}, {"to": 2}]


def test_it_is_a_valid_schema_and_a_fresh_one_each_time():
    Draft202012Validator.check_schema(SCHEMA)
    workflow_schema()["$defs"]["loop"]["properties"]["range"]["anyOf"].clear()
    assert json.loads(json.dumps(workflow_schema())) == SCHEMA


@pytest.mark.parametrize("file", CASE_FILES, ids=lambda file: file.stem)
def test_the_cases_are_accepted(file):
    for name, case in yaml.safe_load(file.read_text()).items():
        if "refused" not in case:
            workflow = {key: case[key] for key in ("nodes", "edges", "concurrency", "timeout") if key in case}
            assert parse_mapping(workflow)[1] == [], name
            VALIDATOR.validate(workflow)


@pytest.mark.parametrize("node_type", SCHEMA["$defs"])
def test_it_accepts_whatever_the_reader_does(node_type):
    definition = SCHEMA["$defs"][node_type]
    validator = VALIDATOR.evolve(schema=definition)
    least = {name: REQUIRED.get(name, "x") for name in definition["required"]} | {"type": node_type}
    assert parse_mapping({"nodes": {"n": least}})[1] == []
    for name in definition["properties"]:
        for value in SAMPLES:
            node = least | {name: value}
            if not parse_mapping({"nodes": {"n": node}})[1]:
                validator.validate(node)


@pytest.mark.parametrize(
    "node",
    [
        {},
        {"type": "transfrom"},
        {"type": "transform"},
        {"type": "forEach", "concurency": 1},
        {"type": "gate", "expectedCount": 0},
        {"type": "gate", "mode": "some"},
        {"type": "split", "save": "x"},
    ],
)
def test_it_rejects_mistakes(node):
    assert not VALIDATOR.is_valid({"nodes": {"n": node}})


def test_an_editor_can_build_its_forms_from_it():
    definitions = SCHEMA["$defs"]
    assert definitions.keys() > {*SPLITS, *JOINS, "python", "http", "command"}
    settings = [each for definition in definitions.values() for each in definition["properties"].items()]
    assert all(each["description"] and "\n" not in each["description"] for _, each in settings)
    assert {name for name, each in settings if each.get("x-expression")} == {
        "items",
        "label",
        "key",
        "pool_key",
        "cache_key",
        "more",
        "while",
        "step",
    }
    assert definitions["switch"]["properties"]["cases"]["additionalProperties"]["x-expression"]
    assert SCHEMA["properties"]["edges"]["items"]["anyOf"][1]["properties"]["when"]["x-expression"]
    assert definitions["loop"]["properties"]["fail_fast"]["default"] is True
    assert definitions["http"]["properties"]["timeout"]["default"] == "60s"
