"""Frames, arrays and lists as a Dataset."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rulewright import InputError
from rulewright.data.dataset import make_dataset
from rulewright.model.schema import Column

NAN = np.nan
COLUMNS = {
    "x0": [1.5, None, -2.0, 4.0],
    "x1": ["red", "Red ", None, "blue"],
    "x2": [True, False, True, None],
    "x3": [dt.date(1970, 1, 3), None, dt.date(1971, 1, 1), dt.date(1969, 12, 31)],
    "x4": [3, None, 5, 6],
}
ROWS = [list(row) for row in zip(*COLUMNS.values(), strict=True)]
TARGET = ["b", "a", "b", "b"]
NUMBERS = np.arange(8.0).reshape(4, 2)


@pytest.mark.parametrize(
    "rows",
    [
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).astype({"x1": "category", "x3": "datetime64[ns]"}).convert_dtypes(),
        pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
        pd.DataFrame(COLUMNS).astype({"x3": "string"}),
        pd.DataFrame(ROWS),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).with_columns(pl.col("x1").cast(pl.Categorical), pl.col("x0").fill_null(NAN)),
        np.array(ROWS, object),
        ROWS,
        COLUMNS,
        [dict(zip(COLUMNS, row, strict=True)) for row in ROWS],
    ],
    ids=type,
)
def test_every_container_gives_the_same_dataset(rows):
    dataset = make_dataset(rows, TARGET, "classification")
    assert dataset.schema.columns == (
        Column("x0"),
        Column("x1", "category", ("blue", "red"), (("Red ", "red"),)),
        Column("x2", "category", ("False", "True")),
        Column("x3", "date"),
        Column("x4"),
    )
    expected = [[1.5, 1, 1, 2, 3], [NAN, 1, 0, NAN, NAN], [-2, NAN, 1, 365, 5], [4, 0, NAN, -1, 6]]
    assert_array_equal(dataset.values, expected)
    assert dataset.values.flags.c_contiguous


@pytest.mark.parametrize(
    ("target", "classes"),
    [
        ([10, 2, 10, 10], (2, 10)),
        (np.array([True, False, True, True]), (False, True)),
        (np.array([1.0, -1.0, 1.0, 1.0]), (-1.0, 1.0)),
        (pd.Series([10, 2, 10, 10], dtype="Int64"), (2, 10)),
        (pd.Categorical([10, 2, 10, 10], [10, 7, 2]), (2, 10)),
        (pl.Series([" yes", " no", " yes", " yes"]), (" no", " yes")),
        (["yes", "Yes", "yes", "yes"], ("Yes", "yes")),
        (["NA", "EU", "NA", "NA"], ("EU", "NA")),
        (np.array([["b"], ["None"], ["b"], ["b"]]), ("None", "b")),
    ],
)
def test_labels_keep_their_type_and_are_sorted(target, classes):
    dataset = make_dataset(NUMBERS, target, "classification")
    assert repr(dataset.schema.classes) == repr(classes)
    assert dataset.target.tolist() == [1, 0, 1, 1]


def test_text_is_a_measurement_only_if_it_has_fractions():
    frame = pd.DataFrame(
        {"charge": ["29.85", " ", "3", "4.5"], "code": ["1", "2", "1", "3"], "gene": ["AA", "Aa", "aa", "?"]}
    )
    dataset = make_dataset(frame, TARGET, "classification")
    assert [column.categories for column in dataset.schema.columns] == [(), ("1", "2", "3"), ("AA", "Aa", "aa")]
    assert_array_equal(dataset.values[:, 0], [29.85, NAN, 3, 4.5])


def test_an_array_of_text_keeps_its_numbers():
    dataset = make_dataset(np.array([[1, "a"], [2, "b"]]), [0, 1], "classification")
    assert [column.kind for column in dataset.schema.columns] == ["number", "category"]


def test_a_float_matrix_is_not_copied_and_stays_writable():
    assert np.shares_memory(make_dataset(NUMBERS, TARGET, "classification").values, NUMBERS)
    assert NUMBERS.flags.writeable


def test_an_infinity_is_its_columns_extreme_or_a_gap():
    rows = np.array([[1, np.inf], [np.inf, np.inf], [5, NAN], [-np.inf, -np.inf]])
    assert_array_equal(make_dataset(rows, TARGET, "classification").values, [[1, NAN], [5, NAN], [5, NAN], [1, NAN]])
    assert_array_equal(
        make_dataset(rows, TARGET, "classification", infinity_is_missing=True).values[:, 0], [1, NAN, 5, NAN]
    )
    assert np.isinf(rows).sum() == 5


def test_rows_of_no_weight_are_as_if_absent():
    frame = pd.DataFrame({"colour": ["red", "green", "blue", "red"]})
    weighted = make_dataset(frame, ["a", "c", "b", "b"], "classification", sample_weight=[1, 0, 2, 3])
    assert weighted.schema == make_dataset(frame.drop(1), ["a", "b", "b"], "classification").schema
    assert (weighted.kept.tolist(), weighted.weights.tolist()) == ([0, 2, 3], [1, 2, 3])


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, np.array, np.ndarray.tolist])
def test_numbers_of_no_weight_are_left_out_of_every_container(container):
    dataset = make_dataset(container(NUMBERS), TARGET, "classification", sample_weight=[0, 1.5, 1, 1])
    assert (dataset.values.tolist(), dataset.target.tolist()) == ([[2, 3], [4, 5], [6, 7]], [0, 1, 1])


def test_weights_whose_sum_would_overflow_keep_their_ratios():
    huge = np.array([1, 2, 1, 4]) * 4e307
    weights = make_dataset(NUMBERS, TARGET, "classification", sample_weight=huge, class_weight="balanced").weights
    assert_allclose(weights / weights[0], [1, 6, 1, 4])


@pytest.mark.parametrize(("heaviest", "named"), [(98.5, False), (99_999_999, True)])
def test_a_row_that_outweighs_all_the_others_is_named(heaviest, named, caplog):
    rows = np.random.default_rng(0).normal(size=(100, 2))
    make_dataset(rows, rows[:, 0], "regression", sample_weight=np.r_[heaviest, np.ones(99)])
    assert ("more than all the others together" in caplog.text) == named


def test_class_weights_multiply_sample_weights():
    def weights(class_weight):
        return make_dataset(
            NUMBERS, TARGET, "classification", sample_weight=[1, 2, 1, 4], class_weight=class_weight
        ).weights

    assert_allclose(weights({"a": 5}), [1, 10, 1, 4])
    assert_allclose(weights("balanced"), [2 / 3, 4, 2 / 3, 8 / 3])


def test_a_class_of_no_weight_stays_a_class_without_rows():
    dataset = make_dataset(NUMBERS, [1, 2, 3, 1], "classification", class_weight={"2": 0})
    assert (dataset.schema.classes, dataset.kept.tolist()) == ((1, 2, 3), [0, 2, 3])


@pytest.mark.parametrize(
    ("rows", "target", "options", "message"),
    [
        (NUMBERS, ["a"] * 4, {}, "only one class"),
        (NUMBERS[:0], [], {}, "empty"),
        (NUMBERS[:, :0], TARGET, {}, "no columns"),
        (NUMBERS[:, 0], TARGET, {}, "Reshape"),
        ([[1], [1, 2]], [0, 1], {}, "differ in length"),
        (NUMBERS, TARGET[:3], {}, "4 rows, but the target has 3"),
        (NUMBERS, ["a", None, "b", "a"], {}, "missing.*row 2"),
        (NUMBERS, [0, 1, NAN, 1], {}, "missing.*row 3"),
        (pd.DataFrame(NUMBERS, columns=["a", "a"]), TARGET, {}, "more than one column named 'a'"),
        ([[n + 0.5] for n in range(30)] + [["oops"]], [0, 1] * 15 + [0], {}, "holds numbers, but also 'oops'"),
        (NUMBERS, TARGET, {"sample_weight": [1, -1, 1, 1]}, "not negative, but one is -1"),
        (NUMBERS, TARGET, {"sample_weight": pd.Series([1, NAN, NAN, 1], name="w")}, "in 'w'.*missing, the first of 2"),
        (NUMBERS, TARGET, {"sample_weight": pd.Series(pd.date_range("2020", periods=4))}, "these are dates"),
        (NUMBERS, TARGET, {"sample_weight": [1, 0, 1, 1]}, "Without the rows of weight 0.*only one class"),
        (NUMBERS, TARGET, {"sample_weight": [0] * 4}, "weight is zero"),
        (NUMBERS, TARGET, {"sample_weight": [1, 1]}, "shape"),
        (NUMBERS, TARGET, {"class_weight": {"bb": 2}}, "no class 'bb'. Did you mean 'b'"),
        (NUMBERS, TARGET, {"class_weight": "even"}, "balanced"),
        (np.zeros((2, 50_001)), [0, 1], {}, "limit is 50,000"),
        (np.zeros((1001, 1)), np.arange(1001), {}, "limit is 1,000"),
        (np.char.add("c", np.arange(100_002).astype(str))[:, None], np.arange(100_002) % 2, {}, "limit is 100,000"),
    ],
)
def test_bad_input_gets_one_clear_message(rows, target, options, message):
    with pytest.raises(InputError, match=message):
        make_dataset(rows, target, "classification", **options)


@pytest.mark.parametrize("target", [[1, 2, np.inf, 3], [1, 2, "many", 3]])
def test_a_regression_target_must_be_finite_numbers(target):
    with pytest.raises(InputError, match="row 3"):
        make_dataset(NUMBERS, target, "regression")
