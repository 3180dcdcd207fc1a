"""Item files, as people really save them."""

import csv
import gzip
import hashlib
import io
import json
import os
import random
import tracemalloc

import pytest
from msgspec.structs import asdict

from fanfold.base import limits
from fanfold.errors import StepError
from fanfold.files.items import FileSource, GlobSource, digest


def read_items(path, options, cursor, most):
    return asdict(FileSource(path.parent).read({"file": path.name, **options}, cursor, most))


def matching_paths(pattern, folder):
    return GlobSource(folder).read({"glob": pattern}, None, 1).items


def read_all(path, most=2, **options):
    items, bad, cursor = [], {}, None
    while True:
        chunk = json.loads(json.dumps(read_items(path, options, cursor, most)))
        bad |= {len(items) + position: message for position, message in chunk["bad"]}
        items += chunk["items"]
        if (cursor := chunk["cursor"]) is None:
            return items, bad, chunk["notes"]


@pytest.fixture
def save(tmp_path):
    def save(content, name="items.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def refusal(path, **options):
    with pytest.raises(StepError) as caught:
        read_items(path, options, None, 1)
    assert path.name in caught.value.message
    return caught.value.message


TABLES = {
    "numbers": [["id", "name", "score"], ["007", "Zoë", "1.5"], ["008", "Bob", ""], ["009", "Cy", "-3"]],
    "words": [["Name", "City", "Team"], ["Ann", "Oslo", "Red"], ["Bob", "New York", "Blue"]],
    "pair": [["host", "port"], ["a.example", "80"], ["b.example", "443"]],
    "sparse": [["a", "b", "c"], ["x", "", ""], ["", "", "z"], ["p", "q", "r"]],
    "years": [["country", "2023", "2024"], ["NO", "5", "6"], ["SE", "7", "8"]],
}
FORMS = {
    "clean": lambda text, d, pad: text,
    "byte order mark": lambda text, d, pad: "\ufeff" + text,
    "crlf": lambda text, d, pad: text.replace("\n", "\r\n"),
    "cr": lambda text, d, pad: text.replace("\n", "\r"),
    "doubled line ends": lambda text, d, pad: text.replace("\n", "\r\r\n"),
    "no last line end": lambda text, d, pad: text[:-1],
    "sep line": lambda text, d, pad: f"\ufeffsep={d}\r\n{text}",
    "empty rows": lambda text, d, pad: "\n" + text.replace("\n", f"\n{pad}\n  \n"),
    "empty row under the header": lambda text, d, pad: text.replace("\n", "\n\n", 1),
    "trailing columns": lambda text, d, pad: text.replace("\n", f"{d}{d}\n"),
    "trailing delimiter in the header": lambda text, d, pad: text.replace("\n", f"{d}\n", 1),
    "trailing delimiter in the data": lambda text, d, pad: text.replace("\n", f"{d}\n").replace(f"{d}\n", "\n", 1),
    "leading column": lambda text, d, pad: "".join(d + line for line in text.splitlines(True)),
    "title": lambda text, d, pad: f"Monthly report\n{text}",
    "one-word title": lambda text, d, pad: f"Report\n{text}",
    "titles and a gap": lambda text, d, pad: f"Monthly report\nExported 2024-03-01\n\n{text}",
    "padded title": lambda text, d, pad: f"Monthly report{pad}\n{pad}\n{text}",
    "title with a comma": lambda text, d, pad: f"Monthly report, March 2024\n{text}",
    "quoted title": lambda text, d, pad: f'"Report, March"{pad}\n{text}',
    "title with quotes": lambda text, d, pad: f'"Best" customers\n\n{text}',
    "comments": lambda text, d, pad: f"# Exported: today\n# Source: sales\n{text}",
}


def has_two_readings(table, form, delimiter):
    """With no empty row below it, a title may head one column, or be a header itself."""
    if delimiter != ",":
        return form in ("title", "one-word title", "comments", "title with a comma")
    return form == "title with a comma" and table in ("words", "pair", "sparse", "years")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("table", TABLES)
def test_an_exported_file_gives_the_items_of_a_clean_one(save, table, form):
    names, *rows = TABLES[table]
    for delimiter in ",;\t|":
        text = "".join(delimiter.join(row) + "\n" for row in TABLES[table])
        path, options = save(FORMS[form](text, delimiter, delimiter * (len(names) - 1))), {}
        if has_two_readings(table, form, delimiter):
            options["header_line"] = 3 if form == "comments" else 2
            assert f"`header_line: 1` or `header_line: {options['header_line']}`" in refusal(path)
        items, bad, _ = read_all(path, **options)
        assert (items, bad) == ([dict(zip(names, row, strict=True)) for row in rows], {}), delimiter


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        (";;\n\n", []),
        ("a,b\n", []),
        ("Monthly report\n\na,b\n", []),
        ("name\nAnn\n\nBob\n", [{"name": "Ann"}, {"name": "Bob"}]),
        ("name\n\nAnn\nBob\n", [{"name": "Ann"}, {"name": "Bob"}]),
        ("Full name\nAnn Lee\n\nBob\n", [{"Full name": "Ann Lee"}, {"Full name": "Bob"}]),
        ("Age\nunknown\n3\n4\n5\n", [{"Age": age} for age in ("unknown", "3", "4", "5")]),
        ("ip,,\n10.0.0.1,,\n", [{"ip": "10.0.0.1"}]),
        (",a,b\n0,x,y\n", [{"column_1": "0", "a": "x", "b": "y"}]),
        (",Name\nx,Ann\ny,Bob\n", [{"column_1": "x", "Name": "Ann"}, {"column_1": "y", "Name": "Bob"}]),
        ("A,B,\nx,y,\np,q,r\n", [{"A": "x", "B": "y", "column_3": ""}, {"A": "p", "B": "q", "column_3": "r"}]),
        ('Report\n"a";"b"\n"x";"y"\n', [{"a": "x", "b": "y"}]),
        ("Act, Day\nBand,2030-04-12\n", [{"Act": "Band", "Day": "2030-04-12"}]),
        ('a\tb\n"x\ny"\t2\n', [{"a": "x\ny", "b": "2"}]),
        ("tags\nx\na;b\ny\n", [{"tags": "x"}, {"tags": "a;b"}, {"tags": "y"}]),
        ("name;price\na;1,5\nb;2,5\n", [{"name": "a", "price": "1,5"}, {"name": "b", "price": "2,5"}]),
        ("id,tags\n1,a;b;c\n2,d;e;f\n", [{"id": "1", "tags": "a;b;c"}, {"id": "2", "tags": "d;e;f"}]),
        ('id, name\n1, "Lee, Ann"\n', [{"id": "1", "name": "Lee, Ann"}]),
        ("id, name\n1,Ann\n2,Bob\n", [{"id": "1", "name": "Ann"}, {"id": "2", "name": "Bob"}]),
        ('a,b\r\n"x\r\n\r\ny", 5" \r\n', [{"a": "x\r\n\r\ny", "b": ' 5" '}]),
        ('a\tb\n"Big" Al\t2\n', [{"a": '"Big" Al', "b": "2"}]),
    ],
)
def test_small_tables(save, text, expected):
    assert read_all(save(text))[:2] == (expected, {})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,b;c\n1,2;3\n", '`delimiter: ","` or `delimiter: ";"`'),
        ("name\nLee, Ann\nRay, Bob\n", "`header_line: 1` or `header_line: 2`"),
        ("tags\na;b\nc;d\n", "`header_line: 1` or `header_line: 2`"),
        ("Name,City\nAnn,Oslo,x\nBob,Rome,y\n", "`header_line: 1` or `header_line: 2`"),
        ("Name, City\nAnn,Oslo\nBob,Rome\n", "`header_line: 1` or `header_line: 2`"),
        ("Name,City\nann,oslo,x\nBob,Rome,Y\n", "`header_line: 1` or `header_line: 2`"),
        ("Details,Values\nsku,price\nA,1\nB,2\nC,3\n", "`header_line: 1` or `header_line: 2`"),
        ("Email list\nemail\na@x.example\nb@x.example\nc@x.example\n", "`header_line: 1` or `header_line: 2`"),
        ("Report,2024\n\nid,name\n1,Ann\n", "`header_line: 1` or `header_line: 3`"),
        ("Full name\n\nAnn\nBob\n", "`header_line: 1` or `header_line: 3`"),
        ("id,name,,,\n1,Ann,,,\n2,Bob,x,y,z\n3,Cy,4,5,6\n", "`header_line: 1` or `header_line: 3`"),
        ("name,city\nAnn,Oslo\nBob,Rome,x,y,z\nCy,Rome,1,2,3\n", "`header_line: 1` or `header_line: 3`"),
        ("Staff\n\nid,name,,,\n1,Ann,,,\n2,Bob,x,y,z\n3,Cy,4,5,6\n", "cannot tell whether the header"),
        ("Full name,,\nAnn Lee,,\nBob,Oslo,NO\nCy,Rome,IT\nDi,Bern,CH\n", "`header_line: 1` or `header_line: 3`"),
        ("```csv\nname\nAnn\n```\n", "line 1: is a Markdown fence"),
        ("10.0.0.1\n10.0.0.2\n", 'line 1: "10.0.0.1" looks like data'),
        ("Ann,ann@x.example\nBob,bob@x.example\n", "looks like data"),
        ("a,b,a\n1,2,3\n", 'line 1: 2 columns are named "a"'),
        ("name,,\nAnn,1,2\nBob,3,4\n", "`header_line: 1` or `header_line: 2`"),
        ("Name,\nAnn,Oslo\nBob,Rome\n", "`header_line: 1` or `header_line: 2`"),
        ('Name,"City\nAnn,Oslo\nBob,Rome\n', "`header_line: 1` or `header_line: 2`"),
        ("Genres\nAction|Comedy\nDrama|Crime\nHorror|War\n", "`header_line: 1` or `header_line: 2`"),
        ("Name\nAnn\nBob\nLee,Cy\n", "`header_line: 1` or `header_line: 4`"),
        ("Name\n\nAnn\nBob\n", "`header_line: 1` or `header_line: 3`"),
        ("Age\n\nunknown\n3\n", "`header_line: 1` or `header_line: 3`"),
        ("Hosts, March\n\nip\n10.0.0.1\n", "`header_line: 1` or `header_line: 3`"),
        ("Hosts\n\nip\n10.0.0.1\n", "`header_line: 1` or `header_line: 3`"),
        ("# Exported: today\n# By: sales\nip\n10.0.0.1\n", "`header_line: 1` or `header_line: 3`"),
        ("name;price, EUR\na;1,5\n", '`delimiter: ","` or `delimiter: ";"`'),
        ("7,Ann\n", "looks like data, not like the names of columns; name them with `columns`"),
        (",column_1\n1,2\n", '2 columns are named "column_1"'),
        ('id\ttext\n1\t"cut\n2\tok\n3\t27"\n', "line 2: opens a quote that closes on line 4"),
        ('id,"name\n1,Ann\n2,Bob\n', "line 1: the header opens a quote"),
        ("a,b\n" + 'x","y\n' * 5000, "quotes that do not pair up"),
    ],
    ids=lambda value: value[:30],
)
def test_doubt_is_a_message_and_never_a_guess(save, text, words):
    assert words in refusal(save(text))


