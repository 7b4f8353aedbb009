import csv
import io
import random

import pytest

import sealite
from sealite.transfer import CsvOptions, import_file

CLEAN = 'id,name,zip,price\n1,Zoë,01234,2.5\n2,"a ""b"", c",99999,\n3,,00000,-10\n'
ROWS = [(1, "Zoë", "01234", 2.5), (2, 'a "b", c', "99999", None), (3, "", "00000", -10.0)]
COLUMNS = {"id": "INTEGER", "name": "TEXT", "zip": "TEXT", "price": "REAL"}
FILLER = "".join(f"{number},{number}\n" for number in range(20_000))


def written(rows, **dialect):
    text = io.StringIO(newline="")
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def resaved(**dialect):
    return written(csv.reader(CLEAN.splitlines()), **dialect)


SEMICOLONS = resaved(delimiter=";")
SAVED = {
    "clean": (CLEAN, {}),
    "bom": (CLEAN.encode("utf-8-sig"), {}),
    "crlf": (resaved(), {}),
    "cr": (resaved(lineterminator="\r"), {}),
    "cr-cr-lf": (resaved(lineterminator="\r\r\n"), {}),
    "no-last-newline": (CLEAN.rstrip(), {}),
    "semicolons": (SEMICOLONS, {}),
    "bars": (resaved(delimiter="|"), {}),
    "utf-16-tabs": (resaved(delimiter="\t").encode("utf-16"), {}),
    "utf-16-be": (CLEAN.encode("utf-16-be"), {}),
    "windows-1252": (CLEAN.encode("cp1252"), {"encoding": "windows-1252"}),
    "bom-outranks-option": (CLEAN.encode("utf-8-sig"), {"encoding": "windows-1252"}),
    "all-quoted": (resaved(quoting=csv.QUOTE_ALL), {}),
    "sep-line": ("\ufeffsep=:\r\n" + resaved(delimiter=":"), {}),
    "blank-rows": ("\n,,,\n" + CLEAN.replace("\n", '\n \n,,,\n"","","",""\n'), {}),
    "trailing-delimiters": (CLEAN.replace("\n", ",,\n"), {}),
    "spaces": (CLEAN.replace(",", ", ").replace(",  c", ", c"), {}),
    "padded-header": (CLEAN.replace("id,name", " id ,name "), {}),
    "title": ('The "March" sales, all\n\n' + SEMICOLONS, {"skip": 2}),
    "decimal-commas": (SEMICOLONS.replace("2.5", "2,5"), {"decimal": ","}),
}


@pytest.fixture(scope="module")
def runtime():
    return "native"


@pytest.fixture
def load(server, tmp_path):
    def run(content, encoding=None, **options):
        path = tmp_path / "t.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return import_file(server.profile, path, encoding=encoding, csv=CsvOptions(**options))

    return run


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it(server, load, form):
    content, options = SAVED[form]
    report = load(content, **options)
    assert (report.rows, report.columns) == (3, COLUMNS)
    assert repr(server.sql("select * from t")) == repr(ROWS)


TYPES = [
    (["0", "-1", "9223372036854775807", "-9223372036854775808"], "INTEGER"),
    (["1", "2.50", "-0.25", "1e-05", "1.5E+20", "0.30000000000000004"], "REAL"),
    (["1.000000000000000056e-01"], "REAL"),
    (["1", "007"], "TEXT"),
    (["1.5", "00.5"], "TEXT"),
    (["1", "9223372036854775808"], "TEXT"),
    (["9007199254740993", "0.5"], "TEXT"),
    (["0.5", "9007199254740993"], "TEXT"),
    (["0.5", "0.1234567890123456789"], "TEXT"),
    (["0.5", "1.0e999"], "TEXT"),
    (["0.5", "1e-999"], "TEXT"),
    (["1", "+4930123"], "TEXT"),
    (["1", "12E3"], "TEXT"),
    (["1", " 2"], "TEXT"),
    (["1", "\u0663"], "TEXT"),
    (["1", "nan"], "TEXT"),
]


