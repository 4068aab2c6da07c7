"""Rows read as a schema says."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from rulewright import InputError
from rulewright.model.inputs.encoding import encode, encode_target
from rulewright.model.schema import UNSEEN, Column, Schema

NAN = np.nan
SCHEMA = Schema(
    (
        Column("size"),
        Column("smoker", "category", ("None", "no", "yes"), (("Y", "yes"),)),
        Column("code", "category", ("007", "1", "7")),
        Column("gene", "category", ("AA", "Aa", "BB")),
        Column("flag", "category", ("FALSE", "TRUE")),
        Column("day", "date"),
    )
)


@pytest.mark.parametrize(
    ("name", "cell", "expected"),
    [
        ("size", 3, 3),
        ("size", " 2.5", 2.5),
        ("size", "?", NAN),
        ("size", None, NAN),
        ("size", np.inf, np.inf),
        ("smoker", " YES ", 2),
        ("smoker", "Y", 2),
        ("smoker", "None", 0),
        ("smoker", "NA", NAN),
        ("smoker", NAN, NAN),
        ("smoker", "sometimes", UNSEEN),
        ("code", "007", 0),
        ("code", "7", 2),
        ("code", "07", UNSEEN),
        ("code", 1.0, 1),
        ("code", "1.0", 1),
        ("gene", "Aa ", 1),
        ("gene", "aa", UNSEEN),
        ("gene", "bb", UNSEEN),
        ("flag", True, 1),
        ("day", "1970-01-02T12:00", 1.5),
        ("day", dt.date(1970, 1, 3), 2),
        ("day", dt.datetime(1970, 1, 2, 6, tzinfo=dt.timezone(dt.timedelta(hours=6))), 1),
        ("day", None, NAN),
    ],
)
@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
def test_a_cell_means_the_same_alone_and_among_others(container, name, cell, expected):
    for count in (1, 3):
        assert_array_equal(encode(container({name: [cell] * count}), SCHEMA, [name]), [[expected]] * count)


def test_columns_are_matched_by_name_in_any_order_and_case():
    frame = pd.DataFrame({"extra": ["x"], " Smoker": ["no"], "SIZE": [4.0]})
    assert encode(frame, SCHEMA, ["size", "smoker"]).tolist() == [[4, 1]]


def test_a_column_does_not_stand_in_for_its_twin_in_another_case():
    with pytest.raises(InputError, match="no column 'T'"):
        encode({"t": [1]}, Schema((Column("t"), Column("T"))), ["T"])


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, pd.DataFrame, lambda rows: rows.astype(np.int32)])
def test_unnamed_columns_are_taken_by_position(convert):
    rows = np.arange(90_000.0).reshape(-1, 3)
    values = encode(convert(rows), Schema((Column("a"), Column("b"), Column("c"))), ["c", "a"])
    assert_array_equal(values, rows[:, [2, 0]])
    assert values.flags.c_contiguous


def test_no_columns_still_gives_every_row():
    assert encode(pd.DataFrame({"other": [1, 2]}), SCHEMA, []).shape == (2, 0)


@pytest.mark.parametrize(
    ("rows", "name", "message"),
    [
        ({"sise": [1]}, "size", "no column 'size'. Did you mean 'sise'"),
        ({"size": [1, "big"]}, "size", "'big' in row 2"),
        ({"day": ["01/02/2024"]}, "day", "a date such as"),
        ({"day": [45000]}, "day", "must hold dates"),
        (pd.DataFrame([[1, 2]], columns=["size", "size"]), "size", "more than one column"),
        ({"Size": [1], "SIZE": [2]}, "size", "could mean"),
        (np.zeros((1, 2)), "size", "2 columns, but the model was learned from 6"),
    ],
)
def test_rows_that_do_not_fit_are_refused(rows, name, message):
    with pytest.raises(InputError, match=message):
        encode(rows, SCHEMA, [name])


def test_a_target_is_matched_to_the_classes():
    assert_array_equal(encode_target(["4", 2.0, None, 3], Schema((), classes=(2, 4))), [1, 0, NAN, UNSEEN])


@pytest.mark.parametrize("categories", [("False", "True"), ("FALSE", "TRUE"), ("0", "1")])
@pytest.mark.parametrize("cells", [[True, False], [1, 0], [1.0, 0.0], ["1", "0"], ["true", "false"]])
def test_truth_values_and_their_numbers_mean_the_same(categories, cells):
    schema = Schema((Column("flag", "category", categories),))
    assert encode({"flag": cells}, schema, ["flag"]).tolist() == [[1], [0]]


@pytest.mark.parametrize(("names", "labels"), [(["x0", "x1", "x2"], [2, 0, 1]), (["2", "0", "1"], [0, 1, 2])])
def test_numbered_columns_keep_their_meaning_when_reordered(names, labels):
    frame = pd.DataFrame([labels], columns=labels)
    expected = [[int(name[-1]) for name in names]]
    assert encode(frame, Schema(tuple(map(Column, names))), names).tolist() == expected


def test_periods_are_dates_and_intervals_are_categories():
    months = pd.PeriodIndex(["1970-02", None], freq="M")
    frame = pd.DataFrame({"month": months, "band": pd.interval_range(0, 2)})
    schema = Schema((Column("month", "date"), Column("band", "category", ("(0, 1]", "(1, 2]"))))
    assert_array_equal(encode(frame, schema, ["month", "band"]), [[31, 0], [np.nan, 1]])
