"""Reading secrets, and hiding them however they are written or cut."""

import json
import random
import re
from urllib.parse import quote, quote_plus

import pytest
from yarl import URL

from fanfold.base.values import preview
from fanfold.errors import StepError
from fanfold.steps.secrets import Secrets

AWKWARD = "k9 /+=&%'\"\\<é😀\t.Zq7"
ENCODINGS = [
    str,
    quote,
    quote_plus,
    lambda text: quote(text, safe=""),
    lambda text: re.sub("%..", lambda found: found[0].lower(), quote(text)),
    lambda text: URL.build(query={"k": text}).raw_query_string[2:],
    lambda text: URL.build(path=text).raw_path,
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    lambda text: json.dumps(text)[1:-1].replace("/", "\\/").replace("<", "\\u003C"),
    lambda text: repr(text)[1:-1],
    lambda text: ascii(text)[1:-1],
    lambda text: repr(text.encode())[2:-1],
]


@pytest.fixture
def knowing(monkeypatch):
    def make(*values):
        secrets = Secrets()
        for value in values:
            monkeypatch.setenv("TOKEN", value)
            assert secrets.read("TOKEN") == value
        return secrets

    return make


def masked_message(secrets, message):
    return secrets.mask_error(StepError("Error", message)).message


def test_unset_and_reserved_names_are_refused(monkeypatch):
    monkeypatch.delenv("TOKEN", raising=False)
    monkeypatch.setenv("FANFOLD_TOKEN", "x")
    with pytest.raises(LookupError, match="set the environment variable TOKEN"):
        Secrets().read("TOKEN")
    with pytest.raises(LookupError, match="fanfold's own"):
        Secrets().read("FANFOLD_TOKEN")


def test_with_no_secret_nothing_is_copied(knowing):
    value, error = {"a": ["b"]}, StepError("Error", "message")
    assert knowing("").mask(value) is value
    assert knowing().mask_error(error) is error


@pytest.mark.parametrize("encode", ENCODINGS)
def test_every_encoding_is_masked(knowing, encode):
    generator = random.Random(1)
    for secret in [AWKWARD, *("S" + "".join(generator.sample(AWKWARD, 9)) + "E" for _ in range(20))]:
        assert knowing(secret).mask(f"({encode(secret)})") == "(***)"


@pytest.mark.parametrize("encode", ENCODINGS)
def test_a_secret_is_hidden_wherever_it_is_cut(knowing, encode):
    secrets, written = knowing(AWKWARD), encode(AWKWARD)
    for length in range(3, len(written)):
        assert re.fullmatch(r"said: \*\*\*\.{3,4}", masked_message(secrets, f"said: {written[:length]}..."))
        assert re.fullmatch(r"\.{3,4}\*\*\* said", masked_message(secrets, f"...{written[-length:]} said"))


def test_a_secret_cut_by_a_preview_is_hidden(knowing):
    secret = "sk-" + "abcdefghij" * 12
    assert masked_message(knowing(secret), preview(secret)) == '"***...'


def test_keys_numbers_and_depth(knowing):
    value = {"1234": [{"pin": 912345, "note": "a 1234 b", "other": 12.5, "flag": True, "none": None}]}
    before = json.dumps(value)
    assert knowing("1234").mask(value) == {
        "***": [{"pin": "9***5", "note": "a *** b", "other": 12.5, "flag": True, "none": None}]
    }
    assert json.dumps(value) == before


def test_masked_keys_do_not_swallow_each_other(knowing):
    assert knowing("one", "two").mask({"one": 1, "two": 2}) == {"***": 1, "****": 2}


def test_secrets_that_overlap_leave_nothing_behind(knowing):
    assert knowing("abc", "abcdef", "efgh").mask("abcdef abcdefgh abcabc") == "*** *** ******"


def test_a_secret_is_masked_when_stripped_or_split_into_lines(knowing):
    assert knowing("hunter2\n").mask(["hunter2", "hunter2\n"]) == ["***", "***"]
    assert knowing("first line\nsecond line\n}").mask(["first line", "second line", "}"]) == [
        "***",
        "***",
        "}",
    ]


def test_a_secret_that_is_not_utf8_is_masked(knowing):
    assert knowing("ab\udcffcd").mask(["ab%FFcd", "ab\\udcffcd"]) == ["***", "***"]


def test_an_error_keeps_all_but_the_secret(knowing):
    error = StepError("E", "bad hunter2", {"status": 401}, "E: hunter2", False, 2.0, ValueError("hunter2"))
    masked = knowing("hunter2").mask_error(error)
    assert (masked.type, masked.message, masked.traceback) == ("E", "bad ***", "E: ***")
    assert (masked.details, masked.is_retryable, masked.retry_after) == ({"status": 401}, False, 2.0)
    assert masked.exception is None and "hunter2" not in repr(masked) + str(masked)
    assert masked_message(knowing("hunter2"), "too much... 2 more") == "too much... 2 more"