def test_a_type_is_inferred_only_where_nothing_is_lost(server, load):
    """Once within the first block, and once with the last value far below it."""
    for gap in 0, 3000:
        columns = [[*v[:-1], *[v[0]] * (gap + 6 - len(v)), v[-1]] for v, _ in TYPES]
        names = [f"c{number}" for number in range(len(TYPES))]
        report = load(written([names, *zip(*columns, strict=True)]), table=f"t{gap}")
        assert list(report.columns.values()) == [kind for _, kind in TYPES]
        convert = {"INTEGER": int, "REAL": float, "TEXT": str}
        expected = [map(convert[k], column) for column, (_, k) in zip(columns, TYPES, strict=True)]
        assert server.sql(f"select * from t{gap}") == list(zip(*expected, strict=True))


@pytest.mark.parametrize(("values", "kind"), TYPES[3:], ids=range(len(TYPES) - 3))
def test_one_late_value_among_plain_rows_is_noticed(server, load, values, kind):
    assert load("v\n" + f"{values[0]}\n" * 40_000 + f"{values[1]}\n").columns == {"v": kind}
    assert server.sql("select v, count(*) from t group by v order by 2 desc") == [
        (values[0], 40_000),
        (values[1], 1),
    ]


@pytest.mark.parametrize(("last", "kind"), [("2e-07", "REAL"), ("0." + "1" * 18, "TEXT")])
def test_a_column_of_doubles(server, load, last, kind):
    chance = random.Random(1)
    numbers = [repr(chance.uniform(-9, 9) * 10 ** chance.randint(-7, 9)) for _ in range(9000)]
    report = load("\n".join(["v", *numbers, last, ""]))
    assert report.columns == {"v": kind}
    assert any("unchecked" in note for note in report.notes) == (kind == "REAL")
    stored = [float(value) for (value,) in server.sql("select v from t")]
    assert stored == pytest.approx([*map(float, numbers), float(last)], rel=1e-15, abs=0)


def test_a_column_that_is_empty_then_numeric_then_text_loses_no_row(server, load):
    empty = "".join(f"{number},\n" for number in range(20_000))
    assert load(f"a,b\n{empty}{FILLER}0,x\n{FILLER}").columns == {"a": "INTEGER", "b": "TEXT"}
    assert server.sql("select count(*) from t") == [(60_001,)]


def test_what_was_skipped_or_kept_as_text_is_said(load):
    notes = load("n;price;word\n1;2,5;a\n\nn/a;3;b\n").notes
    assert len(notes) == 3
    assert "line 4 has 'n/a' in n, which a number cannot keep, so the column is TEXT" in notes[0]
    assert "line 2 has '2,5' in price" in notes[1]
    assert "--decimal ," in notes[1]
    assert "skipped 1 blank row" in notes[2]


def test_a_word_above_numbers_and_a_header_of_numbers_are_pointed_out(load):
    [note] = load("n,word\n#N/A,a\n1,b\n2,3\n3,c\n").notes
    assert "line 2 has '#N/A' in n" in note
    [note] = load("1,a\n2,b\n", table="u").notes
    assert "line 1 is read as the header" in note
    assert "--no-header" in note


@pytest.mark.parametrize(
    "content",
    [
        "Guests\n\nname\nAda\nBob\n",
        "Scores\nscore\n1\n2\n",
        "Guests, all\nname,city\nAda,Bath\n",
        "Guests,,March\nname,city,land\nAda,Bath,UK\n",
    ],
    ids=["set-apart", "over-numbers", "comma", "two-cells"],
)
def test_a_title_that_could_be_a_header_is_pointed_out(load, content):
    skip = content.count("\n", 0, max(content.find("name"), content.find("score")))
    assert f"if it is a title, pass --skip {skip}" in " ".join(load(content).notes)
    assert load(content, skip=skip, table="u").notes == []


@pytest.mark.parametrize("seed", range(3))
def test_any_text_survives(server, load, seed):
    chance = random.Random(seed)
    pieces = ["a", "é", "\U0001f512", " ", ",", ";", '"', "\n", "\r\n", "\r", "\\.", "\u2028", "'"]
    rows = [
        (number, *("".join(chance.choices(pieces, k=chance.randrange(6))) for _ in "ab"))
        for number in range(12_000)
    ]
    rows[5000] = (5000, "long\n" * 50_000, "")
    assert load(written([("n", 'a "b"', "select"), *rows])).rows == len(rows)
    assert server.sql("select * from t") == rows