def test_settings_settle_doubt(save):
    assert read_all(save("a,b;c\n1,2;3\n"), delimiter=";")[0] == [{"a,b": "1,2", "c": "3"}]
    assert read_all(save("tags\na;b\n"), header_line=1)[0] == [{"tags": "a;b"}]
    items, _, notes = read_all(save('An "odd,title\nx,y\n1;2\n3;4\n'), header_line=3)
    assert items == [{"1": "3", "2": "4"}]
    assert "above the header on line 3" in notes[0]
    assert read_all(save("a,b\n1,2\n", "items.dat"), format="csv")[0] == [{"a": "1", "b": "2"}]
    assert "line 9: has no names" in refusal(save("a,b\n"), header_line=9)
    assert "`format: csv`" in refusal(save("a;b\n", "items.txt"), delimiter=";")


def test_columns_name_a_file_with_no_header_or_rename_one(save):
    expected = [{"id": "1", "name": "Ann"}, {"id": "2", "name": "Bob"}]
    assert read_all(save("\n1;Ann\n2;Bob\n"), columns=["id", "name"])[:2] == (expected, {})
    assert read_all(save("x,x\n1,Ann\n2,Bob\n"), columns=["id", "name"], header_line=1)[:2] == (expected, {})
    assert read_all(save("a|b\nc|d\n"), columns=["tags"])[0] == [{"tags": "a|b"}, {"tags": "c|d"}]
    assert list(read_all(save("1,Ann,x\n2,Bob\n"), columns=["id", "name"])[1]) == [0]


