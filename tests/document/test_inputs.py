"""Declared inputs, and binding a run's input to them."""

import socket

import pytest

from fanfold.document.inputs import bind_input
from fanfold.document.reader import parse_mapping
from fanfold.errors import InputError

INPUTS = {
    "ips": {"type": "array", "items": {"type": "string"}},
    "limit": {"type": "integer", "minimum": 1, "default": 10},
    "user_name": {"enum": ["ann", "bo"], "default": "ann"},
}


def declare(schema):
    return parse_mapping({"inputs": {"x": schema}, "nodes": {"a": {"type": "end"}}})


def refusal(value, inputs=INPUTS):
    with pytest.raises(InputError) as caught:
        bind_input(inputs, value)
    return str(caught.value)


def test_defaults_are_applied_and_other_keys_pass():
    given = {"ips": [], "user_id": 7}
    assert bind_input(INPUTS, given) == {"ips": [], "user_id": 7, "limit": 10, "user_name": "ann"}
    assert given == {"ips": [], "user_id": 7}


def test_without_declarations_any_value_passes():
    assert bind_input({}, [1]) == [1]
    assert bind_input({}, None) is None


def test_no_input_is_an_empty_object():
    assert bind_input({"x": {"default": None}}, None) == {"x": None}


def test_every_problem_is_listed_with_a_fix():
    message = refusal({"limit": 0, "user_name": "cy"})
    assert "'ips' is missing" in message
    assert "limit: 0 is less than the minimum of 1" in message
    assert '["ann", "bo"]' in message
    assert message.count("fix: ") == 3


def test_a_mismatch_names_its_path():
    assert "input ips[1]: 5 is a number, not of type string" in refusal({"ips": ["a", 5]})


def test_the_input_must_be_an_object():
    assert "ips, limit and user_name" in refusal(["a"])


@pytest.mark.parametrize("key", ["limt", "lmiit", "Limit", "limits"])
def test_a_near_miss_is_refused_only_if_the_input_was_not_given(key):
    assert "did you mean 'limit'" in refusal({"ips": [], key: 1})
    assert bind_input(INPUTS, {"ips": [], key: 1, "limit": 2})["limit"] == 2


@pytest.mark.parametrize("schema", [{"type": "string"}, {"maxItems": 1}, {"items": {"type": "null"}}, False])
def test_messages_stay_short(schema):
    assert len(refusal({"x": ["word " * 100] * 1000}, {"x": schema})) < 4000


def test_a_local_reference_is_followed():
    document, problems = declare({"$defs": {"n": {"type": "integer"}}, "items": {"$ref": "#/$defs/n"}})
    assert problems == []
    assert "x[0]" in refusal({"x": ["a"]}, document.inputs)


def test_a_remote_reference_is_refused_and_not_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        _, (problem,) = declare({"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/s", "default": 1})
        assert "none is fetched" in problem.message
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ("array", "{type: array}"),
        (None, "not a JSON Schema"),
        ({"type": "strng"}, "did you mean 'string'"),
        ({"required": True}, "unless it has a default"),
        ({"minimum": "1"}, "x.minimum"),
        ({"pattern": "("}, "regex"),
        ({"pattern": "a{2000}"}, "invalid repetition size"),
        ({"patternProperties": {"(?=a)": {}}}, "not a regex that can be used"),
        ({"items": {"$ref": "#/$defs/gone"}}, "not part of this schema"),
        ({"$ref": "#/title", "title": "t"}, "not part of this schema"),
        ({"$ref": "#"}, "refers to itself"),
        ({"type": "integer", "default": "1"}, "x.default"),
    ],
)
def test_a_faulty_declaration_is_a_problem_when_loading(schema, said):
    _, (problem,) = declare(schema)
    assert said in str(problem)
    assert not problem.is_warning


def test_a_misspelt_keyword_is_warned_of():
    _, (problem,) = declare({"defualt": 1, "x-widget": "slider"})
    assert (problem.is_warning, problem.fix) == (True, "did you mean 'default'?")


def test_a_pattern_cannot_backtrack_without_end():
    pattern, almost = "^(a+)+$", "a" * 100 + "b"
    assert "does not match" in refusal({"x": almost}, {"x": {"pattern": pattern}})
    keyed = {"x": {"patternProperties": {pattern: {"type": "integer"}}, "additionalProperties": False}}
    assert "Additional properties" in refusal({"x": {almost: 1}}, keyed)
    assert "not of type integer" in refusal({"x": {"aa": "1"}}, keyed)
    assert bind_input(keyed, {"x": {"aa": 1}}) == {"x": {"aa": 1}}


def test_a_pattern_reads_as_in_javascript():
    inputs = {"x": {"pattern": r"^\u00e9\d$"}}
    assert bind_input(inputs, {"x": "\u00e91"}) == {"x": "\u00e91"}
    assert "does not match" in refusal({"x": "\u00e91\n"}, inputs)


SLOW, ENDLESS = "^(a+)+$", "a" * 60 + "!"
KEYED = {"patternProperties": {SLOW: True}}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


@pytest.mark.parametrize(
    "schema",
    [
        {"propertyNames": {**DRAFT_7, "pattern": SLOW}},
        {"allOf": [{**DRAFT_7, **KEYED, "additionalProperties": False}]},
        {**DRAFT_7, "pattern": SLOW, "propertyNames": {"$ref": "#"}},
        {**KEYED, "unevaluatedProperties": False},
        {"$defs": {"a": KEYED}, "$ref": "#/$defs/a", "unevaluatedProperties": False},
        {"anyOf": [KEYED, {"additionalProperties": True, "maxProperties": 0}], "unevaluatedProperties": False},
        {"if": False, "then": {"additionalProperties": True}, "else": KEYED, "unevaluatedProperties": False},
        {"dependentSchemas": {"aa": KEYED}, "unevaluatedProperties": False},
    ],
)
def test_no_keyword_hands_a_pattern_to_a_matcher_that_backtracks(schema):
    document, problems = declare(schema)
    assert problems == []
    assert bind_input(document.inputs, {"x": {"aa": 1}}) == {"x": {"aa": 1}}
    assert "aaaaaaaa" in refusal({"x": {"aa": 1, ENDLESS: 1}}, document.inputs)


def test_a_metaschema_cannot_be_referred_to():
    _, (problem,) = declare({"$ref": DRAFT_7["$schema"]})
    assert "is not part of this schema" in problem.message
