"""Text tables as people save them: each form gives the clean table, or a message that names the cause."""

import csv
import gzip
import io
import lzma

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rulewright import InputError, read_table
from rulewright.data.dataset import make_dataset
from rulewright.tables import delimited

HEADER = ["größe", "income", "city", "plan", "joined", "target"]
ROWS = [
    ["1.5", "1200.5", "Zürich", "None", "2024-01-31", "yes"],
    ["-2.25", "980", "Paris, TX", "gold", "2023-12-01", "no"],
    ["", "45000.75", "São Paulo", "None", "2024-02-29", "yes"],
    ["4", "1234567.8", "", "gold", "", "no"],
    ["0.125", "12", "Zürich", "basic", "2022-07-14", "no"],
    ["7", "3000", "São Paulo", "basic", "2021-03-05", "yes"],
]
CLEAN = {
    "größe": [1.5, -2.25, None, 4, 0.125, 7],
    "income": [1200.5, 980, 45000.75, 1234567.8, 12, 3000],
    "city": ["Zürich", "Paris, TX", "São Paulo", None, "Zürich", "São Paulo"],
    "plan": ["None", "gold", "None", "gold", "basic", "basic"],
    "joined": [pd.Timestamp(row[4]) if row[4] else None for row in ROWS],
    "target": ["yes", "no", "yes", "no", "no", "yes"],
}