def test_quoted_settles_whether_quotes_join_lines(save):
    path = save('id\ttext\n1\t"cut\n2\t27"\n', "items.tsv")
    assert [row["text"] for row in read_all(path, quoted=False)[0]] == ['"cut', '27"']
    assert [row["text"] for row in read_all(path, quoted=True)[0]] == ["cut\n2\t27"]


def test_commas_in_a_one_column_tsv_are_text(save):
    assert read_all(save("name\nLee, Ann\nRay, Bob\n", "x.TSV"))[0] == [{"name": "Lee, Ann"}, {"name": "Ray, Bob"}]


def test_notes_cover_the_whole_file(save):
    path = save("Monthly report\n\na,b\n1,2\n,\n3,4\n5,6\n\n")
    assert read_all(path, most=1)[2] == [
        f'{path}: skipped the title above the header on line 3: "Monthly report"',
        f"{path}: skipped 3 empty rows",
    ]


def test_a_bad_row_keeps_its_place_and_spoils_no_other(save):
    items, bad, _ = read_all(save('a,b\n1\n2,"x\ny"\n3,4,5\n4,"open\n5,6\n6,"q"\n7,"a"b\n8,"open\n9,9\n'), most=3)
    good = [{"a": a, "b": b} for a, b in [("2", "x\ny"), ("5", "6"), ("6", "q"), ("9", "9")]]
    assert items == ["1", good[0], "3,4,5", '4,"open', good[1], good[2], '7,"a"b', '8,"open', good[3]]
    assert {position: message.split(", ", 1)[1].split(";")[0] for position, message in bad.items()} == {
        0: "line 2: has 1 field, and the header has 2",
        2: "line 5: has 3 fields, and the header has 2",
        3: "line 6: opens a quote that is not closed",
        6: "line 9: has text after a closing quote",
        7: "line 10: opens a quote that is not closed",
    }


