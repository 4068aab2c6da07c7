import numpy as np
import pandas as pd
import pytest

from rulewright import InputError
from rulewright.combining.table import prediction_table
from rulewright.data.dataset import make_dataset

RANDOM = np.random.default_rng(0)
P, Q = RANDOM.random((2, 30))
THREE = RANDOM.dirichlet(np.ones(3), 30).T


def table_of(columns, labels):
    frame = pd.DataFrame(columns) if isinstance(columns, dict) else np.column_stack(columns)
    return prediction_table(make_dataset(frame, np.resize(labels, 30), "classification"))


@pytest.mark.parametrize(
    ("columns", "labels", "expected"),
    [
        ({"a": P, "b_YES": Q, "b_no": 1 - Q}, ["no", "yes"], {"a": ("a",), "b": ("b_no", "b_YES")}),
        ({"m_0": P, "m_1": Q, "m_2": P}, [0, 1], {"m_0": ("m_0",), "m_1": ("m_1",), "m_2": ("m_2",)}),
        ({"m_0": P, "m_1": 1 - P}, [0.0, 1.0], {"m": ("m_0", "m_1")}),
        ({"a_b_not_ill": P, "a_b_ill": 1 - P}, ["ill", "not_ill"], {"a_b": ("a_b_ill", "a_b_not_ill")}),
        (dict(zip(["m_z", "m_x", "m_y"], THREE, strict=True)), list("xyz"), {"m": ("m_x", "m_y", "m_z")}),
        ([P, Q], [0, 1], {"x0": ("x0",), "x1": ("x1",)}),
        ([P, 1 - P, Q, 1 - Q], [0, 1], {"model0": ("x0", "x1"), "model1": ("x2", "x3")}),
    ],
)
def test_columns_are_grouped_into_models(columns, labels, expected):
    assert {member.name: member.columns for member in table_of(columns, labels).members} == expected


@pytest.mark.parametrize(
    ("columns", "labels", "message"),
    [
        ({"a": 100 * P}, [0, 1], "'a' holds .* not a probability"),
        ({"a_no": P, "a_yes": Q}, ["no", "yes"], "model 'a' are not class probabilities"),
        ({"a_no": P, "b": Q}, ["no", "yes"], "looks like the probability of 'no'"),
        ({"a": ["no", "yes", "yes"] * 10}, ["no", "yes"], "'a' holds text"),
        ({"a_x": P, "a_y": 1 - P}, list("xyz"), "'a_x' is not part of a full set"),
        ({"a": P, "copy": [0, 1] * 15}, [0, 1], "'copy' equals the target"),
        ({"a": np.full(30, np.nan)}, [0, 1], "no predictions"),
    ],
)
def test_bad_predictions_are_named(columns, labels, message):
    with pytest.raises(InputError, match=message):
        table_of(columns, labels)


def test_a_copy_of_a_numeric_truth_is_refused_even_with_gaps_or_in_single_precision():
    copy = np.where(Q < 0.3, np.nan, P.astype(np.float32))
    dataset = make_dataset(pd.DataFrame({"near": P + 1e-4 * Q, "copy": copy}), P, "regression")
    with pytest.raises(InputError, match="'copy' equals the target"):
        prediction_table(dataset)
    assert prediction_table(dataset, check_leaks=False).names == ["near", "copy"]


def test_a_model_is_kept_to_stand_in_where_the_chosen_ones_have_gaps():
    frame = pd.DataFrame({"a": [1, np.nan, 3], "b": [1, np.nan, 2], "c": [np.nan, 2, np.nan]})
    assert prediction_table(make_dataset(frame, [0, 1, 2], "regression")).only(["a"]).names == ["a", "c"]


def test_a_near_copy_of_the_truth_is_named():
    table = prediction_table(make_dataset(pd.DataFrame({"own": P + 1e-3 * Q, "other": P + Q - 0.5}), P, "regression"))
    assert [warning.split()[0] for warning in table.warnings] == ["'own'"]


def test_columns_that_cannot_be_forecasts_are_never_blended():
    random = np.random.default_rng(0)
    y = random.gamma(2, 50, 400)
    frame = pd.DataFrame({name: y + spread * random.normal(size=400) for name, spread in (("good", 5), ("poor", 80))})
    frame = frame.assign(biased=y + 60, month=random.integers(1, 13, 400), people=random.uniform(1e5, 1e6, 400))
    table = prediction_table(make_dataset(frame.assign(lead_time=random.uniform(0, 200, 400)), y, "regression"))
    assert table.names == ["good", "poor", "biased"]
    assert [column.name for column in table.context] == ["lead_time", "month"]
    assert "'people' cannot be a forecast" in table.notes[-1]


def test_codes_that_lie_where_a_skewed_target_is_densest_are_no_model():
    random = np.random.default_rng(0)
    y, location = random.lognormal(4.3, 1.7, 1000).round(), random.integers(1, 57, 1000)
    assert np.median(abs(location - y)) < 0.9 * np.median(abs(np.median(y) - y))
    frame = pd.DataFrame({name: y * random.lognormal(0, spread, 1000) for name, spread in (("good", 0.4), ("poor", 1))})
    table = prediction_table(make_dataset(frame.assign(location=location), y, "regression"))
    assert (table.names, [column.name for column in table.context]) == (["good", "poor"], ["location"])
