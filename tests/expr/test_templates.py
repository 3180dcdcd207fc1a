"""Values with `{{ }}` in them: text, keys, URLs, and what is known only when an attempt starts."""

import pytest

from fanfold.expr import (
    ExpressionError,
    ExpressionSyntaxError,
    Read,
    compile_expression,
    compile_template,
    to_text,
)


@pytest.mark.parametrize(
    ("value", "answer"),
    [
        ("{{ n }}", 1),
        ("{{ null }}", None),
        (" {{ n }}", " 1"),
        ("{{ n }}{{ n }}", "11"),
        ("{{ 1.5 }} {{ true }} {{ 1e21 }} {{ [n, {a: null}] }}", '1.5 true 1e+21 [1,{"a":null}]'),
        ("{{{a: {b: n}}}}", {"a": {"b": 1}}),
        ("{{ '}}' + `}}${ {n}.n }` }}}", "}}}}1}"),
        ('{"a": {"b": {{ n }}}}', '{"a": {"b": 1}}'),
        ("it's {{\n n\n}} `", "it's 1 `"),
        ("{{ $input }}!", "{{ n }}!"),
        ({"k{{ n }}": [0, {"x": "{{ n }}"}], "{{ n }}": "n"}, {"k1": [0, {"x": 1}], "1": "n"}),
    ],
)
def test_evaluation(value, answer, scope):
    template = compile_template(value)
    assert template.evaluate(scope("{{ n }}", {"n": 1})) == answer
    assert template.evaluate_early(scope("{{ n }}", {"n": 1})) == answer
    assert not template.is_late


def test_constant_parts_are_shared(scope):
    fixed = {"rows": [1, "two }}", None]}
    assert compile_template(fixed).is_constant
    assert compile_template(fixed).evaluate(None) is fixed
    template = compile_template({"n": "{{ $input }}", "fixed": fixed})
    first, second = template.evaluate(scope(1)), template.evaluate(scope(2))
    assert list(first.items()) == [("n", 1), ("fixed", fixed)]
    assert second["fixed"] is fixed
    assert not template.is_constant
    assert template.reads == {Read("input", ())}


def test_what_is_constant_cannot_fail():
    assert compile_expression("true").is_constant
    assert not compile_expression("1 / 0").is_constant
    assert not compile_template("a{{ null }}").is_constant


@pytest.mark.parametrize(
    ("value", "path", "words"),
    [
        ({"a": [1, {"b": "x {{ 1 + }}"}]}, ("a", 1, "b"), "`1 +`"),
        ({"{{ $nope }}": 1}, ("{{ $nope }}",), "$nope"),
        (["x {{ n }"], (0,), "no closing }}, at character 3"),
        ("{{ }}", (), "empty"),
        pytest.param("{{ " + "1 + " * 100_000, (), "10,000 characters", id="long"),
    ],
)
def test_a_syntax_error_has_the_path(value, path, words):
    with pytest.raises(ExpressionSyntaxError) as caught:
        compile_template(value)
    assert caught.value.path == path
    assert words in caught.value.message


def test_depth(scope):
    value, answer = "{{ 1 }}", 1
    for _ in range(200):
        value, answer = [value], [answer]
    assert compile_template(value).evaluate(scope()) == answer
    with pytest.raises(ExpressionSyntaxError, match="200 deep"):
        compile_template([value])


def test_null_inside_text_names_the_expression(scope):
    with pytest.raises(ExpressionError, match=r"`\$var.name`: null cannot be put inside text"):
        compile_template("hello {{ $var.name }}").evaluate(scope())


def test_keys_that_collide_lose_nothing_silently(scope):
    with pytest.raises(ExpressionError, match=r'`a` and `\{\{ \$input \}\}` are both "a"'):
        compile_template({"a": 1, "{{ $input }}": 2}).evaluate(scope("a"))


def test_to_text():
    assert [to_text(value) for value in ("a", 2.0, False, [0.5, "é"])] == ["a", "2", "false", '[0.5,"é"]']
    with pytest.raises(ExpressionError, match="null"):
        to_text(None)