def test_a_late_value_in_a_column_without_a_name_is_kept(save):
    items, bad, _ = read_all(save("a,,b,\n" + "1,,2,\n" * 200 + "1,x,2,\n1,,2,y\n"), most=50)
    row = {"a": "1", "b": "2"}
    assert (items[199:], bad) == ([row, row | {"column_2": "x"}, row | {"column_4": "y"}], {})


def test_an_unclosed_quote_does_not_pull_the_file_into_memory(save):
    path = save('a,b\n1,"open\n' + f"2,{'x' * 1000}\n" * 20_000)
    tracemalloc.start()
    try:
        chunk = read_items(path, {}, None, 10)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (len(chunk["items"]), len(chunk["bad"])) == (10, 1)
    assert peak < 15 * limits.MB


def test_long_fields_leave_the_csv_module_alone(save):
    long = "word\n" * 500_000
    assert read_all(save(f'a,b\n1,"{long}"\n2,x\n'))[0] == [{"a": "1", "b": long}, {"a": "2", "b": "x"}]
    assert csv.field_size_limit() == 128 * 1024


@pytest.mark.parametrize("name", ["items.csv", "items.txt"])
def test_a_chunk_is_about_a_megabyte_at_most(save, name):
    path = save("text\n" + f"{'x' * 100_000}\n" * 30, name)
    chunk = read_items(path, {}, None, 1000)
    assert 10 <= len(chunk["items"]) <= 12
    assert chunk["estimate"] == (30 if name.endswith("csv") else 31)
    assert chunk["file"][1] == digest(path) == hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "gb18030", "iso2022_jp"])
def test_any_table_survives_any_chunking(save, encoding):
    chance = random.Random(encoding)
    for _ in range(8):
        cells = (["".join(chance.choices('ab日,;"\n\r |', k=chance.randrange(9))) for _ in "ab"] for _ in range(400))
        rows = [[str(number), *rest] for number, rest in enumerate(cells)]
        text = io.StringIO()
        csv.writer(text, delimiter=chance.choice(",;\t|")).writerows([["id", "a", "b"], *rows])
        path = save(text.getvalue().encode(encoding))
        items, bad, _ = read_all(path, most=chance.randrange(1, 90), encoding=encoding)
        assert ([list(item.values()) for item in items], bad) == (rows, {})


def test_any_text_is_read_or_refused_with_a_message(save):
    chance = random.Random(1)
    for _ in range(400):
        text = "".join(chance.choices([*'aB1,,;\t"\n\n\r #', "id", "sep=;\n"], k=chance.randrange(30)))
        options = chance.choice([{}, {}, {"header_line": 2}, {"delimiter": " "}, {"format": "tsv"}])
        try:
            items, bad, _ = read_all(save(text), **options)
        except StepError as error:
            assert "cannot be read" not in error.message, text
        else:
            assert {index for index, item in enumerate(items) if isinstance(item, str)} == set(bad), text


def test_lines_are_text_without_their_endings(save):
    path = save("\ufeff007\r\n\n a,b \rc\u2028d", "items")
    assert read_all(path, encoding="utf-8") == (["007", " a,b ", "c\u2028d"], {}, [f"{path}: skipped 1 empty row"])


