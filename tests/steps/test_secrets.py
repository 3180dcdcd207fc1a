"""Hiding secrets however they are written, cut or changed, and leaving ordinary data as it is."""

import asyncio
import base64
import html
import json
import random
import re
import uuid
from dataclasses import dataclass
from urllib.parse import quote, quote_plus

import pytest
from support.flows import chain, mapped, outcome, python
from support.http_server import Reply, serve
from yarl import URL

import fanfold

KEY = "sk-live-4f9a8b7c:6d5e4f3a2b1c"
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
    html.escape,
    lambda text: repr(text)[1:-1],
    lambda text: ascii(text)[1:-1],
    lambda text: repr(text.encode())[2:-1],
]


def run(flow, value=None):
    return asyncio.run(outcome(fanfold.arun(flow, value, store="none")))


async def echo(value):
    return value


@pytest.fixture
def giving(monkeypatch):
    """Runs a step that reads no secret, and returns or raises a value, before a step that reads them all."""

    def give(value, *secrets):
        async def first(_):
            if isinstance(value, Exception):
                raise value
            return value

        for number, secret in enumerate(secrets):
            monkeypatch.setenv(f"K{number}", secret)
        reads = [f"{{{{ $secret.K{number} ? 1 : 0 }}}}" for number in range(len(secrets))]
        end = {"type": "end", "value": "{{ $output.first }}"}
        return run(chain(first=python(first), second=python(echo, args={"value": reads}), end=end))

    return give


def test_every_encoding_is_masked(giving):
    generator = random.Random(1)
    secrets = [AWKWARD, *("S" + "".join(generator.sample(AWKWARD, 9)) + "E" for _ in range(20))]
    written = [f"({encode(secret)})" for secret in secrets for encode in ENCODINGS]
    assert giving(written[: len(ENCODINGS)], AWKWARD).output == ["(***)"] * len(ENCODINGS)
    assert giving(written, *secrets).output == ["(***)"] * len(written)


@pytest.mark.parametrize("encode", ENCODINGS)
def test_a_secret_is_hidden_wherever_it_is_cut(giving, encode):
    written = encode(AWKWARD)
    lines = [f"said: {written[:length]}... | ...{written[-length:]} said" for length in range(3, len(written))]
    for half in (lines[::2], lines[1::2]):  # All at once would be too long for a message.
        for line in giving(ValueError("\n".join(half)), AWKWARD).error.message.splitlines():
            assert re.fullmatch(r"said: \*\*\*\.{3,4} \| \.{3,4}\*\*\* said", line)


@pytest.mark.parametrize(
    ("secrets", "given", "expected"),
    [
        (["key-number-1", "key-number-2"], {"key-number-1": 1, "key-number-2": 2}, {"***": 1, "****": 2}),
        (["abc-1234", "1234-efgh"], "abc-1234-efgh abc-1234abc-1234", "*** ******"),
        (["hunter-22\n"], ["hunter-22", "hunter-22\n"], ["***", "***"]),
        (["first line\nsecond line\n}"], ["first line", "second line", "}"], ["***", "***", "}"]),
        (["ab\udcffcd-1234"], ["ab%FFcd-1234", "ab\\udcffcd-1234"], ["***", "***"]),
        ([KEY], base64.b64encode(f"me:{KEY}!".encode()).decode(), "bWU6***MWMh"),
        (["4111111111111111", "12345.678"], [4111111111111111, 912345.678], ["***", 912345.678]),
        (["postgres://me:p%40ss-word@db/shop"], ["p@ss-word", "db/shop"], ["***", "db/shop"]),
        (["https://api.example/rest/v2"], ["/rest/v2/a", "api.example"], ["/rest/v2/a", "api.example"]),
        (["https://chat.example/hooks/T0KEN12345"], ["/hooks/T0KEN12345", "T0KEN12345"], ["/***", "***"]),
        (["password\n", " 1234567"], ["password\n", "a 12345678"], ["password\n", "a 12345678"]),
        (
            ["postgres://db/analytics2024?password=pa55word99"],
            ["analytics2024", "pa55word99"],
            ["analytics2024", "***"],
        ),
        (["https://api.example/a?api-version=2024-02-15-preview"], "2024-02-15-preview", "2024-02-15-preview"),
        (["-----BEGIN X-----\nMIIB1234"], ["-----BEGIN X-----", "MIIB1234"], ["-----BEGIN X-----", "***"]),
        ([f"Bearer {KEY}"], f"{KEY} has expired", "*** has expired"),
        ([json.dumps({"project": "shop-2024", "private_key": KEY})], ["shop-2024", KEY], ["shop-2024", "***"]),
        (["abc/def+ghi="], "?next=abc%252Fdef%252Bghi%253D", "?next=***"),
        (["ab>cd?ef~12>"], base64.urlsafe_b64encode(b"ab>cd?ef~12>").decode(), "***"),
    ],
)
def test_what_an_output_keeps(giving, secrets, given, expected):
    assert giving(given, *secrets).output == expected


def test_a_secret_that_could_be_data_is_masked_only_in_errors(giving):
    data = {"total": 14200, "role": "administrator", "pair": ("administrator", 42)}
    assert giving(data, "42", "administrator").output["role"] == "administrator"
    assert giving(data, "42", "administrator").output["total"] == 14200
    assert giving(ValueError("administrator 42"), "42", "administrator").error.message == "*** ***"


def test_an_exception_is_kept_unless_it_or_its_cause_shows_a_secret(monkeypatch):
    def fail(key, is_shown):
        raise ValueError("no") from KeyError(key if is_shown else "other")

    monkeypatch.setenv("K", KEY)
    for is_shown, cause in [(True, type(None)), (False, ValueError)]:
        with pytest.raises(fanfold.RunFailed) as caught:
            fanfold.run(chain(a=python(fail, args={"key": "{{ $secret.K }}", "is_shown": is_shown})), store="none")
        assert type(caught.value.__cause__) is cause