def test_unusual_shapes(server, load):
    assert load("only,header", table="a").columns == {"only": "TEXT", "header": "TEXT"}
    assert server.sql("select * from a") == []
    assert load(",v\n0,5\n", table="b").columns == {"column1": "INTEGER", "v": "INTEGER"}
    load("1,x\n2,y\n", table="c", header=False)
    assert server.sql("select column1, column2 from c") == [(1, "x"), (2, "y")]
    load('size\n5" nail\na;b\n\\.\nd\n', table="d")
    assert server.sql("select size from d") == [('5" nail',), ("a;b",), ("\\.",), ("d",)]
    load("a;b\n1;1.234\n2;1.5\n", table="e")
    load("a;b\n1;1.234\n", table="f", decimal=".")
    assert server.sql("select b from e union all select b from f") == [(1.234,), (1.5,), (1.234,)]


def test_an_existing_table_is_filled_by_name(server, load):
    server.sql("create table t(price real, extra default 'x', ZIP text, name not null, id int)")
    report = load(CLEAN)
    assert (report.rows, report.columns, report.notes) == (3, {}, [])
    assert server.sql("select id, name, zip, price from t where extra = 'x'") == ROWS
    load("1,5;y;007;1,5;4\n", header=False, decimal=",", delimiter=";")
    assert server.sql("select * from t where id = 4") == [(1.5, "y", "007", "1,5", 4)]
    [note] = load("name,id\nBond,007\n").notes
    assert "line 2 has '007' in id, which a number cannot keep, and t declares it INT" in note


def test_a_refused_row_is_named_by_its_line_in_the_file(server, load):
    server.sql("create table t(a unique, b)")
    with pytest.raises(sealite.IntegrityError, match=r"t.csv: line 20006: UNIQUE .* t.a$"):
        load(f'\na,b\n\nx,"two\nlines"\n{FILLER}x,again\n{FILLER}')
    with pytest.raises(sealite.DataError, match=r"line 1 names the column 'c', but .* only a, b"):
        load("a,c\n1,2\n")
    with pytest.raises(sealite.DataError, match="line 1 has 3 fields, but the table t has 2"):
        load("1,2,3\n", header=False)
    assert server.sql("select * from t") == []


MISTAKES = {
    "title": ("Sales\n\n" + CLEAN, "line 1 has one field, but line 3 has 4 .* --skip 2"),
    "padded-title": ("Sales,,,\n,,,\n" + CLEAN, "line 1 looks like a title.* --skip 2"),
    "title-with-a-comma": ("Sales, 2024\n" + CLEAN, "line 1 looks like a title.* --skip 1"),
    "title-over-semicolons": ("Sales, 2024\n" + SEMICOLONS, "line 2 has one field.* --skip"),
    "windows-1252": (CLEAN.encode("cp1252"), "line 2 is not text in utf-8.*--encoding"),
    "late-bad-byte": (f"a,b\n{FILLER}".encode() + b"1,\xe9\n", "line 20002 is not text"),
    "short-row": (f"a,b\n{FILLER}1\n", "line 20002 has one field.* but line 1 has 2"),
    "long-row": ("a,b\n1,2\n1,2,3,4,5\n1,2\n", "line 3 has 5 fields"),
    "open-quote": (f'a,b\n1,2\n3,"x\n{FILLER}', "line 3 has a quote that is not closed"),
    "stray-quote": ('a,b\n1,"x"y\n', "line 2 has a quote that is not closed"),
    "quote-then-text": ('a\tb\n1\t"Big" sale\n', "line 2 has a quote .* --no-quoting"),
    "quote-over-columns": ('a\tb\tc\n1\t"x\ty"\n', "line 2 has 2 fields.* --no-quoting"),
    "nul": ("a,b\n1,2\n3,x\0y\n", "line 3 has a NUL character(?!.*encoding)"),
    "nul-first": ("\0,b\n1,xy\n", "line 1 has a NUL character(?!.*encoding)"),
    "nul-second": ("a\0,b\n1,xy\n", "line 1 has a NUL character(?!.*encoding)"),
    "bad-byte-after-a-bom": (b"\xef\xbb\xbfa,b\n1,\xe9\n", "line 2 is not text(?!.*--encoding)"),
    "two-delimiters": ("a;b,c\n1;2,5\n", "line 1 could be split at ',' or at ';'.*--delimiter"),
    "thousands": ("a;b\n1;12\n2;1.234\n", "line 3 has 1.234 in b, .* --decimal"),
    "twice": ("a,b,A\n1,2,3\n", "line 1 names the column 'A' twice"),
    "blank": ("\n \n", "has no rows"),
    "empty": ("", "is empty"),
    "workbook": (b"PK\3\4\0\0", "is a workbook"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named_and_changes_nothing(server, load, mistake):
    content, complaint = MISTAKES[mistake]
    with pytest.raises(sealite.DataError, match=f"t.csv:? {complaint}"):
        load(content)
    assert server.sql("select * from sqlite_schema") == []


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"a,b\n1,x\0y\n", "line 2 has a NUL character(?!.*encoding)"),
        (b"a,b\n1,\x81\n", "line 2 is not text in windows-1252; name another"),
        (CLEAN.encode("utf-16"), "line 1 has a NUL .* --encoding utf-16"),
    ],
    ids=["nul", "bad-byte", "utf-16"],
)
def test_advice_that_was_followed_is_not_given_again(load, content, complaint):
    with pytest.raises(sealite.DataError, match=complaint):
        load(content, encoding="windows-1252")


