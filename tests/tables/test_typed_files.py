"""Excel, Parquet, ARFF and KEEL."""

import datetime as dt
from decimal import Decimal

import arff
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rulewright import InputError, read_table
from rulewright.tables.options import ReadingOptions
from rulewright.tables.problem import load_problems


def rows_of(frame):
    return [[None if pd.isna(cell) else cell for cell in row] for row in frame.astype(object).to_numpy()]


ARFF = """% A comment, with 'a quote
@RELATION 'two words'
@ATTRIBUTE\t'leaf size'\tREAL
@attribute note string
@attribute class {'no, thanks', yes, '50%'}
@DATA
1.5,'it\\'s',yes
% between rows
?,"a, b",'no, thanks'
-3e2,?,'50%'
"""


def test_arff_agrees_with_another_reader(saved):
    frame = read_table(saved(ARFF, "t.arff"))
    theirs = arff.loads(ARFF.replace("\t", " "))
    assert list(frame) == [name for name, _ in theirs["attributes"]]
    assert rows_of(frame) == theirs["data"]


def test_a_sparse_row_leaves_out_zeros_and_first_values(saved):
    text = "@relation r\n@attribute x numeric\n@attribute c {1,0}\n@attribute d {a,'b c'}\n@data\n"
    frame = read_table(saved(text + "{0 2.5, 2 'b c'}\n{}\n{0 ?,1 0}\n"))
    assert rows_of(frame) == [[2.5, "1", "b c"], [0, "1", "a"], [None, "0", "a"]]


def test_arff_dates_and_fractions_in_integer_columns_survive(saved):
    text = (
        '@relation r\n@attribute t date "yyyy-MM-dd HH:mm"\n@attribute n integer\n@data\n"2024-01-02 03:04",1.7 % c\n'
    )
    assert rows_of(read_table(saved(text))) == [[pd.Timestamp("2024-01-02 03:04"), 1.7]]


@pytest.mark.parametrize("keyword", ["@outputs", "@output"])
def test_keel_declares_its_target_and_inputs(saved, keyword):
    text = (
        "@relation r\n@attribute num{0,1,2}\n@attribute a real[0.0, 9.0]\n@attribute b integer [1, 3]\n"
        f"@inputs a\n{keyword} num\n@data\n0, 1.5, 1\n2, <null>, 2\n1, 3.0, 3\n"
    )
    (problem,) = load_problems([saved(text.replace("\n", "\r\n"), "t.dat")], [ReadingOptions()])
    assert (problem.target.name, problem.task) == ("num", "classification")
    assert rows_of(problem.features) == [[1.5], [None], [3.0]]


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("@data\n1,a\n2\n", "Line 6 has 1 values"),
        ("@data\n{5 1}\n", "Line 5.*index"),
        ("@data\nten,a\n", "line 5, column 'x'"),
        ("@data\n1,a,{3}\n", "row weight"),
        ("@attribute bag relational\n@data\n", "Line 4"),
    ],
)
def test_broken_arff_is_named_by_line(saved, rest, message):
    with pytest.raises(InputError, match=message):
        read_table(saved("@relation r\n@attribute x numeric\n@attribute c {a,b}\n" + rest))


@pytest.fixture
def workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read this first"])
    people = book.create_sheet("People")
    for row in [["Lots of people"], ["write", "at", "the", "very", "top"], [], ["name", "size", "kids", "born", "zip"]]:
        people.append(row)
    for n in range(4):
        people.append([f"P{n}", 72.401 + n, n > 1, dt.date(2000, 1, 1 + n), f"0{n}"])
    for row in [["Some"], [None, "also write below"]]:
        people.append(row)
    other = book.create_sheet("Other")
    for row in [["a", "b"], [1.5, "x"], [2, "y"], ["late", "x"], [4, "y"]]:
        other.append(row)
    book.save(tmp_path / "book.xlsx")
    return tmp_path / "book.xlsx"


def test_excel_finds_the_table_between_remarks(workbook):
    frame = read_table(workbook)
    assert frame.shape == (4, 5)
    assert rows_of(frame)[0] == ["P0", 72.401, "False", pd.Timestamp("2000-01-01"), "00"]
    assert "Read the sheet 'People'" in frame.attrs["notes"][0]


@pytest.mark.parametrize("sheet", ["other", 3])
def test_excel_reads_the_sheet_asked_for_and_sees_late_text(workbook, sheet):
    with pytest.raises(InputError, match="row 4, column 'a': 'late'"):
        read_table(workbook, sheet=sheet)


def test_a_cell_merged_down_a_column_fills_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in [["site", "n"], ["north", 1], [None, 2], ["south", 3], [None, 4]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "book.xlsx")
    assert rows_of(read_table(tmp_path / "book.xlsx")) == [["north", 1], ["north", 2], ["south", 3], [None, 4]]


def test_an_unknown_sheet_lists_the_real_ones(workbook):
    with pytest.raises(InputError, match="'People', 'Other'"):
        read_table(workbook, sheet="Staff")


def test_parquet_keeps_its_types(tmp_path):
    columns = {
        "n": [1, None],
        "money": [Decimal("72.401"), Decimal("1")],
        "day": [dt.date(2024, 1, 2), None],
        "moment": pa.array([0, None], pa.timestamp("s", "Europe/Paris")),
        "flag": [True, None],
        "code": pa.array([3, 4]).cast(pa.string()).dictionary_encode(),
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    assert rows_of(read_table(tmp_path / "t.parquet")) == [
        [1, 72.401, pd.Timestamp("2024-01-02"), pd.Timestamp("1970-01-01"), "True", "3"],
        [None, 1, None, None, None, "4"],
    ]


def test_the_row_labels_of_a_filtered_frame_are_no_column(tmp_path):
    pd.DataFrame({"x": np.arange(5.0), "y": list("ababa")}).iloc[[0, 1, 4]].to_parquet(tmp_path / "t.parquet")
    assert list(read_table(tmp_path / "t.parquet")) == ["x", "y"]


@pytest.mark.parametrize(("start", "message"), [(b"PAR1", "Parquet file is damaged"), (b"PK\x03\x04", "workbook")])
def test_a_damaged_binary_file_says_so(saved, start, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(start + bytes(100)))