def text_of(rows=(HEADER, *ROWS), **dialect):
    stream = io.StringIO()
    csv.writer(stream, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return stream.getvalue()


def respelled(spell, columns, **dialect):
    body = [[spell(cell) if cell and at in columns else cell for at, cell in enumerate(row)] for row in ROWS]
    return text_of([HEADER, *body], **dialect)


def with_gaps(word):
    return text_of([HEADER, *([cell or word for cell in row] for row in ROWS)])


def dated(form):
    return respelled(lambda cell: pd.Timestamp(cell).strftime(form), {4})


def cells(frame):
    return {name: [None if pd.isna(cell) else cell for cell in column] for name, column in frame.items()}


PLAIN = text_of()
LINES = PLAIN.splitlines(keepends=True)
FORMS = {
    "plain": PLAIN,
    "semicolons": text_of(delimiter=";"),
    "tabs": text_of(delimiter="\t"),
    "bars": text_of(delimiter="|"),
    "single spaces": text_of(delimiter=" "),
    "aligned": "".join("  ".join(f'"{cell or "?"}"'.rjust(14) for cell in row) + "\n" for row in [HEADER, *ROWS]),
    "space after comma": "".join(", ".join(f'"{cell}"' for cell in row) + "\n" for row in [HEADER, *ROWS]),
    "all quoted": text_of(quoting=csv.QUOTE_ALL),
    "single quotes": text_of(quoting=csv.QUOTE_ALL, quotechar="'"),
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "doubled line ends": PLAIN.replace("\n", "\r\r\n"),
    "no last line end": PLAIN.rstrip(),
    "utf-8 mark": PLAIN.encode("utf-8-sig"),
    "utf-16": text_of(delimiter="\t").encode("utf-16"),
    "utf-16 without mark": PLAIN.encode("utf-16-le"),
    "windows": PLAIN.encode("cp1252"),
    "gzip": gzip.compress(PLAIN.encode()),
    "xz": lzma.compress(PLAIN.encode("utf-16")),
    "separator hint": "sep=;\n" + text_of(delimiter=";"),
    "title": "Customers of 2024\n\n" + PLAIN,
    "title with a comma": "Customers, all regions\n" + PLAIN,
    "padded title": "Customers,,,,,\n,,,,,\n" + PLAIN,
    "comments": "# exported: 2025-01-01\n# by: a, b\n" + PLAIN,
    "group headings": "Numbers,,Words,,,\n" + PLAIN,
    "units": LINES[0] + "cm,EUR,,,,\n" + "".join(LINES[1:]),
    "ruled": LINES[0] + "---+------+--\n" + "".join(LINES[1:]),
    "empty rows": "\n" + "".join(LINES[:3]) + "\n  \n,,,,,\n" + "".join(LINES[3:]) + ",,,,,\n\n",
    "header again": "".join([*LINES[:4], LINES[0], *LINES[4:]]),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "trailing separators in rows": LINES[0] + "".join(LINES[1:]).replace("\n", ",\n"),
    "trailing separator in header": PLAIN.replace("\n", ",\n", 1),
    "one trailing separator": PLAIN.replace("no\n", "no,\n", 1),
    "remarks below": PLAIN + "\nSource: the shop\n6 rows\n",
    "padded remark below": PLAIN + "Source: the shop,,,,,\n",
    "totals": PLAIN + "Total,1284761.05,,,,\n",
    "decimal commas": respelled(lambda cell: cell.replace(".", ","), {0, 1}, delimiter=";"),
    "quoted decimal commas": respelled(lambda cell: cell.replace(".", ","), {0, 1}),
    "thousands commas": respelled(lambda cell: f"{float(cell):,}", {1}),
    "thousands points": respelled(
        lambda cell: f"{float(cell):,}".translate(str.maketrans(",.", ".,")), {0, 1}, delimiter=";"
    ),
    "thousands spaces": respelled(lambda cell: f"{float(cell):,}".replace(",", "\u00a0"), {1}),
    "thousands apostrophes": respelled(lambda cell: f"{float(cell):,}".replace(",", "'"), {1}),
    "dollars": respelled(lambda cell: f"${float(cell):,.2f}", {1}),
    "percent": respelled(lambda cell: f"{100 * float(cell):g}%", {0}),
    "accounts": respelled(lambda cell: f"({cell[1:]})" if cell[0] == "-" else f"+{cell}", {0}),
    "minus sign": PLAIN.replace("-2.25", "−2.25"),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%y"),
    "dotted dates": dated("%d.%m.%Y"),
    "named months": dated("%a, %d %b %Y"),
    "american dates": dated("%B %d, %Y 12:00 AM"),
    "padded cells": respelled(lambda cell: f" {cell} ", range(6)),
} | {f"gaps as {word!r}": with_gaps(word) for word in ["?", "NA", "<null>", " ", "#N/A"]}


@pytest.fixture(params=["whole", "BLOCK_CHARACTERS", "BULK_CHARACTERS"])
def any_size(request, monkeypatch):
    """Sends a small file down each of the paths that large ones take."""
    if request.param != "whole":
        monkeypatch.setattr(delimited, request.param, 110)


@pytest.mark.parametrize("form", FORMS)
def test_an_everyday_form_gives_the_clean_table(saved, any_size, form):
    assert cells(read_table(saved(FORMS[form]))) == CLEAN


@pytest.mark.parametrize(
    ("late", "message"),
    [
        ("oops;1;x", "line 302, column 'a'"),
        ("1.500;1;x", None),
        ("1,5;1,5;x", None),
        ("1,5;1", "Line 302 has only 2"),
        ('1,5;1;"x', "Line 302 opens a quote"),
    ],
)
def test_a_late_line_that_is_unlike_the_first_ones_is_not_misread(saved, any_size, late, message):
    path = saved("a;b;c\n" + "2,5;3;x\n" * 300 + late + "\n" + "2,5;3;x\n" * 3)
    if message:
        with pytest.raises(InputError, match=message):
            read_table(path)
    else:
        assert read_table(path).iloc[300].tolist() == ([1500, 1, "x"] if "." in late else [1.5, 1.5, "x"])


def test_a_late_change_of_encoding_names_the_option(saved):
    path = saved("a,b\n".encode("utf-8-sig") + b"1.5,x\n" * 800_000 + "2.5,é\n".encode("cp1252"))
    with pytest.raises(InputError, match="encoding='cp1252'"):
        read_table(path)


def test_codes_keep_their_spelling_in_a_long_file(saved, any_size):
    frame = read_table(saved("a,b,c,d\n" + "007,1.50,2.5,3\n" * 300), categorical="b")
    assert frame.iloc[-1].tolist() == ["007", "1.50", 2.5, 3]
    assert frame["d"].dtype == np.int64


AMBIGUOUS = [
    ("a;b\n72.401;x\n850;y\n", "line 2, column 'a'.*'72.401'.*decimal=','", {"decimal": ","}, [72401, 850]),
    ("a\tb\n72.401\tx\n850\ty\n", "line 2, column 'a'.*decimal=','", {"decimal": "."}, [72.401, 850]),
    ('a,b\n"1,250",x\n3,y\n', "line 2, column 'a'.*decimal=','", {"decimal": "."}, [1250, 3]),
    (
        "a,b\n01/01/2024,x\n01/02/2024,y\n",
        "line 3, column 'a'.*date_order='mdy'",
        {"date_order": "mdy"},
        [pd.Timestamp("2024-01-01"), pd.Timestamp("2024-01-02")],
    ),
    ("a,b\n1.5,x\n\noops,y\n3,x\n", "line 4, column 'a'.*'oops'.*missing='oops'", {"missing": "oops"}, [1.5, None, 3]),
    ("a,b\n1,x\nfew,y\n3,x\n", "line 3.*categorical='a'", {"categorical": "a"}, ["1", "few", "3"]),
    ("a,b\n1,x\nfew,y\n3,x\n", "line 3", {"numeric": "a"}, [1, None, 3]),
    ("a,b\nAA,1\nAa,2\naa,3\n", "line 3, column 'a'.*case='keep'", {"case": "keep"}, ["AA", "Aa", "aa"]),
    ("a,b\nGP,1\ngp,2\nGP,3\n", "case='ignore'", {"case": "ignore"}, ["GP", "GP", "GP"]),
    ("a,b,A \n1,2,3\n", "columns 1 and 3.*rename_duplicates=True", {"rename_duplicates": True}, [1]),
    (
        "a,b\n24/01/30,x\n24/02/01,y\n",
        "line 2, column 'a'.*date_order='mdy'",
        {"date_order": "ymd"},
        [pd.Timestamp("2024-01-30"), pd.Timestamp("2024-02-01")],
    ),
    ("land,2019,2020\nPeru,1.5,3\nMali,2.5,1\n", "header=True", {"header": True}, ["Peru", "Mali"]),
    ("a,2020,2021\n7,1.5,3\n8,2.5,1\n", "Line 1.*header=True or header=False", {"header": True}, [7, 8]),
    ("0,1,2\n7,1.5,3\n8,2.5,1\n", "Line 1.*header=True or header=False", {"header": False}, [0, 7, 8]),
    ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Line 3 has only 2.*pad_rows=True", {"pad_rows": True}, [1, 4, 6]),
]


@pytest.mark.parametrize(("text", "message", "options", "first_column"), AMBIGUOUS)
def test_an_ambiguity_names_its_place_and_the_option_settles_it(saved, text, message, options, first_column):
    with pytest.raises(InputError, match=message):
        read_table(saved(text))
    assert next(iter(cells(read_table(saved(text), **options)).values())) == first_column


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n72.401,x\n850,y\n", [72.401, 850]),
        ("a;b\n72.401;1,5\n850;2\n", [72401, 850]),
        ("a;b\n72.401;1.5\n850;2\n", [72.401, 850]),
        ("a;b\n72,401;0,25\n850;2\n", [72.401, 850]),
        ("a,b\n01/02/2024,25/12/2023\n", [pd.Timestamp("2024-02-01")]),
        ("a,b\n2024-03-01T01:30:00+02:00,1\n", [pd.Timestamp("2024-02-29 23:30")]),
        ("a,b\n007,1\n7,2\n", ["007", "7"]),
        ("a,b\n9007199254740993,1\n2,2\n", [9007199254740993, 2]),
        ("a,b\nNA,1\nEU,2\n,3\n", ["NA", "EU", None]),
        ("a,b\nNA,1\nNO,2\nYES,3\n", [None, "NO", "YES"]),
        ("a,b\n2,1\n3,2\n5more,3\n4,4\n5more,5\n", ["2", "3", "5more", "4", "5more"]),
        ("a,b\n1.2.10,1\n1.3.11,2\n", ["1.2.10", "1.3.11"]),
        ("a,b\n10-14,1\n15-19,2\n", ["10-14", "15-19"]),
        ("a,b\n1.5,1\n-,2\n#DIV/0!,3\ninf,4\n", [1.5, None, None, np.inf]),
        ("a,b\n-,1\n+,2\n", ["-", "+"]),
        ('a,b\n5" nail,1\n"two\nlines",2\n', ['5" nail', "two\nlines"]),
        ('a,b\n"say \\"hi\\" now",1\nx,2\n', ['say "hi" now', "x"]),
        ("a,b\ne\u0301te\u0301,1\nété,2\nété,3\n", ["été", "été", "été"]),
        ("a\nNew York\nRome\n", ["New York", "Rome"]),
        ("a,b\n#1,1\n#2,2\n", ["#1", "#2"]),
    ],
)
def test_what_the_file_itself_settles(saved, text, expected):
    assert cells(read_table(saved(text)))["a"] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,x\n2,y,z\n3,x\n", "Line 3 has 3 cells"),
        ("a,b\n1,5,2,5\n2,5,3,5\n3,5,1,5\n", "Line [12] has"),
        ('a,b\n1,"x\n2,y\n3,z\n', "Line 2 opens a quote"),
        ('a,b\n1,x\n2,"y\n', "Line 3 opens a quote"),
        ("a,b,c\n1,2,x\n4,5,y\n7,8", "Line 4 has only 2"),
        ("a,b\nred,1\nblue,2\ngre", "Line 4 has only 1"),
        ("a,b,c\n1,2,x\nlost\n4,5,y\n", "Line 3 has only 1"),
        ("a;b\n1.5;x\n2,5;y\n3.5;x\n", "line 3, column 'a'"),
        ("a,b\n2024-01-05,x\n2024-02-30,y\n2024-03-01,x\n", "line 3, column 'a'.*not a date"),
        ("a,b\n25/01/2024,x\n01/25/2024,y\n26/01/2024,x\n", "line 3, column 'a'"),
        (gzip.compress(PLAIN.encode())[:-20], "cut short"),
        (bytes(range(256)) * 9, "not a table"),
        ('[{"a": 1}]', "JSON"),
        pytest.param(",".join(f"c{n}" for n in range(50_001)) + "\n", "limit is 50,000", id="too wide"),
    ],
)
def test_a_broken_file_gets_a_message_that_names_the_cause(saved, content, message):
    with pytest.raises(InputError, match=f"table.csv: .*{message}"):
        read_table(saved(content))


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("1000025,5,1,?,2\n1002945,5,4,10,4\n1015425,3,1,2,2\n", (3, 5)),
        ("2 1 38.50 ? 02208\n1 1  39.2 88 00000\n2 9 ? 40 00000\n", (3, 5)),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n6.3,3.3,virginica\n", (3, 3)),
        ("vhigh,small,bad\nvhigh,big,good\nlow,small,bad\n", (3, 3)),
        ("39, State-gov, <=50K\n50, Private, >50K\n38, Private, <=50K\n", (3, 3)),
    ],
)
def test_a_file_without_a_header_keeps_its_first_row(saved, text, shape):
    frame = read_table(saved(text, "table.data"))
    assert frame.shape == shape
    assert frame.columns[0] == "column1"