@pytest.mark.parametrize(
    ("url", "data", "answer"),
    [
        ("{{ api }}/ip/{{ $input }}", "a/b?c#d&é %", "http://h/v1/ip/a%2Fb%3Fc%23d%26%C3%A9%20%25"),
        ("{{ api }}", None, "http://h/v1"),
        ("{{ api }}{{ $input }}", "@evil/", "http://h/v1%40evil%2F"),
        ("http://h/{{ $input }}", "../x", "http://h/..%2Fx"),
        ("http://h/{{ $input }}", "%2e%2e", "http://h/%252e%252e"),
        ("http://h/a{{ $input }}", "..", "http://h/a.."),
        ("http://h/?up=/{{ $input }}", "..", "http://h/?up=/.."),
        ("http://h//a{{ $input }}/?q=/{{ $input }}", "", "http://h//a/?q=/"),
    ],
)
def test_data_in_a_url_is_encoded(url, data, answer, scope):
    assert compile_template(url, form="url").evaluate(scope(data, {"api": "http://h/v1"})) == answer


@pytest.mark.parametrize(
    ("path", "data"),
    [
        ("{{ $input }}/b", ".."),
        ("{{ $input }}", "."),
        ("{{ $input }}?q", ".."),
        ("{{ $input }}{{ $input }}/b", "."),
        ("{{ $input }}.{{ $input }}", ""),
    ],
)
def test_data_cannot_climb_a_urls_path(path, data, scope):
    with pytest.raises(ExpressionError, match="URL's path"):
        compile_template("http://h/a/" + path, form="url").evaluate(scope(data))


@pytest.mark.parametrize("data", ["", " ", ".."])
@pytest.mark.parametrize(
    "url",
    [
        "{{ api + '/a/' + $input }}",
        "{{ api + '/a/' + $input }}/b",
        "{{ api + '/' + (encodeURIComponent($input) + '?q') }}",
        "{{ `${$secret.API}/a/${$input}/` }}",
        "{{ [api, 1, $input].join('/') }}",
        "{{ api ? `${api}/a/${$input}` : 'http://other' }}",
    ],
)
def test_a_path_that_the_first_expression_joins_is_checked(url, data, scope):
    template, known = compile_template(url, form="url"), {"api": "http://h"}
    assert "/7" in template.evaluate(scope("7", known, secrets={"API": "http://h"}))
    with pytest.raises(ExpressionError, match="URL's path"):
        template.evaluate(scope(data, known, secrets={"API": "http://h"}))


@pytest.mark.parametrize(
    ("url", "answer"),
    [
        ("{{ api }}", "http://h/"),
        ("{{ api + 'a/' }}", "http://h/a/"),
        ("{{ api + $input + 'a/' }}", "http://h/a/"),
        ("{{ api + $input }}a/", "http://h/a/"),
        ("{{ `${api}a/?q=/${$input}` }}", "http://h/a/?q=/"),
        ("{{ api + 'a/' + ($input ? '?q=' + $input : '') }}", "http://h/a/"),
        ("{{ [api + 'a', ''].join('/') }}", "http://h/a/"),
    ],
)
def test_the_first_expression_may_write_an_empty_segment_itself(url, answer, scope):
    assert compile_template(url, form="url").evaluate(scope("", {"api": "http://h/"})) == answer


def test_evaluating_early_leaves_out_what_is_late(scope):
    template = compile_template(
        {
            "auth": "{{ user }}:{{ $secret.KEY + $input.rows[1] + $output.a.b }}",
            "attempt": "{{$step.attempt + ($var.gone?.x ?? user.length)}}",
            "{{ $secret.KEY }}": "{{ $item }}",
        }
    )
    data = scope({"rows": [1, 2]}, {"user": "ada"}, outputs={"a": {"b": "!"}}, secrets={"KEY": "k"})
    assert template.is_late
    assert template.evaluate(data) == {"auth": "ada:k2!", "attempt": 5, "k": 21}

    data.secret = data.step = lambda *_: pytest.fail("a late value was read")
    assert template.evaluate_early(data) == {
        "auth": "ada:{{ $secret.KEY + $input.rows[1] + $output.a.b }}",
        "attempt": "{{$step.attempt + ($var.gone?.x ?? user.length)}}",
        "{{ $secret.KEY }}": 21,
    }
    assert template.late_inputs(data) == [2, "!", None, "ada"]
    assert template.late_inputs(scope()) == [None] * 4


def test_a_url_evaluated_early_is_encoded_like_the_url(scope):
    template = compile_template("{{ $secret.API }}/{{ $input }}?key={{ $secret.KEY }}", form="url")
    data = scope("a b", secrets={"API": "http://h", "KEY": "k&"})
    assert template.evaluate(data) == "http://h/a%20b?key=k%26"
    assert template.evaluate_early(data) == "{{ $secret.API }}/a%20b?key={{ $secret.KEY }}"