@pytest.mark.parametrize(
    "line", ["{", "NaN", "1e999", '"\\ud800"', "[" * 201 + "]" * 201, "[" * 9999, "9" * 5000], ids=len
)
def test_a_bad_json_line_is_a_bad_row(save, line):
    items, bad, _ = read_all(save(f'\ufeff{{"a": 1}}\r\n\n{line}\nnull\n', "items.NDJSON"))
    assert items == [{"a": 1}, line, None]
    assert list(bad) == [1]
    assert "line 3" in bad[1]


def test_a_json_list_comes_whole(save):
    chunk = read_items(save("\ufeff[1, 2, 3]", "items.json"), {}, None, 1)
    assert (chunk["items"], chunk["cursor"], chunk["estimate"]) == ([1, 2, 3], None, 3)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.json", b"{}", "holds an object, not a list"),
        ("a.json", b"{}\n{}\n", "line 2: is not valid JSON"),
        ("a.json", b"[" * 9999, "200 deep"),
        ("a.XLS", b"PK", "save it as .xlsx"),
        ("a.XLSX", b"PK", "is damaged"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "is encrypted"),
        ("a.parquet", b"PAR1", "is damaged"),
        ("a.tar.gz", b"", "is compressed"),
        ("a.csv.gz", b"", "is not a gzip file"),
        ("a.csv.gz", gzip.compress(b"a,b\n" + b"1,2\n" * 99_999, mtime=0)[:-9], "is cut off"),
        ("b.csv.gz", gzip.compress(b"a,b\n", mtime=0)[:-8] + bytes(8), "is a damaged gzip file"),
        ("a.csv", "a,b\n".encode("utf-16"), "`encoding`"),
        ("a.csv", "a,b\n".encode("utf-16-le"), "NUL"),
        ("a.csv", b"a,b\r\n" * 100_000 + b"caf\xe9,1\r\n", "line 100001: is not UTF-8 text (it has the byte 0xE9)"),
        ("a.txt", b"ok\ncut \xc3", "line 2: is not UTF-8"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_file_that_cannot_be_read_is_refused_before_any_item(save, name, content, words):
    assert words in refusal(save(content, name))


def test_what_is_not_a_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "is a pipe" in refusal(tmp_path / "pipe")
    assert "`glob`" in refusal(tmp_path)
    with pytest.raises(StepError) as caught:
        digest(tmp_path / "missing.csv")
    assert caught.value.type == "FileNotFoundError"


def test_a_changed_file_is_noticed_and_a_touched_one_is_not(save):
    path = save("a\nb\nc\n", "items.txt")
    cursor = read_items(path, {}, None, 1)["cursor"]
    os.utime(path, (1, 1))
    chunk = read_items(path, {}, cursor, 1)
    assert chunk["items"] == ["b"]
    save("a\nb\nX\n", "items.txt")
    with pytest.raises(StepError, match="has changed"):
        read_items(path, {}, chunk["cursor"], 1)


def test_matching_paths(tmp_path):
    folder = tmp_path / "in [1]"
    (folder / "sub/deep").mkdir(parents=True)
    for name in "b.txt", "a.txt", ".hidden.txt", "c.csv", "sub/deep/d.txt":
        (folder / name).touch()
    assert matching_paths("*.txt", folder) == ["a.txt", "b.txt"]
    assert matching_paths("**/**/*.txt", folder) == ["a.txt", "b.txt", "sub/deep/d.txt"]
    assert matching_paths(f"{tmp_path}/*/c.csv", folder) == [str(folder / "c.csv")]
    assert matching_paths("sub/*.csv", folder) == matching_paths("s*/none/*", folder) == []
    with pytest.raises(StepError, match="there is no folder sub/none"):
        matching_paths("sub/none/*", folder)


@pytest.mark.parametrize("name", ["items.CSV.GZ", "items.txt.gz", "items.jsonl.gz", "items.json.gz"])
def test_a_gzip_file_gives_the_items_of_a_plain_one(save, name):
    numbers = list(range(30_000))
    text = json.dumps(numbers) if "json." in name else "".join(f"{number}\r\n" for number in numbers)
    options = {"columns": ["n"]} if "CSV" in name else {}
    path = save(gzip.compress(text[:99].encode()) + gzip.compress(text[99:].encode()), name)
    items = read_all(path, 7000, **options)[0]
    assert (len(items), items) == (30_000, read_all(save(text, name[:-3]), 7000, **options)[0])
    assert len(os.listdir(path.parent)) == 2


def test_a_gzip_file_that_unpacks_past_the_limit(save):
    assert "more than 256 MB" in refusal(save(gzip.compress(b"a" * limits.MB) * 5000, "items.txt.gz"))