def test_a_given_date_order_overrules_the_custom_of_dotted_dates(saved):
    path = saved("a,b\n01.02.2024,x\n")
    assert [read_table(path, date_order=order)["a"][0].month for order in (None, "mdy")] == [2, 1]


def test_row_names_as_r_writes_them_do_not_shift_the_columns(saved):
    frame = read_table(saved('"x" "y"\n' + "".join(f'"{n}" {n}.5 "a"\n' for n in range(1, 7))))
    assert list(frame) == ["column1", "x", "y"]
    assert frame["x"][0] == 1.5


def test_merged_spellings_are_reported_and_kept(saved):
    frame = read_table(saved("a,b\nyes,1\nYes ,2\nYES,3\nyes,4\nno,5\nNo,6\n"))
    assert cells(frame)["a"] == ["yes"] * 4 + ["no"] * 2
    (column,) = make_dataset(frame[["a"]], frame["b"], "regression").schema.columns
    assert dict(column.spellings) == {"Yes ": "yes", "YES": "yes", "No": "no"}
    assert "In 'a', read 'YES', 'Yes ' as 'yes'." in frame.attrs["notes"]


def test_a_word_far_down_a_long_file_is_found_by_its_line(saved, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 5000)
    with pytest.raises(InputError, match="line 6004, column 'a'"):
        read_table(saved("a,b\n" + "1.5,x\n" * 3000 + '2,"y\nz"\n' + "1.5,x\n" * 3000 + "oops,x\n1,x\n"))


def test_the_frame_can_be_edited(saved):
    frame = read_table(saved("a,b\n1.5,2024-01-01\n2.5,2024-01-02\n"))
    frame.loc[0, "a"] = 9.0
    assert frame["a"].tolist() == [9.0, 2.5]


WORDS = st.text("xyz,;\t\"' \n|é", max_size=6).map(lambda middle: f"k{middle}k")


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.floats(-1e9, 1e9), WORDS, st.integers(-99, 99)), min_size=1), st.sampled_from(",;\t|"))
def test_whatever_the_csv_module_writes_reads_back(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_text(text_of([("a", "b", "c"), *rows], delimiter=separator), encoding="utf-8")
    assert list(zip(*cells(read_table(path, decimal=".")).values(), strict=True)) == rows


def test_a_blank_among_many_identifiers_is_missing(saved):
    frame = read_table(saved("a,b\n" + "".join(f"{'' if row == 500 else f'id{row}'},1\n" for row in range(100_100))))
    assert frame.index[frame["a"].isna()].tolist() == [500]
    assert frame["a"][501] == "id501"