SALE = [(1, '"Big sale'), (2, "plain"), (3, 'nail 5"')]


@pytest.mark.parametrize("delimiter", ["\t", ",", ";"], ids=repr)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"], ids=repr)
@pytest.mark.parametrize("header", [True, False])
def test_a_stray_quote_swallows_no_rows(server, load, delimiter, newline, header):
    content = "".join(f"{a}{delimiter}{b}{newline}" for a, b in [("id", "name")] * header + SALE)
    complaint = f'line {1 + header} has a quote \\("\\) .* line {3 + header}.* --no-quoting'
    with pytest.raises(sealite.DataError, match=complaint):
        load(content, header=header)
    assert load(content, header=header, quoting=False).rows == 3
    assert server.sql("select * from t") == SALE
    assert load(content, header=header, quoting=True, table="u").rows == 1


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ('1\t"Big sale\n2\tplain\n3\tnail 5"\n', 1),
        ('a\tb\n"Big sale\tx\n\nnail 5"\ty\n', 2),
        (f'a,b\n{FILLER}1,"Big sale\n{FILLER}3,nail 5"\n{FILLER}', 20002),
    ],
    ids=["in-the-header", "no-numbers", "across-blocks"],
)
def test_wherever_it_is(load, content, line):
    with pytest.raises(sealite.DataError, match=f"line {line} has a quote .* --no-quoting"):
        load(content)


@pytest.mark.parametrize("delimiter", ["\t", ",", ";"], ids=repr)
def test_real_line_ends_in_quotes_are_kept(server, load, delimiter):
    texts = ["two\nlines", f"12 Main St\nBath{delimiter} UK", f'"a"\n2{delimiter}b', "\n\n"]
    rows = list(enumerate(texts))
    load(written([("id", "text"), *rows], delimiter=delimiter))
    assert server.sql("select * from t") == rows


@pytest.mark.parametrize(
    "content",
    ['a,b\nx,"Big sale\ny,nail 5"\n', 'a\n"Big sale\nnail 5"\n', 'a\tb\n1\t"Big\t\n2\tnail 5"\n'],
    ids=["two-columns", "one-column", "ragged-tabs"],
)
def test_where_they_are_likelier_than_a_stray_quote_that_is_said(load, content):
    report = load(content)
    assert report.rows == 1
    assert ["line 2" in note and "--no-quoting" in note for note in report.notes] == [True]
    assert load(content, quoting=False, table="u").rows == 2


@pytest.mark.parametrize(
    ("rows", "dialect"),
    [
        ([(1, "Acme Ltd\n12, Main St")], {}),
        ([(1, "x,y"), *[(2, "plain")] * 9000, (3, "1\n2,3")], {}),
        ([(1, "x\n2;y")], {"delimiter": ";", "quoting": csv.QUOTE_NONNUMERIC}),
    ],
    ids=["prose", "another-quoted-field", "a-quoted-header"],
)
def test_a_file_that_shows_its_quoting_is_not_refused(server, load, rows, dialect):
    report = load(written([("id", "text"), *rows], **dialect))
    assert server.sql("select * from t") == rows
    assert ["--no-quoting" in note for note in report.notes] == [True]