NAME = "Ada Lovelace-King"


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("('u:' + $secret.K).replaceAll('-', '_')", "***"),
        ("`${$input.name}:${$secret.SHORT}`.split('').reverse().join('')", "***"),
        ("$secret.K.toUpperCase()", "***"),
        ("$secret.K.slice(3, 14)", "***"),
        ("$secret.K.split(':')[1]", "***"),
        ("$secret.K.slice(3, 9) + $secret.K.slice(-6)", "***"),
        ("[...$secret.K].reverse().join('')", "***"),
        ("'a b'.replace('b', () => $secret.K.slice(4))", "a ***"),
        ("JSON.parse($secret.JSON).key", "***"),
        ("({[$secret.K.slice(2)]: 1})", {"***": 1}),
        ("$secret.K + '/' + $input.name", f"***/{NAME}"),
        ("$secret.SHORT + '/' + $input.name", f"pw/{NAME}"),
        ("$secret.K ? $input.name.toUpperCase() : 'x'", NAME.upper()),
        ("({key: $secret.K, name: $input.name})", {"key": "***", "name": NAME}),
        ("($secret.K + ' ' + $input.name).toUpperCase()", f"*** {NAME.upper()}"),
        ("($secret.K + '|' + $input.name).split('|')[1]", NAME),
        ("[$secret.K, $input.name].map(text => text.slice(1))", ["***", NAME[1:]]),
        ("[$secret.K, $input.name].map(encodeURIComponent)", ["***", quote(NAME)]),
        ("JSON.stringify([$secret.K, $input.name])", f'["***","{NAME}"]'),
    ],
)
def test_text_made_from_a_secret_is_masked_and_data_beside_it_is_not(monkeypatch, expression, expected):
    monkeypatch.setenv("K", KEY)
    monkeypatch.setenv("SHORT", "pw")
    monkeypatch.setenv("JSON", json.dumps({"key": "inner-key-123", "owner": NAME}))
    step = python(echo, args={"value": [f"{{{{ {expression} }}}}", "{{ $input.name }}"]})
    assert run(chain(say=step), {"name": NAME}).output == [expected, NAME]


def test_a_slow_step_s_text_stays_hidden_while_many_others_come_and_go(monkeypatch):
    last_has_run = asyncio.Event()

    async def work(number, text):
        if number == 150:
            await last_has_run.wait()
        elif number == 999:
            last_has_run.set()
        return text

    monkeypatch.setenv("K", KEY)
    text = "{{ ($secret.K + '-'.repeat(5000) + (1e8 + $item)).slice(1) }}"
    step = python(work, args={"number": "{{ $item }}", "text": text})
    assert run(mapped(step), list(range(1000))).output == ["***"] * 1000


@dataclass
class Session:
    token: str
    realm: str


async def log_in(_):
    return Session(f"token-abcdefgh-{uuid.uuid4().hex}", "the-only-realm")


def test_the_parts_of_a_credential_that_are_read_stay_hidden_once_it_is_replaced():
    seen = []

    def respond(request):
        seen.append(request.headers["Authorization"])
        return Reply([*seen, "the-only-realm"], 200 if len(seen) % 2 == 0 else 401)

    with serve(respond) as server:
        step = {"type": "http", "url": server.url, "headers": {"Authorization": "{{ $credential.crm.token }}"}}
        flow = mapped(step, {"concurrency": 1}, credentials={"crm": python(f"{__name__}:log_in")})
        output = run(flow, list(range(60))).output
    assert len(set(seen)) == 61
    assert output[-1] == ["***"] * 120 + ["the-only-realm"]


def test_a_password_that_is_data_is_hidden_and_still_serves_the_next_item():
    def respond(request):
        header = request.headers["Authorization"]
        return Reply([header, base64.b64decode(header.split()[1]).decode()])

    with serve(respond) as server:
        url = server.url.replace("//", "//me:open-sesame@")
        each, get = {"type": "for_each", "concurrency": 1}, {"type": "http", "url": "{{ $input }}"}
        done = run(chain(each=each, find=python(lambda _: url), get=get, all={"type": "collect"}), [1, 2])
    assert done.output == [["Basic ***", "me:***"]] * 2
    assert {request.headers["Authorization"] for request in server.requests} == {"Basic bWU6b3Blbi1zZXNhbWU="}


def test_a_cursor_that_was_masked_is_never_sent(monkeypatch):
    def listing(url):
        pages = {"step": {"type": "http", "url": url}, "items": "$page.rows", "next": "$page.next"}
        return run(mapped({"type": "transform", "value": "{{ $item }}"}, {"pages": pages}))

    def respond(request):
        return Reply({"rows": [2], "next": None} if request.query else {"rows": [1], "next": f"{server.url}/?page=2"})

    with serve(respond) as server:
        monkeypatch.setenv("BASE", server.url)
        assert "the cursor has *** in place of a secret" in listing("{{ $cursor ?? $secret.BASE }}").error.message
        assert len(server.requests) == 1
        assert listing("{{ ($cursor ?? '***').replace('***', $secret.BASE) }}").output == [1, 2]
        assert listing("{{ $cursor ?? $env.BASE }}").output == [1, 2]


def test_a_command_can_use_the_database_password_that_it_inherits_but_not_give_it_away(monkeypatch):
    monkeypatch.setenv("PGPASSWORD", KEY)
    flow = chain(show={"type": "command", "argv": ["sh", "-c", "echo $PGPASSWORD ${#PGPASSWORD}"]})
    assert run(flow).output == f"*** {len(KEY)}\n"
